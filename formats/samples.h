/* One layer's recorded MLP calls, in memory. */
#ifndef MLPC_FORMATS_SAMPLES_H
#define MLPC_FORMATS_SAMPLES_H

#include "base/dtype.h"

/* Fitting sums squares of activations in F32, so larger ones are refused. */
#define MLPC_LARGEST_ACTIVATION 0x1p24F

typedef struct mlpc_samples {
    size_t count;
    size_t width;
    const mlpc_bf16 *inputs;     /* [count, width]: x */
    const mlpc_bf16 *outputs;    /* [count, width]: y */
    const float *state_energies; /* ‖residual + y‖² */
    const uint32_t *documents;
    const uint8_t *kinds; /* each an mlpc_kind */
} mlpc_samples;

static inline size_t mlpc_samples_bytes(size_t count, size_t width) {
    return count * (2 * width * sizeof(mlpc_bf16) + sizeof(float));
}

static inline void mlpc_sample_input(float *out, const mlpc_samples *samples, size_t row) {
    mlpc_floats_widen(out, samples->inputs, MLPC_BF16, row * samples->width, samples->width);
}

static inline void mlpc_sample_output(float *out, const mlpc_samples *samples, size_t row) {
    mlpc_floats_widen(out, samples->outputs, MLPC_BF16, row * samples->width, samples->width);
}

/* False if anything is NaN, infinite or beyond MLPC_LARGEST_ACTIVATION. */
bool mlpc_sample_is_tame(const mlpc_bf16 *input, const mlpc_bf16 *output, float state_energy,
                         size_t width);

#endif
