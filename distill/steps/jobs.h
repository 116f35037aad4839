/* The arithmetic of training that is no matrix product. Each step is written once, in the headers
 * beside this one, and compiled for the CPU and for CUDA. It falls into independent groups: one
 * thread takes a group on the CPU, and one block on a GPU.
 *
 * Pointers are the backend's. `d_x` is the loss's gradient with respect to x. The rows of a step
 * are one piece of a sequence. */
#ifndef MLPC_DISTILL_STEPS_JOBS_H
#define MLPC_DISTILL_STEPS_JOBS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each names its job, and what a group is. */
typedef enum mlpc_step_kind {
    MLPC_STEP_NORM_BACK,     /* norm; a row */
    MLPC_STEP_GATE,          /* gate; a row */
    MLPC_STEP_GATE_BACK,     /* likewise */
    MLPC_STEP_SOFTMAX,       /* softmax; a row of a head */
    MLPC_STEP_SOFTMAX_BACK,  /* likewise */
    MLPC_STEP_BLEND,         /* blend; a key-value head of a row */
    MLPC_STEP_BLEND_BACK,    /* likewise */
    MLPC_STEP_ROTATE_BACK,   /* rotate; a query or key head of a row */
    MLPC_STEP_CONVOLVE,      /* convolve; a row */
    MLPC_STEP_CONVOLVE_BACK, /* convolve; MLPC_STEP_CHANNELS channels */
    MLPC_STEP_CHUNK_INPUTS,  /* recur; an item */
    MLPC_STEP_CHUNK_SOLVE,   /* likewise */
    MLPC_STEP_CHUNK_BACK,    /* likewise */
    MLPC_STEP_CARRY,         /* carry; a value head */
    MLPC_STEP_OUTPUTS,       /* recur; a value head of a row */
    MLPC_STEP_OUTPUTS_BACK,  /* likewise, and also for the rows that fill the last chunk */
    MLPC_STEP_VALUES_BACK,   /* recur; a value head of a row */
    MLPC_STEP_DECAYS_BACK,   /* recur; a value head */
    MLPC_STEP_KEYS_BACK,     /* recur; a query or key head of a row */
    MLPC_STEP_MATCH,         /* match; a row */
    MLPC_STEP_MATCH_BACK,    /* likewise */
    MLPC_STEP_SQUARED_ERROR, /* error; a row */
    MLPC_STEP_DIVERGENCE,    /* divergence; a row */
    MLPC_STEP_SUM_SQUARES,   /* adamw; MLPC_STEP_BLOCK values */
    MLPC_STEP_ADAMW,         /* likewise */
} mlpc_step_kind;

enum { MLPC_STEP_CHANNELS = 128, MLPC_STEP_BLOCK = 8192, MLPC_STEP_CHUNK = 32 };

/* RMSNorm. It adds to d_in. */
typedef struct mlpc_norm_step {
    float *d_in;
    const float *d_out;
    const float *in;
    const float *weights;
    float epsilon;
} mlpc_norm_step;

/* out = activation(gates) × factors. Going back, `out` holds its gradient, and the other two are
 * replaced by theirs. */
typedef struct mlpc_gate_step {
    float *out;
    float *gates;
    float *factors; /* NULL for ones */
    bool is_silu;   /* else a sigmoid */
} mlpc_gate_step;

/* Causal, and in place, on [heads, rows, width]. The rows are the last of the width's keys. */
typedef struct mlpc_softmax_step {
    float *values;
    float *d_values;
    float scale;
    size_t rows;
    const int32_t *until; /* as in mlpc_attention_unit */
    size_t until_stride;
    size_t sharers; /* the heads of one key-value head */
} mlpc_softmax_step;

/* out = exact + share × sigmoid(gate) × (recalled - exact). Going back, `out` holds its gradient
 * and is replaced by that of `exact`; `recalled` and `gates` are replaced by theirs. */
typedef struct mlpc_blend_step {
    float *out;
    float *exact; /* going back, it is spoilt */
    float *recalled;
    float *gates;
    const float *shares;
    size_t sharers;
} mlpc_blend_step;

/* As mlpc_backend's `rotate`. The step's width is a head's size. */
typedef struct mlpc_rotate_step {
    float *d_qkv;
    const float *raw_qkv; /* before the norms */
    const float *rotations;
    const float *norms[2]; /* may be NULL */
    float epsilon;
    size_t heads;
    size_t kv_heads;
    size_t pairs;
} mlpc_rotate_step;

