/* Draws documents from the files by reservoir sampling, so that memory follows --limit and not the
 * files' size, and accounts for each one that is dropped. */
#include "prompts/prompts.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/random.h"
#include "formats/corpus.h"
#include "hub/dataset.h"
#include "prompts/encoder.h"

/* Tokens between two looks at the resident set. */
enum { UNCHECKED_TOKENS = 1 << 17 };

typedef struct drawn {
    size_t order;
    mlpc_pool pool;
    mlpc_prompt prompt;
    const char *reason; /* why it is dropped, or NULL */
} drawn;

typedef struct reservoir {
    mlpc_encoder encoder;
    mlpc_buffer kept;    /* of drawn */
    mlpc_buffer dropped; /* of drawn: those met on the way to the last one that is kept */
    mlpc_random random;
    const char *path;
    size_t seen;
    size_t unchecked;
} reservoir;

static drawn *slots_of(const mlpc_buffer *slots) {
    return (drawn *)slots->data;
}

static size_t slot_count(const mlpc_buffer *slots) {
    return slots->size / sizeof(drawn);
}

static void release_slots(mlpc_buffer *slots) {
    for (size_t index = 0; index < slot_count(slots); index++) {
        mlpc_pool_clear(&slots_of(slots)[index].pool);
    }
    mlpc_buffer_free(slots);
}

static void release(void *resource) {
    reservoir *draw = resource;
    release_slots(&draw->kept);
    release_slots(&draw->dropped);
}

/* How much the documents take shows only as they are read. */
static mlpc_status check_memory(reservoir *draw, size_t tokens, mlpc_error *error) {
    draw->unchecked += tokens + sizeof(drawn);
    if (draw->unchecked < UNCHECKED_TOKENS) {
        return MLPC_OK;
    }
    draw->unchecked = 0;
    const mlpc_model *model = draw->encoder.model;
    /* The slots are sorted and listed at the end, and a stage plans with lists of its own. */
    return mlpc_allowance_check(
        model->memory,
        mlpc_memory_baseline(model->backend->threads) + 4 * (draw->kept.size + draw->dropped.size),
        mlpc_path_format("%s: reading its first %zu documents", draw->path, draw->seen).text,
        "give a lower --limit", error);
}

static mlpc_status encode(reservoir *draw, const mlpc_document *document, drawn *slot,
                          mlpc_error *error) {
    MLPC_TRY(
        mlpc_encode(&draw->encoder, &slot->pool, document, &slot->prompt, &slot->reason, error));
    slot->prompt.path = draw->path;
    slot->prompt.line = document->line;
    if (slot->reason != NULL) {
        slot->reason = mlpc_pool_format(&slot->pool, "%s", slot->reason);
    }
    return mlpc_pool_check(&slot->pool, error);
}

/* Forgets the dropped documents that would come after the last one kept, were all in random order.
 */
static void trim_dropped(reservoir *draw) {
    for (size_t count; (count = slot_count(&draw->dropped)) > 0;) {
        const size_t last = mlpc_random_below(&draw->random, count + slot_count(&draw->kept));
        if (last >= count) {
            return;
        }
        drawn *slots = slots_of(&draw->dropped);
        mlpc_pool_clear(&slots[last].pool);
        slots[last] = slots[count - 1];
        mlpc_buffer_truncate(&draw->dropped, (count - 1) * sizeof(drawn));
    }
}

/* The slots are what one would meet in shuffling the documents so far and going through them until
 * --limit are usable. So every usable one is as likely, and only those that are met are tokenized.
 */
