/* distill: converts and trains a model, and then measures what was saved. */
#include "base/output.h"
#include "cli/commands.h"
#include "report/distill/trials.h"

typedef struct request {
    mlpc_distill_options options;
    mlpc_names tasks;
    size_t task_limit;
    const char *output;
} request;

static mlpc_status parse(mlpc_command *command, request *self, mlpc_error *error) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXTS, "--task", "FILE", &self->tasks,
                  "compare the two models on these questions, as `eval` does; repeatable"),
        MLPC_RANGE_FLAG(WHOLE, "--task-limit", "N", &self->task_limit, 1, 0x1p32,
                        "use N questions of each task, drawn at random"),
        MLPC_FLAG(SWITCH, "--no-trials", NULL, &self->options.skips_trials,
                  "measure neither recall nor speed afterwards"),
    };
    mlpc_distill_add_flags(command, &self->options);
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_rerun_flags(command, &self->output, &self->options.rerun);
    mlpc_add_memory_flag(command);
    mlpc_add_dry_run_flag(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    self->options.workload.model.memory = command->limits.memory;
    self->options.workload.model.threads = command->threads;
    MLPC_FAIL_IF(self->options.skips_trials && self->tasks.count > 0, error, MLPC_ERROR_USAGE,
                 "--task and --no-trials contradict each other; give one");
    return MLPC_OK;
}

static mlpc_status report_finished(mlpc_command *command, const char *folder, mlpc_error *error) {
    const mlpc_path path = mlpc_path_join(folder, "report.json");
    mlpc_buffer_format(command->report.text, "%s is finished; see its report.html.\n", folder);
    return mlpc_path_exists(path.text)
               ? mlpc_json_read(&command->pool, path.text, &command->report.json, error)
               : MLPC_OK;
}

static mlpc_status dry_run(mlpc_command *command, const request *self,
                           const mlpc_task_set *task_set, mlpc_distillation *job,
                           mlpc_error *error) {
    *job = (mlpc_distillation){.options = &self->options, .progress = command->progress};
    MLPC_TRY(mlpc_distill_open(&command->pool, job, error));
    mlpc_forecast forecast;
    MLPC_TRY(mlpc_distill_forecast(
        job, self->options.skips_trials ? 0 : mlpc_trials_tokens(job, task_set), &forecast, error));
    MLPC_TRY(mlpc_allowance_check(mlpc_disk_allowance(0, self->output, 0, 0), forecast.disk,
                                  "converting the model", "give fewer --steps or a lower --limit",
                                  error));
    mlpc_forecast_report(&forecast, command);
    return MLPC_OK;
}

mlpc_status mlpc_distill_command(mlpc_command *command, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    request self = {.options = MLPC_DISTILL_DEFAULTS};
    MLPC_TRY(parse(command, &self, error));
    mlpc_trials trials = {0};
    mlpc_distillation *done = MLPC_NEW(pool, mlpc_distillation, 1);
    /* Before the hours of training, so that a bad file does not waste them. */
    MLPC_TRY(mlpc_task_set_read(pool, self.tasks, self.task_limit,
                                self.options.workload.source.seed,
                                self.options.workload.source.encoding, &trials.task_set, error));
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (command->dry_run) {
        return dry_run(command, &self, &trials.task_set, done, error);
    }
    mlpc_output *output;
    MLPC_TRY(mlpc_output_begin(pool, self.output, MLPC_CONVERTED_MARKER, "a converted model",
                               &output, error));
    MLPC_TRY(mlpc_output_check_free(output, mlpc_rerun_allows_finished(self.options.rerun), error));
    MLPC_TRY(mlpc_distill(pool, &self.options, output, command->progress, done, error));
    if (done->journal == NULL) {
        return report_finished(command, self.output, error);
    }
    const char *staging = output->staging.text;
    MLPC_TRY(self.options.skips_trials ? MLPC_OK : mlpc_trials_run(done, staging, &trials, error));
    MLPC_TRY(mlpc_distill_report(done, self.options.skips_trials ? NULL : &trials, staging,
                                 command->report, error));
    return mlpc_distill_commit(done, error);
}
