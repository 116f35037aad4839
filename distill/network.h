/* The teacher and the student as one network: they share every part but the converted mixers and
 * the Engram modules. It takes one sequence at a time. */
#ifndef MLPC_DISTILL_NETWORK_H
#define MLPC_DISTILL_NETWORK_H

#include "distill/units.h"

enum { MLPC_TOP_TOKENS = 64 };

typedef struct mlpc_conversion {
    mlpc_layers layers;        /* whose attention is replaced */
    mlpc_layers engram_layers; /* after which a module comes */
    mlpc_engram_shape engram;
    size_t length; /* of the longest sequence */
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
    mlpc_unit *replacement; /* NULL where the mixer stays */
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
    mlpc_delta_net shape; /* of the replacements */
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

/* Leaves the logits. `watcher` may be NULL. */
mlpc_status mlpc_network_forward(mlpc_network *self, mlpc_variant variant, const int32_t *tokens,
                                 size_t rows, const mlpc_mixer_watcher *watcher, mlpc_error *error);

/* Host memory [rows, top]. */
typedef struct mlpc_targets {
    const int32_t *tokens;
    const float *chances;
} mlpc_targets;

/* Runs the student there and back, and adds the gradient of weight × the rows' losses to every
 * parameter's. The same product is added to `loss`. */
mlpc_status mlpc_network_learn(mlpc_network *self, const int32_t *tokens, size_t rows,
                               mlpc_targets targets, float weight, double *loss, mlpc_error *error);

/* The sum of what a loss's step left in `losses`. */
mlpc_status mlpc_network_sum_losses(mlpc_network *self, size_t rows, double *sum,
                                    mlpc_error *error);

/* Lists the replacements and the Engram modules, in room for 2 × MLPC_MAX_LAYERS. */
size_t mlpc_network_learners(const mlpc_network *self, mlpc_unit **units);

#endif
