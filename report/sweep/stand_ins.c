/* Cheap baselines. Each answers the very calls that a table hit, so their hit rates are equal. */
#include <math.h>

#include "base/random.h"
#include "base/size.h"
#include "report/sweep/sweep.h"

const char *const mlpc_stand_in_keys[MLPC_STAND_IN_COUNT] = {"skip_mlp", "region_mean",
                                                             "global_affine"};

/* Their KL is large, and so needs few. */
enum { POSITIONS = 1000, MAP_ROWS = 8192 };

typedef struct map_job {
    const mlpc_table_builder *builder;
    float **maps;
} map_job;

/* Ridge regression on [x, 1], with rows weighted as the error is. */
static mlpc_status fit_map(void *context, size_t index, mlpc_pool *scratch, mlpc_error *error) {
    const map_job *job = context;
    const mlpc_packer *packer = &job->builder->packer;
    const mlpc_samples *tune = &job->builder->all[index].fit.tune;
    const size_t width = tune->width;
    const size_t size = width + 1;
    const size_t rows = mlpc_min(tune->count, mlpc_max(MAP_ROWS, 4 * width));
    float *x = MLPC_NEW(scratch, float, rows *size);
    float *y = MLPC_NEW(scratch, float, rows *width);
    float *gram = MLPC_NEW(scratch, float, size *size);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    for (size_t row = 0; row < rows; row++) {
        const size_t sample = mlpc_spread(0, row, rows, tune->count);
        const float weight = 1 / sqrtf(fmaxf(tune->state_energies[sample], 1e-12F));
        mlpc_sample_input(x + row * size, tune, sample);
        mlpc_sample_output(y + row * width, tune, sample);
        for (size_t column = 0; column < width; column++) {
            x[row * size + column] *= weight;
            y[row * width + column] *= weight;
        }
        x[row * size + width] = weight;
    }
    packer->algebra->gram(gram, 0, x, MLPC_TRANSPOSED, size, rows);
    for (size_t column = 0; column < size; column++) {
        gram[column * size + column] = 1.01F * gram[column * size + column] + 1e-20F;
    }
    if (packer->algebra->cholesky(gram, size)) {
        float *map = job->maps[index];
        packer->algebra->matmul(map, 0, 1, y, MLPC_TRANSPOSED, x, MLPC_AS_IS, width, size, rows);
        packer->algebra->divide_right(map, gram, MLPC_TRANSPOSED, width, size);
        packer->algebra->divide_right(map, gram, MLPC_AS_IS, width, size);
    }
    return MLPC_OK;
}

mlpc_status mlpc_fit_global_maps(mlpc_pool *pool, const mlpc_table_builder *builder, float ***maps,
                                 mlpc_error *error) {
    const size_t width = builder->fit->origin.width;
    map_job job = {builder, MLPC_NEW(pool, float *, builder->count)};
    for (size_t index = 0; job.maps != NULL && index < builder->count; index++) {
        job.maps[index] = MLPC_NEW(pool, float, width *(width + 1));
    }
    MLPC_TRY(mlpc_pool_check(pool, error));
    *maps = job.maps;
    return mlpc_parallel(builder->packer.threads, builder->count, fit_map, &job, error);
}

typedef struct replacer {
    const mlpc_table_builder *builder;
    const mlpc_table *table;
    float *const *maps;
    size_t indices[MLPC_MAX_LAYERS][MLPC_PART_COUNT]; /* of the table builder's slots */
    size_t *offsets;                                  /* of each document's positions */
    mlpc_layers *hits;                                /* for each position */
    mlpc_stand_in stand_in;
    float *inputs; /* [MLPC_BATCH_ROWS, width] */
    float *outputs;
    float *scratch;
} replacer;

static bool *hit_at(const replacer *self, size_t layer, const mlpc_row *row) {
    return &self->hits[self->offsets[row->tag] + row->position].has[layer];
}

static bool note_hit(void *context, size_t layer, const mlpc_row *row) {
    *hit_at(context, layer, row) = true;
    return false;
}