/* Causal, for each channel alone. Going back, `out` holds its gradient. */
typedef struct mlpc_convolve_step {
    float *out;
    const float *in; /* its rows and d_in's lie `stride` apart */
    float *d_in;
    const float *filters; /* [taps, width] */
    float *d_filters;     /* is added to; may be NULL */
    size_t stride;
    size_t taps;
    size_t rows;
    size_t past; /* earlier rows, of which those that the taps reach lie before `in` */
} mlpc_convolve_step;

/* Gated DeltaNet after its convolution, laid out as mlpc_delta_net says. The step's width is
 * value_size. An item is one value head's chunk of C = MLPC_STEP_CHUNK rows; the items go by chunk
 * and then by head. distill/recurrence.c has the formulas. Going back, `out` holds its gradient. */
typedef struct mlpc_recur_step {
    float *out;
    const float *projected;
    const float *convolved;
    /* These have a matrix for each item. */
    float *units;     /* [2C, key_size]: Q and K */
    float *decayed;   /* [3C, key_size]: exp(γ) Q, -exp(γ) K, and exp(γn - γ) K */
    float *pairs;     /* [2C, C]: P, and D ∘ KKᵀ */
    float *inverses;  /* [C, C]: T */
    float *scalars;   /* [2, C]: γ and the rates */
    float *changes;   /* [C, value_size]: U */
    float *results;   /* likewise: O */
    float *states;    /* [key_size, value_size]: S, before the chunk */
    float *residuals; /* [C, value_size]: V, and then V - exp(γ) K S; going back, d_U */
    float *gradients; /* [2C, value_size]: d_O and d_V */
    float *d_pairs;   /* [2C, C] */
    float *d_units;   /* [3C, key_size]: those of `decayed`, and then d_Q and d_K */
    float *d_states;  /* like the states, after the chunk */
    float *errors;    /* [rows, value_heads]; may be NULL */
    const float *log_decays;
    const float *step_biases;
    const float *norm;
    float *d_projected; /* all but its channels */
    float *d_convolved;
    float *d_log_decays; /* these two are added to, and may be NULL */
    float *d_step_biases;
    float epsilon;
    size_t key_heads;
    size_t value_heads;
    size_t key_size;
    size_t rows;
} mlpc_recur_step;

/* to = from × the decay over a chunk, for states of the step's width. */
typedef struct mlpc_carry_step {
    float *to;
    const float *from; /* NULL for zeros */
    const float *scalars;
} mlpc_carry_step;

/* Engram's gate: out = sigmoid(RMSNorm(hidden) · keys / √width) × values. Going back, `out` holds
 * its gradient, and keys and values are replaced by theirs. */
typedef struct mlpc_match_step {
    float *out;
    const float *hidden;
    float *d_hidden;
    float *keys;
    float *values;
    float epsilon;
} mlpc_match_step;

/* The two losses write each row's, and replace the values by the gradient of weight × their sum. */
typedef struct mlpc_error_step {
    float *values;
    const float *targets;
    float *losses;
    float weight;
} mlpc_error_step;

/* KL from the teacher over its likeliest tokens, with all others as one; and cross-entropy. */
typedef struct mlpc_divergence_step {
    float *logits;
    const int32_t *tokens; /* these three are [rows, top] */
    const float *chances;
    float *scratch;
    const int32_t *next; /* negative where the text ends */
    float *losses;
    size_t top;
    float entropy_weight;
    float weight;
} mlpc_divergence_step;

/* It clears the gradient. The step's width is the number of values. */
typedef struct mlpc_adamw_step {
    float *values;
    float *gradient;
    float *means;
    float *squares;
    float *sums; /* of the gradient's squares, for each group */
    float clipping;
    float keep; /* what weight decay leaves */
    float rate;
    float betas[2];
} mlpc_adamw_step;

typedef struct mlpc_step {
    mlpc_step_kind kind;
    size_t groups;
    size_t width; /* of a row */
    union {
        mlpc_norm_step norm;
        mlpc_gate_step gate;
        mlpc_softmax_step softmax;
        mlpc_blend_step blend;
        mlpc_rotate_step rotate;
        mlpc_convolve_step convolve;
        mlpc_recur_step recur;
        mlpc_carry_step carry;
        mlpc_match_step match;
        mlpc_error_step error;
        mlpc_divergence_step divergence;
        mlpc_adamw_step adamw;
    };
} mlpc_step;

#endif
