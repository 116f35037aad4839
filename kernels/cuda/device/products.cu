/* Products of a few rows with a model's weights, which are read once whatever the rows.
 *
 * A block has a tile of columns, and its warps share out the depth. The weights are the tensor
 * cores' left operand, and eight rows at a time their right one. A row's sum is taken in one order,
 * whatever the other rows. */
#include "kernels/cuda/device/low_bit.cuh"

enum { HALVES = MLPC_FEW_ROWS / 8, GROUPS = MLPC_PRODUCT_STEP / MLPC_SCALE_GROUP };

/* A warp's share: every `stride`th value of k from `first` on begins a step. */
typedef struct share {
    const mlpc_cuda_matrix *matrix;
    const void *in;
    size_t rows;
    size_t first;
    size_t stride;
    float sums[HALVES][4];
    /* These two are constants at each call, so that the usual steps have no branch, and all their
     * loads can be under way together. */
    unsigned halves;
    bool is_whole; /* the depth is whole steps, and the inputs are aligned */
} share;

/* Lanes past the end read the last row or column again, and their sums go unused. */

HELPER size_t own_row(const share *own, unsigned half) {
    return lesser(8 * half + lane() / 4, own->rows - 1);
}

HELPER size_t own_column(const share *own, unsigned upper) {
    return lesser((size_t)blockIdx.x * MLPC_TILE + (8 * upper + lane() / 4),
                  own->matrix->columns - 1);
}

/* `weights` are two operands, for the lane's eight values of k in a group. An input goes in as the
 * sum of two BF16 values, which keeps 16 of its bits. */
HELPER void add_group(float *sums, const share *own, unsigned half, const uint32_t *weights,
                      size_t first) {
    const size_t depth = own->matrix->depth;
    const float *row = (const float *)own->in + own_row(own, half) * depth;
    UNROLLED
    for (size_t part = 0; part < 2; part++) {
        const size_t k = first + (size_t)(lane() % 4) * 8 + 4 * part;
        const quad in = own->is_whole ? *(const quad *)(row + k) : load_quad(row, k, depth);
        uint32_t high[2];
        uint32_t low[2];
        UNROLLED
        for (size_t pair = 0; pair < 2; pair++) {
            high[pair] = pack_bf16(in.at[2 * pair], in.at[2 * pair + 1]);
            low[pair] = pack_bf16(in.at[2 * pair] - widen_bf16(high[pair]),
                                  in.at[2 * pair + 1] - widen_bf16(high[pair] >> 16));
        }
        mma_bf16(sums, weights + 4 * part, low);
        mma_bf16(sums, weights + 4 * part, high);
    }
}

HELPER void step_bf16(share *own, size_t first) {
    const size_t stride = own->matrix->stride;
    uint4 runs[GROUPS][2];
    UNROLLED
    for (unsigned index = 0; index < 2 * GROUPS; index++) {
        const size_t k =
            lesser(first + (size_t)(index / 2) * MLPC_SCALE_GROUP, stride - MLPC_SCALE_GROUP);
        runs[index / 2][index % 2] =
            __ldcs((const uint4 *)own->matrix->values +
                   (own_column(own, index % 2) * stride + k) / 8 + lane() % 4);
    }
    UNROLLED
    for (size_t group = 0; group < GROUPS; group++) {
        const size_t k = first + group * MLPC_SCALE_GROUP;
        const uint4 *run = runs[group];
        const uint32_t weights[] = {run[0].x, run[1].x, run[0].y, run[1].y,
                                    run[0].z, run[1].z, run[0].w, run[1].w};
        UNROLLED
        for (unsigned half = 0; half < HALVES; half++) {
            if ((own->is_whole || k < stride) && half < own->halves) {
                add_group(own->sums[half], own, half, weights, k);
            }
        }
    }
}

HELPER void add_int8_group(share *own, const uint2 *run, const uint16_t *scales, size_t first) {
    uint32_t weights[8];
    UNROLLED
    for (unsigned index = 0; index < 8; index++) {
        const uint32_t word = index < 4 ? run[index % 2].x : run[index % 2].y;
        weights[index] = pack_bf16(byte_of(word, index & 2), byte_of(word, (index & 2) + 1));
    }
    UNROLLED
    for (unsigned half = 0; half < HALVES; half++) {
        if (half < own->halves) {
            float sums[4] = {0};
            add_group(sums, own, half, weights, first);
            UNROLLED
            for (unsigned index = 0; index < 4; index++) {
                own->sums[half][index] += sums[index] * widen_bf16(scales[index / 2]);
            }
        }
    }
}

