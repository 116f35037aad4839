#include "runtime/attach.h"

#include <omp.h>

#include "base/parallel.h"
#include "base/progress.h"
#include "model/footprint.h"
#include "runtime/resident.h"

typedef struct attachment {
    const mlpc_table *table;
    mlpc_tally *tally;
    const mlpc_auditor *auditor;
    mlpc_workspace **workspaces; /* one for each thread */
    const mlpc_mlp_call *call;   /* the one in progress */
    size_t shares;               /* into which its asked rows are cut */
    size_t asked_count;
    size_t asked[MLPC_BATCH_ROWS];  /* the rows that are looked up */
    size_t misses[MLPC_BATCH_ROWS]; /* each row's, since its last hit */
    mlpc_modality modalities[MLPC_BATCH_ROWS];
    bool hit[MLPC_BATCH_ROWS];
    bool skipped[MLPC_BATCH_ROWS]; /* the hits that are not audited */
    bool *skipped_buffer;          /* the backend's copy */
    float *predicted;              /* the call's own outputs, or their copy */
    float *output_copy;            /* these three are [MLPC_BATCH_ROWS, width] */
    float *actual;
    float *states;

    const mlpc_device_layer *layers[MLPC_MAX_LAYERS]; /* the rest serve a device */
    mlpc_resident resident;
    bool *pass_hits;           /* [layers, rows] */
    const mlpc_row *uncounted; /* the rows of a pass whose hits are still on the device */
} attachment;

static bool wants_all(void *context, size_t layer, const mlpc_row *row) {
    (void)context, (void)layer, (void)row;
    return true;
}

const mlpc_auditor mlpc_audit_all = {wants_all, NULL};

float mlpc_audit_hit(const mlpc_table *table, size_t layer, mlpc_kind kind, const float *predicted,
                     const float *actual, float state_energy, mlpc_counts *counts) {
    const float error = mlpc_prediction_error(table->kernels, predicted, actual, state_energy,
                                              mlpc_table_width(table));
    counts->audited++;
    counts->violations +=
        !(error <= table->layers[layer]->parts[mlpc_part_of(kind)].content.record.tau);
    counts->errors += error;
    return error;
}

static mlpc_status look_up_share(void *context, size_t share, mlpc_pool *scratch,
                                 mlpc_error *error) {
    (void)scratch;
    attachment *self = context;
    const mlpc_mlp_call *call = self->call;
    const size_t first = self->asked[self->asked_count * share / self->shares];
    const size_t end = self->asked[self->asked_count * (share + 1) / self->shares - 1] + 1;
    return mlpc_lookup(self->table, self->workspaces[self->shares > 1 ? omp_get_thread_num() : 0],
                       (int)call->layer, call->inputs + first * call->width,
                       self->modalities + first, end - first, self->predicted + first * call->width,
                       self->hit + first, error);
}

/* The threads worked at once, so their times only say how to divide the time that passed. */
static void count_costs(attachment *self, size_t threads, double seconds) {
    mlpc_lookup_costs *costs = &self->tally->costs;
    double routing = 0;
    double both = 0;
    for (size_t thread = 0; thread < threads; thread++) {
        const mlpc_lookup_costs taken =
            mlpc_workspace_take_costs(self->workspaces[thread], mlpc_seconds);
        routing += taken.routing_seconds;
        both += taken.routing_seconds + taken.predicting_seconds;
        costs->bytes += taken.bytes;
    }
    const double share = both > 0 ? routing / both : 1;
    costs->routing_seconds += seconds * share;
    costs->predicting_seconds += seconds * (1 - share);
}

static bool may_hit(const attachment *self, const mlpc_mlp_call *call, size_t row) {
    return self->misses[row] < MLPC_PATIENCE &&
           mlpc_table_part_at(self->table, call->layer, mlpc_part_of(call->rows[row].kind)) != NULL;
}

static void choose_rows(attachment *self, const mlpc_mlp_call *call) {
    self->asked_count = 0;
    for (size_t row = 0; row < call->row_count; row++) {
        const mlpc_row *place = &call->rows[row];
        self->modalities[row] = may_hit(self, call, row)
                                    ? mlpc_modality_at(self->table, place->position, place->kind)
                                    : MLPC_MODALITY_NONE;
        self->hit[row] = false;
        self->asked[self->asked_count] = row;
        self->asked_count += self->modalities[row] != MLPC_MODALITY_NONE;
    }
}

