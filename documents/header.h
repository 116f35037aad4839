/* Keeps a row of data that holds a word such as "question" from passing for the header, which would
 * lose it and the rows above it. */
#ifndef MLPC_DOCUMENTS_HEADER_H
#define MLPC_DOCUMENTS_HEADER_H

#include "documents/rows.h"

/* Compares the row at `header`, which has a usual name, with those around it in `text`. */
mlpc_status mlpc_header_may_be_data(mlpc_cursor text, mlpc_cursor header, mlpc_dialect dialect,
                                    bool *may_be_data, mlpc_error *error);

#endif
