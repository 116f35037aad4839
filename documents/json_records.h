/* Documents from JSON Lines, concatenated JSON objects or a JSON array. */
#ifndef MLPC_DOCUMENTS_JSON_RECORDS_H
#define MLPC_DOCUMENTS_JSON_RECORDS_H

#include "documents/reading.h"

mlpc_status mlpc_json_records_read(const mlpc_reading *reading, mlpc_error *error);

#endif
