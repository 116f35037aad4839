#include "model/encoder.h"

#include <ctype.h>

#include "base/random.h"
#include "base/size.h"

/* A document on its way to a prompt. */
typedef struct draft {
    mlpc_buffer turns; /* of mlpc_message */
    mlpc_buffer text;
    mlpc_buffer ids;
    mlpc_buffer images;     /* of mlpc_image: those that have been met */
    mlpc_buffer image_ends; /* of size_t: the token after each of those in a text */
    mlpc_buffer answers;    /* of mlpc_answer_bytes, one for each turn */
    mlpc_buffer part_ids;
    const uint8_t *rendered_kinds; /* if the source has a renderer */
    bool wants_answer;
    const char *reason;
} draft;

static size_t id_count(const mlpc_buffer *ids) {
    return ids->size / sizeof(int32_t);
}

mlpc_status mlpc_check_tokens(const mlpc_model *model, const mlpc_document *document,
                              const int32_t *tokens, size_t count, mlpc_error *error) {
    for (size_t index = 0; index < count; index++) {
        MLPC_FAIL_IF(tokens[index] >= 0 && (size_t)tokens[index] >= model->vocabulary, error,
                     MLPC_ERROR_INPUT,
                     "%s, line %zu: the token id %d is outside the model's vocabulary of %zu; use "
                     "the tokenizer that belongs to this model",
                     document->path, document->line, tokens[index], model->vocabulary);
    }
    return MLPC_OK;
}

mlpc_status mlpc_encoder_prepare(mlpc_encoder *encoder, mlpc_error *error) {
    return encoder->tokenizer != NULL
               ? MLPC_OK
               : mlpc_tokenizer_load(encoder->pool, encoder->model->location.folder.text,
                                     &encoder->tokenizer, error);
}

static size_t image_count(const draft *work) {
    return work->images.size / sizeof(mlpc_image);
}

static mlpc_status append_image(mlpc_encoder *encoder, const mlpc_document *document, draft *work,
                                mlpc_buffer *ids, mlpc_error *error) {
    mlpc_image image = {.file = document->images[image_count(work)],
                        .settings = encoder->settings->images};
    MLPC_TRY(mlpc_images_need_tokenizer(encoder->model) ? mlpc_encoder_prepare(encoder, error)
                                                        : MLPC_OK);
    const mlpc_status status =
        mlpc_image_read(encoder->model, encoder->tokenizer, &image, ids, error);
    if (status != MLPC_OK && document->line > 0 &&
        strcmp(document->path, MLPC_QUESTION_PATH) != 0 &&
        !mlpc_path_holds_images(document->path)) {
        mlpc_error_prepend(error, "%s: line %zu: ", document->path, document->line);
    }
    MLPC_TRY(status);
    mlpc_buffer_append(&work->images, &image, sizeof image);
    return mlpc_buffer_check(&work->images, error);
}

/* An image begins and ends with special tokens, so the text on either side is tokenized alone. */
static mlpc_status tokenize(mlpc_encoder *encoder, const mlpc_document *document, draft *work,
                            mlpc_text text, bool add_special, mlpc_error *error) {
    MLPC_TRY(mlpc_encoder_prepare(encoder, error));
    for (;; add_special = false) {
        const char *mark = image_count(work) < document->image_count
                               ? memchr(text.bytes, MLPC_IMAGE_MARK, text.size)
                               : NULL;
        const size_t size = mark != NULL ? (size_t)(mark - text.bytes) : text.size;
        MLPC_TRY(mlpc_tokenizer_encode(encoder->tokenizer, text.bytes, size, add_special,
                                       &work->ids, error));
        if (mark == NULL) {
            return MLPC_OK;
        }
        MLPC_TRY(append_image(encoder, document, work, &work->ids, error));
        mlpc_buffer_append(&work->image_ends, &(size_t){id_count(&work->ids)}, sizeof(size_t));
        MLPC_TRY(mlpc_buffer_check(&work->image_ends, error));
        text = (mlpc_text){mark + 1, text.size - size - 1};
    }
}

/* The ids have the model's placeholder for each of the images' tokens, as its processor gives them.
 */
