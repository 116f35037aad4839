#include "text/chat/tokenize.h"
#include "base/size.h"

mlpc_status mlpc_chat_tokenizer_create(mlpc_pool *pool, const mlpc_chat_template *template,
                                       mlpc_tokenizer *tokenizer, int32_t placeholder,
                                       mlpc_chat_tokenizer *result, mlpc_error *error) {
    const mlpc_added_tokens added = mlpc_tokenizer_added(tokenizer);
    bool *is_control = MLPC_NEW(pool, bool, mlpc_tokenizer_id_count(tokenizer));
    const char **spellings =
        MLPC_NEW(pool, const char *, added.count); /* empty unless it controls */
    MLPC_TRY(mlpc_pool_check(pool, error));
    *result = (mlpc_chat_tokenizer){template, tokenizer, is_control, -1, NULL};
    for (size_t index = 0; index < added.count; index++) {
        const mlpc_added_token *token = &added.items[index];
        is_control[token->id] = token->special || token->id == placeholder ||
                                mlpc_chat_template_controls(template, token->content);
        spellings[index] = is_control[token->id] ? token->content : "";
        result->image_token = token->id == placeholder ? token->content : result->image_token;
    }
    const size_t end =
        mlpc_chat_template_end_of_turn(template, (mlpc_names){spellings, added.count});
    result->end_of_turn = end != SIZE_MAX ? added.items[end].id : -1;
    return MLPC_OK;
}

typedef struct locator {
    const mlpc_chat_tokenizer *chat;
    mlpc_guarded_text text;
    const mlpc_buffer *ids;
    mlpc_buffer landmarks;
    mlpc_buffer part_ids;
} locator;

static mlpc_landmark landmark_before(const locator *self, size_t byte) {
    const mlpc_landmark *landmarks = (const mlpc_landmark *)self->landmarks.data;
    size_t low = 0;
    for (size_t high = self->landmarks.size / sizeof *landmarks; low < high;) {
        const size_t middle = (low + high) / 2;
        if (landmarks[middle].byte <= byte) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 ? landmarks[low - 1] : (mlpc_landmark){0, 0};
}

/* The number of tokens before `byte`. Only the text since the last added token is tokenized again.
 * A token that lies across the place is left out if the place `begins` something. */
static mlpc_status locate(locator *self, size_t byte, bool begins, size_t *token,
                          mlpc_error *error) {
    const mlpc_landmark known = landmark_before(self, byte);
    const mlpc_guarded_text part = {self->text.bytes + known.byte, byte - known.byte,
                                    self->text.sources + known.byte, self->text.is_control};
    mlpc_buffer_truncate(&self->part_ids, 0);
    MLPC_TRY(
        mlpc_tokenizer_encode_guarded(self->chat->tokenizer, &part, &self->part_ids, NULL, error));
    const int32_t *ids = (const int32_t *)self->ids->data;
    const int32_t *again = (const int32_t *)self->part_ids.data;
    const size_t end =
        mlpc_min(known.token + self->part_ids.size / sizeof *ids, self->ids->size / sizeof *ids);
    *token = begins ? known.token : end;
    while (*token < end && ids[*token] == again[*token - known.token]) {
        ++*token;
    }
    return MLPC_OK;
}

static mlpc_status tokenize(locator *self, const mlpc_buffer *spans, mlpc_buffer *ids,
                            mlpc_buffer *answers, mlpc_error *error) {
    MLPC_TRY(mlpc_tokenizer_encode_guarded(self->chat->tokenizer, &self->text, ids,
                                           &self->landmarks, error));
    for (size_t index = 0; index < spans->size / sizeof(mlpc_answer_span); index++) {
        mlpc_answer_span answer = ((const mlpc_answer_span *)spans->data)[index];
        const bool is_empty = answer.first == answer.words_end;
        MLPC_TRY(locate(self, answer.first, true, &answer.first, error));
        MLPC_TRY(locate(self, answer.words_end, is_empty, &answer.words_end, error));
        MLPC_TRY(locate(self, answer.limit, true, &answer.limit, error));
        mlpc_buffer_append(answers, &answer, sizeof answer);
    }
    return mlpc_buffer_check(answers, error);
}

mlpc_status mlpc_chat_tokenize(const mlpc_chat_tokenizer *chat, const mlpc_chat_text *text,
                               mlpc_buffer *ids, mlpc_buffer *answers, mlpc_error *error) {
    const mlpc_jinja_output *rendered = &text->rendered;
    locator self = {chat,
                    {rendered->text.data, rendered->text.size,
                     (const mlpc_jinja_source *)rendered->sources.data, chat->is_control},
                    .ids = ids};
    const mlpc_status status = tokenize(&self, &text->answers, ids, answers, error);
    mlpc_buffer_free(&self.landmarks);
    mlpc_buffer_free(&self.part_ids);
    return status;
}
