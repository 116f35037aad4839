/* What goes around the two products of attention, when cuBLAS makes them. */
#include "kernels/cuda/device/heads.cuh"

typedef struct line_place {
    size_t row; /* in the span */
    size_t head;
} line_place;

HELPER line_place place_of_line(const mlpc_prompt_job *job) {
    const unsigned group = sharers(&job->shape);
    const unsigned rows = (unsigned)job->span.rows;
    const line_place place = {blockIdx.x / group % rows,
                              blockIdx.x / group / rows * group + blockIdx.x % group};
    return place;
}

MLPC_KERNEL(mlpc_kernel_narrow_queries) {
    const mlpc_prompt_job *job = &jobs.prompt;
    const size_t size = job->shape.size;
    const line_place at = place_of_line(job);
    const float *query =
        job->qkv + (job->span.first_row + at.row) * qkv_floats(&job->shape) + at.head * size;
    EACH_IN_BLOCK(index, job->stride) {
        job->queries[blockIdx.x * job->stride + index] =
            round_to_bf16(index < size ? query[index] : 0);
    }
}

MLPC_KERNEL(mlpc_kernel_narrow_state) {
    const mlpc_prompt_job *job = &jobs.prompt;
    const mlpc_cuda_heads *shape = &job->shape;
    const size_t token = job->first_key + blockIdx.x;
    const size_t size = token < job->span.position + job->span.rows ? shape->size : 0;
    EACH_OF_WARPS(head, 2 * shape->kv_heads) {
        const size_t first = token * token_values(shape) + head * size;
        uint16_t *out = job->state + (2 * shape->kv_heads * blockIdx.x + head) * job->stride;
        UNROLLED_BY_FOUR
        EACH_IN_WARP(index, job->stride) {
            out[index] = round_to_bf16(
                index < size ? state_value(job->span.state, shape->has_f16_state, first + index)
                             : 0);
        }
    }
}

/* Leaves exp(scale × (value - the largest)), and returns their sum. */
HELPER float exponentiate(float *values, size_t count, float scale) {
    float highest = -INFINITY;
    EACH_IN_BLOCK(index, count) {
        highest = fmaxf(highest, values[index]);
    }
    highest = block_max(highest);
    float total = 0;
    EACH_IN_BLOCK(index, count) {
        values[index] = expf((values[index] - highest) * scale);
        total += values[index];
    }
    return block_sum(total);
}

MLPC_KERNEL(mlpc_kernel_causal_softmax) {
    const mlpc_prompt_job *job = &jobs.prompt;
    const size_t position = job->span.position + place_of_line(job).row;
    const size_t first = first_seen(&job->shape, position) - job->first_key;
    const size_t end = position + 1 - job->first_key;
    float *scores = job->scores + blockIdx.x * job->keys;
    const float total =
        exponentiate(scores + first, end - first, 1 / sqrtf((float)job->shape.size));
    EACH_IN_BLOCK(key, job->keys) {
        job->shares[blockIdx.x * job->keys + key] =
            round_to_bf16(key >= first && key < end ? scores[key] / total : 0);
    }
}

MLPC_KERNEL(mlpc_kernel_place_heads) {
    const mlpc_prompt_job *job = &jobs.prompt;
    const size_t size = job->shape.size;
    const line_place at = place_of_line(job);
    float *out = job->out + ((job->span.first_row + at.row) * job->shape.heads + at.head) * size;
    EACH_IN_BLOCK(index, size) {
        out[index] = job->mixed[blockIdx.x * job->stride + index];
    }
}

MLPC_KERNEL(mlpc_kernel_softmax) {
    const mlpc_softmax_job *job = &jobs.softmax;
    float *values = job->values + blockIdx.x * job->width;
    const float total = exponentiate(values, job->width, (float)job->scale);
    EACH_IN_BLOCK(index, job->width) {
        values[index] /= total;
    }
}
