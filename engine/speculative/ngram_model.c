/* A softmax over the candidates and "none of them", whose scores are linear in a few features of
 * the n-gram counts. It goes on learning, so its chances stay true on any traffic. */
#include "engine/speculative/ngram_model.h"

#include <math.h>

/* What each source says of a candidate. */
enum { DEPTH, LOG_SHARE, CERTAINTY, SOURCE_FEATURES };
enum { IN_TEXT = MLPC_SOURCE_COUNT * SOURCE_FEATURES, BIAS, TEMPERATURE, NOISE, FEATURES };

/* What tests/tools/fit_draft_weights.c gives. */
static const float FIRST_WEIGHTS[FEATURES] = {
    0.30F,
    0.30F,
    0.78F, /* the table */
    0.16F,
    0.15F,
    1.33F, /* the text */
    [IN_TEXT] = 0.73F,
    [BIAS] = -3.05F,
    [TEMPERATURE] = -1.19F,
    [NOISE] = 0.74F,
};
static const float LEARNING_RATE = 0.003F;
/* Each step also goes this share of the way back, so that odd traffic leaves no lasting mark. */
static const float RELAXATION = 0.0005F;

struct mlpc_ngram_model {
    const mlpc_model *model;
    mlpc_draft_options options;
    float weights[FEATURES];
    float first_weights[FEATURES];
    mlpc_evidence evidence;
    float features[MLPC_MAX_CANDIDATES][FEATURES];
    float chances[MLPC_MAX_CANDIDATES + 1]; /* "none of them" follows the candidates */
};

mlpc_ngram_model *mlpc_ngram_model_create(mlpc_pool *pool, const mlpc_model *model,
                                          mlpc_draft_options options) {
    mlpc_ngram_model *ngrams = MLPC_NEW(pool, mlpc_ngram_model, 1);
    if (ngrams != NULL) {
        ngrams->model = model;
        ngrams->options = options;
        ngrams->evidence.places = MLPC_NEW(pool, uint8_t, model->vocabulary);
        memcpy(ngrams->weights, FIRST_WEIGHTS, sizeof FIRST_WEIGHTS);
        memcpy(ngrams->first_weights, FIRST_WEIGHTS, sizeof FIRST_WEIGHTS);
    }
    return pool->failed ? NULL : ngrams;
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
                     mlpc_draft_source source, float *features) {
    const float least = 0.003F;
    const float share = blended_share(candidate->counts[source], evidence->totals[source]);
    features[DEPTH] = (float)depth_of(candidate->counts[source]);
    features[LOG_SHARE] = logf(1 + share / least);
    features[CERTAINTY] = -logf(1 + least - share);
}

static void gather(mlpc_ngram_model *self, const int32_t *tokens, size_t position) {
    mlpc_evidence_clear(&self->evidence);
    if (self->options.table != NULL) {
        mlpc_evidence_add_table(&self->evidence, self->options.table, tokens, position);
    }
    if (!self->options.ignore_text) {
        mlpc_evidence_add_text(&self->evidence, tokens, position);
    }
}

/* Fills the features and the chances. */
static void weigh(mlpc_ngram_model *self, const mlpc_request *request, const int32_t *tokens,
                  size_t position) {
    const mlpc_kernels *kernels = self->model->backend->kernels;
    const mlpc_evidence *evidence = &self->evidence;
    /* Hotter draws are noise alone, and larger features would only unsettle the learning. */
    const double temperature = fmin(mlpc_sampler_temperature(request->sampler), 2);
    const uint64_t key = temperature > 0 ? mlpc_draw_key(tokens, position, request->seed) : 0;
    gather(self, tokens, position);
    for (size_t index = 0; index < evidence->count; index++) {
        const mlpc_candidate *candidate = &evidence->candidates[index];
        float *features = self->features[index];
        for (mlpc_draft_source source = 0; source < MLPC_SOURCE_COUNT; source++) {
            describe(evidence, candidate, source, features + (size_t)source * SOURCE_FEATURES);
        }
        features[IN_TEXT] = candidate->in_text;
        features[BIAS] = 1;
        features[TEMPERATURE] = (float)temperature;
        features[NOISE] = (float)(temperature * mlpc_draw_noise(key, candidate->token));
        self->chances[index] = kernels->dot(features, self->weights, FEATURES);
    }
    self->chances[evidence->count] = 0;
    kernels->softmax(self->chances, 1, evidence->count + 1);
}

static mlpc_draft_source source_of(const mlpc_candidate *candidate) {
    return depth_of(candidate->counts[MLPC_SOURCE_TEXT]) >
                   depth_of(candidate->counts[MLPC_SOURCE_TABLE])
               ? MLPC_SOURCE_TEXT
               : MLPC_SOURCE_TABLE;
}

mlpc_guess mlpc_ngram_model_guess(mlpc_ngram_model *ngrams, const mlpc_request *request,
                                  const int32_t *tokens, size_t position) {
    weigh(ngrams, request, tokens, position);
    if (ngrams->evidence.count == 0) {
        return (mlpc_guess){0};
    }
    const mlpc_kernels *kernels = ngrams->model->backend->kernels;
    const size_t best = kernels->argmax(ngrams->chances, ngrams->evidence.count);
    const mlpc_candidate *candidate = &ngrams->evidence.candidates[best];
    return (mlpc_guess){candidate->token, ngrams->chances[best], source_of(candidate)};
}

/* One step of gradient ascent on the logarithm of the written token's chance. */
void mlpc_ngram_model_learn(mlpc_ngram_model *ngrams, const mlpc_request *request,
                            const int32_t *tokens, size_t position) {
    const mlpc_kernels *kernels = ngrams->model->backend->kernels;
    weigh(ngrams, request, tokens, position);
    for (size_t index = 0; index < ngrams->evidence.count; index++) {
        const bool written = ngrams->evidence.candidates[index].token == tokens[position];
        kernels->add_scaled(ngrams->weights, ngrams->weights,
                            LEARNING_RATE * ((float)written - ngrams->chances[index]),
                            ngrams->features[index], FEATURES);
    }
    for (size_t feature = 0; feature < FEATURES; feature++) {
        ngrams->weights[feature] +=
            RELAXATION * (ngrams->first_weights[feature] - ngrams->weights[feature]);
    }
}

const float *mlpc_ngram_model_settle(mlpc_ngram_model *ngrams, size_t *count) {
    *count = FEATURES;
    return memcpy(ngrams->first_weights, ngrams->weights, sizeof ngrams->weights);
}
