/* What a sweep measures, for the parts that measure it and those that report it. */
#ifndef MLPC_REPORT_SWEEP_SWEEP_H
#define MLPC_REPORT_SWEEP_SWEEP_H

#include "pack/pack.h"
#include "pack/table_builder.h"
#include "report/bench/benchmark.h"
#include "verify/eval_set.h"

enum {
    MLPC_MAX_AXIS = 16, /* values of τ, or budgets */
    MLPC_MAX_EXAMPLES = 4,
};

/* What stands in for the MLP on the calls that a table hits. */
typedef enum mlpc_stand_in {
    MLPC_SKIP_MLP,
    MLPC_REGION_MEAN,
    MLPC_GLOBAL_MAP,
    MLPC_STAND_IN_COUNT
} mlpc_stand_in;

extern const char *const mlpc_stand_in_keys[MLPC_STAND_IN_COUNT];

/* One way to run the model. */
typedef struct mlpc_setting {
    double tau; /* NaN without predictors */
    size_t budget;
    mlpc_weight_type weights;
    bool exact;
    size_t bytes;
    mlpc_eval_metrics metrics;
    mlpc_range speedup; /* of decoding, over plain BF16 */
    /* For the largest budget: the stand-ins' KL on the calls that hit in the first few documents.
     */
    double stand_in_kls[MLPC_STAND_IN_COUNT];
    double stand_in_hit_rate;
} mlpc_setting;

typedef struct mlpc_example {
    const char *prompt; /* without what all prompts share */
    const char *common; /* the answers' shared beginning, and then the rest of each */
    const char *original;
    const char *cached;
} mlpc_example;

typedef struct mlpc_sweep {
    mlpc_pack_options options; /* the fit, the layers, the model, the violation target and max_kl */
    double taus[MLPC_MAX_AXIS]; /* both rise */
    size_t tau_count;
    size_t budgets[MLPC_MAX_AXIS];
    size_t budget_count;

    mlpc_journal *journal; /* has a unit for each setting */
    mlpc_fit fit;
    mlpc_layers layers;
    const mlpc_backend *backend;
    size_t documents;
    size_t positions;
    bool scores_all;
    /* The tables, by budget and then τ; then the other ways to run. */
    mlpc_setting *settings;
    size_t setting_count;
    const mlpc_setting *recommended;
    const mlpc_setting *shown; /* the table whose answers are the examples */
    mlpc_example examples[MLPC_MAX_EXAMPLES];
    size_t example_count;
} mlpc_sweep;

static inline bool mlpc_is_quantised(const mlpc_setting *setting) {
    return setting->weights != MLPC_WEIGHTS_BF16;
}

static inline size_t mlpc_sweep_table_count(const mlpc_sweep *sweep) {
    return sweep->tau_count * sweep->budget_count;
}

/* The tables of the largest budget, [tau_count]. */
static inline const mlpc_setting *mlpc_sweep_largest(const mlpc_sweep *sweep) {
    return sweep->settings + (sweep->budget_count - 1) * sweep->tau_count;
}

/* Fills in all that follows `layers`, in `pool`. */
mlpc_status mlpc_sweep_measure(mlpc_pool *pool, mlpc_sweep *sweep, const mlpc_progress *progress,
                               mlpc_error *error);

/* Its parts. */

/* The prompts of the first `count` documents. Running text is cut, and then continued. */
mlpc_status mlpc_sweep_prompts(mlpc_pool *pool, const mlpc_sweep *sweep,
                               const mlpc_eval_set *eval_set, size_t count, mlpc_prompts *prompts,
                               mlpc_error *error);

/* One affine map for each layer's part, fitted on its tune rows: [width, width + 1], by the
 * table builder's index. */
mlpc_status mlpc_fit_global_maps(mlpc_pool *pool, const mlpc_table_builder *builder, float ***maps,
                                 mlpc_error *error);
mlpc_status mlpc_judge_stand_ins(mlpc_pool *scratch, const mlpc_table_builder *builder,
                                 float *const *maps, const mlpc_eval_set *eval_set,
                                 const mlpc_table *table, mlpc_setting *setting, mlpc_error *error);

mlpc_status mlpc_find_examples(mlpc_pool *pool, mlpc_sweep *sweep, const mlpc_eval_set *eval_set,
                               const mlpc_generation *generation, const mlpc_table *table,
                               mlpc_error *error);

/* Reports. */

/* Such as "τ 0.001, 32.0 MiB, INT8 weights". */
mlpc_path mlpc_setting_name(const mlpc_setting *setting);
/* What is recommended and why; and the shell commands for it, a line each. */
mlpc_path mlpc_sweep_advice(const mlpc_sweep *sweep);
void mlpc_sweep_commands(const mlpc_sweep *sweep, mlpc_buffer *text);

void mlpc_sweep_report(const mlpc_sweep *sweep, mlpc_report report);
void mlpc_sweep_csv(const mlpc_sweep *sweep, mlpc_buffer *csv);
void mlpc_sweep_page(const mlpc_sweep *sweep, mlpc_buffer *html);

#endif
