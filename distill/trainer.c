#include "distill/trainer.h"

#include "distill/parity.h"
#include "kernels/algebra.h"
#include "kernels/device.h"

static mlpc_status upload_rotations(mlpc_trainer *trainer, mlpc_error *error) {
    const mlpc_rotary *rotary = &trainer->teacher->rotary;
    const size_t count = trainer->context * 2 * rotary->pairs;
    float *angles = MLPC_NEW(trainer->pool, float, count);
    MLPC_TRY(mlpc_pool_check(trainer->pool, error));
    for (size_t row = 0; row < trainer->context; row++) {
        mlpc_rotary_angles(angles + row * 2 * rotary->pairs, rotary, (size_t[]){row, row, row});
    }
    trainer->rotations =
        mlpc_backend_copy_of(trainer->backend, trainer->pool, angles, count * sizeof(float));
    return mlpc_pool_check(trainer->pool, error);
}

static mlpc_status check_device(mlpc_backend *device, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_parity parity = {.device = device, .sizes = &mlpc_parity_small};
    MLPC_TRY(mlpc_cpu_backend_create(&pool, &mlpc_kernels_reference, 1, &parity.host, error));
    return mlpc_parity_check(&parity, mlpc_training_cases, error);
}

mlpc_status mlpc_trainer_create(mlpc_pool *pool, const mlpc_model *teacher, size_t capacity,
                                size_t context, mlpc_trainer *trainer, mlpc_error *error) {
    mlpc_backend *backend = teacher->backend;
    *trainer =
        (mlpc_trainer){.pool = pool,
                       .teacher = teacher,
                       .backend = backend,
                       .operations = backend->is_host ? mlpc_host_training()
                                                      : mlpc_cuda_symbol("mlpc_cuda_training"),
                       .capacity = capacity,
                       .context = context,
                       .room = mlpc_max(teacher->memory.bytes, mlpc_memory_allowance(0).bytes)};
    /* Judging holds four pieces of logits, and the way back a second copy of the model. */
    const size_t judging = 4 * capacity * teacher->vocabulary * sizeof(float);
    mlpc_trainer_admit(
        trainer, (backend->is_host ? 2 : 1) * mlpc_memory_baseline(backend->threads) + judging);
    MLPC_TRY(mlpc_trainer_finish(trainer, error));
    MLPC_TRY(backend->is_host ? mlpc_blas_admit(backend->threads, &backend->threads, error)
                              : MLPC_OK);
    MLPC_FAIL_IF(trainer->operations == NULL ||
                     trainer->operations->step_bytes != sizeof(mlpc_step),
                 error, MLPC_ERROR_DEVICE,
                 "the CUDA backend is of another build, and cannot train; build it again");
    MLPC_TRY(backend->is_host ? MLPC_OK : check_device(backend, error));
    return upload_rotations(trainer, error);
}

bool mlpc_trainer_admit(mlpc_trainer *trainer, size_t bytes) {
    trainer->taken = mlpc_size_add(trainer->taken, bytes);
    trainer->is_full = trainer->taken > trainer->room;
    trainer->pool->failed |= trainer->is_full;
    return !trainer->is_full;
}

float *mlpc_trainer_floats(mlpc_trainer *trainer, size_t count) {
    const size_t bytes = mlpc_size_multiply(count, sizeof(float));
    return !trainer->backend->is_host || mlpc_trainer_admit(trainer, bytes)
               ? trainer->backend->allocate(trainer->backend, trainer->pool, bytes)
               : NULL;
}

float *mlpc_trainer_rows(mlpc_trainer *trainer, size_t width) {
    return mlpc_trainer_floats(trainer, mlpc_size_multiply(trainer->capacity, width));
}

mlpc_carried_rows mlpc_carried_rows_create(mlpc_trainer *trainer, size_t width, size_t kept) {
    float *all = mlpc_trainer_floats(trainer, mlpc_size_multiply(kept + trainer->capacity, width));
    return (mlpc_carried_rows){
        .rows = all != NULL ? all + kept * width : NULL, .width = width, .kept = kept};
}

bool mlpc_carried_rows_begin(mlpc_trainer *trainer, mlpc_carried_rows *self, size_t count) {
    const bool goes_on = trainer->past > 0 && trainer->past == self->past + self->count;
    for (size_t back = goes_on ? self->kept : 0; back > 0; back--) {
        float *row = self->rows - back * self->width;
        trainer->backend->copy(trainer->backend, row, row + self->count * self->width,
                               self->width * sizeof(float));
    }
    self->past = trainer->past;
    self->count = count;
    return goes_on;
}

float *mlpc_trainer_fetch(mlpc_trainer *trainer, mlpc_pool *pool, const float *buffer,
                          size_t count) {
    float *host = MLPC_NEW(pool, float, count);
    if (host != NULL) {
        trainer->backend->download(trainer->backend, host, buffer, count * sizeof *host);
    }
    return host;
}

mlpc_status mlpc_trainer_finish(mlpc_trainer *trainer, mlpc_error *error) {
    MLPC_TRY(trainer->backend->finish(trainer->backend, error));
    MLPC_FAIL_IF(trainer->is_full, error, MLPC_ERROR_MEMORY,
                 "training needs more than the %s of memory that is available; give a lower "
                 "--length or --engram-slots, a shorter --context, or fewer --layers",
                 mlpc_size_format(trainer->room).text);
    return mlpc_pool_check(trainer->pool, error);
}

