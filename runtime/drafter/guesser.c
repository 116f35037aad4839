/* A softmax over the candidates and "none of them", whose scores are linear in a few features of
 * the n-gram counts. It goes on learning, so its chances stay true on any traffic. */
#include "runtime/drafter/guesser.h"

#include <math.h>

#include "base/size.h"
#include "runtime/drafter/evidence.h"

/* What each witness says of a candidate. */
enum { DEPTH, DEEPEST, LOG_SHARE, CERTAINTY, OCCURS, WITNESS_FEATURES };
enum { BIAS = MLPC_WITNESS_COUNT * WITNESS_FEATURES, TEMPERATURE, NOISE, FEATURES };

/* Fitted to the default model's answers, greedy and sampled, near a table's traffic and far from
 * it.
 */
static const float FIRST_WEIGHTS[FEATURES] = {
    0.6F,  -0.4F, 0.6F, 0.5F, 0,    /* the table */
    0.8F,  -0.4F, 0.3F, 0.3F, 1.0F, /* the prompt */
    0.8F,  -0.4F, 0.2F, 0.3F, 0,    /* the answer */
    -4.5F, -2.0F, 1.0F,
};
static const float LEARNING_RATE = 0.003F;
/* Each step also goes this share of the way back, so that odd traffic leaves no lasting mark. */
static const float RELAXATION = 0.0005F;

struct mlpc_guesser {
    const mlpc_generation *generation;
    mlpc_draft_options options;
    float weights[FEATURES];
    mlpc_evidence evidence;
    float features[MLPC_MAX_CANDIDATES][FEATURES];
    float chances[MLPC_MAX_CANDIDATES + 1]; /* "none of them" follows the candidates */
};

mlpc_guesser *mlpc_guesser_create(mlpc_pool *pool, const mlpc_generation *generation,
                                  mlpc_draft_options options) {
    mlpc_guesser *guesser = MLPC_NEW(pool, mlpc_guesser, 1);
    if (guesser != NULL) {
        guesser->generation = generation;
        guesser->options = options;
        guesser->evidence.places = MLPC_NEW(pool, uint8_t, generation->model->vocabulary);
        memcpy(guesser->weights, FIRST_WEIGHTS, sizeof FIRST_WEIGHTS);
    }
    return pool->failed ? NULL : guesser;
}

/* The number of orders that were seen. */
static size_t depth_of(const uint32_t *counts) {
    size_t depth = 0;
    for (size_t order = 0; order < MLPC_DRAFT_ORDERS; order++) {
        depth += counts[order] > 0;
    }
    return depth;
}

/* The candidate's share of its contexts, each smoothed towards the next shorter one. */
static float blended_share(const uint32_t *counts, const uint32_t *totals) {
    const float smoothing = 2;
    float share = 0;
    for (size_t order = 0; order < MLPC_DRAFT_ORDERS; order++) {
        share = ((float)counts[order] + smoothing * share) / ((float)totals[order] + smoothing);
    }
    return fminf(share, 1);
}

static void describe(const mlpc_evidence *evidence, const mlpc_candidate *candidate,
                     mlpc_witness witness, float *features) {
    const float least = 0.003F;
    const float share = blended_share(candidate->counts[witness], evidence->totals[witness]);
    features[DEPTH] = (float)depth_of(candidate->counts[witness]);
    features[DEEPEST] = (float)depth_of(evidence->totals[witness]);
    features[LOG_SHARE] = logf(1 + share / least);
    features[CERTAINTY] = -logf(1 + least - share);
    features[OCCURS] = candidate->occurs[witness];
}

static void gather(mlpc_guesser *self, const mlpc_transcript *transcript, size_t position) {
    mlpc_evidence_clear(&self->evidence);
    if (self->options.table != NULL) {
        mlpc_evidence_add_table(&self->evidence, self->options.table, transcript->tokens, position);
    }
    if (!self->options.ignore_text) {
        mlpc_evidence_add_text(&self->evidence, transcript, position);
    }
}

/* Fills the features and the chances. */
static void weigh(mlpc_guesser *self, const mlpc_transcript *transcript, size_t position) {
    const mlpc_generation *generation = self->generation;
    const mlpc_kernels *kernels = generation->model->backend->kernels;
    const mlpc_evidence *evidence = &self->evidence;
    /* Hotter draws are noise alone, and larger features would only unsettle the learning. */
    const double temperature = fmin(mlpc_sampler_temperature(generation->sampler), 2);
    const uint64_t key =
        temperature > 0 ? mlpc_draw_key(transcript->tokens, position, generation->seed) : 0;
    gather(self, transcript, position);
    for (size_t index = 0; index < evidence->count; index++) {
        const mlpc_candidate *candidate = &evidence->candidates[index];
        float *features = self->features[index];
        for (mlpc_witness witness = 0; witness < MLPC_WITNESS_COUNT; witness++) {
            describe(evidence, candidate, witness, features + (size_t)witness * WITNESS_FEATURES);
        }
        features[BIAS] = 1;
        features[TEMPERATURE] = (float)temperature;
        features[NOISE] = (float)(temperature * mlpc_draw_noise(key, candidate->token));
        self->chances[index] = kernels->dot(features, self->weights, FEATURES);
    }
    self->chances[evidence->count] = 0;
    kernels->softmax(self->chances, 1, evidence->count + 1);
}

static mlpc_draft_source source_of(const mlpc_candidate *candidate) {
    const size_t in_text = mlpc_max(depth_of(candidate->counts[MLPC_WITNESS_PROMPT]),
                                    depth_of(candidate->counts[MLPC_WITNESS_ANSWER]));
    return in_text > depth_of(candidate->counts[MLPC_WITNESS_TABLE]) ? MLPC_SOURCE_TEXT
                                                                     : MLPC_SOURCE_TABLE;
}

mlpc_guess mlpc_guess_next(mlpc_guesser *guesser, const mlpc_transcript *transcript,
                           size_t position) {
    weigh(guesser, transcript, position);
    if (guesser->evidence.count == 0) {
        return (mlpc_guess){0};
    }
    const mlpc_kernels *kernels = guesser->generation->model->backend->kernels;
    const size_t best = kernels->argmax(guesser->chances, guesser->evidence.count);
    const mlpc_candidate *candidate = &guesser->evidence.candidates[best];
    return (mlpc_guess){candidate->token, guesser->chances[best], source_of(candidate)};
}

/* One step of gradient ascent on the logarithm of the written token's chance. */
void mlpc_guesser_learn(mlpc_guesser *guesser, const mlpc_transcript *transcript, size_t position) {
    const mlpc_kernels *kernels = guesser->generation->model->backend->kernels;
    weigh(guesser, transcript, position);
    for (size_t index = 0; index < guesser->evidence.count; index++) {
        const bool written =
            guesser->evidence.candidates[index].token == transcript->tokens[position];
        kernels->add_scaled(guesser->weights, guesser->weights,
                            LEARNING_RATE * ((float)written - guesser->chances[index]),
                            guesser->features[index], FEATURES);
    }
    for (size_t feature = 0; feature < FEATURES; feature++) {
        guesser->weights[feature] +=
            RELAXATION * (FIRST_WEIGHTS[feature] - guesser->weights[feature]);
    }
}
