/* A decoder-only Transformer, loaded onto a backend. It knows nothing of tables. */
#ifndef MLPC_MODEL_MODEL_H
#define MLPC_MODEL_MODEL_H

#include "base/limits.h"
#include "formats/plan.h"
#include "hub/hub.h"
#include "model/block.h"

#define MLPC_DEFAULT_MODEL "HuggingFaceTB/SmolLM2-135M-Instruct"

#define MLPC_CONVERTED_TYPE "mlp_cache_gdn"

/* A pattern for the tensors of Qwen3.5's vision tower, without which it still reads text. */
#define MLPC_OPTIONAL_TOWER "model.visual.*"

/* In the arithmetic of a model whose MLPs include the norm that follows them. */
#define MLPC_OUTPUT_NORM_SETTING "mlp_includes_norm"

enum { MLPC_MAX_STOP_TOKENS = 32, MLPC_CONVERTED_VERSION = 2 };

/* A token has a position along each. They differ only within an image, and only in some models. */
typedef enum mlpc_axis { MLPC_AXIS_TIME, MLPC_AXIS_ROW, MLPC_AXIS_COLUMN, MLPC_AXES } mlpc_axis;

/* Host memory. */
typedef struct mlpc_rotary {
    size_t pairs;
    const float *frequencies;
    const uint8_t *axes; /* the one that turns each pair; NULL if an image's tokens count as text */
    float attention_factor; /* scales the cosines and sines, unless it is 0 */
} mlpc_rotary;

/* Writes the cosines of a token's angles, and then their sines. */
void mlpc_rotary_angles(float *out, const mlpc_rotary *rotary, const size_t *positions);

/* What trades a model's precision for speed. All zeros is the original. */
typedef struct mlpc_run_choices {
    mlpc_weight_type weights; /* unless it `is_mixed` */
    bool is_mixed;            /* each matrix has the plan's type */
    bool has_shortlist;
    bool has_f16_state;
    const mlpc_plan *plan; /* borrowed: where calibrated weights come from; may be NULL */
} mlpc_run_choices;

/* A type's name, or "mixed". */
static inline const char *mlpc_weights_name(const mlpc_run_choices *choices) {
    return choices->is_mixed ? "mixed" : mlpc_weight_types[choices->weights].name;
}

/* The head in fewer bits. Only logits that it puts near the largest come from the head itself. */
typedef struct mlpc_shortlist {
    const mlpc_matrix *estimate; /* NULL if there is none */
    /* If not 0, a bound on an estimate's error for an input of length 1. The largest logit is then
     * provably the head's own, and only greedy rows use the shortlist. */
    float error;
    size_t bytes; /* of the estimate, and of the head */
    size_t full_bytes;
} mlpc_shortlist;

typedef struct mlpc_named_matrix {
    const char *name;
    const mlpc_matrix *matrix;
} mlpc_named_matrix;

/* As mlpc_weights_open, for a calibrated type. */
mlpc_status mlpc_plan_weights_open(mlpc_pool *pool, const mlpc_plan *plan,
                                   const mlpc_plan_matrix *matrix, mlpc_weight_type type,
                                   bool is_staged, mlpc_calibrated *weights, mlpc_error *error);

typedef struct mlpc_model {
    mlpc_model_location location;
    mlpc_digest fingerprint;
    const char *arithmetic; /* as in an origin */
    mlpc_digest setup;      /* of that and its stop tokens */
    const struct mlpc_checkpoint *checkpoint;
    mlpc_backend *backend;
    mlpc_run_choices choices;
    mlpc_allowance memory; /* of the process, for whatever runs the model */

    size_t layer_count;
    size_t width;
    size_t mlp_width;
    size_t mlp_weights;  /* of one layer */
    size_t mlp_bytes;    /* of those */
    size_t weight_count; /* in its matrices, but for a vision tower's */
    size_t vocabulary;
    size_t max_tokens;
    mlpc_rotary rotary;
    mlpc_rotary local_rotary; /* for the blocks that ask for it; it has as many pairs, or none */
    int32_t stop_tokens[MLPC_MAX_STOP_TOKENS];
    size_t stop_token_count;
    int32_t *end_of_turn; /* one more, or -1: the encoder sets it to the chat template's */

    mlpc_weights embedding; /* these two are in host memory, as they are stored */
    mlpc_weights positions; /* added to it, if there are any */
    float embedding_scale;  /* unless it is 0 */
    bool is_tied;           /* the head is the embedding, however often the files hold it */
    mlpc_block *blocks;
    mlpc_norm final_norm;
    const mlpc_matrix *head;
    mlpc_shortlist shortlist;
    const mlpc_matrix *head_mean;      /* NULL, or one row whose product is added to every logit */
    const struct mlpc_vision *vision;  /* NULL if it reads no images */
    const mlpc_named_matrix *matrices; /* those that a plan covers: the layers' and the head */
    size_t matrix_count;
} mlpc_model;

/* For forecasts, which outlive the model. */
typedef struct mlpc_model_sizes {
    size_t width;
    size_t mlp_width;
    size_t vocabulary;
    size_t weight_count;
    size_t matrix_count;
} mlpc_model_sizes;

static inline mlpc_model_sizes mlpc_model_sizes_of(const mlpc_model *model) {
    return (mlpc_model_sizes){model->width, model->mlp_width, model->vocabulary,
                              model->weight_count, model->matrix_count};
}

/* A chance to refuse a model before its weights are downloaded. The outline has its location,
 * sizes, arithmetic, stop tokens and way with images, but no fingerprint, and cannot run. */
typedef struct mlpc_outline_check {
    mlpc_status (*check)(void *context, const mlpc_model *outline, mlpc_error *error);
    void *context;
} mlpc_outline_check;

typedef struct mlpc_model_options {
    const char *name;                /* a folder or a hub name; NULL for the default model */
    const char *revision;            /* may be NULL */
    size_t memory;                   /* the process's limit; 0 for what is available */
    size_t threads;                  /* 0 for all */
    int weights;                     /* an mlpc_weight_type */
    const mlpc_run_choices *choices; /* if not NULL, these stand in place of `weights` */
    int device;                      /* an mlpc_device_choice */
    mlpc_backend
        *shared_device; /* if not NULL, it stands in place of that, and holds the matrices */
    mlpc_outline_check outline_check; /* may be unset */
} mlpc_model_options;

/* Downloads the model if need be. `pool` owns it, and must stay at its address. */
mlpc_status mlpc_model_load(mlpc_pool *pool, const mlpc_model_options *options,
                            const mlpc_progress *progress, mlpc_model **result, mlpc_error *error);

/* All of an origin but its prompts and data. It borrows from the model. */
mlpc_origin mlpc_model_origin(const mlpc_model *model);

/* Refuses a model, called `name`, that a table or a capture was not `built` for. */
mlpc_status mlpc_model_check(const mlpc_model *model, const mlpc_origin *built, const char *name,
                             mlpc_error *error);

bool mlpc_model_stops_at(const mlpc_model *model, int32_t token);

#endif