mlpc_parameter mlpc_parameter_create(mlpc_trainer *trainer, const float *values, size_t count,
                                     float scale) {
    const mlpc_parameter result = {
        .count = count,
        .values = mlpc_trainer_floats(trainer, count),
        .gradient = mlpc_trainer_floats(trainer, count),
        .moments = {mlpc_trainer_floats(trainer, count), mlpc_trainer_floats(trainer, count)},
        .scale = scale};
    if (values != NULL && result.values != NULL) {
        trainer->backend->upload(trainer->backend, result.values, values, count * sizeof *values);
    }
    return result;
}

/* A backend's layout is its own secret, so a matrix is read by multiplying the identity with it,
 * which is exact but for the rounding of biases. A row of zeros tells the biases. The result is
 * [inputs, outputs]. */
static mlpc_bf16 *read_transposed(mlpc_trainer *trainer, mlpc_pool *pool, const mlpc_linear *self) {
    enum { BAND = 239 }; /* with the zeros, whole blocks of a product */
    mlpc_backend *backend = trainer->backend;
    const size_t in_bytes = (BAND + 1) * self->inputs * sizeof(float);
    const size_t out_bytes = (BAND + 1) * self->outputs * sizeof(float);
    mlpc_bf16 *result = MLPC_NEW(pool, mlpc_bf16, self->inputs * self->outputs);
    float *identity = mlpc_pool_alloc(pool, 1, in_bytes);
    float *products = mlpc_pool_alloc(pool, 1, out_bytes);
    float *in = backend->allocate(backend, pool, in_bytes);
    float *out = backend->allocate(backend, pool, out_bytes);
    for (size_t first = 0; !pool->failed && first < self->inputs; first += BAND) {
        const size_t rows = mlpc_min(BAND, self->inputs - first);
        memset(identity, 0, in_bytes);
        for (size_t row = 0; row < rows; row++) {
            identity[row * self->inputs + first + row] = 1;
        }
        backend->upload(backend, in, identity, in_bytes);
        backend->matmul(backend, out, in, self->frozen, rows + 1);
        backend->download(backend, products, out, (rows + 1) * self->outputs * sizeof(float));
        for (size_t row = 0; row < rows; row++) {
            float *weights = products + row * self->outputs;
            backend->kernels->add_scaled(weights, weights, -1, products + rows * self->outputs,
                                         self->outputs);
        }
        mlpc_floats_round(result + first * self->outputs, products, MLPC_F32, 0,
                          rows * self->outputs);
    }
    return pool->failed ? NULL : result;
}

float *mlpc_linear_weights(mlpc_trainer *trainer, mlpc_pool *pool, const mlpc_linear *self) {
    const mlpc_bf16 *transposed = read_transposed(trainer, pool, self);
    float *weights = MLPC_NEW(pool, float, self->outputs * self->inputs);
    for (size_t index = 0; !pool->failed && index < self->outputs * self->inputs; index++) {
        weights[index] = mlpc_bf16_widen(
            transposed[index % self->inputs * self->outputs + index / self->inputs]);
    }
    return pool->failed ? NULL : weights;
}

/* The gradient then goes through the same tuned kernels as the forward pass. */
static void load_transposed(mlpc_trainer *trainer, mlpc_linear *self) {
    MLPC_SCOPED_POOL scratch = {0};
    const mlpc_weights weights = {read_transposed(trainer, &scratch, self), MLPC_BF16, self->inputs,
                                  NULL};
    if (weights.values != NULL) {
        self->transposed = trainer->backend->load_matrix(trainer->backend, &weights, 1,
                                                         self->outputs, MLPC_WEIGHTS_BF16);
    }
    trainer->pool->failed |= self->transposed == NULL;
    trainer->pool->failed_on_device |= scratch.failed_on_device;
}

static mlpc_operand dense(const float *values, mlpc_orientation as, size_t pitch) {
    return (mlpc_operand){values, as, pitch, 0};
}

void mlpc_linear_forward(mlpc_trainer *trainer, const mlpc_linear *self, float *out,
                         const float *in, size_t rows) {
    if (self->frozen != NULL) {
        trainer->backend->matmul(trainer->backend, out, in, self->frozen, rows);
        return;
    }
    trainer->operations->matmul(
        trainer->backend, dense(out, MLPC_AS_IS, self->outputs),
        (mlpc_batch){1, rows, self->outputs}, 0, dense(in, MLPC_AS_IS, self->inputs),
        dense(self->trained->values, MLPC_TRANSPOSED, self->inputs), self->inputs);
}

void mlpc_linear_backward(mlpc_trainer *trainer, mlpc_linear *self, float *d_in, const float *d_out,
                          const float *in, size_t rows) {
    mlpc_backend *backend = trainer->backend;
    if (self->frozen != NULL) {
        if (self->transposed == NULL) {
            load_transposed(trainer, self);
        }
        if (self->transposed != NULL) {
            backend->matmul(backend, d_in, d_out, self->transposed, rows);
        }
        return;
    }
    trainer->operations->matmul(backend, dense(self->trained->gradient, MLPC_AS_IS, self->inputs),
                                (mlpc_batch){1, self->outputs, self->inputs}, 1,
                                dense(d_out, MLPC_TRANSPOSED, self->outputs),
                                dense(in, MLPC_AS_IS, self->inputs), rows);
    if (d_in != NULL) {
        trainer->operations->matmul(
            backend, dense(d_in, MLPC_AS_IS, self->inputs), (mlpc_batch){1, rows, self->inputs}, 0,
            dense(d_out, MLPC_AS_IS, self->outputs),
            dense(self->trained->values, MLPC_AS_IS, self->inputs), self->outputs);
    }
}