static mlpc_status fill_placeholders(mlpc_encoder *encoder, const mlpc_document *document,
                                     draft *work, mlpc_error *error) {
    while (image_count(work) < document->image_count) {
        MLPC_TRY(append_image(encoder, document, work, &work->part_ids, error));
    }
    const int32_t *spelled = (int32_t *)work->part_ids.data;
    int32_t *ids = (int32_t *)work->ids.data;
    size_t wanted = 0;
    size_t given = 0;
    size_t next = 0;
    for (size_t index = 0; index < id_count(&work->part_ids); index++) {
        wanted += spelled[index] < 0;
    }
    for (size_t index = 0; index < id_count(&work->ids); index++) {
        if (ids[index] == mlpc_public_token(encoder->model, -1) && given++ < wanted) {
            while (spelled[next] >= 0) {
                next++;
            }
            ids[index] = spelled[next++];
        }
    }
    MLPC_FAIL_IF(given != wanted, error, MLPC_ERROR_INPUT,
                 "%s: line %zu: its images make %zu tokens, and its input_ids have %zu "
                 "placeholders; give the ids of the model's processor",
                 document->path, document->line, wanted, given);
    return MLPC_OK;
}

/* Another model's answers lead this one through states that it never meets when it serves. */
static bool keeps_answers(const mlpc_encoder *encoder, const mlpc_document *document) {
    if (encoder->source->answers != MLPC_ANSWERS_AUTO) {
        return encoder->source->answers == MLPC_ANSWERS_KEEP;
    }
    return document->author != NULL &&
           strcmp(document->author, encoder->model->location.name.text) == 0;
}

/* Of a conversation's turns, those before the answers that are to be written again. */
static size_t turns_read(const mlpc_encoder *encoder, const mlpc_document *document) {
    size_t count = document->form == MLPC_DOCUMENT_MESSAGES ? document->message_count : 0;
    while (!keeps_answers(encoder, document) && count > 0 &&
           mlpc_has_role(&document->messages[count - 1], "assistant")) {
        count--;
    }
    return count;
}

static mlpc_status list_turns(const mlpc_encoder *encoder, const mlpc_document *document,
                              draft *work, mlpc_error *error) {
    const mlpc_message question = {"user", .content = document->text};
    const bool is_log = document->form == MLPC_DOCUMENT_MESSAGES;
    const mlpc_message *messages = is_log ? document->messages : &question;
    const size_t count = is_log ? turns_read(encoder, document) : 1;
    if (count == 0) {
        work->reason = "a conversation with no question";
        return MLPC_OK;
    }
    const char *system = encoder->settings->system;
    if (system != NULL && !mlpc_has_role(&messages[0], "system")) {
        const mlpc_message turn = {"system", .content = {system, strlen(system)}};
        mlpc_buffer_append(&work->turns, &turn, sizeof turn);
    }
    mlpc_buffer_append(&work->turns, messages, count * sizeof *messages);
    work->wants_answer = work->wants_answer && !mlpc_has_role(&messages[count - 1], "assistant");
    return mlpc_buffer_check(&work->turns, error);
}

static mlpc_status tokenize_conversation(mlpc_encoder *encoder, const mlpc_document *document,
                                         draft *work, mlpc_error *error) {
    if (encoder->chat == NULL) {
        MLPC_TRY(mlpc_chat_template_load(encoder->pool, encoder->model->location.folder.text,
                                         encoder->settings->chat_template, &encoder->chat, error));
    }
    MLPC_FAIL_IF(encoder->settings->thinking && !mlpc_chat_template_can_think(encoder->chat), error,
                 MLPC_ERROR_USAGE,
                 "--thinking: the chat template %s has no thinking to turn on; leave the flag out",
                 mlpc_chat_template_name(encoder->chat));
    MLPC_TRY(list_turns(encoder, document, work, error));
    const size_t count = work->turns.size / sizeof(mlpc_message);
    const mlpc_conversation conversation = {
        (mlpc_message *)work->turns.data, count, work->wants_answer, encoder->settings->thinking,
        mlpc_buffer_extend(&work->answers, count * sizeof(mlpc_answer_bytes))};
    MLPC_TRY(mlpc_buffer_check(&work->answers, error));
    if (work->reason == NULL) {
        work->reason = mlpc_chat_template_render(encoder->chat, &conversation, &work->text);
    }
    MLPC_TRY(mlpc_buffer_check(&work->text, error));
    if (work->reason != NULL) {
        return MLPC_OK;
    }
    encoder->ends_with_space = isspace((unsigned char)work->text.data[work->text.size - 1]);
    return tokenize(encoder, document, work, (mlpc_text){work->text.data, work->text.size}, false,
                    error);
}

