/* The packing core: from a fitted layer and its tune rows to ranks and a gate. It reads no file. */
#ifndef MLPC_PACK_CORE_H
#define MLPC_PACK_CORE_H

#include "base/parallel.h"
#include "formats/fit.h"
#include "kernels/algebra.h"
#include "runtime/predict.h"

typedef struct mlpc_packer {
    const mlpc_kernels *kernels;
    const mlpc_algebra *algebra;
    int threads;
    double tau;
    double violation_target;
    size_t budget;
    size_t usual_budget;     /* of a layer, which decides the bits; 0 keeps all in INT8 */
    bool prices_error;       /* τ is the error whose KL costs a whole hit, so any less is a gain */
    bool avoids_rare_tokens; /* for the first layer of a search */
    double least_hit_rate;   /* a part with fewer tune hits gets no predictors */
} mlpc_packer;

/* Fills all of `table` that mlpc_table_layer_write needs but the layer's number. The parts share
 * the budget. Their predictors borrow from `fit`. */
mlpc_status mlpc_pack_layer(mlpc_pool *pool, const mlpc_packer *packer, const mlpc_fit_layer *fit,
                            mlpc_table_layer *table, mlpc_error *error);

/* The steps, in order. */

/* The ranks on offer rise by about a quarter at each step, from 4 to the predictor's own. */
enum { MLPC_LADDER_STEPS = 40 };
size_t mlpc_ladder_rank(const mlpc_predictor *predictor, size_t step);
size_t mlpc_ladder_length(const mlpc_predictor *predictor);

/* One tune row under its region's quantised predictor. */
typedef struct mlpc_tune_row {
    mlpc_route route;
    float offset_energy;
    float *coordinates;
    float errors[MLPC_LADDER_STEPS];
} mlpc_tune_row;

mlpc_status mlpc_try_predictors(mlpc_pool *pool, const mlpc_packer *packer,
                                const mlpc_fit_part *fit, mlpc_tune_row **trials,
                                mlpc_error *error);

/* Refuses a budget that cannot hold one predictor for each part with these many regions. */
mlpc_status mlpc_budget_check(size_t budget, size_t parts, size_t regions, size_t width,
                              mlpc_error *error);
mlpc_status mlpc_total_budget_check(size_t total, size_t parts, size_t regions, size_t width,
                                    mlpc_error *error);

/* A fitted part whose tune rows have been tried. It serves every τ. */
typedef struct mlpc_tried_part {
    mlpc_fit_part fit; /* of the tune rows, only the count, documents and kinds are still read */
    const mlpc_tune_row *trials;
} mlpc_tried_part;

/* The same, on the generated rows alone. */
mlpc_status mlpc_keep_generated(mlpc_pool *pool, const mlpc_tried_part *all,
                                mlpc_tried_part *generated, mlpc_error *error);

/* Chooses one part's ranks, and fits its gate. */
mlpc_status mlpc_pack_tried(mlpc_pool *pool, const mlpc_packer *packer,
                            const mlpc_tried_part *tried, mlpc_table_part *table,
                            mlpc_error *error);

/* Lowers each packer's budget, so that they add up to `total` at most and buy the most hits. */
mlpc_status mlpc_share_budget(mlpc_pool *pool, mlpc_packer *packers, const mlpc_tried_part *parts,
                              size_t count, size_t total, mlpc_error *error);

/* Cross-validation leaves out the tune documents of one fold at a time. */
enum { MLPC_FOLDS = 8, MLPC_NO_FOLD = MLPC_FOLDS };

static inline size_t mlpc_fold_of(uint32_t document) {
    return document % MLPC_FOLDS;
}

/* Sets, for each region, the steps of its ladder that the budget buys; 0 leaves it to the MLP. */
mlpc_status mlpc_allocate(mlpc_pool *pool, const mlpc_packer *packer, const mlpc_fit_part *fit,
                          const mlpc_tune_row *trials, size_t left_out, size_t *steps,
                          mlpc_error *error);

/* A tune row that lies in the support of its region's truncated predictor. */
typedef struct mlpc_gate_row {
    size_t region;
    uint32_t document;
    float error;
    float features[MLPC_GATE_FEATURES];
} mlpc_gate_row;

/* Lists the rows of all folds, at most `capacity`, under ranks that were chosen without one. */
typedef struct mlpc_gate_source {
    mlpc_status (*list)(void *context, size_t left_out, mlpc_gate_row *rows, size_t *count,
                        mlpc_error *error);
    void *context;
    size_t capacity;
} mlpc_gate_source;

/* Sets table->screen and table->gate, and the record's hits, violations and tuning. Its last call
 * of the source leaves out no fold. */
mlpc_status mlpc_fit_gate(mlpc_pool *pool, const mlpc_packer *packer,
                          const mlpc_gate_source *source, mlpc_table_part *table,
                          mlpc_error *error);

#endif
