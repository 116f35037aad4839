#include "model/encoder.h"

#include "base/random.h"
#include "base/size.h"

/* A document on its way to a prompt. */
typedef struct draft {
    mlpc_buffer turns; /* of mlpc_message */
    mlpc_buffer text;
    mlpc_buffer ids;
    mlpc_buffer part_text;
    mlpc_buffer part_ids;
    bool wants_answer;
    const char *reason;
} draft;

static size_t id_count(const mlpc_buffer *ids) {
    return ids->size / sizeof(int32_t);
}

static bool has_role(const mlpc_message *message, const char *role) {
    return strcmp(message->role, role) == 0;
}

mlpc_status mlpc_check_tokens(const mlpc_model *model, const mlpc_document *document,
                              const int32_t *tokens, size_t count, mlpc_error *error) {
    for (size_t index = 0; index < count; index++) {
        MLPC_FAIL_IF((size_t)tokens[index] >= model->vocabulary, error, MLPC_ERROR_INPUT,
                     "%s, line %zu: the token id %d is outside the model's vocabulary of %zu; use "
                     "the tokenizer that belongs to this model",
                     document->path, document->line, tokens[index], model->vocabulary);
    }
    return MLPC_OK;
}

static mlpc_status tokenize(mlpc_encoder *encoder, mlpc_text text, bool add_special,
                            mlpc_buffer *ids, mlpc_error *error) {
    if (encoder->tokenizer == NULL) {
        MLPC_TRY(mlpc_tokenizer_load(encoder->pool, encoder->model->location.folder.text,
                                     &encoder->tokenizer, error));
    }
    return mlpc_tokenizer_encode(encoder->tokenizer, text.bytes, text.size, add_special, ids,
                                 error);
}

static mlpc_status list_turns(const mlpc_encoder *encoder, const mlpc_document *document,
                              draft *work, mlpc_error *error) {
    const mlpc_message question = {"user", document->text};
    const bool is_log = document->form == MLPC_DOCUMENT_MESSAGES;
    const mlpc_message *messages = is_log ? document->messages : &question;
    size_t count = is_log ? document->message_count : 1;
    while (encoder->source->answers == MLPC_ANSWERS_GENERATE && count > 0 &&
           has_role(&messages[count - 1], "assistant")) {
        count--;
    }
    if (count == 0) {
        work->reason = "a conversation with no question";
        return MLPC_OK;
    }
    const char *system = encoder->settings->system;
    if (system != NULL && !has_role(&messages[0], "system")) {
        const mlpc_message turn = {"system", {system, strlen(system)}};
        mlpc_buffer_append(&work->turns, &turn, sizeof turn);
    }
    mlpc_buffer_append(&work->turns, messages, count * sizeof *messages);
    work->wants_answer = work->wants_answer && !has_role(&messages[count - 1], "assistant");
    return mlpc_buffer_check(&work->turns, error);
}

static mlpc_status tokenize_conversation(mlpc_encoder *encoder, const mlpc_document *document,
                                         draft *work, mlpc_error *error) {
    if (encoder->chat == NULL) {
        MLPC_TRY(mlpc_chat_template_load(encoder->pool, encoder->model->location.folder.text,
                                         encoder->settings->chat_template, &encoder->chat, error));
    }
    MLPC_TRY(list_turns(encoder, document, work, error));
    if (work->reason == NULL) {
        work->reason = mlpc_chat_template_render(encoder->chat, (mlpc_message *)work->turns.data,
                                                 work->turns.size / sizeof(mlpc_message),
                                                 work->wants_answer, &work->text);
    }
    MLPC_TRY(mlpc_buffer_check(&work->text, error));
    if (work->reason != NULL) {
        return MLPC_OK;
    }
    return tokenize(encoder, (mlpc_text){work->text.data, work->text.size}, false, &work->ids,
                    error);
}

typedef struct place {
    size_t byte;
    size_t token;
} place;

/* Where the first `turns` turns end. Only the text after `known`, the end of an earlier turn, is
 * tokenized again, so that many turns stay cheap. */
static mlpc_status locate(mlpc_encoder *encoder, draft *work, size_t turns, bool open_answer,
                          place known, place *found, mlpc_error *error) {
    mlpc_buffer_truncate(&work->part_text, 0);
    mlpc_buffer_truncate(&work->part_ids, 0);
    mlpc_chat_template_render(encoder->chat, (mlpc_message *)work->turns.data, turns, open_answer,
                              &work->part_text);
    MLPC_TRY(mlpc_buffer_check(&work->part_text, error));
    const size_t end = mlpc_max(known.byte, mlpc_min(work->part_text.size, work->text.size));
    MLPC_TRY(tokenize(encoder, (mlpc_text){work->text.data + known.byte, end - known.byte}, false,
                      &work->part_ids, error));
    *found = (place){end, mlpc_min(known.token + id_count(&work->part_ids), id_count(&work->ids))};
    return MLPC_OK;
}

