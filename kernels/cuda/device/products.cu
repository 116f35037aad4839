/* Products with a model's weights: our own for a few rows, and what goes around cuBLAS for many. */
#include "kernels/cuda/device/block.cuh"

/* A lane takes RUN weights in one load, and has AHEAD loads under way before it uses any. */
enum { RUN = 8, AHEAD = 4 };

typedef struct bf16_run {
    alignas(16) uint32_t words[RUN / 2];
} bf16_run;

typedef struct int8_run {
    alignas(8) uint32_t words[RUN / 4];
} int8_run;

/* INT8 weights take the first two words, and their scale the third. */
HELPER bf16_run fetch_run(const mlpc_cuda_matrix *matrix, size_t offset) {
    if (matrix->scales == NULL) {
        return ((const bf16_run *)matrix->values)[offset / RUN];
    }
    const int8_run narrow = ((const int8_run *)matrix->values)[offset / RUN];
    const bf16_run run = {
        {narrow.words[0], narrow.words[1], matrix->scales[offset / MLPC_SCALE_GROUP], 0}};
    return run;
}

HELPER void widen_run(float *weights, const mlpc_cuda_matrix *matrix, bf16_run run) {
    if (matrix->scales == NULL) {
        UNROLLED
        for (unsigned index = 0; index < RUN; index++) {
            weights[index] = widen_bf16(run.words[index / 2] >> (index % 2 * 16));
        }
    } else {
        UNROLLED
        for (unsigned index = 0; index < RUN; index++) {
            weights[index] = byte_of(run.words[index / 4], index % 4) * widen_bf16(run.words[2]);
        }
    }
}

HELPER void add_run(float *sums, const float *weights, const mlpc_product_job *job, size_t first) {
    const size_t depth = job->matrix.depth;
    UNROLLED
    for (unsigned row = 0; row < MLPC_FEW_ROWS; row++) {
        if (row >= job->rows) {
            break;
        }
        UNROLLED
        for (unsigned half = 0; half < RUN; half += 4) {
            const quad in = load_quad(job->in + row * depth, first + half, depth);
            UNROLLED
            for (unsigned index = 0; index < 4; index++) {
                sums[row] = fmaf(weights[half + index], in.at[index], sums[row]);
            }
        }
    }
}

/* A warp's product of one column with every row. Each lane gets that of the row with its number. A
 * row's sum is taken in one order, whatever the other rows. */
HELPER float multiply_column(const mlpc_product_job *job, const mlpc_cuda_matrix *matrix,
                             size_t column) {
    const size_t step = (size_t)MLPC_WARP * RUN;
    float sums[MLPC_FEW_ROWS] = {0};
    for (size_t first = (size_t)lane() * RUN; first < matrix->depth; first += AHEAD * step) {
        bf16_run runs[AHEAD] = {{{0}}};
        UNROLLED
        for (unsigned turn = 0; turn < AHEAD; turn++) {
            if (first + turn * step < matrix->depth) {
                runs[turn] = fetch_run(matrix, column * matrix->stride + first + turn * step);
            }
        }
        UNROLLED
        for (unsigned turn = 0; turn < AHEAD; turn++) {
            if (first + turn * step < matrix->depth) {
                float weights[RUN];
                widen_run(weights, matrix, runs[turn]);
                add_run(sums, weights, job, first + turn * step);
            }
        }
    }
    float own = 0;
    UNROLLED
    for (unsigned row = 0; row < MLPC_FEW_ROWS; row++) {
        if (row < job->rows) {
            const float sum = warp_sum(sums[row]);
            own = lane() == row ? sum : own;
        }
    }
    return own;
}

HELPER float activated(float x, size_t activation) {
    switch (activation) {
    case MLPC_SILU:
        return x * sigmoid(x);
    case MLPC_SIGMOID:
        return sigmoid(x);
    case MLPC_GELU:
        return 0.5F * x * erfcf(-x * (float)M_SQRT1_2);
    case MLPC_GELU_TANH:
        return x * sigmoid(2 * sqrtf((float)M_2_PI) * (x + 0.044715F * x * x * x));
    default:
        return x;
    }
}

HELPER float bias_of(const mlpc_cuda_matrix *matrix, size_t column) {
    return matrix->biases != NULL ? matrix->biases[column] : 0;
}

HELPER float finished(const mlpc_product_job *job, size_t column, float sum, float up) {
    const float value = activated(sum + bias_of(&job->matrix, column), job->activation);
    return job->up.values != NULL ? value * (up + bias_of(&job->up, column)) : value;
}

MLPC_KERNEL(mlpc_kernel_multiply) {
    const mlpc_product_job job = jobs.product;
    bool wanted = job.skipped == NULL;
    for (size_t row = 0; !wanted && row < job.rows; row++) {
        wanted = !job.skipped[row];
    }
    const size_t column = (size_t)blockIdx.x * warps() + warp();
    if (!wanted || column >= job.matrix.columns) {
        return;
    }
    const float sum = multiply_column(&job, &job.matrix, column);
    const float up = job.up.values != NULL ? multiply_column(&job, &job.up, column) : 0;
    if (lane() < job.rows && (job.skipped == NULL || !job.skipped[lane()])) {
        job.out[lane() * job.matrix.columns + column] = finished(&job, column, sum, up);
    }
}

MLPC_KERNEL(mlpc_kernel_finish_product) {
    const mlpc_product_job job = jobs.product;
    EACH_IN_GRID(index, job.rows * job.matrix.columns) {
        job.out[index] = finished(&job, index % job.matrix.columns, job.out[index],
                                  job.up.values != NULL ? job.in[index] : 0);
    }
}

/* To the nearest, ties to even. */
HELPER uint16_t round_to_bf16(float value) {
    const uint32_t bits = __float_as_uint(value);
    return (uint16_t)((isnan(value) ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

MLPC_KERNEL(mlpc_kernel_narrow) {
    const mlpc_narrow_job job = jobs.narrow;
    const size_t stride = job.matrix.stride;
    EACH_IN_GRID(index, job.rows * stride) {
        const size_t offset = job.first * stride + index;
        float value = 0;
        if (job.in == NULL) {
            value = (float)((const int8_t *)job.matrix.values)[offset] *
                    widen_bf16(job.matrix.scales[offset / MLPC_SCALE_GROUP]);
        } else if (index % stride < job.matrix.depth) {
            value = job.in[index / stride * job.matrix.depth + index % stride];
        }
        job.out[index] = round_to_bf16(value);
    }
}
