#include "pack/certify.h"

#include <math.h>

#include "base/size.h"
#include "base/statistics.h"
#include "model/footprint.h"
#include "pack/certificate.h"
#include "verify/study.h"

/* The tune positions on which the walk's start is chosen. */
enum { SCOUTED_POSITIONS = 2400 };

/* Each document is read as far as its drawn call, which alone is audited. */
typedef struct sample {
    mlpc_prompt *prompts;
    size_t *layers;
    size_t count;
} sample;

typedef struct certifier {
    mlpc_table *table;
    mlpc_generation generation;
    mlpc_tally *tally;
    sample drawn;
} certifier;

static bool may_hit(const mlpc_table *table, const mlpc_passage *passage, size_t position) {
    return mlpc_modality_at(table, position, passage->kinds[position]) != MLPC_MODALITY_NONE;
}

static size_t count_positions(const mlpc_table *table, const mlpc_passage *passage) {
    size_t positions = 0;
    for (size_t position = 0; position < passage->read; position++) {
        positions += may_hit(table, passage, position);
    }
    return positions;
}

static void draw_from(const mlpc_table *table, const mlpc_passage *passage, sample *drawn) {
    size_t layers[MLPC_MAX_LAYERS];
    size_t layer_count = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (mlpc_table_can_hit(table, layer)) {
            layers[layer_count++] = layer;
        }
    }
    const size_t positions = count_positions(table, passage);
    if (positions == 0 || layer_count == 0) {
        return;
    }
    const size_t call = mlpc_draw_call(passage->key, positions * layer_count);
    size_t length = 0;
    for (size_t seen = 0; seen <= call / layer_count; length++) {
        seen += may_hit(table, passage, length);
    }
    drawn->layers[drawn->count] = layers[call % layer_count];
    drawn->prompts[drawn->count++] = mlpc_passage_prompt(passage, length);
}

/* Logged answers to one question are copies too, and lie together. */
static mlpc_status draw_sample(mlpc_pool *pool, certifier *work, mlpc_passages passages,
                               mlpc_error *error) {
    work->drawn = (sample){MLPC_NEW(pool, mlpc_prompt, passages.count),
                           MLPC_NEW(pool, size_t, passages.count), 0};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < passages.count; index++) {
        if (index == 0 || passages.items[index].key != passages.items[index - 1].key) {
            draw_from(work->table, &passages.items[index], &work->drawn);
        }
    }
    return MLPC_OK;
}

static bool is_drawn(void *context, size_t layer, const mlpc_row *row) {
    const sample *drawn = context;
    return layer == drawn->layers[row->tag] && row->position + 1 == drawn->prompts[row->tag].length;
}

static mlpc_status read_in(mlpc_pool *pool, const certifier *work, const mlpc_prompt *prompts,
                           size_t count, const mlpc_auditor *auditor, mlpc_error *error) {
    mlpc_mlp_hook hook;
    mlpc_generation generation = work->generation;
    generation.hook = &hook;
    mlpc_transcript *transcripts = MLPC_NEW(pool, mlpc_transcript, count);
    MLPC_TRY(mlpc_attach(pool, generation.model, work->table, auditor, work->tally, &hook, error));
    const size_t mapped = mlpc_table_mapped_bytes(work->table, generation.model);
    MLPC_TRY(mlpc_footprint_limit(&generation, prompts, count,
                                  mapped + mlpc_transcripts_bytes(prompts, count), NULL, error));
    return mlpc_generate(pool, &generation, prompts, count, transcripts, error);
}

/* Reads the prompts with the gates at `step`, and leaves the counts in the tally. */
static mlpc_status read_at(const certifier *work, size_t step, const mlpc_prompt *prompts,
                           size_t count, const mlpc_auditor *auditor, mlpc_error *error) {
    mlpc_table_shift_gates(work->table, mlpc_shift_at(step));
    memset(work->tally, 0, sizeof *work->tally);
    mlpc_pool pool = {0};
    const mlpc_status status = read_in(&pool, work, prompts, count, auditor, error);
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status draw_at(void *context, size_t step, mlpc_draws *draws, mlpc_error *error) {
    certifier *work = context;
    const mlpc_auditor auditor = {is_drawn, &work->drawn};
    MLPC_TRY(read_at(work, step, work->drawn.prompts, work->drawn.count, &auditor, error));
    const mlpc_counts counts = mlpc_tally_total(work->tally);
    *draws = (mlpc_draws){counts.audited, counts.violations};
    return MLPC_OK;
}

/* The step whose test looks easiest from the tune documents: a stricter one has too few hits. */
static mlpc_status choose_start(mlpc_pool *pool, const certifier *work, const mlpc_corpus *corpus,
                                mlpc_walk *walk, mlpc_error *error) {
    const mlpc_table *table = work->table;
    const bool all_kinds = !table->config.skips_prompt;
    mlpc_passages tune;
    MLPC_TRY(mlpc_passages_of_split(pool, corpus, MLPC_SPLIT_TUNE, &tune, error));
    tune = mlpc_passages_first(tune, all_kinds, SCOUTED_POSITIONS);
    mlpc_prompt *prompts = MLPC_NEW(pool, mlpc_prompt, tune.count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < tune.count; index++) {
        prompts[index] = mlpc_passage_prompt(&tune.items[index], tune.items[index].read);
    }
    size_t positions = 0;
    for (size_t index = 0; index < tune.count; index++) {
        positions += count_positions(table, &tune.items[index]);
    }
    size_t calls = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        calls += mlpc_table_can_hit(table, layer) ? positions : 0;
    }
    double easiest = INFINITY;
    for (size_t step = MLPC_SHIFT_STEPS; step-- > 0;) {
        MLPC_TRY(read_at(work, step, prompts, tune.count, &mlpc_audit_all, error));
        const mlpc_counts counts = mlpc_tally_total(work->tally);
        const double scale = (double)work->drawn.count / (double)mlpc_max(calls, 1);
        const double bound =
            mlpc_rate_upper_bound((size_t)ceil(scale * (double)counts.violations),
                                  (size_t)(scale * (double)counts.hits), walk->delta);
        if (bound < easiest) {
            easiest = bound;
            walk->first_step = step;
        }
    }
    return MLPC_OK;
}

