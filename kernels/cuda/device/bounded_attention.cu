/* Bounded attention, token by token. The state and the log are laid out as kernels/bounded.h says.
 */
#include "kernels/cuda/device/heads.cuh"

enum { PANEL = 16, HEADER_WORDS = 3, RUN = MLPC_BLOCK_THREADS };

HELPER size_t key_index(size_t slot, size_t index, size_t size) {
    return (slot - slot % PANEL) * size + index * PANEL + slot % PANEL;
}

HELPER uint32_t *entry_of(const mlpc_bounded_job *job, const mlpc_cuda_bounded_head *head,
                          size_t token) {
    const size_t kv_heads = job->shape.kv_heads;
    return head->log + kv_heads + (token * kv_heads + blockIdx.y) * job->entry_words;
}

HELPER void move_value(void *state, bool is_f16, size_t index, uint32_t *word, bool restores) {
    if (restores) {
        put_state_value(state, is_f16, index, __uint_as_float(*word));
    } else {
        *word = __float_as_uint(state_value(state, is_f16, index));
    }
}

/* Between a slot and an entry of the log. A thread keeps to its indices. */
HELPER void move_pair(const mlpc_bounded_job *job, const mlpc_cuda_bounded_head *head, size_t slot,
                      uint32_t *entry, bool restores) {
    const size_t size = job->shape.size;
    const bool is_f16 = job->shape.has_f16_state;
    uint32_t *key = entry + HEADER_WORDS;
    EACH_IN_BLOCK(index, size) {
        move_value(head->keys, is_f16, key_index(slot, index, size), key + index, restores);
        move_value(head->values, is_f16, slot * size + index, key + size + index, restores);
    }
    if (threadIdx.x == 0 && restores) {
        head->priorities[slot] = __uint_as_float(entry[1]);
        head->positions[slot] = entry[2];
    } else if (threadIdx.x == 0) {
        entry[0] = (uint32_t)slot;
        entry[1] = __float_as_uint(head->priorities[slot]);
        entry[2] = head->positions[slot];
    }
}

HELPER size_t lowest_slot(const mlpc_bounded_job *job, const mlpc_cuda_bounded_head *head,
                          size_t position) {
    size_t found = job->first;
    float lowest = INFINITY;
    EACH_IN_BLOCK(index, head->slots - job->first) {
        const size_t slot = job->first + index;
        const float priority = head->priorities[slot];
        if (priority < lowest && head->positions[slot] + job->shape.window <= position) {
            lowest = priority;
            found = slot;
        }
    }
    return block_argmax(-lowest, found);
}

HELPER void admit(const mlpc_bounded_job *job, const mlpc_cuda_bounded_head *head, size_t token) {
    const mlpc_cuda_heads *shape = &job->shape;
    const size_t size = shape->size;
    const size_t position = head->position + token;
    const size_t row = head->first_row + token;
    const size_t slot = position < head->slots ? position : lowest_slot(job, head, position);
    if (head->log != NULL) {
        move_pair(job, head, slot, entry_of(job, head, token), false);
    }
    const float *key = job->qkv + row * qkv_floats(shape) + (shape->heads + blockIdx.y) * size;
    const float *error = job->errors + row * job->error_stride + blockIdx.y * size;
    float squares = 0;
    EACH_IN_BLOCK(index, size) {
        put_state_value(head->keys, shape->has_f16_state, key_index(slot, index, size), key[index]);
        put_state_value(head->values, shape->has_f16_state, slot * size + index,
                        key[shape->kv_heads * size + index]);
        squares += error[index] * error[index];
    }
    squares = block_sum(squares);
    if (threadIdx.x == 0) {
        head->priorities[slot] =
            job->controls[row * (shape->heads + shape->kv_heads) + shape->heads + blockIdx.y] +
            logf(squares + (float)job->least_error);
        head->positions[slot] = (uint32_t)position;
    }
}

/* Query heads that read the pairs together. The arrays in shared memory have an item for each. */
typedef struct tile {
    float *queries; /* these two are [size] */
    float *mixed;
    float *weights; /* [RUN] */
    float highest[MLPC_HEAD_TILE];
    float totals[MLPC_HEAD_TILE];
} tile;

