#include "distill/distill.h"

#include "formats/checkpoint/contents.h"

#define TEXTS "texts"
#define HEADS "heads"
#define RECORDINGS "teacher"

static const mlpc_distill_options USUAL = MLPC_DISTILL_DEFAULTS;
static const size_t USUAL_ENGRAM_LAYERS[] = {1, 15};

/* Neither the trainer's attention nor the converted model's own code has these. */
static mlpc_status check_attention(const mlpc_model *teacher, mlpc_error *error) {
    const char *name = teacher->location.name.text;
    MLPC_FAIL_IF(teacher->rotary.attention_factor != 0, error, MLPC_ERROR_INPUT,
                 "%s: a model with YaRN or LongRoPE cannot be converted; remove the RoPE scaling "
                 "from its config.json",
                 name);
    for (size_t layer = 0; layer < teacher->layer_count; layer++) {
        const mlpc_attention *attention = mlpc_attention_of(teacher->blocks[layer].mixer);
        MLPC_FAIL_IF(attention != NULL && attention->shape.window > 0, error, MLPC_ERROR_INPUT,
                     "%s: a model with sliding windows cannot be converted; set "
                     "\"use_sliding_window\" to false in its config.json",
                     name);
    }
    return MLPC_OK;
}

static mlpc_status check_convertible(mlpc_pool *pool, const mlpc_model *teacher,
                                     mlpc_error *error) {
    static const char *const types[] = {"llama", "qwen2", "qwen3", "qwen3_5", "qwen3_5_text"};
    cJSON *config;
    MLPC_TRY(mlpc_json_read(pool,
                            mlpc_path_join(teacher->location.folder.text, MLPC_CONFIG_FILE).text,
                            &config, error));
    const char *type = cJSON_GetStringValue(mlpc_json_get(config, "model_type"));
    for (size_t index = 0; index < MLPC_COUNT(types); index++) {
        if (strcmp(type, types[index]) == 0) {
            return check_attention(teacher, error);
        }
    }
    return mlpc_fail(error, MLPC_ERROR_INPUT,
                     "%s: a model of the type %s cannot be converted; give a Llama, a Qwen2, a "
                     "Qwen3 or a Qwen3.5",
                     teacher->location.name.text, type);
}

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
        return mlpc_layers_select_by("--engram-layers", options->engram_layers, &inner,
                                     "the model, less its last layer,", &conversion->engram_layers,
                                     error);
    }
    const bool is_sized = memcmp(&options->engram, &USUAL.engram, sizeof USUAL.engram) != 0;
    for (size_t index = 0; is_sized && index < MLPC_COUNT(USUAL_ENGRAM_LAYERS); index++) {
        const size_t layer = USUAL_ENGRAM_LAYERS[index];
        conversion->engram_layers.has[layer] = inner.has[layer];
    }
    return MLPC_OK;
}

static mlpc_status choose_lengths(const mlpc_distill_options *options, const mlpc_model *teacher,
                                  mlpc_conversion *conversion, mlpc_error *error) {
    enum { USUAL_CONTEXT = 2048, LEAST_FILLS = 4 };
    const size_t slots =
        options->is_pure ? 0 : MLPC_FIRST_TOKENS + options->window + options->store;
    MLPC_FAIL_IF(options->context > 0 && options->context <= slots, error, MLPC_ERROR_USAGE,
                 "--context %zu: each head keeps %zu tokens, so training would see none dropped; "
                 "give a longer one, or a lower --window or --store",
                 options->context, slots);
    const size_t usual = mlpc_max(mlpc_max(USUAL_CONTEXT, options->length), LEAST_FILLS * slots);
    conversion->context =
        mlpc_min(options->context > 0 ? options->context : usual, teacher->max_tokens);
    conversion->length = mlpc_min(options->length, conversion->context);
    conversion->step_tokens = options->step_tokens > 0 ? options->step_tokens : conversion->length;
    return MLPC_OK;
}

/* A flag that would be ignored is a mistake. */
static mlpc_status check_options(const mlpc_distill_options *options, mlpc_error *error) {
    MLPC_FAIL_IF(options->workload.model.weights != MLPC_WEIGHTS_BF16, error, MLPC_ERROR_USAGE,
                 "--weights int8 would teach its rounding; leave it out, and give it to `run`");
    MLPC_FAIL_IF(options->kept_share >= 1, error, MLPC_ERROR_USAGE,
                 "--keep-attention 1 leaves nothing to convert; give a lower share");
    MLPC_FAIL_IF(options->is_pure &&
                     (options->window != USUAL.window || options->store != USUAL.store ||
                      options->retrieval_store != USUAL.retrieval_store ||
                      options->retrieval_share != USUAL.retrieval_share),
                 error, MLPC_ERROR_USAGE,
                 "--pure has no window and no store; leave out either it or their flags");
    return mlpc_prompt_source_check(&(mlpc_prompt_source){.files = options->foreign}, error);
}

