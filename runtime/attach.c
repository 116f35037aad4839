#include "runtime/attach.h"

#include <math.h>

#include "model/footprint.h"
#include "runtime/dispatcher.h"
#include "runtime/resident.h"

typedef struct attachment {
    const mlpc_table *table;
    mlpc_tally *tally;
    const mlpc_auditor *auditor;
    mlpc_dispatcher dispatcher;    /* unset without a table */
    bool skipped[MLPC_BATCH_ROWS]; /* the hits that are not audited */
    bool *skipped_buffer;          /* the backend's copy */
    float *predicted;              /* the call's own outputs, or their copy */
    float *output_copy;            /* these three are [MLPC_BATCH_ROWS, width] */
    float *actual;
    float *states;

    const mlpc_device_layer *layers[MLPC_MAX_LAYERS]; /* the rest serve a device */
    mlpc_resident resident;
    bool asks_device;          /* about any row of this pass */
    bool *pass_hits;           /* [layers, rows] */
    const mlpc_row *uncounted; /* the rows of a pass whose hits are still on the device */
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
    self->uncounted = NULL;
    for (size_t row = 0; row < call->row_count; row++) {
        const mlpc_row *place = &call->rows[row];
        modalities[row] = mlpc_modality_at(self->table, place->position, place->kind);
        self->asks_device |= modalities[row] != MLPC_MODALITY_NONE;
    }
    mlpc_resident_begin(&self->resident, modalities, call->row_count);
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
    backend->download(backend, self->dispatcher.hit, hit, call->row_count * sizeof *hit);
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
    mlpc_dispatcher_settle(&self->dispatcher, call->layer);
    for (size_t row = 0; row < call->row_count; row++) {
        const bool hit = self->dispatcher.hit[row];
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
    }
    if (self->table != NULL && call->layer == 0) {
        mlpc_dispatcher_begin(&self->dispatcher, call->rows, call->row_count);
    }
    const bool on_device = self->table != NULL && self->resident.backend != NULL;
    if (on_device && call->layer == 0) {
        begin_on_device(self, call);
    }
    const bool is_idle = self->table == NULL || (on_device && !self->asks_device);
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
    return backend->is_host ? MLPC_OK : move_to_device(pool, self, model, error);
}
