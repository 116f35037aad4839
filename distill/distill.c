#include "distill/distill.h"

#include "formats/hub/contents.h"

#define RECORDINGS "teacher"

static const size_t USUAL_ENGRAM_LAYERS[] = {1, 15};

static mlpc_status choose_layers(const mlpc_distill_options *options, const mlpc_model *teacher,
                                 mlpc_conversion *conversion, mlpc_error *error) {
    mlpc_layers attending = {0};
    for (size_t layer = 0; layer < teacher->layer_count; layer++) {
        attending.has[layer] = mlpc_attention_of(teacher->blocks[layer].mixer) != NULL;
    }
    MLPC_TRY(mlpc_layers_select(options->layers, &attending, "the model's attention",
                                &conversion->layers, error));
    MLPC_FAIL_IF(mlpc_layers_count(&conversion->layers) == 0, error, MLPC_ERROR_USAGE,
                 "no attention layer is left to convert; name some with --layers");
    const mlpc_layers inner = mlpc_layers_first(teacher->layer_count - 1);
    if (options->engram_layers != NULL) {
        return mlpc_layers_select(options->engram_layers, &inner,
                                  "--engram-layers: the model, less its last layer,",
                                  &conversion->engram_layers, error);
    }
    for (size_t index = 0; index < MLPC_COUNT(USUAL_ENGRAM_LAYERS); index++) {
        const size_t layer = USUAL_ENGRAM_LAYERS[index];
        conversion->engram_layers.has[layer] = inner.has[layer];
    }
    return MLPC_OK;
}

static mlpc_status read_foreign(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error) {
    mlpc_workload other = self->workload;
    const mlpc_prompt_source source = {.files = self->options->foreign,
                                       .seed = other.generation.seed};
    MLPC_TRY(mlpc_prompts_read(pool, other.model, &source, &other.settings, self->progress,
                               &other.prompts, error));
    return mlpc_windows_cut(pool, &other, self->options->length, 0, NULL, &self->foreign, error);
}

static size_t layer_steps(const mlpc_distill_options *options) {
    return options->layer_steps != MLPC_NOT_GIVEN ? options->layer_steps : options->steps;
}

mlpc_status mlpc_distill_open(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error) {
    const mlpc_distill_options *options = self->options;
    mlpc_workload *workload = &self->workload;
    mlpc_conversion conversion = {.engram = options->engram,
                                  .length = options->length,
                                  .step_tokens = options->batch * options->length,
                                  .seed = options->workload.source.seed};
    MLPC_FAIL_IF(!mlpc_engram_choose_moduli(&(mlpc_engram_tables){.shape = options->engram}), error,
                 MLPC_ERROR_USAGE,
                 "--engram-slots %zu: each of %zu tables needs a prime of its own up to that; give "
                 "more",
                 options->engram.slots, mlpc_engram_table_count(&options->engram));
    MLPC_FAIL_IF(options->workload.model.weights != MLPC_WEIGHTS_BF16, error, MLPC_ERROR_USAGE,
                 "--weights int8 would teach its rounding; leave it out, and give it to `run`");
    MLPC_TRY(mlpc_prompt_source_check(&(mlpc_prompt_source){.files = options->foreign}, error));
    MLPC_TRY(mlpc_workload_open(pool, &options->workload, NULL, self->progress, workload, error));
    MLPC_TRY(mlpc_check_convertible(workload->model, error));
    MLPC_TRY(choose_layers(options, workload->model, &conversion, error));
    workload->generation.progress = self->progress;
    workload->generation.task = "answer";
    const size_t most_steps = mlpc_max(mlpc_max(options->steps, layer_steps(options)), 1);
    MLPC_TRY(mlpc_windows_cut(pool, workload, options->length,
                              most_steps * (conversion.step_tokens + options->length / 2),
                              &self->training, &self->held_out, error));
    MLPC_TRY(options->foreign.count > 0 ? read_foreign(pool, self, error) : MLPC_OK);
    return mlpc_network_create(pool, workload->model, &conversion, &self->network, error);
}