static mlpc_path explain_shortfall(const certifier *work, const mlpc_corpus *corpus,
                                   mlpc_claim claim, mlpc_draws draws) {
    const size_t needed = mlpc_hits_to_certify(fmax(mlpc_ratio(draws.violations, draws.hits), 0),
                                               claim.alpha, claim.delta);
    const mlpc_path remedy =
        needed == 0 || draws.hits == 0
            ? mlpc_path_format(
                  "more documents alone will not help: change --tau or --violation-target")
            : mlpc_path_format(
                  "at that rate it takes %zu drawn hits, so have %zu documents, need about %zu: "
                  "collect more with -f or --limit",
                  needed, corpus->count, mlpc_divide_up(corpus->count * needed, draws.hits));
    return mlpc_path_format(
        "--alpha %g: not certified: of %zu drawn calls %zu hit and %zu violated, and the nearest "
        "target is --alpha %g; %s",
        claim.alpha, work->drawn.count, draws.hits, draws.violations,
        ceil(1000 * mlpc_rate_upper_bound(draws.violations, draws.hits, claim.delta)) / 1000,
        remedy.text);
}

static mlpc_status hash_sample(const sample *drawn, mlpc_digest *digest, mlpc_error *error) {
    mlpc_hasher hasher = mlpc_hasher_begin();
    for (const mlpc_prompt *each = drawn->prompts; each < drawn->prompts + drawn->count; each++) {
        mlpc_hasher_add(&hasher, each->tokens, each->length * sizeof *each->tokens);
    }
    return mlpc_hasher_end(&hasher, digest, error);
}

mlpc_status mlpc_certify(mlpc_pool *pool, const mlpc_model *model, mlpc_table *table,
                         const mlpc_corpus *corpus, mlpc_claim claim, const mlpc_progress *progress,
                         mlpc_path *shortfall, mlpc_error *error) {
    certifier work = {.table = table, .tally = MLPC_NEW(pool, mlpc_tally, 1)};
    mlpc_passages passages;
    MLPC_TRY(mlpc_generation_create(pool, model, &(mlpc_sampling)MLPC_SAMPLING_DEFAULTS, 0,
                                    &work.generation, error));
    MLPC_TRY(mlpc_passages_of_split(pool, corpus, MLPC_SPLIT_CERTIFY, &passages, error));
    MLPC_TRY(draw_sample(pool, &work, passages, error));
    work.generation.progress = progress;
    work.generation.task = "certify";

    const size_t last_step = MLPC_SHIFT_STEPS - 1;
    mlpc_walk_end end = {.step = last_step};
    *shortfall = (mlpc_path){""};
    if (isnan(claim.alpha)) {
        MLPC_TRY(draw_at(&work, last_step, &end.draws, error));
        claim.alpha = mlpc_rate_upper_bound(end.draws.violations, end.draws.hits, claim.delta);
        end.certified = end.draws.hits > 0;
    } else {
        mlpc_walk walk = {claim.alpha, claim.delta, last_step, draw_at, &work};
        MLPC_TRY(choose_start(pool, &work, corpus, &walk, error));
        MLPC_TRY(mlpc_walk_steps(&walk, &end, error));
        *shortfall =
            end.certified ? *shortfall : explain_shortfall(&work, corpus, claim, end.draws);
    }
    mlpc_table_shift_gates(table, mlpc_shift_at(end.certified ? end.step : last_step));
    table->config.certificate = (mlpc_certificate){
        .lack = end.certified         ? NULL
                : end.draws.hits == 0 ? "no call that was drawn from the held-out documents hit"
                                      : "the held-out documents do not support its --alpha",
        .alpha = claim.alpha,
        .delta = claim.delta,
        .documents = work.drawn.count,
        .hits = end.draws.hits,
        .violations = end.draws.violations,
        .on_int8 = model->weights == MLPC_WEIGHTS_INT8};
    return hash_sample(&work.drawn, &table->config.certificate.data_hash, error);
}
