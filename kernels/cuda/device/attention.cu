/* Rotary positions and grouped-query attention. */
#include "kernels/cuda/device/block.cuh"

HELPER size_t row_offset(const mlpc_attention_job *job) {
    return blockIdx.x * (job->heads + 2 * job->kv_heads) * job->head_size;
}

MLPC_KERNEL(mlpc_kernel_rotate) {
    const mlpc_attention_job job = jobs.attention;
    const mlpc_cuda_norm norm = blockIdx.y < job.heads ? job.query_norm : job.key_norm;
    float *values = job.out + row_offset(&job) + blockIdx.y * job.head_size;
    if (norm.weights != NULL) {
        float squares = 0;
        EACH_IN_BLOCK(index, job.head_size) {
            squares += values[index] * values[index];
        }
        const float scale = inverse_rms(block_sum(squares), job.head_size, norm.epsilon);
        EACH_IN_BLOCK(index, job.head_size) {
            values[index] = values[index] * scale * norm.weights[index];
        }
        __syncthreads(); /* another thread normalised a pair's second value */
    }
    const size_t half = job.rotary_pairs;
    EACH_IN_BLOCK(index, half) {
        const float *rotation = job.rotations + 2 * half * blockIdx.x;
        const float first = values[index];
        const float second = values[half + index];
        values[index] = first * rotation[index] - second * rotation[half + index];
        values[half + index] = second * rotation[index] + first * rotation[half + index];
    }
}

MLPC_KERNEL(mlpc_kernel_remember) {
    const mlpc_attention_job job = jobs.attention;
    const mlpc_cuda_span span = job.spans[blockIdx.x];
    const size_t floats = 2 * job.kv_heads * job.head_size;
    const float *keys = job.qkv + row_offset(&job) + job.heads * job.head_size;
    EACH_IN_BLOCK(index, floats) {
        span.state[span.position * floats + index] = keys[index];
    }
}

/* The warps take runs of keys in turn, and each keeps a running softmax: its weighted values, its
 * highest score, and its sum of weights. A warp with no key adds exactly 0, so a launch may leave
 * such warps out without changing a bit. */
MLPC_KERNEL(mlpc_kernel_attend) {
    const mlpc_attention_job job = jobs.attention;
    const mlpc_cuda_span span = job.spans[blockIdx.x];
    const size_t size = job.head_size;
    const float *query = job.qkv + row_offset(&job) + blockIdx.y * size;
    const size_t first =
        job.window > 0 && span.position >= job.window ? span.position + 1 - job.window : 0;
    const float *keys =
        span.state + (first * 2 * job.kv_heads + blockIdx.y / (job.heads / job.kv_heads)) * size;
    float *mixed = shared_floats() + warp() * (size + 2);
    float highest = -INFINITY;
    float total = 0;
    EACH_IN_WARP(index, size) {
        mixed[index] = 0;
    }
    for (size_t token = (size_t)warp() * MLPC_KEY_RUN; first + token <= span.position;
         token += (token + 1) % MLPC_KEY_RUN != 0 ? 1 : 1 + (warps() - 1) * MLPC_KEY_RUN) {
        const float *key = keys + token * 2 * job.kv_heads * size;
        const float *value = key + job.kv_heads * size;
        float score = 0;
        UNROLLED_BY_FOUR
        EACH_IN_WARP(index, size) {
            score += query[index] * key[index];
        }
        score = warp_sum(score) / sqrtf((float)size);
        const float kept = expf(highest - fmaxf(highest, score));
        highest = fmaxf(highest, score);
        const float weight = expf(score - highest);
        total = total * kept + weight;
        UNROLLED_BY_FOUR
        EACH_IN_WARP(index, size) {
            mixed[index] = mixed[index] * kept + weight * value[index];
        }
    }
    if (lane() == 0) {
        mixed[size] = highest;
        mixed[size + 1] = total;
    }
    const float overall = block_max(highest);
    EACH_IN_BLOCK(index, size) {
        float sum = 0;
        float weights = 0;
        for (size_t other = 0; other < warps(); other++) {
            const float *theirs = shared_floats() + other * (size + 2);
            const float weight = expf(theirs[size] - overall);
            sum += weight * theirs[index];
            weights += weight * theirs[size + 1];
        }
        job.out[(blockIdx.x * job.heads + blockIdx.y) * size + index] = sum / weights;
    }
}

MLPC_KERNEL(mlpc_kernel_softmax) {
    const mlpc_softmax_job job = jobs.softmax;
    float *values = job.values + blockIdx.x * job.width;
    float highest = -INFINITY;
    EACH_IN_BLOCK(index, job.width) {
        highest = fmaxf(highest, values[index]);
    }
    highest = block_max(highest);
    float total = 0;
    EACH_IN_BLOCK(index, job.width) {
        values[index] = expf((values[index] - highest) * (float)job.scale);
        total += values[index];
    }
    total = block_sum(total);
    EACH_IN_BLOCK(index, job.width) {
        values[index] /= total;
    }
}
