/* Draws documents from the files by reservoir sampling, so that memory follows --limit and not the
 * files' size, and accounts for each one that is dropped. */
#include "model/prompts.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/random.h"
#include "model/encoder.h"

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
    mlpc_buffer slots; /* of drawn */
    mlpc_random random;
    const char *path;
    size_t seen;
    size_t unchecked;
} reservoir;

static size_t slot_count(const reservoir *draw) {
    return draw->slots.size / sizeof(drawn);
}

static void release(void *resource) {
    reservoir *draw = resource;
    for (size_t index = 0; index < slot_count(draw); index++) {
        mlpc_pool_clear(&((drawn *)draw->slots.data)[index].pool);
    }
    mlpc_buffer_free(&draw->slots);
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
        model->memory, mlpc_memory_baseline(model->backend->threads) + 4 * draw->slots.size,
        mlpc_path_format("%s: reading its first %zu documents", draw->path, draw->seen).text,
        "give a lower --limit", error);
}

static mlpc_status offer(void *context, const mlpc_document *document, mlpc_error *error) {
    reservoir *draw = context;
    if (document->form == MLPC_DOCUMENT_TOKENS) {
        MLPC_TRY(mlpc_check_tokens(draw->encoder.model, document, document->tokens,
                                   document->token_count, error));
    }
    const size_t limit = draw->encoder.source->limit;
    const size_t order = draw->seen++;
    size_t index = order;
    if (limit == 0 || order < limit) {
        mlpc_buffer_append(&draw->slots, &(drawn){0}, sizeof(drawn));
        MLPC_TRY(mlpc_buffer_check(&draw->slots, error));
    } else {
        index = mlpc_random_below(&draw->random, draw->seen);
    }
    if (index >= slot_count(draw)) {
        return MLPC_OK;
    }
    drawn *slot = (drawn *)draw->slots.data + index;
    mlpc_pool_clear(&slot->pool);
    MLPC_TRY(
        mlpc_encode(&draw->encoder, &slot->pool, document, &slot->prompt, &slot->reason, error));
    slot->order = order;
    slot->prompt.path = draw->path;
    slot->prompt.line = document->line;
    return check_memory(draw, slot->prompt.length, error);
}

static int in_file_order(const void *left, const void *right) {
    return ((const drawn *)left)->order < ((const drawn *)right)->order ? -1 : 1;
}

static void count_drop(mlpc_prompts *prompts, const drawn *slot) {
    size_t index = 0;
    while (index < prompts->drop_count && index + 1 < MLPC_MAX_DROP_REASONS &&
           strcmp(prompts->drops[index].reason, slot->reason) != 0) {
        index++;
    }
    if (index == prompts->drop_count) {
        prompts->drops[prompts->drop_count++] =
            (mlpc_drop){slot->reason, 0, slot->prompt.path, slot->prompt.line};
    }
    prompts->drops[index].count++;
    prompts->dropped++;
}

static mlpc_status gather(mlpc_pool *pool, reservoir *draw, const mlpc_progress *progress,
                          mlpc_prompts *prompts, mlpc_error *error) {
    const size_t count = slot_count(draw);
    MLPC_FAIL_IF(count == 0, error, MLPC_ERROR_INPUT,
                 "%s: too little data: have 0 documents, need 1 or more; give -f a file with text",
                 draw->path);
    drawn *slots = (drawn *)draw->slots.data;
    qsort(slots, count, sizeof *slots, in_file_order);
    *prompts = (mlpc_prompts){.items = MLPC_NEW(pool, mlpc_prompt, count),
                              .tokenizer = draw->encoder.tokenizer};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < count; index++) {
        if (slots[index].reason == NULL) {
            prompts->items[prompts->count++] = slots[index].prompt;
        } else {
            count_drop(prompts, &slots[index]);
        }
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
        if ((are_images || strcmp(path, "-") != 0) && access(path, R_OK) != 0) {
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
    MLPC_TRY(check_paths(source->images, true, source->question, error));
    return check_paths(source->files, false, source->question, error);
}

static mlpc_status read_path(reservoir *draw, const char *path, const mlpc_progress *progress,
                             mlpc_error *error) {
    const mlpc_prompt_source *source = draw->encoder.source;
    const mlpc_document_fields fields = {source->column, source->group_by};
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
