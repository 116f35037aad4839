/* Copies, sums and norms. */
#include "kernels/cuda/device/norm.cuh"

MLPC_KERNEL(mlpc_kernel_copy) {
    const mlpc_copy_job job = jobs.copy;
    if (((uintptr_t)job.to | (uintptr_t)job.from | job.bytes) % sizeof(uint32_t) == 0) {
        EACH_IN_GRID(index, job.bytes / sizeof(uint32_t)) {
            ((uint32_t *)job.to)[index] =
                job.from != NULL ? ((const uint32_t *)job.from)[index] : 0;
        }
    } else {
        EACH_IN_GRID(index, job.bytes) {
            ((uint8_t *)job.to)[index] = job.from != NULL ? ((const uint8_t *)job.from)[index] : 0;
        }
    }
}

MLPC_KERNEL(mlpc_kernel_add) {
    EACH_IN_GRID(index, jobs.pair.count) {
        jobs.pair.out[index] += jobs.pair.in[index];
    }
}

MLPC_KERNEL(mlpc_kernel_scale) {
    EACH_IN_GRID(index, jobs.pair.count) {
        jobs.pair.out[index] *= jobs.pair.in[index];
    }
}

MLPC_KERNEL(mlpc_kernel_read) {
    const mlpc_pair_job job = jobs.pair;
    float sum = 0;
    UNROLLED_BY_FOUR
    EACH_IN_GRID(index, job.count / 4) {
        const quad values = ((const quad *)job.in)[index];
        sum += values.at[0] + values.at[1] + values.at[2] + values.at[3];
    }
    if (sum != 0) {
        *job.out = sum;
    }
}

MLPC_KERNEL(mlpc_kernel_normalise) {
    const mlpc_rows_job *job = &jobs.rows;
    if (job->skipped == NULL || !job->skipped[blockIdx.x]) {
        write_normed(job, measure_row(job));
    }
}

MLPC_KERNEL(mlpc_kernel_move) {
    const mlpc_move_job job = jobs.move;
    const size_t row = blockIdx.x;
    if (job.mask[row] != (job.wanted != 0)) {
        return;
    }
    float earlier = 0;
    EACH_IN_BLOCK(other, row) {
        earlier += job.mask[other] == job.mask[row] ? 1.0F : 0.0F;
    }
    const size_t place = (size_t)block_sum(earlier);
    EACH_IN_BLOCK(index, job.width) {
        job.to[(job.packs ? place : row) * job.width + index] =
            job.from[(job.packs ? row : place) * job.width + index];
    }
}
