#include "pack/calibrate.h"

#include <math.h>

#include "base/size.h"
#include "base/threads.h"
#include "pack/audit.h"
#include "pack/threshold.h"

/* A lower threshold changes the later layers' inputs, so it is followed by another pass. */
enum { MAX_PASSES = 3 };
/* Unless it took away less than this share of the hits. */
static const double NEGLIGIBLE_LOSS = 0.02;

typedef struct calibration {
    mlpc_table *table;
    size_t layer_count;
    mlpc_hits hits[MLPC_MAX_LAYERS][MLPC_PART_COUNT];
    size_t rows[MLPC_PART_COUNT]; /* that each part is asked about, the prefix's once */

    const mlpc_mlp_call *call; /* the rest serve the call that is being measured */
    const float *errors;
    float *inputs;
    float estimates[MLPC_BATCH_ROWS];
    mlpc_workspace **workspaces; /* one for each thread */
} calibration;

static void estimate_rows(void *context, mlpc_indices range) {
    calibration *self = context;
    const mlpc_mlp_call *call = self->call;
    for (size_t row = range.first; row < range.end; row++) {
        if (!isnan(self->errors[row])) {
            const mlpc_open_part *part =
                mlpc_table_part_at(self->table, call->layer, mlpc_part_of(call->rows[row].kind));
            /* It did hit, even if a device rounded it otherwise than the host does. */
            self->estimates[row] = fminf(mlpc_lookup_estimate(part, self->workspaces[range.thread],
                                                              self->inputs + row * call->width),
                                         part->threshold);
        }
    }
}

/* The table was tuned on these documents, so their errors are raised to those of new ones. The
 * prefix is the same in new ones. */
static void record_hits(void *context, const mlpc_mlp_call *call, const float *errors,
                        size_t shared) {
    calibration *self = context;
    mlpc_backend *backend = call->backend;
    self->call = call;
    self->errors = errors;
    backend->download(backend, self->inputs, call->inputs,
                      call->row_count * call->width * sizeof(float));
    mlpc_parallel_for(backend->threads, call->row_count, estimate_rows, self);
    for (size_t row = 0; row < call->row_count; row++) {
        if (!isnan(errors[row])) {
            const mlpc_part part = mlpc_part_of(call->rows[row].kind);
            const mlpc_open_part *open = &self->table->layers[call->layer]->parts[part];
            const bool is_shared = call->rows[row].position < shared;
            const double optimism = is_shared ? 1 : open->content.record.tuning.optimism;
            mlpc_hits *hits = &self->hits[call->layer][part];
            hits->items[hits->count++] =
                (mlpc_hit){self->estimates[row], (float)(errors[row] * optimism), is_shared};
            hits->generated += call->rows[row].kind == MLPC_KIND_GENERATED;
        }
    }
}

static mlpc_passages choose_passages(const mlpc_table *table, mlpc_passages all) {
    const size_t shared = mlpc_passages_prefix(all);
    mlpc_passages chosen = {all.items, 0};
    for (size_t positions = 0;
         chosen.count < all.count &&
         (positions < MLPC_CALIBRATION_POSITIONS || chosen.count < MLPC_CALIBRATION_DOCUMENTS);
         chosen.count++) {
        positions += mlpc_asked_positions(table, &all.items[chosen.count], MLPC_OTHER, shared);
    }
    return chosen;
}

/* NULL where the table has no predictors. */
static mlpc_open_part *part_at(const calibration *self, size_t index) {
    const size_t layer = index / MLPC_PART_COUNT;
    const mlpc_part part = index % MLPC_PART_COUNT;
    return mlpc_table_part_at(self->table, layer, part) != NULL
               ? &self->table->layers[layer]->parts[part]
               : NULL;
}

