/* Gated DeltaNet for prompts, in the chunked matrix form (Yang, Kautz and Hatamizadeh).
 *
 * Within a chunk let γ be the running sum of the log decays, D(i, j) = exp(γi - γj) for i ≥ j, and
 * b the rates. With S the state before it,
 *
 *     T = (I + the part of diag(b) (D ∘ KKᵀ) below its diagonal)⁻¹ diag(b)      P = D ∘ QKᵀ
 *     U = T (V - exp(γ) K S)      O = exp(γ) Q S + P U      S ← exp(γn) S + (exp(γn - γ) K)ᵀ U
 *
 * All chunks' T and P are found at once. Only the second line goes from chunk to chunk. */
#include "kernels/cuda/device/delta.cuh"

enum { SQUARE = MLPC_CHUNK * MLPC_CHUNK, WARP_ROWS = MLPC_CHUNK * MLPC_WARP / MLPC_BLOCK_THREADS };

/* Rows past the end of a span are zeros, and decay nothing. */
typedef struct chunk {
    float *queries; /* these two are [MLPC_CHUNK, key_stride] */
    float *keys;
    float *inverse; /* T */
    float *pairs;   /* P */
    float *logs;    /* γ */
} chunk;

HELPER chunk chunk_at(const mlpc_delta_job *job, size_t number, size_t head) {
    chunk at;
    at.queries =
        job->chunks + (number * job->value_heads + head) * MLPC_CHUNK_FLOATS(job->key_stride);
    at.keys = at.queries + MLPC_CHUNK * job->key_stride;
    at.inverse = at.keys + MLPC_CHUNK * job->key_stride;
    at.pairs = at.inverse + SQUARE;
    at.logs = at.pairs + SQUARE;
    return at;
}

/* Also copies the keys to `keys`, whose rows are a quad longer, and so begin in different banks. */
HELPER void write_units(const mlpc_delta_job *job, const mlpc_cuda_span *span, const chunk *own,
                        float *keys) {
    const size_t stride = job->key_stride;
    EACH_OF_WARPS(token, MLPC_CHUNK) {
        float *query = own->queries + token * stride;
        float *key = own->keys + token * stride;
        if (token < span->rows) {
            write_unit(query, job, span->first_row + token, blockIdx.y, false);
            write_unit(key, job, span->first_row + token, blockIdx.y, true);
        }
        EACH_IN_WARP(index, stride) {
            if (token >= span->rows) {
                query[index] = key[index] = 0;
            }
            keys[token * (stride + 4) + index] = key[index];
        }
    }
}

/* Forward substitution, with a lane for each column. `inverse` is shared memory. */
HELPER void invert(const chunk *own, float *inverse, const float *lower, const float *rates) {
    for (unsigned row = 0; row < MLPC_CHUNK; row++) {
        float sum = row == lane() ? rates[row] : 0;
        UNROLLED_BY_FOUR
        for (unsigned earlier = 0; earlier < row; earlier++) {
            sum -= lower[row * MLPC_CHUNK + earlier] * inverse[earlier * MLPC_CHUNK + lane()];
        }
        own->inverse[row * MLPC_CHUNK + lane()] = inverse[row * MLPC_CHUNK + lane()] = sum;
    }
}

