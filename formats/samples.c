#include "formats/samples.h"

#include <float.h>

/* Without its sign, a BF16 value orders as its bits do, and NaN comes last. */
static bool is_tame(const mlpc_bf16 *values, size_t count) {
    int16_t largest = 0;
#pragma omp simd reduction(max : largest)
    for (size_t index = 0; index < count; index++) {
        const int16_t magnitude = (int16_t)(values[index] & INT16_MAX);
        largest = (int16_t)(magnitude > largest ? magnitude : largest);
    }
    return largest <= mlpc_bf16_round(MLPC_LARGEST_ACTIVATION);
}

bool mlpc_sample_is_tame(const mlpc_bf16 *input, const mlpc_bf16 *output, float state_energy,
                         size_t width) {
    return is_tame(input, width) && is_tame(output, width) && state_energy >= 0 &&
           state_energy <= FLT_MAX;
}
