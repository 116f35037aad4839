#include "command/command.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"

enum { EXIT_CHECK_FAILED = 1, EXIT_BAD_INPUT = 2, EXIT_SYSTEM_FAILED = 3 };

void mlpc_command_fail_check(mlpc_command *command, const char *message) {
    fputs("mlp-cache: failed: ", stderr);
    mlpc_terminal_write(stderr, message, strlen(message));
    fputc('\n', stderr);
    command->check_failed = true;
}

bool mlpc_command_print_now(const char *text, size_t size) {
    if (isatty(STDOUT_FILENO)) {
        mlpc_terminal_write(stdout, text, size);
    } else if (size > 0) {
        (void)fwrite(text, 1, size, stdout);
    }
    return fflush(stdout) == 0 && !ferror(stdout);
}

static mlpc_status print_report(mlpc_command *command, mlpc_error *error) {
    mlpc_buffer *text = command->report.text;
    if (command->wants_json) {
        const char *json = mlpc_json_print(&command->pool, command->report.json, false);
        MLPC_TRY(mlpc_pool_check(&command->pool, error));
        mlpc_buffer_truncate(text, 0);
        mlpc_buffer_format(text, "%s\n", json);
    }
    MLPC_TRY(mlpc_buffer_check(text, error));
    mlpc_terminal_write(stdout, text->data, text->size);
    return fflush(stdout) != 0 || ferror(stdout)
               ? mlpc_fail_errno(error, "standard output", "write")
               : MLPC_OK;
}

int mlpc_command_main(const char *usage, char **arguments,
                      mlpc_status (*body)(mlpc_command *command, mlpc_error *error)) {
    /* A limit on file size then fails a write, like a full disk, and does not kill us. */
    signal(SIGXFSZ, SIG_IGN);
    MLPC_SCOPED_BUFFER text = {0};
    mlpc_command command = {.usage = usage, .arguments = arguments};
    command.report = (mlpc_report){mlpc_json_new(&command.pool), &text};
    mlpc_error error;
    mlpc_status status = body(&command, &error);
    mlpc_terminal_end_line(&command.terminal);
    if (status == MLPC_OK) {
        status = print_report(&command, &error);
    }
    mlpc_buffer_free(&command.flags);
    mlpc_pool_clear(&command.pool);
    if (status == MLPC_OK) {
        return command.check_failed ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
    }
    fprintf(stderr, "mlp-cache: error: %s\n", error.message);
    return mlpc_is_system_failure(status) ? EXIT_SYSTEM_FAILED : EXIT_BAD_INPUT;
}

/* Temporary files, such as the copy of standard input, go where TMPDIR says. They have no name
 * there, so the folder need not be created for them. */
static mlpc_status use_scratch_dir(const mlpc_command *command, mlpc_error *error) {
    const char *folder = command->limits.scratch_dir;
    if (folder == NULL) {
        return MLPC_OK;
    }
    const mlpc_path nearest = mlpc_path_nearest(folder);
    MLPC_FAIL_IF(!mlpc_path_is_folder(nearest.text), error, MLPC_ERROR_USAGE,
                 "--scratch-dir %s: %s is a file; give a folder", folder, nearest.text);
    return setenv("TMPDIR", nearest.text, true) == 0 ? MLPC_OK : mlpc_out_of_memory(error);
}

