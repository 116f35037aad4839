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

/* Appends the conversation to `text`, followed by the opening of an answer if `open_answer`.
 * Returns NULL, or a short static phrase that says why the template cannot render it. */
const char *mlpc_chat_template_render(const mlpc_chat_template *chat, const mlpc_message *messages,
                                      size_t count, bool open_answer, mlpc_buffer *text);

#endif
