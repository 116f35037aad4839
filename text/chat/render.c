/* Renders a conversation, and finds the answers in it by where each byte came from. That holds even
 * for templates that rewrite earlier turns, where the text of a conversation's beginning is not the
 * beginning of its text. */
#include <stdio.h>

#include "base/size.h"
#include "text/chat/internal.h"
#include "text/chat/tools.h"

static const mlpc_jinja_source *sources_of(const mlpc_jinja_output *output) {
    return (const mlpc_jinja_source *)output->sources.data;
}

size_t mlpc_common_start(mlpc_text left, mlpc_text right) {
    size_t size = 0;
    while (size < mlpc_min(left.size, right.size) && left.bytes[size] == right.bytes[size]) {
        size++;
    }
    return size;
}

/* One for each of `count` messages. They start as zeros. */
static void find_messages(const mlpc_jinja_output *output, size_t first, size_t count,
                          mlpc_byte_range *ranges) {
    for (size_t offset = 0; offset < output->text.size; offset++) {
        const size_t index = (size_t)sources_of(output)[offset] - MLPC_SOURCE_FIRST_MESSAGE - first;
        if (index < count) {
            ranges[index] =
                (mlpc_byte_range){ranges[index].end > 0 ? ranges[index].first : offset, offset + 1};
        }
    }
}

mlpc_byte_range mlpc_find_message(const mlpc_jinja_output *output, size_t index) {
    mlpc_byte_range range = {0, 0};
    find_messages(output, index, 1, &range);
    return range;
}

/* Images */

static size_t count_marks(const mlpc_conversation *conversation) {
    size_t count = 0;
    for (size_t index = 0; index < conversation->count; index++) {
        const mlpc_text content = conversation->messages[index].content;
        for (size_t offset = 0; offset < content.size; offset++) {
            count += content.bytes[offset] == MLPC_IMAGE_MARK;
        }
    }
    return count;
}

static size_t count_placeholders(const mlpc_jinja_output *output, const char *token) {
    const mlpc_text text = mlpc_rendered_text(output);
    size_t count = 0;
    for (const char *next = text.bytes;
         (next = memmem(next, text.size - (size_t)(next - text.bytes), token, strlen(token))) !=
         NULL;
         next++) {
        count += sources_of(output)[next - text.bytes] == MLPC_JINJA_TEMPLATE;
    }
    return count;
}

/* A template that knows nothing of images gets their placeholders in its messages' text. */
static mlpc_status run(const mlpc_chat_template *chat, const mlpc_conversation *conversation,
                       mlpc_jinja_output *output, mlpc_error *error) {
    const size_t images = count_marks(conversation);
    const char *token = conversation->image_token;
    MLPC_TRY(mlpc_chat_run(chat, conversation, images > 0, output, error));
    return images == 0 || token == NULL || count_placeholders(output, token) == images
               ? MLPC_OK
               : mlpc_chat_run(chat, conversation, false, output, error);
}

/* Answers */

typedef struct search {
    const mlpc_chat_template *chat;
    const mlpc_conversation *conversation;
    mlpc_chat_text *text;
    mlpc_buffer ranges;   /* of mlpc_byte_range, for each message */
    mlpc_buffer messages; /* a copy, in which an empty answer gets a word */
    mlpc_jinja_output trial;
} search;

/* Where a word would stand. It stays at 0 if the template leaves the message out. */
static mlpc_status place_empty(search *self, size_t index, mlpc_byte_range *words,
                               mlpc_error *error) {
    mlpc_conversation changed = *self->conversation;
    mlpc_buffer_truncate(&self->messages, 0);
    mlpc_buffer_append(&self->messages, changed.messages, changed.count * sizeof *changed.messages);
    MLPC_TRY(mlpc_buffer_check(&self->messages, error));
    mlpc_message *messages = (mlpc_message *)self->messages.data;
    messages[index].content = (mlpc_text){"So", 2};
    changed.messages = messages;
    MLPC_TRY(run(self->chat, &changed, &self->trial, error));
    const size_t first = mlpc_find_message(&self->trial, index).first;
    if (first <= mlpc_common_start(mlpc_rendered_text(&self->trial),
                                   mlpc_rendered_text(&self->text->rendered))) {
        *words = (mlpc_byte_range){first, first};
    }
    return MLPC_OK;
}