mlpc_status mlpc_command_parse(mlpc_command *command, mlpc_error *error) {
    bool quiet = false;
    bool help = false;
    bool version = false;
    const mlpc_flag common[] = {
        MLPC_RANGE_FLAG(WHOLE, "--threads", "N", &command->threads, 1, 1024,
                        "threads to use (default: $OMP_NUM_THREADS, or every processor)"),
        MLPC_FLAG(SWITCH, "--json", NULL, &command->wants_json,
                  "print the result as one JSON object"),
        MLPC_FLAG(SWITCH, "-q, --quiet", NULL, &quiet, "show no progress and no warnings"),
        MLPC_FLAG(SWITCH, "-h, --help", NULL, &help, "show this help"),
        MLPC_FLAG(SWITCH, "--version", NULL, &version, "show the version"),
    };
    MLPC_ADD_FLAGS(command, common);
    MLPC_TRY(mlpc_buffer_check(&command->flags, error));
    const mlpc_flag *flags = (mlpc_flag *)command->flags.data;
    const size_t count = mlpc_command_flag_count(command);
    command->given = MLPC_NEW(&command->pool, bool, count);
    MLPC_TRY(
        mlpc_flags_parse(&command->pool, flags, count, command->arguments, command->given, error));
    if (help || version) {
        if (help) {
            mlpc_buffer_format(command->report.text, "Usage: mlp-cache %s\n\n", command->usage);
            mlpc_flags_describe(flags, count, command->report.text);
        } else {
            mlpc_buffer_format(command->report.text, "mlp-cache %s\n", MLPC_VERSION);
        }
        command->wants_json = false;
        MLPC_TRY(print_report(command, error));
        exit(EXIT_SUCCESS);
    }
    command->terminal_progress = mlpc_terminal_progress(&command->terminal);
    command->progress = quiet ? NULL : &command->terminal_progress;
    MLPC_TRY(use_scratch_dir(command, error));
    return mlpc_pool_check(&command->pool, error);
}

void mlpc_add_seed_flag(mlpc_command *command, uint64_t *seed) {
    *seed = MLPC_DEFAULT_SEED;
    const mlpc_flag flags[] = {MLPC_RANGE_FLAG(WHOLE, "--seed", "N", seed, 0, 0x1p53,
                                               "seeds every random choice (default 0)")};
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_output_flags(mlpc_command *command, const char **output, bool *force) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "-o, --output", "FOLDER", output, "where the result goes"),
        MLPC_FLAG(SWITCH, "--force", NULL, force, "replace a finished output"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_rerun_flags(mlpc_command *command, const char **output, mlpc_rerun *rerun) {
    mlpc_add_output_flags(command, output, &rerun->force);
    const mlpc_flag flags[] = {MLPC_FLAG(SWITCH, "--resume", NULL, &rerun->resume,
                                         "go on from a run that stopped; succeed if it finished")};
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_memory_flag(mlpc_command *command) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(BYTES, "--memory", "SIZE", &command->limits.memory,
                  "the most memory, such as 4GiB (default: what is available)")};
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_limit_flags(mlpc_command *command) {
    mlpc_limits *limits = &command->limits;
    mlpc_add_memory_flag(command);
    const mlpc_flag flags[] = {
        MLPC_FLAG(BYTES, "--scratch", "SIZE", &limits->scratch,
                  "the most disk for captures and fits (default: what is free)"),
        MLPC_FLAG(TEXT, "--scratch-dir", "FOLDER", &limits->scratch_dir, "where working files go"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_dry_run_flag(mlpc_command *command) {
    const mlpc_flag flags[] = {MLPC_FLAG(SWITCH, "--dry-run", NULL, &command->dry_run,
                                         "predict memory, disk and time, and write nothing")};
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_forecast_report(const mlpc_forecast *forecast, const mlpc_command *command) {
    const mlpc_report report = command->report;
    const size_t memory = mlpc_min(mlpc_memory_to_ask(forecast->memory),
                                   command->limits.memory > 0 ? command->limits.memory : SIZE_MAX);
    const double seconds = forecast->seconds;
    mlpc_json_put_bool(report.json, "dry_run", true);
    mlpc_json_put_size(report.json, "memory_bytes", memory);
    mlpc_json_put_size(report.json, "disk_bytes", forecast->disk);
    mlpc_json_put_number(report.json, "estimated_seconds", seconds);
    const double unit = seconds < 100 ? 1 : seconds < 6000 ? 60 : 3600;
    mlpc_buffer_format(report.text,
                       "Memory: at most %s\nDisk: at most %s\n"
                       "Time: about %.1f %s, estimated from a short measurement of this machine\n"
                       "This was a dry run: nothing was written.\n",
                       mlpc_size_format(memory).text, mlpc_size_format(forecast->disk).text,
                       seconds / unit,
                       unit == 1    ? "seconds"
                       : unit == 60 ? "minutes"
                                    : "hours");
}
