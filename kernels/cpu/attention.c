/* Causal grouped-query attention on the CPU, as two matrix products around a softmax.
 *
 * A sequence's state holds, for each key-value head, its keys as panels of 16 positions and then
 * its values as rows, in F32 or F16. Both are thereby operands of a product as they lie.
 *
 * Keys are taken in chunks at fixed positions, whose results are then merged. So threads can share
 * one head's keys, as in flash decoding, and a row's result is the same whether or not they do.
 *
 * Under a sliding window the state still holds every token, so that it can be cut back to any. */
#include "kernels/cpu/attention.h"

#include <math.h>

#include "base/size.h"

enum {
    KEY_CHUNK = 256,
    /* With fewer heads and blocks than this for each thread, their chunks are shared out. */
    EVEN_SHARE = 4,
};

static size_t value_bytes(const mlpc_attention_shape *shape) {
    return shape->has_f16_state ? sizeof(uint16_t) : sizeof(float);
}

/* Of a head's keys, or of its values, for these many tokens. */
static size_t token_bytes(const mlpc_attention_shape *shape, size_t tokens) {
    return tokens * mlpc_attention_key_bytes(shape);
}

static mlpc_head_state locate_head(const mlpc_attention_shape *shape, const mlpc_row_span *span,
                                   size_t kv_head) {
    const size_t bytes = token_bytes(shape, mlpc_round_up(span->capacity, MLPC_PANEL));
    char *keys = (char *)span->state + kv_head * 2 * bytes;
    return (mlpc_head_state){keys, keys + bytes};
}

size_t mlpc_cpu_attention_state_bytes(const mlpc_attention_shape *shape, size_t capacity) {
    /* The extra panel lets the last row of values be read in whole panels. */
    const size_t count = mlpc_size_multiply(mlpc_round_up(capacity, MLPC_PANEL),
                                            2 * shape->kv_heads * shape->head_size);
    return mlpc_size_multiply(mlpc_size_add(count, MLPC_PANEL), value_bytes(shape));
}

void mlpc_cpu_copy_attention_state(mlpc_backend *self, const mlpc_attention_shape *shape,
                                   const mlpc_row_span *to, const mlpc_row_span *from) {
    (void)self;
    const size_t bytes = token_bytes(shape, mlpc_round_up(from->position, MLPC_PANEL));
    for (size_t kv_head = 0; kv_head < shape->kv_heads; kv_head++) {
        const mlpc_head_state source = locate_head(shape, from, kv_head);
        const mlpc_head_state target = locate_head(shape, to, kv_head);
        memcpy(target.keys, source.keys, bytes);
        memcpy(target.values, source.values, bytes);
    }
}

static void rotate_row(const mlpc_kernels *kernels, float *qkv, const mlpc_norm *norms,
                       const float *rotation, const mlpc_attention_shape *shape) {
    const size_t half = shape->rotary_pairs;
    for (size_t head = 0; head < shape->heads + shape->kv_heads; head++) {
        float *values = qkv + head * shape->head_size;
        if (norms != NULL) {
            const mlpc_norm *norm = &norms[head >= shape->heads];
            kernels->rms_norm(values, values, norm->weights, norm->epsilon, shape->head_size);
        }
#pragma omp simd
        for (size_t index = 0; index < half; index++) {
            const float first = values[index];
            const float second = values[half + index];
            values[index] = first * rotation[index] - second * rotation[half + index];
            values[half + index] = second * rotation[index] + first * rotation[half + index];
        }
    }
}

typedef struct rotation_job {
    const mlpc_kernels *kernels;
    float *qkv;
    const mlpc_norm *norms;
    const float *rotations;
    const mlpc_attention_shape *shape;
} rotation_job;

static void rotate_rows(void *context, mlpc_indices range) {
    const rotation_job *job = context;
    for (size_t row = range.first; row < range.end; row++) {
        rotate_row(job->kernels, job->qkv + row * mlpc_attention_row_size(job->shape), job->norms,
                   job->rotations + row * 2 * job->shape->rotary_pairs, job->shape);
    }
}

