#include "engine/sampling.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"

/* Even a million tokens below this hold less than the softmax's rounding error. */
#define NEGLIGIBLE 1e-13F

typedef struct candidate {
    float probability;
    int32_t token;
} candidate;

struct mlpc_sampler {
    const mlpc_kernels *kernels;
    mlpc_sampling sampling;
    size_t vocabulary;
    candidate *candidates;
    bool *penalised; /* all false between calls */
    double odds;     /* of the latest draw's winner against the runner-up */
    mlpc_logit_changes changes;
    size_t prompt_length;
};

mlpc_sampler *mlpc_sampler_create(mlpc_pool *pool, const mlpc_kernels *kernels,
                                  const mlpc_sampling *sampling, size_t vocabulary) {
    mlpc_sampler *sampler = MLPC_NEW(pool, mlpc_sampler, 1);
    if (sampler != NULL) {
        *sampler = (mlpc_sampler){kernels,
                                  *sampling,
                                  vocabulary,
                                  MLPC_NEW(pool, candidate, vocabulary),
                                  MLPC_NEW(pool, bool, vocabulary),
                                  .odds = 1};
    }
    return pool->failed ? NULL : sampler;
}

void mlpc_sampler_change(mlpc_sampler *sampler, mlpc_logit_changes changes, size_t prompt_length) {
    sampler->changes = changes;
    sampler->prompt_length = prompt_length;
}

static bool penalises_answer(const mlpc_sampler *sampler) {
    return sampler->changes.presence_penalty != 0 || sampler->changes.frequency_penalty != 0;
}

double mlpc_sampler_temperature(const mlpc_sampler *sampler) {
    return sampler->sampling.temperature;
}

bool mlpc_sampler_is_greedy(const mlpc_sampler *sampler) {
    return sampler->sampling.temperature == 0 && sampler->sampling.repetition_penalty == 1 &&
           sampler->changes.bias_count == 0 && !penalises_answer(sampler);
}

static void penalise(mlpc_sampler *sampler, float *logits, const int32_t *history, size_t length) {
    const float penalty = (float)sampler->sampling.repetition_penalty;
    for (size_t index = 0; index < length; index++) {
        const int32_t token = history[index];
        if (token >= 0 && !sampler->penalised[token]) {
            logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
            sampler->penalised[token] = true;
        }
    }
    for (size_t index = 0; index < length; index++) {
        if (history[index] >= 0) {
            sampler->penalised[history[index]] = false;
        }
    }
}

static void penalise_answer(mlpc_sampler *sampler, float *logits, const int32_t *answer,
                            size_t length) {
    const mlpc_logit_changes *changes = &sampler->changes;
    for (size_t index = 0; index < length; index++) {
        const bool is_first = !sampler->penalised[answer[index]];
        logits[answer[index]] -=
            (float)(changes->frequency_penalty + is_first * changes->presence_penalty);
        sampler->penalised[answer[index]] = true;
    }
    for (size_t index = 0; index < length; index++) {
        sampler->penalised[answer[index]] = false;
    }
}

static int likeliest_first(const void *left, const void *right) {
    const candidate *a = left;
    const candidate *b = right;
    if (a->probability != b->probability) {
        return a->probability > b->probability ? -1 : 1;
    }
    return a->token < b->token ? -1 : 1;
}

static double mass_of(const candidate *candidates, size_t count) {
    double mass = 0;
    for (size_t index = 0; index < count; index++) {
        mass += candidates[index].probability;
    }
    return mass;
}

/* Without a branch, which would often be mispredicted. */
static size_t list_from(mlpc_sampler *sampler, const float *probabilities, float least) {
    size_t count = 0;
    for (size_t token = 0; token < sampler->vocabulary; token++) {
        sampler->candidates[count] = (candidate){probabilities[token], (int32_t)token};
        count += probabilities[token] >= least;
    }
    return count;
}

/* Sorting the whole vocabulary would cost more than a forward pass of a small model, so the bar is
 * lowered only until enough tokens clear it. */
