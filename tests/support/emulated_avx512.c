/* The vocabulary of kernels/avx512/kernels.c in plain C. Keep the lanes and tiles equal to that
 * file's, so that a CPU without AVX-512 still tests all but its five intrinsics. */
#include <math.h>

#include "tests/support/kernels.h"

/* Every function that passes a vector is static, so their calling convention does not matter.
 * GCC warns about its own clones regardless, and makes none at this level. */
#pragma GCC diagnostic ignored "-Wpsabi"
#ifndef __clang__
#pragma GCC optimize("Og")
#endif

enum { LANES = 16, TILE_ROWS = 6 };
typedef float vec __attribute__((vector_size(LANES * sizeof(float))));

#define TILE_PANELS(rows) 4

#define LANE_BY_LANE(signature, expression)                                                        \
    static vec signature {                                                                         \
        vec result = {0};                                                                          \
        for (size_t lane = 0; lane < LANES; lane++) {                                              \
            result[lane] = (expression);                                                           \
        }                                                                                          \
        return result;                                                                             \
    }

LANE_BY_LANE(vec_splat(float value), value)
LANE_BY_LANE(vec_fma(vec left, vec right, vec addend), fmaf(left[lane], right[lane], addend[lane]))
LANE_BY_LANE(vec_max(vec left, vec right), left[lane] > right[lane] ? left[lane] : right[lane])
LANE_BY_LANE(vec_min(vec left, vec right), left[lane] < right[lane] ? left[lane] : right[lane])
LANE_BY_LANE(vec_load_i8(const int8_t *values), (float)values[lane])

#include "kernels/simd/kernels.h"

const mlpc_kernels emulated_avx512 = SIMD_KERNELS("emulated avx512");
