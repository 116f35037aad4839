/* Tells how a file's text is encoded, and refuses what is not text. */
#ifndef MLPC_FORMATS_DOCUMENTS_ENCODING_H
#define MLPC_FORMATS_DOCUMENTS_ENCODING_H

#include "formats/documents/cursor.h"

typedef struct mlpc_encoding {
    const char *name; /* as iconv knows it */
    size_t mark_size; /* of the byte-order mark */
    bool is_clean;    /* valid UTF-8 without CR, which needs no conversion */
} mlpc_encoding;

mlpc_status mlpc_encoding_detect(mlpc_cursor file, const mlpc_progress *progress,
                                 mlpc_encoding *encoding, mlpc_error *error);

#endif
