/* Gated DeltaNet's convolution, and its recurrence for decoding: token by token, with the state in
 * registers and no barrier between tokens. */
#include "kernels/cuda/device/delta.cuh"

enum { QUADS = MLPC_THREAD_CELLS / 4 };

/* The past is a ring, in which a token's channels lie at its position modulo the taps. */
MLPC_KERNEL(mlpc_kernel_convolve) {
    const mlpc_delta_job *job = &jobs.delta;
    const mlpc_cuda_span span = job->spans[blockIdx.x];
    const size_t channel = (size_t)blockIdx.y * MLPC_WARP + lane();
    const size_t rows = channel < job->channels ? span.rows : 0;
    const unsigned taps = (unsigned)job->taps;
    const unsigned slot = (unsigned)span.position % taps;
    const size_t own = span.first_row * job->row_size + channel;
    const size_t ring = job->key_size * job->value_heads * job->value_size + channel;
    float *state = (float *)span.state;
    EACH_OF_WARPS(token, rows) {
        float sum = 0;
        UNROLLED_BY_FOUR
        for (unsigned tap = 0; tap < taps; tap++) {
            const unsigned ahead = (unsigned)token + 1 + tap;
            const float *value = ahead >= taps
                                     ? job->in + own + (ahead - taps) * job->row_size
                                     : state + ring + (slot + ahead) % taps * job->channels;
            sum = fmaf(job->filters[tap * job->channels + channel], *value, sum);
        }
        job->convolved[(span.first_row + token) * job->channels + channel] = sum * sigmoid(sum);
    }
    __syncthreads(); /* the past is read */
    EACH_OF_WARPS(back, lesser(rows, taps)) {
        const unsigned token = (unsigned)(rows - 1 - back);
        state[ring + (slot + token) % taps * job->channels] = job->in[own + token * job->row_size];
    }
}

/* A thread has every `slices`th quad of one column of a head's state, from its `slice` on. The
 * others of that column are in its warp. */
typedef struct share {
    float *state;
    size_t column;
    unsigned slice;
    unsigned quads;
    quad cells[QUADS];
} share;

HELPER void move_cells(const mlpc_delta_job *job, share *own, bool loads) {
    const unsigned size = (unsigned)job->value_size;
    const unsigned end = own->column < size ? (unsigned)job->key_size * size : 0;
    unsigned offset = 4 * own->slice * size + (unsigned)own->column;
    UNROLLED
    for (unsigned index = 0; index < MLPC_THREAD_CELLS; index++) {
        float *cell = &own->cells[index / 4].at[index % 4];
        if (loads) {
            *cell = offset < end ? own->state[offset] : 0;
        } else if (offset < end) {
            own->state[offset] = *cell;
        }
        offset = recomputed(offset + size * (index % 4 < 3 ? 1 : 4 * (unsigned)job->slices - 3));
    }
}

/* The column's product with a query or a key. */
HELPER float read_column(const mlpc_delta_job *job, const share *own, const quad *unit) {
    float sums[2] = {0};
    UNROLLED
    for (unsigned index = 0; index < QUADS; index++) {
        if (index < own->quads) {
            sums[index % 2] =
                add_dot(sums[index % 2], own->cells[index], unit[index * job->slices]);
        }
    }
    float sum = sums[0] + sums[1];
    for (unsigned distance = MLPC_WARP / (unsigned)job->slices; distance < MLPC_WARP;
         distance *= 2) {
        sum += __shfl_xor_sync(ALL_LANES, sum, (int)distance);
    }
    return sum;
}

/* As mlpc_delta_step. `token` has the query, the key, and in a quad the decay and the rate. */
HELPER float step_column(const mlpc_delta_job *job, share *own, const float *token, float *value) {
    const quad *query = (const quad *)token + own->slice;
    const quad *key = query + job->key_stride / 4;
    const float decay = token[2 * job->key_stride];
    const float rate = token[2 * job->key_stride + 1];
    *value -= decay * read_column(job, own, key);
    const float change = rate * *value;
    UNROLLED
    for (unsigned index = 0; index < QUADS; index++) {
        if (index < own->quads) {
            const quad written = key[index * job->slices];
            UNROLLED
            for (unsigned place = 0; place < 4; place++) {
                float *cell = &own->cells[index].at[place];
                *cell = fmaf(written.at[place], change, decay * *cell);
            }
        }
    }
    return read_column(job, own, query);
}

MLPC_WIDE_KERNEL(mlpc_kernel_recur) {
    const mlpc_delta_job *job = &jobs.delta;
    const mlpc_cuda_span span = job->spans[blockIdx.x];
    const size_t head = blockIdx.y;
    const size_t floats = 2 * job->key_stride + 4;
    EACH_OF_WARPS(item, 2 * span.rows) {
        write_unit(shared_floats() + item / 2 * floats + item % 2 * job->key_stride, job,
                   span.first_row + item / 2, head, item % 2 != 0);
    }
    EACH_IN_BLOCK(token, span.rows) {
        float *scalars = shared_floats() + token * floats + 2 * job->key_stride;
        scalars[0] = expf(log_decay_of(job, span.first_row + token, head));
        scalars[1] = rate_of(job, span.first_row + token, head);
    }
    __syncthreads(); /* the tokens are whole */
    const unsigned columns = MLPC_WARP / (unsigned)job->slices;
    share own;
    own.state = (float *)span.state + head * job->key_size * job->value_size;
    own.slice = lane() / columns;
    own.quads = (unsigned)job->key_stride / 4 / (unsigned)job->slices;
    EACH_OF_WARPS(band, divided_up(job->value_size, columns)) {
        own.column = band * columns + lane() % columns;
        const size_t column = lesser(own.column, job->value_size - 1);
        move_cells(job, &own, true);
        for (size_t token = 0; token < span.rows; token++) {
            const size_t row = span.first_row + token;
            float value = values_of(job, row, head)[column];
            const float result = step_column(job, &own, shared_floats() + token * floats, &value);
            if (own.slice == 0 && own.column == column) {
                results_of(job, row, head)[column] = result;
                values_of(job, row, head)[column] = value;
            }
        }
        move_cells(job, &own, false);
    }
    __syncthreads(); /* so are the results */
    gate_results(job, &span, head);
}