void mlpc_cpu_rotate(mlpc_backend *self, float *qkv, const mlpc_norm *norms, const float *rotations,
                     const mlpc_attention_shape *shape, size_t rows) {
    mlpc_parallel_for(mlpc_cpu_threads_for(self, rows * mlpc_attention_row_size(shape)), rows,
                      rotate_rows, &(rotation_job){self->kernels, qkv, norms, rotations, shape});
}

void mlpc_cpu_put_pair(const mlpc_kernels *kernels, const mlpc_attention_shape *shape,
                       mlpc_head_state state, size_t slot, const float *key) {
    const size_t size = shape->head_size;
    const size_t column = slot % MLPC_PANEL;
    void *panel = state.keys + token_bytes(shape, slot - column);
    void *row = state.values + token_bytes(shape, slot);
    if (shape->has_f16_state) {
        /* The values' row holds the key on its way. */
        kernels->round_f16(row, key, size);
        for (size_t index = 0; index < size; index++) {
            ((uint16_t *)panel)[index * MLPC_PANEL + column] = ((uint16_t *)row)[index];
        }
        kernels->round_f16(row, key + shape->kv_heads * size, size);
    } else {
        for (size_t index = 0; index < size; index++) {
            ((float *)panel)[index * MLPC_PANEL + column] = key[index];
        }
        memcpy(row, key + shape->kv_heads * size, size * sizeof(float));
    }
}

static void remember(const mlpc_kernels *kernels, const float *qkv,
                     const mlpc_attention_shape *shape, const mlpc_row_span *span, size_t kv_head) {
    const mlpc_head_state state = locate_head(shape, span, kv_head);
    for (size_t token = 0; token < span->rows; token++) {
        mlpc_cpu_put_pair(kernels, shape, state, span->position + token,
                          qkv + (span->first_row + token) * mlpc_attention_row_size(shape) +
                              (shape->heads + kv_head) * shape->head_size);
    }
}

typedef struct attention_job {
    const mlpc_cpu *cpu;
    float *out;
    const float *qkv;
    const mlpc_attention_shape *shape;
    const mlpc_row_span *spans;
    size_t blocks;  /* of queries, in the longest span */
    size_t chunks;  /* of keys, in the longest context */
    size_t queries; /* in the largest block */
    float *shared;  /* every task's results, if chunks are shared out; or NULL */
} attention_job;

/* A block of queries with one key-value head. */
typedef struct attention_task {
    mlpc_row_span block; /* has no rows if its span is shorter */
    size_t kv_head;
    mlpc_head_state state;
    float *results; /* [chunks, queries, head_size + 1]: outputs, each with its log Σ exp */
} attention_task;

static size_t chunk_floats(const attention_job *job) {
    return job->queries * (job->shape->head_size + 1);
}

/* A thread's scratch has queries and scores, and then a task's results. */
static size_t working_floats(const attention_job *job) {
    return job->queries * (job->shape->head_size + KEY_CHUNK);
}

static attention_task task_at(const attention_job *job, size_t index, size_t thread) {
    const size_t kv_heads = job->shape->kv_heads;
    const mlpc_row_span *span = &job->spans[index / job->blocks / kv_heads];
    const size_t kv_head = index / job->blocks % kv_heads;
    attention_task task = {*span, kv_head, locate_head(job->shape, span, kv_head),
                           job->shared != NULL
                               ? job->shared + index * job->chunks * chunk_floats(job)
                               : mlpc_cpu_scratch(job->cpu, thread) + working_floats(job)};
    const size_t skipped = mlpc_min(index % job->blocks * MLPC_QUERY_BLOCK, task.block.rows);
    task.block.position += skipped;
    task.block.first_row += skipped;
    task.block.rows = mlpc_min(MLPC_QUERY_BLOCK, task.block.rows - skipped);
    return task;
}

static size_t first_key(const mlpc_attention_shape *shape, size_t position) {
    return shape->window > 0 && position >= shape->window ? position + 1 - shape->window : 0;
}

/* The keys that a token does not see get a weight of exactly 0, which leaves a sum as it was, so
 * its result is the same in any block. */
