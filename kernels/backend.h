/* What the forward pass asks of a device. Buffers are the backend's own: host code reaches them
 * only through upload and download. Operations may run late, so they report no failure; `finish`
 * waits for them and reports the first. A backend serves one calling thread at a time. */
#ifndef MLPC_KERNELS_BACKEND_H
#define MLPC_KERNELS_BACKEND_H

#include "base/dtype.h"
#include "base/pool.h"
#include "kernels/kernels.h"
#include "kernels/weight_types.h"

/* A weight matrix, in whatever layout its backend multiplies fastest. */
typedef struct mlpc_matrix mlpc_matrix;

/* Host memory: [rows, depth] of BF16, F16 or F32. */
typedef struct mlpc_weights {
    const void *values;
    mlpc_dtype dtype;
    size_t rows;
    const float *biases; /* [rows], or NULL */
} mlpc_weights;

/* A matrix of a calibrated type, in host memory. */
typedef struct mlpc_calibrated {
    mlpc_weight_type type;
    const void *panels;
    const float *factors; /* [2, depth], for mlpc_kernels.hadamard */
} mlpc_calibrated;

/* RMSNorm or, with biases, LayerNorm. The arrays are the backend's. */
typedef struct mlpc_norm {
    const float *weights;
    const float *biases; /* may be NULL */
    float epsilon;
} mlpc_norm;

/* A row of attention's input is [heads + 2 × kv_heads, head_size]: queries, keys, then values. */
typedef struct mlpc_attention_shape {
    size_t heads;
    size_t kv_heads;
    size_t head_size;
    size_t rotary_pairs; /* element j turns with j + rotary_pairs, and any others stay */
    bool has_f16_state;
    size_t window; /* the most keys that a token sees, its own among them; 0 for all */
} mlpc_attention_shape;

static inline size_t mlpc_attention_row_size(const mlpc_attention_shape *shape) {
    return (shape->heads + 2 * shape->kv_heads) * shape->head_size;
}

/* Of one head's key in a state, or of its value. */
static inline size_t mlpc_attention_key_bytes(const mlpc_attention_shape *shape) {
    return shape->head_size * (shape->has_f16_state ? sizeof(uint16_t) : sizeof(float));
}

/* See kernels/bounded.h. */
typedef struct mlpc_bounded_shape mlpc_bounded_shape;
typedef struct mlpc_bounded_call mlpc_bounded_call;

/* A Gated DeltaNet layer between its two projections. A row of its input holds the channels that
 * are convolved (queries, keys, then values), the output's gates, and for each value head the
 * logits of its rate and then of its decay. The arrays are the backend's. */
typedef struct mlpc_delta_net {
    size_t key_heads;
    size_t value_heads;
    size_t key_size;
    size_t value_size;
    size_t taps;
    const float *filters;     /* [taps, channels] */
    const float *log_decays;  /* [value_heads] */
    const float *step_biases; /* [value_heads] */
    mlpc_norm norm;           /* [value_size] */
} mlpc_delta_net;

static inline size_t mlpc_delta_output_size(const mlpc_delta_net *net) {
    return net->value_heads * net->value_size;
}

static inline size_t mlpc_delta_channels(const mlpc_delta_net *net) {
    return 2 * net->key_heads * net->key_size + mlpc_delta_output_size(net);
}

static inline size_t mlpc_delta_row_size(const mlpc_delta_net *net) {
    return mlpc_delta_channels(net) + mlpc_delta_output_size(net) + 2 * net->value_heads;
}

/* Each head's matrix, and then the channels of the last `taps` tokens. */
static inline size_t mlpc_delta_state_floats(const mlpc_delta_net *net) {
    return net->key_size * mlpc_delta_output_size(net) + net->taps * mlpc_delta_channels(net);
}

