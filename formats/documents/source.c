#include "formats/documents/source.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/documents/encoding.h"
#include "formats/documents/spool.h"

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

typedef struct line_ends {
    size_t line;
    bool after_return; /* a CRLF may straddle two blocks */
} line_ends;

/* Turns CR and CRLF into LF, in place. False at a NUL. */
static bool unify_line_ends(line_ends *ends, char *block, size_t *size) {
    size_t kept = 0;
    for (size_t index = 0; index < *size; index++) {
        const char byte = block[index];
        if (byte == '\0') {
            return false;
        }
        if (byte == '\r' || (byte == '\n' && !ends->after_return)) {
            block[kept++] = '\n';
            ends->line++;
        } else if (byte != '\n') {
            block[kept++] = byte;
        }
        ends->after_return = byte == '\r';
    }
    *size = kept;
    return true;
}

static mlpc_status convert_blocks(iconv_t converter, const char *encoding, mlpc_cursor file,
                                  mlpc_spool *spool, mlpc_error *error) {
    line_ends ends = {.line = 1};
    for (size_t left; (left = mlpc_cursor_left(&file)) > 0;) {
        char block[BLOCK_BYTES];
        char *input = (char *)mlpc_cursor_here(&file);
        char *output = block;
        size_t unread = left;
        size_t room = sizeof block;
        const bool converted =
            iconv(converter, &input, &unread, &output, &room) != (size_t)-1 || errno == E2BIG;
        size_t size = sizeof block - room;
        if (!unify_line_ends(&ends, block, &size) || !converted) {
            return mlpc_fail_at(error, file.name, ends.line,
                                "is neither UTF-8 nor %s text; save the file as UTF-8", encoding);
        }
        MLPC_TRY(mlpc_spool_put(spool, block, size, error));
        mlpc_cursor_advance(&file, left - unread);
    }
    return MLPC_OK;
}

static mlpc_status convert(mlpc_pool *pool, mlpc_cursor file, const mlpc_encoding *encoding,
                           mlpc_mapping *mapping, mlpc_error *error) {
    mlpc_spool spool;
    MLPC_TRY(mlpc_spool_open(pool, &spool, error));
    iconv_t converter = iconv_open("UTF-8", encoding->name);
    MLPC_FAIL_IF((intptr_t)converter == -1, error, MLPC_ERROR_INPUT,
                 "%s: this system cannot convert %s; save the file as UTF-8", file.name,
                 encoding->name);
    mlpc_cursor_advance(&file, encoding->mark_size);
    const mlpc_status status = convert_blocks(converter, encoding->name, file, &spool, error);
    iconv_close(converter);
    MLPC_TRY(status);
    return mlpc_spool_map(pool, &spool, mapping, error);
}

mlpc_status mlpc_source_open(mlpc_pool *pool, const char *path, const mlpc_progress *progress,
                             mlpc_cursor *text, mlpc_error *error) {
    const bool is_standard_input = strcmp(path, "-") == 0;
    const char *name = is_standard_input ? "standard input" : path;
    mlpc_mapping mapping = {0};
    MLPC_TRY(is_standard_input ? map_stream(pool, STDIN_FILENO, name, &mapping, error)
                               : map_path(pool, path, &mapping, error));
    const mlpc_cursor file = mlpc_cursor_start(name, mapping);
    mlpc_encoding encoding;
    MLPC_TRY(mlpc_encoding_detect(file, progress, &encoding, error));
    if (!encoding.is_clean) {
        MLPC_TRY(convert(pool, file, &encoding, &mapping, error));
    }
    *text = mlpc_cursor_start(name, mapping);
    if (text->size > 0 && text->bytes[text->size - 1] == DOS_END_OF_FILE) {
        text->size--;
    }
    mlpc_cursor_accept(text, MLPC_BYTE_ORDER_MARK);
    return MLPC_OK;
}