HELPER void step_int8(share *own, size_t first) {
    const size_t stride = own->matrix->stride;
    uint2 runs[GROUPS][2];
    uint16_t scales[GROUPS][2];
    UNROLLED
    for (unsigned index = 0; index < 2 * GROUPS; index++) {
        const size_t offset =
            own_column(own, index % 2) * stride +
            lesser(first + (size_t)(index / 2) * MLPC_SCALE_GROUP, stride - MLPC_SCALE_GROUP);
        runs[index / 2][index % 2] =
            __ldcs((const uint2 *)own->matrix->values + offset / 8 + lane() % 4);
        scales[index / 2][index % 2] =
            ((const uint16_t *)own->matrix->scales)[offset / MLPC_SCALE_GROUP];
    }
    UNROLLED
    for (size_t group = 0; group < GROUPS; group++) {
        if (own->is_whole || first + group * MLPC_SCALE_GROUP < stride) {
            add_int8_group(own, runs[group], scales[group], first + group * MLPC_SCALE_GROUP);
        }
    }
}

HELPER const int8_t *encoded_row(const share *own, size_t row) {
    return (const int8_t *)own->in + row * (own->matrix->stride + MLPC_ENCODED_TAIL);
}

HELPER void add_low_bit_group(share *own, const low_bit_run *run, size_t first) {
    uint32_t weights[8];
    UNROLLED
    for (unsigned index = 0; index < 8; index++) {
        weights[index] = quad_of(run, index);
    }
    UNROLLED
    for (unsigned half = 0; half < HALVES; half++) {
        if (half < own->halves) {
            const uint4 in =
                ((const uint4 *)(encoded_row(own, own_row(own, half)) + first))[lane() % 4];
            const uint32_t words[] = {in.x, in.y, in.z, in.w};
            int32_t sums[4] = {0};
            mma_int8(sums, weights, words);
            mma_int8(sums, weights + 4, words + 2);
            UNROLLED
            for (unsigned index = 0; index < 4; index++) {
                const int32_t scaled = sums[index] * run->steps[index / 2];
                own->sums[half][index] += (float)scaled;
            }
        }
    }
}

/* It takes two steps at once, which are about as many bytes as INT8 has in one. */
HELPER void step_low_bits(share *own, size_t first) {
    const size_t groups = own->matrix->stride / MLPC_STEP_GROUP;
    low_bit_run runs[4];
    size_t places[4];
    UNROLLED
    for (size_t index = 0; index < 4; index++) {
        places[index] = (first + index / 2 * own->stride) / MLPC_STEP_GROUP + index % 2;
        runs[index] =
            fetch_low_bits(own->matrix, blockIdx.x * groups + lesser(places[index], groups - 1));
    }
    UNROLLED
    for (size_t index = 0; index < 4; index++) {
        if (places[index] >= groups) {
            runs[index].steps[0] = runs[index].steps[1] = 0;
        }
        add_low_bit_group(own, &runs[index], lesser(places[index], groups - 1) * MLPC_STEP_GROUP);
    }
}

HELPER void take_steps(share *own, unsigned halves, bool is_whole) {
    const mlpc_cuda_matrix *matrix = own->matrix;
    own->halves = halves;
    own->is_whole = is_whole;
    for (size_t first = own->first; first < matrix->stride; first += own->stride) {
        if (matrix->bits == 16) {
            step_bf16(own, first);
        } else if (matrix->bits == 8) {
            step_int8(own, first);
        } else {
            step_low_bits(own, first);
            first += own->stride;
        }
    }
}

/* Leaves the warp's sums in shared memory [rows, MLPC_TILE]. */
HELPER void multiply_share(share *own) {
    if (own->matrix->depth % MLPC_PRODUCT_STEP != 0 || (uintptr_t)own->in % sizeof(quad) != 0) {
        take_steps(own, own->rows > 8 ? 2 : 1, false);
    } else if (own->rows > 8) {
        take_steps(own, 2, true);
    } else {
        take_steps(own, 1, true);
    }
    float *tile = shared_floats() + (size_t)warp() * MLPC_FEW_ROWS * MLPC_TILE;
    UNROLLED
    for (unsigned index = 0; index < 4 * HALVES; index++) {
        const unsigned row = index / 4 * 8 + lane() % 4 * 2 + index % 2;
        tile[row * MLPC_TILE + index % 4 / 2 * 8 + lane() / 4] = own->sums[index / 4][index % 4];
    }
}