static void attend_chunk(const attention_job *job, const attention_task *task, size_t chunk,
                         float *vectors) {
    const mlpc_kernels *kernels = job->cpu->backend.kernels;
    const mlpc_attention_shape *shape = job->shape;
    const mlpc_row_span *block = &task->block;
    const size_t first =
        mlpc_max(chunk * KEY_CHUNK, first_key(shape, block->position) / MLPC_PANEL * MLPC_PANEL);
    const size_t end = mlpc_min((chunk + 1) * KEY_CHUNK, block->position + block->rows);
    if (block->rows == 0 || first >= end) {
        return;
    }
    const size_t size = shape->head_size;
    const size_t group = shape->heads / shape->kv_heads;
    const size_t queries = block->rows * group;
    const size_t keys = end - first;
    const mlpc_head_state state = task->state;
    const mlpc_multiplier *multiplier =
        &kernels->multipliers[shape->has_f16_state ? MLPC_PANELS_F16 : MLPC_PANELS_F32];
    float *scores = vectors + queries * size; /* [queries, keys] */
    float *results = task->results + chunk * chunk_floats(job);

    for (size_t token = 0; token < block->rows; token++) {
        memcpy(vectors + token * group * size,
               job->qkv + (block->first_row + token) * mlpc_attention_row_size(shape) +
                   task->kv_head * group * size,
               group * size * sizeof(float));
    }
    multiplier->matmul(&(mlpc_product){.out = scores,
                                       .out_stride = keys,
                                       .in = vectors,
                                       .in_stride = size,
                                       .panels = state.keys + token_bytes(shape, first),
                                       .panel_stride = token_bytes(shape, MLPC_PANEL),
                                       .line_stride = MLPC_PANEL * value_bytes(shape),
                                       .rows = queries,
                                       .columns = keys,
                                       .depth = size});
    for (size_t query = 0; query < queries; query++) {
        const size_t position = block->position + query / group;
        const size_t from = mlpc_min(mlpc_max(first_key(shape, position), first), end) - first;
        const size_t to = mlpc_min(mlpc_max(position + 1, first), end) - first;
        float *own = scores + query * keys;
        results[query * (size + 1) + size] =
            from < to ? (float)kernels->softmax(own + from, 1 / sqrtf((float)size), to - from) : 0;
        memset(own, 0, from * sizeof *own);
        memset(own + to, 0, (keys - to) * sizeof *own);
    }
    multiplier->matmul(&(mlpc_product){.out = results,
                                       .out_stride = size + 1,
                                       .in = scores,
                                       .in_stride = keys,
                                       .panels = state.values + token_bytes(shape, first),
                                       .panel_stride = MLPC_PANEL * value_bytes(shape),
                                       .line_stride = token_bytes(shape, 1),
                                       .rows = queries,
                                       .columns = size,
                                       .depth = keys});
}

static void merge_chunks(const attention_job *job, const attention_task *task, float *weights) {
    const mlpc_kernels *kernels = job->cpu->backend.kernels;
    const mlpc_attention_shape *shape = job->shape;
    const size_t size = shape->head_size;
    const size_t group = shape->heads / shape->kv_heads;
    for (size_t query = 0; query < task->block.rows * group; query++) {
        const size_t token = query / group;
        const size_t position = task->block.position + token;
        const size_t skipped = first_key(shape, position) / KEY_CHUNK;
        const size_t chunks = position / KEY_CHUNK + 1 - skipped;
        const float *results = task->results + skipped * chunk_floats(job) + query * (size + 1);
        float *out = job->out + ((task->block.first_row + token) * shape->heads +
                                 task->kv_head * group + query % group) *
                                    size;
        if (chunks == 1) {
            memcpy(out, results, size * sizeof *out);
            continue;
        }
        for (size_t chunk = 0; chunk < chunks; chunk++) {
            weights[chunk] = results[chunk * chunk_floats(job) + size];
        }
        kernels->softmax(weights, 1, chunks);
        memset(out, 0, size * sizeof *out);
        for (size_t chunk = 0; chunk < chunks; chunk++) {
            kernels->add_scaled(out, out, weights[chunk], results + chunk * chunk_floats(job),
                                size);
        }
    }
}

static attention_job head_job(const mlpc_attention_shape *shape, size_t rows, size_t slots) {
    return (attention_job){.shape = shape,
                           .chunks = mlpc_divide_up(slots, KEY_CHUNK),
                           .queries = rows * (shape->heads / shape->kv_heads)};
}

