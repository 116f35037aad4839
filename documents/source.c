#include "documents/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "documents/compression.h"
#include "documents/encoding.h"
#include "documents/parquet.h"

enum { BLOCK_BYTES = 1 << 14, DOS_END_OF_FILE = 0x1A };

/* The user's file, or the temporary one that has taken its place. */
typedef struct mapped_file {
    const char *name;
    mlpc_path path;
    mlpc_mapping mapping;
} mapped_file;

static mlpc_cursor start_of(const mapped_file *file) {
    return mlpc_cursor_start(file->name, file->mapping);
}

static mlpc_status map_spool(mlpc_pool *pool, mlpc_spool *spool, mapped_file *file,
                             mlpc_error *error) {
    file->path = mlpc_spool_path(spool);
    return mlpc_spool_map(pool, spool, &file->mapping, error);
}

static mlpc_status map_stream(mlpc_pool *pool, int descriptor, mapped_file *file,
                              mlpc_error *error) {
    mlpc_spool spool;
    MLPC_TRY(mlpc_spool_open(pool, &spool, error));
    char block[BLOCK_BYTES];
    for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(descriptor, block, sizeof block))) != 0;) {
        if (count < 0) {
            return mlpc_fail_errno(error, file->name, "read");
        }
        MLPC_TRY(mlpc_spool_put(&spool, block, (size_t)count, error));
    }
    return map_spool(pool, &spool, file, error);
}

static mlpc_status map_path(mlpc_pool *pool, const char *path, const char *name, mapped_file *file,
                            mlpc_error *error) {
    *file = (mapped_file){.name = name, .path = mlpc_path_format("%s", path)};
    if (strcmp(path, "-") == 0) {
        file->name = "standard input";
        return map_stream(pool, STDIN_FILENO, file, error);
    }
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISREG(facts.st_mode)) {
        return mlpc_file_map(pool, path, &file->mapping, error);
    }
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return mlpc_fail_errno(error, path, "open");
    }
    const mlpc_status status = map_stream(pool, descriptor, file, error);
    close(descriptor);
    return status;
}

static mlpc_status decode(mlpc_pool *pool, mapped_file *file, const char *encoding,
                          const char *remedy, mlpc_cursor *text, mlpc_error *error) {
    MLPC_TRY(mlpc_text_decode(pool, file->name, encoding, remedy, &file->mapping, error));
    *text = start_of(file);
    if (text->size > 0 && text->bytes[text->size - 1] == DOS_END_OF_FILE) {
        text->size--;
    }
    mlpc_cursor_accept(text, MLPC_BYTE_ORDER_MARK);
    return MLPC_OK;
}

mlpc_status mlpc_source_open(mlpc_pool *pool, const char *path, const char *name,
                             const char *encoding, mlpc_source *source, mlpc_error *error) {
    mapped_file file;
    MLPC_TRY(map_path(pool, path, name, &file, error));
    mlpc_spool spool;
    if (mlpc_is_compressed(start_of(&file))) {
        MLPC_TRY(mlpc_spool_open(pool, &spool, error));
        MLPC_TRY(mlpc_decompress(start_of(&file), &spool, error));
        MLPC_TRY(map_spool(pool, &spool, &file, error));
    }
    source->is_parquet = mlpc_is_parquet(start_of(&file));
    if (source->is_parquet) {
        MLPC_TRY(mlpc_spool_open(pool, &spool, error));
        MLPC_TRY(mlpc_parquet_export(file.path.text, file.name, &spool, error));
        MLPC_TRY(map_spool(pool, &spool, &file, error));
        return decode(pool, &file, NULL, "mend that row", &source->text, error);
    }
    return decode(pool, &file, encoding,
                  "name the file's encoding with --encoding, such as windows-1252 or utf-16le, "
                  "or save it as UTF-8",
                  &source->text, error);
}

mlpc_status mlpc_settings_open(mlpc_pool *pool, const char *path, mlpc_cursor *text,
                               mlpc_error *error) {
    mapped_file file;
    MLPC_TRY(map_path(pool, path, path, &file, error));
    return decode(pool, &file, NULL, "save the file as UTF-8", text, error);
}
