/* The kernels and their arguments, for host code and device code alike.
 *
 * Every kernel takes the same union, and no job has padding, so that two launches can be compared
 * as bytes. Hence a flag is a size_t and a real number a double. Pointers are the device's. */
#ifndef MLPC_KERNELS_CUDA_JOBS_H
#define MLPC_KERNELS_CUDA_JOBS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "formats/features.h"
#include "kernels/activation.h"

enum {
    MLPC_WARP = 32,
    MLPC_MOST_THREADS = 1024,
    /* A block's shared memory begins with these, which its reductions use. */
    MLPC_REDUCTION_FLOATS = MLPC_WARP,
    MLPC_FEW_ROWS = 8,     /* the most that our own product takes */
    MLPC_SCALE_GROUP = 32, /* INT8 weights that share a scale; a matrix's stride is a multiple */
    MLPC_KEY_RUN = 8,      /* consecutive keys that go to one warp */
    MLPC_ANSWER_COLUMNS = 128, /* of a prediction, for one block */
    MLPC_NO_ACTIVATION = 255,
};

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

typedef struct mlpc_copy_job {
    void *to;
    const void *from;
    size_t bytes;
} mlpc_copy_job;

typedef struct mlpc_pair_job {
    float *out;
    const float *in;
    size_t count;
} mlpc_pair_job;

typedef struct mlpc_cuda_norm {
    const float *weights; /* NULL for no norm */
    const float *biases;
    double epsilon;
} mlpc_cuda_norm;

typedef struct mlpc_rows_job {
    float *out;
    const float *in;
    size_t width;
    mlpc_cuda_norm norm;
    const bool *skipped; /* for each row; may be NULL */
} mlpc_rows_job;

typedef struct mlpc_move_job {
    float *to;
    const float *from;
    const bool *mask;
    size_t wanted;
    size_t packs; /* else it unpacks */
    size_t width;
} mlpc_move_job;

/* [columns, stride], with zeros past the depth. */
typedef struct mlpc_cuda_matrix {
    const void *values;     /* BF16, or INT8 if there are scales; NULL for no matrix */
    const uint16_t *scales; /* BF16 [columns, stride / MLPC_SCALE_GROUP] */
    const float *biases;
    size_t columns;
    size_t depth;
    size_t stride;
} mlpc_cuda_matrix;

/* out = activation(in × matrixᵀ) × (in × upᵀ) */
typedef struct mlpc_product_job {
    float *out;
    const float *in;     /* for finish_product, in × upᵀ */
    const bool *skipped; /* rows that are left untouched; may be NULL */
    mlpc_cuda_matrix matrix;
    mlpc_cuda_matrix up;
    size_t activation;
    size_t rows;
} mlpc_product_job;

/* Writes BF16 [rows, stride]: the inputs or, if there are none, the matrix's rows from `first`. */
typedef struct mlpc_narrow_job {
    uint16_t *out;
    const float *in;
    mlpc_cuda_matrix matrix;
    size_t first;
    size_t rows;
} mlpc_narrow_job;

/* An attention state is [capacity, 2 × kv_heads, head_size]: a token's keys, then its values. */
typedef struct mlpc_cuda_span {
    float *state;
    size_t position;
    size_t first_row;
    size_t rows;
} mlpc_cuda_span;

typedef struct mlpc_attention_job {
    float *out; /* for rotate, the same as `qkv` */
    const float *qkv;
    const float *rotations;
    const mlpc_cuda_span *spans; /* one for each row */
    mlpc_cuda_norm query_norm;
    mlpc_cuda_norm key_norm;
    size_t heads;
    size_t kv_heads;
    size_t head_size;
    size_t rotary_pairs;
    size_t window;
} mlpc_attention_job;

typedef struct mlpc_softmax_job {
    float *values;
    size_t width;
    double scale;
} mlpc_softmax_job;

/* As in mlpc_delta_net. */
typedef struct mlpc_delta_job {
    float *out;
    float *convolved;
    const float *in;
    const mlpc_cuda_span *spans;
    const float *filters;
    const float *log_decays;
    const float *step_biases;
    mlpc_cuda_norm norm;
    size_t key_heads;
    size_t value_heads;
    size_t key_size;
    size_t value_size;
    size_t taps;
    size_t channels;
    size_t row_size;
} mlpc_delta_job;

typedef struct mlpc_cuda_direction {
    float v_scale;
    float u_scale;
    float low;
    float high;
    float inverse_spread;
    float mean_along;
} mlpc_cuda_direction;

/* Here and in a part, a row is padded with zeros to a multiple of four. */
typedef struct mlpc_cuda_region {
    const float *centre; /* these four may lie in mapped host memory */
    const float *mean;
    const int8_t *v;
    const int8_t *u;
    const mlpc_cuda_direction *directions;
    uint32_t rank;
    float rows;
    float mean_energy;
    float screen_bias;
    float gate_bias;
    uint32_t unused;
} mlpc_cuda_region;

