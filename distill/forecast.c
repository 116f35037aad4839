/* What a conversion will take. */
#include "distill/distill.h"
#include "distill/start.h"
#include "engine/memory.h"

static size_t text_tokens(const mlpc_prompts *prompts, size_t *generated) {
    size_t tokens = 0;
    for (size_t index = 0; index < prompts->count; index++) {
        tokens += prompts->items[index].length + prompts->items[index].max_new_tokens;
        *generated += prompts->items[index].max_new_tokens;
    }
    return tokens;
}

/* A set may pass its bound by a window. */
static size_t judged_rows(const mlpc_distillation *job, const mlpc_prompts *prompts) {
    return mlpc_min(text_tokens(prompts, &(size_t){0}),
                    MLPC_MOST_HELD_OUT_TOKENS + job->network.conversion.context);
}

static size_t recorded_rows(const mlpc_distillation *job) {
    return mlpc_min(text_tokens(&job->workload.prompts, &(size_t){0}),
                    mlpc_training_tokens(job) + job->network.conversion.context +
                        judged_rows(job, &job->workload.prompts));
}

/* Of what learns: the parameters, and the bytes of Engram's tables. */
static size_t count_parameters(const mlpc_network *network, size_t *table_bytes) {
    mlpc_unit *units[2 * MLPC_MAX_LAYERS];
    size_t count = 0;
    for (size_t unit = mlpc_network_learners(network, units); unit-- > 0;) {
        for (size_t index = 0; index < units[unit]->parameter_count; index++) {
            count += units[unit]->parameters[index].count;
        }
    }
    const mlpc_engram_shape *shape = &network->conversion.engram;
    *table_bytes = mlpc_layers_count(&network->conversion.engram_layers) * shape->slots *
                   mlpc_engram_table_count(shape) *
                   (shape->values * sizeof(mlpc_bf16) + sizeof(float));
    return count;
}

static size_t converted_bytes(const mlpc_network *network) {
    const mlpc_model *teacher = network->trainer.teacher;
    size_t tables;
    const size_t parameters = count_parameters(network, &tables);
    return teacher->backend->matrix_bytes + tables +
           (teacher->vocabulary * teacher->width + 2 * parameters) * sizeof(mlpc_bf16);
}

/* The network and the targets stay throughout. Of the rest, one thing is held at a time. */
mlpc_status mlpc_distill_check_memory(const mlpc_distillation *job, size_t *peak,
                                      mlpc_error *error) {
    const mlpc_network *network = &job->network;
    const mlpc_model *teacher = network->trainer.teacher;
    const size_t rows = recorded_rows(job);
    size_t tables;
    const size_t parameters = count_parameters(network, &tables);
    const size_t stage_a = 2 * mlpc_capture_layer_bytes(rows, teacher->width) +
                           (job->options->is_pure ? 0 : mlpc_hybrid_start_bytes(network));
    const size_t saving = 3 * parameters * sizeof(float) + converted_bytes(network);
    const size_t trials =
        converted_bytes(network) + 2 * mlpc_session_bytes(teacher->vocabulary, teacher->width) +
        (teacher->backend->is_host
             ? 2 * mlpc_sequence_bytes(teacher, mlpc_min(teacher->max_tokens, MLPC_LONGEST_TRIAL))
             : 0);
    *peak = network->trainer.taken +
            rows * (network->top * (sizeof(int32_t) + sizeof(float)) + 8 * sizeof(int32_t)) +
            mlpc_max(mlpc_max(stage_a, saving), job->options->skips_trials ? 0 : trials);
    return mlpc_allowance_check(teacher->memory, *peak, "converting the model",
                                "give a lower --length or --context, or --no-trials", error);
}

/* Seconds for a row in the middle of a window. */
typedef struct row_times {
    double forward;
    double layer; /* of Stage A */
    double whole; /* of Stage B */
} row_times;

static mlpc_status time_rows(mlpc_network *network, row_times *times, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    const mlpc_conversion *conversion = &network->conversion;
    const mlpc_window window = {MLPC_NEW(&pool, int32_t, conversion->context), conversion->context,
                                0};
    const mlpc_piece piece = {&window, (conversion->context - conversion->length) / 2,
                              conversion->length};
    const mlpc_targets targets = {MLPC_NEW(&pool, int32_t, window.length * network->top),
                                  MLPC_NEW(&pool, float, window.length * network->top)};
    MLPC_TRY(mlpc_pool_check(&pool, error));
    size_t layer = 0;
    while (network->layers[layer].replacement == NULL) {
        layer++;
    }
    mlpc_unit *unit = network->layers[layer].replacement;
    /* The first pass maps the buffers and transposes the matrices. */
    MLPC_TRY(mlpc_network_learn(network, piece, targets, 1, &(double){0}, error));
    for (size_t index = 0; index < network->trainer.teacher->layer_count; index++) {
        mlpc_engram_unit *engram = network->layers[index].engram;
        if (engram != NULL) {
            engram->reads = 0;
        }
    }
    double marks[4] = {mlpc_seconds()};
    MLPC_TRY(mlpc_network_learn(network, piece, targets, 1, &(double){0}, error));
    marks[1] = mlpc_seconds();
    MLPC_TRY(mlpc_network_forward(network, MLPC_TEACHER, piece, NULL, error));
    MLPC_TRY(mlpc_trainer_finish(&network->trainer, error));
    marks[2] = mlpc_seconds();
    unit->forward(unit, network->update, network->normed, piece.rows);
    unit->backward(unit, NULL, network->update, network->normed, piece.rows);
    MLPC_TRY(mlpc_trainer_finish(&network->trainer, error));
    marks[3] = mlpc_seconds();
    const double rows = (double)piece.rows;
    *times = (row_times){(marks[2] - marks[1]) / rows, (marks[3] - marks[2]) / rows,
                         (marks[1] - marks[0]) / rows};
    return MLPC_OK;
}

mlpc_status mlpc_distill_forecast(mlpc_distillation *job, size_t trial_tokens,
                                  mlpc_forecast *forecast, mlpc_error *error) {
    enum { JUDGED_VARIANTS = 6, DECODING_COST = 2 };
    const mlpc_distill_options *options = job->options;
    mlpc_network *network = &job->network;
    MLPC_TRY(mlpc_distill_check_memory(job, &forecast->memory, error));
    const size_t rows = recorded_rows(job);
    size_t tables;
    const size_t checkpoint = 3 * count_parameters(network, &tables) * sizeof(float);
    forecast->disk =
        mlpc_teaching_bytes(network, rows) + 2 * (checkpoint + tables) + converted_bytes(network);

    row_times times;
    MLPC_TRY(time_rows(network, &times, error));
    size_t generated = 0;
    const size_t all = text_tokens(&job->workload.prompts, &generated);
    const size_t held = mlpc_min(judged_rows(job, &job->workload.prompts), all / 20);
    const size_t read =
        rows + DECODING_COST * rows * generated / mlpc_max(all, 1) + mlpc_ranking_rows(job) +
        JUDGED_VARIANTS * (held + judged_rows(job, &job->foreign_prompts)) + trial_tokens;
    const size_t step_tokens = mlpc_step_rows(&network->conversion);
    const size_t layer_rows = mlpc_layers_count(&network->conversion.layers) *
                              (mlpc_layer_steps(options) * step_tokens + 2 * held);
    forecast->seconds = (double)read * times.forward + (double)layer_rows * times.layer +
                        (double)(options->steps * step_tokens) * times.whole;
    return MLPC_OK;
}
