/* A matrix adds about its sensitivity × its type's noise to the KL. Widening matrices in the order
 * of KL saved for each byte gives one path from all INT4 to all BF16, on which a few trials find
 * the first mix within the limits.
 *
 * A sensitivity is close to a factor for the kind of matrix times one for the depth of its layer.
 * So those are measured, in a dozen runs, where single matrices would take hundreds. */
#include "quantise/mix.h"

#include <math.h>
#include <stdlib.h>

#include "quantise/variant.h"
#include "verify/eval_set.h"

/* The first layer, the last, and bands of those between. */
enum { MIDDLE_BANDS = 3, BANDS = MIDDLE_BANDS + 2 };
enum { SENSITIVITY_POSITIONS = 300, MAX_TRIALS = 4, USUAL_KINDS = 6 };

/* Each type's KL over INT4's, as measured with all of SmolLM2-135M's matrices in it. */
static const double NOISE[MLPC_WEIGHT_TYPES] = {[MLPC_WEIGHTS_INT4] = 1,
                                                [MLPC_WEIGHTS_INT5] = 0.29,
                                                [MLPC_WEIGHTS_INT6] = 0.085,
                                                [MLPC_WEIGHTS_INT8] = 0.025};
/* Of the limits: what a trial aims at, and what ends the search. The rest is 1% of the bytes. */
static const double AIM = 0.96;
static const double CLOSE_ENOUGH = 0.9;
/* One odd document can give a large standard error, but it has then raised the KL as much. */
static const double LARGEST_MARGIN = 0.1;

struct mlpc_mix_search {
    const mlpc_plan *plan;
    size_t layer_count;
    const mlpc_progress *progress;
    mlpc_variant *variant;
    mlpc_eval_set workload;
    mlpc_eval_set general;
    mlpc_kl_pair limits;
    mlpc_eval_metrics metrics;
    double *sensitivities; /* the share of the limits that a matrix takes in INT4 */
    mlpc_weight_type *types;
    size_t *path; /* the matrix that each step widens */
    size_t steps;
};

double mlpc_mix_search_rows(double text_rows) {
    return (1 + MAX_TRIALS) * text_rows + (BANDS + USUAL_KINDS) * 3.0 * SENSITIVITY_POSITIONS;
}

static void set_all(mlpc_mix_search *self, mlpc_weight_type type) {
    for (size_t index = 0; index < self->plan->matrix_count; index++) {
        self->types[index] = type;
    }
}

typedef struct trial {
    mlpc_kl_pair kl;
    mlpc_kl_pair shares; /* of the limits; the workload's has a margin for new documents */
} trial;

static mlpc_status judge(mlpc_mix_search *self, const mlpc_eval_set *set, const mlpc_table *table,
                         size_t positions, double *kl, mlpc_error *error) {
    const size_t count = positions > 0
                             ? mlpc_passages_first(set->passages, set->scores_all, positions).count
                             : set->passages.count;
    MLPC_TRY(mlpc_eval_set_measure(set, table, NULL, count, &self->metrics, error));
    *kl = fmax(self->metrics.comparison.kl, 0);
    return MLPC_OK;
}

/* Of the types as they stand, on about these many positions of each text, or with 0 on all. */
static mlpc_status try_types(mlpc_mix_search *self, const mlpc_table *table, size_t positions,
                             trial *result, mlpc_error *error) {
    MLPC_TRY(mlpc_variant_set(self->variant, self->types, error));
    mlpc_kl_pair *kl = &result->kl;
    MLPC_TRY(judge(self, &self->general, table, positions, &kl->general, error));
    MLPC_TRY(judge(self, &self->workload, table, positions, &kl->workload, error));
    const double margin =
        fmin(self->metrics.comparison.kl_standard_error, LARGEST_MARGIN * kl->workload);
    result->shares = (mlpc_kl_pair){(kl->workload + margin) / self->limits.workload,
                                    kl->general / self->limits.general};
    set_all(self, MLPC_WEIGHTS_BF16);
    return mlpc_variant_set(self->variant, self->types, error);
}

/* A name is "layer_N.KIND", or the head's. */
static const char *kind_of(const mlpc_plan_matrix *matrix) {
    const char *dot = strchr(matrix->name, '.');
    return dot != NULL ? dot + 1 : matrix->name;
}

