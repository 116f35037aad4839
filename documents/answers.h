/* The answer that a log keeps apart from the request's messages. */
#ifndef MLPC_DOCUMENTS_ANSWERS_H
#define MLPC_DOCUMENTS_ANSWERS_H

#include "documents/nested.h"

/* Ends a conversation that lacks its last answer with the one that stands beside `messages`, or
 * beside one of its parents. An answer that cannot be read is left for the model to write. The
 * document borrows from `pool`, which the caller checks. */
void mlpc_document_add_answer(mlpc_pool *pool, const mlpc_field *messages, mlpc_document *document);

#endif
