/* Has DuckDB's program turn a Parquet file into JSON Lines, so that nobody else needs it. */
#ifndef MLPC_DOCUMENTS_PARQUET_H
#define MLPC_DOCUMENTS_PARQUET_H

#include <cJSON.h>

#include "documents/cursor.h"
#include "documents/spool.h"

/* Goes by the first bytes. */
bool mlpc_is_parquet(mlpc_cursor file);

/* Writes a line for each row of the regular file at `path`. `name` is for messages. */
mlpc_status mlpc_parquet_export(const char *path, const char *name, mlpc_spool *out,
                                mlpc_error *error);

/* A Parquet struct has every member that any row gives it, such as other tools' arguments. This
 * removes the nulls that stand for those. */
void mlpc_parquet_remove_padding(cJSON *record);

/* Whether any of a record's images is a struct with its `bytes`, as Hugging Face writes them. */
bool mlpc_parquet_embeds_images(const cJSON *images);

#endif