/* BANDS for the head. */
static size_t band_of(const mlpc_mix_search *self, const mlpc_plan_matrix *matrix) {
    if (strcmp(matrix->name, MLPC_HEAD_NAME) == 0) {
        return BANDS;
    }
    const size_t layer = strtoul(matrix->name + strlen("layer_"), NULL, 10);
    const size_t last = self->layer_count - 1;
    return layer == 0 ? 0 : layer == last ? BANDS - 1 : 1 + (layer - 1) * MIDDLE_BANDS / (last - 1);
}

static bool are_alike(const mlpc_mix_search *self, bool by_kind, size_t left, size_t right) {
    const mlpc_plan_matrix *matrices = self->plan->matrices;
    return by_kind ? strcmp(kind_of(&matrices[left]), kind_of(&matrices[right])) == 0
                   : band_of(self, &matrices[left]) == band_of(self, &matrices[right]);
}

static bool begins_group(const mlpc_mix_search *self, bool by_kind, size_t matrix) {
    size_t first = 0;
    while (!are_alike(self, by_kind, first, matrix)) {
        first++;
    }
    return first == matrix;
}

/* Runs with one kind or band in INT4, and scales its sensitivities so that they add up to what that
 * cost. */
static mlpc_status measure_group(mlpc_mix_search *self, bool by_kind, size_t first,
                                 mlpc_error *error) {
    const size_t count = self->plan->matrix_count;
    double expected = 0;
    for (size_t index = first; index < count; index++) {
        if (are_alike(self, by_kind, first, index)) {
            self->types[index] = MLPC_WEIGHTS_INT4;
            expected += self->sensitivities[index];
        }
    }
    trial found;
    MLPC_TRY(try_types(self, NULL, SENSITIVITY_POSITIONS, &found, error));
    const double cost = fmax((found.shares.workload + found.shares.general) / 2, 1e-12);
    for (size_t index = first; index < count; index++) {
        self->sensitivities[index] *= are_alike(self, by_kind, first, index) ? cost / expected : 1;
    }
    return MLPC_OK;
}

static mlpc_status measure_sensitivities(mlpc_mix_search *self, mlpc_error *error) {
    const size_t count = self->plan->matrix_count;
    size_t groups = 0;
    for (size_t index = 0; index < count; index++) {
        self->sensitivities[index] = 1;
        groups += (size_t)begins_group(self, true, index) + begins_group(self, false, index);
    }
    for (size_t turn = 0, done = 0; turn < 2 * count; turn++) {
        if (begins_group(self, turn < count, turn % count)) {
            MLPC_TRY(measure_group(self, turn < count, turn % count, error));
            mlpc_progress_update(self->progress, "sensitivity", "groups of matrices", ++done,
                                 groups);
        }
    }
    return MLPC_OK;
}

static size_t bytes_of(const mlpc_plan_matrix *matrix, mlpc_weight_type type) {
    return mlpc_weight_bytes(type, matrix->columns * matrix->depth);
}

/* Types are listed from the widest down. */
static void lay_path(mlpc_mix_search *self) {
    const size_t count = self->plan->matrix_count;
    set_all(self, MLPC_WEIGHTS_INT4);
    for (size_t step = 0; step < self->steps; step++) {
        double most = -1;
        for (size_t index = 0; index < count; index++) {
            const mlpc_plan_matrix *matrix = &self->plan->matrices[index];
            const mlpc_weight_type type = self->types[index];
            const double worth =
                type == MLPC_WEIGHTS_BF16
                    ? -1
                    : self->sensitivities[index] * (NOISE[type] - NOISE[type - 1]) /
                          fmax((double)bytes_of(matrix, type - 1) - (double)bytes_of(matrix, type),
                               1);
            if (worth > most) {
                most = worth;
                self->path[step] = index;
            }
        }
        self->types[self->path[step]]--;
    }
}

/* Sets the types that these many steps lead to, and returns their expected share of the limits. */
static double walk(mlpc_mix_search *self, size_t steps) {
    set_all(self, MLPC_WEIGHTS_INT4);
    for (size_t step = 0; step < steps; step++) {
        self->types[self->path[step]]--;
    }
    double share = 0;
    for (size_t index = 0; index < self->plan->matrix_count; index++) {
        share += self->sensitivities[index] * NOISE[self->types[index]];
    }
    return share;
}

