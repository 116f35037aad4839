/* The cases for a device's products with weights. */
#include <math.h>

#include "kernels/low_bit.h"
#include "kernels/parity.h"

enum { FEW = 3, SEVERAL = 11, WHOLE_DEPTH = 128 }; /* a device has quicker steps for the last */

mlpc_calibrated mlpc_make_up_calibrated(mlpc_pool *pool, mlpc_random *random, mlpc_weight_type type,
                                        size_t columns, size_t depth) {
    static const float BYTE_DEVIATION = 74;
    const size_t panel_bytes = mlpc_weight_panel_bytes(type, depth);
    const size_t bytes = mlpc_divide_up(columns, MLPC_PANEL) * panel_bytes;
    const size_t size = mlpc_hadamard_size(depth);
    const float level_deviation = (float)(1 << mlpc_weight_types[type].bits) / sqrtf(12);
    const float scale = 1 / (sqrtf((float)depth) * BYTE_DEVIATION * level_deviation);
    char *panels = mlpc_pool_alloc(pool, bytes, 1);
    float *factors = mlpc_random_floats(pool, random, 2 * depth, 0, 1 / sqrtf((float)size));
    for (size_t done = 0; !pool->failed && done < bytes; done += sizeof(uint64_t)) {
        const float scales[] = {scale * (float)(1 + done % 3) / 2, scale};
        const uint64_t word = mlpc_random_next(random);
        memcpy(panels + done, done % panel_bytes < MLPC_LINE_BYTES ? (const void *)scales : &word,
               sizeof word);
    }
    for (size_t k = 0; !pool->failed && k < (size < depth ? depth - size : depth); k++) {
        factors[depth + k] *= sqrtf((float)size);
    }
    return (mlpc_calibrated){type, panels, factors};
}

/* Two stacked parts, of which the second has biases. Calibrated matrices of one type and depth turn
 * their inputs alike. */
static const mlpc_matrix *make_matrix(mlpc_parity_run *run, mlpc_weight_type type, size_t columns,
                                      size_t depth) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_backend *backend = run->backend;
    const size_t first = columns / 3;
    const float *biases = mlpc_random_floats(&pool, &run->random, columns, 0, 0.3F);
    mlpc_weights parts[] = {{NULL, MLPC_F32, first, NULL},
                            {NULL, MLPC_F32, columns - first, biases}};
    const mlpc_matrix *matrix = NULL;
    if (mlpc_is_calibrated(type)) {
        mlpc_calibrated weights =
            mlpc_make_up_calibrated(&pool, &run->random, type, columns, depth);
        weights.factors =
            mlpc_make_up_calibrated(&pool, &(mlpc_random){type}, type, 1, depth).factors;
        matrix = pool.failed ? NULL : backend->load_calibrated(backend, parts, 2, depth, &weights);
    } else {
        const float *values =
            mlpc_random_floats(&pool, &run->random, columns * depth, 0, 1 / sqrtf((float)depth));
        if (!pool.failed) {
            parts[0].values = values;
            parts[1].values = values + first * depth;
            matrix = backend->load_matrix(backend, parts, 2, depth, type);
        }
    }
    run->pool.failed |= matrix == NULL;
    return matrix;
}

/* A variant has the bits of the gate, `up` and `down`, and the rows, or 0 for a batch. */
#define MLP(gate, up, down, rows) ((size_t)(gate) << 24 | (up) << 16 | (down) << 8 | (rows))

static mlpc_weight_type type_at(const mlpc_parity_run *run, unsigned shift) {
    return mlpc_weight_type_of((int)(run->variant >> shift & 0xff));
}

static void mlp(mlpc_parity_run *run) {
    mlpc_backend *backend = run->backend;
    const size_t rows = (run->variant & 0xff) != 0 ? run->variant & 0xff : run->sizes->rows;
    const size_t width = run->sizes->width;
    const size_t count = rows * run->sizes->mlp_width;
    const mlpc_matrix *gate = make_matrix(run, type_at(run, 24), run->sizes->mlp_width, width);
    const mlpc_matrix *up = make_matrix(run, type_at(run, 16), run->sizes->mlp_width, width);
    const mlpc_matrix *down = make_matrix(run, type_at(run, 8), width, run->sizes->mlp_width);
    float *outer = mlpc_parity_run_floats(run, rows * width, 0, 1);
    float *middle = mlpc_parity_run_floats(run, 3 * count, 0, 1);
    if (!run->pool.failed) {
        backend->matmul_gated(backend, middle, middle + count, outer, gate, up, MLPC_SILU, rows);
        mlpc_parity_run_record(run, middle, count);
        backend->matmul(backend, outer, middle + 2 * count, down, rows);
        mlpc_parity_run_record(run, outer, rows * width);
    }
}

/* The variant is the depth, which is too long a row for a GPU's shared memory. */
static void long_rows(mlpc_parity_run *run) {
    const size_t count = (size_t)FEW * MLPC_PANEL;
    const mlpc_matrix *matrix = make_matrix(run, MLPC_WEIGHTS_INT5, MLPC_PANEL, run->variant);
    const float *in = mlpc_parity_run_floats(run, FEW * run->variant, 0, 1);
    float *out = mlpc_parity_run_floats(run, count, 0, 1);
    if (!run->pool.failed) {
        run->backend->matmul(run->backend, out, in, matrix, FEW);
        mlpc_parity_run_record(run, out, count);
    }
}

