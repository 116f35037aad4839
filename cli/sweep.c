/* sweep: one fit, many τ and budgets, and which of all the ways to run is fastest for a quality. */
#include <stdlib.h>

#include "base/output.h"
#include "base/size.h"
#include "cli/commands.h"
#include "formats/stamp.h"
#include "kernels/choice.h"
#include "report/sweep/sweep.h"

#define MARKER "sweep.json"
#define USUAL_TAUS "0.0003,0.001,0.003,0.01"
#define USUAL_BUDGETS "8MiB,32MiB"

static const mlpc_format FORMAT = {"sweep", 1};

static bool parse_tau(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end != text && end[strspn(end, " ")] == '\0' && *value >= 1e-12 && *value <= 1e6;
}

static bool parse_budget(const char *text, double *value) {
    size_t bytes = 0;
    const bool is_valid = mlpc_size_parse(text + strspn(text, " "), &bytes) && bytes < (size_t)1
                                                                                           << 53;
    *value = (double)bytes;
    return is_valid;
}

/* Gives the values in rising order, each once. */
static mlpc_status parse_list(const char *flag, const char *list, const char *example,
                              bool (*parse)(const char *, double *), double *values, size_t *count,
                              mlpc_error *error) {
    *count = 0;
    for (const char *item = list; item != NULL;) {
        const size_t length = strcspn(item, ",");
        double value;
        MLPC_FAIL_IF(*count == MLPC_MAX_AXIS ||
                         !parse(mlpc_path_format("%.*s", (int)length, item).text, &value),
                     error, MLPC_ERROR_USAGE,
                     "%s %s: give up to %d values with commas between, such as %s", flag, list,
                     MLPC_MAX_AXIS, example);
        size_t place = 0;
        while (place < *count && values[place] < value) {
            place++;
        }
        if (place == *count || values[place] > value) {
            memmove(values + place + 1, values + place, ((*count)++ - place) * sizeof *values);
            values[place] = value;
        }
        item = item[length] == ',' ? item + length + 1 : NULL;
    }
    return MLPC_OK;
}

static mlpc_status parse(mlpc_command *command, mlpc_sweep *sweep, mlpc_error *error) {
    mlpc_pack_options *options = &sweep->options;
    *options = (mlpc_pack_options)MLPC_PACK_DEFAULTS;
    options->max_kl = 0.01;
    const char *taus = USUAL_TAUS;
    const char *budgets = USUAL_BUDGETS;
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXTS, "", "FIT", &options->fits,
                  "the folder that `fit` wrote, or several of different layers"),
        MLPC_FLAG(TEXT, "--tau", "LIST", &taus, "default " USUAL_TAUS),
        MLPC_FLAG(TEXT, "--budget", "LIST", &budgets,
                  "each for one layer (default " USUAL_BUDGETS ")"),
        MLPC_RANGE_FLAG(NUMBER, "--max-kl", "X", &options->max_kl, 0, 1e6,
                        "recommend the fastest setting within this KL (default 0.01)"),
        MLPC_RANGE_FLAG(NUMBER, "--violation-target", "RATE", &options->violation_target, 0, 1,
                        "as for pack (default 0.05)"),
        MLPC_FLAG(TEXT, "--layers", "LIST", &options->layers, "such as 2,4-29 (default: all)"),
        MLPC_FLAG(TEXT, "-m, --model", "MODEL", &options->model.name,
                  "if the fit's model has moved"),
        MLPC_FLAG(TEXT, "--revision", "REVISION", &options->model.revision,
                  "that model's branch, tag or commit"),
        MLPC_DEVICE_FLAG(&options->model.device),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_rerun_flags(command, &options->output, &options->rerun);
    mlpc_add_limit_flags(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    options->threads = options->model.threads = command->threads;
    options->memory = options->model.memory = command->limits.memory;
    double sizes[MLPC_MAX_AXIS];
    MLPC_TRY(
        parse_list("--tau", taus, USUAL_TAUS, parse_tau, sweep->taus, &sweep->tau_count, error));
    MLPC_TRY(parse_list("--budget", budgets, USUAL_BUDGETS, parse_budget, sizes,
                        &sweep->budget_count, error));
    for (size_t index = 0; index < sweep->budget_count; index++) {
        sweep->budgets[index] = (size_t)sizes[index];
    }
    options->budget = sweep->budgets[0];
    return mlpc_pack_settle(options, error);
}