/* Consecutive rows of a batch that continue one sequence. */
typedef struct mlpc_row_span {
    void *state;     /* the sequence's buffer for the layer at hand */
    void *undo;      /* where a recurrent mixer keeps what it needs to forget rows; may be NULL */
    size_t capacity; /* the tokens that the state has room for */
    size_t position; /* of the first row */
    size_t first_row;
    size_t rows;
    size_t undo_rows; /* that `undo` has room for */
} mlpc_row_span;

typedef struct mlpc_backend mlpc_backend;

struct mlpc_backend {
    const char *name;            /* "cpu", or the GPU's */
    const mlpc_kernels *kernels; /* for the work that stays on the host */
    int threads;
    bool is_host;        /* so that its buffers need no copying to be read or written */
    size_t matrix_bytes; /* of all that were loaded */

    /* Zeroed, and owned by `pool`. NULL, with the pool marked failed, if memory is short. */
    void *(*allocate)(mlpc_backend *self, mlpc_pool *pool, size_t bytes);
    void (*upload)(mlpc_backend *self, void *buffer, const void *host, size_t bytes);
    void (*download)(mlpc_backend *self, void *host, const void *buffer, size_t bytes);
    void (*copy)(mlpc_backend *self, void *to, const void *from, size_t bytes);

    /* Stacks `parts` into one matrix that lives as long as the backend, or gives NULL. */
    const mlpc_matrix *(*load_matrix)(mlpc_backend *self, const mlpc_weights *parts,
                                      size_t part_count, size_t depth, mlpc_weight_type type);
    /* Likewise, with a copy of `weights` in place of the parts' values. */
    const mlpc_matrix *(*load_calibrated)(mlpc_backend *self, const mlpc_weights *parts,
                                          size_t part_count, size_t depth,
                                          const mlpc_calibrated *weights);
    /* out = in × matrixᵀ + its biases, here and below */
    void (*matmul)(mlpc_backend *self, float *out, const float *in, const mlpc_matrix *matrix,
                   size_t rows);
    /* out = activation(in × gateᵀ) × (in × upᵀ); `scratch` is as large as `out` */
    void (*matmul_gated)(mlpc_backend *self, float *out, float *scratch, const float *in,
                         const mlpc_matrix *gate, const mlpc_matrix *up, mlpc_activation activation,
                         size_t rows);

    /* out = activation(in × matrixᵀ) */
    void (*matmul_activated)(mlpc_backend *self, float *out, const float *in,
                             const mlpc_matrix *matrix, mlpc_activation activation, size_t rows);

    /* `out` holds estimates of in × matrixᵀ, for a BF16 matrix. Those within a margin of their
     * row's largest become what matmul gives, and so do their neighbours in a panel. `margins` is
     * host memory [rows], and may be relative to each input's length. A device takes
     * `skippable_rows`. */
    void (*refine)(mlpc_backend *self, float *out, const float *in, const mlpc_matrix *matrix,
                   const float *margins, bool are_relative, size_t rows);

    /* `out` may be `in` */
    void (*normalise)(mlpc_backend *self, float *out, const float *in, const mlpc_norm *norm,
                      size_t rows, size_t width);
    /* out += in, and out ×= in */
    void (*add)(mlpc_backend *self, float *out, const float *in, size_t count);
    void (*scale)(mlpc_backend *self, float *out, const float *in, size_t count);
    /* Gather packs the rows whose `mask` byte equals `wanted`, and returns how many they are.
     * Scatter puts such packed rows back. */
    size_t (*gather)(mlpc_backend *self, float *packed, const float *all, const bool *mask,
                     bool wanted, size_t rows, size_t width);
    void (*scatter)(mlpc_backend *self, float *all, const float *packed, const bool *mask,
                    bool wanted, size_t rows, size_t width);

