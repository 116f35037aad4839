#include "runtime/attach.h"

#include <omp.h>

#include "base/parallel.h"

typedef struct attachment {
    const mlpc_table *table;
    mlpc_tally *tally;
    bool audit;
    mlpc_workspace **workspaces; /* one for each thread */
    const mlpc_mlp_call *call;   /* the one in progress */
    bool hit[MLPC_BATCH_ROWS];
    bool *hit_buffer; /* the backend's copy */
    float *inputs;    /* host copies, [MLPC_BATCH_ROWS, width] */
    float *predicted;
    float *actual;
    float *states;
} attachment;

void mlpc_audit_hit(const mlpc_table *table, size_t layer, const float *predicted,
                    const float *actual, float state_energy, mlpc_counts *counts) {
    const float error = mlpc_prediction_error(table->kernels, predicted, actual, state_energy,
                                              mlpc_table_width(table));
    counts->audited++;
    counts->violations += !(error <= table->layers[layer]->content.manifest.tau);
}

static mlpc_status look_up_row(void *context, size_t row, mlpc_pool *scratch, mlpc_error *error) {
    (void)scratch;
    attachment *self = context;
    const mlpc_mlp_call *call = self->call;
    self->hit[row] = false;
    if (call->rows[row].position < MLPC_FIRST_CACHED_POSITION) {
        return MLPC_OK;
    }
    const mlpc_modality modality = mlpc_modality_of(call->rows[row].kind);
    return mlpc_lookup(self->table,
                       self->workspaces[call->row_count > 1 ? omp_get_thread_num() : 0],
                       (int)call->layer, self->inputs + row * call->width, &modality, 1,
                       self->predicted + row * call->width, &self->hit[row], error);
}

/* Leaves the MLP's output in `predicted` for the rows that missed. */
static void audit_hits(attachment *self, const mlpc_mlp_call *call) {
    mlpc_backend *backend = call->backend;
    const size_t width = call->width;
    mlpc_mlp_compute(call, call->outputs, NULL);
    backend->download(backend, self->actual, call->outputs,
                      call->row_count * width * sizeof(float));
    backend->download(backend, self->states, call->residual,
                      call->row_count * width * sizeof(float));
    for (size_t row = 0; row < call->row_count; row++) {
        const float *actual = self->actual + row * width;
        float *predicted = self->predicted + row * width;
        float *state = self->states + row * width;
        if (self->hit[row]) {
            backend->kernels->add_scaled(state, state, 1, actual, width);
            mlpc_audit_hit(self->table, call->layer, predicted, actual,
                           backend->kernels->dot(state, state, width),
                           &self->tally->counts[call->layer][call->rows[row].kind]);
        } else {
            memcpy(predicted, actual, width * sizeof *predicted);
        }
    }
}

static mlpc_status answer(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    attachment *self = context;
    mlpc_backend *backend = call->backend;
    mlpc_counts *counts = self->tally->counts[call->layer];
    for (size_t row = 0; row < call->row_count; row++) {
        counts[call->rows[row].kind].calls++;
    }
    if (self->table == NULL || !mlpc_table_has_layer(self->table, (int)call->layer)) {
        mlpc_mlp_compute(call, call->outputs, NULL);
        return MLPC_OK;
    }
    const size_t bytes = call->row_count * call->width * sizeof(float);
    backend->download(backend, self->inputs, call->inputs, bytes);
    self->call = call;
    MLPC_TRY(call->row_count == 1
                 ? look_up_row(self, 0, NULL, error)
                 : mlpc_parallel(backend->threads, call->row_count, look_up_row, self, error));
    for (size_t row = 0; row < call->row_count; row++) {
        counts[call->rows[row].kind].hits += self->hit[row];
    }
    if (self->audit) {
        audit_hits(self, call);
    }
    backend->upload(backend, call->outputs, self->predicted, bytes);
    if (!self->audit) {
        backend->upload(backend, self->hit_buffer, self->hit, call->row_count * sizeof(bool));
        mlpc_mlp_compute(call, call->outputs, self->hit_buffer);
    }
    return MLPC_OK;
}

mlpc_status mlpc_attach(mlpc_pool *pool, const mlpc_model *model, const mlpc_table *table,
                        bool audit, mlpc_tally *tally, mlpc_mlp_hook *hook, mlpc_error *error) {
    mlpc_backend *backend = model->backend;
    attachment *self = MLPC_NEW(pool, attachment, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const size_t floats = MLPC_BATCH_ROWS * model->width;
    *self = (attachment){.table = table,
                         .tally = tally,
                         .audit = audit,
                         .workspaces = MLPC_NEW(pool, mlpc_workspace *, (size_t)backend->threads),
                         .hit_buffer = backend->allocate(backend, pool, sizeof self->hit),
                         .inputs = MLPC_NEW(pool, float, floats),
                         .predicted = MLPC_NEW(pool, float, floats),
                         .actual = MLPC_NEW(pool, float, audit ? floats : 0),
                         .states = MLPC_NEW(pool, float, audit ? floats : 0)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (int thread = 0; table != NULL && thread < backend->threads; thread++) {
        MLPC_TRY(mlpc_workspace_create_in(pool, table, &self->workspaces[thread], error));
    }
    *hook = (mlpc_mlp_hook){answer, self};
    return MLPC_OK;
}
