/* The plain products with a sparse row. */
#ifndef MLPC_KERNELS_REFERENCE_SPARSE_H
#define MLPC_KERNELS_REFERENCE_SPARSE_H

#include "kernels/kernels.h"

static void multiply_sparse_bf16(const mlpc_sparse_product *product) {
    memset(product->out, 0, product->columns * sizeof(float));
    for (size_t pick = 0; pick < product->pick_count; pick++) {
        const size_t k = product->picks[pick];
        const mlpc_bf16 *row = (const mlpc_bf16 *)product->rows + k * product->columns;
        for (size_t column = 0; column < product->columns; column++) {
            product->out[column] += product->in[k] * mlpc_bf16_widen(row[column]);
        }
    }
}

static void multiply_sparse_int8(const mlpc_sparse_product *product) {
    const int8_t *rows = product->rows;
    for (size_t column = 0; column < product->columns; column++) {
        float sum = 0;
        for (size_t pick = 0; pick < product->pick_count;) {
            const size_t group = product->picks[pick] / MLPC_GROUP;
            int32_t whole = 0;
            for (; pick < product->pick_count && product->picks[pick] / MLPC_GROUP == group;
                 pick++) {
                const size_t k = product->picks[pick];
                int16_t input;
                memcpy(&input, (const char *)product->in + k * sizeof input, sizeof input);
                whole += input * rows[k * product->columns + column];
            }
            sum +=
                (float)whole * mlpc_bf16_widen(product->scales[group * product->columns + column]);
        }
        product->out[column] = sum * product->in[mlpc_encoded_scale_index(product->depth)];
    }
}

#endif