/* Of `count` warps from `first` on. */
HELPER float total_of(const mlpc_cuda_matrix *matrix, const void *in, size_t index, size_t first,
                      size_t count) {
    float sum = 0;
    for (size_t other = first; other < first + count; other++) {
        sum += shared_floats()[other * MLPC_FEW_ROWS * MLPC_TILE + index];
    }
    if (matrix->bits >= 8) {
        return sum;
    }
    const char *row = (const char *)in + index / MLPC_TILE * (matrix->stride + MLPC_ENCODED_TAIL);
    return sum *
           ((const float *)matrix->scales)[(size_t)blockIdx.x * MLPC_TILE + index % MLPC_TILE] *
           *(const float *)(row + matrix->stride);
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

/* A bit for each row that this tile is to be written for. */
HELPER unsigned wanted_rows(const mlpc_product_job *job) {
    if (job->skipped == NULL && job->floors == NULL) {
        return (1U << job->rows) - 1;
    }
    bool wanted = lane() < job->rows && (job->skipped == NULL || !job->skipped[lane()]);
    if (wanted && job->floors != NULL) {
        const size_t columns = job->matrix.columns;
        float highest = -INFINITY;
        UNROLLED
        for (size_t index = 0; index < MLPC_TILE; index++) {
            const size_t column = lesser((size_t)blockIdx.x * MLPC_TILE + index, columns - 1);
            highest = fmaxf(highest, job->out[lane() * columns + column]);
        }
        wanted = highest >= job->floors[lane()];
    }
    return (unsigned)warp_sum(wanted ? (float)(1U << lane()) : 0);
}

/* If there are two matrices, each has half of the warps. */
MLPC_BLOCK_KERNEL(mlpc_kernel_multiply) {
    const mlpc_product_job *job = &jobs.product;
    const unsigned wanted = wanted_rows(job);
    if (wanted == 0) {
        return;
    }
    const bool is_gated = job->up.values != NULL;
    const size_t sharers = is_gated ? warps() / 2 : warps();
    const bool is_up = is_gated && warp() >= sharers;
    const mlpc_cuda_matrix matrix = is_up ? job->up : job->matrix;
    share own = {&matrix,
                 is_up ? job->up_in : job->in,
                 job->rows,
                 (warp() - (is_up ? sharers : 0)) * MLPC_PRODUCT_STEP,
                 sharers * MLPC_PRODUCT_STEP,
                 {{0}},
                 0,
                 false};
    multiply_share(&own);
    __syncthreads(); /* every warp has its sums out */
    EACH_IN_BLOCK(index, job->rows * MLPC_TILE) {
        const size_t row = index / MLPC_TILE;
        const size_t column = (size_t)blockIdx.x * MLPC_TILE + index % MLPC_TILE;
        if (column < job->matrix.columns && (wanted >> row & 1U) != 0) {
            job->out[row * job->matrix.columns + column] =
                finished(job, column, total_of(&job->matrix, job->in, index, 0, sharers),
                         is_gated ? total_of(&job->up, job->up_in, index, sharers, sharers) : 0);
        }
    }
}

MLPC_KERNEL(mlpc_kernel_finish_product) {
    const mlpc_product_job *job = &jobs.product;
    const size_t column = (size_t)blockIdx.y * blockDim.x + threadIdx.x;
    if (column < job->matrix.columns) {
        const size_t index = blockIdx.x * job->matrix.columns + column;
        job->out[index] = finished(job, column, job->out[index],
                                   job->up.values != NULL ? ((const float *)job->up_in)[index] : 0);
    }
}

MLPC_KERNEL(mlpc_kernel_find_floors) {
    const mlpc_floor_job *job = &jobs.floor;
    float highest = -INFINITY;
    EACH_BATCH_IN_BLOCK(first, job->columns) {
        float values[AHEAD];
        load_batch(values, job->values + blockIdx.x * job->columns, first, job->columns);
        EACH_TURN(turn) {
            highest = fmaxf(highest, values[turn]);
        }
    }
    float energy = 1;
    if (job->in != NULL) {
        energy = 0;
        EACH_IN_BLOCK(index, job->depth) {
            const float value = job->in[blockIdx.x * job->depth + index];
            energy += value * value;
        }
        energy = block_sum(energy);
    }
    highest = block_max(highest);
    if (threadIdx.x == 0) {
        job->floors[blockIdx.x] = highest - job->margins[blockIdx.x] * sqrtf(energy);
    }
}
