/* Single-threaded CPU arithmetic, one function table for each instruction set.
 *
 * Every kernel computes each result in one fixed order, whatever else is in the call. So a row's
 * result depends on neither its batch nor the thread count. No pointer needs to be aligned. */
#ifndef MLPC_KERNELS_KERNELS_H
#define MLPC_KERNELS_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "kernels/activation.h"
#include "kernels/panels.h"

/* out[row][column] = Σ in[row][k] × B[k][column], over k < depth in rising order. B comes in panels
 * (kernels/panels.h), of which the last must be readable in full. */
typedef struct mlpc_product {
    float *out;
    size_t out_stride; /* in floats */
    const float *in;   /* or rows that were encoded */
    size_t in_stride;
    const void *panels;
    size_t panel_stride; /* in bytes */
    size_t line_stride;  /* likewise; only F32 and F16 lines may lie apart */
    size_t rows;
    size_t columns;
    size_t depth;
    size_t later_panels; /* follow these in memory, and are worth fetching */
    int bits;            /* of low-bit panels */
} mlpc_product;

/* All rows of a product pass over these many panels while they are in the cache. */
enum { MLPC_BAND_PANELS = 4 };

/* A sparse product's columns are a multiple of this. */
enum { MLPC_SPARSE_COLUMNS = 32 };

/* One row of a product, with B stored row after row. It gives the bits that panels give. */
typedef struct mlpc_sparse_product {
    float *out; /* these two are [columns] */
    float *scratch;
    const float *in;       /* or a row that was encoded */
    const uint32_t *picks; /* each k at which it is not zero, in rising order */
    size_t pick_count;
    const void *rows;        /* [depth, columns] */
    const mlpc_bf16 *scales; /* of INT8: [groups, columns] */
    size_t columns;
    size_t depth;
} mlpc_sparse_product;

/* Products with one format of panel. */
typedef struct mlpc_multiplier {
    /* Turns a row into what `multiply` reads, in mlpc_encoded_floats(depth). NULL if it reads plain
     * floats. */
    void (*encode)(float *out, const float *in, size_t depth);
    void (*matmul)(const mlpc_product *product);
    void (*multiply_sparse)(const mlpc_sparse_product *product); /* of BF16 and INT8 alone */
} mlpc_multiplier;

/* How far ahead the kernels of a predictor fetch its matrix. A mapped one lies on small pages, at
 * whose ends the hardware stops fetching. */
enum { MLPC_FETCH_DISTANCE = 8192 };

/* One token of the gated delta rule, on a state S [key_size, value_size]:
 *   S = decay × S;  value -= Sᵀkey;  S += key × (rate × value)ᵀ;  out = Sᵀquery */
typedef struct mlpc_delta_step {
    float *out;
    float *state;
    const float *query;
    const float *key;
    float *value;
    float decay;
    float rate;
    size_t key_size;
    size_t value_size;
} mlpc_delta_step;

typedef struct mlpc_kernels {
    const char *name;
    mlpc_multiplier multipliers[MLPC_PANEL_FORMATS];

    /* Turns a row for a low-bit product, with factors [2, depth]. It multiplies the row by the
     * first, transforms its beginning, multiplies by the second and, if the transform is shorter
     * than the row, transforms its end. `out` may be `in`. */
    void (*hadamard)(float *out, const float *in, const float *factors, size_t depth);

    /* out[row] = scales[row] × (matrix[row] · in), for a matrix [rows, width] */
    void (*project_i8)(float *out, const int8_t *matrix, const float *scales, const float *in,
                       size_t rows, size_t width);
    /* out += Σ scales[row] × in[row] × matrix[row], in rising order */
    void (*expand_i8)(float *out, const int8_t *matrix, const float *scales, const float *in,
                      size_t rows, size_t width);
    /* The same two for the INT4 rows of formats/directions.h. */
    void (*project_i4)(float *out, const int8_t *matrix, const float *scales, const float *in,
                       size_t rows, size_t width);
    void (*expand_i4)(float *out, const int8_t *matrix, const float *scales, const float *in,
                      size_t rows, size_t width);

    /* As mlpc_floats_round_f16. */
    void (*round_f16)(uint16_t *out, const float *values, size_t count);

    float (*dot)(const float *left, const float *right, size_t count);
    float (*squared_distance)(const float *left, const float *right, size_t count);
    /* out = left + factor × right; `out` may be `left` */
    void (*add_scaled)(float *out, const float *left, float factor, const float *right,
                       size_t count);
    /* The first index of the largest value; 0 if none compares. */
    size_t (*argmax)(const float *values, size_t count);
    /* The first index of a value that is at least `least`, or `count`. */
    size_t (*find)(const float *values, float least, size_t count);

    /* out = weights × in / √(mean(in²) + epsilon); `out` may be `in` */
    void (*rms_norm)(float *out, const float *in, const float *weights, float epsilon,
                     size_t count);
    /* gate = silu(gate) × up */
    void (*swiglu)(float *gate, const float *up, size_t count);
    void (*activate)(float *values, mlpc_activation activation, size_t count);
    void (*delta_step)(const mlpc_delta_step *step);
    /* values = softmax(scale × values), for a positive scale. Returns log Σ exp(scale × values). */
    double (*softmax)(float *values, float scale, size_t count);
} mlpc_kernels;

extern const mlpc_kernels mlpc_kernels_reference;
extern const mlpc_kernels mlpc_kernels_avx2;
extern const mlpc_kernels mlpc_kernels_avx512;
extern const mlpc_kernels mlpc_kernels_avx512_vnni;
/* It has VNNI too. It alone rounds the inputs of BF16 products to BF16. */
extern const mlpc_kernels mlpc_kernels_avx512_bf16;
extern const mlpc_kernels mlpc_kernels_neon;
extern const mlpc_kernels mlpc_kernels_neon_dotprod;

/* NULL if there is no such table or this CPU cannot run it. */
const mlpc_kernels *mlpc_kernels_named(const char *name);

/* The fastest table for this CPU, or the one that MLP_CACHE_ISA forces. */
mlpc_status mlpc_kernels_select(const mlpc_kernels **kernels, mlpc_error *error);

#endif
