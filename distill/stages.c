/* Stage A teaches each new layer alone to give its attention's outputs. Stage B teaches all that is
 * new, together, to give the teacher's tokens. */
#include <math.h>

#include "distill/distill.h"
#include "distill/optimiser.h"
#include "distill/start.h"

/* At their peaks, relative to a parameter's scale. */
#define LAYER_RATE 0.02
#define WHOLE_RATE 0.0015
#define HYBRID_WHOLE_RATE 0.0075 /* its new parts can do little harm */
/* A new layer's outputs start at this share of the size of its attention's. */
#define FIRST_OUTPUT_SHARE 0.5

enum { CHECKPOINT_SECONDS = 300 };

typedef struct lesson {
    mlpc_distillation *job;
    mlpc_shuffle shuffle;
    mlpc_piece *pieces; /* of a step */
    mlpc_optimiser optimiser;
    double saved_at;
    bool owes_checkpoint;

    size_t layer; /* the rest is Stage A's */
    mlpc_samples samples;
} lesson;

static mlpc_status begin_lesson(mlpc_pool *pool, lesson *self, size_t layer, mlpc_error *error) {
    mlpc_distillation *job = self->job;
    const mlpc_distill_options *options = job->options;
    const bool is_whole = layer == SIZE_MAX;
    self->layer = layer;
    self->shuffle = (mlpc_shuffle){.windows = &job->training,
                                   .seed = mlpc_key_extend(job->network.conversion.seed, layer),
                                   .drawn = is_whole ? job->history.drawn : 0,
                                   .order = MLPC_NEW(pool, size_t, job->training.count)};
    const mlpc_conversion *conversion = &job->network.conversion;
    self->pieces = MLPC_NEW(pool, mlpc_piece, conversion->step_tokens + conversion->context);
    const double whole_rate = options->is_pure ? WHOLE_RATE : HYBRID_WHOLE_RATE;
    return mlpc_optimiser_create(
        pool, &job->network, layer, options->rate_factor * (is_whole ? whole_rate : LAYER_RATE),
        is_whole ? options->steps : mlpc_layer_steps(options), &self->optimiser, error);
}

/* Within a window, it waits for the end. */
static mlpc_status save_if_due(lesson *self, bool is_due, mlpc_error *error) {
    const bool is_timed = self->job->options->checkpoint_steps == 0;
    self->owes_checkpoint |=
        is_timed ? mlpc_seconds() - self->saved_at >= CHECKPOINT_SECONDS : is_due;
    if (!self->owes_checkpoint || (self->layer == SIZE_MAX && self->shuffle.next.rows > 0)) {
        return MLPC_OK;
    }
    self->owes_checkpoint = false;
    MLPC_TRY(mlpc_training_save(self->job, error));
    self->saved_at = mlpc_seconds();
    return MLPC_OK;
}

/* Adds the squared error on a recorded piece, whose gradient, times `weight`, is left in
 * `update`. Without `has_targets`, that is the outputs' energy. */
static mlpc_status try_piece(lesson *self, mlpc_piece piece, bool has_targets, float weight,
                             double *sum, mlpc_error *error) {
    mlpc_network *network = &self->job->network;
    mlpc_backend *backend = network->trainer.backend;
    mlpc_unit *unit = network->layers[self->layer].replacement;
    const size_t width = self->samples.width;
    const size_t rows = piece.rows;
    network->trainer.past = piece.past;
    mlpc_network_upload(network, network->normed, self->samples.inputs, piece);
    if (has_targets) {
        mlpc_network_upload(network, network->hidden, self->samples.outputs, piece);
    } else {
        memset(network->host_rows, 0, rows * width * sizeof(float));
        backend->upload(backend, network->hidden, network->host_rows, rows * width * sizeof(float));
    }
    unit->forward(unit, network->update, network->normed, rows);
    const mlpc_error_step step = {network->update, network->hidden, network->losses, weight};
    MLPC_RUN(&network->trainer, SQUARED_ERROR, rows, width, error, step);
    double own;
    MLPC_TRY(mlpc_network_sum_losses(network, rows, &own, error));
    *sum += own;
    return MLPC_OK;
}

static double energy_of(const mlpc_samples *samples, size_t first, size_t rows) {
    double sum = 1e-30;
    for (size_t row = first; row < first + rows; row++) {
        sum += samples->state_energies[row];
    }
    return sum;
}

