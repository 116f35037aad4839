#include "documents/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "documents/encoding.h"
#include "documents/spool.h"

enum { BLOCK_BYTES = 1 << 14, DOS_END_OF_FILE = 0x1A };

static mlpc_status map_stream(mlpc_pool *pool, int descriptor, const char *name,
                              mlpc_mapping *mapping, mlpc_error *error) {
    mlpc_spool spool;
    MLPC_TRY(mlpc_spool_open(pool, &spool, error));
    char block[BLOCK_BYTES];
    for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(descriptor, block, sizeof block))) != 0;) {
        if (count < 0) {
            return mlpc_fail_errno(error, name, "read");
        }
        MLPC_TRY(mlpc_spool_put(&spool, block, (size_t)count, error));
    }
    return mlpc_spool_map(pool, &spool, mapping, error);
}

static mlpc_status map_path(mlpc_pool *pool, const char *path, mlpc_mapping *mapping,
                            mlpc_error *error) {
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISREG(facts.st_mode)) {
        return mlpc_file_map(pool, path, mapping, error);
    }
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return mlpc_fail_errno(error, path, "open");
    }
    const mlpc_status status = map_stream(pool, descriptor, path, mapping, error);
    close(descriptor);
    return status;
}

static mlpc_status open_text(mlpc_pool *pool, const char *path, const char *encoding,
                             const char *remedy, mlpc_cursor *text, mlpc_error *error) {
    const bool is_standard_input = strcmp(path, "-") == 0;
    const char *name = is_standard_input ? "standard input" : path;
    mlpc_mapping mapping = {0};
    MLPC_TRY(is_standard_input ? map_stream(pool, STDIN_FILENO, name, &mapping, error)
                               : map_path(pool, path, &mapping, error));
    MLPC_TRY(mlpc_text_decode(pool, name, encoding, remedy, &mapping, error));
    *text = mlpc_cursor_start(name, mapping);
    if (text->size > 0 && text->bytes[text->size - 1] == DOS_END_OF_FILE) {
        text->size--;
    }
    mlpc_cursor_accept(text, MLPC_BYTE_ORDER_MARK);
    return MLPC_OK;
}

mlpc_status mlpc_source_open(mlpc_pool *pool, const char *path, const char *encoding,
                             mlpc_cursor *text, mlpc_error *error) {
    return open_text(pool, path, encoding,
                     "name the file's encoding with --encoding, such as windows-1252 or utf-16le, "
                     "or save it as UTF-8",
                     text, error);
}

mlpc_status mlpc_settings_open(mlpc_pool *pool, const char *path, mlpc_cursor *text,
                               mlpc_error *error) {
    return open_text(pool, path, NULL, "save the file as UTF-8", text, error);
}
