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

static void run(mlpc_backend *backend, const mlpc_step *step) {
    mlpc_parallel_for(backend->threads, step->groups, run_range, (void *)&step);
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

typedef struct tiled_product {
    mlpc_operand out;
    mlpc_operand left;
    mlpc_operand right;
    mlpc_batch shape;
    size_t depth;
    float keep;
    size_t height; /* of a tile */
    size_t breadth;
} tiled_product;

static void multiply_tile(const tiled_product *job, size_t item, size_t row, size_t column) {
    const mlpc_operand out = job->out;
    const mlpc_operand left = job->left;
    const mlpc_operand right = job->right;
    cblas_sgemm(CblasRowMajor, transpose_of(left), transpose_of(right),
                (int)mlpc_min(job->height, job->shape.rows - row),
                (int)mlpc_min(job->breadth, job->shape.columns - column), (int)job->depth, 1,
                left.values + item * left.step + row * (left.as == MLPC_AS_IS ? left.pitch : 1),
                (int)left.pitch,
                right.values + item * right.step +
                    column * (right.as == MLPC_AS_IS ? 1 : right.pitch),
                (int)right.pitch, job->keep,
                (float *)out.values + item * out.step + row * out.pitch + column, (int)out.pitch);
}

static void multiply_tiles(void *context, mlpc_indices range) {
    const tiled_product *job = context;
    const size_t across = mlpc_divide_up(job->shape.columns, job->breadth);
    const size_t tiles = across * mlpc_divide_up(job->shape.rows, job->height);
    for (size_t index = range.first; index < range.end; index++) {
        multiply_tile(job, index / tiles, index % tiles / across * job->height,
                      index % across * job->breadth);
    }
}

static void matmul(mlpc_backend *backend, mlpc_operand out, mlpc_batch shape, float keep,
                   mlpc_operand left, mlpc_operand right, size_t depth) {
    const size_t height = tile_side(shape.rows, shape.rows >= shape.columns);
    const size_t breadth = tile_side(shape.columns, shape.rows < shape.columns);
    const size_t tiles =
        mlpc_divide_up(shape.columns, breadth) * mlpc_divide_up(shape.rows, height);
    mlpc_parallel_for(backend->threads, shape.count * tiles, multiply_tiles,
                      &(tiled_product){out, left, right, shape, depth, keep, height, breadth});
}

const mlpc_training_operations *mlpc_host_training(void) {
    static const mlpc_training_operations operations = {sizeof(mlpc_step), matmul, run};
    mlpc_algebra_blas(); /* sets BLAS to one thread, and to this processor's kernels */
    return &operations;
}