static size_t list_likeliest(mlpc_sampler *sampler, const float *probabilities) {
    static const float bars[] = {1e-3F, 1e-5F, 1e-7F, 1e-10F, 0};
    const mlpc_sampling *sampling = &sampler->sampling;
    candidate *candidates = sampler->candidates;
    size_t count = 0;
    for (size_t bar = 0; bar < MLPC_COUNT(bars); bar++) {
        count = list_from(sampler, probabilities, bars[bar]);
        if (sampling->top_k > 0 ? count >= sampling->top_k
                                : count > 0 && mass_of(candidates, count) >= sampling->top_p) {
            break;
        }
    }
    qsort(candidates, count, sizeof *candidates, likeliest_first);
    double wanted = sampling->top_p;
    if (sampling->top_k > 0) {
        count = mlpc_min(count, sampling->top_k);
        wanted *= mass_of(candidates, count);
    }
    size_t kept = 1;
    for (double mass = candidates[0].probability; kept < count && mass < wanted; kept++) {
        mass += candidates[kept].probability;
    }
    return kept;
}

static size_t apply_min_p(candidate *candidates, size_t count, double min_p) {
    float highest = 0;
    for (size_t index = 0; index < count; index++) {
        highest = fmaxf(highest, candidates[index].probability);
    }
    size_t kept = 0;
    for (size_t index = 0; index < count; index++) {
        if (candidates[index].probability >= min_p * highest) {
            candidates[kept++] = candidates[index];
        }
    }
    return kept;
}

uint64_t mlpc_draw_key(const int32_t *history, size_t length, uint64_t seed) {
    return mlpc_key_extend(mlpc_key_of_tokens(history, length), seed);
}

/* Strictly between 0 and 1. */
static double uniform_for(uint64_t key, int32_t token) {
    return ((double)(mlpc_key_extend(key, (uint64_t)token) >> 12) + 0.5) * 0x1p-52;
}

/* An exponential variate, and never less than `uniform`. */
static double waiting_time(double uniform) {
    return -log1p(-uniform);
}

double mlpc_draw_noise(uint64_t key, int32_t token) {
    return -log(waiting_time(uniform_for(key, token)));
}

/* The largest probability / waiting time has the largest log(probability) + noise. Nearly every
 * candidate loses by its uniform alone, and costs no logarithm. */
static int32_t draw(mlpc_sampler *sampler, size_t count, uint64_t key) {
    const candidate *candidates = sampler->candidates;
    int32_t winner = candidates[0].token;
    double best = 0;
    double second = 0;
    for (const candidate *next = candidates; next < candidates + count; next++) {
        const double uniform = uniform_for(key, next->token);
        if (next->probability > second * uniform) {
            const double score = next->probability / waiting_time(uniform);
            winner = score > best ? next->token : winner;
            second = fmax(second, fmin(score, best));
            best = fmax(best, score);
        }
    }
    sampler->odds = best / second;
    return winner;
}

int32_t mlpc_sample(mlpc_sampler *sampler, float *logits, const int32_t *history, size_t length,
                    uint64_t seed) {
    const mlpc_sampling *sampling = &sampler->sampling;
    for (size_t index = 0; index < sampler->changes.bias_count; index++) {
        logits[sampler->changes.biases[index].token] += sampler->changes.biases[index].bias;
    }
    if (sampling->repetition_penalty != 1) {
        penalise(sampler, logits, history, length);
    }
    if (penalises_answer(sampler)) {
        penalise_answer(sampler, logits, history + sampler->prompt_length,
                        length - sampler->prompt_length);
    }
    if (sampling->temperature == 0) {
        return (int32_t)sampler->kernels->argmax(logits, sampler->vocabulary);
    }
    sampler->kernels->softmax(logits, (float)fmin(1 / sampling->temperature, 1e30),
                              sampler->vocabulary);
    const bool keeps_all = sampling->top_k == 0 && sampling->top_p >= 1;
    size_t count =
        keeps_all ? list_from(sampler, logits, NEGLIGIBLE) : list_likeliest(sampler, logits);
    if (sampling->min_p > 0) {
        count = apply_min_p(sampler->candidates, count, sampling->min_p);
    }
    return draw(sampler, count, mlpc_draw_key(history, length, seed));
}

double mlpc_sampler_lead(const mlpc_sampler *sampler, float *logits, int32_t token) {
    if (sampler->sampling.temperature > 0) {
        return sampler->sampling.temperature * log(sampler->odds);
    }
    const float largest = logits[token];
    logits[token] = -INFINITY;
    return largest - logits[sampler->kernels->argmax(logits, sampler->vocabulary)];
}
