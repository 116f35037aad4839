/* Tells a file's format. The extension of a table or of JSON decides, and otherwise the content. */
#ifndef MLPC_DOCUMENTS_FORMAT_H
#define MLPC_DOCUMENTS_FORMAT_H

#include "documents/layout.h"
#include "documents/reading.h"

typedef enum mlpc_file_format {
    MLPC_FORMAT_UNKNOWN,
    MLPC_FORMAT_LINES,
    MLPC_FORMAT_TABLE,
    MLPC_FORMAT_JSON
} mlpc_file_format;

/* Never yields MLPC_FORMAT_UNKNOWN. `layout` is set for a table. */
mlpc_status mlpc_file_format_detect(const mlpc_reading *reading, mlpc_file_format *format,
                                    mlpc_layout *layout, mlpc_error *error);

#endif
