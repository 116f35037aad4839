/* Documents are read, split, drawn and stored as `collect` does it. Python tokenizes them, and runs
 * the model. */
#include "base/parallel.h"
#include "bridge/bridge.h"
#include "collect/collect.h"
#include "collect/collector.h"

struct mlpc_bridge_capture {
    mlpc_command command; /* for its pool, its flags and its report */
    mlpc_buffer text;
    mlpc_progress progress;
    mlpc_collect_options options;
    mlpc_collector collector;
    mlpc_output *output;
    mlpc_capture capture;
    mlpc_recorder *recorder;
    size_t *numbers; /* these two have room for every document */
    mlpc_bridge_document *admitted;
};

/* The others are about our engine, or about images. */
static bool applies(const mlpc_flag *flag) {
    static const char *const names[] = {
        "--file",       "--question", "--column",   "--encoding", "--limit",  "--max-new-tokens",
        "--max-tokens", "--raw",      "--system",   "--thinking", "--seed",   "--answers",
        "--group-by",   "--layers",   "--max-rows", "--shard",    "--output", "--force"};
    for (size_t index = 0; index < MLPC_COUNT(names); index++) {
        if (mlpc_flags_find(flag, 1, names[index]) != NULL) {
            return true;
        }
    }
    return false;
}

static mlpc_status parse(mlpc_bridge_capture *self, char **arguments, mlpc_error *error) {
    mlpc_command *command = &self->command;
    mlpc_collect_options *options = &self->options;
    const char *shard;
    mlpc_collect_add_flags(command, options);
    mlpc_add_shard_flag(command, &shard);
    mlpc_add_output_flags(command, &options->output, &options->rerun.force);
    MLPC_TRY(mlpc_buffer_check(&command->flags, error));
    mlpc_flag *flags = (mlpc_flag *)command->flags.data;
    size_t count = 0;
    for (size_t index = 0; index < mlpc_command_flag_count(command); index++) {
        flags[count] = flags[index];
        count += applies(&flags[index]);
    }
    MLPC_TRY(mlpc_flags_parse(&command->pool, flags, count, arguments, NULL, error));
    const mlpc_prompt_source *source = &options->workload.source;
    MLPC_FAIL_IF(source->files.count == 0 && source->question == NULL, error, MLPC_ERROR_USAGE,
                 "no documents; give -f FILE");
    MLPC_TRY(mlpc_prompt_source_check(source, error));
    return mlpc_shard_parse(shard, &options->shard, error);
}

static mlpc_status draw(mlpc_bridge_capture *self, const mlpc_bridge_model *model,
                        mlpc_error *error) {
    MLPC_SCOPED_POOL scratch = {0};
    mlpc_pool *pool = &self->command.pool;
    mlpc_collector *collector = &self->collector;
    *collector = (mlpc_collector){.pool = pool,
                                  .options = &self->options,
                                  .progress = &self->progress,
                                  .origin = mlpc_bridge_origin(model),
                                  .threads = mlpc_thread_count(0)};
    collector->origin.settings = mlpc_workload_settings(&self->options.workload, NULL);
    mlpc_backend host = {.threads = collector->threads};
    const mlpc_model outline = {.location.name = mlpc_path_format("%s", model->name),
                                .backend = &host,
                                .memory = mlpc_memory_allowance(0),
                                .vocabulary = model->vocabulary,
                                .max_tokens = mlpc_min(model->max_tokens, MLPC_MAX_TOKENS)};
    mlpc_prompts prompts;
    MLPC_TRY(mlpc_prompts_read(&scratch, &outline, &self->options.workload.source,
                               &collector->origin.settings, &self->progress, &prompts, error));
    return mlpc_collector_draw(collector, &prompts, error);
}

static mlpc_status begin_recording(mlpc_bridge_capture *self, mlpc_error *error) {
    mlpc_pool *pool = &self->command.pool;
    mlpc_collector *collector = &self->collector;
    MLPC_TRY(mlpc_collector_check_disk(collector, error));
    self->numbers = MLPC_NEW(pool, size_t, collector->draw.count);
    self->admitted = MLPC_NEW(pool, mlpc_bridge_document, collector->draw.count);
    self->capture =
        mlpc_collector_capture(collector, self->output->staging.text, collector->layers);
    mlpc_recording recording = {.capture = &self->capture,
                                .draw = &collector->draw,
                                .room = SIZE_MAX,
                                .threads = collector->threads};
    while (!collector->layers.has[recording.first_layer]) {
        recording.first_layer++;
    }
    mlpc_mlp_hook unused;
    return mlpc_recorder_create(pool, &recording, &self->recorder, &unused, error);
}

