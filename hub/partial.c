#include "hub/partial.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/random.h"

#define SUFFIX ".incomplete"

/* Longer than the longest pause and the longest silence that a download waits out. */
enum { ABANDONED_SECONDS = 20 * 60 };

/* All of the name up to the process. */
static mlpc_path machine_prefix(const char *path) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    return mlpc_path_format("%s.%08x-", path, (unsigned)mlpc_key_of_bytes(host, strlen(host)));
}

mlpc_path mlpc_partial_name(const char *path) {
    return mlpc_path_format("%s%d" SUFFIX, machine_prefix(path).text, (int)getpid());
}

/* huggingface_hub's own are among them. */
static mlpc_status list_partials(mlpc_pool *pool, const char *path, mlpc_names *partials,
                                 mlpc_error *error) {
    const mlpc_path name = mlpc_path_name(path);
    const size_t length = strlen(name.text);
    mlpc_names all;
    MLPC_TRY(mlpc_folder_list(pool, mlpc_path_parent(path).text, &all, error));
    *partials = (mlpc_names){all.items, 0};
    for (size_t index = 0; index < all.count; index++) {
        const char *each = all.items[index];
        if (strncmp(each, name.text, length) == 0 && each[length] == '.' &&
            strcmp(strrchr(each, '.'), SUFFIX) == 0) {
            partials->items[partials->count++] =
                mlpc_pool_format(pool, "%s%s", path, each + length);
        }
    }
    return mlpc_pool_check(pool, error);
}

static bool is_abandoned(const char *path, const char *partial) {
    const mlpc_path local = machine_prefix(path);
    const size_t length = strlen(local.text);
    const pid_t process =
        strncmp(partial, local.text, length) == 0 ? (pid_t)strtol(partial + length, NULL, 10) : 0;
    struct stat facts;
    return (process > 0 && (process == getpid() || (kill(process, 0) != 0 && errno == ESRCH))) ||
           (stat(partial, &facts) == 0 && time(NULL) - facts.st_mtime > ABANDONED_SECONDS);
}

static void put_block(void *writer, const void *bytes, size_t size) {
    mlpc_writer_put(writer, bytes, size);
}

/* What is copied is checked with the rest, so a file that goes away meanwhile does no harm. */
static mlpc_status copy(const char *from, const char *to, mlpc_error *error) {
    mlpc_writer writer;
    MLPC_TRY(mlpc_writer_open(&writer, to, error));
    mlpc_file_stream(from, put_block, &writer, NULL);
    return mlpc_writer_close(&writer, error);
}

mlpc_status mlpc_partial_inherit(const char *path, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_names partials;
    MLPC_TRY(list_partials(&pool, path, &partials, error));
    const char *longest = NULL;
    size_t most = 0;
    for (size_t index = 0; index < partials.count; index++) {
        const size_t size = mlpc_file_size(partials.items[index]);
        if (size > most) {
            longest = partials.items[index];
            most = size;
        }
    }
    const mlpc_path own = mlpc_partial_name(path);
    /* One of another user's cannot be continued, but can be read. */
    const bool is_done =
        longest == NULL || (is_abandoned(path, longest) && access(longest, W_OK) == 0 &&
                            rename(longest, own.text) == 0);
    return is_done ? MLPC_OK : copy(longest, own.text, error);
}

void mlpc_partial_remove_all(const char *path) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_names partials;
    const bool is_listed = list_partials(&pool, path, &partials, NULL) == MLPC_OK;
    for (size_t index = 0; is_listed && index < partials.count; index++) {
        const char *partial = partials.items[index];
        /* huggingface_hub would fail without its file. */
        if (strchr(partial + strlen(path), '-') != NULL || is_abandoned(path, partial)) {
            unlink(partial);
        }
    }
}
