/* Turns a file's bytes into UTF-8 text with LF line ends and no NUL, on iconv. */
#ifndef MLPC_DOCUMENTS_ENCODING_H
#define MLPC_DOCUMENTS_ENCODING_H

#include "documents/cursor.h"

/* The bytes are what their byte-order mark says, or else `encoding`, or UTF-8 if that is NULL. If
 * they are not, the message ends with `remedy`. `text` is left as it is where nothing changes, and
 * otherwise becomes a temporary file in `pool`. */
mlpc_status mlpc_text_decode(mlpc_pool *pool, const char *name, const char *encoding,
                             const char *remedy, mlpc_mapping *text, mlpc_error *error);

#endif
