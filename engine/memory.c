#include "engine/memory.h"

#include "base/size.h"

enum {
    /* Attention's scores on each thread, for each token of the context. */
    SCORE_BYTES = 1 << 10,
    ALLOCATION_BYTES = 160,
};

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

mlpc_status mlpc_limit_states(mlpc_generation *generation, const mlpc_prompt *prompts, size_t count,
                              size_t other_bytes, size_t *peak, mlpc_error *error) {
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
    MLPC_TRY(is_host ? MLPC_OK
                     : mlpc_footprint_check_device(model->backend, 2 * longest, "running the model",
                                                   remedy, error));
    const size_t room = is_host ? model->memory.bytes - fixed : mlpc_device_reserve(model->backend);
    generation->state_limit =
        mlpc_min(mlpc_min(generation->state_limit, wanted), without_gaps(room));
    if (peak != NULL) {
        const size_t states = is_host ? with_gaps(mlpc_max(generation->state_limit, longest)) : 0;
        *peak = mlpc_max(fixed + states, mlpc_memory_peak());
    }
    return MLPC_OK;
}
