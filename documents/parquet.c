#include "documents/parquet.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/json.h"

enum { SHOWN_BYTES = 300 };

/* The file is the program's standard input, so no name of the user's reaches SQL or a glob. One
 * thread keeps its memory to a row group. */
static const char QUERY[] =
    "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;"
    "SET threads = 1; SET temp_directory = ''; SET enable_progress_bar = false;"
    "COPY (FROM read_parquet('/dev/stdin')) TO '/dev/stdout' (FORMAT json, USE_TMP_FILE false)";

bool mlpc_is_parquet(mlpc_cursor file) {
    return mlpc_cursor_accept(&file, "PAR1\x15");
}

/* Returns an errno. */
static int start(const char *path, const mlpc_spool *out, const mlpc_spool *messages,
                 pid_t *child) {
    /* -init keeps the user's ~/.duckdbrc out. */
    const char *const arguments[] = {"duckdb",    "-batch", "-bail", "-init",
                                     "/dev/null", "-c",     QUERY,   NULL};
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure != 0) {
        return failure;
    }
    const bool is_ready =
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, path, O_RDONLY, 0) == 0 &&
        posix_spawn_file_actions_adddup2(&actions, fileno(out->stream), STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&actions, fileno(messages->stream), STDERR_FILENO) == 0;
    failure = is_ready ? posix_spawnp(child, arguments[0], &actions, NULL, (char *const *)arguments,
                                      environ)
                       : ENOMEM;
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* DuckDB's first line with "Error" names the kind and the cause. */
static mlpc_status explain(const char *name, int ending, mlpc_mapping messages, mlpc_error *error) {
    mlpc_cursor text = mlpc_cursor_start(name, messages);
    for (mlpc_text line; mlpc_cursor_take_line(&text, &line);) {
        const mlpc_path cause = mlpc_path_format(
            "%.*s", (int)(line.size < SHOWN_BYTES ? line.size : SHOWN_BYTES), line.bytes);
        MLPC_FAIL_IF(strstr(cause.text, "/dev/stdout") != NULL, error, MLPC_ERROR_IO,
                     "%s: duckdb cannot write its rows to %s (%s); TMPDIR chooses the folder", name,
                     mlpc_temporary_place(), cause.text);
        MLPC_FAIL_IF(strstr(cause.text, "Error") != NULL, error, MLPC_ERROR_INPUT,
                     "%s: duckdb cannot read this Parquet file (%s); copy it again, or export it "
                     "as JSON Lines",
                     name, cause.text);
    }
    return mlpc_fail(error, MLPC_ERROR_IO,
                     "%s: duckdb ended with %s %d; check that it runs and has memory, or export "
                     "the file as JSON Lines",
                     name, WIFEXITED(ending) ? "status" : "signal",
                     WIFEXITED(ending) ? WEXITSTATUS(ending) : WTERMSIG(ending));
}

mlpc_status mlpc_parquet_export(const char *path, const char *name, mlpc_spool *out,
                                mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_spool messages;
    MLPC_TRY(mlpc_spool_open(&pool, &messages, error));
    pid_t child = 0;
    const int failure = start(path, out, &messages, &child);
    MLPC_FAIL_IF(failure == ENOENT || failure == EACCES, error, MLPC_ERROR_INPUT,
                 "%s: is a Parquet file, which needs the program duckdb on the PATH; install it "
                 "with `pip install duckdb-cli`, or export the file as JSON Lines",
                 name);
    errno = failure;
    int ending = 0;
    if (failure != 0 || TEMP_FAILURE_RETRY(waitpid(child, &ending, 0)) < 0) {
        return mlpc_fail_errno(error, "duckdb", "run");
    }
    if (ending == 0) {
        return MLPC_OK;
    }
    mlpc_mapping text;
    MLPC_TRY(mlpc_spool_map(&pool, &messages, &text, error));
    return explain(name, ending, text, error);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the JSON, which has a limit
static void remove_nulls(cJSON *value) {
    for (cJSON *member = value->child, *next; member != NULL; member = next) {
        next = member->next;
        if (cJSON_IsNull(member) && cJSON_IsObject(value)) {
            cJSON_Delete(cJSON_DetachItemViaPointer(value, member));
        } else {
            remove_nulls(member);
        }
    }
}

void mlpc_parquet_remove_padding(cJSON *record) {
    for (cJSON *column = record->child; column != NULL; column = column->next) {
        remove_nulls(column);
    }
}

bool mlpc_parquet_embeds_images(const cJSON *images) {
    for (const cJSON *image = cJSON_IsArray(images) ? images->child : images; image != NULL;
         image = image == images ? NULL : image->next) {
        if (mlpc_json_get(image, "bytes") != NULL) {
            return true;
        }
    }
    return false;
}