    /* Normalises each head of the queries and of the keys, if there are `norms` [2], and turns
     * them. A row of `rotations` holds rotary_pairs cosines and then as many sines. */
    void (*rotate)(mlpc_backend *self, float *qkv, const mlpc_norm *norms, const float *rotations,
                   const mlpc_attention_shape *shape, size_t rows);
    /* Attention of every row to every row, with no state. It has as many kv_heads as heads. */
    void (*attend_all)(mlpc_backend *self, float *out, const float *qkv,
                       const mlpc_attention_shape *shape, size_t rows);
    /* Adds the rows' keys and values to their sequences' state, and writes causal
     * attention to out [rows, heads, head_size]. `spans` is host memory. */
    void (*attend)(mlpc_backend *self, float *out, const float *qkv,
                   const mlpc_attention_shape *shape, const mlpc_row_span *spans,
                   size_t span_count);
    size_t (*attention_state_bytes)(const mlpc_attention_shape *shape, size_t capacity);
    /* Copies the state of the tokens before from->position. */
    void (*copy_attention_state)(mlpc_backend *self, const mlpc_attention_shape *shape,
                                 const mlpc_row_span *to, const mlpc_row_span *from);

    void (*attend_bounded)(mlpc_backend *self, const mlpc_bounded_shape *shape,
                           const mlpc_bounded_call *call);
    /* Takes back the rows of a span's last call that `kept` lacks. */
    void (*restore_pairs)(mlpc_backend *self, const mlpc_bounded_shape *shape,
                          const mlpc_row_span *kept);

    /* Runs the rows through their sequences' state, and writes out [rows, output_size]. `scratch`
     * is [rows, channels], and is left with each value's error of recall in its channels. `spans`
     * is host memory. */
    void (*recur)(mlpc_backend *self, float *out, float *scratch, const float *in,
                  const mlpc_delta_net *net, const mlpc_row_span *spans, size_t span_count);

    /* The bytes a second at which it can now read a buffer as large as its matrices, up to 1 GiB.
     * NaN if memory is short. */
    double (*measure_bandwidth)(mlpc_backend *self);

    mlpc_status (*finish)(mlpc_backend *self, mlpc_error *error);

    /* Only a device has the rest. */

    size_t (*free_bytes)(mlpc_backend *self);
    /* Host memory that downloads reach at full speed. As `allocate`, but not zeroed. */
    void *(*allocate_pinned)(mlpc_backend *self, mlpc_pool *pool, size_t bytes);
    /* Sends what has been asked for, without waiting. A device replays the passes that it knows. */
    void (*end_pass)(mlpc_backend *self);
    /* Until it is called with NULL, products and norms leave untouched the rows that `mask` marks,
     * and read no weight if it marks all. The host never learns which. It is for up to
     * `skippable_rows`. */
    void (*skip_rows)(mlpc_backend *self, const bool *mask);
    size_t skippable_rows; /* up to these many, a row's product is also the same in any batch */
    const struct mlpc_lookups *lookups;
    const struct mlpc_fit_operations *fitting;
};

/* gate = activation(gate) × up, on the host */
static inline void mlpc_activate_gated(const mlpc_kernels *kernels, float *gate, const float *up,
                                       mlpc_activation activation, size_t count) {
    if (activation == MLPC_SILU) {
        kernels->swiglu(gate, up, count);
        return;
    }
    kernels->activate(gate, activation, count);
#pragma omp simd
    for (size_t index = 0; index < count; index++) {
        gate[index] *= up[index];
    }
}

/* A new buffer that holds these bytes; NULL if `host` is, or as for `allocate`. */
static inline void *mlpc_backend_copy_of(mlpc_backend *backend, mlpc_pool *pool, const void *host,
                                         size_t bytes) {
    void *buffer = host != NULL ? backend->allocate(backend, pool, bytes) : NULL;
    if (buffer != NULL) {
        backend->upload(backend, buffer, host, bytes);
    }
    return buffer;
}

/* `pool` owns the backend, and must stay at its address. For `threads`, see mlpc_thread_count. */
mlpc_status mlpc_cpu_backend_create(mlpc_pool *pool, const mlpc_kernels *kernels, size_t threads,
                                    mlpc_backend **backend, mlpc_error *error);

#endif
