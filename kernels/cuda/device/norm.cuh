/* A residual sum and the norm after it, for the row that a block has. */
#ifndef MLPC_KERNELS_CUDA_DEVICE_NORM_CUH
#define MLPC_KERNELS_CUDA_DEVICE_NORM_CUH

#include "kernels/cuda/device/block.cuh"

typedef struct row_moments {
    float mean;
    float scale;
} row_moments;

/* These two have no branch, so that their loads can all be under way together. */

HELPER float summed(const mlpc_rows_job *job, size_t index) {
    const size_t offset = blockIdx.x * job->width + lesser(index, job->width - 1);
    const float update = (job->update != NULL ? job->update : job->in)[offset];
    return job->in[offset] + (job->update != NULL ? update : 0);
}

HELPER float normed(const mlpc_rows_job *job, row_moments row, float sum, size_t index) {
    const mlpc_cuda_norm *norm = &job->norm;
    const size_t column = lesser(index, job->width - 1);
    const float bias = (norm->biases != NULL ? norm->biases : norm->weights)[column];
    return (sum - row.mean) * row.scale * norm->weights[column] + (norm->biases != NULL ? bias : 0);
}

/* Of the row's values less `mean`, or of their squares. */
HELPER float sum_row(const mlpc_rows_job *job, float mean, bool squares) {
    float total = 0;
    EACH_BATCH_IN_BLOCK(first, job->width) {
        float offsets[AHEAD];
        EACH_TURN(turn) {
            offsets[turn] = summed(job, index_at(first, turn)) - mean;
        }
        EACH_TURN(turn) {
            const float offset = index_at(first, turn) < job->width ? offsets[turn] : 0;
            total += squares ? offset * offset : offset;
        }
    }
    return block_sum(total);
}

HELPER row_moments measure_row(const mlpc_rows_job *job) {
    row_moments row;
    row.mean = job->norm.biases != NULL ? sum_row(job, 0, false) / (float)job->width : 0;
    row.scale = inverse_rms(sum_row(job, row.mean, true), job->width, job->norm.epsilon);
    return row;
}

HELPER void write_normed(const mlpc_rows_job *job, row_moments row) {
    EACH_BATCH_IN_BLOCK(first, job->width) {
        float sums[AHEAD];
        float results[AHEAD];
        EACH_TURN(turn) {
            sums[turn] = summed(job, index_at(first, turn));
            results[turn] = normed(job, row, sums[turn], index_at(first, turn));
        }
        EACH_TURN(turn) {
            const size_t offset = blockIdx.x * job->width + index_at(first, turn);
            if (index_at(first, turn) < job->width && job->update != NULL) {
                job->in[offset] = sums[turn];
            }
            if (index_at(first, turn) < job->width) {
                job->out[offset] = results[turn];
            }
        }
    }
}

#endif