static void hash_windows(mlpc_hasher *hasher, const mlpc_windows *windows) {
    for (const mlpc_window *each = windows->items; each < windows->items + windows->count; each++) {
        mlpc_hasher_add(hasher, &each->length, sizeof each->length);
        mlpc_hasher_add(hasher, each->tokens, each->length * sizeof *each->tokens);
    }
}

static mlpc_status hash_job(const mlpc_distillation *self, mlpc_digest *digest, mlpc_error *error) {
    const mlpc_distill_options *options = self->options;
    const size_t sizes[] = {options->steps, layer_steps(options)};
    mlpc_hasher hasher = mlpc_hasher_begin_after(&self->workload.model->fingerprint);
    MLPC_HASH_VALUE(&hasher, self->workload.model->setup);
    mlpc_hasher_add(&hasher, &self->network.conversion, sizeof self->network.conversion);
    mlpc_hasher_add(&hasher, sizes, sizeof sizes);
    mlpc_hasher_add(&hasher, &options->learning_rate, sizeof options->learning_rate);
    hash_windows(&hasher, &self->training);
    hash_windows(&hasher, &self->held_out);
    hash_windows(&hasher, &self->foreign);
    return mlpc_hasher_end(&hasher, digest, error);
}

static mlpc_status open_journal(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error) {
    const mlpc_rerun rerun = self->options->rerun;
    mlpc_output *output = self->output;
    MLPC_TRY(hash_job(self, &self->job, error));
    mlpc_standing standing;
    MLPC_TRY(mlpc_standing_from_json(pool, output, MLPC_CONFIG_FILE, rerun, &self->job, &standing,
                                     error));
    return mlpc_journal_open(pool, output, rerun, standing, &self->job, self->progress,
                             &self->journal, error);
}

static mlpc_status open_teaching(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error) {
    const char *folder = mlpc_pool_format(pool, "%s/" RECORDINGS, self->output->staging.text);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_teaching_open(pool, &self->network,
                                (const mlpc_windows *[]){&self->training, &self->held_out}, folder,
                                self->progress, &self->teaching, error));
    return mlpc_journal_recall(self->journal, RECORDINGS).bytes != NULL
               ? MLPC_OK
               : mlpc_journal_record(self->journal, RECORDINGS, NULL, 0, error);
}

mlpc_status mlpc_distill(mlpc_pool *pool, const mlpc_distill_options *given, mlpc_output *output,
                         const mlpc_progress *progress, mlpc_distillation *self,
                         mlpc_error *error) {
    mlpc_distill_options *options = MLPC_NEW(pool, mlpc_distill_options, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *options = *given;
    options->layer_steps = layer_steps(given);
    *self = (mlpc_distillation){.options = options, .progress = progress, .output = output};
    MLPC_TRY(mlpc_distill_open(pool, self, error));
    MLPC_TRY(open_journal(pool, self, error));
    if (self->journal == NULL) {
        return MLPC_OK;
    }
    if (mlpc_path_exists(mlpc_training_path(self).text)) {
        mlpc_journal_keep(self->journal, true);
    }
    mlpc_progress_note(progress, "converting layers %s on %zu tokens, and holding out %zu",
                       mlpc_layers_format(&self->network.conversion.layers).text,
                       self->training.rows, self->held_out.rows);
    MLPC_TRY(open_teaching(pool, self, error));
    MLPC_TRY(mlpc_training_restore(self, error));
    MLPC_TRY(mlpc_distill_train(self, error));
    return mlpc_save_converted(&self->network, &self->job, output->staging.text, error);
}

mlpc_status mlpc_distill_commit(const mlpc_distillation *self, mlpc_error *error) {
    MLPC_TRY(mlpc_path_remove(self->teaching.capture.folder, error));
    return mlpc_output_commit(self->output, mlpc_converted_files, error);
}
