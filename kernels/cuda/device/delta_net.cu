/* Gated DeltaNet, one token after another. A state is laid out as on the CPU. */
#include "kernels/cuda/device/block.cuh"

MLPC_KERNEL(mlpc_kernel_convolve) {
    const mlpc_delta_job job = jobs.delta;
    const mlpc_cuda_span span = job.spans[blockIdx.x];
    const size_t channel = (size_t)blockIdx.y * blockDim.x + threadIdx.x;
    if (channel >= job.channels) {
        return;
    }
    float *past = span.state + job.key_size * job.value_heads * job.value_size + channel;
    size_t slot = span.position % job.taps;
    for (size_t row = span.first_row; row < span.first_row + span.rows; row++) {
        past[slot * job.channels] = job.in[row * job.row_size + channel];
        slot = slot + 1 < job.taps ? slot + 1 : 0;
        float sum = 0;
        for (size_t tap = 0; tap < job.taps; tap++) {
            const size_t oldest_first = slot + tap < job.taps ? slot + tap : slot + tap - job.taps;
            sum += job.filters[tap * job.channels + channel] * past[oldest_first * job.channels];
        }
        job.convolved[row * job.channels + channel] = sum * sigmoid(sum);
    }
}

HELPER void set_length(float *out, const float *in, float length, size_t count) {
    float squares = 0;
    EACH_IN_BLOCK(index, count) {
        squares += in[index] * in[index];
    }
    const float scale = length / sqrtf(block_sum(squares) + 1e-6F);
    EACH_IN_BLOCK(index, count) {
        out[index] = in[index] * scale;
    }
}

HELPER float softplus(float x) {
    return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

/* A thread owns one column of a head's state, in every `slices`th row from its `slice` on. */
typedef struct share {
    float *state;
    size_t column;
    size_t slice;
    size_t slices;
    size_t end; /* of its rows; 0 for a thread that is left over */
} share;

/* Sums over the threads that own one column. `partial` has a float for each thread. */
HELPER float column_sum(float *partial, const share *own, size_t size, float value) {
    partial[threadIdx.x] = value;
    __syncthreads();
    float sum = 0;
    for (size_t slice = 0; slice < own->slices; slice++) {
        sum += partial[slice * size + own->column];
    }
    return sum;
}

/* As mlpc_delta_step, for the thread's column. */
HELPER float step_column(const mlpc_delta_job *job, const share *own, float value, float decay,
                         float rate) {
    const size_t size = job->value_size;
    const float *query = shared_floats();
    const float *key = query + job->key_size;
    float *partial = shared_floats() + 2 * job->key_size;
    float recalled = 0;
    UNROLLED_BY_FOUR
    for (size_t row = own->slice; row < own->end; row += own->slices) {
        recalled += key[row] * own->state[row * size];
    }
    const float change = rate * (value - decay * column_sum(partial, own, size, recalled));
    float sum = 0;
    UNROLLED_BY_FOUR
    for (size_t row = own->slice; row < own->end; row += own->slices) {
        const float next = decay * own->state[row * size] + key[row] * change;
        own->state[row * size] = next;
        sum += query[row] * next;
    }
    return column_sum(partial + blockDim.x, own, size, sum);
}

MLPC_KERNEL(mlpc_kernel_recur) {
    const mlpc_delta_job job = jobs.delta;
    const mlpc_cuda_span span = job.spans[blockIdx.x];
    const size_t head = blockIdx.y;
    const size_t size = job.value_size;
    const size_t keys = job.key_heads * job.key_size;
    const size_t key_offset = head / (job.value_heads / job.key_heads) * job.key_size;
    share own;
    own.column = threadIdx.x % size;
    own.slice = threadIdx.x / size;
    own.slices = blockDim.x / size;
    own.end = own.slice < own.slices ? job.key_size : 0;
    own.state = span.state + head * job.key_size * size + own.column;
    for (size_t row = span.first_row; row < span.first_row + span.rows; row++) {
        const float *channels = job.convolved + row * job.channels;
        const float *gates = job.in + row * job.row_size + job.channels;
        const float *logits = gates + job.value_heads * size + head;
        const float step = softplus(logits[job.value_heads] + job.step_biases[head]);
        set_length(shared_floats(), channels + key_offset, 1 / sqrtf((float)job.key_size),
                   job.key_size);
        set_length(shared_floats() + job.key_size, channels + keys + key_offset, 1, job.key_size);
        __syncthreads(); /* the key is whole */
        const float result =
            step_column(&job, &own, channels[2 * keys + head * size + own.column],
                        expf(-expf(job.log_decays[head]) * step), sigmoid(logits[0]));
        const float scale =
            inverse_rms(block_sum(own.slice == 0 ? result * result : 0), size, job.norm.epsilon);
        if (own.slice == 0) {
            const float gate = gates[head * size + own.column];
            job.out[(row * job.value_heads + head) * size + own.column] =
                gate * sigmoid(gate) * (result * scale * job.norm.weights[own.column]);
        }
    }
}