/* Its span is one chunk. */
MLPC_BLOCK_KERNEL(mlpc_kernel_solve_chunk) {
    const mlpc_delta_job *job = &jobs.delta;
    const mlpc_cuda_span span = job->spans[blockIdx.x];
    const chunk own = chunk_at(job, blockIdx.x, blockIdx.y);
    const size_t quads = job->key_stride / 4;
    float *keys = shared_floats();
    float *lower = keys + MLPC_CHUNK * (job->key_stride + 4);
    float *inverse = lower + SQUARE;
    float *rates = inverse + SQUARE;
    float *log_decays = rates + MLPC_CHUNK;
    write_units(job, &span, &own, keys);
    EACH_IN_BLOCK(token, MLPC_CHUNK) {
        const bool is_real = token < span.rows;
        rates[token] = is_real ? rate_of(job, span.first_row + token, blockIdx.y) : 0;
        log_decays[token] = is_real ? log_decay_of(job, span.first_row + token, blockIdx.y) : 0;
    }
    __syncthreads(); /* the tokens are whole */
    EACH_OF_WARPS(row, MLPC_CHUNK) {
        float read = 0;
        float overlap = 0;
        UNROLLED_BY_FOUR
        for (size_t index = 0; index < quads; index++) {
            const quad key = ((const quad *)keys)[lane() * (quads + 1) + index];
            read = add_dot(read, key, ((const quad *)own.queries)[row * quads + index]);
            overlap = add_dot(overlap, key, ((const quad *)keys)[row * (quads + 1) + index]);
        }
        /* A sum of its own, since the difference of two large ones would lose its digits. */
        float between = 0;
        for (size_t token = lane() + 1; token <= row; token++) {
            between += log_decays[token];
        }
        const float decay = lane() <= row ? expf(between) : 0;
        own.pairs[row * MLPC_CHUNK + lane()] = decay * read;
        lower[row * MLPC_CHUNK + lane()] = rates[row] * decay * overlap;
        if (lane() == 0) {
            own.logs[row] = log_decays[0] + between;
        }
    }
    __syncthreads(); /* so is the matrix to invert */
    if (warp() == 0) {
        invert(&own, inverse, lower, rates);
    }
}

/* A block has a band of a head's columns, one for each lane. The arrays are shared memory. */
typedef struct band {
    size_t head;
    size_t column;
    bool has_column;
    float *state;     /* [key_stride, 32] */
    float *residuals; /* these two are [MLPC_CHUNK, 32] */
    float *changes;
} band;

HELPER quad column_quad(const float *values, size_t index) {
    const float *first = values + 4 * index * MLPC_WARP + lane();
    const quad result = {
        {first[0], first[MLPC_WARP], first[(size_t)2 * MLPC_WARP], first[(size_t)3 * MLPC_WARP]}};
    return result;
}

/* sums += the warp's rows of matrix [MLPC_CHUNK, depth] × the lane's column of `values` */
HELPER void multiply_rows(float *sums, const float *matrix, const float *values, size_t depth) {
    const quad *rows = (const quad *)(matrix + (size_t)warp() * WARP_ROWS * depth);
    UNROLLED_BY_FOUR
    for (size_t index = 0; index < depth / 4; index++) {
        const quad column = column_quad(values, index);
        UNROLLED
        for (size_t row = 0; row < WARP_ROWS; row++) {
            sums[row] = add_dot(sums[row], rows[row * (depth / 4) + index], column);
        }
    }
}

/* `changes` are those that are left at the chunk's end. */
HELPER void advance_state(const mlpc_delta_job *job, const band *own, const chunk *at,
                          const float *changes) {
    const size_t quads = job->key_stride / 4;
    const float decay = expf(at->logs[MLPC_CHUNK - 1]);
    EACH_OF_WARPS(index, quads) {
        float sums[4] = {0};
        UNROLLED_BY_SIXTEEN
        for (size_t token = 0; token < MLPC_CHUNK; token++) {
            const quad key = ((const quad *)at->keys)[token * quads + index];
            UNROLLED
            for (unsigned place = 0; place < 4; place++) {
                sums[place] = fmaf(key.at[place], changes[token * MLPC_WARP + lane()], sums[place]);
            }
        }
        UNROLLED
        for (unsigned place = 0; place < 4; place++) {
            float *cell = own->state + (4 * index + place) * MLPC_WARP + lane();
            *cell = decay * *cell + sums[place];
        }
    }
}

