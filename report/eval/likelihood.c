#include "report/eval/likelihood.h"

#include "base/size.h"
#include "documents/cursor.h"
#include "documents/images.h"

typedef struct encoder {
    mlpc_pool *pool;
    const mlpc_model *model;
    mlpc_tokenizer *tokenizer;
    const char *path;
    const mlpc_question *question;
    mlpc_encoder *chat;
    const char *context; /* the latest that was put as a message, and its prompt */
    mlpc_prompt message;
    mlpc_buffer ids;
    bool sees;
} encoder;

static size_t id_count(const encoder *work) {
    return work->ids.size / sizeof(int32_t);
}

/* White space at the context's end belongs to the continuation. The two are encoded together, and
 * the continuation is what lies past the length of the context alone. */
static mlpc_status encode_pair(encoder *work, const mlpc_choice *choice, size_t *context_length,
                               mlpc_error *error) {
    const mlpc_text trimmed = mlpc_text_trim((mlpc_text){choice->context, strlen(choice->context)});
    const size_t size =
        trimmed.size == 0 ? 0 : (size_t)(trimmed.bytes - choice->context) + trimmed.size;
    const char *whole = mlpc_pool_format(work->pool, "%s%s", choice->context, choice->continuation);
    MLPC_TRY(mlpc_pool_check(work->pool, error));
    if (size == 0) {
        /* The first token needs something to follow. */
        mlpc_buffer_append(&work->ids, &work->model->stop_tokens[0], sizeof(int32_t));
        *context_length = 1;
        return mlpc_tokenizer_encode(work->tokenizer, whole, strlen(whole), false, &work->ids,
                                     error);
    }
    mlpc_buffer joined = {0};
    MLPC_TRY(mlpc_tokenizer_encode(work->tokenizer, whole, size, true, &work->ids, error));
    *context_length = id_count(work);
    MLPC_TRY(mlpc_tokenizer_encode(work->tokenizer, whole, strlen(whole), true, &joined, error));
    if (joined.size > work->ids.size) {
        mlpc_buffer_append(&work->ids, joined.data + work->ids.size, joined.size - work->ids.size);
    }
    mlpc_buffer_free(&joined);
    return MLPC_OK;
}

/* The images are the same for every choice, and are seen once. */
static mlpc_status put_as_message(encoder *work, const char *context, mlpc_error *error) {
    const mlpc_question *question = work->question;
    mlpc_document document = {.path = work->path,
                              .line = question->line,
                              .form = MLPC_DOCUMENT_TEXT,
                              .text = {context, strlen(context)},
                              .images = question->images,
                              .image_count = question->image_count};
    const mlpc_images seen = work->message.images;
    const char *reason;
    MLPC_TRY(mlpc_document_finish_images(work->pool, NULL, &document, error));
    MLPC_TRY(mlpc_encode(work->chat, work->pool, &document, &work->message, &reason, error));
    if (reason != NULL) {
        return mlpc_fail_at(error, work->path, question->line,
                            "cannot be asked (%s); choose another model with -m, or leave it out",
                            reason);
    }
    mlpc_prompt *message = &work->message;
    work->context = context;
    message->images = seen.count > 0 ? seen : message->images;
    return work->sees ? mlpc_images_embed(work->pool, work->model, message->kinds, 0,
                                          message->length, &message->images, error)
                      : MLPC_OK;
}

/* With images, the context is a user's message, and the continuation begins the answer. */
static mlpc_status encode_exchange(encoder *work, const mlpc_choice *choice, size_t *context_length,
                                   mlpc_error *error) {
    if (work->context != choice->context) {
        MLPC_TRY(put_as_message(work, choice->context, error));
    }
    *context_length = work->message.length;
    mlpc_buffer_append(&work->ids, work->message.tokens, work->message.length * sizeof(int32_t));
    const char *answer =
        mlpc_pool_format(work->pool, "%s%s", work->chat->ends_with_space ? "" : " ",
                         choice->continuation + strspn(choice->continuation, " "));
    MLPC_TRY(mlpc_pool_check(work->pool, error));
    return mlpc_tokenizer_encode(work->tokenizer, answer, strlen(answer), false, &work->ids, error);
}

