/* Times decoding through the engine's own forward pass, with the settings taking turns.
 *
 * A layer is made to hit or to miss by its gate's threshold. A miss thus fails at the last step,
 * and since no token here runs out of patience, every layer pays the most that a miss can cost. */
#include <math.h>
#include <stdio.h>

#include "base/progress.h"
#include "bench/gpu/model.h"
#include "runtime/parity.h"
#include "runtime/resident.h"

typedef struct setting {
    const char *name;
    bool uses_cublas;
    int percent; /* of the layers that hit; negative for no table */
    size_t rows; /* in a pass; of a block, half are then forgotten, as rejected drafts are */
} setting;

/* The first is the baseline. */
static const setting SETTINGS[] = {
    {"no table", false, -1, 1},
    {"a block of 8 rows", false, -1, 8},
    {"a block of 16 rows", false, -1, 16},
    {"cuBLAS", true, -1, 1},
    {"0% hits", false, 0, 1},
    {"25% hits", false, 25, 1},
    {"50% hits", false, 50, 1},
    {"70% hits", false, 70, 1},
};

/* Only BF16 weights take the others too. */
enum { COMMON_SETTINGS = 3 };

typedef struct decoder {
    const check_plan *plan;
    mlpc_model model;
    mlpc_session *session;
    mlpc_sequence prompt;
    mlpc_table_part part;
    const mlpc_device_layer *layers[MLPC_MAX_LAYERS];
    mlpc_resident resident;
    float screen_threshold;
    float gate_threshold;
    size_t percent;
} decoder;

static bool is_meant_to_hit(size_t layer, size_t percent) {
    return (layer + 1) * percent / 100 > layer * percent / 100;
}

static mlpc_status run_mlp(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    decoder *self = context;
    const bool *hit;
    if (call->layer == 0) {
        mlpc_resident_begin(&self->resident, &(mlpc_modality){MLPC_MODALITY_OTHER}, 1);
    }
    self->gate_threshold = is_meant_to_hit(call->layer, self->percent) ? INFINITY : -INFINITY;
    MLPC_TRY(mlpc_resident_look_up(&self->resident, call, &hit, error));
    mlpc_mlp_compute(call, call->outputs, hit);
    return MLPC_OK;
}

static mlpc_status feed(decoder *self, mlpc_sequence *sequence, size_t count, size_t logit_count,
                        const mlpc_mlp_hook *hook, mlpc_error *error) {
    static const uint8_t kinds[MLPC_BATCH_ROWS];
    int32_t tokens[MLPC_BATCH_ROWS];
    for (size_t index = 0; index < count; index++) {
        tokens[index] = (int32_t)((sequence->length + index) % self->model.embedding.rows);
    }
    const mlpc_segment segment = {.sequence = sequence,
                                  .tokens = tokens,
                                  .kinds = kinds,
                                  .count = count,
                                  .logit_count = logit_count};
    float *logits;
    return mlpc_forward(self->session, &segment, 1, hook, &logits, error);
}

/* All layers share one table. A layer's weights leave nothing of it in the GPU's cache. */
static mlpc_status load_table(mlpc_pool *pool, decoder *self, mlpc_error *error) {
    mlpc_backend *device = self->model.backend;
    mlpc_parity_sizes sizes = *self->plan->sizes;
    sizes.regions = self->plan->table_regions;
    if (!mlpc_make_up_part(pool, &(mlpc_random){0}, &sizes, 1e6F, &self->part)) {
        return mlpc_out_of_memory(error);
    }
    self->screen_threshold = INFINITY;
    self->part.screen.threshold = &self->screen_threshold;
    self->part.gate.threshold = &self->gate_threshold;
    const mlpc_table_part *parts[MLPC_PART_COUNT] = {&self->part};
    MLPC_TRY(device->lookups->load(device, pool, parts, 0, self->layers, error));
    for (size_t layer = 1; layer < self->model.layer_count; layer++) {
        self->layers[layer] = self->layers[0];
    }
    MLPC_TRY(mlpc_resident_create(pool, &self->model, self->layers, &self->resident, error));
    self->resident.patience = SIZE_MAX;
    return MLPC_OK;
}

/* As after each token of a real run, it fetches what hit. */
static mlpc_status decode_token(decoder *self, mlpc_sequence *sequence, const setting *which,
                                mlpc_error *error) {
    if (which->percent < 0) {
        MLPC_TRY(feed(self, sequence, which->rows, which->rows, NULL, error));
        mlpc_sequence_forget(self->session, sequence, which->rows / 2);
        return MLPC_OK;
    }
    self->percent = (size_t)which->percent;
    MLPC_TRY(feed(self, sequence, 1, 1, &(mlpc_mlp_hook){run_mlp, self, NULL}, error));
    bool hits[MLPC_MAX_LAYERS];
    mlpc_row_history history[MLPC_BATCH_ROWS];
    mlpc_resident_fetch(&self->resident, hits, history);
    MLPC_TRY(self->model.backend->finish(self->model.backend, error));
    for (size_t layer = 0; layer < self->model.layer_count; layer++) {
        MLPC_FAIL_IF(hits[layer] != is_meant_to_hit(layer, self->percent), error, MLPC_ERROR_DEVICE,
                     "layer %zu does not follow its gate", layer);
    }
    const mlpc_parity_sizes *sizes = self->plan->sizes;
    MLPC_FAIL_IF(history->bytes !=
                     self->model.layer_count * 2 * (sizes->rank + sizeof(float)) * sizes->width,
                 error, MLPC_ERROR_DEVICE, "not every layer has reached its gate");
    return MLPC_OK;
}

