#include "quantise/calibrate.h"

#include "quantise/gptq.h"
#include "quantise/moments.h"

enum { MAX_INPUTS = 8 };

/* Each kind of row's share of the moments. Every token attends to the prefix that the documents
 * share, and most of all to the first token, so those count for far more than their number. */
static const float WORKLOAD_SHARE = 1;
static const float GENERAL_SHARE = 1;
static const float PREFIX_SHARE = 0.1F;
static const float FIRST_TOKEN_SHARE = 0.05F;

/* An input of one or two of the layer's matrices. */
typedef struct layer_input {
    const mlpc_matrix *matrices[2];
    mlpc_input_moments *moments;
} layer_input;

typedef struct calibration {
    const mlpc_model *model;
    const mlpc_algebra *algebra;
    int threads;
    mlpc_text_mix text;
    size_t prefix;
    mlpc_plan *plan;
    mlpc_session *session;
    float *states; /* [rows, width] after the layers so far, in the order of reading */
    size_t rows;

    mlpc_pool *layer_pool;
    layer_input inputs[MAX_INPUTS];
    size_t input_count;
    size_t next_row; /* the first of the pass at hand */
    float *weights;  /* [rows] */
} calibration;

static size_t count_rows(mlpc_passages passages, size_t skipped) {
    size_t rows = 0;
    for (size_t index = 0; index < passages.count; index++) {
        rows += passages.items[index].read - skipped;
    }
    return rows;
}

static float *weigh_rows(float *weights, mlpc_passages passages, size_t skipped, float share) {
    const float each = share / (float)mlpc_max(count_rows(passages, skipped), 1);
    for (size_t index = 0; index < passages.count; index++) {
        for (size_t position = skipped; position < passages.items[index].read; position++) {
            *weights++ = position == 0 ? FIRST_TOKEN_SHARE / (float)passages.count : each;
        }
    }
    return weights;
}

/* The plan's place for one of the model's matrices; NULL for one that stays as it is. */
static mlpc_plan_matrix *find_entry(const calibration *self, const mlpc_matrix *matrix) {
    for (size_t index = 0; index < self->model->matrix_count; index++) {
        if (self->model->matrices[index].matrix == matrix) {
            return &self->plan->matrices[index];
        }
    }
    return NULL;
}

static void see_input(void *context, const mlpc_matrix *matrix, const mlpc_matrix *up,
                      const float *in, size_t rows) {
    calibration *self = context;
    layer_input *input = self->inputs;
    while (input < self->inputs + self->input_count && input->matrices[0] != matrix) {
        input++;
    }
    if (input == self->inputs + MAX_INPUTS || find_entry(self, matrix) == NULL) {
        return;
    }
    if (input == self->inputs + self->input_count) {
        *input =
            (layer_input){{matrix, up},
                          mlpc_input_moments_create(self->layer_pool, self->model->backend->kernels,
                                                    self->algebra, self->threads, matrix->depth)};
        self->input_count++;
    }
    for (size_t row = 0; input->moments != NULL && row < rows; row++) {
        mlpc_input_moments_add(input->moments, in + row * matrix->depth,
                               self->weights[self->next_row + row]);
    }
}

static mlpc_status read_states(void *context, float *states, size_t rows, mlpc_error *error) {
    (void)error;
    const calibration *self = context;
    const size_t width = self->model->width;
    memcpy(states, self->states + self->next_row * width, rows * width * sizeof *states);
    return MLPC_OK;
}

static mlpc_status write_states(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    calibration *self = context;
    mlpc_mlp_compute(call, call->outputs, NULL);
    call->backend->kernels->add_scaled(self->states + self->next_row * call->width, call->residual,
                                       1, call->outputs, call->row_count * call->width);
    self->next_row += call->row_count;
    return mlpc_pool_check(self->layer_pool, error);
}

/* Requests that run together are read one after another, so their rows come in order. */
static mlpc_status read_passages(const mlpc_generation *generation, mlpc_passages passages,
                                 const mlpc_sequence *start, mlpc_error *error) {
    enum { TOGETHER = 16 };
    for (size_t first = 0; first < passages.count; first += TOGETHER) {
        mlpc_request requests[TOGETHER];
        const size_t count = mlpc_min(TOGETHER, passages.count - first);
        for (size_t index = 0; index < count; index++) {
            const mlpc_passage *passage = &passages.items[first + index];
            requests[index] = (mlpc_request){.prompt = mlpc_passage_prompt(passage, passage->read),
                                             .start = start};
        }
        MLPC_TRY(mlpc_run_requests(generation, requests, count, error));
    }
    return MLPC_OK;
}

static mlpc_status read_text(calibration *self, const mlpc_model *slice, mlpc_error *error) {
    const mlpc_passages workload = self->text.workload;
    const mlpc_generation generation = {.session = self->session,
                                        .model = slice,
                                        .hook = &(mlpc_mlp_hook){write_states, self, NULL}};
    const mlpc_prompt opening =
        self->prefix > 0 ? mlpc_passage_prompt(workload.items, self->prefix) : (mlpc_prompt){0};
    mlpc_sequence prefix;
    MLPC_TRY(
        mlpc_read_prefix(self->layer_pool, &generation, &opening, self->prefix, &prefix, error));
    MLPC_TRY(read_passages(&generation, workload, &prefix, error));
    return read_passages(&generation, self->text.general, NULL, error);
}