/* What the template writes between the header and the words, such as a channel's name, is the
 * model's too. Where the header differs from that of an open answer, the words begin it. */
static size_t after_header(const search *self, size_t words) {
    const mlpc_jinja_output *output = &self->text->rendered;
    size_t gap = words;
    while (gap > 0 && sources_of(output)[gap - 1] == MLPC_JINJA_TEMPLATE) {
        gap--;
    }
    for (size_t end = words; end > gap; end--) {
        for (size_t thinks = 0; thinks < MLPC_COUNT(self->chat->headers); thinks++) {
            const char *header = self->chat->headers[thinks];
            const size_t size = strnlen(header, end - gap + 1);
            if (size > 0 && size <= end - gap &&
                memcmp(output->text.data + end - size, header, size) == 0) {
                return end;
            }
        }
    }
    return words;
}

static mlpc_status find_answers(search *self, mlpc_error *error) {
    const mlpc_jinja_output *output = &self->text->rendered;
    const size_t count = self->conversation->count;
    mlpc_byte_range *ranges = mlpc_buffer_extend(&self->ranges, count * sizeof *ranges);
    MLPC_TRY(mlpc_buffer_check(&self->ranges, error));
    memset(ranges, 0, count * sizeof *ranges);
    find_messages(output, 0, count, ranges);
    for (size_t index = 0; index < count; index++) {
        mlpc_byte_range *words = &ranges[index];
        if (!mlpc_has_role(&self->conversation->messages[index], "assistant")) {
            continue;
        }
        MLPC_TRY(words->end == 0 ? place_empty(self, index, words, error) : MLPC_OK);
        if (words->end > 0) {
            mlpc_answer_span answer = {after_header(self, words->first), words->end, words->end};
            while (answer.limit < output->text.size &&
                   sources_of(output)[answer.limit] == MLPC_JINJA_TEMPLATE) {
                answer.limit++;
            }
            mlpc_buffer_append(&self->text->answers, &answer, sizeof answer);
        }
    }
    return mlpc_buffer_check(&self->text->answers, error);
}

static void end_with_last_words(const mlpc_conversation *conversation, mlpc_chat_text *text) {
    mlpc_jinja_output *output = &text->rendered;
    const size_t end = mlpc_find_message(output, conversation->count - 1).end;
    if (end == 0) {
        snprintf(text->refusal, sizeof text->refusal,
                 "the chat template leaves out the answer that is to be continued");
    }
    mlpc_buffer_truncate(&output->text, end);
    mlpc_buffer_truncate(&output->sources, end * sizeof(mlpc_jinja_source));
}

mlpc_status mlpc_chat_template_render(const mlpc_chat_template *chat,
                                      const mlpc_conversation *given, mlpc_chat_text *text,
                                      mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_conversation adapted = *given;
    const mlpc_conversation *conversation = &adapted;
    MLPC_TRY(given->adapts_tools ? mlpc_chat_adapt_tools(&pool, chat, &adapted, error) : MLPC_OK);
    const mlpc_jinja_output *output = &text->rendered;
    mlpc_buffer_truncate(&text->answers, 0);
    text->refusal[0] = '\0';
    MLPC_TRY(run(chat, conversation, &text->rendered, error));
    if (output->fault == MLPC_JINJA_RAISED) {
        snprintf(text->refusal, sizeof text->refusal, "the chat template refuses it: %s",
                 output->cause);
    } else if (output->fault != MLPC_JINJA_NO_FAULT) {
        snprintf(text->refusal, sizeof text->refusal, "the chat template fails at line %zu: %s",
                 output->line, output->cause);
    } else if (conversation->continues) {
        end_with_last_words(conversation, text);
    }
    if (output->fault != MLPC_JINJA_NO_FAULT || !conversation->finds_answers) {
        return MLPC_OK;
    }
    search self = {chat, conversation, .text = text};
    const mlpc_status status = find_answers(&self, error);
    mlpc_buffer_free(&self.ranges);
    mlpc_buffer_free(&self.messages);
    mlpc_jinja_output_free(&self.trial);
    return status;
}

void mlpc_chat_text_free(mlpc_chat_text *text) {
    mlpc_jinja_output_free(&text->rendered);
    mlpc_buffer_free(&text->answers);
}
