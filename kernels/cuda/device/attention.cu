/* Rotary positions, and grouped-query attention for decoding.
 *
 * A row's keys are split among blocks, run by run in turn, and the block that ends last merges
 * their softmaxes. The split goes by the row's position alone, so its batch does not change a bit.
 */
#include "kernels/cuda/device/heads.cuh"

enum { KEY_THREADS = MLPC_BLOCK_THREADS / MLPC_KEY_RUN, HIGHEST = 0, TOTAL = 1 };

MLPC_KERNEL(mlpc_kernel_rotate) {
    const mlpc_rotate_job *job = &jobs.rotate;
    const size_t size = job->shape.size;
    const mlpc_cuda_norm norm = blockIdx.y < job->shape.heads ? job->query_norm : job->key_norm;
    float *values = job->qkv + blockIdx.x * qkv_floats(&job->shape) + blockIdx.y * size;
    if (norm.weights != NULL) {
        float squares = 0;
        EACH_IN_BLOCK(index, size) {
            squares += values[index] * values[index];
        }
        const float scale = inverse_rms(block_sum(squares), size, norm.epsilon);
        EACH_IN_BLOCK(index, size) {
            values[index] = values[index] * scale * norm.weights[index];
        }
        __syncthreads(); /* another thread normalised a pair's second value */
    }
    const size_t half = job->rotary_pairs;
    EACH_IN_BLOCK(index, half) {
        const float *rotation = job->rotations + 2 * half * blockIdx.x;
        const float first = values[index];
        const float second = values[half + index];
        values[index] = first * rotation[index] - second * rotation[half + index];
        values[half + index] = second * rotation[index] + first * rotation[half + index];
    }
}

MLPC_KERNEL(mlpc_kernel_remember) {
    const mlpc_attention_job *job = &jobs.attention;
    const mlpc_cuda_heads *shape = &job->shape;
    const mlpc_cuda_span span = job->spans[blockIdx.x];
    const size_t count = token_values(shape);
    const float *keys = job->qkv + span.first_row * qkv_floats(shape) + shape->heads * shape->size;
    EACH_IN_BLOCK(index, count) {
        put_state_value(span.state, shape->has_f16_state, span.position * count + index,
                        keys[index]);
    }
}

/* A block's work. The arrays are in shared memory, with an item for each head of its tile. */
typedef struct task {
    const mlpc_cuda_heads *shape;
    const void *state;
    size_t keys; /* where the first lies in the state */
    size_t key_count;
    size_t stride;
    float *queries; /* these two are [stride] */
    float *mixed;
    float *scores;  /* [MLPC_KEY_RUN] */
    float *softmax; /* [2] */
    float *kept;    /* the share of `mixed` that the latest run leaves */
} task;

/* Whole quads of either type, or a head of any size. */
typedef enum key_form { WHOLE_F32, WHOLE_F16, RAGGED } key_form;

/* A quad of the head that begins at `head`, with zeros past its end. */
HELPER quad state_quad(const task *own, key_form form, size_t head, size_t first) {
    if (form == WHOLE_F32) {
        return *(const quad *)((const float *)own->state + head + first);
    }
    if (form == WHOLE_F16) {
        const uint2 run = *(const uint2 *)((const uint16_t *)own->state + head + first);
        const quad whole = {{widen_f16((uint16_t)run.x), widen_f16((uint16_t)(run.x >> 16)),
                             widen_f16((uint16_t)run.y), widen_f16((uint16_t)(run.y >> 16))}};
        return whole;
    }
    quad result;
    UNROLLED
    for (unsigned index = 0; index < 4; index++) {
        result.at[index] =
            first + index < own->shape->size
                ? state_value(own->state, own->shape->has_f16_state, head + first + index)
                : 0;
    }
    return result;
}

/* `form` is a constant at each call, so that no branch comes between the loads. */
HELPER void add_scores(float *sums, const task *own, key_form form, size_t head, size_t quads) {
    for (size_t done = threadIdx.x % KEY_THREADS; done < quads;
         done += (size_t)AHEAD * KEY_THREADS) {
        quad values[AHEAD];
        EACH_TURN(turn) {
            values[turn] = state_quad(own, form, head,
                                      4 * lesser(done + (size_t)turn * KEY_THREADS, quads - 1));
        }
        EACH_TURN(turn) {
            const size_t index = done + (size_t)turn * KEY_THREADS;
            UNROLLED
            for (size_t tiled = 0; tiled < MLPC_HEAD_TILE; tiled++) {
                const quad *query = (const quad *)(own->queries + tiled * own->stride);
                const float sum =
                    add_dot(sums[tiled], values[turn], query[lesser(index, quads - 1)]);
                sums[tiled] = index < quads ? sum : sums[tiled];
            }
        }
    }
}