mlpc_status mlpc_mix_search_begin(mlpc_pool *pool, const mlpc_model *model, const mlpc_plan *plan,
                                  mlpc_text_mix text, bool scores_all, mlpc_kl_pair limits,
                                  const mlpc_progress *progress, mlpc_mix_search **search,
                                  mlpc_error *error) {
    const size_t count = plan->matrix_count;
    mlpc_mix_search *self = *search = MLPC_NEW(pool, mlpc_mix_search, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    self->plan = plan;
    self->layer_count = model->layer_count;
    self->progress = progress;
    self->limits = limits;
    self->steps = count * MLPC_WEIGHTS_INT4;
    self->sensitivities = MLPC_NEW(pool, double, count);
    self->types = MLPC_NEW(pool, mlpc_weight_type, count);
    self->path = MLPC_NEW(pool, size_t, self->steps);
    MLPC_TRY(mlpc_eval_set_create(pool, model, text.workload, scores_all, progress, &self->workload,
                                  error));
    mlpc_eval_set like = self->workload;
    like.scores_all = true;
    MLPC_TRY(mlpc_eval_set_open_like(pool, &like, text.general, &self->general, error));
    MLPC_TRY(mlpc_variant_create(pool, model, plan, &self->variant, error));
    const mlpc_model *varied = mlpc_variant_model(self->variant);
    self->workload.variant.model = self->general.variant.model = varied;
    mlpc_session_narrow(self->workload.variant.session, varied, NULL);
    MLPC_TRY(measure_sensitivities(self, error));
    lay_path(self);
    return MLPC_OK;
}

static double mean_bits(const mlpc_mix_search *self) {
    double bits = 0;
    double weights = 0;
    for (size_t index = 0; index < self->plan->matrix_count; index++) {
        const mlpc_plan_matrix *matrix = &self->plan->matrices[index];
        const double count = (double)(matrix->columns * matrix->depth);
        bits += count * mlpc_weight_types[self->types[index]].bits;
        weights += count;
    }
    return bits / weights;
}

static void adopt(mlpc_mix_search *self, size_t steps, mlpc_kl_pair kl, mlpc_plan *plan) {
    walk(self, steps);
    for (size_t index = 0; index < plan->matrix_count; index++) {
        plan->matrices[index].bits = mlpc_weight_types[self->types[index]].bits;
    }
    plan->summary.bits = mean_bits(self);
    plan->summary.tune_kl = kl.workload;
    plan->summary.foreign_kl = kl.general;
}

mlpc_status mlpc_mix_find(mlpc_mix_search *search, const mlpc_table *table, mlpc_plan *plan,
                          bool *is_within, mlpc_error *error) {
    size_t least = 0;                  /* fewer steps than these are too few */
    size_t enough = search->steps + 1; /* and these are known to do */
    double expected = AIM;
    /* Only a trial can show that the limits are met, so they go on until one has. */
    for (size_t trials = 0; least < enough && (trials < MAX_TRIALS || enough > search->steps);
         trials++) {
        size_t steps = least;
        while (steps + 1 < enough && walk(search, steps) > expected) {
            steps++;
        }
        expected = walk(search, steps);
        const double bits = mean_bits(search);
        trial found;
        MLPC_TRY(try_types(search, table, 0, &found, error));
        mlpc_progress_note(search->progress,
                           "plan: %.2f bits a weight%s give a KL of %.2g, and %.2g on general text",
                           bits, table != NULL ? " and the table" : "", found.kl.workload,
                           found.kl.general);
        const double share = fmax(found.shares.workload, found.shares.general);
        if (share <= 1) {
            adopt(search, enough = steps, found.kl, plan);
        } else {
            least = steps + 1;
        }
        if (share <= 1 && share >= CLOSE_ENOUGH) {
            break;
        }
        /* A table's own KL does not shrink with the weights', so later steps are longer. */
        expected *= pow(AIM / share, share > 1 ? 1 + (double)trials : 1);
        expected = trials + 1 >= 2 * (size_t)MAX_TRIALS ? 0 : expected;
    }
    *is_within = enough <= search->steps;
    return MLPC_OK;
}