size_t mlpc_cpu_head_scratch_floats(const mlpc_attention_shape *shape, size_t slots) {
    const attention_job job = head_job(shape, MLPC_QUERY_BLOCK, slots);
    return working_floats(&job) + job.chunks * (chunk_floats(&job) + 1);
}

void mlpc_cpu_attend_head(const mlpc_cpu *cpu, float *out, const float *qkv,
                          const mlpc_attention_shape *shape, const mlpc_head_block *head,
                          float *scratch) {
    attention_job job = head_job(shape, head->block.rows, head->block.position + head->block.rows);
    job.cpu = cpu;
    job.out = out;
    job.qkv = qkv;
    const attention_task task = {head->block, head->kv_head, head->state,
                                 scratch + working_floats(&job)};
    for (size_t chunk = 0; chunk < job.chunks; chunk++) {
        attend_chunk(&job, &task, chunk, scratch);
    }
    merge_chunks(&job, &task, task.results + job.chunks * chunk_floats(&job));
}

static void remember_heads(void *context, mlpc_indices range) {
    const attention_job *job = context;
    const size_t kv_heads = job->shape->kv_heads;
    for (size_t head = range.first; head < range.end; head++) {
        remember(job->cpu->backend.kernels, job->qkv, job->shape, &job->spans[head / kv_heads],
                 head % kv_heads);
    }
}

static void attend_chunks(void *context, mlpc_indices range) {
    const attention_job *job = context;
    for (size_t index = range.first; index < range.end; index++) {
        const attention_task task = task_at(job, index / job->chunks, range.thread);
        attend_chunk(job, &task, index % job->chunks, mlpc_cpu_scratch(job->cpu, range.thread));
    }
}

static void finish_tasks(void *context, mlpc_indices range) {
    const attention_job *job = context;
    float *scratch = mlpc_cpu_scratch(job->cpu, range.thread);
    for (size_t index = range.first; index < range.end; index++) {
        const attention_task task = task_at(job, index, range.thread);
        /* With one block a head, the thread that reads the keys can write them, in one loop. */
        if (job->shared == NULL && job->blocks == 1) {
            remember(job->cpu->backend.kernels, job->qkv, job->shape, &task.block, task.kv_head);
        }
        for (size_t chunk = 0; job->shared == NULL && chunk < job->chunks; chunk++) {
            attend_chunk(job, &task, chunk, scratch);
        }
        merge_chunks(job, &task, scratch + working_floats(job) + job->chunks * chunk_floats(job));
    }
}

void mlpc_cpu_attend(mlpc_backend *self, float *out, const float *qkv,
                     const mlpc_attention_shape *shape, const mlpc_row_span *spans,
                     size_t span_count) {
    mlpc_cpu *cpu = (mlpc_cpu *)self;
    attention_job job = {.cpu = cpu, .qkv = qkv, .shape = shape, .spans = spans};
    job.out = out;
    size_t rows = 0;
    for (const mlpc_row_span *span = spans; span < spans + span_count; span++) {
        job.chunks = mlpc_max(job.chunks, mlpc_divide_up(span->position + span->rows, KEY_CHUNK));
        rows = mlpc_max(rows, span->rows);
    }
    job.blocks = mlpc_divide_up(rows, MLPC_QUERY_BLOCK);
    job.queries = mlpc_min(rows, MLPC_QUERY_BLOCK) * (shape->heads / shape->kv_heads);
    const size_t heads = span_count * shape->kv_heads;
    const size_t tasks = heads * job.blocks;
    const bool shares = job.chunks > 1 && tasks < EVEN_SHARE * (size_t)self->threads;
    const size_t results = job.chunks * chunk_floats(&job);
    const size_t own = working_floats(&job) + results + job.chunks;
    if (rows == 0 || !mlpc_cpu_reserve_scratch(cpu, own + (shares ? tasks * results : 0))) {
        return;
    }
    if (shares || job.blocks > 1) {
        mlpc_parallel_for(self->threads, heads, remember_heads, &job);
    }
    if (shares) {
        job.shared = mlpc_cpu_scratch(cpu, 0) + own;
        mlpc_parallel_for(self->threads, tasks * job.chunks, attend_chunks, &job);
    }
    mlpc_parallel_for(self->threads, tasks, finish_tasks, &job);
}
