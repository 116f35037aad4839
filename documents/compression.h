/* Unpacks gzip with zlib, and Zstandard with libzstd. */
#ifndef MLPC_DOCUMENTS_COMPRESSION_H
#define MLPC_DOCUMENTS_COMPRESSION_H

#include "documents/cursor.h"
#include "documents/spool.h"

/* Goes by the first bytes. */
bool mlpc_is_compressed(mlpc_cursor file);

/* The length of `path` without a last extension such as ".gz". */
size_t mlpc_uncompressed_name_length(const char *path);

/* Writes what all of the file's members or frames hold. */
mlpc_status mlpc_decompress(mlpc_cursor file, mlpc_spool *out, mlpc_error *error);

#endif
