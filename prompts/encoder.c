#include "prompts/encoder.h"

#include <ctype.h>

#include "base/random.h"
#include "base/size.h"

/* A document on its way to a prompt. */
typedef struct draft {
    mlpc_buffer turns; /* of mlpc_message */
    mlpc_chat_text text;
    mlpc_buffer ids;
    mlpc_buffer kinds;   /* for each id, or empty if all are the prompt's */
    mlpc_buffer images;  /* of mlpc_image: those that have been met */
    mlpc_buffer answers; /* of mlpc_answer_span */
    mlpc_buffer part_ids;
    mlpc_buffer part_kinds;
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
static mlpc_status tokenize_running_text(mlpc_encoder *encoder, const mlpc_document *document,
                                         draft *work, mlpc_error *error) {
    mlpc_text text = document->text;
    MLPC_TRY(mlpc_encoder_prepare(encoder, error));
    for (bool add_special = true;; add_special = false) {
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
    while (!keeps_answers(encoder, document) && !document->continues && count > 0 &&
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
    work->wants_answer = work->wants_answer &&
                         (document->continues || !mlpc_has_role(&messages[count - 1], "assistant"));
    return mlpc_buffer_check(&work->turns, error);
}

static mlpc_status prepare_chat(mlpc_encoder *encoder, mlpc_error *error) {
    const mlpc_model *model = encoder->model;
    mlpc_chat_template *template;
    MLPC_TRY(mlpc_chat_template_load(encoder->pool, model->location.folder.text,
                                     encoder->settings->chat_template, &template, error));
    MLPC_FAIL_IF(
        encoder->settings->thinking && !mlpc_chat_template_can_think(template), error,
        MLPC_ERROR_USAGE,
        "--thinking: the chat template (%s) has no thinking to turn on; leave the flag out",
        mlpc_chat_template_name(template));
    MLPC_TRY(mlpc_encoder_prepare(encoder, error));
    MLPC_TRY(mlpc_chat_tokenizer_create(encoder->pool, template, encoder->tokenizer,
                                        mlpc_public_token(model, -1), &encoder->chat, error));
    if (model->end_of_turn != NULL) { /* an outline of a model has none */
        *model->end_of_turn = encoder->chat.end_of_turn;
    }
    return MLPC_OK;
}

mlpc_status mlpc_find_end_of_turn(const mlpc_model *model, const mlpc_prompt_settings *settings,
                                  mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    const mlpc_prompt_source source = {.limit = 0};
    mlpc_encoder encoder = {&pool, model, &source, .settings = settings};
    const mlpc_status status = settings->raw ? MLPC_OK : prepare_chat(&encoder, error);
    return mlpc_is_system_failure(status) ? status : MLPC_OK;
}

/* An answer runs from the end of its turn's header through its stop token, if one closes it. */
static mlpc_status mark_answers(const mlpc_encoder *encoder, draft *work, mlpc_error *error) {
    const mlpc_answer_span *answers = (mlpc_answer_span *)work->answers.data;
    const int32_t *tokens = (int32_t *)work->ids.data;
    uint8_t *kinds = mlpc_buffer_extend(&work->kinds, id_count(&work->ids));
    MLPC_TRY(mlpc_buffer_check(&work->kinds, error));
    memset(kinds, MLPC_KIND_PROMPT, work->kinds.size);
    for (size_t index = 0; index < work->answers.size / sizeof *answers; index++) {
        const mlpc_answer_span answer = answers[index];
        size_t stop = answer.words_end;
        while (stop < answer.limit && !mlpc_model_stops_at(encoder->model, tokens[stop])) {
            stop++;
        }
        const size_t end = stop < answer.limit ? stop + 1 : answer.words_end;
        for (size_t token = answer.first; token < end; token++) {
            kinds[token] = token < answer.words_end ? MLPC_KIND_GENERATED : MLPC_KIND_CLOSING;
        }
    }
    return MLPC_OK;
}

/* Puts an image's tokens in place of the template's placeholder, which is at `place` among `given`.
 * Some templates also write the two tokens around them, which must not stand twice. */
static mlpc_status expand_image(mlpc_encoder *encoder, const mlpc_document *document, draft *work,
                                size_t place, mlpc_error *error) {
    const int32_t *given = (int32_t *)work->part_ids.data;
    const size_t first = id_count(&work->ids);
    MLPC_TRY(append_image(encoder, document, work, &work->ids, error));
    int32_t *made = (int32_t *)work->ids.data + first;
    const size_t count = id_count(&work->ids) - first;
    if (count > 2 && place > 0 && place + 1 < id_count(&work->part_ids) &&
        made[0] == given[place - 1] && made[count - 1] == given[place + 1]) {
        memmove(made, made + 1, (count - 2) * sizeof *made);
        mlpc_buffer_truncate(&work->ids, work->ids.size - 2 * sizeof *made);
    }
    return MLPC_OK;
}

static mlpc_status expand_images(mlpc_encoder *encoder, const mlpc_document *document, draft *work,
                                 mlpc_error *error) {
    work->part_ids = work->ids;
    work->part_kinds = work->kinds;
    work->ids = work->kinds = (mlpc_buffer){0};
    const int32_t *given = (int32_t *)work->part_ids.data;
    for (size_t place = 0; place < id_count(&work->part_ids); place++) {
        if (given[place] == mlpc_public_token(encoder->model, -1) &&
            image_count(work) < document->image_count) {
            MLPC_TRY(expand_image(encoder, document, work, place, error));
        } else {
            mlpc_buffer_append(&work->ids, &given[place], sizeof *given);
        }
        while (work->kinds.size < id_count(&work->ids) && !work->kinds.failed) {
            mlpc_buffer_append(&work->kinds, &work->part_kinds.data[place], 1);
        }
    }
    if (image_count(work) < document->image_count) {
        work->reason = "an image that the chat template or the tokenizer cannot spell";
    }
    MLPC_TRY(mlpc_buffer_check(&work->kinds, error));
    return mlpc_buffer_check(&work->ids, error);
}

static mlpc_status tokenize_conversation(mlpc_encoder *encoder, const mlpc_document *document,
                                         draft *work, mlpc_error *error) {
    MLPC_TRY(encoder->chat.template == NULL ? prepare_chat(encoder, error) : MLPC_OK);
    MLPC_TRY(list_turns(encoder, document, work, error));
    if (work->reason != NULL) {
        return MLPC_OK;
    }
    /* A file's documents all have one date, but a server's requests have their own day's. */
    const mlpc_conversation conversation = {.messages = (mlpc_message *)work->turns.data,
                                            .count = work->turns.size / sizeof(mlpc_message),
                                            .opens_answer =
                                                work->wants_answer && !document->continues,
                                            .thinks = encoder->settings->thinking,
                                            .finds_answers = keeps_answers(encoder, document),
                                            .continues = document->continues,
                                            .adapts_tools = true,
                                            .extras = document->extras,
                                            .image_token = encoder->chat.image_token,
                                            .now = document->line == 0 ? time(NULL) : 0};
    MLPC_TRY(mlpc_chat_template_render(encoder->chat.template, &conversation, &work->text, error));
    if (work->text.refusal[0] != '\0') {
        work->reason = memcpy(encoder->refusal, work->text.refusal, sizeof encoder->refusal);
        return MLPC_OK;
    }
    const mlpc_buffer *text = &work->text.rendered.text;
    encoder->ends_with_space = text->size > 0 && isspace((unsigned char)text->data[text->size - 1]);
    encoder->reasoning =
        mlpc_chat_template_reasoning(encoder->chat.template, (mlpc_text){text->data, text->size});
    MLPC_TRY(mlpc_chat_tokenize(&encoder->chat, &work->text, &work->ids, &work->answers, error));
    MLPC_TRY(mark_answers(encoder, work, error));
    return document->image_count > 0 ? expand_images(encoder, document, work, error) : MLPC_OK;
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
                                .extras = &document->extras,
                                .wants_answer = work->wants_answer,
                                .thinking = encoder->settings->thinking};
    MLPC_FAIL_IF(!encoder->source->render(&rendering), error, MLPC_ERROR_INPUT,
                 "%s, line %zu: the tokenizer failed", document->path, document->line);
    if (rendering.tokens == NULL) {
        work->reason = "a conversation that the chat template refuses";
        return MLPC_OK;
    }
    mlpc_buffer_append(&work->ids, rendering.tokens, rendering.length * sizeof(int32_t));
    mlpc_buffer_append(&work->kinds, rendering.kinds,
                       keeps_answers(encoder, document) ? rendering.length : 0);
    MLPC_TRY(mlpc_buffer_check(&work->kinds, error));
    return mlpc_buffer_check(&work->ids, error);
}

/* The first token of the last answer, or the number of tokens if there is none. */
static size_t find_last_answer(const draft *work) {
    const char *kinds = work->kinds.data;
    size_t found = id_count(&work->ids);
    for (size_t index = 0; index < work->kinds.size; index++) {
        if (kinds[index] != MLPC_KIND_PROMPT &&
            (index == 0 || kinds[index - 1] == MLPC_KIND_PROMPT)) {
            found = index;
        }
    }
    return found;
}

/* The template closes every turn, though the model never wrote the end of one that was cut. */
static void cut_after_words(draft *work, size_t end) {
    while (end < work->kinds.size && work->kinds.data[end] == MLPC_KIND_GENERATED) {
        end++;
    }
    mlpc_buffer_truncate(&work->ids, end * sizeof(int32_t));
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
        return tokenize_running_text(encoder, document, work, error);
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
    const size_t last_answer = find_last_answer(work);
    if (document->is_cut && !work->wants_answer) {
        cut_after_words(work, last_answer);
    }
    const size_t length = id_count(&work->ids);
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
        const bool is_answer =
            index < work->kinds.size && work->kinds.data[index] != MLPC_KIND_PROMPT;
        kinds[index] = tokens[index] < 0 ? MLPC_KIND_IMAGE
                       : is_answer       ? MLPC_KIND_GENERATED
                                         : MLPC_KIND_PROMPT;
    }
    MLPC_TRY(mlpc_check_tokens(encoder->model, document, tokens, length, error));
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
    mlpc_chat_text_free(&work.text);
    mlpc_buffer_free(&work.ids);
    mlpc_buffer_free(&work.images);
    mlpc_buffer_free(&work.kinds);
    mlpc_buffer_free(&work.part_kinds);
    mlpc_buffer_free(&work.answers);
    mlpc_buffer_free(&work.part_ids);
    return status;
}
