/* Chat templates for Python, so that it too knows which text is the template's own, and where the
 * answers lie. python/mlp_cache/_chat.py repeats these prototypes. */
#ifndef MLPC_BRIDGE_CHAT_H
#define MLPC_BRIDGE_CHAT_H

#include "runtime/mlp_cache.h"
#include "text/chat/template.h"

typedef struct mlpc_bridge_chat mlpc_bridge_chat;

/* `config` is JSON, as in tokenizer_config.json. Close the result even after a failure. */
MLPC_API mlpc_status mlpc_bridge_chat_open(const char *template, const char *config,
                                           mlpc_bridge_chat **result, mlpc_error *error);
MLPC_API void mlpc_bridge_chat_close(mlpc_bridge_chat *self);

MLPC_API bool mlpc_bridge_chat_can_think(const mlpc_bridge_chat *self);
MLPC_API bool mlpc_bridge_chat_controls(const mlpc_bridge_chat *self, const char *spelling);
MLPC_API size_t mlpc_bridge_chat_end_of_turn(const mlpc_bridge_chat *self, const char **controls,
                                             size_t count);

/* It lasts until the next call. */
typedef struct mlpc_bridge_chat_text {
    const char *refusal;
    mlpc_text text;
    const mlpc_jinja_source *sources;
    const mlpc_answer_span *answers;
    size_t answer_count;
} mlpc_bridge_chat_text;

MLPC_API mlpc_status mlpc_bridge_chat_render(mlpc_bridge_chat *self, const mlpc_message *messages,
                                             size_t count, const mlpc_chat_extras *extras,
                                             bool opens_answer, bool thinks,
                                             mlpc_bridge_chat_text *result, mlpc_error *error);

#endif