static mlpc_status judge_layer(lesson *self, double *relative_error, mlpc_error *error) {
    const mlpc_windows *windows = &self->job->held_out;
    const size_t first = self->job->training.rows;
    double sum = 0;
    for (const mlpc_window *each = windows->items; each < windows->items + windows->count; each++) {
        const mlpc_window recorded = {each->tokens, each->length, first + each->first_row};
        MLPC_EACH_PIECE(piece, &recorded, &self->job->network) {
            MLPC_TRY(try_piece(self, piece, true, 0, &sum, error));
        }
    }
    *relative_error = sum / energy_of(&self->samples, first, windows->rows);
    return MLPC_OK;
}

static mlpc_status start_layer(mlpc_pool *pool, lesson *self, mlpc_error *error) {
    enum { AVERAGED_ROWS = 4096, TRIED_WINDOWS = 8 };
    mlpc_network *network = &self->job->network;
    const mlpc_windows *training = &self->job->training;
    const size_t width = self->samples.width;
    const size_t rows = mlpc_min(training->rows, AVERAGED_ROWS);
    float *mean = MLPC_NEW(pool, float, width);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < rows * width; index++) {
        mean[index % width] += mlpc_bf16_widen(self->samples.inputs[index]) / (float)rows;
    }
    const mlpc_start start = {self->layer, training, &self->samples, mean};
    if (network->layers[self->layer].hybrid != NULL) {
        return mlpc_start_hybrid(network, &start, error);
    }
    MLPC_TRY(mlpc_start_layer(network, &start, error));
    double ours = 1e-30;
    double theirs = 0;
    for (size_t index = 0; index < mlpc_min(training->count, TRIED_WINDOWS); index++) {
        const mlpc_piece piece =
            mlpc_piece_at(&training->items[index], 0, network->conversion.length);
        MLPC_TRY(try_piece(self, piece, false, 0, &ours, error));
        theirs += energy_of(&self->samples, piece.window->first_row, piece.rows);
    }
    return mlpc_scale_layer(network, self->layer, (float)(FIRST_OUTPUT_SHARE * sqrt(theirs / ours)),
                            error);
}

static mlpc_status teach_layer(lesson *self, size_t layer, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_distillation *job = self->job;
    mlpc_network *network = &job->network;
    mlpc_unit *unit = network->layers[layer].replacement;
    const size_t steps = mlpc_layer_steps(job->options);
    const mlpc_path task = mlpc_path_format("stage A, layer %zu", layer);
    MLPC_TRY(begin_lesson(&pool, self, layer, error));
    MLPC_TRY(mlpc_capture_read(&pool, &job->teaching.selection, 1, layer,
                               network->trainer.backend->threads, &self->samples, error));
    MLPC_TRY(start_layer(&pool, self, error));
    MLPC_TRY(judge_layer(self, &job->history.layer_errors[layer][0], error));
    const double usual_energy =
        energy_of(&self->samples, 0, job->training.rows) / (double)job->training.rows;
    for (size_t step = 0; step < steps; step++) {
        size_t count;
        const size_t rows =
            mlpc_shuffle_next(&self->shuffle, &network->conversion, self->pieces, &count);
        double loss = 0;
        for (size_t index = 0; index < count; index++) {
            const mlpc_piece piece = self->pieces[index];
            MLPC_TRY(try_piece(self, piece, true, (float)(1 / (usual_energy * (double)rows)), &loss,
                               error));
            unit->backward(unit, NULL, network->update, network->normed, piece.rows);
        }
        MLPC_TRY(mlpc_optimiser_step(&self->optimiser, step, loss, error));
        mlpc_progress_update(job->progress, task.text, "steps", step + 1, steps);
    }
    return judge_layer(self, &job->history.layer_errors[layer][1], error);
}

/* Judges the stages from `first` on, as these variants. */
static mlpc_status judge(mlpc_distillation *job, mlpc_stage first, const mlpc_variant variants[2],
                         size_t count, mlpc_error *error) {
    mlpc_history *history = &job->history;
    MLPC_TRY(mlpc_judge_variants(&job->network, &job->held_out, variants, count, job->progress,
                                 history->held_out, history->held_out + first, error));
    return mlpc_judge_variants(&job->network, &job->foreign, variants, count, job->progress,
                               history->foreign, history->foreign + first, error);
}

/* An Engram adds to the state, so its output learns in steps of the state's size. A sequence's
 * first row is far larger than the others, and is left out. */