mlpc_status mlpc_bridge_capture_open(char **arguments, const mlpc_bridge_model *model,
                                     mlpc_renderer render,
                                     void (*note)(void *context, const char *message),
                                     mlpc_bridge_capture **result, mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_bridge_capture *self = *result = MLPC_NEW(&pool, mlpc_bridge_capture, 1);
    if (self == NULL) {
        return mlpc_out_of_memory(error);
    }
    self->command.pool = pool;
    self->progress.note = note;
    self->options = (mlpc_collect_options)MLPC_COLLECT_DEFAULTS;
    self->options.workload.source.render = render;
    MLPC_FAIL_IF(model->layer_count > MLPC_MAX_LAYERS || model->width > MLPC_MAX_WIDTH, error,
                 MLPC_ERROR_INPUT,
                 "%s: has more than %d layers or a width above %d; choose another", model->name,
                 MLPC_MAX_LAYERS, MLPC_MAX_WIDTH);
    MLPC_TRY(parse(self, arguments, error));
    MLPC_TRY(mlpc_collect_claim(&self->command.pool, &self->options, &self->output, error));
    MLPC_TRY(draw(self, model, error));
    return begin_recording(self, error);
}

void mlpc_bridge_capture_close(mlpc_bridge_capture *self) {
    if (self != NULL) {
        mlpc_buffer_free(&self->text);
        mlpc_buffer_free(&self->command.flags);
        mlpc_pool_clear(&self->command.pool);
    }
}

bool mlpc_bridge_capture_has_layer(const mlpc_bridge_capture *self, size_t layer) {
    return self->collector.layers.has[layer];
}

size_t mlpc_bridge_capture_admit(mlpc_bridge_capture *self,
                                 const mlpc_bridge_document **documents) {
    mlpc_draw *drawn = &self->collector.draw;
    size_t count = 0;
    for (size_t split = 0; split < MLPC_SPLIT_COUNT; split++) {
        count += mlpc_share_admit(&drawn->shares[split], drawn->takes, self->numbers + count);
    }
    for (size_t index = 0; index < count; index++) {
        const mlpc_prompt *prompt = &drawn->prompts[self->numbers[index]];
        self->admitted[index] = (mlpc_bridge_document){self->numbers[index], prompt->tokens,
                                                       prompt->length, prompt->max_new_tokens};
    }
    *documents = self->admitted;
    return count;
}

mlpc_status mlpc_bridge_capture_answer(mlpc_bridge_capture *self, size_t document,
                                       const int32_t *tokens, size_t count, size_t *read,
                                       mlpc_error *error) {
    mlpc_transcript transcript;
    MLPC_TRY(mlpc_transcript_begin(&self->command.pool, &self->collector.draw.prompts[document],
                                   &transcript, error));
    count = mlpc_min(count, transcript.capacity - transcript.length);
    for (size_t index = 0; index < count; index++) {
        transcript.tokens[transcript.length] = tokens[index];
        transcript.kinds[transcript.length++] = MLPC_KIND_GENERATED;
    }
    *read = transcript.read = transcript.length - (count > 0);
    mlpc_collector_accept(&self->collector, document, &transcript);
    return MLPC_OK;
}

mlpc_status mlpc_bridge_capture_record(mlpc_bridge_capture *self, size_t document, size_t layer,
                                       const float *inputs, const float *outputs,
                                       const float *states, mlpc_error *error) {
    const mlpc_transcript *transcript = &self->collector.transcripts[document];
    const size_t width = self->collector.origin.width;
    for (size_t first = 0; first < transcript->read; first += MLPC_BATCH_ROWS) {
        mlpc_row rows[MLPC_BATCH_ROWS];
        const size_t count = mlpc_min(transcript->read - first, MLPC_BATCH_ROWS);
        for (size_t index = 0; index < count; index++) {
            rows[index] =
                (mlpc_row){document, first + index, transcript->kinds[first + index], NULL};
        }
        const mlpc_recorded_call call = {layer,
                                         rows,
                                         count,
                                         inputs + first * width,
                                         outputs + first * width,
                                         states + first * width};
        MLPC_TRY(mlpc_recorder_add(self->recorder, &call, error));
    }
    return MLPC_OK;
}

mlpc_status mlpc_bridge_capture_finish(mlpc_bridge_capture *self, const char **json,
                                       const char **text, mlpc_error *error) {
    mlpc_pool *pool = &self->command.pool;
    MLPC_TRY(mlpc_collector_finish(pool, &self->collector, self->recorder, &self->capture, error));
    MLPC_TRY(mlpc_capture_write_index(&self->capture, error));
    MLPC_TRY(mlpc_output_commit(self->output, mlpc_capture_files, error));
    mlpc_collect_result result;
    mlpc_collector_summarise(&self->collector, &result);
    const mlpc_report report = {mlpc_json_new(pool), &self->text};
    mlpc_collect_report(&result, report);
    *json = mlpc_json_print(pool, report.json, false);
    *text = self->text.data;
    MLPC_TRY(mlpc_buffer_check(&self->text, error));
    return mlpc_pool_check(pool, error);
}
