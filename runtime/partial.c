/* With c the anchor, and `drop` setting small values to zero:
 *
 *     hidden = W_in c + W_in drop(x - c)          a = activation(hidden)
 *     output = W_out a(c) + W_out drop(a - a(c))
 *
 * An output norm, where the MLP has one, is then applied as usual.
 *
 * A value is dropped if the error that this adds is worth less than its multiply-adds, at the
 * table's price times the sequence's familiarity. A batch puts the same zeros through the usual
 * products, and gets the same bits. */
#include "runtime/partial.h"

#include "base/progress.h"
#include "base/threads.h"
#include "runtime/anchored_mlp.h"
#include "runtime/familiarity.h"

/* A row with fewer of its inputs to drop gets the MLP itself. */
static const float LEAST_DROPPED = 0.08F;

struct mlpc_partial {
    const mlpc_model *model;
    const mlpc_table *table;
    mlpc_anchored_mlp *layers;
    bool is_in_use;
    mlpc_familiarity familiarity;
    float *inputs;  /* [MLPC_BATCH_ROWS, width]; then the outputs */
    float *hidden;  /* [input_matrices, rows, the MLP's width] */
    float *scratch; /* [threads, MLPC_MAX_INPUT_MATRICES, the model's mlp_width] */

    /* The call at hand. Its rows that are not skipped are packed. */
    const mlpc_anchored_mlp *layer;
    const mlpc_mlp_call *call;
    size_t regions[MLPC_BATCH_ROWS]; /* of the rows that may be partial hits */
    mlpc_partial_result *result;
    size_t rows[MLPC_BATCH_ROWS];
    float energies[MLPC_BATCH_ROWS]; /* of their residuals */
    size_t count;
};

static size_t buffer_floats(const mlpc_model *model) {
    return MLPC_BATCH_ROWS * model->width + (MLPC_BATCH_ROWS + (size_t)model->backend->threads) *
                                                MLPC_MAX_INPUT_MATRICES * model->mlp_width;
}

/* The copies may take half of the memory that is left, since sequences need theirs too. */
static mlpc_status fill_layers(mlpc_pool *pool, mlpc_partial *self, bool decodes,
                               mlpc_error *error) {
    const mlpc_model *model = self->model;
    size_t needed =
        mlpc_memory_baseline(model->backend->threads) + buffer_floats(model) * sizeof(float);
    size_t copies = 0;
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        needed += mlpc_anchored_mlp_bytes(&self->layers[layer]);
        copies += mlpc_anchored_mlp_copy_bytes(&self->layers[layer]);
    }
    MLPC_TRY(mlpc_allowance_check(model->memory, needed, "holding the table's anchors",
                                  "give fewer --layers, or pack with --partial off", error));
    const bool holds_copies =
        needed + mlpc_table_payload_bytes(self->table) + 2 * copies <= model->memory.bytes;
    self->inputs = MLPC_NEW(pool, float, buffer_floats(model));
    MLPC_TRY(mlpc_pool_check(pool, error));
    self->hidden = self->inputs + MLPC_BATCH_ROWS * model->width;
    self->scratch = self->hidden + model->mlp_width * MLPC_MAX_INPUT_MATRICES * MLPC_BATCH_ROWS;
    for (mlpc_anchored_mlp *layer = self->layers; layer < self->layers + model->layer_count;
         layer++) {
        if (layer->part != NULL) {
            mlpc_anchored_mlp_fill(pool, layer, model->backend, self->inputs);
        }
        if (layer->part != NULL && decodes && holds_copies) {
            mlpc_anchored_mlp_copy(pool, layer, model->backend);
        }
        MLPC_TRY(mlpc_pool_check(pool, error));
    }
    return model->backend->finish(model->backend, error);
}