static mlpc_status scale_engrams(mlpc_distillation *job, mlpc_error *error) {
    mlpc_network *network = &job->network;
    mlpc_backend *backend = network->trainer.backend;
    const size_t width = network->trainer.teacher->width;
    const mlpc_piece piece = mlpc_piece_at(job->training.items, 0, network->conversion.length);
    const size_t count = piece.rows * width;
    const size_t skipped = piece.rows > 1 ? width : 0;
    MLPC_TRY(mlpc_network_forward(network, MLPC_STUDENT, piece, NULL, error));
    for (size_t layer = 0; layer < network->trainer.teacher->layer_count; layer++) {
        const mlpc_network_layer *own = &network->layers[layer];
        if (own->engram != NULL) {
            const float *states = network->host_rows + skipped;
            backend->download(backend, network->host_rows, own->before_engram,
                              count * sizeof(float));
            own->engram->unit.parameters[MLPC_ENGRAM_OUTPUT].scale =
                sqrtf(backend->kernels->dot(states, states, count - skipped) /
                      (float)(count - skipped) / (float)width);
        }
    }
    return mlpc_trainer_finish(&network->trainer, error);
}

static mlpc_status run_stage_a(lesson *self, mlpc_error *error) {
    mlpc_distillation *job = self->job;
    mlpc_history *history = &job->history;
    while (history->next_layer < MLPC_MAX_LAYERS) {
        const size_t layer = history->next_layer++;
        if (job->network.conversion.layers.has[layer]) {
            MLPC_TRY(teach_layer(self, layer, error));
            mlpc_progress_note(job->progress, "layer %zu: NMSE went from %.4f to %.4f", layer,
                               history->layer_errors[layer][0], history->layer_errors[layer][1]);
            MLPC_TRY(save_if_due(self, true, error));
        }
    }
    if (history->next_layer++ > MLPC_MAX_LAYERS) {
        return MLPC_OK;
    }
    MLPC_TRY(judge(job, MLPC_STAGE_ZEROED, (mlpc_variant[]){MLPC_ZEROED, MLPC_STUDENT}, 2, error));
    mlpc_progress_note(job->progress, "KL is %.4f after Stage A, and %.4f with no attention there",
                       history->held_out[MLPC_STAGE_A].kl, history->held_out[MLPC_STAGE_ZEROED].kl);
    MLPC_TRY(scale_engrams(job, error));
    return mlpc_training_save(job, error);
}

static mlpc_status take_step(lesson *self, mlpc_error *error) {
    mlpc_distillation *job = self->job;
    mlpc_network *network = &job->network;
    mlpc_history *history = &job->history;
    const double began = mlpc_seconds();
    size_t count;
    const size_t rows =
        mlpc_shuffle_next(&self->shuffle, &network->conversion, self->pieces, &count);
    double loss = 0;
    for (size_t index = 0; index < count; index++) {
        MLPC_TRY(mlpc_network_learn(network, self->pieces[index], job->teaching.targets,
                                    1 / (float)rows, &loss, error));
    }
    MLPC_TRY(mlpc_optimiser_step(&self->optimiser, history->step, loss, error));
    const size_t point = history->step++ * MLPC_CURVE_POINTS / job->options->steps;
    history->curve[point] += loss;
    history->curve_steps[point]++;
    history->drawn = self->shuffle.drawn;
    history->tokens += rows;
    history->seconds += mlpc_seconds() - began;
    return MLPC_OK;
}

static mlpc_status run_stage_b(lesson *self, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_distillation *job = self->job;
    const size_t steps = job->options->steps;
    const size_t period = mlpc_max(job->options->checkpoint_steps, 1);
    MLPC_TRY(begin_lesson(&pool, self, SIZE_MAX, error));
    while (job->history.step < steps) {
        MLPC_TRY(take_step(self, error));
        mlpc_progress_update(job->progress, "stage B", "steps", job->history.step, steps);
        MLPC_TRY(save_if_due(self, job->history.step % period == 0, error));
    }
    return mlpc_training_save(job, error);
}

mlpc_status mlpc_distill_train(mlpc_distillation *job, mlpc_error *error) {
    lesson self = {.job = job, .saved_at = mlpc_seconds()};
    MLPC_TRY(run_stage_a(&self, error));
    MLPC_TRY(run_stage_b(&self, error));
    MLPC_TRY(judge(job, MLPC_STAGE_B, (mlpc_variant[]){MLPC_STUDENT, MLPC_WITHOUT_ENGRAM},
                   mlpc_layers_count(&job->network.conversion.engram_layers) > 0 ? 2 : 1, error));
    MLPC_FAIL_IF(!isfinite(job->history.held_out[MLPC_STAGE_B].kl), error, MLPC_ERROR_INPUT,
                 "the loss is not finite after the last step; start again with a lower "
                 "--rate-factor");
    return MLPC_OK;
}
