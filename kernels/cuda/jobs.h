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
    MLPC_BLOCK_THREADS = 256, /* these two are for kernels that need more than 64 registers */
    MLPC_WIDE_THREADS = 512,
    MLPC_FEW_ROWS = 16, /* the most that the kernels for decoding take */

    MLPC_TILE = 16,          /* a product's columns, for one block */
    MLPC_PRODUCT_STEP = 128, /* of its depth, for one warp at a time */
    MLPC_SCALE_GROUP = 32,   /* INT8 weights that share a scale; a matrix's stride is a multiple */
    MLPC_STEP_GROUP = 64,    /* likewise for low-bit weights and their step */
    MLPC_ENCODED_TAIL = 16,  /* the bytes after an encoded row, which begin with its scale */

    MLPC_KEY_RUN = 64,  /* consecutive keys that go to one block; also the most splits */
    MLPC_HEAD_TILE = 4, /* query heads that read a key together */

    MLPC_CHUNK = 32,        /* DeltaNet's tokens, in its matrix form */
    MLPC_THREAD_CELLS = 32, /* of its state, in one thread's registers */

    MLPC_DIRECTION_BATCH = 8, /* of a router or a predictor, for one block at a time */
    MLPC_NO_ACTIVATION = 255,
};

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

typedef struct mlpc_copy_job {
    void *to;
    const void *from; /* NULL for zeros */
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

/* in += update; out = norm(in) */
typedef struct mlpc_rows_job {
    float *out;
    float *in;
    const float *update; /* may be NULL */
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

/* BF16 and INT8 values are [columns, stride], with zeros past the depth.
 *
 * Low-bit values are [tiles, stride / MLPC_STEP_GROUP], each of 32 × `bits` words: first [32][4]
 * with the top four bits of each value, and then [bits - 4][32] with one further bit. Lane l's
 * words hold eight quads. Quad q has column l / 4 + 8 × (q % 2), from k = 16 × (l % 4) + 4 × (q /
 * 2). Its bits are the top ones of a signed byte. */
typedef struct mlpc_cuda_matrix {
    const void *values;  /* NULL for no matrix */
    const void *scales;  /* of INT8, BF16 [columns, stride / MLPC_SCALE_GROUP]; of low bits, floats
                            [tiles, MLPC_TILE] */
    const int8_t *steps; /* of low bits: [tiles, stride / MLPC_STEP_GROUP, MLPC_TILE] */
    const float *biases;
    size_t bits;
    size_t columns;
    size_t depth;
    size_t stride;
} mlpc_cuda_matrix;

/* out = activation(in × matrixᵀ) × (in × upᵀ). A low-bit matrix reads encoded rows. */
typedef struct mlpc_product_job {
    float *out;
    const void *in;
    const void *up_in;   /* for finish_product, in × upᵀ */
    const bool *skipped; /* rows that are left untouched; may be NULL */
    const float *floors; /* if set, so are tiles whose values in `out` are all below their row's */
    mlpc_cuda_matrix matrix;
    mlpc_cuda_matrix up;
    size_t activation;
    size_t rows;
} mlpc_product_job;

/* floors = each row's largest value - its margin, which the length of `in` scales if it is set. */
typedef struct mlpc_floor_job {
    float *floors;
    const float *values;
    const float *margins;
    const float *in;
    size_t columns;
    size_t depth;
} mlpc_floor_job;

/* Makes a product's inputs, in BF16 [rows, stride] or in INT8 [rows, stride + MLPC_ENCODED_TAIL].
 */
typedef struct mlpc_encode_job {
    void *out;
    const float *in;
    const float *factors; /* as for mlpc_kernels.hadamard; NULL if the rows are not turned */
    float *spill;         /* [rows, depth], if a row is too long for shared memory */
    const bool *skipped;
    size_t in_int8;
    size_t depth;
    size_t stride;
} mlpc_encode_job;

/* Writes some of a narrower matrix's columns in BF16. `first` begins a tile. */
typedef struct mlpc_widen_job {
    uint16_t *out;
    mlpc_cuda_matrix matrix;
    size_t first;
    size_t columns;
} mlpc_widen_job;

/* An attention state is [capacity, 2 × kv_heads, head_size]: a token's keys, then its values. */
typedef struct mlpc_cuda_span {
    void *state;
    size_t position;
    size_t first_row;
    size_t rows;
    size_t first_chunk; /* of a DeltaNet prompt */
} mlpc_cuda_span;

typedef struct mlpc_cuda_heads {
    size_t heads;
    size_t kv_heads;
    size_t size;
    size_t window;
    size_t has_f16_state;
} mlpc_cuda_heads;

typedef struct mlpc_rotate_job {
    float *qkv;
    const float *rotations;
    mlpc_cuda_norm query_norm;
    mlpc_cuda_norm key_norm;
    mlpc_cuda_heads shape;
    size_t rotary_pairs;
} mlpc_rotate_job;

typedef struct mlpc_attention_job {
    float *out;
    const float *qkv;
    const mlpc_cuda_span *spans; /* of one row each */
    float *partials;             /* [spans, tiles of heads, splits, MLPC_HEAD_TILE, size + 2] */
    unsigned *arrivals;          /* [spans, tiles of heads] */
    mlpc_cuda_heads shape;
    size_t splits;
} mlpc_attention_job;

/* Some rows of one span, as the operands of cuBLAS. Its "lines" are [kv_heads, rows, the heads that
 * share one]. Heads are padded to `stride`, and the keys from `first_key` on to `keys`. */
typedef struct mlpc_prompt_job {
    float *out;
    const float *qkv;
    mlpc_cuda_span span;
    mlpc_cuda_heads shape;
    uint16_t *queries; /* [lines, stride] */
    uint16_t *state;   /* [keys, 2 × kv_heads, stride] */
    float *scores;     /* these two are [lines, keys] */
    uint16_t *shares;
    float *mixed; /* like the queries */
    size_t stride;
    size_t first_key;
    size_t keys;
} mlpc_prompt_job;

/* As in mlpc_bounded_head, with its span. */
typedef struct mlpc_cuda_bounded_head {
    float *priorities;
    uint32_t *positions;
    void *keys;
    void *values;
    uint32_t *log; /* may be NULL */
    size_t slots;
    size_t position;
    size_t first_row;
    size_t rows;
} mlpc_cuda_bounded_head;

/* As in mlpc_bounded_call. */
typedef struct mlpc_bounded_job {
    float *out;
    const float *qkv;
    const float *controls;
    const float *recalled;
    const float *errors;
    size_t error_stride;
    const mlpc_cuda_bounded_head *items; /* [spans, kv_heads] */
    mlpc_cuda_heads shape;
    size_t first;
    size_t entry_words;
    double least_error;
} mlpc_bounded_job;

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
    float *chunks; /* [chunks, value_heads, MLPC_CHUNK_FLOATS] */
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
    size_t slices;     /* the threads that share a column of the state */
    size_t key_stride; /* key_size, padded to a quad for each of them */
} mlpc_delta_job;

/* A chunk's queries and keys, two matrices [MLPC_CHUNK, MLPC_CHUNK], and its summed log decays. */
#define MLPC_CHUNK_FLOATS(key_stride) (MLPC_CHUNK * (2 * (key_stride) + (size_t)2 * MLPC_CHUNK + 1))

typedef struct mlpc_cuda_direction {
    float v_scale;
    float u_scale;
    float low;
    float high;
    float inverse_spread;
    float mean_along;
} mlpc_cuda_direction;

/* Here and in a part, a row is padded with zeros to a multiple of MLPC_ROW_PADDING. Directions past
 * `wide_rank` have 16 bits for a quad, which holds the top halves of its bytes 2, 0, 3 and 1. */
enum { MLPC_ROW_PADDING = 8 };

typedef struct mlpc_cuda_region {
    const float *centre; /* these four may lie in mapped host memory */
    const float *mean;
    const int8_t *v;
    const int8_t *u;
    const mlpc_cuda_direction *directions;
    uint32_t rank;
    uint32_t wide_rank;
    float rows;
    float mean_energy;
    float screen_bias;
    float gate_bias;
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

/* How far a row has come. Its coordinates follow this. */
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
    mlpc_rows_job inputs;        /* they are its `out`, and are yet to be made if it has a norm */
    const uint32_t *parts;
    uint32_t *history; /* [rows, 2] */
    float *outputs;
    bool *hit;
    char *routes;
    size_t route_stride;
    float *partials;    /* [rows, blocks, the padded width] */
    unsigned *arrivals; /* [rows] */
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
    mlpc_floor_job floor;
    mlpc_encode_job encode;
    mlpc_widen_job widen;
    mlpc_rotate_job rotate;
    mlpc_attention_job attention;
    mlpc_prompt_job prompt;
    mlpc_bounded_job bounded;
    mlpc_softmax_job softmax;
    mlpc_delta_job delta;
    mlpc_lookup_job lookup;
    mlpc_gather_job gather;
    mlpc_batch_job batch;
} mlpc_cuda_job;

/* The bound keeps a kernel to the registers with which such a block can be launched. */
#ifdef __CUDACC__
#define MLPC_BOUNDED_KERNEL(name, threads, blocks)                                                 \
    extern "C" __global__ void __launch_bounds__(threads, blocks)                                  \
        name(const __grid_constant__ mlpc_cuda_job jobs)
#else
#define MLPC_BOUNDED_KERNEL(name, threads, blocks) void name(const mlpc_cuda_job jobs)
#endif
#define MLPC_KERNEL(name) MLPC_BOUNDED_KERNEL(name, MLPC_MOST_THREADS, 1)
#define MLPC_WIDE_KERNEL(name) MLPC_BOUNDED_KERNEL(name, MLPC_WIDE_THREADS, 1)
#define MLPC_BLOCK_KERNEL(name) MLPC_BOUNDED_KERNEL(name, MLPC_BLOCK_THREADS, 2)
/* For a grid too small to put two blocks on a multiprocessor, so that one may have all registers.
 */
#define MLPC_LONE_KERNEL(name) MLPC_BOUNDED_KERNEL(name, MLPC_BLOCK_THREADS, 1)

/* Each says which job it takes, and what a block of its grid (x, y) does. */

MLPC_KERNEL(mlpc_kernel_copy);      /* copy; any grid */
MLPC_KERNEL(mlpc_kernel_add);       /* pair; any grid */
MLPC_KERNEL(mlpc_kernel_scale);     /* pair; any grid */
MLPC_KERNEL(mlpc_kernel_read);      /* pair; any grid. It only reads zeros, to be timed */
MLPC_KERNEL(mlpc_kernel_normalise); /* rows; a row */
MLPC_KERNEL(mlpc_kernel_move);      /* move; a row */

/* product; a tile. Shares MLPC_FEW_ROWS × MLPC_TILE for each warp */
MLPC_BLOCK_KERNEL(mlpc_kernel_multiply);
MLPC_KERNEL(mlpc_kernel_finish_product); /* product; (row, a column for each thread) */
MLPC_KERNEL(mlpc_kernel_find_floors);    /* floor; a row */
MLPC_KERNEL(mlpc_kernel_encode);         /* encode; a row. Shares one that is turned */
MLPC_KERNEL(mlpc_kernel_widen);          /* widen; any grid */

MLPC_KERNEL(mlpc_kernel_rotate);   /* rotate; (row, head of the queries or keys) */
MLPC_KERNEL(mlpc_kernel_remember); /* attention; a span */
/* attention; (span, split and tile of heads). Shares MLPC_HEAD_TILE × (2 × size, padded to a quad,
 * + MLPC_KEY_RUN + 3) */
MLPC_BLOCK_KERNEL(mlpc_kernel_attend);

MLPC_KERNEL(mlpc_kernel_narrow_queries); /* prompt; a line */
MLPC_KERNEL(mlpc_kernel_narrow_state);   /* prompt; a key */
MLPC_KERNEL(mlpc_kernel_causal_softmax); /* prompt; a line */
MLPC_KERNEL(mlpc_kernel_place_heads);    /* prompt; a line */
MLPC_KERNEL(mlpc_kernel_softmax);        /* softmax; a row */

/* bounded; (span, key-value head). The first shares MLPC_HEAD_TILE × (2 × size + its threads) */
MLPC_BLOCK_KERNEL(mlpc_kernel_attend_bounded);
MLPC_KERNEL(mlpc_kernel_restore_pairs);

MLPC_KERNEL(mlpc_kernel_convolve); /* delta; (span, a channel for each lane) */
/* delta; (span of a few rows, value head). Shares 2 × key_stride + 4 for each row */
MLPC_WIDE_KERNEL(mlpc_kernel_recur);
/* delta; (chunk, value head). Shares MLPC_CHUNK × (key_stride + 2 × MLPC_CHUNK + 6) */
MLPC_BLOCK_KERNEL(mlpc_kernel_solve_chunk);
/* delta; (span, value head and a column for each lane). Shares 32 × (key_stride + 2 × MLPC_CHUNK)
 */
MLPC_LONE_KERNEL(mlpc_kernel_recur_chunks);
MLPC_KERNEL(mlpc_kernel_gate_chunk); /* delta; (chunk, value head) */

/* lookup; (row, some directions). Both share these, and the first also the router's dimensions */
enum { MLPC_PROJECTION_FLOATS = ((MLPC_WARP + 1) * (MLPC_DIRECTION_BATCH + 1) + 3) / 4 * 4 };
MLPC_WIDE_KERNEL(mlpc_kernel_route);
MLPC_WIDE_KERNEL(mlpc_kernel_answer);

MLPC_KERNEL(mlpc_kernel_gather);          /* gather; a row */
MLPC_KERNEL(mlpc_kernel_centre);          /* batch; (matrix, a column for each thread) */
MLPC_KERNEL(mlpc_kernel_divide_by_roots); /* batch; a row, here and below */
MLPC_KERNEL(mlpc_kernel_quantise);
MLPC_KERNEL(mlpc_kernel_choose);
MLPC_KERNEL(mlpc_kernel_add_ridge);
MLPC_KERNEL(mlpc_kernel_take_last_rows);

#endif