/* Without images, a context that is too long loses its beginning. */
static mlpc_status encode_choice(encoder *work, const mlpc_choice *choice, mlpc_prompt *prompt,
                                 size_t *context_length, mlpc_error *error) {
    mlpc_buffer_truncate(&work->ids, 0);
    const bool has_images = work->question->image_count > 0;
    MLPC_TRY((has_images ? encode_exchange : encode_pair)(work, choice, context_length, error));
    MLPC_TRY(mlpc_buffer_check(&work->ids, error));
    const size_t length = mlpc_min(id_count(work), work->model->max_tokens + 1);
    const size_t cut = id_count(work) - length;
    if (*context_length == id_count(work) || cut >= (has_images ? 1 : *context_length)) {
        return mlpc_fail_at(error, work->path, work->question->line,
                            "a choice adds no token to its context, or more than the model reads; "
                            "begin it with a space, or shorten it");
    }
    *context_length -= cut;
    int32_t *tokens = MLPC_NEW(work->pool, int32_t, length);
    uint8_t *kinds = MLPC_NEW(work->pool, uint8_t, length);
    MLPC_TRY(mlpc_pool_check(work->pool, error));
    memcpy(tokens, work->ids.data + cut * sizeof *tokens, length * sizeof *tokens);
    if (has_images) {
        memcpy(kinds, work->message.kinds, *context_length);
    }
    memset(kinds + *context_length, MLPC_KIND_GENERATED, length - *context_length);
    *prompt = (mlpc_prompt){
        .tokens = tokens, .kinds = kinds, .images = work->message.images, .length = length};
    return MLPC_OK;
}

mlpc_status mlpc_question_encode(mlpc_pool *pool, mlpc_encoder *chat, const char *path,
                                 const mlpc_question *question, bool sees,
                                 mlpc_encoded_question *encoded, mlpc_error *error) {
    MLPC_TRY(mlpc_encoder_prepare(chat, error));
    encoder work = {.pool = pool,
                    .model = chat->model,
                    .tokenizer = chat->tokenizer,
                    .path = path,
                    .question = question,
                    .chat = chat,
                    .sees = sees};
    mlpc_status status = MLPC_OK;
    encoded->count = question->choice_count;
    for (size_t index = 0; index < encoded->count && status == MLPC_OK; index++) {
        status = encode_choice(&work, &question->choices[index], &encoded->choices[index],
                               &encoded->context_lengths[index], error);
    }
    mlpc_buffer_free(&work.ids);
    return status;
}

/* The context's last token is left, for its logits. */
mlpc_status mlpc_question_read(mlpc_pool *pool, const mlpc_generation *generation,
                               const mlpc_encoded_question *question, mlpc_sequence *shared,
                               mlpc_error *error) {
    size_t length = mlpc_common_prefix(question->choices, question->count);
    for (size_t index = 0; index < question->count; index++) {
        length = mlpc_min(length, question->context_lengths[index] - 1);
    }
    return mlpc_read_prefix(pool, generation, question->choices, length, shared, error);
}

typedef struct scored_choice {
    const mlpc_model *model;
    const int32_t *tokens;
    double *likelihood;
} scored_choice;

static void add_likelihoods(void *context, size_t position, size_t count, float *logits) {
    const scored_choice *choice = context;
    const size_t vocabulary = choice->model->vocabulary;
    for (size_t row = 0; row < count; row++, logits += vocabulary) {
        const double logit = logits[choice->tokens[position + row + 1]];
        *choice->likelihood +=
            logit - choice->model->backend->kernels->softmax(logits, 1, vocabulary);
    }
}

mlpc_status mlpc_question_score(const mlpc_generation *generation,
                                const mlpc_encoded_question *question, const mlpc_sequence *shared,
                                double *likelihoods, mlpc_error *error) {
    const mlpc_model *model = generation->model;
    scored_choice choices[MLPC_MAX_CHOICES];
    mlpc_request requests[MLPC_MAX_CHOICES];
    for (size_t index = 0; index < question->count; index++) {
        const mlpc_prompt *whole = &question->choices[index];
        for (size_t position = question->context_lengths[index]; position < whole->length;
             position++) {
            MLPC_FAIL_IF((size_t)whole->tokens[position] >= model->vocabulary, error,
                         MLPC_ERROR_INPUT,
                         "the token id %d is outside the model's vocabulary of %zu",
                         whole->tokens[position], model->vocabulary);
        }
        likelihoods[index] = 0;
        choices[index] = (scored_choice){model, whole->tokens, &likelihoods[index]};
        requests[index] = (mlpc_request){.prompt = *whole,
                                         .tag = index,
                                         .start = shared,
                                         .first_scored = question->context_lengths[index] - 1,
                                         .context = &choices[index],
                                         .on_logits = add_likelihoods};
        requests[index].prompt.length--; /* a choice's last token is never fed */
    }
    return mlpc_run_requests(generation, requests, question->count, error);
}
