/* A loaded chat template. What we need to know about one is learnt by running it. */
#ifndef MLPC_TEXT_CHAT_INTERNAL_H
#define MLPC_TEXT_CHAT_INTERNAL_H

#include "text/chat/call_format.h"
#include "text/chat/template.h"

/* The sources of a rendered text's bytes, besides the template. Each message has its own. */
enum { MLPC_SOURCE_VARIABLES = 1, MLPC_SOURCE_FIRST_MESSAGE };

struct mlpc_chat_template {
    const char *name;
    const char *text;
    const mlpc_jinja_template *usual;
    const char *text_for_tools; /* "tool_use", or the usual one */
    const mlpc_jinja_template *for_tools;
    const cJSON *config;
    time_t loaded;

    bool wants_parts; /* a message's content must be a list, as a processor's often must */
    bool can_think;
    bool heeds_opening;     /* add_generation_prompt makes a difference */
    const char *headers[2]; /* what comes just before an answer, without thinking and with it */
    const char *closing;    /* what follows the last answer */
    size_t shared_closing;  /* how much of that also follows an earlier one */
    mlpc_call_format calls; /* with no opening, if it has no place for tools that we can follow */
};

/* The text of the one called `name`, or NULL. */
const char *mlpc_built_in_template(const char *name);
#define MLPC_BUILT_IN_TEMPLATES                                                                    \
    "chatml, smollm2, llama3, llama3.1, qwen2, qwen3, qwen3.5 or smolvlm"

/* Runs the template once. With `shows_images`, an image is a part of its message, which the
 * template must spell. Without, its placeholder stands in the message's text. */
mlpc_status mlpc_chat_run(const mlpc_chat_template *chat, const mlpc_conversation *conversation,
                          bool shows_images, mlpc_jinja_output *output, mlpc_error *error);

/* From `first` up to `end`. */
typedef struct mlpc_byte_range {
    size_t first;
    size_t end;
} mlpc_byte_range;

/* From the first byte of a message to its last; empty if the text has none. */
mlpc_byte_range mlpc_find_message(const mlpc_jinja_output *output, size_t index);

size_t mlpc_common_start(mlpc_text left, mlpc_text right);

static inline mlpc_text mlpc_rendered_text(const mlpc_jinja_output *output) {
    return (mlpc_text){output->text.data != NULL ? output->text.data : "", output->text.size};
}

/* Fills in what is learnt by running it. It fails if the template needs something that we lack. */
mlpc_status mlpc_chat_probe(mlpc_pool *pool, mlpc_chat_template *chat, mlpc_error *error);
/* The last step of that. */
mlpc_status mlpc_chat_learn_calls(mlpc_pool *pool, mlpc_chat_template *chat, mlpc_error *error);

#endif