static mlpc_status offer(void *context, const mlpc_document *document, mlpc_error *error) {
    reservoir *draw = context;
    if (document->form == MLPC_DOCUMENT_TOKENS) {
        MLPC_TRY(mlpc_check_tokens(draw->encoder.model, document, document->tokens,
                                   document->token_count, error));
    }
    const size_t limit = draw->encoder.source->limit > 0 ? draw->encoder.source->limit : SIZE_MAX;
    const bool is_full = slot_count(&draw->kept) == limit;
    drawn slot = {.order = draw->seen++};
    const size_t place = is_full ? mlpc_random_below(&draw->random, draw->seen) : 0;
    if (is_full && place >= limit + slot_count(&draw->dropped)) {
        return MLPC_OK;
    }
    mlpc_status status = encode(draw, document, &slot, error);
    const mlpc_key_set *only = draw->encoder.source->only;
    if (status == MLPC_OK && only != NULL &&
        (slot.reason != NULL || !mlpc_key_set_has(only, slot.prompt.key))) {
        mlpc_pool_clear(&slot.pool);
        return MLPC_OK;
    }
    if (status == MLPC_OK && slot.reason == NULL && is_full) {
        drawn *old = slots_of(&draw->kept) +
                     (place < limit ? place : mlpc_random_below(&draw->random, limit));
        mlpc_pool_clear(&old->pool);
        *old = slot;
    } else if (status == MLPC_OK) {
        mlpc_buffer *slots = slot.reason == NULL ? &draw->kept : &draw->dropped;
        mlpc_buffer_append(slots, &slot, sizeof slot);
        status = mlpc_buffer_check(slots, error);
    }
    if (status != MLPC_OK) {
        mlpc_pool_clear(&slot.pool);
        return status;
    }
    if (slot.reason == NULL && slot_count(&draw->kept) == limit) {
        trim_dropped(draw);
    }
    return check_memory(draw, slot.prompt.length, error);
}

static int in_file_order(const void *left, const void *right) {
    return ((const drawn *)left)->order < ((const drawn *)right)->order ? -1 : 1;
}

static const drawn *sort_slots(mlpc_buffer *slots) {
    if (slots->size > 0) {
        qsort(slots->data, slot_count(slots), sizeof(drawn), in_file_order);
    }
    return slots_of(slots);
}

static void count_drop(mlpc_prompts *prompts, const drawn *slot) {
    size_t index = 0;
    while (index < prompts->drop_count && index + 1 < MLPC_MAX_DROP_REASONS &&
           strncmp(prompts->drops[index].reason, slot->reason, sizeof prompts->drops->reason - 1) !=
               0) {
        index++;
    }
    if (index == prompts->drop_count) {
        mlpc_drop *drop = &prompts->drops[prompts->drop_count++];
        *drop = (mlpc_drop){.first_path = slot->prompt.path, .first_line = slot->prompt.line};
        snprintf(drop->reason, sizeof drop->reason, "%s",
                 index + 1 < MLPC_MAX_DROP_REASONS ? slot->reason : "other reasons");
    }
    prompts->drops[index].count++;
    prompts->dropped++;
}

static mlpc_status gather(mlpc_pool *pool, reservoir *draw, const mlpc_progress *progress,
                          mlpc_prompts *prompts, mlpc_error *error) {
    const size_t count = slot_count(&draw->kept) + slot_count(&draw->dropped);
    MLPC_FAIL_IF(count == 0, error, MLPC_ERROR_INPUT,
                 "%s: too little data: have 0 documents, need 1 or more; give -f a file with text",
                 draw->path);
    *prompts = (mlpc_prompts){.items = MLPC_NEW(pool, mlpc_prompt, slot_count(&draw->kept)),
                              .tokenizer = draw->encoder.tokenizer};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (const drawn *slot = sort_slots(&draw->kept); prompts->count < slot_count(&draw->kept);
         slot++) {
        prompts->items[prompts->count++] = slot->prompt;
    }
    for (const drawn *slot = sort_slots(&draw->dropped);
         prompts->dropped < slot_count(&draw->dropped); slot++) {
        count_drop(prompts, slot);
    }
    const mlpc_drop *drops = prompts->drops;
    MLPC_FAIL_IF(prompts->count == 0, error, MLPC_ERROR_INPUT,
                 "%s: too little data: have 0 usable documents of %zu, need 1 or more; line %zu is "
                 "dropped for this reason: %s",
                 drops->first_path, count, drops->first_line, drops->reason);
    for (const mlpc_drop *drop = drops; drop < drops + prompts->drop_count; drop++) {
        mlpc_progress_note(progress, "dropped %zu of %zu documents: %s (the first is %s, line %zu)",
                           drop->count, count, drop->reason, drop->first_path, drop->first_line);
    }
    return MLPC_OK;
}