/* A thread scores one key, and then sums one column of the values. */
HELPER void add_run(const mlpc_cuda_heads *shape, const mlpc_cuda_bounded_head *head, tile *own,
                    size_t first, size_t count) {
    const size_t size = shape->size;
    const size_t slot = first + lesser(threadIdx.x, count - 1);
    float scores[MLPC_HEAD_TILE] = {0};
    float kept[MLPC_HEAD_TILE];
    UNROLLED_BY_FOUR
    for (size_t index = 0; index < size; index++) {
        const float key =
            state_value(head->keys, shape->has_f16_state, key_index(slot, index, size));
        UNROLLED
        for (size_t member = 0; member < MLPC_HEAD_TILE; member++) {
            scores[member] = fmaf(own->queries[member * size + index], key, scores[member]);
        }
    }
    UNROLLED
    for (size_t member = 0; member < MLPC_HEAD_TILE; member++) {
        const float highest = fmaxf(own->highest[member], block_max(scores[member]));
        const float weight = threadIdx.x < count ? expf(scores[member] - highest) : 0;
        own->weights[member * RUN + threadIdx.x] = weight;
        kept[member] = expf(own->highest[member] - highest);
        own->totals[member] = own->totals[member] * kept[member] + block_sum(weight);
        own->highest[member] = highest;
    }
    EACH_IN_BLOCK(index, size) {
        float sums[MLPC_HEAD_TILE] = {0};
        UNROLLED_BY_FOUR
        for (size_t pair = 0; pair < count; pair++) {
            const float value =
                state_value(head->values, shape->has_f16_state, (first + pair) * size + index);
            UNROLLED
            for (size_t member = 0; member < MLPC_HEAD_TILE; member++) {
                sums[member] = fmaf(own->weights[member * RUN + pair], value, sums[member]);
            }
        }
        UNROLLED
        for (size_t member = 0; member < MLPC_HEAD_TILE; member++) {
            float *mixed = own->mixed + member * size + index;
            *mixed = *mixed * kept[member] + sums[member];
        }
    }
}

/* For the query heads from `first` on, which end before `end`. */
HELPER void attend_tile(const mlpc_bounded_job *job, const mlpc_cuda_bounded_head *head,
                        size_t token, size_t first, size_t end) {
    const mlpc_cuda_heads *shape = &job->shape;
    const size_t size = shape->size;
    const size_t row = head->first_row + token;
    const size_t length = head->position + token + 1;
    const size_t seen = lesser(length, head->slots);
    tile own;
    own.queries = shared_floats();
    own.mixed = own.queries + MLPC_HEAD_TILE * size;
    own.weights = own.mixed + MLPC_HEAD_TILE * size;
    UNROLLED
    for (size_t member = 0; member < MLPC_HEAD_TILE; member++) {
        const float *query =
            job->qkv + row * qkv_floats(shape) + lesser(first + member, end - 1) * size;
        EACH_IN_BLOCK(index, size) {
            own.queries[member * size + index] = query[index] / sqrtf((float)size);
            own.mixed[member * size + index] = 0;
        }
        own.highest[member] = -INFINITY;
        own.totals[member] = 0;
    }
    __syncthreads(); /* the queries are whole, and so is the new slot */
    for (size_t done = 0; done < seen; done += RUN) {
        add_run(shape, head, &own, done, lesser(RUN, seen - done));
    }
    const float *recalled = job->recalled + (row * shape->kv_heads + blockIdx.y) * size;
    const float *logits = job->controls + row * (shape->heads + shape->kv_heads);
    UNROLLED
    for (size_t member = 0; member < MLPC_HEAD_TILE; member++) {
        const size_t query = lesser(first + member, end - 1);
        const float gate = (float)(length - seen) / (float)length * sigmoid(logits[query]);
        EACH_IN_BLOCK(index, size) {
            const float exact = own.mixed[member * size + index] / own.totals[member];
            job->out[(row * shape->heads + query) * size + index] =
                exact + gate * (recalled[index] - exact);
        }
    }
}

MLPC_BLOCK_KERNEL(mlpc_kernel_attend_bounded) {
    const mlpc_bounded_job *job = &jobs.bounded;
    const mlpc_cuda_bounded_head *head = &job->items[blockIdx.x * job->shape.kv_heads + blockIdx.y];
    const size_t group = sharers(&job->shape);
    const size_t end = ((size_t)blockIdx.y + 1) * group;
    for (size_t token = 0; token < head->rows; token++) {
        admit(job, head, token);
        for (size_t first = end - group; first < end; first += MLPC_HEAD_TILE) {
            attend_tile(job, head, token, first, end);
        }
    }
    if (head->log != NULL && threadIdx.x == 0) {
        head->log[blockIdx.y] = (uint32_t)head->rows;
    }
}

MLPC_KERNEL(mlpc_kernel_restore_pairs) {
    const mlpc_bounded_job *job = &jobs.bounded;
    const mlpc_cuda_bounded_head *head = &job->items[blockIdx.y];
    /* One thread reads the count, since it goes on to change it. */
    const size_t logged = (size_t)block_max(threadIdx.x == 0 ? (float)head->log[blockIdx.y] : 0);
    for (size_t token = logged; token-- > head->rows;) {
        uint32_t *entry = entry_of(job, head, token);
        move_pair(job, head, entry[0], entry, true);
    }
    if (threadIdx.x == 0) {
        head->log[blockIdx.y] = (uint32_t)head->rows;
    }
}