static mlpc_status prepare(mlpc_pool *pool, calibration *self, mlpc_audit *audit,
                           mlpc_error *error) {
    const mlpc_passages passages = audit->passages;
    const size_t shared = mlpc_passages_prefix(passages);
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        for (size_t index = 0; index < passages.count; index++) {
            self->rows[part] += mlpc_asked_positions(self->table, &passages.items[index], part,
                                                     index > 0 ? shared : 0);
        }
    }
    for (size_t index = 0; index < self->layer_count * MLPC_PART_COUNT; index++) {
        mlpc_open_part *open = part_at(self, index);
        if (open != NULL) {
            const size_t rows = self->rows[index % MLPC_PART_COUNT];
            open->content.record.tau = open->content.record.tuning.tau;
            open->packed_threshold = (float)open->content.record.tuning.threshold;
            self->hits[index / MLPC_PART_COUNT][index % MLPC_PART_COUNT] =
                (mlpc_hits){MLPC_NEW(pool, mlpc_hit, rows), 0, passages.count, 0};
            audit->other_bytes += rows * sizeof(mlpc_hit);
        }
    }
    mlpc_table_shift_gates(self->table, 0);
    self->inputs = MLPC_NEW(pool, float, MLPC_BATCH_ROWS * audit->model->width);
    const size_t threads = (size_t)audit->model->backend->threads;
    self->workspaces = MLPC_NEW(pool, mlpc_workspace *, threads);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t thread = 0; thread < threads; thread++) {
        MLPC_TRY(mlpc_workspace_create_in(pool, self->table, &self->workspaces[thread], error));
    }
    return MLPC_OK;
}

/* Returns whether the thresholds fell by enough to matter. */
static bool set_gates(calibration *self, double highest_tau) {
    size_t before = 0;
    size_t after = 0;
    for (size_t index = 0; index < self->layer_count * MLPC_PART_COUNT; index++) {
        mlpc_open_part *open = part_at(self, index);
        const size_t layer = index / MLPC_PART_COUNT;
        const size_t rows = self->rows[index % MLPC_PART_COUNT];
        if (open == NULL || rows == 0) {
            continue;
        }
        mlpc_part_record *record = &open->content.record;
        mlpc_hits *hits = &self->hits[layer][index % MLPC_PART_COUNT];
        mlpc_gate_setting setting = {.tau = record->tau, .threshold = open->packed_threshold};
        mlpc_meet_violation_target(*hits, self->table->layers[layer]->manifest.violation_target,
                                   highest_tau, &setting);
        before += hits->count;
        after += setting.hits;
        hits->count = hits->generated = 0;
        open->packed_threshold = setting.threshold;
        record->tau = setting.tau;
        record->tune_rows = rows;
        record->tune_hits = setting.hits;
        record->tune_violations = setting.violations;
    }
    mlpc_table_shift_gates(self->table, 0);
    return (double)(before - after) > NEGLIGIBLE_LOSS * (double)before;
}

static mlpc_status calibrate(mlpc_pool *pool, mlpc_audit *audit, mlpc_table *table,
                             const mlpc_corpus *corpus, double highest_tau, mlpc_error *error) {
    calibration *self = audit->context = MLPC_NEW(pool, calibration, 1);
    MLPC_TRY(mlpc_passages_of_split(pool, corpus, MLPC_SPLIT_TUNE, &audit->passages, error));
    self->table = table;
    self->layer_count = audit->model->layer_count;
    audit->passages = choose_passages(table, audit->passages);
    MLPC_TRY(prepare(pool, self, audit, error));
    for (size_t pass = 0; pass < MAX_PASSES && audit->other_bytes > 0; pass++) {
        MLPC_TRY(mlpc_audit_run(audit, error));
        if (!set_gates(self, highest_tau)) {
            break;
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_calibrate(const mlpc_model *model, mlpc_table *table, const mlpc_corpus *corpus,
                           double highest_tau, const mlpc_progress *progress, mlpc_error *error) {
    mlpc_audit audit = {.model = model,
                        .table = table,
                        .measured = record_hits,
                        .progress = progress,
                        .task = "calibrate"};
    mlpc_pool pool = {0};
    const mlpc_status status = calibrate(&pool, &audit, table, corpus, highest_tau, error);
    mlpc_pool_clear(&pool);
    return status;
}