static mlpc_status write_file(const char *folder, const char *name, const mlpc_sweep *sweep,
                              void (*render)(const mlpc_sweep *, mlpc_buffer *),
                              mlpc_error *error) {
    MLPC_SCOPED_BUFFER text = {0};
    render(sweep, &text);
    MLPC_TRY(mlpc_buffer_check(&text, error));
    return mlpc_file_write(mlpc_path_join(folder, name).text, text.data, text.size, error);
}

static mlpc_status hash_job(const mlpc_sweep *sweep, mlpc_digest *job, mlpc_error *error) {
    const double targets[] = {sweep->options.max_kl, sweep->options.violation_target};
    mlpc_hasher hasher = mlpc_hasher_begin_after(&sweep->fit.origin.job);
    MLPC_HASH_VALUE(&hasher, sweep->fit.outline);
    MLPC_HASH_VALUE(&hasher, sweep->layers);
    MLPC_HASH_VALUE(&hasher, targets);
    MLPC_HASH_VALUE(&hasher, sweep->tau_count);
    mlpc_hasher_add(&hasher, sweep->taus, sweep->tau_count * sizeof *sweep->taus);
    mlpc_hasher_add(&hasher, sweep->budgets, sweep->budget_count * sizeof *sweep->budgets);
    return mlpc_hasher_end(&hasher, job, error);
}

/* If the sweep is finished already, that is the report. */
static mlpc_status open_journal(mlpc_command *command, mlpc_sweep *sweep, mlpc_output *output,
                                const mlpc_digest *job, mlpc_error *error) {
    const mlpc_rerun rerun = sweep->options.rerun;
    MLPC_TRY(mlpc_output_check_free(output, mlpc_rerun_allows_finished(rerun), error));
    mlpc_pool *pool = &command->pool;
    mlpc_standing standing;
    MLPC_TRY(mlpc_standing_from_json(pool, output, MARKER, rerun, job, &standing, error));
    MLPC_TRY(mlpc_journal_open(pool, output, rerun, standing, job, command->progress,
                               &sweep->journal, error));
    if (sweep->journal == NULL) {
        MLPC_TRY(mlpc_json_read(pool, mlpc_path_join(output->path, MARKER).text,
                                &command->report.json, error));
        mlpc_buffer_format(command->report.text, "%s has the results.\n",
                           mlpc_path_join(output->path, "report.html").text);
    }
    return MLPC_OK;
}

mlpc_status mlpc_sweep_command(mlpc_command *command, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_sweep *sweep = MLPC_NEW(pool, mlpc_sweep, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(parse(command, sweep, error));
    const mlpc_pack_options *options = &sweep->options;
    MLPC_TRY(mlpc_pack_open_fit(pool, options, &sweep->fit, &sweep->layers, error));
    mlpc_output *output;
    MLPC_TRY(mlpc_output_begin(pool, options->output, MARKER, "a sweep", &output, error));
    mlpc_digest job;
    MLPC_TRY(hash_job(sweep, &job, error));
    MLPC_TRY(open_journal(command, sweep, output, &job, error));
    if (sweep->journal == NULL) {
        return MLPC_OK;
    }
    MLPC_TRY(mlpc_sweep_measure(pool, sweep, command->progress, error));

    const char *staging = output->staging.text;
    command->report.json = mlpc_format_new(pool, FORMAT);
    mlpc_json_put_string(command->report.json, "job_sha256", job.hex);
    mlpc_sweep_report(sweep, command->report);
    MLPC_TRY(write_file(staging, "sweep.csv", sweep, mlpc_sweep_csv, error));
    MLPC_TRY(write_file(staging, "report.html", sweep, mlpc_sweep_page, error));
    MLPC_TRY(mlpc_json_write(mlpc_path_join(staging, MARKER).text, command->report.json, error));
    mlpc_buffer_format(command->report.text,
                       "\n%s has the charts. It quotes a few of your documents.\n",
                       mlpc_path_join(options->output, "report.html").text);
    return mlpc_output_commit(output, (const char *const[]){NULL}, error);
}