static mlpc_status check_paths(mlpc_names paths, bool are_images, const char *question,
                               mlpc_error *error) {
    for (size_t index = 0; index < paths.count; index++) {
        const char *path = paths.items[index];
        const bool is_local = are_images || (strcmp(path, "-") != 0 && !mlpc_is_hub_address(path));
        if (is_local && access(path, R_OK) != 0) {
            return mlpc_fail_errno(error, path, "read");
        }
        MLPC_FAIL_IF(question == NULL && (are_images || mlpc_path_holds_images(path)), error,
                     MLPC_ERROR_USAGE,
                     "%s: is %s; say what to ask about images with --question TEXT, or give -f a "
                     "file of documents",
                     path, mlpc_path_is_folder(path) ? "a folder" : "an image");
    }
    return MLPC_OK;
}

mlpc_status mlpc_prompt_source_check(const mlpc_prompt_source *source, mlpc_error *error) {
    MLPC_TRY(mlpc_encoding_check(source->encoding, error));
    MLPC_TRY(check_paths(source->images, true, source->question, error));
    return check_paths(source->files, false, source->question, error);
}

static mlpc_status read_path(reservoir *draw, const char *path, const mlpc_progress *progress,
                             mlpc_error *error) {
    const mlpc_prompt_source *source = draw->encoder.source;
    const mlpc_document_fields fields = {source->column, source->group_by, source->encoding};
    draw->path = strcmp(path, "-") == 0 ? "standard input" : path;
    return mlpc_path_holds_images(path)
               ? mlpc_image_folder_read(path, source->question, progress, offer, draw, error)
               : mlpc_documents_read(path, &fields, progress, offer, draw, error);
}

/* A folder after --image stands for its images one by one, as it does after -f. */
static mlpc_status read_question(reservoir *draw, const mlpc_progress *progress,
                                 mlpc_error *error) {
    const mlpc_prompt_source *source = draw->encoder.source;
    if (source->images.count == 1 && mlpc_path_is_folder(source->images.items[0])) {
        return read_path(draw, source->images.items[0], progress, error);
    }
    bool is_for_folders = false;
    for (size_t index = 0; index < source->files.count; index++) {
        is_for_folders |=
            source->images.count == 0 && mlpc_path_holds_images(source->files.items[index]);
    }
    draw->path = MLPC_QUESTION_PATH;
    return source->question == NULL || is_for_folders
               ? MLPC_OK
               : mlpc_question_visit(source->question, source->images, offer, draw, error);
}

mlpc_status mlpc_prompts_read(mlpc_pool *pool, const mlpc_model *model,
                              const mlpc_prompt_source *source,
                              const mlpc_prompt_settings *settings, const mlpc_progress *progress,
                              mlpc_prompts *prompts, mlpc_error *error) {
    reservoir *draw = mlpc_pool_adopt(pool, MLPC_NEW(pool, reservoir, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    draw->encoder =
        (mlpc_encoder){.pool = pool, .model = model, .source = source, .settings = settings};
    draw->random.state = source->seed;
    MLPC_TRY(read_question(draw, progress, error));
    for (size_t index = 0; index < source->files.count; index++) {
        MLPC_TRY(read_path(draw, source->files.items[index], progress, error));
    }
    return gather(pool, draw, progress, prompts, error);
}
