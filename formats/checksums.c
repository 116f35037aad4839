#include "formats/checksums.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/files.h"
#include "base/parallel.h"

enum { MAX_FILE_BYTES = 16 << 20, PATH_START = MLPC_DIGEST_LENGTH + 2 };

static bool parse_line(char *line, const char *end, mlpc_checksum *entry) {
    const size_t length = strcspn(line, "\n");
    if (line + length == end || line[length] != '\n' || length <= PATH_START) {
        return false;
    }
    line[length] = '\0';
    entry->path = line + PATH_START;
    return mlpc_digest_parse(line, &entry->digest) &&
           strncmp(line + MLPC_DIGEST_LENGTH, "  ", 2) == 0;
}

mlpc_status mlpc_checksums_read(mlpc_pool *pool, const char *folder, mlpc_checksums *checksums,
                                mlpc_error *error) {
    const mlpc_path path = mlpc_path_join(folder, MLPC_CHECKSUMS_NAME);
    char *text;
    size_t size;
    MLPC_TRY(mlpc_file_read(pool, path.text, MAX_FILE_BYTES, &text, &size, error));
    *checksums = (mlpc_checksums){MLPC_NEW(pool, mlpc_checksum, size / PATH_START + 1), 0};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (char *line = text; line < text + size; line += strlen(line) + 1) {
        mlpc_checksum *entry = &checksums->items[checksums->count++];
        MLPC_FAIL_IF(!parse_line(line, text + size, entry), error, MLPC_ERROR_CORRUPT,
                     "%s: line %zu is damaged; restore the file", path.text, checksums->count);
        MLPC_FAIL_IF(!mlpc_path_stays_inside(entry->path), error, MLPC_ERROR_CORRUPT,
                     "%s: line %zu names a path that is not inside its folder; restore the file",
                     path.text, checksums->count);
    }
    return MLPC_OK;
}

const mlpc_checksum *mlpc_checksums_find(const mlpc_checksums *checksums, const char *path) {
    for (size_t index = 0; index < checksums->count; index++) {
        if (strcmp(checksums->items[index].path, path) == 0) {
            return &checksums->items[index];
        }
    }
    return NULL;
}

mlpc_status mlpc_checksums_check(const mlpc_checksums *checksums, const char *folder,
                                 const char *path, mlpc_error *error) {
    const mlpc_path full = mlpc_path_join(folder, path);
    const mlpc_checksum *listed = mlpc_checksums_find(checksums, path);
    MLPC_FAIL_IF(listed == NULL, error, MLPC_ERROR_CORRUPT,
                 "%s: does not list %s; restore the file",
                 mlpc_path_join(folder, MLPC_CHECKSUMS_NAME).text, path);
    MLPC_FAIL_IF(!mlpc_path_exists(full.text), error, MLPC_ERROR_CORRUPT,
                 "%s: is missing, though " MLPC_CHECKSUMS_NAME " lists it; restore it", full.text);
    mlpc_digest actual;
    MLPC_TRY(mlpc_hash_file(full.text, &actual, error));
    MLPC_FAIL_IF(!mlpc_digest_equal(&actual, &listed->digest), error, MLPC_ERROR_CHECKSUM,
                 "%s: does not match its hash in " MLPC_CHECKSUMS_NAME
                 ", so one of the two is damaged; restore them or make them again",
                 full.text);
    return MLPC_OK;
}

typedef struct hashing {
    const char *folder;
    mlpc_checksum *items;
} hashing;

static mlpc_status hash_entry(void *context, size_t index, mlpc_pool *scratch, mlpc_error *error) {
    (void)scratch;
    const hashing *job = context;
    mlpc_checksum *entry = &job->items[index];
    return mlpc_hash_file(mlpc_path_join(job->folder, entry->path).text, &entry->digest, error);
}

static int by_path(const void *left, const void *right) {
    return strcmp(((const mlpc_checksum *)left)->path, ((const mlpc_checksum *)right)->path);
}

