/* Small operations on rows of floats, which several steps share. */
#include <float.h>
#include <math.h>

#include "fit/core.h"

void mlpc_quantise(int8_t *out, float *scales, const float *values, size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row++, values += width, out += width) {
        float largest = 0;
#pragma omp simd reduction(max : largest)
        for (size_t index = 0; index < width; index++) {
            largest = fabsf(values[index]) > largest ? fabsf(values[index]) : largest;
        }
        scales[row] = largest / INT8_MAX;
        const float inverse = scales[row] >= FLT_MIN ? 1 / scales[row] : 0;
#pragma omp simd
        for (size_t index = 0; index < width; index++) {
            const float scaled = values[index] * inverse;
            out[index] = (int8_t)(scaled + copysignf(0.5F, scaled));
        }
    }
}

void mlpc_divide_by_root(float *values, float energy, size_t count) {
    const float scale = energy > 0 ? 1 / sqrtf(energy) : 0;
#pragma omp simd
    for (size_t index = 0; index < count; index++) {
        values[index] *= scale;
    }
}

size_t mlpc_draw_by_weight(const float *weights, size_t count, mlpc_random *random) {
    double total = 0;
    for (size_t index = 0; index < count; index++) {
        total += weights[index];
    }
    const double target = mlpc_random_uniform(random) * total;
    size_t index = 0;
    for (double sum = weights[0]; index < count && sum <= target;) {
        sum += ++index < count ? weights[index] : 0;
    }
    return index;
}
