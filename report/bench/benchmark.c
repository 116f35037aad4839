#include "report/bench/benchmark.h"

#include <math.h>

#include "engine/memory.h"

mlpc_status mlpc_benchmark_enter(mlpc_pool *pool, mlpc_benchmark *benchmark, const char *name,
                                 const mlpc_generation *generation, mlpc_attach_options lookups,
                                 const mlpc_proposer *proposer, mlpc_error *error) {
    mlpc_bench_variant *variant = &benchmark->variants[benchmark->variant_count++];
    variant->name = name;
    return mlpc_meter_create(pool, generation, lookups, proposer, &variant->tally, &variant->meter,
                             error);
}

static bool are_same(const mlpc_transcript *left, const mlpc_transcript *right) {
    return left->length == right->length &&
           memcmp(left->tokens, right->tokens, left->length * sizeof *left->tokens) == 0;
}

/* The variants take turns to go first. */
static mlpc_status run_batch(mlpc_pool *pool, mlpc_benchmark *benchmark, size_t number,
                             size_t round, mlpc_error *error) {
    const size_t first = number * benchmark->batch;
    const size_t count = mlpc_min(benchmark->batch, benchmark->prompts->count - first);
    mlpc_transcript *transcripts =
        MLPC_NEW(pool, mlpc_transcript, benchmark->variant_count * count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t turn = 0; turn < benchmark->variant_count; turn++) {
        const size_t index = (number + turn) % benchmark->variant_count;
        mlpc_bench_variant *variant = &benchmark->variants[index];
        MLPC_TRY(mlpc_meter_answer(pool, variant->meter, benchmark->prompts->items + first, count,
                                   transcripts + index * count, variant->rounds[round], error));
    }
    for (size_t index = 0; index < benchmark->variant_count * count; index++) {
        benchmark->variants[index / count].same_answers +=
            are_same(&transcripts[index], &transcripts[index % count]);
    }
    return MLPC_OK;
}

/* The first pass maps the engine's buffers and starts its threads, which no variant should pay
 * for. It leaves no trace but in the first one's count of calls. */
static mlpc_status warm_up(mlpc_pool *pool, mlpc_benchmark *benchmark, mlpc_error *error) {
    mlpc_prompt prompt = benchmark->prompts->items[0];
    prompt.length = mlpc_min(prompt.length, MLPC_BATCH_ROWS);
    prompt.max_new_tokens = mlpc_min(prompt.max_new_tokens, 2);
    mlpc_transcript transcript;
    mlpc_timing timings[MLPC_PHASE_COUNT] = {0};
    return mlpc_meter_answer(pool, benchmark->variants[0].meter, &prompt, 1, &transcript, timings,
                             error);
}

static mlpc_status run(mlpc_pool *pool, mlpc_benchmark *benchmark, const mlpc_progress *progress,
                       mlpc_error *error) {
    mlpc_backend *backend = benchmark->model->backend;
    const size_t batches = mlpc_divide_up(benchmark->prompts->count, benchmark->batch);
    benchmark->rounds = mlpc_min(benchmark->rounds, batches);
    MLPC_TRY(warm_up(pool, benchmark, error));
    for (size_t round = 0, number = 0; round < benchmark->rounds; round++) {
        benchmark->bandwidth += backend->measure_bandwidth(backend) / (double)benchmark->rounds;
        for (; number < batches * (round + 1) / benchmark->rounds; number++) {
            mlpc_progress_update(progress, "bench", "batches", number, batches);
            mlpc_pool_clear(pool);
            MLPC_TRY(run_batch(pool, benchmark, number, round, error));
        }
    }
    mlpc_progress_update(progress, "bench", "batches", batches, batches);
    return MLPC_OK;
}

mlpc_status mlpc_benchmark_run(mlpc_benchmark *benchmark, const mlpc_progress *progress,
                               mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = run(&pool, benchmark, progress, error);
    mlpc_pool_clear(&pool);
    return status;
}

/* The whole batch runs at once, and the memory's speed is measured between batches. */
mlpc_status mlpc_benchmark_check_memory(const mlpc_benchmark *benchmark, size_t *peak,
                                        mlpc_error *error) {
    const mlpc_model *model = benchmark->model;
    const mlpc_prompts *prompts = benchmark->prompts;
    size_t longest = 0;
    for (size_t index = 0; index < prompts->count; index++) {
        longest =
            mlpc_max(longest, prompts->items[index].length + prompts->items[index].max_new_tokens);
    }
    const size_t states =
        mlpc_min(benchmark->batch, prompts->count) * mlpc_sequence_bytes(model, longest);
    const size_t probe = mlpc_min(model->backend->matrix_bytes, (size_t)1 << 30);
    const size_t sessions =
        benchmark->variant_count * mlpc_session_bytes(model->vocabulary, model->width);
    return mlpc_limit_states(&(mlpc_generation){.model = model, .batch = benchmark->batch},
                             prompts->items, prompts->count,
                             benchmark->table_bytes + sessions +
                                 (model->backend->is_host ? states + probe : 0),
                             peak, error);
}

mlpc_status mlpc_benchmark_estimate(mlpc_benchmark *benchmark, double *seconds, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    MLPC_TRY(warm_up(&pool, benchmark, error));
    const double began = mlpc_seconds();
    MLPC_TRY(run_batch(&pool, benchmark, 0, 0, error));
    *seconds = (mlpc_seconds() - began) *
               (double)mlpc_divide_up(benchmark->prompts->count, benchmark->batch);
    return MLPC_OK;
}

mlpc_timing mlpc_benchmark_total(const mlpc_benchmark *benchmark, const mlpc_bench_variant *variant,
                                 mlpc_phase phase) {
    mlpc_timing total = {0};
    for (size_t round = 0; round < benchmark->rounds; round++) {
        mlpc_timing_add(&total, &variant->rounds[round][phase]);
    }
    return total;
}

static double speed_of(mlpc_timing timing) {
    return timing.tokens > 0 ? (double)timing.tokens / timing.seconds : NAN;
}

mlpc_range mlpc_benchmark_speed(const mlpc_benchmark *benchmark, const mlpc_bench_variant *variant,
                                const mlpc_bench_variant *baseline, mlpc_phase phase) {
    mlpc_range result = {
        speed_of(mlpc_benchmark_total(benchmark, variant, phase)) /
            (baseline != NULL ? speed_of(mlpc_benchmark_total(benchmark, baseline, phase)) : 1),
        NAN, NAN};
    for (size_t round = 0; round < benchmark->rounds; round++) {
        const double value = speed_of(variant->rounds[round][phase]) /
                             (baseline != NULL ? speed_of(baseline->rounds[round][phase]) : 1);
        result.lowest = fmin(result.lowest, value);
        result.highest = fmax(result.highest, value);
    }
    return result;
}