static mlpc_status write_lines(const char *folder, mlpc_checksum *items, size_t count,
                               mlpc_error *error) {
    qsort(items, count, sizeof *items, by_path);

    mlpc_writer writer;
    MLPC_TRY(mlpc_writer_open(&writer, mlpc_path_join(folder, MLPC_CHECKSUMS_NAME).text, error));
    for (size_t index = 0; index < count; index++) {
        const mlpc_path line =
            mlpc_path_format("%s  %s\n", items[index].digest.hex, items[index].path);
        mlpc_writer_put(&writer, line.text, strlen(line.text));
    }
    return mlpc_writer_close(&writer, error);
}

mlpc_status mlpc_checksums_write(const char *folder, const mlpc_checksums *kept, int threads,
                                 mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_names files;
    MLPC_TRY(mlpc_folder_list_files(&pool, folder, &files, error));
    mlpc_buffer entries = {0};
    for (size_t index = 0; index < files.count; index++) {
        if (strcmp(files.items[index], MLPC_CHECKSUMS_NAME) != 0) {
            mlpc_buffer_append(&entries, &(mlpc_checksum){.path = files.items[index]},
                               sizeof(mlpc_checksum));
        }
    }
    const size_t fresh_count = entries.size / sizeof(mlpc_checksum);
    for (size_t index = 0; kept != NULL && index < kept->count; index++) {
        const mlpc_checksums fresh = {(mlpc_checksum *)entries.data, fresh_count};
        if (mlpc_checksums_find(&fresh, kept->items[index].path) == NULL) {
            mlpc_buffer_append(&entries, &kept->items[index], sizeof(mlpc_checksum));
        }
    }
    const size_t count = entries.size / sizeof(mlpc_checksum);
    hashing job = {folder, mlpc_buffer_finish(&entries, &pool)};
    MLPC_TRY(mlpc_pool_check(&pool, error));
    MLPC_TRY(mlpc_parallel(threads, fresh_count, hash_entry, &job, error));
    return write_lines(folder, job.items, count, error);
}

mlpc_status mlpc_checksums_inherit(const mlpc_output *output, const char *const *superseded,
                                   mlpc_error *error) {
    if (!mlpc_folder_has(output->target.text, MLPC_CHECKSUMS_NAME)) {
        return MLPC_OK;
    }
    MLPC_SCOPED_POOL pool = {0};
    const char *target = output->target.text;
    mlpc_checksums old;
    mlpc_checksums own;
    mlpc_error failure;
    const mlpc_status status = mlpc_checksums_read(&pool, target, &old, &failure);
    MLPC_FAIL_IF(mlpc_is_system_failure(status), error, status, "%s", failure.message);
    if (status != MLPC_OK) {
        return mlpc_output_set_aside(output, MLPC_CHECKSUMS_NAME, error);
    }
    MLPC_TRY(mlpc_checksums_read(&pool, output->staging.text, &own, error));
    mlpc_checksum *items = MLPC_NEW(&pool, mlpc_checksum, own.count + old.count);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    memcpy(items, own.items, own.count * sizeof *items);
    size_t count = own.count;
    bool has_strays = false;
    for (const mlpc_checksum *line = old.items; line < old.items + old.count; line++) {
        if (mlpc_checksums_find(&own, line->path) != NULL ||
            mlpc_output_supersedes(superseded, line->path)) {
            continue;
        }
        if (mlpc_folder_has(target, line->path) && strcmp(line->path, MLPC_CHECKSUMS_NAME) != 0) {
            items[count++] = *line;
        } else {
            has_strays = true;
        }
    }
    MLPC_TRY(count > own.count ? write_lines(output->staging.text, items, count, error) : MLPC_OK);
    return has_strays ? mlpc_output_set_aside(output, MLPC_CHECKSUMS_NAME, error) : MLPC_OK;
}