/* Rows differ in cost, so a large batch is cut into more shares than there are threads. */
static mlpc_status look_up(attachment *self, const mlpc_mlp_call *call, mlpc_error *error) {
    enum { SMALLEST_SHARE = 3, SHARES_PER_THREAD = 3 };
    choose_rows(self, call);
    const size_t rows = self->asked_count;
    if (rows == 0) {
        return MLPC_OK;
    }
    mlpc_backend *backend = call->backend;
    const size_t threads = (size_t)backend->threads;
    const double began = mlpc_seconds();
    self->predicted = self->auditor == NULL ? call->outputs : self->output_copy;
    self->call = call;
    self->shares = mlpc_max(mlpc_min(rows, threads),
                            mlpc_min(rows / SMALLEST_SHARE, SHARES_PER_THREAD * threads));
    MLPC_TRY(self->shares == 1
                 ? look_up_share(self, 0, NULL, error)
                 : mlpc_parallel(backend->threads, self->shares, look_up_share, self, error));
    count_costs(self, self->shares == 1 ? 1 : threads, mlpc_seconds() - began);
    return MLPC_OK;
}

static void upload_outputs(const mlpc_mlp_call *call, const float *outputs) {
    if (outputs != call->outputs) {
        call->backend->upload(call->backend, call->outputs, outputs,
                              call->row_count * call->width * sizeof(float));
    }
}

/* The outputs hold the MLP's answer for each audited hit, and get the prediction back. */
static void audit_hits(attachment *self, const mlpc_mlp_call *call) {
    mlpc_backend *backend = call->backend;
    const size_t width = call->width;
    const size_t bytes = call->row_count * width * sizeof(float);
    backend->download(backend, self->actual, call->outputs, bytes);
    backend->download(backend, self->states, call->residual, bytes);
    for (size_t row = 0; row < call->row_count; row++) {
        float *actual = self->actual + row * width;
        const float *predicted = self->predicted + row * width;
        float *state = self->states + row * width;
        if (self->hit[row] && !self->skipped[row]) {
            backend->kernels->add_scaled(state, state, 1, actual, width);
            const float error =
                mlpc_audit_hit(self->table, call->layer, call->rows[row].kind, predicted, actual,
                               backend->kernels->dot(state, state, width),
                               &self->tally->counts[call->layer][call->rows[row].kind]);
            self->tally->error_bins[mlpc_error_bin(error)]++;
            memcpy(actual, predicted, width * sizeof *actual);
        }
    }
    upload_outputs(call, self->actual);
}

static void begin_on_device(attachment *self, const mlpc_mlp_call *call) {
    self->asked_count = 0;
    self->uncounted = NULL;
    for (size_t row = 0; row < call->row_count; row++) {
        const mlpc_row *place = &call->rows[row];
        self->modalities[row] = mlpc_modality_at(self->table, place->position, place->kind);
        self->asked_count += self->modalities[row] != MLPC_MODALITY_NONE;
    }
    mlpc_resident_begin(&self->resident, self->modalities, call->row_count);
}

static void count_pass(void *context) {
    attachment *self = context;
    const mlpc_row *rows = self->uncounted;
    const size_t row_count = self->resident.rows;
    mlpc_tally *tally = self->tally;
    if (rows == NULL) {
        return;
    }
    self->uncounted = NULL;
    tally->costs.bytes += mlpc_resident_fetch(&self->resident, self->pass_hits);
    for (size_t layer = 0; layer < self->resident.layer_count; layer++) {
        size_t hits = 0;
        for (size_t row = 0; self->layers[layer] != NULL && row < row_count; row++) {
            const bool hit = self->pass_hits[layer * row_count + row];
            tally->counts[layer][rows[row].kind].hits += hit;
            hits += hit;
        }
        tally->skipped_mlps += hits == row_count;
    }
}

/* With no auditor to ask, the host need not know what hit until the pass has ended. */
static mlpc_status answer_on_device(attachment *self, const mlpc_mlp_call *call,
                                    mlpc_error *error) {
    const bool *hit = NULL;
    if (self->layers[call->layer] != NULL) {
        MLPC_TRY(mlpc_resident_look_up(&self->resident, call, &hit, error));
    }
    mlpc_mlp_compute(call, call->outputs, hit);
    self->uncounted = call->rows;
    return MLPC_OK;
}

static mlpc_status fetch_lookup(attachment *self, const mlpc_mlp_call *call, mlpc_error *error) {
    mlpc_backend *backend = call->backend;
    const bool *hit;
    MLPC_TRY(mlpc_resident_look_up(&self->resident, call, &hit, error));
    self->predicted = self->output_copy;
    backend->download(backend, self->hit, hit, call->row_count * sizeof *hit);
    backend->download(backend, self->predicted, call->outputs,
                      call->row_count * call->width * sizeof(float));
    return MLPC_OK;
}

