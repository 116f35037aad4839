/* Training's products on the CPU. */
#include <cblas.h>

#include "base/size.h"
#include "base/threads.h"
#include "distill/operations.h"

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
    const bool is_alone = shape.count == 1;
    const size_t height = tile_side(shape.rows, is_alone && shape.rows >= shape.columns);
    const size_t breadth = tile_side(shape.columns, is_alone && shape.rows < shape.columns);
    const size_t tiles =
        mlpc_divide_up(shape.columns, breadth) * mlpc_divide_up(shape.rows, height);
    mlpc_parallel_for(backend->threads, shape.count * tiles, multiply_tiles,
                      &(tiled_product){out, left, right, shape, depth, keep, height, breadth});
}

const mlpc_training_operations *mlpc_host_training(void) {
    static const mlpc_training_operations operations = {sizeof(mlpc_step), matmul,
                                                        mlpc_host_run_step};
    mlpc_algebra_blas(); /* sets BLAS to one thread, and to this processor's kernels */
    return &operations;
}
