/* Puts a model's matrices on its backend, each in the type that the options or the plan give it. */
#include <math.h>

#include "model/architecture.h"

mlpc_status mlpc_plan_weights_open(mlpc_pool *pool, const mlpc_plan *plan,
                                   const mlpc_plan_matrix *matrix, mlpc_weight_type type,
                                   bool is_staged, mlpc_calibrated *weights, mlpc_error *error) {
    mlpc_stored_weights stored = {.bits = mlpc_weight_types[type].bits,
                                  .panel_count = mlpc_divide_up(matrix->columns, MLPC_PANEL),
                                  .panel_bytes = mlpc_weight_panel_bytes(type, matrix->depth)};
    MLPC_TRY(mlpc_weights_open(pool, plan, matrix, is_staged, &stored, error));
    *weights = (mlpc_calibrated){type, stored.panels, stored.factors};
    return MLPC_OK;
}

/* A matrix that is being loaded. */
typedef struct stack {
    const mlpc_weights *parts;
    size_t part_count;
    mlpc_plan_matrix shape; /* has no name unless it is one that a plan covers */
    const mlpc_plan_matrix *planned;
    mlpc_weight_type type;
} stack;

static stack begin_stack(mlpc_loader *loader, const char *name, const mlpc_weights *parts,
                         size_t part_count, size_t depth) {
    const mlpc_run_choices *choices = &loader->model->choices;
    stack self = {parts, part_count, .shape = {.name = name, .depth = depth},
                  .type = loader->is_in_tower ? MLPC_WEIGHTS_BF16 : choices->weights};
    for (size_t part = 0; part < part_count; part++) {
        self.shape.columns += parts[part].rows;
    }
    loader->matrix_values += loader->is_in_tower ? 0 : self.shape.columns * depth;
    if (!choices->is_mixed && !mlpc_is_calibrated(self.type)) {
        return self;
    }
    if (name == NULL || !mlpc_loader_has_weights(loader)) {
        self.type = MLPC_WEIGHTS_BF16;
        return self;
    }
    self.planned = mlpc_plan_find(choices->plan, name);
    if (self.planned == NULL || self.planned->columns != self.shape.columns ||
        self.planned->depth != depth) {
        loader->reader.status =
            mlpc_fail(loader->reader.error, MLPC_ERROR_INPUT,
                      "%s: was built for another model, and has no %s that fits this one; give "
                      "the model that it was built for",
                      choices->plan->folder.text, name);
    } else if (choices->is_mixed) {
        self.type = mlpc_weight_type_of(self.planned->bits);
    }
    return self;
}

static const mlpc_matrix *load_as(mlpc_loader *loader, const stack *self, mlpc_weight_type type) {
    mlpc_backend *backend = loader->model->backend;
    if (!mlpc_loader_has_weights(loader)) {
        return NULL;
    }
    if (!mlpc_is_calibrated(type)) {
        return backend->load_matrix(backend, self->parts, self->part_count, self->shape.depth,
                                    type);
    }
    MLPC_SCOPED_POOL scratch = {0};
    mlpc_calibrated weights;
    loader->reader.status =
        mlpc_plan_weights_open(&scratch, loader->model->choices.plan, self->planned, type, false,
                               &weights, loader->reader.error);
    return loader->reader.status == MLPC_OK
               ? backend->load_calibrated(backend, self->parts, self->part_count, self->shape.depth,
                                          &weights)
               : NULL;
}

static const mlpc_matrix *finish_stack(mlpc_loader *loader, const stack *self,
                                       mlpc_weight_type type) {
    const mlpc_matrix *matrix = load_as(loader, self, type);
    for (size_t part = 0; matrix != NULL && part < self->part_count; part++) {
        mlpc_weights_evict(self->parts[part], self->shape.depth);
    }
    if (matrix != NULL && self->shape.name != NULL) {
        const mlpc_named_matrix named = {self->shape.name, matrix};
        mlpc_buffer_append(&loader->matrices, &named, sizeof named);
    }
    return matrix;
}

const mlpc_matrix *mlpc_loader_stack(mlpc_loader *loader, const char *name,
                                     const mlpc_weights *parts, size_t part_count, size_t columns) {
    const char *whole = loader->layer != MLPC_NO_LAYER
                            ? mlpc_pool_format(loader->pool, "layer_%02zu.%s", loader->layer, name)
                            : NULL;
    const stack self = begin_stack(loader, whole, parts, part_count, columns);
    return finish_stack(loader, &self, self.type);
}

/* A bound on how far an INT8 logit is from the BF16 one, for an input of length 1. */
static float bound_int8_error(mlpc_weights head, size_t width) {
    float most_length = 0;
    float most_error = 0;
    for (size_t token = 0; token < head.rows; token++) {
        float length = 0;
        float error = 0;
        for (size_t k = 0; k < width; k += MLPC_GROUP) {
            const size_t count = mlpc_min(MLPC_GROUP, width - k);
            int8_t levels[MLPC_GROUP];
            mlpc_bf16 values[MLPC_GROUP];
            const float scale = mlpc_bf16_widen(
                mlpc_quantise_group(levels, head.values, head.dtype, token * width + k, count));
            mlpc_floats_round(values, head.values, head.dtype, token * width + k, count);
#pragma omp simd reduction(+ : length, error)
            for (size_t index = 0; index < count; index++) {
                const float value = mlpc_bf16_widen(values[index]);
                const float difference = value - scale * (float)levels[index];
                length += value * value;
                error += difference * difference;
            }
        }
        most_length = fmaxf(most_length, length);
        most_error = fmaxf(most_error, error);
    }
    /* Inputs are rounded to 16 bits for one product and perhaps to BF16 for the other, and both
     * round each step of their sums. */
    const float rounding = sqrtf((float)width) * 0x1p-15F + 0x1p-8F + (float)width * 0x1p-22F;
    return 1.01F * (sqrtf(most_error) + rounding * sqrtf(most_length));
}

void mlpc_loader_head(mlpc_loader *loader, mlpc_weights head) {
    mlpc_model *model = loader->model;
    mlpc_backend *backend = model->backend;
    const stack self = begin_stack(loader, MLPC_HEAD_NAME, &head, 1, model->width);
    if (!model->choices.has_shortlist || !mlpc_loader_has_weights(loader)) {
        /* A plan's type for the head is that of its shortlist. */
        model->head =
            finish_stack(loader, &self, model->choices.is_mixed ? MLPC_WEIGHTS_BF16 : self.type);
        return;
    }
    const size_t before = backend->matrix_bytes;
    const bool is_exact = self.type == MLPC_WEIGHTS_BF16;
    model->shortlist.estimate = load_as(loader, &self, is_exact ? MLPC_WEIGHTS_INT8 : self.type);
    model->shortlist.error = is_exact ? bound_int8_error(head, model->width) : 0;
    const size_t between = backend->matrix_bytes;
    model->head = finish_stack(loader, &self, MLPC_WEIGHTS_BF16);
    model->shortlist.bytes = between - before;
    model->shortlist.full_bytes = backend->matrix_bytes - between;
}
