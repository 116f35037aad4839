/* Chooses the next token, in Transformers' order: biases, penalties, temperature, top-k, top-p,
 * min-p. */
#ifndef MLPC_ENGINE_SAMPLING_H
#define MLPC_ENGINE_SAMPLING_H

#include "base/pool.h"
#include "formats/origin.h"
#include "kernels/kernels.h"

typedef struct mlpc_sampler mlpc_sampler;

/* NULL if memory is short. */
mlpc_sampler *mlpc_sampler_create(mlpc_pool *pool, const mlpc_kernels *kernels,
                                  const mlpc_sampling *sampling, size_t vocabulary);

typedef struct mlpc_logit_bias {
    int32_t token; /* in the vocabulary */
    float bias;
} mlpc_logit_bias;

/* What one request adds to its logits. The penalties count only its answer's tokens. */
typedef struct mlpc_logit_changes {
    const mlpc_logit_bias *biases; /* borrowed */
    size_t bias_count;
    double presence_penalty;
    double frequency_penalty;
} mlpc_logit_changes;

void mlpc_sampler_change(mlpc_sampler *sampler, mlpc_logit_changes changes, size_t prompt_length);

double mlpc_sampler_temperature(const mlpc_sampler *sampler);
/* Whether it takes the largest logit as it comes. */
bool mlpc_sampler_is_greedy(const mlpc_sampler *sampler);

/* Overwrites `logits`. The draw depends only on `seed` and `history`, the prompt and the answer so
 * far, so an answer is the same in any batch. */
int32_t mlpc_sample(mlpc_sampler *sampler, float *logits, const int32_t *history, size_t length,
                    uint64_t seed);

/* After a call of that, with its logits as it left them: by how much the token's logit could have
 * been lower, and the token the same. */
double mlpc_sampler_lead(const mlpc_sampler *sampler, float *logits, int32_t token);

/* The draw is the kept token with the largest logit / temperature + noise (Gumbel-max). The noise
 * is known before the logits are, so a proposer can tell which tokens a draw will favour. */
uint64_t mlpc_draw_key(const int32_t *history, size_t length, uint64_t seed);
double mlpc_draw_noise(uint64_t key, int32_t token);

#endif
