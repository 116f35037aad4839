#include "runtime/attach.h"

#include <math.h>

#include "base/progress.h"
#include "model/footprint.h"
#include "runtime/dispatcher.h"
#include "runtime/governor.h"
#include "runtime/partial.h"
#include "runtime/resident.h"

typedef struct attachment {
    const mlpc_table *table;
    mlpc_tally *tally;
    const mlpc_auditor *auditor;
    mlpc_lookup_mode mode;
    double mlp_weights;
    mlpc_partial *partial;
    mlpc_partial_result computed;
    mlpc_governor governor;
    bool is_governed; /* these two are about this pass */
    bool is_paused;
    mlpc_dispatcher dispatcher;    /* unset without a table */
    bool skipped[MLPC_BATCH_ROWS]; /* the hits that are not audited */
    bool *skipped_buffer;          /* the backend's copy */
    float *predicted;              /* the call's own outputs, or their copy */
    float *output_copy;            /* these three are [MLPC_BATCH_ROWS, width] */
    float *actual;
    float *states;

    const mlpc_device_layer *layers[MLPC_MAX_LAYERS]; /* the rest serve a device */
    mlpc_resident resident;
    bool asks_device;            /* about any row of this pass */
    bool *pass_hits;             /* [layers, rows] */
    const mlpc_row *device_rows; /* of a pass whose lookups are still on the device */
} attachment;

static bool wants_all(void *context, size_t layer, const mlpc_row *row) {
    (void)context, (void)layer, (void)row;
    return true;
}

const mlpc_auditor mlpc_audit_all = {.wants = wants_all};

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

static mlpc_status look_up(attachment *self, const mlpc_mlp_call *call, mlpc_error *error) {
    self->predicted = self->auditor == NULL ? call->outputs : self->output_copy;
    mlpc_dispatcher_choose(&self->dispatcher, call->layer);
    return mlpc_dispatcher_look_up(&self->dispatcher, call->layer, call->inputs, self->predicted,
                                   &self->tally->costs, error);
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
    float errors[MLPC_BATCH_ROWS];
    for (size_t row = 0; row < call->row_count; row++) {
        errors[row] = NAN;
        float *actual = self->actual + row * width;
        const float *predicted = self->predicted + row * width;
        float *state = self->states + row * width;
        if (self->dispatcher.hit[row] && !self->skipped[row]) {
            backend->kernels->add_scaled(state, state, 1, actual, width);
            const float error =
                mlpc_audit_hit(self->table, call->layer, call->rows[row].kind, predicted, actual,
                               backend->kernels->dot(state, state, width),
                               &self->tally->counts[call->layer][call->rows[row].kind]);
            self->tally->error_bins[mlpc_error_bin(error)]++;
            errors[row] = isnan(error) ? INFINITY : error;
            memcpy(actual, predicted, width * sizeof *actual);
        }
    }
    upload_outputs(call, self->actual);
    if (self->auditor->measured != NULL) {
        self->auditor->measured(self->auditor->context, call, errors);
    }
}

static void begin_on_device(attachment *self, const mlpc_mlp_call *call) {
    mlpc_modality *modalities = self->dispatcher.modalities;
    self->asks_device = false;
    for (size_t row = 0; row < call->row_count; row++) {
        const mlpc_row *place = &call->rows[row];
        modalities[row] = mlpc_modality_at(self->table, place->position, place->kind);
        self->asks_device |= modalities[row] != MLPC_MODALITY_NONE;
    }
    self->device_rows = self->asks_device ? call->rows : NULL;
    mlpc_resident_begin(&self->resident, modalities, call->row_count);
}

/* The device has followed the same rule of patience, so its hits tell which rows it routed. */
static void count_device_layer(attachment *self, size_t layer) {
    mlpc_dispatcher *dispatcher = &self->dispatcher;
    const size_t rows = dispatcher->row_count;
    size_t hits = 0;
    mlpc_dispatcher_choose(dispatcher, layer);
    for (size_t row = 0; row < rows; row++) {
        const mlpc_kind kind = dispatcher->rows[row].kind;
        mlpc_counts *counts = &self->tally->counts[layer][kind];
        const bool hit = dispatcher->hit[row] = self->pass_hits[layer * rows + row];
        if (dispatcher->modalities[row] != MLPC_MODALITY_NONE) {
            const mlpc_open_part *part = &self->table->layers[layer]->parts[mlpc_part_of(kind)];
            mlpc_counts_save(counts,
                             -(double)mlpc_router_bytes(&part->content.router) / self->mlp_weights);
        }
        if (self->auditor == NULL) {
            counts->hits += hit;
            mlpc_counts_save(counts, hit);
            hits += hit;
        }
    }
    self->tally->skipped_mlps += hits == rows;
    mlpc_dispatcher_settle(dispatcher, layer, NULL);
}

