/* Products with a row that is mostly zeros. Each output is the chain that kernels/simd/tiles.h
 * makes, less the terms that are zero, and so has the same bits. The sums wait in the cache while a
 * few of the matrix's rows stream past side by side. */
#ifndef MLPC_KERNELS_SIMD_SPARSE_H
#define MLPC_KERNELS_SIMD_SPARSE_H

#include "kernels/simd/vector.h"

enum { SPARSE_ROWS = 8, SPARSE_FETCH_BYTES = 512 };

/* The rows that are being read, and those that follow them. */
typedef struct row_streams {
    const char *now[SPARSE_ROWS];
    const char *next[SPARSE_ROWS];
    size_t bytes; /* of a row */
} row_streams;

SPECIALISED void open_streams(row_streams *streams, const mlpc_sparse_product *product,
                              size_t first, size_t count) {
    UNROLLED
    for (size_t row = 0; row < SPARSE_ROWS; row++) {
        const size_t last = product->pick_count - 1;
        streams->now[row] = (const char *)product->rows +
                            product->picks[first + mlpc_min(row, count - 1)] * streams->bytes;
        streams->next[row] = (const char *)product->rows +
                             product->picks[mlpc_min(first + count + row, last)] * streams->bytes;
    }
}

/* Once for each line. */
SPECIALISED void fetch_streams(const row_streams *streams, size_t offset) {
    const size_t ahead = offset + mlpc_min(SPARSE_FETCH_BYTES, streams->bytes);
    const bool has_wrapped = ahead >= streams->bytes;
    const char *const *rows = has_wrapped ? streams->next : streams->now;
    UNROLLED
    for (size_t row = 0; row < SPARSE_ROWS; row++) {
        __builtin_prefetch(rows[row] + (has_wrapped ? ahead - streams->bytes : ahead));
    }
}

#ifdef HAS_VEC_DOT_BF16
/* The instruction takes two values of k at once, so it is given the pairs that a panel has. Where
 * only one of a pair is picked, that row stands for both, since the other's factor is 0. Returns
 * the picks that it took. */
static size_t add_sparse_bf16(const mlpc_sparse_product *product, size_t first) {
    const mlpc_bf16 *rows[SPARSE_ROWS];
    vec_int factors[SPARSE_ROWS / 2];
    size_t end = first;
    for (size_t pair = 0; pair < SPARSE_ROWS / 2; pair++) {
        const size_t k = product->picks[mlpc_min(end, product->pick_count - 1)];
        const bool has_both = end + 1 < product->pick_count && product->picks[end + 1] == (k | 1);
        int32_t inputs = 0;
        if (end < product->pick_count) {
            memcpy(&inputs, product->in + k / 2, sizeof inputs);
            end += 1 + has_both;
        }
        factors[pair] = vec_splat_pair(inputs);
        rows[2 * pair] = (const mlpc_bf16 *)product->rows + k * product->columns;
        rows[2 * pair + 1] = rows[2 * pair] + has_both * product->columns;
    }
    row_streams streams = {.bytes = product->columns * sizeof(mlpc_bf16)};
    open_streams(&streams, product, first, end - first);
    for (size_t column = 0; column < product->columns; column += LANES) {
        if (column * sizeof(mlpc_bf16) % MLPC_LINE_BYTES == 0) {
            fetch_streams(&streams, column * sizeof(mlpc_bf16));
        }
        vec sum = vec_load(product->out + column);
        UNROLLED
        for (size_t pair = 0; pair < SPARSE_ROWS / 2; pair++) {
            const vec_bits weights = (vec_bits)vec_load_bf16(rows[2 * pair] + column) >> 16 |
                                     (vec_bits)vec_load_bf16(rows[2 * pair + 1] + column);
            sum = vec_dot_bf16(factors[pair], (vec)weights, sum);
        }
        vec_store(product->out + column, sum);
    }
    return end - first;
}
#else
/* Adds a few picks from `first` on, and returns how many. */
static size_t add_sparse_bf16(const mlpc_sparse_product *product, size_t first) {
    const size_t count = mlpc_min(SPARSE_ROWS, product->pick_count - first);
    const size_t columns = product->columns;
    float *out = product->out;
    row_streams streams = {.bytes = columns * sizeof(mlpc_bf16)};
    open_streams(&streams, product, first, count);
    vec factors[SPARSE_ROWS];
    UNROLLED
    for (size_t row = 0; row < SPARSE_ROWS; row++) {
        factors[row] = vec_splat(row < count ? product->in[product->picks[first + row]] : 0);
    }
    for (size_t column = 0; column < columns; column += LANES) {
        if (column * sizeof(mlpc_bf16) % MLPC_LINE_BYTES == 0) {
            fetch_streams(&streams, column * sizeof(mlpc_bf16));
        }
        vec sum = vec_load(out + column);
        UNROLLED
        for (size_t row = 0; row < SPARSE_ROWS; row++) {
            sum = vec_fma(factors[row], vec_load_bf16((const mlpc_bf16 *)streams.now[row] + column),
                          sum);
        }
        vec_store(out + column, sum);
    }
    return count;
}
#endif