typedef struct place {
    size_t byte;
    size_t token;
} place;

/* The token at `byte`. Only the text after `known`, the end of an earlier turn, is tokenized again,
 * so that many turns stay cheap; and of that only what follows its last image. */
static mlpc_status locate(const mlpc_encoder *encoder, draft *work, size_t byte, place known,
                          place *found, mlpc_error *error) {
    const char *text = work->text.data;
    for (const char *mark;
         (mark = memchr(text + known.byte, MLPC_IMAGE_MARK, byte - known.byte)) != NULL;) {
        size_t image = 0;
        for (const char *earlier = text; earlier < mark; earlier++) {
            image += *earlier == MLPC_IMAGE_MARK;
        }
        known = (place){(size_t)(mark + 1 - text), ((size_t *)work->image_ends.data)[image]};
    }
    mlpc_buffer_truncate(&work->part_ids, 0);
    MLPC_TRY(mlpc_tokenizer_encode(encoder->tokenizer, text + known.byte, byte - known.byte, false,
                                   &work->part_ids, error));
    *found = (place){byte, mlpc_min(known.token + id_count(&work->part_ids), id_count(&work->ids))};
    return MLPC_OK;
}

/* An answer runs from the end of its turn's header through its stop token. */
static mlpc_status mark_answers(const mlpc_encoder *encoder, draft *work, uint8_t *kinds,
                                size_t *last_answer, mlpc_error *error) {
    const mlpc_message *turns = (mlpc_message *)work->turns.data;
    const mlpc_answer_bytes *answers = (mlpc_answer_bytes *)work->answers.data;
    const int32_t *tokens = (int32_t *)work->ids.data;
    place end = {0, 0};
    for (size_t turn = 0; turn < work->turns.size / sizeof *turns; turn++) {
        if (!mlpc_has_role(&turns[turn], "assistant")) {
            continue;
        }
        place start;
        MLPC_TRY(locate(encoder, work, answers[turn].first, end, &start, error));
        MLPC_TRY(locate(encoder, work, answers[turn].end, end, &end, error));
        bool stopped = false;
        for (size_t index = start.token; index < end.token && !stopped; index++) {
            kinds[index] = tokens[index] < 0 ? MLPC_KIND_IMAGE : MLPC_KIND_GENERATED;
            stopped = mlpc_model_stops_at(encoder->model, tokens[index]);
        }
        *last_answer = start.token;
    }
    return MLPC_OK;
}

static mlpc_status render_elsewhere(const mlpc_encoder *encoder, const mlpc_document *document,
                                    draft *work, mlpc_error *error) {
    if (document->form == MLPC_DOCUMENT_TEXT && encoder->settings->raw) {
        const mlpc_message text = {.content = document->text};
        mlpc_buffer_append(&work->turns, &text, sizeof text);
    } else {
        MLPC_TRY(list_turns(encoder, document, work, error));
    }
    if (work->reason != NULL) {
        return MLPC_OK;
    }
    mlpc_rendering rendering = {.turns = (mlpc_message *)work->turns.data,
                                .turn_count = work->turns.size / sizeof(mlpc_message),
                                .wants_answer = work->wants_answer,
                                .thinking = encoder->settings->thinking};
    MLPC_FAIL_IF(!encoder->source->render(&rendering), error, MLPC_ERROR_INPUT,
                 "%s, line %zu: the tokenizer failed", document->path, document->line);
    if (rendering.tokens == NULL) {
        work->reason = "a conversation that the chat template refuses";
        return MLPC_OK;
    }
    mlpc_buffer_append(&work->ids, rendering.tokens, rendering.length * sizeof(int32_t));
    work->rendered_kinds = rendering.kinds;
    return mlpc_buffer_check(&work->ids, error);
}

static void copy_answers(const draft *work, uint8_t *kinds, size_t *last_answer) {
    for (size_t index = 0; work->rendered_kinds != NULL && index < id_count(&work->ids); index++) {
        kinds[index] = work->rendered_kinds[index];
        if (kinds[index] == MLPC_KIND_GENERATED &&
            (index == 0 || kinds[index - 1] != kinds[index])) {
            *last_answer = index;
        }
    }
}

/* The template closes every turn, though the model never wrote the end of one that was cut. */
static size_t before_end_of_turn(const uint8_t *kinds, size_t answer, size_t length) {
    while (answer + 1 < length && kinds[answer + 1] == MLPC_KIND_GENERATED) {
        answer++;
    }
    return answer;
}