mlpc_status mlpc_partial_create(mlpc_pool *pool, const mlpc_model *model, const mlpc_table *table,
                                bool decodes, mlpc_partial **partial, mlpc_error *error) {
    mlpc_partial *self = *partial = MLPC_NEW(pool, mlpc_partial, 1);
    mlpc_anchored_mlp *layers = MLPC_NEW(pool, mlpc_anchored_mlp, model->layer_count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    self->model = model;
    self->table = table;
    self->layers = layers;
    for (size_t layer = 0; layer < model->layer_count; layer++) {
        layers[layer] = mlpc_anchored_mlp_outline(model, table, layer);
        self->is_in_use |= layers[layer].part != NULL;
    }
    return self->is_in_use ? fill_layers(pool, self, decodes, error) : MLPC_OK;
}

bool mlpc_partial_is_in_use(const mlpc_partial *self) {
    return self->is_in_use;
}

void mlpc_partial_begin(mlpc_partial *self, size_t row_count) {
    mlpc_familiarity_begin(&self->familiarity, row_count);
}

/* Returns how many it dropped. */
static size_t drop_below(float *values, size_t count, float least_square) {
    int zeros = 0;
#pragma omp simd reduction(+ : zeros)
    for (size_t index = 0; index < count; index++) {
        const float square = values[index] * values[index];
        const int32_t mask = -(int32_t)(square < least_square);
        const union {
            float value;
            int32_t bits;
        } before = {values[index]}, after = {.bits = before.bits & ~mask};
        zeros -= mask;
        values[index] = after.value;
    }
    return (size_t)zeros;
}

/* Drops those of a packed row's values that do not earn their part of `share` of the MLP's work. */
static size_t drop_cheap(mlpc_partial *self, size_t index, float *values, size_t count, float share,
                         float gain) {
    const float energy = self->energies[index];
    const float price = (float)self->layer->part->record.partial_price *
                        mlpc_familiarity_of(&self->familiarity, self->rows[index]);
    const size_t gone = drop_below(values, count, price * share / (float)count * energy / gain);
    self->result->saved[self->rows[index]] += share * (float)gone / (float)count;
    return gone;
}

static float down_share(const mlpc_anchored_mlp *layer) {
    return 1 / (float)(layer->input_matrices + 1);
}

/* False if the region does not know the row, or too little would be saved. */
static bool subtract_anchor(mlpc_partial *self, size_t index, size_t region, float *out) {
    const mlpc_kernels *kernels = self->model->backend->kernels;
    const mlpc_anchors *anchors = &self->layer->part->anchors;
    const size_t width = self->call->width;
    const float *residual = self->call->residual + self->rows[index] * width;
    mlpc_floats_widen(out, anchors->inputs, MLPC_BF16, region * width, width);
    kernels->add_scaled(out, self->call->inputs + self->rows[index] * width, -1, out, width);
    if (!(kernels->dot(out, out, width) < anchors->reaches[region])) {
        return false;
    }
    self->energies[index] = kernels->dot(residual, residual, width);
    const size_t gone =
        drop_cheap(self, index, out, width, 1 - down_share(self->layer), anchors->gains[region]);
    return (float)gone >= LEAST_DROPPED * (float)width;
}

static void pack_inputs(void *context, mlpc_indices range) {
    mlpc_partial *self = context;
    mlpc_partial_result *result = self->result;
    const size_t width = self->call->width;
    for (size_t index = range.first; index < range.end; index++) {
        const size_t row = self->rows[index];
        float *out = self->inputs + index * width;
        result->is_partial[row] = self->regions[row] != MLPC_NO_REGION &&
                                  subtract_anchor(self, index, self->regions[row], out);
        if (!result->is_partial[row]) {
            result->saved[row] = 0;
            memcpy(out, self->call->inputs + row * width, width * sizeof *out);
        }
    }
}

static void activate_rows(void *context, mlpc_indices range) {
    mlpc_partial *self = context;
    const mlpc_kernels *kernels = self->model->backend->kernels;
    const mlpc_anchored_mlp *layer = self->layer;
    const size_t neurons = layer->mlp->width;
    const size_t apart = self->count * neurons;
    float *anchor = self->scratch + range.thread * MLPC_MAX_INPUT_MATRICES * self->model->mlp_width;
    for (size_t index = range.first; index < range.end; index++) {
        float *hidden = self->hidden + index * neurons;
        if (!self->result->is_partial[self->rows[index]]) {
            mlpc_mlp_activate(kernels, layer->mlp, hidden, apart);
            continue;
        }
        mlpc_anchor_hidden(anchor, layer, self->regions[self->rows[index]]);
        for (size_t matrix = 0; matrix < layer->input_matrices; matrix++) {
            float *own = hidden + matrix * apart;
            kernels->add_scaled(own, own, 1, anchor + matrix * neurons, neurons);
        }
        mlpc_mlp_activate(kernels, layer->mlp, hidden, apart);
        mlpc_anchor_activate(kernels, layer, anchor);
        kernels->add_scaled(hidden, hidden, -1, anchor, neurons);
        drop_cheap(self, index, hidden, neurons, down_share(layer),
                   mlpc_anchor_neuron_gain(kernels, layer, self->regions[self->rows[index]]));
    }
}

static void unpack_outputs(const mlpc_partial *self) {
    const mlpc_kernels *kernels = self->model->backend->kernels;
    const mlpc_norm *norm = &self->layer->mlp->output_norm;
    const size_t width = self->call->width;
    for (size_t index = 0; index < self->count; index++) {
        const size_t row = self->rows[index];
        float *out = self->call->outputs + row * width;
        if (self->result->is_partial[row]) {
            kernels->add_scaled(out, self->inputs + index * width, 1,
                                self->layer->outputs + self->regions[row] * width, width);
        } else {
            memcpy(out, self->inputs + index * width, width * sizeof *out);
        }
        if (norm->weights != NULL) {
            kernels->rms_norm(out, out, norm->weights, norm->epsilon, width);
        }
    }
}

/* With `count` of the layer's matrices from `first` on, whose outputs lie one after another. */
static void multiply(const mlpc_partial *self, float *out, const float *in, size_t first,
                     size_t count) {
    mlpc_backend *backend = self->model->backend;
    const mlpc_anchored_mlp *layer = self->layer;
    const double began = mlpc_seconds();
    if (self->result->has_skipped) {
        mlpc_sparse_matmul(backend, out, in, layer->sparse + first, count);
    }
    for (size_t matrix = 0; !self->result->has_skipped && matrix < count; matrix++) {
        backend->matmul(backend, out + matrix * self->count * layer->mlp->width, in,
                        layer->matrices[first + matrix], self->count);
    }
    self->result->mlp_seconds += mlpc_seconds() - began;
}

/* Returns whether any row is a partial hit. */
static bool pack_rows(mlpc_partial *self, const mlpc_dispatcher *lookups, const bool *skipped) {
    mlpc_partial_result *result = self->result;
    const size_t rows = self->call->row_count;
    bool has_region = false;
    self->count = 0;
    for (size_t row = 0; row < rows; row++) {
        const bool may_be = self->layer->part != NULL && !lookups->hit[row] &&
                            mlpc_table_anchors_serve(self->table, self->call->rows[row].kind);
        self->regions[row] = may_be ? lookups->regions[row] : MLPC_NO_REGION;
        has_region |= self->regions[row] != MLPC_NO_REGION;
        result->is_partial[row] = false;
        result->saved[row] = 0;
        if (!skipped[row]) {
            self->rows[self->count++] = row;
        }
    }
    if (has_region) {
        mlpc_parallel_loop((mlpc_loop){self->model->backend->threads, self->count, .grain = 16},
                           pack_inputs, self);
    }
    return memchr(result->is_partial, true, rows) != NULL;
}

bool mlpc_partial_compute(mlpc_partial *self, const mlpc_mlp_call *call,
                          const mlpc_dispatcher *lookups, const bool *skipped,
                          mlpc_partial_result *result) {
    const mlpc_anchored_mlp *layer = self->layer = &self->layers[call->layer];
    self->call = call;
    self->result = result;
    result->has_skipped = false;
    result->mlp_seconds = 0;
    if (!self->is_in_use) {
        return false;
    }
    mlpc_familiarity_add(&self->familiarity, self->table, call, lookups->hit);
    if (!pack_rows(self, lookups, skipped)) {
        return false;
    }
    result->has_skipped = self->count == 1 && layer->sparse[0] != NULL;
    multiply(self, self->hidden, self->inputs, 0, layer->input_matrices);
    mlpc_parallel_for(self->model->backend->threads, self->count, activate_rows, self);
    multiply(self, self->inputs, self->hidden, layer->input_matrices, 1);
    unpack_outputs(self);
    return true;
}