typedef struct mlpc_cuda_part {
    const float *mean;
    const int8_t *projection;
    const float *projection_scales;
    const int8_t *centroids;
    const float *centroid_scales;
    const float *centroid_energies;
    const mlpc_cuda_region *regions;
    size_t dimensions;
    size_t region_count; /* 0 for a part that is absent */
    float screen_weights[MLPC_SCREEN_FEATURES];
    float gate_weights[MLPC_GATE_FEATURES];
} mlpc_cuda_part;

/* How far a row has come. Its workspace holds this, and then its coordinates and their energy. */
typedef struct mlpc_cuda_route {
    int32_t region; /* negative if it has missed */
    uint32_t asked;
    float log_distance;
    float log_outside;
} mlpc_cuda_route;

typedef struct mlpc_cuda_thresholds {
    float screen;
    float gate;
} mlpc_cuda_thresholds;

/* As in mlpc_device_lookup. */
typedef struct mlpc_lookup_job {
    const mlpc_cuda_part *layer; /* [2]; NULL if every row misses */
    const float *inputs;
    const uint32_t *parts;
    uint32_t *history; /* [rows, 2] */
    float *outputs;
    bool *hit;
    char *workspace;
    size_t workspace_stride;
    size_t width;
    size_t patience;
    mlpc_cuda_thresholds other;
    mlpc_cuda_thresholds vision;
} mlpc_lookup_job;

typedef struct mlpc_gather_job {
    float *out;
    const uint16_t *values;
    const uint32_t *picks; /* NULL for each row in turn */
    const float *offset;
    size_t width;
} mlpc_gather_job;

/* For the operations of kernels/fitting.h that change a batch of matrices. */
typedef struct mlpc_batch_job {
    float *values;
    const float *in; /* weights, energies, or other matrices */
    const float *ridges;
    float *results; /* means or scales */
    int8_t *integers;
    uint32_t *chosen;
    size_t rows;
    size_t columns;
    double unit;
} mlpc_batch_job;

#pragma GCC diagnostic pop

typedef union mlpc_cuda_job {
    mlpc_copy_job copy;
    mlpc_pair_job pair;
    mlpc_rows_job rows;
    mlpc_move_job move;
    mlpc_product_job product;
    mlpc_narrow_job narrow;
    mlpc_attention_job attention;
    mlpc_softmax_job softmax;
    mlpc_delta_job delta;
    mlpc_lookup_job lookup;
    mlpc_gather_job gather;
    mlpc_batch_job batch;
} mlpc_cuda_job;

/* The bound keeps a kernel to the registers with which any block can be launched. */
#ifdef __CUDACC__
#define MLPC_KERNEL(name)                                                                          \
    extern "C" __global__ void __launch_bounds__(MLPC_MOST_THREADS) name(mlpc_cuda_job jobs)
#else
#define MLPC_KERNEL(name) void name(mlpc_cuda_job jobs)
#endif

/* Each says which job it takes, and what a block of its grid (x, y) does. */

MLPC_KERNEL(mlpc_kernel_copy);      /* copy; any grid */
MLPC_KERNEL(mlpc_kernel_add);       /* pair; any grid */
MLPC_KERNEL(mlpc_kernel_scale);     /* pair; any grid */
MLPC_KERNEL(mlpc_kernel_read);      /* pair; any grid. It only reads zeros, to be timed */
MLPC_KERNEL(mlpc_kernel_normalise); /* rows; a row */
MLPC_KERNEL(mlpc_kernel_move);      /* move; a row */

MLPC_KERNEL(mlpc_kernel_multiply);       /* product; a column for each warp */
MLPC_KERNEL(mlpc_kernel_narrow);         /* narrow; any grid */
MLPC_KERNEL(mlpc_kernel_finish_product); /* product; any grid */

MLPC_KERNEL(mlpc_kernel_rotate);   /* attention; (row, head of the queries or keys) */
MLPC_KERNEL(mlpc_kernel_remember); /* attention; a row */
MLPC_KERNEL(mlpc_kernel_attend);   /* attention; (row, head). Shares head_size + 2 for each warp */
MLPC_KERNEL(mlpc_kernel_softmax);  /* softmax; a row */

MLPC_KERNEL(mlpc_kernel_convolve); /* delta; (span, a channel for each thread) */
MLPC_KERNEL(mlpc_kernel_recur); /* delta; (span, value head). Shares 2 × key_size + 2 × threads */

MLPC_KERNEL(mlpc_kernel_project_row); /* lookup; (row, some directions) */
MLPC_KERNEL(mlpc_kernel_route);       /* lookup; a row */
MLPC_KERNEL(mlpc_kernel_locate_row);  /* lookup; (row, some directions) */
MLPC_KERNEL(mlpc_kernel_answer);      /* lookup; (row, some columns). Shares 4 × threads */

MLPC_KERNEL(mlpc_kernel_gather);          /* gather; a row */
MLPC_KERNEL(mlpc_kernel_centre);          /* batch; (matrix, a column for each thread) */
MLPC_KERNEL(mlpc_kernel_divide_by_roots); /* batch; a row, here and below */
MLPC_KERNEL(mlpc_kernel_quantise);
MLPC_KERNEL(mlpc_kernel_choose);
MLPC_KERNEL(mlpc_kernel_add_ridge);
MLPC_KERNEL(mlpc_kernel_take_last_rows);

#endif
