/* Renders conversations with a model's chat template, as Transformers' apply_chat_template does,
 * and knows which of the text is the template's own. */
#ifndef MLPC_TEXT_CHAT_TEMPLATE_H
#define MLPC_TEXT_CHAT_TEMPLATE_H

#include <cJSON.h>

#include "documents/document.h"
#include "text/jinja/jinja.h"

typedef struct mlpc_chat_template mlpc_chat_template;

/* Sets `choice` to `given`, the value of --chat-template, or if that is a file to its text, in
 * `pool`. That is what a cache records: it then needs no file, and can name none. */
mlpc_status mlpc_chat_template_read_flag(mlpc_pool *pool, const char *given, const char **choice,
                                         mlpc_error *error);

/* `choice` is a built-in template's name, a template's text, or NULL for the one in the model's
 * folder. `pool` owns the result. */
mlpc_status mlpc_chat_template_load(mlpc_pool *pool, const char *folder, const char *choice,
                                    mlpc_chat_template **chat, mlpc_error *error);

/* From its text. `config` has the special tokens, as tokenizer_config.json does, and is borrowed.
 */
mlpc_status mlpc_chat_template_create(mlpc_pool *pool, const char *name, const char *text,
                                      const cJSON *config, mlpc_chat_template **chat,
                                      mlpc_error *error);

/* For messages: its file, or the flag that chose it. */
const char *mlpc_chat_template_name(const mlpc_chat_template *chat);

/* Whether a conversation's `thinks` makes any difference. */
bool mlpc_chat_template_can_think(const mlpc_chat_template *chat);

#define MLPC_REASONING_OPENING "<think>"
#define MLPC_REASONING_CLOSING "</think>"

typedef enum mlpc_reasoning {
    MLPC_REASONING_NONE,
    MLPC_REASONING_POSSIBLE, /* the answer may open it */
    MLPC_REASONING_OPEN      /* the prompt has */
} mlpc_reasoning;

/* How the answer to a rendered prompt begins. */
mlpc_reasoning mlpc_chat_template_reasoning(const mlpc_chat_template *chat, mlpc_text prompt);

/* Whether an added token that is not special gives a conversation its structure all the same. */
bool mlpc_chat_template_controls(const mlpc_chat_template *chat, const char *spelling);

/* The index of the control token that ends the model's turn, or SIZE_MAX. */
size_t mlpc_chat_template_end_of_turn(const mlpc_chat_template *chat, mlpc_names controls);

typedef struct mlpc_conversation {
    const mlpc_message *messages; /* one whose content's bytes are NULL has none */
    size_t count;
    bool opens_answer;
    bool thinks;
    bool finds_answers;
    bool continues;    /* the text ends with the last message's words */
    bool adapts_tools; /* as text/chat/tools.h does */
    mlpc_chat_extras extras;
    const char *image_token; /* NULL, or the model's placeholder, for each image's mark */
    time_t now;              /* 0 for the time at which the template was loaded */
} mlpc_conversation;

/* Where in a conversation's text one of the model's answers lies. */
typedef struct mlpc_answer_span {
    size_t first;     /* after its turn's header */
    size_t words_end; /* the template's text follows, and somewhere in it the end of the turn */
    size_t limit;     /* where the next message's words begin */
} mlpc_answer_span;

enum { MLPC_REFUSAL_SIZE = 304 };

/* Start with `{0}`. */
typedef struct mlpc_chat_text {
    mlpc_jinja_output rendered;
    mlpc_buffer answers; /* of mlpc_answer_span, in bytes, if the conversation `finds_answers` */
    char refusal[MLPC_REFUSAL_SIZE]; /* empty, or a phrase that says why the template cannot render
                                        it */
} mlpc_chat_text;

/* Replaces `text`. */
mlpc_status mlpc_chat_template_render(const mlpc_chat_template *chat,
                                      const mlpc_conversation *given, mlpc_chat_text *text,
                                      mlpc_error *error);

void mlpc_chat_text_free(mlpc_chat_text *text);

#endif
