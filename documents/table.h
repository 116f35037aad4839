/* Documents from one column of a CSV or TSV file. */
#ifndef MLPC_DOCUMENTS_TABLE_H
#define MLPC_DOCUMENTS_TABLE_H

#include "documents/layout.h"
#include "documents/reading.h"

mlpc_status mlpc_rows_read_documents(const mlpc_reading *reading, mlpc_layout layout,
                                     mlpc_error *error);

#endif
