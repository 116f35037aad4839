/* The teacher and the student as one network: they share every part but the converted mixers and
 * the Engram modules. It takes one window at a time, piece by piece. */
#ifndef MLPC_DISTILL_NETWORK_H
#define MLPC_DISTILL_NETWORK_H

#include "distill/hybrid.h"

enum { MLPC_TOP_TOKENS = 64, MLPC_FIRST_TOKENS = 4 /* that an exact memory keeps */ };

/* Text that is read from an empty state. */
typedef struct mlpc_window {
    int32_t *tokens;
    size_t length;
    size_t first_row; /* among all windows of its set */
} mlpc_window;

typedef struct mlpc_piece {
    const mlpc_window *window;
    size_t past;
    size_t rows; /* 0 at the window's end */
} mlpc_piece;

/* A window's pieces are equally long, since a short last one would teach little. */
static inline mlpc_piece mlpc_piece_at(const mlpc_window *window, size_t past, size_t length) {
    const size_t left = window->length - past;
    return (mlpc_piece){window, past,
                        left > 0 ? mlpc_divide_up(left, mlpc_divide_up(left, length)) : 0};
}

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument names a variable
#define MLPC_EACH_PIECE(piece, of, network)                                                        \
    for (mlpc_piece piece = mlpc_piece_at(of, 0, (network)->conversion.length); piece.rows > 0;    \
         piece = mlpc_piece_at(of, piece.past + piece.rows, (network)->conversion.length))
// NOLINTEND(bugprone-macro-parentheses)

typedef struct mlpc_conversion {
    mlpc_layers layers;        /* whose attention is replaced */
    mlpc_layers engram_layers; /* after which a module comes */
    mlpc_engram_shape engram;
    size_t window;  /* of the exact memory; 0 for the pure form */
    size_t length;  /* of the longest piece */
    size_t context; /* and window of text */
    size_t step_tokens;
    uint64_t seed;
} mlpc_conversion;

typedef enum mlpc_variant {
    MLPC_TEACHER,
    MLPC_ZEROED, /* the attention that is to be replaced adds nothing */
    MLPC_STUDENT,
    MLPC_WITHOUT_ENGRAM
} mlpc_variant;

typedef struct mlpc_network_layer {
    mlpc_engram_unit *engram; /* comes first; usually NULL */
    mlpc_unit *mixer;
    mlpc_unit *replacement;   /* NULL where the mixer stays */
    mlpc_hybrid_unit *hybrid; /* the same, unless it is pure */
    mlpc_unit *mlp;
    /* Of the last pass: the states before each part. */
    float *before_engram;
    float *before_mixer;
    float *before_mlp;
    float *mixer_input;
} mlpc_network_layer;

typedef struct mlpc_network {
    mlpc_trainer trainer;
    mlpc_conversion conversion;
    mlpc_delta_net shape; /* of pure replacements */
    mlpc_network_layer *layers;
    mlpc_linear head;
    size_t top; /* the teacher's likeliest tokens that are a target */

    float *host_rows; /* [length, width] */
    float *hidden;    /* these three are [length, width] */
    float *normed;
    float *update;
    float *logits; /* [length, vocabulary] */
    float *losses; /* [length] */
    int32_t *next;
    int32_t *top_tokens;
    float *top_chances;
} mlpc_network;

/* The replacements are all zeros. The network stays at its address. */
mlpc_status mlpc_network_create(mlpc_pool *pool, const mlpc_model *teacher,
                                const mlpc_conversion *conversion, mlpc_network *self,
                                mlpc_error *error);

/* Is shown each mixer that is to be replaced, with the backend's buffers. */
typedef struct mlpc_mixer_watcher {
    mlpc_status (*see)(void *context, size_t layer, const float *in, const float *out, size_t rows,
                       mlpc_error *error);
    void *context;
} mlpc_mixer_watcher;

/* Leaves the logits, and in `normed` the states that gave them. `watcher` may be NULL. */
mlpc_status mlpc_network_forward(mlpc_network *self, mlpc_variant variant, mlpc_piece piece,
                                 const mlpc_mixer_watcher *watcher, mlpc_error *error);
/* The teacher's last piece again, from a layer on. */
void mlpc_network_run_again(mlpc_network *self, size_t layer, size_t rows);

/* A piece's rows of a recording of its set. */
void mlpc_network_upload(mlpc_network *self, float *buffer, const mlpc_bf16 *recorded,
                         mlpc_piece piece);

/* Host memory [rows, top], for a set of windows. */
typedef struct mlpc_targets {
    const int32_t *tokens;
    const float *chances;
} mlpc_targets;

/* Runs the student there and back, and adds the gradient of weight × the rows' losses to every
 * parameter's. The same product is added to `loss`. */
mlpc_status mlpc_network_learn(mlpc_network *self, mlpc_piece piece, mlpc_targets targets,
                               float weight, double *loss, mlpc_error *error);

/* The sum of what a loss's step left in `losses`. */
mlpc_status mlpc_network_sum_losses(mlpc_network *self, size_t rows, double *sum,
                                    mlpc_error *error);

/* Lists the replacements and the Engram modules, in room for 2 × MLPC_MAX_LAYERS. */
size_t mlpc_network_learners(const mlpc_network *self, mlpc_unit **units);

#endif
