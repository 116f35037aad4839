/* The steps of fitting that cuBLAS and cuSOLVER do not have. */
#include <float.h>

#include "kernels/cuda/device/block.cuh"

MLPC_KERNEL(mlpc_kernel_gather) {
    const mlpc_gather_job job = jobs.gather;
    const uint32_t pick = job.picks != NULL ? job.picks[blockIdx.x] : blockIdx.x;
    EACH_IN_BLOCK(index, job.width) {
        const float value =
            pick != UINT32_MAX ? widen_bf16(job.values[pick * job.width + index]) : 0;
        job.out[blockIdx.x * job.width + index] =
            value - (job.offset != NULL ? job.offset[index] : 0);
    }
}

MLPC_KERNEL(mlpc_kernel_centre) {
    const mlpc_batch_job job = jobs.batch;
    const size_t column = (size_t)blockIdx.y * blockDim.x + threadIdx.x;
    if (column >= job.columns) {
        return;
    }
    float *values = job.values + blockIdx.x * job.rows * job.columns + column;
    const float *weights = job.in + blockIdx.x * job.rows;
    double sum = 0;
    double total = 0;
    UNROLLED_BY_FOUR
    for (size_t row = 0; row < job.rows; row++) {
        sum += (double)weights[row] * values[row * job.columns];
        total += weights[row];
    }
    const float mean = (float)(sum / total);
    job.results[blockIdx.x * job.columns + column] = mean;
    for (size_t row = 0; row < job.rows; row++) {
        values[row * job.columns] =
            (values[row * job.columns] - mean) * (sqrtf(weights[row]) / (float)job.unit);
    }
}

HELPER float *row_of(const mlpc_batch_job *job) {
    return job->values + blockIdx.x * job->columns;
}

MLPC_KERNEL(mlpc_kernel_divide_by_roots) {
    const mlpc_batch_job job = jobs.batch;
    const float energy = job.in[blockIdx.x];
    EACH_IN_BLOCK(index, job.columns) {
        row_of(&job)[index] *= energy > 0 ? 1 / sqrtf(energy) : 0;
    }
}

MLPC_KERNEL(mlpc_kernel_quantise) {
    const mlpc_batch_job job = jobs.batch;
    float *values = row_of(&job);
    float largest = 0;
    EACH_IN_BLOCK(index, job.columns) {
        largest = fmaxf(largest, fabsf(values[index]));
    }
    const float scale = block_max(largest) / INT8_MAX;
    const float inverse = scale >= FLT_MIN ? 1 / scale : 0;
    EACH_IN_BLOCK(index, job.columns) {
        const int8_t rounded = (int8_t)roundf(values[index] * inverse);
        job.integers[blockIdx.x * job.columns + index] = rounded;
        values[index] = (float)rounded * scale;
    }
    if (threadIdx.x == 0) {
        job.results[blockIdx.x] = scale;
    }
}

MLPC_KERNEL(mlpc_kernel_choose) {
    const mlpc_batch_job job = jobs.batch;
    float best = -INFINITY;
    size_t chosen = 0;
    EACH_IN_BLOCK(index, job.columns) {
        const float score = row_of(&job)[index] - 0.5F * job.in[index];
        chosen = score > best ? index : chosen;
        best = fmaxf(best, score);
    }
    chosen = block_argmax(best, chosen);
    if (threadIdx.x == 0) {
        job.chosen[blockIdx.x] = (uint32_t)chosen;
    }
}

MLPC_KERNEL(mlpc_kernel_add_ridge) {
    const mlpc_batch_job job = jobs.batch;
    const size_t diagonal = blockIdx.x % job.rows;
    EACH_IN_BLOCK(index, job.columns) {
        row_of(&job)[index] = job.in[blockIdx.x * job.columns + index] +
                              (index == diagonal ? job.ridges[blockIdx.x / job.rows] : 0);
    }
}

/* Of square matrices, the last row first. */
MLPC_KERNEL(mlpc_kernel_take_last_rows) {
    const mlpc_batch_job job = jobs.batch;
    const size_t source = (blockIdx.x / job.rows + 1) * job.columns - 1 - blockIdx.x % job.rows;
    EACH_IN_BLOCK(index, job.columns) {
        row_of(&job)[index] = job.in[source * job.columns + index];
    }
}
