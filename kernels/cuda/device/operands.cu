/* What comes before a product: turning and rounding its inputs, and widening weights for cuBLAS. */
#include "kernels/cuda/device/low_bit.cuh"

enum { RADIX = 8 };

#define SMALLEST_ENCODED 1e-30F

/* The stages within a warp, where shared memory would have bank conflicts. */
HELPER void transform_near(float *values, unsigned size) {
    for (unsigned index = threadIdx.x; index - lane() < size; index += blockDim.x) {
        float value = index < size ? values[index] : 0;
        for (unsigned distance = 1; distance < MLPC_WARP && distance < size; distance *= 2) {
            const float other = __shfl_xor_sync(ALL_LANES, value, (int)distance);
            value = (lane() & distance) != 0 ? other - value : value + other;
        }
        if (index < size) {
            values[index] = value;
        }
    }
}

/* The stages among `ways` values that lie `distance` apart. */
HELPER void transform_far(float *values, size_t distance, unsigned ways) {
    float own[RADIX];
    UNROLLED
    for (unsigned way = 0; way < RADIX; way++) {
        own[way] = way < ways ? values[way * distance] : 0;
    }
    UNROLLED
    for (unsigned stage = 1; stage < RADIX; stage *= 2) {
        UNROLLED
        for (unsigned way = 0; way < RADIX; way++) {
            if ((way & stage) == 0 && stage < ways) {
                const float other = own[way | stage];
                own[way | stage] = own[way] - other;
                own[way] += other;
            }
        }
    }
    UNROLLED
    for (unsigned way = 0; way < RADIX; way++) {
        if (way < ways) {
            values[way * distance] = own[way];
        }
    }
}

/* Hadamard's transform, with the sums of the CPU's. It begins and ends with a barrier. */
HELPER void transform(float *values, unsigned size) {
    __syncthreads(); /* the row is whole */
    transform_near(values, size);
    for (unsigned distance = MLPC_WARP;; distance *= RADIX) {
        __syncthreads(); /* so are the stages so far */
        if (distance >= size) {
            return;
        }
        const unsigned ways = size / distance < RADIX ? size / distance : (unsigned)RADIX;
        for (unsigned item = threadIdx.x; item < size / ways; item += blockDim.x) {
            const unsigned low = item & (distance - 1);
            transform_far(values + ((item - low) * ways + low), distance, ways);
        }
    }
}

/* `out` may be `in`. */
HELPER void scale_row(float *out, const float *in, const float *factors, size_t count) {
    EACH_BATCH_IN_BLOCK(first, count) {
        float values[AHEAD];
        float scales[AHEAD];
        load_batch(values, in, first, count);
        load_batch(scales, factors, first, count);
        EACH_TURN(turn) {
            if (index_at(first, turn) < count) {
                out[index_at(first, turn)] = values[turn] * scales[turn];
            }
        }
    }
}

HELPER const float *turn_row(const mlpc_encode_job *job, const float *in) {
    const size_t depth = job->depth;
    float *row = job->spill != NULL ? job->spill + blockIdx.x * depth : shared_floats();
    unsigned size = 1;
    while ((size_t)2 * size <= depth) {
        size *= 2;
    }
    scale_row(row, in, job->factors, depth);
    transform(row, size);
    scale_row(row, row, job->factors + depth, depth);
    if (size < depth) {
        transform(row + depth - size, size);
    }
    return row;
}

/* As the CPU encodes a row for low-bit weights. */
HELPER void write_int8(const mlpc_encode_job *job, const float *row) {
    int8_t *out = (int8_t *)job->out + blockIdx.x * (job->stride + MLPC_ENCODED_TAIL);
    float largest = 0;
    EACH_IN_BLOCK(index, job->depth) {
        largest = fmaxf(largest, isnan(row[index]) ? INFINITY : fabsf(row[index]));
    }
    largest = block_max(largest);
    const bool encodes = isfinite(largest) && largest >= SMALLEST_ENCODED;
    EACH_IN_BLOCK(index, job->stride) {
        out[index] =
            (int8_t)(encodes && index < job->depth ? rintf(row[index] * (INT8_MAX / largest)) : 0);
    }
    if (threadIdx.x == 0) {
        *(float *)(out + job->stride) = isfinite(largest) ? largest / INT8_MAX : NAN;
    }
}

MLPC_KERNEL(mlpc_kernel_encode) {
    const mlpc_encode_job *job = &jobs.encode;
    if (job->skipped != NULL && job->skipped[blockIdx.x]) {
        return;
    }
    const float *row = job->in + blockIdx.x * job->depth;
    row = job->factors != NULL ? turn_row(job, row) : row;
    if (job->in_int8) {
        write_int8(job, row);
        return;
    }
    UNROLLED_BY_FOUR
    EACH_IN_BLOCK(index, job->stride) {
        ((uint16_t *)job->out)[blockIdx.x * job->stride + index] =
            round_to_bf16(index < job->depth ? row[index] : 0);
    }
}

HELPER void widen_bytes(uint16_t *out, uint32_t first, uint32_t second, float scale) {
    const uint4 run = {pack_bf16(byte_of(first, 0) * scale, byte_of(first, 1) * scale),
                       pack_bf16(byte_of(first, 2) * scale, byte_of(first, 3) * scale),
                       pack_bf16(byte_of(second, 0) * scale, byte_of(second, 1) * scale),
                       pack_bf16(byte_of(second, 2) * scale, byte_of(second, 3) * scale)};
    *(uint4 *)out = run;
}

/* A lane's part of a group, which counts from the job's first tile. */
HELPER void widen_low_bits(const mlpc_widen_job *job, unsigned group) {
    const mlpc_cuda_matrix *matrix = &job->matrix;
    const unsigned groups = (unsigned)(matrix->stride / MLPC_STEP_GROUP);
    const low_bit_run run = fetch_low_bits(matrix, job->first / MLPC_TILE * groups + group);
    UNROLLED
    for (unsigned upper = 0; upper < 2; upper++) {
        const size_t column = group / groups * MLPC_TILE + 8 * upper + lane() / 4;
        if (column < job->columns) {
            const float scale =
                ((const float *)matrix->scales)[job->first + column] * (float)run.steps[upper];
            uint16_t *out = job->out + column * matrix->stride +
                            (group % groups * MLPC_STEP_GROUP + lane() % 4 * 16);
            widen_bytes(out, quad_of(&run, upper), quad_of(&run, 2 + upper), scale);
            widen_bytes(out + 8, quad_of(&run, 4 + upper), quad_of(&run, 6 + upper), scale);
        }
    }
}

MLPC_KERNEL(mlpc_kernel_widen) {
    const mlpc_widen_job *job = &jobs.widen;
    const mlpc_cuda_matrix *matrix = &job->matrix;
    if (matrix->bits < 8) {
        const size_t groups =
            divided_up(job->columns, MLPC_TILE) * (matrix->stride / MLPC_STEP_GROUP);
        EACH_IN_GRID(index, groups * MLPC_WARP) {
            widen_low_bits(job, (unsigned)(index / MLPC_WARP));
        }
        return;
    }
    EACH_IN_GRID(index, job->columns * matrix->stride / 8) {
        const size_t offset = job->first * matrix->stride + 8 * index;
        const uint2 run = ((const uint2 *)matrix->values)[offset / 8];
        widen_bytes(job->out + 8 * index, run.x, run.y,
                    widen_bf16(((const uint16_t *)matrix->scales)[offset / MLPC_SCALE_GROUP]));
    }
}
