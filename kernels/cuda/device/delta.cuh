/* What both forms of Gated DeltaNet share. A state is laid out as on the CPU. */
#ifndef MLPC_KERNELS_CUDA_DEVICE_DELTA_CUH
#define MLPC_KERNELS_CUDA_DEVICE_DELTA_CUH

#include "kernels/cuda/device/block.cuh"

/* A warp writes a token's query or key at its length, padded with zeros to key_stride. */
HELPER void write_unit(float *out, const mlpc_delta_job *job, size_t row, size_t head,
                       bool is_key) {
    const size_t size = job->key_size;
    const size_t key_head =
        (unsigned)head / ((unsigned)job->value_heads / (unsigned)job->key_heads);
    const float *in =
        job->convolved + row * job->channels + ((is_key ? job->key_heads : 0) + key_head) * size;
    float squares = 0;
    EACH_IN_WARP(index, size) {
        squares += in[index] * in[index];
    }
    const float scale = (is_key ? 1 : 1 / sqrtf((float)size)) / sqrtf(warp_sum(squares) + 1e-6F);
    EACH_IN_WARP(index, job->key_stride) {
        out[index] = index < size ? in[index] * scale : 0;
    }
}

/* Their errors of recall take their place. */
HELPER float *values_of(const mlpc_delta_job *job, size_t row, size_t head) {
    return job->convolved + row * job->channels + 2 * job->key_heads * job->key_size +
           head * job->value_size;
}

HELPER const float *logits_of(const mlpc_delta_job *job, size_t row, size_t head) {
    return job->in + (row + 1) * job->row_size - 2 * job->value_heads + head;
}

HELPER float rate_of(const mlpc_delta_job *job, size_t row, size_t head) {
    return sigmoid(*logits_of(job, row, head));
}

HELPER float log_decay_of(const mlpc_delta_job *job, size_t row, size_t head) {
    const float x = logits_of(job, row, head)[job->value_heads] + job->step_biases[head];
    return -expf(job->log_decays[head]) * (fmaxf(x, 0) + log1pf(expf(-fabsf(x))));
}

HELPER float *results_of(const mlpc_delta_job *job, size_t row, size_t head) {
    return job->out + (row * job->value_heads + head) * job->value_size;
}

/* Normalises and gates a span's results in place, with a warp for each row. */
HELPER void gate_results(const mlpc_delta_job *job, const mlpc_cuda_span *span, size_t head) {
    const size_t size = job->value_size;
    EACH_OF_WARPS(token, span->rows) {
        const size_t row = span->first_row + token;
        const float *gates = job->in + row * job->row_size + job->channels + head * size;
        float *results = results_of(job, row, head);
        float squares = 0;
        EACH_IN_WARP(index, size) {
            squares += results[index] * results[index];
        }
        const float scale = inverse_rms(warp_sum(squares), size, job->norm.epsilon);
        EACH_IN_WARP(index, size) {
            results[index] = gates[index] * sigmoid(gates[index]) *
                             (results[index] * scale * job->norm.weights[index]);
        }
    }
}

#endif