static void multiply_sparse_bf16(const mlpc_sparse_product *product) {
    memset(product->out, 0, product->columns * sizeof(float));
    for (size_t first = 0; first < product->pick_count;) {
        first += add_sparse_bf16(product, first);
    }
}

/* Adds these picks to their group's exact sums. */
static void add_sparse_int8(const mlpc_sparse_product *product, size_t first, size_t count) {
    row_streams streams = {.bytes = product->columns};
    open_streams(&streams, product, first, count);
    vec_int factors[SPARSE_ROWS];
    UNROLLED
    for (size_t row = 0; row < SPARSE_ROWS; row++) {
        uint16_t value = 0; /* the first of a pair whose second is 0 */
        if (row < count) {
            memcpy(&value, (const char *)product->in + product->picks[first + row] * sizeof value,
                   sizeof value);
        }
        factors[row] = vec_splat_pair(value);
    }
    for (size_t column = 0; column < product->columns; column += LANES) {
        if (column % MLPC_LINE_BYTES == 0) {
            fetch_streams(&streams, column);
        }
        vec_int sum = (vec_int)vec_load(product->scratch + column);
        UNROLLED
        for (size_t row = 0; row < SPARSE_ROWS; row++) {
            sum = vec_dot_i16(factors[row], vec_widen_i8((const int8_t *)streams.now[row] + column),
                              sum);
        }
        vec_store(product->scratch + column, (vec)sum);
    }
}

static inline void multiply_sparse_int8(const mlpc_sparse_product *product) {
    const size_t columns = product->columns;
    float *out = memset(product->out, 0, columns * sizeof *out);
    float *whole = memset(product->scratch, 0, columns * sizeof *whole);
    for (size_t first = 0, end = 0; first < product->pick_count; first = end) {
        const size_t group = product->picks[first] / MLPC_GROUP;
        const mlpc_bf16 *scales = product->scales + group * columns;
        for (size_t column = 0; column < columns; column += MLPC_LINE_BYTES / sizeof *scales) {
            fetch_for_later(scales + column);
        }
        while (end < product->pick_count && product->picks[end] / MLPC_GROUP == group) {
            end++;
        }
        for (; first < end; first += SPARSE_ROWS) {
            add_sparse_int8(product, first, mlpc_min(SPARSE_ROWS, end - first));
        }
        for (size_t column = 0; column < columns; column += LANES) {
            vec_store(out + column,
                      vec_fma(vec_from_int((vec_int)vec_load(whole + column)),
                              vec_load_bf16(scales + column), vec_load(out + column)));
            vec_store(whole + column, vec_splat(0));
        }
    }
    const float scale = product->in[mlpc_encoded_scale_index(product->depth)];
    for (size_t column = 0; column < columns; column += LANES) {
        vec_store(out + column, vec_load(out + column) * scale);
    }
}

#endif