static mlpc_status observe_layer(calibration *self, size_t layer, mlpc_error *error) {
    mlpc_cpu *cpu = (mlpc_cpu *)self->model->backend;
    const mlpc_model slice = mlpc_model_slice(self->model, layer, layer + 1);
    const mlpc_state_source source = {read_states, self};
    mlpc_session_narrow(self->session, &slice, layer > 0 ? &source : NULL);
    cpu->observer = (mlpc_input_observer){see_input, self};
    const mlpc_status status = read_text(self, &slice, error);
    cpu->observer = (mlpc_input_observer){0};
    return status;
}

static mlpc_status observe_head(calibration *self, mlpc_error *error) {
    const mlpc_model *model = self->model;
    model->backend->normalise(model->backend, self->states, self->states, &model->final_norm,
                              self->rows, model->width);
    see_input(self, model->head, NULL, self->states, self->rows);
    return mlpc_pool_check(self->layer_pool, error);
}

static mlpc_status store(mlpc_pool *pool, const calibration *self, const mlpc_gptq *gptq,
                         const mlpc_matrix *matrix, mlpc_weight_type type, mlpc_error *error) {
    mlpc_calibrated weights;
    MLPC_TRY(mlpc_gptq_round(pool, gptq, matrix, type, &weights, error));
    const mlpc_stored_weights stored = {
        mlpc_weight_types[type].bits, mlpc_divide_up(matrix->columns, MLPC_PANEL),
        mlpc_weight_panel_bytes(type, matrix->depth), weights.panels, weights.factors};
    return mlpc_weights_write(self->plan, find_entry(self, matrix), &stored, error);
}

static mlpc_status round_readers(mlpc_pool *pool, const calibration *self, const layer_input *input,
                                 mlpc_error *error) {
    const size_t count = input->matrices[1] != NULL ? 2 : 1;
    const size_t depth = input->matrices[0]->depth;
    float *moments = mlpc_pool_alloc(pool, depth, depth * sizeof *moments);
    mlpc_pool *scratch = mlpc_pool_child(pool);
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_input_moments_finish(input->moments, moments);
    mlpc_gptq gptq;
    const mlpc_status status = mlpc_gptq_prepare(pool, self->model->backend, self->algebra, moments,
                                                 input->matrices, count, &gptq, error);
    if (status == MLPC_ERROR_INPUT) {
        mlpc_error_prepend(error, "%s: %s: ", self->model->location.name.text,
                           find_entry(self, input->matrices[0])->name);
        mlpc_error_append(error, "; choose another model");
    }
    MLPC_TRY(status);
    for (size_t index = 0; index < count; index++) {
        for (mlpc_weight_type type = MLPC_FIRST_CALIBRATED; type < MLPC_WEIGHT_TYPES; type++) {
            MLPC_TRY(store(scratch, self, &gptq, input->matrices[index], type, error));
            mlpc_pool_clear(scratch);
        }
    }
    return MLPC_OK;
}

static mlpc_status calibrate_layers(mlpc_pool *pool, calibration *self,
                                    const mlpc_progress *progress, mlpc_error *error) {
    const mlpc_model *model = self->model;
    const mlpc_text_mix text = self->text;
    self->rows =
        self->prefix + count_rows(text.workload, self->prefix) + count_rows(text.general, 0);
    self->states = mlpc_pool_alloc(pool, self->rows, model->width * sizeof(float));
    self->weights = MLPC_NEW(pool, float, self->rows);
    self->layer_pool = mlpc_pool_child(pool);
    mlpc_pool *input_pool = mlpc_pool_child(pool);
    MLPC_TRY(mlpc_session_create(pool, model, &self->session, error));
    float *weights = weigh_rows(
        self->weights, (mlpc_passages){&(mlpc_passage){.read = self->prefix}, 1}, 0, PREFIX_SHARE);
    weights = weigh_rows(weights, text.workload, self->prefix, WORKLOAD_SHARE);
    weigh_rows(weights, text.general, 0, GENERAL_SHARE);
    for (size_t layer = 0; layer <= model->layer_count; layer++) {
        mlpc_progress_update(progress, "weights", "layers", layer, model->layer_count);
        self->input_count = self->next_row = 0;
        MLPC_TRY(layer < model->layer_count ? observe_layer(self, layer, error)
                                            : observe_head(self, error));
        for (size_t index = 0; index < self->input_count; index++) {
            MLPC_TRY(round_readers(input_pool, self, &self->inputs[index], error));
            mlpc_pool_clear(input_pool);
        }
        mlpc_pool_clear(self->layer_pool);
    }
    return MLPC_OK;
}

mlpc_status mlpc_quantise_model(mlpc_pool *pool, const mlpc_model *model, mlpc_text_mix text,
                                const mlpc_progress *progress, mlpc_plan *plan, mlpc_error *error) {
    plan->matrix_count = model->matrix_count;
    plan->matrices = MLPC_NEW(pool, mlpc_plan_matrix, model->matrix_count);
    for (size_t index = 0; !pool->failed && index < model->matrix_count; index++) {
        const mlpc_named_matrix *each = &model->matrices[index];
        plan->matrices[index] =
            (mlpc_plan_matrix){mlpc_pool_format(pool, "%s", each->name), each->matrix->columns,
                               each->matrix->depth, .bits = each->matrix->type->bits};
    }
    MLPC_TRY(mlpc_pool_check(pool, error));
    calibration self = {model, mlpc_algebra_blas(), .text = text,
                        .prefix = mlpc_passages_prefix(text.workload), .plan = plan};
    MLPC_TRY(mlpc_blas_admit(model->backend->threads, &self.threads, error));
    MLPC_SCOPED_POOL scratch = {0};
    return calibrate_layers(&scratch, &self, progress, error);
}