static void count_pass(void *context) {
    attachment *self = context;
    const mlpc_row *rows = self->device_rows;
    if (rows == NULL) {
        return;
    }
    self->device_rows = NULL;
    mlpc_row_history history[MLPC_BATCH_ROWS];
    mlpc_resident_fetch(&self->resident, self->pass_hits, history);
    mlpc_dispatcher_begin(&self->dispatcher, rows, self->resident.rows);
    for (size_t layer = 0; layer < self->resident.layer_count; layer++) {
        if (self->layers[layer] != NULL) {
            count_device_layer(self, layer);
        }
    }
    /* There a predictor has about a byte for each multiply-add. Only their sum over the layers is
     * known, and reported. */
    for (size_t row = 0; row < self->resident.rows; row++) {
        self->tally->costs.bytes += history[row].bytes;
        mlpc_counts_save(&self->tally->counts[0][rows[row].kind],
                         -(double)history[row].bytes / self->mlp_weights);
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
    return MLPC_OK;
}

static mlpc_status fetch_lookup(attachment *self, const mlpc_mlp_call *call, mlpc_error *error) {
    mlpc_backend *backend = call->backend;
    const bool *hit;
    MLPC_TRY(mlpc_resident_look_up(&self->resident, call, &hit, error));
    self->predicted = self->output_copy;
    backend->download(backend, self->dispatcher.hit, hit, call->row_count * sizeof *hit);
    backend->download(backend, self->predicted, call->outputs,
                      call->row_count * call->width * sizeof(float));
    return MLPC_OK;
}

static void compute_misses(attachment *self, const mlpc_mlp_call *call, size_t skipped) {
    if (!mlpc_partial_compute(self->partial, call, &self->dispatcher, self->skipped,
                              &self->computed)) {
        const double began = mlpc_seconds();
        mlpc_mlp_compute(call, call->outputs, skipped > 0 ? self->skipped_buffer : NULL);
        self->computed.mlp_seconds = mlpc_seconds() - began;
    }
}

static void count_call(attachment *self, const mlpc_mlp_call *call) {
    const mlpc_partial_result *computed = &self->computed;
    const bool judges = self->mode == MLPC_LOOKUPS_TO_JUDGE;
    for (size_t row = 0; row < call->row_count; row++) {
        mlpc_counts *counts = &self->tally->counts[call->layer][call->rows[row].kind];
        const bool hit = self->dispatcher.hit[row];
        const double unread = computed->has_skipped ? computed->saved[row] : 0;
        counts->hits += hit;
        counts->partial_hits += computed->is_partial[row];
        mlpc_counts_save(
            counts, (judges ? (float)hit + computed->saved[row] : self->skipped[row] + unread) -
                        (double)self->dispatcher.multiply_adds[row] / self->mlp_weights);
        self->tally->skipped_mlps += unread;
    }
}

/* The host knows which rows hit, and runs the MLP on the others and on those that are audited.
 * Returns how many those are. */
static size_t answer_misses(attachment *self, const mlpc_mlp_call *call) {
    mlpc_backend *backend = call->backend;
    const mlpc_auditor *auditor = self->auditor;
    size_t hits = 0;
    size_t skipped = 0;
    for (size_t row = 0; row < call->row_count; row++) {
        const bool hit = self->dispatcher.hit[row];
        self->skipped[row] =
            hit &&
            (auditor == NULL || !auditor->wants(auditor->context, call->layer, &call->rows[row]));
        hits += hit;
        skipped += self->skipped[row];
    }
    if (skipped > 0) {
        self->tally->skipped_mlps += skipped == call->row_count;
        upload_outputs(call, self->predicted);
        backend->upload(backend, self->skipped_buffer, self->skipped,
                        call->row_count * sizeof(bool));
    }
    compute_misses(self, call, skipped);
    count_call(self, call);
    mlpc_dispatcher_settle(&self->dispatcher, call->layer, self->computed.is_partial);
    if (hits > skipped) {
        audit_hits(self, call);
    }
    return call->row_count - skipped;
}

static bool has_several_sequences(const mlpc_mlp_call *call) {
    bool has = false;
    for (const mlpc_row *row = call->rows + 1; row < call->rows + call->row_count; row++) {
        has |= row->tag != row[-1].tag || row->position != row[-1].position + 1;
    }
    return has;
}

/* A sequence that runs alone is never governed, so that its answer is always the same. */
static void begin_pass(attachment *self, const mlpc_mlp_call *call) {
    mlpc_dispatcher_begin(&self->dispatcher, call->rows, call->row_count);
    mlpc_partial_begin(self->partial, call->row_count);
    if (self->resident.backend != NULL) {
        begin_on_device(self, call);
        self->is_paused = !self->asks_device;
        return;
    }
    self->is_governed = self->mode == MLPC_LOOKUPS_WHILE_FASTER && self->auditor == NULL &&
                        has_several_sequences(call);
    self->is_paused = self->is_governed &&
                      !mlpc_governor_allows(&self->governor, call->row_count, mlpc_seconds());
}

static mlpc_status answer_from_table(attachment *self, const mlpc_mlp_call *call,
                                     mlpc_error *error) {
    const double began = mlpc_seconds();
    MLPC_TRY(self->resident.backend != NULL ? fetch_lookup(self, call, error)
                                            : look_up(self, call, error));
    const size_t mlp_rows = answer_misses(self, call);
    if (self->is_governed) {
        const double now = mlpc_seconds();
        const double mlp_seconds = self->computed.mlp_seconds;
        mlpc_governor_learn(
            &self->governor,
            (mlpc_timed_call){call->row_count, mlp_rows, mlp_seconds, now - began - mlp_seconds},
            now);
    }
    return MLPC_OK;
}

static mlpc_status answer(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    attachment *self = context;
    for (size_t row = 0; row < call->row_count; row++) {
        self->tally->counts[call->layer][call->rows[row].kind].calls++;
    }
    if (self->table != NULL && call->layer == 0) {
        begin_pass(self, call);
    }
    const bool is_idle = self->table == NULL || self->is_paused;
    if (!is_idle && self->resident.backend != NULL && self->auditor == NULL) {
        return answer_on_device(self, call, error);
    }
    if (!is_idle && (mlpc_table_can_hit(self->table, call->layer) ||
                     (self->dispatcher.has_partial_hits &&
                      mlpc_table_anchored_at(self->table, call->layer) != NULL))) {
        return answer_from_table(self, call, error);
    }
    mlpc_mlp_compute(call, call->outputs, NULL);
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
    return table != NULL && model->memory.flag != NULL ? mlpc_table_payload_bytes(table) : 0;
}

mlpc_status mlpc_attach(mlpc_pool *pool, const mlpc_model *model, mlpc_attach_options options,
                        mlpc_tally *tally, mlpc_mlp_hook *hook, mlpc_error *error) {
    const mlpc_table *table = options.table;
    const mlpc_auditor *auditor = options.auditor;
    mlpc_backend *backend = model->backend;
    attachment *self = MLPC_NEW(pool, attachment, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const size_t floats = MLPC_BATCH_ROWS * model->width;
    *self = (attachment){.table = table,
                         .tally = tally,
                         .auditor = auditor,
                         .mode = options.mode,
                         .mlp_weights = (double)model->mlp_weights,
                         .skipped_buffer = backend->allocate(backend, pool, sizeof self->skipped),
                         .output_copy = MLPC_NEW(pool, float, auditor != NULL ? floats : 0),
                         .actual = MLPC_NEW(pool, float, auditor != NULL ? floats : 0),
                         .states = MLPC_NEW(pool, float, auditor != NULL ? floats : 0)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    *hook = (mlpc_mlp_hook){answer, self, count_pass};
    if (table == NULL) {
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_dispatcher_create(pool, table, backend->threads, MLPC_BATCH_ROWS,
                                    &self->dispatcher, error));
    MLPC_TRY(mlpc_partial_create(pool, model, table, options.mode != MLPC_LOOKUPS_TO_JUDGE,
                                 &self->partial, error));
    self->dispatcher.has_partial_hits = mlpc_partial_is_in_use(self->partial);
    return backend->is_host ? MLPC_OK : move_to_device(pool, self, model, error);
}