HELPER void run_chunk(const mlpc_delta_job *job, const band *own, const chunk *at, size_t first_row,
                      size_t rows) {
    const size_t first = (size_t)warp() * WARP_ROWS;
    float recalled[WARP_ROWS] = {0};
    float results[WARP_ROWS] = {0};
    float changes[WARP_ROWS] = {0};
    multiply_rows(recalled, at->keys, own->state, job->key_stride);
    multiply_rows(results, at->queries, own->state, job->key_stride);
    UNROLLED
    for (size_t row = 0; row < WARP_ROWS; row++) {
        const size_t token = first + row;
        const float decay = expf(at->logs[token]);
        const float value = own->has_column && token < rows
                                ? values_of(job, first_row + token, own->head)[own->column]
                                : 0;
        own->residuals[token * MLPC_WARP + lane()] = value - decay * recalled[row];
        results[row] *= decay;
    }
    __syncthreads(); /* the residuals are whole */
    multiply_rows(changes, at->inverse, own->residuals, MLPC_CHUNK);
    UNROLLED
    for (size_t row = 0; row < WARP_ROWS; row++) {
        own->changes[(first + row) * MLPC_WARP + lane()] = changes[row];
    }
    __syncthreads(); /* so are the changes */
    multiply_rows(results, at->pairs, own->changes, MLPC_CHUNK);
    UNROLLED
    for (size_t row = 0; row < WARP_ROWS; row++) {
        const size_t token = first + row;
        if (own->has_column && token < rows) {
            results_of(job, first_row + token, own->head)[own->column] = results[row];
            values_of(job, first_row + token, own->head)[own->column] = changes[row];
        }
        own->residuals[token * MLPC_WARP + lane()] =
            changes[row] * expf(at->logs[MLPC_CHUNK - 1] - at->logs[token]);
    }
    __syncthreads(); /* and what is left of them */
    advance_state(job, own, at, own->residuals);
}

MLPC_LONE_KERNEL(mlpc_kernel_recur_chunks) {
    const mlpc_delta_job *job = &jobs.delta;
    const mlpc_cuda_span span = job->spans[blockIdx.x];
    const size_t size = job->value_size;
    band own;
    own.head = blockIdx.y % (unsigned)job->value_heads;
    own.column = blockIdx.y / (unsigned)job->value_heads * MLPC_WARP + lane();
    own.has_column = own.column < size;
    own.state = shared_floats();
    own.residuals = own.state + job->key_stride * MLPC_WARP;
    own.changes = own.residuals + SQUARE;
    float *state = (float *)span.state + own.head * job->key_size * size;
    EACH_OF_WARPS(line, job->key_stride) {
        own.state[line * MLPC_WARP + lane()] =
            own.has_column && line < job->key_size ? state[line * size + own.column] : 0;
    }
    for (size_t done = 0;; done += MLPC_CHUNK) {
        __syncthreads(); /* the state is whole */
        if (done >= span.rows) {
            break;
        }
        const chunk at = chunk_at(job, span.first_chunk + done / MLPC_CHUNK, own.head);
        run_chunk(job, &own, &at, span.first_row + done, span.rows - done);
    }
    EACH_OF_WARPS(line, own.has_column ? job->key_size : 0) {
        state[line * size + own.column] = own.state[line * MLPC_WARP + lane()];
    }
}

MLPC_KERNEL(mlpc_kernel_gate_chunk) {
    const mlpc_delta_job *job = &jobs.delta;
    const mlpc_cuda_span *span = job->spans + blockIdx.x;
    gate_results(job, span, blockIdx.y);
    /* The values' places hold the changes, which are the errors times their rates. */
    EACH_OF_WARPS(token, span->rows) {
        float *errors = values_of(job, span->first_row + token, blockIdx.y);
        const float rate = fmaxf(rate_of(job, span->first_row + token, blockIdx.y), 1e-30F);
        EACH_IN_WARP(index, job->value_size) {
            errors[index] /= rate;
        }
    }
}
