/* Training's operations on the CPU. */
#include <cblas.h>
#include <math.h>

#include "base/size.h"
#include "distill/operations.h"

#define STEP static inline __attribute__((always_inline))
#define PRAGMA(text) _Pragma(#text)
// NOLINTBEGIN(bugprone-macro-parentheses): these arguments name variables
#define EACH_LINE(index, count) for (size_t index = 0; index < (count); index++)
#define SHARE(index, count) PRAGMA(omp simd) EACH_LINE(index, count)
#define SHARE_SUM(index, count, sum) PRAGMA(omp simd reduction(+ : sum)) EACH_LINE(index, count)
#define SHARE_MAX(index, count, top) PRAGMA(omp simd reduction(max : top)) EACH_LINE(index, count)
// NOLINTEND(bugprone-macro-parentheses)
#define ALONG_LINE SHARE_SUM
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

static void run(mlpc_backend *backend, const mlpc_step *step) {
    enum { SHARES_PER_THREAD = 8 };
    const size_t shares = mlpc_min(step->groups, SHARES_PER_THREAD * (size_t)backend->threads);
#pragma omp parallel for num_threads(backend->threads) schedule(dynamic)
    for (size_t share = 0; share < shares; share++) {
        run_groups(step, step->groups * share / shares, step->groups * (share + 1) / shares);
    }
}

static enum CBLAS_TRANSPOSE transpose_of(mlpc_operand operand) {
    return operand.as == MLPC_TRANSPOSED ? CblasTrans : CblasNoTrans;
}

/* Tiles are as even as they can be, and large, since BLAS repacks the operands of each. */
static size_t tile_side(size_t size, bool is_halved) {
    enum { LONGEST = 384, UNIT = 16 };
    const size_t pieces = mlpc_round_up(mlpc_divide_up(size, LONGEST), is_halved ? 2 : 1);
    return mlpc_round_up(mlpc_divide_up(size, pieces), UNIT);
}

static void multiply(mlpc_backend *backend, mlpc_operand out, mlpc_batch shape, float keep,
                     mlpc_operand left, mlpc_operand right, size_t depth) {
    const size_t height = tile_side(shape.rows, shape.rows >= shape.columns);
    const size_t breadth = tile_side(shape.columns, shape.rows < shape.columns);
    const size_t across = mlpc_divide_up(shape.columns, breadth);
    const size_t tiles = across * mlpc_divide_up(shape.rows, height);
#pragma omp parallel for num_threads(backend->threads) schedule(dynamic)
    for (size_t job = 0; job < shape.count * tiles; job++) {
        const size_t item = job / tiles;
        const size_t row = job % tiles / across * height;
        const size_t column = job % across * breadth;
        cblas_sgemm(
            CblasRowMajor, transpose_of(left), transpose_of(right),
            (int)mlpc_min(height, shape.rows - row), (int)mlpc_min(breadth, shape.columns - column),
            (int)depth, 1,
            left.values + item * left.step + row * (left.as == MLPC_AS_IS ? left.pitch : 1),
            (int)left.pitch,
            right.values + item * right.step + column * (right.as == MLPC_AS_IS ? 1 : right.pitch),
            (int)right.pitch, keep,
            (float *)out.values + item * out.step + row * out.pitch + column, (int)out.pitch);
    }
}

const mlpc_training_operations *mlpc_host_training(void) {
    static const mlpc_training_operations operations = {sizeof(mlpc_step), multiply, run};
    mlpc_algebra_blas(); /* sets BLAS to one thread, and to this processor's kernels */
    return &operations;
}
