/* Learns a template's habits from what it makes of three short conversations. */
#include "base/size.h"
#include "text/chat/internal.h"
#include "text/tokenizer/config.h"
#include "text/tokenizer/unicode.h"

/* No more of them is looked at, so that a template cannot make us search for long. */
enum { LONGEST_HEADER = 256, LONGEST_CLOSING = 1024 };

enum { QUESTION, ANSWER, FOLLOW_UP };

static const mlpc_message MESSAGES[] = {[QUESTION] = {"user", .content = {"Why?", 4}},
                                        [ANSWER] = {"assistant", .content = {"Because", 7}},
                                        [FOLLOW_UP] = {"user", .content = {"And?", 4}}};

typedef struct prober {
    mlpc_pool *pool;
    mlpc_chat_template *chat;
    mlpc_jinja_output output;
    mlpc_error *error;
} prober;

/* Of the messages up to `last`. The text is in the pool, and empty if the template refuses them. */
static mlpc_status try_on(prober *self, size_t last, bool opens, bool thinks, const char **text) {
    const mlpc_conversation conversation = {MESSAGES, last + 1, opens, .thinks = thinks};
    mlpc_jinja_output *output = &self->output;
    MLPC_TRY(mlpc_chat_run(self->chat, &conversation, false, output, self->error));
    *text = mlpc_pool_format(self->pool, "%s", mlpc_rendered_text(output).bytes);
    return mlpc_pool_check(self->pool, self->error);
}

/* What follows a message's words in the text just made, if they are there. */
static const char *after(const prober *self, const char *text, size_t index) {
    const size_t end = mlpc_find_message(&self->output, index).end;
    return text + (end > 0 ? mlpc_min(end, strlen(text)) : strlen(text));
}

static size_t common_start(const char *left, const char *right) {
    return mlpc_common_start((mlpc_text){left, strlen(left)}, (mlpc_text){right, strlen(right)});
}

static mlpc_status learn_form(prober *self) {
    mlpc_chat_template *chat = self->chat;
    const char *text;
    MLPC_TRY(try_on(self, QUESTION, true, false, &text));
    if (mlpc_find_message(&self->output, QUESTION).end == 0) {
        chat->wants_parts = true;
        MLPC_TRY(try_on(self, QUESTION, true, false, &text));
        chat->wants_parts = mlpc_find_message(&self->output, QUESTION).end > 0;
        MLPC_TRY(try_on(self, QUESTION, true, false, &text));
    }
    /* Its own refusal may be about this conversation alone, which ours is not. */
    const mlpc_jinja_output *output = &self->output;
    MLPC_FAIL_IF(output->fault == MLPC_JINJA_UNSUPPORTED || output->fault == MLPC_JINJA_LIMIT,
                 self->error, MLPC_ERROR_INPUT, "%s, line %zu: %s", chat->name, output->line,
                 output->cause);
    return MLPC_OK;
}

static mlpc_status learn_headers(prober *self) {
    mlpc_chat_template *chat = self->chat;
    const char *opened[2];
    for (size_t thinks = 0; thinks < MLPC_COUNT(opened); thinks++) {
        const char *closed;
        MLPC_TRY(try_on(self, QUESTION, false, thinks, &closed));
        MLPC_TRY(try_on(self, QUESTION, true, thinks, &opened[thinks]));
        const char *added = opened[thinks] + common_start(closed, opened[thinks]);
        chat->heeds_opening = *added != '\0';
        const char *header = chat->heeds_opening ? added : after(self, opened[thinks], QUESTION);
        chat->headers[thinks] = header + strlen(header) - mlpc_min(strlen(header), LONGEST_HEADER);
    }
    chat->can_think = strcmp(opened[0], opened[1]) != 0;
    return MLPC_OK;
}

static mlpc_status learn_closing(prober *self) {
    mlpc_chat_template *chat = self->chat;
    const char *text;
    MLPC_TRY(try_on(self, ANSWER, false, false, &text));
    chat->closing = after(self, text, ANSWER);
    MLPC_TRY(try_on(self, FOLLOW_UP, false, false, &text));
    chat->shared_closing = common_start(chat->closing, after(self, text, ANSWER));
    return MLPC_OK;
}

static mlpc_status learn(prober *self) {
    MLPC_TRY(learn_form(self));
    MLPC_TRY(learn_headers(self));
    MLPC_TRY(learn_closing(self));
    return mlpc_chat_learn_calls(self->pool, self->chat, self->error);
}