static void activations(mlpc_parity_run *run) {
    const size_t count = (size_t)FEW * MLPC_PANEL;
    const mlpc_matrix *matrix = make_matrix(run, MLPC_WEIGHTS_BF16, MLPC_PANEL, run->sizes->width);
    const float *in = mlpc_parity_run_floats(run, FEW * run->sizes->width, 0, 1);
    float *out = mlpc_parity_run_floats(run, count, 0, 1);
    for (mlpc_activation activation = MLPC_SILU; !run->pool.failed && activation <= MLPC_GELU_TANH;
         activation++) {
        run->backend->matmul_activated(run->backend, out, in, matrix, activation, FEW);
        mlpc_parity_run_record(run, out, count);
    }
}

/* Exact drafts rest on this: the last row of a block differs by nothing from that row alone. */
static void row_in_a_block(mlpc_parity_run *run) {
    mlpc_backend *backend = run->backend;
    const size_t width = mlpc_round_up(run->sizes->width, WHOLE_DEPTH);
    const mlpc_matrix *matrix = make_matrix(run, type_at(run, 0), MLPC_PANEL, width);
    const float *in = mlpc_parity_run_floats(run, SEVERAL * width, 0, 1);
    float *out = mlpc_parity_run_floats(run, (size_t)SEVERAL * MLPC_PANEL, 0, 1);
    if (run->pool.failed) {
        return;
    }
    backend->matmul(backend, out, in, matrix, SEVERAL);
    backend->matmul(backend, out, in + (SEVERAL - 1) * width, matrix, 1);
    const float *all = mlpc_parity_run_fetch(run, out, sizeof *out * SEVERAL * MLPC_PANEL);
    mlpc_parity_run_record_host(run, all, (size_t)SEVERAL * MLPC_PANEL);
    for (size_t column = 0; all != NULL && column < MLPC_PANEL; column++) {
        const bool is_same = all[column] == all[(size_t)(SEVERAL - 1) * MLPC_PANEL + column];
        mlpc_parity_run_record_host(run, &(float){is_same}, 1);
    }
}

/* With margins as they are, and then relative to the inputs' lengths. */
static void shortlist(mlpc_parity_run *run) {
    const size_t depth = run->sizes->mlp_width;
    const size_t count = FEW * run->sizes->width;
    const mlpc_matrix *matrix = make_matrix(run, MLPC_WEIGHTS_BF16, run->sizes->width, depth);
    const float *in = mlpc_parity_run_floats(run, FEW * depth, 0, 1);
    for (int is_relative = 0; is_relative < 2; is_relative++) {
        const float margin =
            10 / (float)run->sizes->width / (is_relative ? sqrtf((float)depth) : 1);
        float *out = mlpc_parity_run_floats(run, count, 0, 1);
        if (!run->pool.failed) {
            run->backend->refine(run->backend, out, in, matrix, (float[]){0, margin, 3 * margin},
                                 is_relative, FEW);
            mlpc_parity_run_record(run, out, count);
        }
    }
}

/* Some rows, and then all. The host works out every row, and keeps those that are not skipped. */
static void skipped_rows(mlpc_parity_run *run) {
    enum { ROWS = 4 };
    mlpc_backend *backend = run->backend;
    const size_t width = run->sizes->mlp_width;
    const mlpc_matrix *matrix = make_matrix(run, type_at(run, 0), width, run->sizes->width);
    const float *in = mlpc_parity_run_floats(run, ROWS * run->sizes->width, 0, 1);
    float *all = mlpc_parity_run_floats(run, ROWS * width, 0, 1);
    float *packed = mlpc_parity_run_floats(run, ROWS * width, 0, 1);
    const mlpc_norm norm = mlpc_parity_run_norm(run, width, false);
    for (size_t period = 2; period > 0; period--) {
        const bool *mask = mlpc_parity_run_mask(run, ROWS, period);
        float *out = mlpc_parity_run_floats(run, ROWS * width, 0, 1);
        if (run->pool.failed) {
            return;
        }
        if (run->on_device) {
            backend->skip_rows(backend, mask);
            backend->matmul(backend, out, in, matrix, ROWS);
            backend->normalise(backend, out, out, &norm, ROWS, width);
            backend->skip_rows(backend, NULL);
        } else {
            backend->matmul(backend, all, in, matrix, ROWS);
            backend->normalise(backend, all, all, &norm, ROWS, width);
            backend->gather(backend, packed, all, mask, false, ROWS, width);
            backend->scatter(backend, out, packed, mask, false, ROWS, width);
        }
        mlpc_parity_run_record(run, out, ROWS * width);
    }
}

/* The CPU rounds the inputs of INT8 products to 16 bits, and cuBLAS takes its operands in BF16.
 * With low bits, the CPU rounds inputs to 8 bits and cuBLAS does not. */
const mlpc_parity_case mlpc_product_cases[] = {
    {"BF16 products of a few rows", mlp, MLP(16, 16, 16, SEVERAL), 1e-4},
    {"INT8 products of a few rows", mlp, MLP(8, 8, 8, SEVERAL), 5e-4},
    {"low-bit products of a few rows", mlp, MLP(4, 4, 5, SEVERAL), 1e-4},
    {"products of mixed types", mlp, MLP(6, 8, 6, FEW), 5e-4},
    {"products of many rows", mlp, MLP(16, 8, 16, 0), 2e-2},
    {"low-bit products of many rows", mlp, MLP(5, 6, 4, 0), 4e-2},
    {"activations", activations, 0, 1e-4},
    {"a row alone and in a block", row_in_a_block, 16, 1e-4},
    {"that in INT8", row_in_a_block, 8, 5e-4},
    {"that with low bits", row_in_a_block, 5, 1e-4},
    {"the head's shortlist", shortlist, 0, 1e-4},
    {"skipped rows", skipped_rows, 16, 1e-4},
    {"skipped rows with low bits", skipped_rows, 4, 1e-4},
    {0},
};

const mlpc_parity_case mlpc_large_product_cases[] = {
    {"low-bit products of long rows", long_rows, 27648, 1e-4},
    {0},
};
