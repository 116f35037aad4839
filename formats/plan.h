/* A table set's plan: the fastest way that was found to run its model, and the calibrated weights
 * that it draws on. docs/formats/plan.md specifies it. */
#ifndef MLPC_FORMATS_PLAN_H
#define MLPC_FORMATS_PLAN_H

#include "formats/cache.h"

#define MLPC_PLAN_NAME "plan.json"
#define MLPC_WEIGHTS_NAME "weights"
#define MLPC_HEAD_NAME "head"

/* Every matrix is stored at each of these widths. */
enum { MLPC_LEAST_BITS = 4, MLPC_STORED_WIDTHS = 3 };

typedef struct mlpc_plan_matrix {
    const char *name;
    size_t columns; /* its outputs */
    size_t depth;   /* its inputs */
    int bits;       /* a stored width, or 8 or 16 for weights from the model's own files */
    mlpc_digest hashes[MLPC_STORED_WIDTHS];
} mlpc_plan_matrix;

/* The original model, and then the parts of a plan in the order in which they are tried. */
typedef enum mlpc_plan_part {
    MLPC_PLAN_ORIGINAL,
    MLPC_PLAN_WEIGHTS,
    MLPC_PLAN_SHORTLIST,
    MLPC_PLAN_DRAFTS,
    MLPC_PLAN_PREDICTORS,
    MLPC_PLAN_PARTS
} mlpc_plan_part;

/* What was chosen and measured. A figure that was not measured is NaN. */
typedef struct mlpc_plan_summary {
    bool uses[MLPC_PLAN_PARTS];
    double speeds[MLPC_PLAN_PARTS]; /* tokens a second with that part, and the used ones before */
    bool has_f16_state;
    double bits; /* the mean over all weights */
    double max_kl;
    double max_foreign_kl;
    double tune_kl;
    double test_kl; /* on documents that chose nothing */
    double foreign_kl;
} mlpc_plan_summary;

typedef struct mlpc_plan {
    mlpc_path folder; /* the set's */
    mlpc_plan_summary summary;
    mlpc_plan_matrix *matrices;
    size_t matrix_count;
} mlpc_plan;

/* Enters it in `config`. */
mlpc_status mlpc_plan_write(const mlpc_plan *plan, mlpc_table_config *config, mlpc_error *error);
/* Gives NULL for a set that has none. */
mlpc_status mlpc_plan_open(mlpc_pool *pool, const char *cache, const mlpc_table_config *config,
                           const mlpc_plan **result, mlpc_error *error);

void mlpc_plan_summary_put(struct cJSON *root, const mlpc_plan_summary *summary);

/* NULL if there is none. */
const mlpc_plan_matrix *mlpc_plan_find(const mlpc_plan *plan, const char *name);

/* One matrix at one width. */
typedef struct mlpc_stored_weights {
    int bits;
    size_t panel_count;
    size_t panel_bytes;
    const uint8_t *panels;
    const float *factors; /* [2, depth] */
} mlpc_stored_weights;

/* Relative to the set's folder. */
mlpc_path mlpc_weights_path(const mlpc_plan_matrix *matrix, int bits);

mlpc_status mlpc_weights_write(const mlpc_plan *plan, mlpc_plan_matrix *matrix,
                               const mlpc_stored_weights *weights, mlpc_error *error);
/* `weights` comes with its sizes. The file is read and checked or, if it `is_staged` and so can
 * change under nobody else's hands, only mapped. */
mlpc_status mlpc_weights_open(mlpc_pool *pool, const mlpc_plan *plan,
                              const mlpc_plan_matrix *matrix, bool is_staged,
                              mlpc_stored_weights *weights, mlpc_error *error);

#endif