mlpc_status mlpc_chat_probe(mlpc_pool *pool, mlpc_chat_template *chat, mlpc_error *error) {
    prober self = {pool, chat, .error = error};
    const mlpc_status status = learn(&self);
    mlpc_jinja_output_free(&self.output);
    return status;
}

bool mlpc_chat_template_can_think(const mlpc_chat_template *chat) {
    return chat->can_think;
}

static bool ends_with(mlpc_text text, const char *end) {
    return text.size >= strlen(end) &&
           memcmp(text.bytes + text.size - strlen(end), end, strlen(end)) == 0;
}

mlpc_reasoning mlpc_chat_template_reasoning(const mlpc_chat_template *chat, mlpc_text prompt) {
    while (ends_with(prompt, "\n")) {
        prompt.size--;
    }
    if (strstr(chat->text, MLPC_REASONING_OPENING) == NULL &&
        strstr(chat->text, MLPC_REASONING_CLOSING) == NULL) {
        return MLPC_REASONING_NONE;
    }
    return ends_with(prompt, MLPC_REASONING_OPENING)   ? MLPC_REASONING_OPEN
           : ends_with(prompt, MLPC_REASONING_CLOSING) ? MLPC_REASONING_NONE
                                                       : MLPC_REASONING_POSSIBLE;
}

static bool is_word_or_space(int32_t code_point) {
    return mlpc_is_word_character(code_point) || mlpc_is_white_space(code_point);
}

/* Those that the config lists; those in the style of <|this|>; and, as Transformers has it, those
 * that the template spells. But a word that a fine-tune has added stays a word. */
bool mlpc_chat_template_controls(const mlpc_chat_template *chat, const char *spelling) {
    const cJSON *item;
    const cJSON *listed = cJSON_GetObjectItemCaseSensitive(chat->config, "chat_control_tokens");
    cJSON_ArrayForEach(item, listed) {
        if (cJSON_IsString(item) && strcmp(item->valuestring, spelling) == 0) {
            return true;
        }
    }
    const char *const styles[] = {"<|", "<\xEF\xBD\x9C" /* a full-width bar */};
    for (size_t index = 0; index < MLPC_COUNT(styles); index++) {
        if (strncmp(spelling, styles[index], strlen(styles[index])) == 0) {
            return true;
        }
    }
    const char *const texts[] = {chat->text, chat->text_for_tools, chat->headers[0],
                                 chat->headers[1], chat->closing};
    bool is_spelled = false;
    for (size_t index = 0; index < MLPC_COUNT(texts); index++) {
        is_spelled = is_spelled || strstr(texts[index], spelling) != NULL;
    }
    return is_spelled &&
           *mlpc_span_trim_start(mlpc_span_of_string(spelling), is_word_or_space).begin != '\0';
}

static size_t longest_at(const char *text, mlpc_names controls, size_t *size) {
    size_t found = SIZE_MAX;
    *size = 0;
    for (size_t index = 0; index < controls.count; index++) {
        const char *spelling = controls.items[index];
        if (*spelling == *text && strlen(spelling) > *size &&
            strncmp(text, spelling, strlen(spelling)) == 0) {
            found = index;
            *size = strlen(spelling);
        }
    }
    return found;
}

/* Of the control tokens in the first `size` bytes of the closing: the tokenizer's end, or else the
 * last, since those before it close parts of the answer. But if the template opens another turn
 * whatever it is told, only the first is sure to belong to this one. */
static size_t choose_end(const mlpc_chat_template *chat, size_t size, mlpc_names controls,
                         size_t end_of_text) {
    size_t chosen = SIZE_MAX;
    for (size_t offset = 0, length; offset < mlpc_min(size, LONGEST_CLOSING);
         offset += mlpc_max(length, 1)) {
        const size_t found = longest_at(chat->closing + offset, controls, &length);
        if (found == SIZE_MAX || offset + length > size) {
            continue;
        }
        if (found == end_of_text) {
            return found;
        }
        chosen = chat->heeds_opening || chosen == SIZE_MAX ? found : chosen;
    }
    return chosen;
}

size_t mlpc_chat_template_end_of_turn(const mlpc_chat_template *chat, mlpc_names controls) {
    const char *named = mlpc_token_content(mlpc_json_get(chat->config, "eos_token"));
    const size_t end_of_text = named != NULL ? longest_at(named, controls, &(size_t){0}) : SIZE_MAX;
    size_t chosen = choose_end(chat, chat->shared_closing, controls, end_of_text);
    if (chosen == SIZE_MAX) {
        chosen = choose_end(chat, strlen(chat->closing), controls, end_of_text);
    }
    return chosen != SIZE_MAX ? chosen : end_of_text;
}