/* An answer runs from the end of its turn's header through its stop token. */
static mlpc_status mark_answers(mlpc_encoder *encoder, draft *work, uint8_t *kinds,
                                size_t *last_answer, mlpc_error *error) {
    const mlpc_message *turns = (mlpc_message *)work->turns.data;
    const int32_t *tokens = (int32_t *)work->ids.data;
    place end = {0, 0};
    for (size_t turn = 0; turn < work->turns.size / sizeof *turns; turn++) {
        if (!has_role(&turns[turn], "assistant")) {
            continue;
        }
        place start;
        MLPC_TRY(locate(encoder, work, turn, true, end, &start, error));
        MLPC_TRY(locate(encoder, work, turn + 1, false, end, &end, error));
        bool stopped = false;
        for (size_t index = start.token; index < end.token && !stopped; index++) {
            kinds[index] = MLPC_KIND_GENERATED;
            stopped = mlpc_model_stops_at(encoder->model, tokens[index]);
        }
        *last_answer = start.token;
    }
    return MLPC_OK;
}

static mlpc_status tokenize_document(mlpc_encoder *encoder, const mlpc_document *document,
                                     draft *work, mlpc_error *error) {
    if (document->form == MLPC_DOCUMENT_UNUSABLE) {
        work->reason = document->reason;
        return MLPC_OK;
    }
    if (document->form == MLPC_DOCUMENT_TOKENS) {
        mlpc_buffer_append(&work->ids, document->tokens, document->token_count * sizeof(int32_t));
        return mlpc_buffer_check(&work->ids, error);
    }
    if (document->form == MLPC_DOCUMENT_TEXT && encoder->settings->raw) {
        return tokenize(encoder, document->text, true, &work->ids, error);
    }
    return tokenize_conversation(encoder, document, work, error);
}

static mlpc_status encode(mlpc_encoder *encoder, mlpc_pool *pool, const mlpc_document *document,
                          draft *work, mlpc_prompt *prompt, mlpc_error *error) {
    const mlpc_prompt_source *source = encoder->source;
    work->wants_answer = !encoder->settings->raw || source->continue_raw;
    MLPC_TRY(tokenize_document(encoder, document, work, error));
    const size_t length = id_count(&work->ids);
    const size_t limit = mlpc_min(encoder->model->max_tokens,
                                  source->max_tokens > 0 ? source->max_tokens : SIZE_MAX);
    const size_t answer = work->wants_answer ? encoder->settings->max_new_tokens : 0;
    if (work->reason == NULL && (length == 0 || length + (answer > 0) > limit)) {
        work->reason =
            length == 0 ? "no tokens" : "longer than the model's context or --max-tokens";
    }
    if (work->reason != NULL) {
        return MLPC_OK;
    }
    int32_t *tokens = MLPC_NEW(pool, int32_t, length);
    uint8_t *kinds = MLPC_NEW(pool, uint8_t, length);
    MLPC_TRY(mlpc_pool_check(pool, error));
    memcpy(tokens, work->ids.data, work->ids.size);
    MLPC_TRY(mlpc_check_tokens(encoder->model, document, tokens, length, error));
    size_t last_answer = length;
    if (source->answers == MLPC_ANSWERS_KEEP) {
        MLPC_TRY(mark_answers(encoder, work, kinds, &last_answer, error));
    }
    const uint64_t key = mlpc_key_of_tokens(tokens, work->wants_answer ? length : last_answer);
    const mlpc_text group = document->group;
    *prompt =
        (mlpc_prompt){.tokens = tokens,
                      .kinds = kinds,
                      .length = length,
                      .max_new_tokens = mlpc_min(answer, limit - length),
                      .key = key,
                      .group = group.size > 0 ? mlpc_key_of_bytes(group.bytes, group.size) : key};
    return MLPC_OK;
}

mlpc_status mlpc_encode(mlpc_encoder *encoder, mlpc_pool *pool, const mlpc_document *document,
                        mlpc_prompt *prompt, const char **reason, mlpc_error *error) {
    draft work = {0};
    const mlpc_status status = encode(encoder, pool, document, &work, prompt, error);
    *reason = work.reason;
    mlpc_buffer_free(&work.turns);
    mlpc_buffer_free(&work.text);
    mlpc_buffer_free(&work.ids);
    mlpc_buffer_free(&work.part_text);
    mlpc_buffer_free(&work.part_ids);
    return status;
}
