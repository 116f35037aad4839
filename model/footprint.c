#include "model/footprint.h"

#include <sys/stat.h>

#include "base/size.h"

enum {
    /* A tokenizer is parsed into a tree of about this many times its file's size. */
    TOKENIZER_GROWTH = 16,
    /* A row of a session's buffers has no more floats than this many times the width. */
    SESSION_WIDTHS = 16,
    /* Attention's scores on each thread, for each token of the context. */
    SCORE_BYTES = 1 << 10,
    ALLOCATION_BYTES = 160,
    HUGE_PAGE = 2 << 20,
};

static size_t file_size(const char *folder, const char *name) {
    struct stat facts;
    return stat(mlpc_path_join(folder, name).text, &facts) == 0 ? (size_t)facts.st_size : 0;
}

size_t mlpc_session_bytes(size_t vocabulary, size_t width) {
    return sizeof(float) *
           (vocabulary * 2 * MLPC_BATCH_LOGITS + width * SESSION_WIDTHS * MLPC_BATCH_ROWS);
}

size_t mlpc_device_reserve(mlpc_backend *device) {
    return mlpc_min(device->free_bytes(device) / 2, (size_t)8 << 30);
}

static mlpc_status check_device(mlpc_backend *device, size_t needed, const char *job,
                                const char *remedy, mlpc_error *error) {
    const size_t available = device->free_bytes(device);
    MLPC_TRY(device->finish(device, error));
    MLPC_FAIL_IF(needed > available, error, MLPC_ERROR_MEMORY,
                 "%s: %s needs %s of GPU memory, and %s is free; free some, or %s", device->name,
                 job, mlpc_size_format(needed).text, mlpc_size_format(available).text, remedy);
    return MLPC_OK;
}

/* The largest tensor is the embedding, which is copied, or the head, which is mapped whole while it
 * is repacked before that. Engram's tables are copied too, and stay on the host. */
mlpc_status mlpc_footprint_check_load(const mlpc_model *model, const mlpc_checkpoint *checkpoint,
                                      mlpc_error *error) {
    static const char ALWAYS_BF16[] = "@(*visual.*|*vision_model.*|*connector.*|engram.*)";
    mlpc_array largest;
    const size_t narrow = model->weights == MLPC_WEIGHTS_INT8
                              ? mlpc_checkpoint_count_values(checkpoint, ALWAYS_BF16, &largest)
                              : 0;
    const size_t values =
        mlpc_checkpoint_count_values(checkpoint, "engram.*.tables.weight", &largest);
    mlpc_array any;
    const size_t tables =
        (mlpc_checkpoint_count_values(checkpoint, "", &any) - values) * sizeof(mlpc_bf16);
    const size_t weights = narrow / 16 * 17 + (values - narrow) * sizeof(mlpc_bf16);
    const size_t session = mlpc_session_bytes(largest.shape[0], largest.shape[1]);
    const size_t tokenizer =
        TOKENIZER_GROWTH * file_size(model->location.folder.text, "tokenizer.json");
    mlpc_backend *backend = model->backend;
    if (!backend->is_host) {
        MLPC_TRY(check_device(backend, weights + session / 2, "loading the model",
                              "give --weights int8 or --device cpu", error));
    }
    const size_t needed = mlpc_memory_baseline(backend->threads) +
                          (backend->is_host ? weights : 0) + HUGE_PAGE + tables +
                          mlpc_array_bytes(&largest) + session + tokenizer;
    return mlpc_allowance_check(model->memory, needed, "loading the model",
                                "choose a smaller model", error);
}

mlpc_status mlpc_footprint_check_outline(const mlpc_model *model, size_t values,
                                         mlpc_error *error) {
    const size_t weights =
        model->weights == MLPC_WEIGHTS_INT8 ? values / 16 * 17 : values * sizeof(mlpc_bf16);
    mlpc_backend *backend = model->backend;
    return backend->is_host ? mlpc_allowance_check(
                                  model->memory, mlpc_memory_baseline(backend->threads) + weights,
                                  "holding the model's matrices", "choose a smaller model", error)
                            : check_device(backend, weights, "holding the model's matrices",
                                           "give --weights int8 or --device cpu", error);
}

size_t mlpc_transcripts_bytes(const mlpc_prompt *prompts, size_t count) {
    size_t bytes = count * (sizeof(mlpc_transcript) + (size_t)2 * ALLOCATION_BYTES);
    for (size_t index = 0; index < count; index++) {
        bytes += (prompts[index].length + prompts[index].max_new_tokens) * (sizeof(int32_t) + 1);
    }
    return bytes;
}

/* States of many sizes come and go, and leave gaps in the heap. */
static size_t with_gaps(size_t bytes) {
    return mlpc_size_add(bytes, bytes / 2);
}

static size_t without_gaps(size_t bytes) {
    return bytes / 3 * 2;
}

mlpc_status mlpc_footprint_limit(mlpc_generation *generation, const mlpc_prompt *prompts,
                                 size_t count, size_t other_bytes, size_t *peak,
                                 mlpc_error *error) {
    const mlpc_model *model = generation->model;
    size_t tokens = 0;
    size_t embeddings = 0;
    size_t seeing = 0;
    for (size_t index = 0; index < count; index++) {
        embeddings = mlpc_max(embeddings, mlpc_images_bytes(prompts[index].images, model->width));
        seeing = mlpc_max(seeing, mlpc_images_working_bytes(prompts[index].images));
        tokens = mlpc_max(tokens, prompts[index].length + prompts[index].max_new_tokens);
    }
    const int threads = model->backend->threads;
    const size_t longest = mlpc_sequence_bytes(model, tokens);
    const size_t images = seeing + embeddings * (1 + mlpc_min(generation->batch, count));
    const size_t wanted = mlpc_size_multiply(longest, mlpc_min(generation->batch, count));
    const char *remedy = "give a lower --max-tokens or --limit";
    const bool is_host = model->backend->is_host;
    /* A shared prefix has a state of its own, as does a draft that may be undone. */
    const size_t fixed = mlpc_memory_baseline(threads) + other_bytes +
                         (is_host ? (size_t)threads * tokens * SCORE_BYTES + longest : 0) + images;
    MLPC_TRY(mlpc_allowance_check(model->memory, fixed + (is_host ? with_gaps(longest) : 0),
                                  "running the model", remedy, error));
    MLPC_TRY(is_host
                 ? MLPC_OK
                 : check_device(model->backend, 2 * longest, "running the model", remedy, error));
    const size_t room = is_host ? model->memory.bytes - fixed : mlpc_device_reserve(model->backend);
    generation->state_limit =
        mlpc_min(mlpc_min(generation->state_limit, wanted), without_gaps(room));
    if (peak != NULL) {
        const size_t states = is_host ? with_gaps(mlpc_max(generation->state_limit, longest)) : 0;
        *peak = mlpc_max(fixed + states, mlpc_memory_peak());
    }
    return MLPC_OK;
}
