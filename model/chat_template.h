/* Renders conversations as a model's chat template does. Templates are recognised, not run. */
#ifndef MLPC_MODEL_CHAT_TEMPLATE_H
#define MLPC_MODEL_CHAT_TEMPLATE_H

#include "base/buffer.h"
#include "formats/documents.h"

typedef struct mlpc_chat_template mlpc_chat_template;

/* Recognises the template in a model's folder, or takes the one called `name` if that is not NULL.
 * `pool` owns it. */
mlpc_status mlpc_chat_template_load(mlpc_pool *pool, const char *folder, const char *name,
                                    mlpc_chat_template **chat, mlpc_error *error);

/* The name by which --chat-template selects it. */
const char *mlpc_chat_template_name(const mlpc_chat_template *chat);

/* Where in a conversation's text the model's own words lie. */
typedef struct mlpc_answer_bytes {
    size_t first;
    size_t end; /* of the whole turn */
} mlpc_answer_bytes;

typedef struct mlpc_conversation {
    const mlpc_message *messages;
    size_t count;
    bool opens_answer;
    bool thinks;
    mlpc_answer_bytes *answers; /* filled in, for each of the assistant's messages; may be NULL */
} mlpc_conversation;

/* Whether a conversation's `thinks` makes any difference. */
bool mlpc_chat_template_can_think(const mlpc_chat_template *chat);

/* Appends the conversation to `text`. Returns NULL, or a short static phrase that says why the
 * template cannot render it. */
const char *mlpc_chat_template_render(const mlpc_chat_template *chat,
                                      const mlpc_conversation *conversation, mlpc_buffer *text);

#endif