static mlpc_status read_foreign(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error) {
    const mlpc_prompt_source *own = &self->options->workload.source;
    const mlpc_prompt_source source = {.files = self->options->foreign,
                                       .column = self->options->foreign_column,
                                       .encoding = own->encoding,
                                       .max_tokens = own->max_tokens,
                                       .seed = own->seed,
                                       .answers = own->answers};
    MLPC_TRY(mlpc_prompts_read(pool, self->workload.model, &source, &self->workload.settings,
                               self->progress, &self->foreign_prompts, error));
    return mlpc_texts_draw(&self->foreign_prompts, own->seed, false, self->progress, error);
}

mlpc_status mlpc_distill_open(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error) {
    const mlpc_distill_options *options = self->options;
    mlpc_workload *workload = &self->workload;
    mlpc_conversion conversion = {.engram = options->engram,
                                  .window = options->is_pure ? 0 : options->window,
                                  .seed = options->workload.source.seed};
    MLPC_TRY(check_options(options, error));
    MLPC_TRY(mlpc_workload_open(pool, &options->workload, NULL, self->progress, workload, error));
    MLPC_TRY(check_convertible(pool, workload->model, error));
    MLPC_TRY(choose_lengths(options, workload->model, &conversion, error));
    self->tokenizer = mlpc_tokenizer_if_any(pool, workload->model->location.folder.text);
    MLPC_TRY(choose_layers(options, workload->model, &conversion, error));
    MLPC_FAIL_IF(mlpc_layers_count(&conversion.engram_layers) > 0 &&
                     !mlpc_engram_choose_moduli(&(mlpc_engram_tables){.shape = options->engram}),
                 error, MLPC_ERROR_USAGE,
                 "--engram-slots %zu: each of %zu tables needs a prime of its own up to that; give "
                 "more",
                 options->engram.slots, mlpc_engram_table_count(&options->engram));
    MLPC_TRY(mlpc_texts_draw(&workload->prompts, conversion.seed, true, self->progress, error));
    workload->generation.progress = self->progress;
    workload->generation.task = "answer";
    MLPC_TRY(options->foreign.count > 0 ? read_foreign(pool, self, error) : MLPC_OK);
    MLPC_TRY(mlpc_network_create(pool, workload->model, &conversion, &self->network, error));
    MLPC_TRY(mlpc_distill_check_memory(self, &(size_t){0}, error));
    for (size_t layer = 0; layer < workload->model->layer_count; layer++) {
        if (self->network.layers[layer].engram != NULL) {
            mlpc_engram_fill(self->network.layers[layer].engram);
        }
    }
    return MLPC_OK;
}

size_t mlpc_step_rows(const mlpc_conversion *conversion) {
    const bool takes_whole = conversion->step_tokens >= conversion->context;
    return mlpc_round_up(conversion->step_tokens,
                         takes_whole ? conversion->context : conversion->length);
}

size_t mlpc_training_tokens(const mlpc_distillation *job) {
    const mlpc_distill_options *options = job->options;
    const size_t steps = mlpc_max(mlpc_max(options->steps, mlpc_layer_steps(options)), 1);
    const mlpc_conversion *conversion = &job->network.conversion;
    /* Where texts are not joined, a step's last piece overshoots. */
    return steps * (mlpc_step_rows(conversion) + (options->is_pure ? conversion->length / 2 : 0));
}

static mlpc_status mix_in_recall(mlpc_distillation *self, mlpc_error *error) {
    const double share = self->options->recall_share;
    mlpc_recall_writer writer = {
        self->tokenizer, {self->network.conversion.seed}, self->workload.model->vocabulary};
    for (size_t index = 0; index < self->training.count; index++) {
        const mlpc_window *window = &self->training.items[index];
        if ((size_t)(share * (double)(index + 1)) > (size_t)(share * (double)index)) {
            MLPC_TRY(mlpc_recall_text_mix(&writer, window->tokens, window->length, error));
        }
    }
    return MLPC_OK;
}

static mlpc_status cut_anew(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error) {
    const mlpc_generation *generation = &self->workload.generation;
    const size_t context = self->network.conversion.context;
    MLPC_TRY(mlpc_windows_cut(pool, generation, &self->workload.prompts, context,
                              mlpc_training_tokens(self), &self->training, &self->held_out, error));
    if (self->options->foreign.count > 0) {
        MLPC_TRY(mlpc_windows_cut(pool, generation, &self->foreign_prompts, context, 0, NULL,
                                  &self->foreign, error));
    }
    mlpc_windows *const sets[] = {&self->training, &self->held_out, &self->foreign};
    for (size_t set = 0; !self->options->is_pure && set < MLPC_COUNT(sets); set++) {
        MLPC_TRY(sets[set]->count > 0 ? mlpc_windows_pack(pool, sets[set], context, error)
                                      : MLPC_OK);
    }
    return mix_in_recall(self, error);
}

