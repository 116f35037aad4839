/* It is a small part of a pass, so it is made of operations that every backend has already. */
#include "model/engram.h"

#include "base/size.h"

void mlpc_engram_read(const mlpc_engram_tables *tables, const int32_t *recent, float *out,
                      uint32_t *numbers) {
    const mlpc_engram_shape *shape = &tables->shape;
    size_t mix = (size_t)(recent[0] + 1) * tables->multipliers[0];
    for (size_t back = 1, table = 0; back < shape->max_order; back++) {
        mix ^= (size_t)(recent[back] + 1) * tables->multipliers[back];
        for (size_t head = 0; head < shape->heads; head++, table++) {
            const size_t row = table * shape->slots + mix % tables->moduli[table];
            mlpc_floats_widen(out + table * shape->values, tables->rows.values, tables->rows.dtype,
                              row * shape->values, shape->values);
            if (numbers != NULL) {
                numbers[table] = (uint32_t)row;
            }
        }
    }
}

size_t mlpc_engram_scratch_floats(const mlpc_engram *engram) {
    return engram->most_rows * mlpc_engram_row_size(&engram->tables.shape) +
           (4 * engram->most_rows + engram->tables.shape.taps) * engram->width;
}

/* Replaces a span's rows of `gated`. `window` has room for them and the taps before. */
static void convolve(mlpc_backend *backend, const mlpc_engram *engram, float *gated,
                     const mlpc_row_span *span, float *window, float *term) {
    const size_t width = engram->width;
    const size_t row_bytes = width * sizeof(float);
    const size_t past = engram->tables.shape.taps - 1;
    float *ring = span->state;
    float *rows = gated + span->first_row * width;
    for (size_t index = 0; index < past; index++) {
        const size_t slot = (span->position + MLPC_ENGRAM_RING - past + index) % MLPC_ENGRAM_RING;
        backend->copy(backend, window + index * width, ring + slot * width, row_bytes);
    }
    backend->copy(backend, window + past * width, rows, span->rows * row_bytes);
    for (size_t row = span->rows - mlpc_min(span->rows, MLPC_ENGRAM_RING); row < span->rows;
         row++) {
        backend->copy(backend, ring + (span->position + row) % MLPC_ENGRAM_RING * width,
                      rows + row * width, row_bytes);
    }
    const size_t tap_floats = engram->most_rows * width;
    backend->scale(backend, rows, engram->filters + past * tap_floats, span->rows * width);
    for (size_t tap = 0; tap < past; tap++) {
        backend->copy(backend, term, window + tap * width, span->rows * row_bytes);
        backend->scale(backend, term, engram->filters + tap * tap_floats, span->rows * width);
        backend->add(backend, rows, term, span->rows * width);
    }
}

void mlpc_engram_apply(mlpc_backend *backend, const mlpc_engram *engram, float *hidden,
                       const float *read, float *scratch, const mlpc_row_span *spans,
                       size_t span_count) {
    const size_t rows = spans[span_count - 1].first_row + spans[span_count - 1].rows;
    const size_t count = rows * engram->width;
    const size_t read_floats = rows * mlpc_engram_row_size(&engram->tables.shape);
    float *joined = scratch;
    float *keys = joined + read_floats;
    float *values = keys + count;
    float *spare = values + count;
    backend->upload(backend, joined, read, read_floats * sizeof(float));
    backend->matmul(backend, keys, joined, engram->key, rows);
    backend->matmul(backend, values, joined, engram->value, rows);
    backend->normalise(backend, spare, hidden, &engram->norm, rows, engram->width);
    backend->scale(backend, keys, spare, count);
    backend->matmul_activated(backend, spare, keys, engram->sum, MLPC_SIGMOID, rows);
    backend->matmul(backend, keys, spare, engram->spread, rows);
    backend->scale(backend, values, keys, count);
    for (const mlpc_row_span *span = spans; span < spans + span_count; span++) {
        convolve(backend, engram, values, span, spare, keys);
    }
    backend->matmul(backend, keys, values, engram->output, rows);
    backend->add(backend, hidden, keys, count);
}
