/* The gated delta rule. The state's columns are independent, so a band of them is read for the key
 * and then rewritten while it is still in the first-level cache. */
#ifndef MLPC_KERNELS_SIMD_DELTA_H
#define MLPC_KERNELS_SIMD_DELTA_H

#include "kernels/simd/vector.h"

enum { DELTA_BAND = 4 };

/* `vectors` is a constant at each call. Each has `lanes` columns, which is LANES but at the end. */
SPECIALISED void delta_band(const mlpc_delta_step *step, size_t column, size_t vectors,
                            size_t lanes) {
    const mlpc_delta_step at = *step;
    vec changes[DELTA_BAND] = {0};
    vec sums[DELTA_BAND] = {0};
    for (size_t row = 0; row < at.key_size; row++) {
        const float *line = at.state + row * at.value_size + column;
        UNROLLED
        for (size_t index = 0; index < vectors; index++) {
            changes[index] = vec_fma(vec_splat(at.key[row]),
                                     vec_load_some(line + index * LANES, lanes, 0), changes[index]);
        }
    }
    UNROLLED
    for (size_t index = 0; index < vectors; index++) {
        const vec value = vec_load_some(at.value + column + index * LANES, lanes, 0);
        const vec error = value - changes[index] * at.decay;
        vec_store_some(at.value + column + index * LANES, lanes, error);
        changes[index] = error * at.rate;
    }
    for (size_t row = 0; row < at.key_size; row++) {
        float *line = at.state + row * at.value_size + column;
        const vec key = vec_splat(at.key[row]);
        const vec query = vec_splat(at.query[row]);
        UNROLLED
        for (size_t index = 0; index < vectors; index++) {
            const vec state = vec_fma(key, changes[index],
                                      vec_load_some(line + index * LANES, lanes, 0) * at.decay);
            vec_store_some(line + index * LANES, lanes, state);
            sums[index] = vec_fma(query, state, sums[index]);
        }
    }
    UNROLLED
    for (size_t index = 0; index < vectors; index++) {
        vec_store_some(at.out + column + index * LANES, lanes, sums[index]);
    }
}

static void delta_step(const mlpc_delta_step *step) {
    const size_t band = (size_t)DELTA_BAND * LANES;
    size_t column = 0;
    for (; column + band <= step->value_size; column += band) {
        delta_band(step, column, DELTA_BAND, LANES);
    }
    for (; column < step->value_size; column += LANES) {
        delta_band(step, column, 1, step->value_size - column);
    }
}

#endif
