/* Training's steps on the CPU. */
#include <math.h>

#include "distill/operations.h"

#define STEP static inline __attribute__((always_inline))
#define PRAGMA(text) _Pragma(#text)
// NOLINTBEGIN(bugprone-macro-parentheses): these arguments name variables
#define EACH_LINE(index, count) for (size_t index = 0; index < (count); index++)
#define SHARE(index, count) PRAGMA(omp simd) EACH_LINE(index, count)
#define SHARE_SUM(index, count, sum) PRAGMA(omp simd reduction(+ : sum)) EACH_LINE(index, count)
#define SHARE_MAX(index, count, top) PRAGMA(omp simd reduction(max : top)) EACH_LINE(index, count)
// NOLINTEND(bugprone-macro-parentheses)
#define TOTAL(sum) (sum)
#define HIGHEST(value) (value)
#define BARRIER() (void)0
#define IS_LEADER true

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

/* The compiler cannot put expf into a vector. This is 2^n × Taylor's series for what is left. It
 * stops at e^±60, since products of smaller results would be subnormal, and slow. */
STEP float exponential(float given) {
    const uint32_t limit = (float_bits){60}.bits;
    const uint32_t size = (float_bits){given}.bits & INT32_MAX;
    const uint32_t kept = size > limit && size <= (float_bits){INFINITY}.bits ? limit : size;
    const float x =
        (float_bits){.bits = kept | ((float_bits){given}.bits & ~(uint32_t)INT32_MAX)}.value;
    const float rounder = 0x1.8p23F + 127; /* leaves n + 127 in the low bits of a sum */
    const float shifted = x * (float)M_LOG2E + rounder;
    const float n = shifted - rounder;
    const float r = x - n * 0.693359375F + n * 2.12194440e-4F;
    const float series =
        1 +
        r * (1 + r * (0.5F + r * (1 / 6.F + r * (1 / 24.F + r * (1 / 120.F + r * (1 / 720.F))))));
    return series * (float_bits){.bits = (float_bits){shifted}.bits << 23}.value;
}

#include "base/threads.h"
#include "distill/steps/all.h"

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void
run_groups(const mlpc_step *step, size_t first, size_t end) {
    for (size_t group = first; group < end; group++) {
        run_group(step, group);
    }
}

static void run_range(void *context, mlpc_indices range) {
    run_groups(*(const mlpc_step **)context, range.first, range.end);
}

void mlpc_host_run_step(mlpc_backend *backend, const mlpc_step *step) {
    mlpc_parallel_for(backend->threads, step->groups, run_range, (void *)&step);
}