static void replace_row(const replacer *self, size_t layer, mlpc_part part, const float *input,
                        float *output) {
    const size_t index = self->indices[layer][part];
    const size_t width = mlpc_table_width(self->table);
    memset(output, 0, width * sizeof *output);
    if (self->stand_in == MLPC_REGION_MEAN) {
        const mlpc_predictor *predictors = self->builder->all[index].fit.predictors;
        mlpc_route route;
        mlpc_route_rows(&self->table->layers[layer]->parts[part].routing, input, 1, self->scratch,
                        &route);
        if (route.region != MLPC_NO_REGION && predictors[route.region].rank > 0) {
            memcpy(output, predictors[route.region].mean, width * sizeof *output);
        }
    }
    for (size_t column = 0; self->stand_in == MLPC_GLOBAL_MAP && column < width; column++) {
        const float *weights = self->maps[index] + column * (width + 1);
        output[column] = self->table->kernels->dot(weights, input, width) + weights[width];
    }
}

static mlpc_status replace_hits(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    (void)error;
    const replacer *self = context;
    mlpc_backend *backend = call->backend;
    const size_t bytes = call->row_count * call->width * sizeof(float);
    mlpc_mlp_compute(call, call->outputs, NULL);
    backend->download(backend, self->inputs, call->inputs, bytes);
    backend->download(backend, self->outputs, call->outputs, bytes);
    for (size_t row = 0; row < call->row_count; row++) {
        if (*hit_at(self, call->layer, &call->rows[row])) {
            replace_row(self, call->layer, mlpc_part_of(call->rows[row].kind),
                        self->inputs + row * call->width, self->outputs + row * call->width);
        }
    }
    backend->upload(backend, call->outputs, self->outputs, bytes);
    return MLPC_OK;
}

mlpc_status mlpc_judge_stand_ins(mlpc_pool *scratch, const mlpc_table_builder *builder,
                                 float *const *maps, const mlpc_eval_set *eval_set,
                                 const mlpc_table *table, mlpc_setting *setting,
                                 mlpc_error *error) {
    const mlpc_passages passages =
        mlpc_passages_first(eval_set->passages, eval_set->scores_all, POSITIONS);
    const size_t floats = MLPC_BATCH_ROWS * mlpc_table_width(table);
    replacer self = {.builder = builder,
                     .table = table,
                     .maps = maps,
                     .offsets = MLPC_NEW(scratch, size_t, passages.count),
                     .hits =
                         MLPC_NEW(scratch, mlpc_layers, mlpc_passages_positions(passages, true)),
                     .inputs = MLPC_NEW(scratch, float, floats),
                     .outputs = MLPC_NEW(scratch, float, floats),
                     .scratch = MLPC_NEW(scratch, float, table->scratch_floats)};
    mlpc_eval_metrics *metrics = MLPC_NEW(scratch, mlpc_eval_metrics, 1);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    for (size_t index = 0; index < builder->count; index++) {
        self.indices[builder->slots[index].layer][builder->slots[index].part] = index;
    }
    for (size_t index = 1; index < passages.count; index++) {
        self.offsets[index] = self.offsets[index - 1] + passages.items[index - 1].read;
    }
    MLPC_TRY(mlpc_eval_set_measure(eval_set, table,
                                   &(mlpc_auditor){.wants = note_hit, .context = &self},
                                   passages.count, metrics, error));
    setting->stand_in_hit_rate = metrics->hit_rate;

    mlpc_generation variant = eval_set->variant;
    const mlpc_mlp_hook hook = {replace_hits, &self, NULL};
    variant.hook = &hook;
    for (self.stand_in = 0; self.stand_in < MLPC_STAND_IN_COUNT; self.stand_in++) {
        /* One that makes the model overflow has no KL, which is no reason to end the sweep. */
        const mlpc_status status = mlpc_evaluator_compare(
            eval_set->evaluator, &variant, passages.count, &metrics->comparison, error);
        MLPC_TRY(status == MLPC_ERROR_INPUT ? MLPC_OK : status);
        setting->stand_in_kls[self.stand_in] = status == MLPC_OK ? metrics->comparison.kl : NAN;
    }
    return MLPC_OK;
}
