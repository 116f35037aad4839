#include "cli/bench/race.h"

#include <math.h>

mlpc_status mlpc_race_enter(mlpc_pool *pool, mlpc_race *race, const char *name,
                            const mlpc_generation *generation, const mlpc_table *table,
                            const mlpc_proposer *proposer, mlpc_error *error) {
    mlpc_contender *contender = &race->contenders[race->contender_count++];
    contender->name = name;
    contender->is_exact = proposer != NULL;
    return mlpc_meter_create(pool, generation, table, proposer, &contender->tally,
                             &contender->meter, error);
}

static bool are_same(const mlpc_transcript *left, const mlpc_transcript *right) {
    return left->length == right->length &&
           memcmp(left->tokens, right->tokens, left->length * sizeof *left->tokens) == 0;
}

/* The contenders take turns to go first. */
static mlpc_status run_batch(mlpc_pool *pool, mlpc_race *race, size_t number, size_t round,
                             mlpc_error *error) {
    const size_t first = number * race->batch;
    const size_t count = mlpc_min(race->batch, race->prompts->count - first);
    mlpc_transcript *transcripts = MLPC_NEW(pool, mlpc_transcript, race->contender_count * count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t turn = 0; turn < race->contender_count; turn++) {
        const size_t index = (number + turn) % race->contender_count;
        mlpc_contender *contender = &race->contenders[index];
        MLPC_TRY(mlpc_meter_answer(pool, contender->meter, race->prompts->items + first, count,
                                   transcripts + index * count, contender->rounds[round], error));
    }
    for (size_t index = 0; index < race->contender_count * count; index++) {
        race->contenders[index / count].same_answers +=
            are_same(&transcripts[index], &transcripts[index % count]);
    }
    return MLPC_OK;
}

/* The first pass maps the engine's buffers and starts its threads, which no contender should pay
 * for. It leaves no trace but in the first one's count of calls. */
static mlpc_status warm_up(mlpc_pool *pool, mlpc_race *race, mlpc_error *error) {
    mlpc_prompt prompt = race->prompts->items[0];
    prompt.length = mlpc_min(prompt.length, MLPC_BATCH_ROWS);
    prompt.max_new_tokens = mlpc_min(prompt.max_new_tokens, 2);
    mlpc_transcript transcript;
    mlpc_reading readings[MLPC_PHASE_COUNT] = {0};
    return mlpc_meter_answer(pool, race->contenders[0].meter, &prompt, 1, &transcript, readings,
                             error);
}

static mlpc_status run(mlpc_pool *pool, mlpc_race *race, const mlpc_progress *progress,
                       mlpc_error *error) {
    mlpc_backend *backend = race->model->backend;
    const size_t batches = mlpc_divide_up(race->prompts->count, race->batch);
    race->rounds = mlpc_min(race->rounds, batches);
    MLPC_TRY(warm_up(pool, race, error));
    for (size_t round = 0, number = 0; round < race->rounds; round++) {
        race->bandwidth += backend->measure_bandwidth(backend) / (double)race->rounds;
        for (; number < batches * (round + 1) / race->rounds; number++) {
            mlpc_progress_update(progress, "bench", "batches", number, batches);
            mlpc_pool_clear(pool);
            MLPC_TRY(run_batch(pool, race, number, round, error));
        }
    }
    mlpc_progress_update(progress, "bench", "batches", batches, batches);
    return MLPC_OK;
}

mlpc_status mlpc_race_run(mlpc_race *race, const mlpc_progress *progress, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = run(&pool, race, progress, error);
    mlpc_pool_clear(&pool);
    return status;
}

mlpc_reading mlpc_race_total(const mlpc_race *race, const mlpc_contender *contender,
                             mlpc_phase phase) {
    mlpc_reading total = {0};
    for (size_t round = 0; round < race->rounds; round++) {
        mlpc_reading_add(&total, &contender->rounds[round][phase]);
    }
    return total;
}

static double speed_of(mlpc_reading reading) {
    return reading.tokens > 0 ? (double)reading.tokens / reading.seconds : NAN;
}

mlpc_range mlpc_race_speed(const mlpc_race *race, const mlpc_contender *contender,
                           const mlpc_contender *baseline, mlpc_phase phase) {
    mlpc_range result = {
        speed_of(mlpc_race_total(race, contender, phase)) /
            (baseline != NULL ? speed_of(mlpc_race_total(race, baseline, phase)) : 1),
        NAN, NAN};
    for (size_t round = 0; round < race->rounds; round++) {
        const double value = speed_of(contender->rounds[round][phase]) /
                             (baseline != NULL ? speed_of(baseline->rounds[round][phase]) : 1);
        result.lowest = fmin(result.lowest, value);
        result.highest = fmax(result.highest, value);
    }
    return result;
}