/* The first tokens make the graph. */
enum { WARM_TOKENS = 3 };

static mlpc_status time_round(mlpc_pool *pool, decoder *self, const setting *which, double *speed,
                              mlpc_error *error) {
    const size_t tokens = self->plan->decoded_tokens;
    mlpc_sequence sequence;
    MLPC_TRY(mlpc_sequence_create(pool, &self->model,
                                  self->prompt.length + (WARM_TOKENS + tokens) * which->rows,
                                  &self->prompt, &sequence, error));
    MLPC_TRY(mlpc_sequence_allow_undo(pool, &self->model, which->rows, &sequence, error));
    double began = 0;
    for (size_t token = 0; token < WARM_TOKENS + tokens; token++) {
        began = token == WARM_TOKENS ? mlpc_seconds() : began;
        MLPC_TRY(decode_token(self, &sequence, which, error));
    }
    *speed = fmax(*speed, (double)tokens / (mlpc_seconds() - began));
    return MLPC_OK;
}

static mlpc_status time_settings(decoder *self, double *speeds, size_t count, mlpc_error *error) {
    mlpc_backend *device = self->model.backend;
    const size_t skippable_rows = device->skippable_rows;
    for (size_t turn = 0; turn < self->plan->rounds * count; turn++) {
        const size_t index = turn % count;
        mlpc_pool scratch = {0};
        device->skippable_rows = SETTINGS[index].uses_cublas ? 0 : skippable_rows;
        const mlpc_status status =
            time_round(&scratch, self, &SETTINGS[index], &speeds[index], error);
        mlpc_pool_clear(&scratch);
        MLPC_TRY(status);
    }
    return MLPC_OK;
}

/* It is read twice, since the first time also starts cuBLAS. */
static mlpc_status time_prompt(mlpc_pool *pool, decoder *self, double *speed, mlpc_error *error) {
    const size_t tokens = self->plan->prompt_tokens;
    for (size_t turn = 0; turn < 2; turn++) {
        MLPC_TRY(mlpc_sequence_create(pool, &self->model, tokens, NULL, &self->prompt, error));
        const double began = mlpc_seconds();
        while (self->prompt.length < tokens) {
            const size_t count = mlpc_min(tokens - self->prompt.length, MLPC_BATCH_ROWS);
            MLPC_TRY(feed(self, &self->prompt, count, self->prompt.length + count == tokens, NULL,
                          error));
        }
        *speed = (double)tokens / (mlpc_seconds() - began);
    }
    return MLPC_OK;
}

mlpc_status time_decoding(mlpc_pool *pool, mlpc_backend *device, const check_plan *plan,
                          mlpc_error *error) {
    decoder self = {.plan = plan};
    const size_t count =
        plan->weights == MLPC_WEIGHTS_BF16 ? MLPC_COUNT(SETTINGS) : COMMON_SETTINGS;
    MLPC_TRY(make_up_model(pool, device, plan, &self.model, error));
    MLPC_TRY(mlpc_session_create(pool, &self.model, &self.session, error));
    MLPC_TRY(count > COMMON_SETTINGS ? load_table(pool, &self, error) : MLPC_OK);
    double prompt_speed;
    MLPC_TRY(time_prompt(pool, &self, &prompt_speed, error));
    double speeds[MLPC_COUNT(SETTINGS)] = {0};
    MLPC_TRY(time_settings(&self, speeds, count, error));
    const double bandwidth = device->measure_bandwidth(device);
    const size_t bytes =
        device->matrix_bytes + mlpc_sequence_bytes(&self.model, plan->prompt_tokens);
    printf("%s weights in %zu layers read a prompt of %zu tokens at %.0f a second.\n",
           mlpc_weight_types[plan->weights].label, plan->layers, plan->prompt_tokens, prompt_speed);
    printf("Decoding after it reads %.0f%% of the memory's %.0f GB a second. The best of %zu "
           "rounds%s:\n",
           100 * (double)bytes * speeds[0] / bandwidth, bandwidth / 1e9, plan->rounds,
           device->lookups->host_bytes(self.layers[0]) > 0 ? ", with predictors in host memory"
                                                           : "");
    printf("  %-22s %9s %7s %7s\n", "", "passes/s", "speed", "time");
    for (size_t index = 0; index < count; index++) {
        printf("  %-22s %9.1f %6.2fx %6.2fx\n", SETTINGS[index].name, speeds[index],
               speeds[index] / speeds[0], speeds[0] / speeds[index]);
    }
    return device->finish(device, error);
}
