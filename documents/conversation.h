/* Reads a conversation, in the same way for a file's record and for a request to the server. */
#ifndef MLPC_DOCUMENTS_CONVERSATION_H
#define MLPC_DOCUMENTS_CONVERSATION_H

#include "documents/json_scanner.h"

#define MLPC_EMPTY_TEXT "empty text"
#define MLPC_BROKEN_ESCAPE "half of a Unicode surrogate pair"

/* As mlpc_message has it, for a known spelling of a turn's role; otherwise NULL. */
const char *mlpc_turn_role(const cJSON *turn);

/* These fill in the document or make it unusable. It borrows from `pool`, which the caller checks.
 */
void mlpc_document_set_messages(mlpc_pool *pool, const cJSON *turns, mlpc_document *document);

/* The fields that may stand beside a conversation. */
typedef enum mlpc_side_field {
    MLPC_SIDE_SYSTEM,
    MLPC_SIDE_MODEL,
    MLPC_SIDE_FINISH_REASON,
    MLPC_SIDE_TOOLS,
    MLPC_SIDE_VARIABLES,
    MLPC_SIDE_FIELD_COUNT
} mlpc_side_field;

const char *mlpc_side_field_name(mlpc_side_field field);

/* Does nothing for a NULL value, or for a document that is no conversation. */
void mlpc_document_set_side_field(mlpc_pool *pool, mlpc_side_field field, const cJSON *value,
                                  mlpc_document *document);

#endif