mlpc_status mlpc_distill_cut(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error) {
    mlpc_windows *const sets[] = {&self->training, &self->held_out, &self->foreign};
    mlpc_saved saved =
        self->journal != NULL ? mlpc_journal_restore(self->journal, TEXTS) : (mlpc_saved){0};
    if (saved.bytes != NULL) {
        for (size_t set = 0; set < MLPC_COUNT(sets); set++) {
            MLPC_TRY(mlpc_windows_restore(pool, mlpc_saved_cut_run(&saved), sets[set], error));
        }
        return MLPC_OK;
    }
    MLPC_TRY(cut_anew(pool, self, error));
    MLPC_SCOPED_BUFFER state = {0};
    for (size_t set = 0; set < MLPC_COUNT(sets); set++) {
        mlpc_windows_save(sets[set], &state);
    }
    MLPC_TRY(mlpc_buffer_check(&state, error));
    return self->journal != NULL
               ? mlpc_journal_record(self->journal, TEXTS, state.data, state.size, error)
               : MLPC_OK;
}

static void hash_prompts(mlpc_hasher *hasher, const mlpc_prompts *prompts) {
    MLPC_HASH_VALUE(hasher, prompts->count);
    for (size_t index = 0; index < prompts->count; index++) {
        const mlpc_prompt *each = &prompts->items[index];
        const uint64_t facts[] = {each->length, each->max_new_tokens, each->group};
        MLPC_HASH_VALUE(hasher, facts);
        mlpc_hasher_add(hasher, each->tokens, each->length * sizeof *each->tokens);
    }
}

static mlpc_status hash_job(const mlpc_distillation *self, mlpc_digest *digest, mlpc_error *error) {
    const mlpc_distill_options *options = self->options;
    const size_t sizes[] = {options->steps, mlpc_layer_steps(options), options->store,
                            options->retrieval_store};
    const double factors[] = {options->rate_factor, options->retrieval_share, options->kept_share,
                              options->recall_share};
    mlpc_hasher hasher = mlpc_hasher_begin_after(&self->workload.model->fingerprint);
    MLPC_HASH_VALUE(&hasher, self->workload.model->setup);
    MLPC_HASH_VALUE(&hasher, self->network.conversion);
    MLPC_HASH_VALUE(&hasher, sizes);
    MLPC_HASH_VALUE(&hasher, factors);
    MLPC_HASH_VALUE(&hasher, options->workload.sampling);
    hash_prompts(&hasher, &self->workload.prompts);
    hash_prompts(&hasher, &self->foreign_prompts);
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

static bool has_restored(const mlpc_distillation *self, const char *unit) {
    return mlpc_journal_restore(self->journal, unit).bytes != NULL;
}

/* Another processor would write other answers, and might rank the heads otherwise. */
static bool goes_on(const mlpc_distillation *self) {
    return has_restored(self, TEXTS) && has_restored(self, HEADS);
}

static mlpc_status choose_heads(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error) {
    const mlpc_saved saved =
        goes_on(self) ? mlpc_journal_restore(self->journal, HEADS) : (mlpc_saved){0};
    MLPC_TRY(mlpc_rank_heads(pool, self, saved, error));
    mlpc_allot_memory(self);
    return goes_on(self) ? MLPC_OK
                         : mlpc_journal_record(self->journal, HEADS, self->heads,
                                               self->head_count * sizeof *self->heads, error);
}

static mlpc_status open_teaching(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error) {
    const char *folder = mlpc_pool_format(pool, "%s/" RECORDINGS, self->output->staging.text);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_teaching_open(pool, &self->network,
                                (const mlpc_windows *[]){&self->training, &self->held_out}, folder,
                                self->progress, &self->teaching, error));
    return goes_on(self) && has_restored(self, RECORDINGS)
               ? MLPC_OK
               : mlpc_journal_record(self->journal, RECORDINGS, NULL, 0, error);
}

mlpc_status mlpc_distill(mlpc_pool *pool, const mlpc_distill_options *options, mlpc_output *output,
                         const mlpc_progress *progress, mlpc_distillation *self,
                         mlpc_error *error) {
    *self = (mlpc_distillation){.options = options, .progress = progress, .output = output};
    MLPC_TRY(mlpc_distill_open(pool, self, error));
    MLPC_TRY(open_journal(pool, self, error));
    if (self->journal == NULL) {
        return MLPC_OK;
    }
    if (!goes_on(self)) {
        MLPC_TRY(mlpc_path_remove(mlpc_training_path(self).text, error));
        MLPC_TRY(mlpc_path_remove(mlpc_path_join(output->staging.text, RECORDINGS).text, error));
    }
    MLPC_TRY(mlpc_distill_cut(pool, self, error));
    MLPC_TRY(choose_heads(pool, self, error));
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
    /* They would change the new model, and the user may have added them to the old one. */
    static const char *const companions[] = {MLPC_WEIGHTS_FILE, MLPC_OPTIONAL_MODEL_FILES};
    for (size_t index = 0; index < MLPC_COUNT(companions); index++) {
        if (!mlpc_folder_has(self->output->staging.text, companions[index])) {
            MLPC_TRY(mlpc_output_set_aside(self->output, companions[index], error));
        }
    }
    return mlpc_output_commit(self->output, mlpc_converted_files, error);
}
