/* A residual sum and the norm after it, for the row that a block has. */
#ifndef MLPC_KERNELS_CUDA_DEVICE_NORM_CUH
#define MLPC_KERNELS_CUDA_DEVICE_NORM_CUH

#include "kernels/cuda/device/block.cuh"

typedef struct row_moments {
    float mean;
    float scale;
} row_moments;

HELPER float summed(const mlpc_rows_job *job, size_t index) {
    const size_t offset = blockIdx.x * job->width + index;
    return job->in[offset] + (job->update != NULL ? job->update[offset] : 0);
}

HELPER row_moments measure_row(const mlpc_rows_job *job) {
    row_moments row = {0, 0};
    if (job->norm.biases != NULL) {
        EACH_IN_BLOCK(index, job->width) {
            row.mean += summed(job, index);
        }
        row.mean = block_sum(row.mean) / (float)job->width;
    }
    float squares = 0;
    UNROLLED_BY_FOUR
    EACH_IN_BLOCK(index, job->width) {
        const float offset = summed(job, index) - row.mean;
        squares += offset * offset;
    }
    row.scale = inverse_rms(block_sum(squares), job->width, job->norm.epsilon);
    return row;
}

HELPER float normed(const mlpc_rows_job *job, row_moments row, float sum, size_t index) {
    return (sum - row.mean) * row.scale * job->norm.weights[index] +
           (job->norm.biases != NULL ? job->norm.biases[index] : 0);
}

HELPER void write_normed(const mlpc_rows_job *job, row_moments row) {
    EACH_IN_BLOCK(index, job->width) {
        const size_t offset = blockIdx.x * job->width + index;
        const float sum = summed(job, index);
        if (job->update != NULL) {
            job->in[offset] = sum;
        }
        job->out[offset] = normed(job, row, sum, index);
    }
}

#endif
