#include "bridge/chat.h"

#include <stdlib.h>

#include "formats/json.h"

struct mlpc_bridge_chat {
    mlpc_pool pool;
    mlpc_chat_template *template;
    mlpc_chat_text text;
};

mlpc_status mlpc_bridge_chat_open(const char *template, const char *config,
                                  mlpc_bridge_chat **result, mlpc_error *error) {
    mlpc_bridge_chat *self = *result = calloc(1, sizeof *self);
    if (self == NULL) {
        return mlpc_out_of_memory(error);
    }
    cJSON *root;
    MLPC_TRY(
        mlpc_json_parse(&self->pool, "the special tokens", config, strlen(config), &root, error));
    return mlpc_chat_template_create(&self->pool, "the chat template", template, root,
                                     &self->template, error);
}

void mlpc_bridge_chat_close(mlpc_bridge_chat *self) {
    if (self != NULL) {
        mlpc_chat_text_free(&self->text);
        mlpc_pool_clear(&self->pool);
        free(self);
    }
}

bool mlpc_bridge_chat_can_think(const mlpc_bridge_chat *self) {
    return mlpc_chat_template_can_think(self->template);
}

bool mlpc_bridge_chat_controls(const mlpc_bridge_chat *self, const char *spelling) {
    return mlpc_chat_template_controls(self->template, spelling);
}

size_t mlpc_bridge_chat_end_of_turn(const mlpc_bridge_chat *self, const char **controls,
                                    size_t count) {
    return mlpc_chat_template_end_of_turn(self->template, (mlpc_names){controls, count});
}

mlpc_status mlpc_bridge_chat_render(mlpc_bridge_chat *self, const mlpc_message *messages,
                                    size_t count, const mlpc_chat_extras *extras, bool opens_answer,
                                    bool thinks, mlpc_bridge_chat_text *result, mlpc_error *error) {
    const mlpc_conversation conversation = {messages,
                                            count,
                                            opens_answer,
                                            thinks,
                                            .finds_answers = true,
                                            .adapts_tools = true,
                                            .extras =
                                                extras != NULL ? *extras : (mlpc_chat_extras){0}};
    const mlpc_chat_text *text = &self->text;
    MLPC_TRY(mlpc_chat_template_render(self->template, &conversation, &self->text, error));
    *result = (mlpc_bridge_chat_text){text->refusal,
                                      {text->rendered.text.data, text->rendered.text.size},
                                      (const mlpc_jinja_source *)text->rendered.sources.data,
                                      (const mlpc_answer_span *)text->answers.data,
                                      text->answers.size / sizeof(mlpc_answer_span)};
    return MLPC_OK;
}
