/* Presents any file or pipe as mapped UTF-8 text with LF line ends and no NUL. A regular file that
 * is so already is used in place; anything else passes through a temporary file. */
#ifndef MLPC_DOCUMENTS_SOURCE_H
#define MLPC_DOCUMENTS_SOURCE_H

#include "documents/cursor.h"

typedef struct mlpc_source {
    mlpc_cursor text;
    bool is_parquet; /* and the text has its rows as JSON Lines */
} mlpc_source;

/* Unpacks gzip, zstd and Parquet. The text lasts until `pool` is cleared. The path "-" is standard
 * input; any other is called `name` in messages. `encoding` is --encoding, or NULL. */
mlpc_status mlpc_source_open(mlpc_pool *pool, const char *path, const char *name,
                             const char *encoding, mlpc_source *source, mlpc_error *error);

/* For a file that is only ever text, and that the flag does not apply to. */
mlpc_status mlpc_settings_open(mlpc_pool *pool, const char *path, mlpc_cursor *text,
                               mlpc_error *error);

#endif