/* The host knows which rows hit, and runs the MLP on the others and on those that are audited. */
static void answer_misses(attachment *self, const mlpc_mlp_call *call) {
    mlpc_backend *backend = call->backend;
    mlpc_counts *counts = self->tally->counts[call->layer];
    const mlpc_auditor *auditor = self->auditor;
    size_t hits = 0;
    size_t skipped = 0;
    for (size_t row = 0; row < call->row_count; row++) {
        const bool hit = self->hit[row];
        self->misses[row] = hit ? 0 : self->misses[row] + may_hit(self, call, row);
        self->skipped[row] =
            hit &&
            (auditor == NULL || !auditor->wants(auditor->context, call->layer, &call->rows[row]));
        counts[call->rows[row].kind].hits += hit;
        hits += hit;
        skipped += self->skipped[row];
    }
    if (skipped > 0) {
        self->tally->skipped_mlps += skipped == call->row_count;
        upload_outputs(call, self->predicted);
        backend->upload(backend, self->skipped_buffer, self->skipped,
                        call->row_count * sizeof(bool));
    }
    mlpc_mlp_compute(call, call->outputs, skipped > 0 ? self->skipped_buffer : NULL);
    if (hits > skipped) {
        audit_hits(self, call);
    }
}

static mlpc_status answer(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    attachment *self = context;
    for (size_t row = 0; row < call->row_count; row++) {
        self->tally->counts[call->layer][call->rows[row].kind].calls++;
        self->misses[row] = call->layer == 0 ? 0 : self->misses[row];
    }
    const bool on_device = self->resident.backend != NULL;
    if (on_device && call->layer == 0) {
        begin_on_device(self, call);
    }
    const bool is_idle = self->table == NULL || (on_device && self->asked_count == 0);
    if (!is_idle && on_device && self->auditor == NULL) {
        return answer_on_device(self, call, error);
    }
    if (is_idle || !mlpc_table_can_hit(self->table, call->layer)) {
        mlpc_mlp_compute(call, call->outputs, NULL);
        return MLPC_OK;
    }
    MLPC_TRY(on_device ? fetch_lookup(self, call, error) : look_up(self, call, error));
    answer_misses(self, call);
    return MLPC_OK;
}

static mlpc_status move_to_device(mlpc_pool *pool, attachment *self, const mlpc_model *model,
                                  mlpc_error *error) {
    self->pass_hits = MLPC_NEW(pool, bool, model->layer_count *MLPC_BATCH_ROWS);
    MLPC_TRY(mlpc_table_load_on(pool, self->table, model->backend,
                                mlpc_device_reserve(model->backend), self->layers, error));
    return mlpc_resident_create(pool, model, self->layers, &self->resident, error);
}

size_t mlpc_table_mapped_bytes(const mlpc_table *table, const mlpc_model *model) {
    const bool counts = table != NULL && model->memory.flag != NULL;
    size_t bytes = 0;
    for (size_t layer = 0; counts && layer < MLPC_MAX_LAYERS; layer++) {
        bytes += table->layers[layer] != NULL ? table->layers[layer]->manifest.payload_bytes : 0;
    }
    return bytes;
}

mlpc_status mlpc_attach(mlpc_pool *pool, const mlpc_model *model, const mlpc_table *table,
                        const mlpc_auditor *auditor, mlpc_tally *tally, mlpc_mlp_hook *hook,
                        mlpc_error *error) {
    mlpc_backend *backend = model->backend;
    attachment *self = MLPC_NEW(pool, attachment, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const size_t floats = MLPC_BATCH_ROWS * model->width;
    *self = (attachment){.table = table,
                         .tally = tally,
                         .auditor = auditor,
                         .workspaces = MLPC_NEW(pool, mlpc_workspace *, (size_t)backend->threads),
                         .skipped_buffer = backend->allocate(backend, pool, sizeof self->hit),
                         .output_copy = MLPC_NEW(pool, float, auditor != NULL ? floats : 0),
                         .actual = MLPC_NEW(pool, float, auditor != NULL ? floats : 0),
                         .states = MLPC_NEW(pool, float, auditor != NULL ? floats : 0)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    *hook = (mlpc_mlp_hook){answer, self, count_pass};
    if (table != NULL && !backend->is_host) {
        return move_to_device(pool, self, model, error);
    }
    for (int thread = 0; table != NULL && thread < backend->threads; thread++) {
        MLPC_TRY(mlpc_workspace_create_in(pool, table, &self->workspaces[thread], error));
    }
    return MLPC_OK;
}
