/* Turns a field's value into a document: text, a conversation or token ids. */
#ifndef MLPC_DOCUMENTS_VALUES_H
#define MLPC_DOCUMENTS_VALUES_H

#include "documents/json_scanner.h"

#define MLPC_MISSING_FIELD "missing field"

/* These fill in the form and content of a document whose line is set. It borrows from the value
 * and from `pool`. `field` is the value's name and `file` the file's, for messages. */
mlpc_status mlpc_document_set_json(mlpc_pool *pool, const char *file, const char *field,
                                   const cJSON *value, mlpc_document *document, mlpc_error *error);

/* A cell is text, unless it holds the JSON of token ids or of a conversation. */
mlpc_status mlpc_document_set_cell(mlpc_pool *pool, const char *file, const char *field,
                                   mlpc_text cell, mlpc_document *document, mlpc_error *error);

/* A string as it is, and any other value as JSON. */
mlpc_status mlpc_document_set_group(mlpc_pool *pool, const cJSON *value, mlpc_document *document,
                                    mlpc_error *error);

#endif
