#include "quantise/variant.h"

#include "kernels/cpu/cpu.h"

typedef mlpc_matrix matrix_forms[MLPC_WEIGHT_TYPES]; /* each has no type until it is needed */

struct mlpc_variant {
    mlpc_pool *pool;
    const mlpc_plan *plan;
    mlpc_model model;
    mlpc_backend *store; /* holds the INT8 forms */
    matrix_forms *forms;
};

static bool is_head(const mlpc_variant *self, size_t index) {
    return self->model.matrices[index].matrix == self->model.head;
}

static void put_form(const mlpc_variant *self, size_t index, mlpc_weight_type type) {
    if (!is_head(self, index)) {
        *(mlpc_matrix *)self->model.matrices[index].matrix = self->forms[index][type];
    }
}

static void restore(void *resource) {
    const mlpc_variant *self = resource;
    for (size_t index = 0; index < self->model.matrix_count; index++) {
        put_form(self, index, MLPC_WEIGHTS_BF16);
    }
}

mlpc_status mlpc_variant_create(mlpc_pool *pool, const mlpc_model *original, const mlpc_plan *plan,
                                mlpc_variant **variant, mlpc_error *error) {
    mlpc_variant *self = *variant = MLPC_NEW(pool, mlpc_variant, 1);
    matrix_forms *forms = MLPC_NEW(pool, matrix_forms, original->matrix_count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *self = (mlpc_variant){pool, plan, *original, .forms = forms};
    for (size_t index = 0; index < original->matrix_count; index++) {
        forms[index][MLPC_WEIGHTS_BF16] = *original->matrices[index].matrix;
    }
    mlpc_pool_adopt(pool, self, restore);
    return mlpc_cpu_backend_create(pool, original->backend->kernels,
                                   (size_t)original->backend->threads, &self->store, error);
}

const mlpc_model *mlpc_variant_model(const mlpc_variant *variant) {
    return &variant->model;
}

static mlpc_status round_form(mlpc_variant *self, size_t index, mlpc_weight_type type,
                              mlpc_error *error) {
    const mlpc_matrix *original = &self->forms[index][MLPC_WEIGHTS_BF16];
    MLPC_SCOPED_POOL scratch = {0};
    mlpc_bf16 *values = MLPC_NEW(&scratch, mlpc_bf16, original->columns * original->depth);
    MLPC_TRY(mlpc_pool_check(&scratch, error));
    for (size_t column = 0; column < original->columns; column++) {
        mlpc_cpu_read_column(values + column * original->depth, original, column);
    }
    const mlpc_weights weights = {values, MLPC_BF16, original->columns, original->biases};
    const mlpc_matrix *matrix =
        self->store->load_matrix(self->store, &weights, 1, original->depth, type);
    MLPC_TRY(mlpc_pool_check(self->pool, error));
    self->forms[index][type] = *matrix;
    return MLPC_OK;
}

static mlpc_status make_form(mlpc_variant *self, size_t index, mlpc_weight_type type,
                             mlpc_error *error) {
    if (mlpc_is_calibrated(type)) {
        mlpc_calibrated weights;
        MLPC_TRY(mlpc_plan_weights_open(self->pool, self->plan, &self->plan->matrices[index], type,
                                        true, &weights, error));
        self->forms[index][type] =
            mlpc_cpu_calibrated_matrix(&self->forms[index][MLPC_WEIGHTS_BF16], &weights);
        return MLPC_OK;
    }
    return round_form(self, index, type, error);
}

mlpc_status mlpc_variant_set(mlpc_variant *variant, const mlpc_weight_type *types,
                             mlpc_error *error) {
    for (size_t index = 0; index < variant->model.matrix_count; index++) {
        const mlpc_weight_type type = types[index];
        const mlpc_matrix *form = &variant->forms[index][type];
        MLPC_TRY(form->type == NULL ? make_form(variant, index, type, error) : MLPC_OK);
        put_form(variant, index, type);
        if (is_head(variant, index)) {
            variant->model.shortlist.estimate = type != MLPC_WEIGHTS_BF16 ? form : NULL;
        }
    }
    return MLPC_OK;
}