HELPER void score_run(const task *own, size_t first) {
    const size_t key = threadIdx.x / KEY_THREADS;
    const size_t head = own->keys + (first + key) * token_values(own->shape);
    const size_t quads = first + key < own->key_count ? own->stride / 4 : 0;
    float sums[MLPC_HEAD_TILE] = {0};
    if (own->shape->size % 4 != 0) {
        add_scores(sums, own, RAGGED, head, quads);
    } else if (own->shape->has_f16_state) {
        add_scores(sums, own, WHOLE_F16, head, quads);
    } else {
        add_scores(sums, own, WHOLE_F32, head, quads);
    }
    UNROLLED
    for (size_t tiled = 0; tiled < MLPC_HEAD_TILE; tiled++) {
        UNROLLED
        for (int distance = 1; distance < KEY_THREADS; distance *= 2) {
            sums[tiled] += __shfl_xor_sync(ALL_LANES, sums[tiled], distance);
        }
        if (threadIdx.x % KEY_THREADS == 0) {
            own->scores[tiled * MLPC_KEY_RUN + key] = quads > 0 ? sums[tiled] : -INFINITY;
        }
    }
}

/* A warp turns one head's scores into weights. */
HELPER void weigh_run(const task *own) {
    float *scores = own->scores + (size_t)warp() * MLPC_KEY_RUN + lane();
    float *softmax = own->softmax + (size_t)2 * warp();
    const float before = softmax[HIGHEST];
    const float highest = fmaxf(before, warp_max(fmaxf(scores[0], scores[MLPC_WARP])));
    scores[0] = expf(scores[0] - highest);
    scores[MLPC_WARP] = expf(scores[MLPC_WARP] - highest);
    const float total = warp_sum(scores[0] + scores[MLPC_WARP]);
    if (lane() == 0) {
        own->kept[warp()] = expf(before - highest);
        softmax[HIGHEST] = highest;
        softmax[TOTAL] = softmax[TOTAL] * own->kept[warp()] + total;
    }
}

HELPER void mix_run(const task *own, size_t first, bool is_f16) {
    const size_t size = own->shape->size;
    const size_t step = token_values(own->shape);
    const size_t values = own->keys + first * step + step / 2;
    const unsigned count = (unsigned)lesser(own->key_count - first, MLPC_KEY_RUN);
    EACH_IN_BLOCK(column, size) {
        float sums[MLPC_HEAD_TILE] = {0};
        UNROLLED_BY_SIXTEEN
        for (unsigned key = 0; key < count; key++) {
            const float value = state_value(own->state, is_f16, values + key * step + column);
            UNROLLED
            for (size_t tiled = 0; tiled < MLPC_HEAD_TILE; tiled++) {
                sums[tiled] = fmaf(own->scores[tiled * MLPC_KEY_RUN + key], value, sums[tiled]);
            }
        }
        UNROLLED
        for (size_t tiled = 0; tiled < MLPC_HEAD_TILE; tiled++) {
            float *mixed = own->mixed + tiled * own->stride + column;
            *mixed = *mixed * own->kept[tiled] + sums[tiled];
        }
    }
}

HELPER void attend_split(const task *own, size_t split, size_t splits) {
    for (size_t first = split * MLPC_KEY_RUN; first < own->key_count;
         first += splits * MLPC_KEY_RUN) {
        __syncthreads(); /* the queries are whole, and the last run's weights are used */
        score_run(own, first);
        __syncthreads(); /* the scores are whole */
        if (warp() < MLPC_HEAD_TILE) {
            weigh_run(own);
        }
        __syncthreads(); /* so are the weights */
        if (own->shape->has_f16_state) {
            mix_run(own, first, true);
        } else {
            mix_run(own, first, false);
        }
    }
}

/* Each head's values are followed by its softmax. */
HELPER void write_partial(const task *own, float *partial) {
    const size_t size = own->shape->size;
    for (size_t tiled = 0; tiled < MLPC_HEAD_TILE; tiled++) {
        EACH_IN_BLOCK(column, size + 2) {
            partial[tiled * (size + 2) + column] = column < size
                                                       ? own->mixed[tiled * own->stride + column]
                                                       : own->softmax[2 * tiled + column - size];
        }
    }
}

