#include "engine/generate.h"

#include "base/size.h"

/* Long prompts make the batch smaller, not the memory larger. */
#define MAX_STATE_BYTES ((size_t)1 << 30)

mlpc_status mlpc_generation_create(mlpc_pool *pool, const mlpc_model *model,
                                   const mlpc_sampling *sampling, uint64_t seed,
                                   mlpc_generation *generation, mlpc_error *error) {
    *generation = (mlpc_generation){
        .model = model,
        .sampler = mlpc_sampler_create(pool, model->backend->kernels, sampling, model->vocabulary),
        .seed = seed,
        .batch = MLPC_DEFAULT_BATCH,
        .state_limit = model->backend->is_host ? MAX_STATE_BYTES : 4 * MAX_STATE_BYTES,
        .prefix_limit = SIZE_MAX};
    return mlpc_session_create(pool, model, &generation->session, error);
}

mlpc_status mlpc_run_requests(const mlpc_generation *generation, const mlpc_request *requests,
                              size_t count, mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_engine engine = mlpc_engine_of(generation);
    mlpc_slot *slots = MLPC_NEW(&pool, mlpc_slot, count);
    mlpc_status status = mlpc_pool_check(&pool, error);
    for (size_t index = 0; index < count && status == MLPC_OK; index++) {
        status = mlpc_engine_add(&pool, &engine, &requests[index], &slots[index], error);
    }
    status = status == MLPC_OK ? mlpc_engine_run(&engine, error) : status;
    mlpc_engine_clear(&engine);
    mlpc_pool_clear(&pool);
    return status;
}

size_t mlpc_common_prefix(const mlpc_prompt *prompts, size_t count) {
    size_t length = count > 1 ? prompts[0].length - 1 : 0;
    for (size_t index = 1; index < count; index++) {
        const size_t limit = mlpc_min(length, prompts[index].length - 1);
        length = 0;
        while (length < limit && prompts[index].tokens[length] == prompts[0].tokens[length]) {
            length++;
        }
    }
    return length;
}

mlpc_status mlpc_read_prefix(mlpc_pool *pool, const mlpc_generation *generation,
                             const mlpc_prompt *prompt, size_t length, mlpc_sequence *sequence,
                             mlpc_error *error) {
    mlpc_request request = {.prompt = *prompt, .state_owner = pool};
    request.prompt.length = length;
    request.prompt.max_new_tokens = 0;
    mlpc_engine engine = mlpc_engine_of(generation);
    mlpc_slot slot;
    MLPC_TRY(mlpc_engine_add(pool, &engine, &request, &slot, error));
    MLPC_TRY(mlpc_engine_run(&engine, error));
    *sequence = slot.sequence;
    return MLPC_OK;
}

typedef struct batch_run {
    const mlpc_generation *generation;
    const mlpc_prompt *prompts;
    mlpc_transcript *transcripts;
    size_t count;
    size_t started;
    mlpc_sequence prefix;
    mlpc_engine engine;
    mlpc_slot *slots;
    size_t slot_count;
    size_t state_bytes;
} batch_run;

static size_t state_bytes(const batch_run *run, const mlpc_prompt *prompt) {
    return mlpc_sequence_bytes(run->engine.model, prompt->length + prompt->max_new_tokens);
}

static mlpc_status start_prompts(mlpc_pool *pool, batch_run *run, mlpc_error *error) {
    const mlpc_generation *generation = run->generation;
    for (mlpc_slot *slot = run->slots;
         slot < run->slots + run->slot_count && run->started < run->count; slot++) {
        if (slot->is_active) {
            continue;
        }
        const mlpc_request request = {.prompt = run->prompts[run->started],
                                      .tag = run->started,
                                      .start = run->prefix.length > 0 ? &run->prefix : NULL,
                                      .sampler = generation->sampler,
                                      .seed = generation->seed,
                                      .context = generation->context,
                                      .on_token = generation->on_token};
        const size_t bytes = mlpc_size_add(run->state_bytes, state_bytes(run, &request.prompt));
        if (run->engine.slot_count > 0 && bytes > generation->state_limit) {
            break;
        }
        MLPC_TRY(mlpc_engine_add(pool, &run->engine, &request, slot, error));
        run->state_bytes = bytes;
        run->started++;
    }
    return MLPC_OK;
}

static mlpc_status step(batch_run *run, mlpc_error *error) {
    const mlpc_engine before = run->engine;
    MLPC_TRY(mlpc_engine_step(&run->engine, error));
    for (size_t index = 0; index < before.slot_count; index++) {
        const mlpc_slot *slot = before.slots[index];
        MLPC_FAIL_IF(slot->status != MLPC_OK, error, slot->status, "%s", slot->failure.message);
        if (!slot->is_active) {
            run->transcripts[slot->request.tag] = slot->transcript;
            run->state_bytes -= state_bytes(run, &slot->request.prompt);
        }
    }
    return MLPC_OK;
}

static mlpc_status run_all(mlpc_pool *pool, mlpc_pool *scratch, batch_run *run, mlpc_error *error) {
    const mlpc_generation *generation = run->generation;
    run->slot_count = mlpc_min(mlpc_min(generation->batch, MLPC_MAX_SLOTS), run->count);
    run->slots = MLPC_NEW(scratch, mlpc_slot, run->slot_count);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    const size_t shared =
        mlpc_min(mlpc_common_prefix(run->prompts, run->count), generation->prefix_limit);
    MLPC_TRY(shared > 0
                 ? mlpc_read_prefix(scratch, generation, run->prompts, shared, &run->prefix, error)
                 : MLPC_OK);
    for (size_t done = 0;; done = run->started - run->engine.slot_count) {
        mlpc_progress_update(generation->progress, generation->task, "documents", done, run->count);
        if (done == run->count) {
            return MLPC_OK;
        }
        MLPC_TRY(start_prompts(pool, run, error));
        MLPC_TRY(step(run, error));
    }
}

mlpc_status mlpc_generate(mlpc_pool *pool, const mlpc_generation *generation,
                          const mlpc_prompt *prompts, size_t count, mlpc_transcript *transcripts,
                          mlpc_error *error) {
    batch_run run = {generation, prompts, transcripts, count, .engine = mlpc_engine_of(generation)};
    mlpc_pool scratch = {0};
    const mlpc_status status = count > 0 ? run_all(pool, &scratch, &run, error) : MLPC_OK;
    mlpc_engine_clear(&run.engine);
    mlpc_pool_clear(&scratch);
    return status;
}