static mlpc_status tokenize_document(mlpc_encoder *encoder, const mlpc_document *document,
                                     draft *work, mlpc_error *error) {
    if (document->form == MLPC_DOCUMENT_UNUSABLE) {
        work->reason = document->reason;
        return MLPC_OK;
    }
    if (document->image_count > 0 && encoder->model->vision == NULL) {
        work->reason = encoder->source->render != NULL
                           ? "an image, which only our own engine can collect"
                           : "an image, which this model cannot read";
        return MLPC_OK;
    }
    if (document->form == MLPC_DOCUMENT_TOKENS) {
        mlpc_buffer_append(&work->ids, document->tokens, document->token_count * sizeof(int32_t));
        MLPC_TRY(mlpc_buffer_check(&work->ids, error));
        return document->image_count > 0 ? fill_placeholders(encoder, document, work, error)
                                         : MLPC_OK;
    }
    if (encoder->source->render != NULL) {
        return render_elsewhere(encoder, document, work, error);
    }
    if (document->form == MLPC_DOCUMENT_TEXT && encoder->settings->raw) {
        return tokenize(encoder, document, work, document->text, true, error);
    }
    return tokenize_conversation(encoder, document, work, error);
}

/* No tokenizer gets more into a token, so longer text need not be tokenized to be dropped. */
static bool is_far_too_long(const mlpc_encoder *encoder, const mlpc_document *document,
                            size_t limit) {
    enum { MAX_TOKEN_BYTES = 256 };
    size_t bytes = document->form == MLPC_DOCUMENT_TEXT ? document->text.size : 0;
    for (size_t count = turns_read(encoder, document); count > 0; count--) {
        bytes += document->messages[count - 1].content.size;
    }
    return bytes / MAX_TOKEN_BYTES > limit;
}

static mlpc_status encode(mlpc_encoder *encoder, mlpc_pool *pool, const mlpc_document *document,
                          draft *work, mlpc_prompt *prompt, mlpc_error *error) {
    const mlpc_prompt_source *source = encoder->source;
    work->wants_answer = !encoder->settings->raw || source->continue_raw;
    const size_t limit = mlpc_encoder_token_limit(encoder);
    if (is_far_too_long(encoder, document, limit)) {
        work->reason = MLPC_TOO_LONG;
        return MLPC_OK;
    }
    MLPC_TRY(tokenize_document(encoder, document, work, error));
    size_t length = id_count(&work->ids);
    const size_t answer = work->wants_answer ? encoder->settings->max_new_tokens : 0;
    if (work->reason == NULL && (length == 0 || length + (answer > 0) > limit)) {
        work->reason = length == 0 ? "no tokens" : MLPC_TOO_LONG;
    }
    if (work->reason != NULL) {
        return MLPC_OK;
    }
    int32_t *tokens = MLPC_NEW(pool, int32_t, length);
    uint8_t *kinds = MLPC_NEW(pool, uint8_t, length);
    const mlpc_images images =
        mlpc_images_copy(pool, (mlpc_images){(mlpc_image *)work->images.data, image_count(work)});
    MLPC_TRY(mlpc_pool_check(pool, error));
    memcpy(tokens, work->ids.data, work->ids.size);
    for (size_t index = 0; index < length; index++) {
        kinds[index] = tokens[index] < 0 ? MLPC_KIND_IMAGE : MLPC_KIND_PROMPT;
    }
    MLPC_TRY(mlpc_check_tokens(encoder->model, document, tokens, length, error));
    size_t last_answer = length;
    if (keeps_answers(encoder, document) && source->render != NULL) {
        copy_answers(work, kinds, &last_answer);
    } else if (keeps_answers(encoder, document)) {
        MLPC_TRY(mark_answers(encoder, work, kinds, &last_answer, error));
    }
    if (document->is_cut && !work->wants_answer && last_answer < length) {
        length = before_end_of_turn(kinds, last_answer, length);
    }
    const uint64_t key = mlpc_key_of_tokens(tokens, work->wants_answer ? length : last_answer);
    const mlpc_text group = document->group;
    *prompt =
        (mlpc_prompt){.tokens = tokens,
                      .kinds = kinds,
                      .images = images,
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
    mlpc_buffer_free(&work.images);
    mlpc_buffer_free(&work.image_ends);
    mlpc_buffer_free(&work.answers);
    mlpc_buffer_free(&work.part_ids);
    return status;
}