HELPER void merge_splits(const task *own, const float *partials, unsigned splits) {
    const size_t size = own->shape->size;
    const size_t step = MLPC_HEAD_TILE * (size + 2);
    if (warp() < MLPC_HEAD_TILE) {
        const float *softmaxes = partials + warp() * (size + 2) + size;
        float highest = -INFINITY;
        float total = 0;
        EACH_IN_WARP(split, splits) {
            highest = fmaxf(highest, softmaxes[split * step + HIGHEST]);
        }
        highest = warp_max(highest);
        EACH_IN_WARP(split, splits) {
            const float weight = expf(softmaxes[split * step + HIGHEST] - highest);
            own->scores[(size_t)warp() * MLPC_KEY_RUN + split] = weight;
            total += weight * softmaxes[split * step + TOTAL];
        }
        total = warp_sum(total);
        if (lane() == 0) {
            own->softmax[2 * warp() + TOTAL] = total;
        }
    }
    __syncthreads(); /* the splits' weights are whole */
    for (size_t tiled = 0; tiled < MLPC_HEAD_TILE; tiled++) {
        EACH_IN_BLOCK(column, size) {
            float sum = 0;
            UNROLLED_BY_SIXTEEN
            for (unsigned split = 0; split < splits; split++) {
                sum = fmaf(own->scores[tiled * MLPC_KEY_RUN + split],
                           partials[split * step + tiled * (size + 2) + column], sum);
            }
            own->mixed[tiled * own->stride + column] = sum;
        }
    }
}

/* Of `count` heads from `queries` on. The tile's other heads get zeros. */
HELPER void begin_task(task *own, const float *queries, size_t count) {
    const size_t size = own->shape->size;
    own->stride = 4 * divided_up(size, 4);
    own->queries = shared_floats();
    own->mixed = own->queries + MLPC_HEAD_TILE * own->stride;
    own->scores = own->mixed + MLPC_HEAD_TILE * own->stride;
    own->softmax = own->scores + (size_t)MLPC_HEAD_TILE * MLPC_KEY_RUN;
    own->kept = own->softmax + (size_t)2 * MLPC_HEAD_TILE;
    for (size_t tiled = 0; tiled < MLPC_HEAD_TILE; tiled++) {
        EACH_IN_BLOCK(column, own->stride) {
            own->queries[tiled * own->stride + column] =
                tiled < count && column < size ? queries[tiled * size + column] / sqrtf((float)size)
                                               : 0;
            own->mixed[tiled * own->stride + column] = 0;
        }
    }
    if (threadIdx.x < 2 * MLPC_HEAD_TILE) {
        own->softmax[threadIdx.x] = threadIdx.x % 2 == HIGHEST ? -INFINITY : 0;
    }
}

MLPC_BLOCK_KERNEL(mlpc_kernel_attend) {
    const mlpc_attention_job *job = &jobs.attention;
    const mlpc_cuda_heads *shape = &job->shape;
    const mlpc_cuda_span span = job->spans[blockIdx.x];
    const unsigned tiles = gridDim.y / (unsigned)job->splits;
    const unsigned split = blockIdx.y / tiles;
    const unsigned tile = blockIdx.y % tiles;
    const unsigned kv_head = tile % (unsigned)shape->kv_heads;
    const unsigned first_sharer = tile / (unsigned)shape->kv_heads * MLPC_HEAD_TILE;
    const size_t heads = lesser(sharers(shape) - first_sharer, MLPC_HEAD_TILE);
    const size_t offset = (kv_head * sharers(shape) + first_sharer) * shape->size;
    const size_t first = first_seen(shape, span.position);
    task own;
    own.shape = shape;
    own.state = span.state;
    own.keys = first * token_values(shape) + kv_head * shape->size;
    own.key_count = span.position + 1 - first;
    const size_t splits = lesser(job->splits, divided_up(own.key_count, MLPC_KEY_RUN));
    if (split >= splits) {
        return;
    }
    begin_task(&own, job->qkv + span.first_row * qkv_floats(shape) + offset, heads);
    attend_split(&own, split, splits);
    if (splits > 1) {
        const size_t place = (size_t)blockIdx.x * tiles + tile;
        const size_t floats = MLPC_HEAD_TILE * (shape->size + 2);
        float *partials = job->partials + place * job->splits * floats;
        write_partial(&own, partials + split * floats);
        if (!arrives_last(job->arrivals + place, splits)) {
            return;
        }
        merge_splits(&own, partials, (unsigned)splits);
    }
    float *out = job->out + span.first_row * shape->heads * shape->size + offset;
    for (size_t tiled = 0; tiled < heads; tiled++) {
        EACH_IN_BLOCK(column, shape->size) {
            out[tiled * shape->size + column] =
                own.mixed[tiled * own.stride + column] / own.softmax[2 * tiled + TOTAL];
        }
    }
}
