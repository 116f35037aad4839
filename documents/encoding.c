#include "documents/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "base/unicode.h"
#include "documents/spool.h"

enum { BLOCK_BYTES = 1 << 14, TAR_MARK_OFFSET = 257 };

typedef struct signature {
    const char *bytes;
    size_t size;
    const char *meaning;
} signature;

#define SIGNATURE(literal, meaning)                                                                \
    { literal, sizeof(literal) - 1, meaning }

static const signature containers[] = {
    SIGNATURE("PK\3\4", "an Excel workbook or another zip archive; save it as CSV, or unpack it"),
    SIGNATURE("\xD0\xCF\x11\xE0", "an Excel or Word file; save it as CSV or plain text"),
    SIGNATURE("\x1F\x8B", "compressed with gzip; unpack it first"),
    SIGNATURE("\x28\xB5\x2F\xFD", "compressed with zstd; unpack it first"),
    SIGNATURE("\3757zXZ", "compressed with xz; unpack it first"),
    SIGNATURE("BZh91AY&SY", "compressed with bzip2; unpack it first"),
    SIGNATURE("PAR1\x15", "a Parquet file; export it as JSON Lines or CSV"),
    SIGNATURE("ARROW1\0", "an Arrow file; export it as Parquet or JSON Lines"),
    SIGNATURE("%PDF-", "a PDF file; save its text as plain text"),
    SIGNATURE("{\\rtf1", "an RTF file; save it as plain text"),
    SIGNATURE("version https://git-lfs", "a Git LFS pointer; fetch the data with git lfs pull"),
};

/* UTF-32LE's mark begins with UTF-16LE's, so it comes first. */
static const signature marks[] = {
    SIGNATURE("\xFF\xFE\0\0", "UTF-32LE"),    SIGNATURE("\0\0\xFE\xFF", "UTF-32BE"),
    SIGNATURE("\xFF\xFE", "UTF-16LE"),        SIGNATURE("\xFE\xFF", "UTF-16BE"),
    SIGNATURE(MLPC_BYTE_ORDER_MARK, "UTF-8"),
};

static const signature *find_signature(const mlpc_cursor *file, const signature *signatures,
                                       size_t count) {
    for (const signature *entry = signatures; entry < signatures + count; entry++) {
        if (file->size >= entry->size && memcmp(file->bytes, entry->bytes, entry->size) == 0) {
            return entry;
        }
    }
    return NULL;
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

/* A log's writer may be killed within a character. The size of such a stump, if the cursor is at
 * one that ends a line of JSON; else 0. */
static size_t stump_size(const mlpc_cursor *file) {
    const char *here = mlpc_cursor_here(file);
    const char *line = memrchr(file->bytes, '\n', file->offset);
    line = line != NULL ? line + 1 : file->bytes;
    const size_t left = mlpc_cursor_left(file);
    size_t size = 1;
    while (size < left && size < 3 && (here[size] & 0xC0) == 0x80) {
        size++;
    }
    const bool ends_line = size == left || here[size] == '\n';
    return ends_line && here - line > 2 && memcmp(line, "{\"", 2) == 0 ? size : 0;
}

typedef struct decoder {
    iconv_t converter;
    const char *encoding;
    const char *remedy;
    bool differs; /* the text is not the file's own bytes */
} decoder;

/* Without a spool, it stops once the text differs. */
static mlpc_status decode(decoder *self, mlpc_cursor file, mlpc_spool *spool, mlpc_error *error) {
    line_ends ends = {.line = 1};
    iconv(self->converter, NULL, NULL, NULL, NULL);
    for (size_t left = 1; left > 0 && (spool != NULL || !self->differs);) {
        char block[BLOCK_BYTES];
        const char *bytes = mlpc_cursor_here(&file);
        char *input = (char *)bytes;
        char *output = block;
        size_t unread = left = mlpc_cursor_left(&file);
        size_t room = sizeof block;
        /* The last round takes the letter that a converter held back for a possible accent. */
        const bool is_stuck = iconv(self->converter, left > 0 ? &input : NULL, &unread, &output,
                                    &room) == (size_t)-1 &&
                              errno != E2BIG;
        /* iconv lets values past U+10FFFF through. */
        size_t size = mlpc_utf8_size(block, sizeof block - room);
        const bool is_valid = size == sizeof block - room;
        if (!unify_line_ends(&ends, block, &size)) {
            return mlpc_fail_at(error, file.name, ends.line,
                                "has a NUL byte, so the file is binary, damaged or not %s; %s",
                                self->encoding, self->remedy);
        }
        self->differs |= is_stuck || size != left - unread || memcmp(block, bytes, size) != 0;
        mlpc_cursor_advance(&file, left - unread);
        const size_t stump = is_stuck && unread > 0 ? stump_size(&file) : 0;
        if (!is_valid || (is_stuck && stump == 0)) {
            return mlpc_fail_at(error, file.name, ends.line, "is not %s text; %s", self->encoding,
                                self->remedy);
        }
        mlpc_cursor_advance(&file, stump);
        MLPC_TRY(spool != NULL ? mlpc_spool_put(spool, block, size, error) : MLPC_OK);
    }
    return MLPC_OK;
}

static mlpc_status decode_file(mlpc_pool *pool, decoder *self, mlpc_cursor file, mlpc_mapping *text,
                               mlpc_error *error) {
    MLPC_TRY(decode(self, file, NULL, error));
    if (!self->differs) {
        return MLPC_OK;
    }
    mlpc_spool spool;
    MLPC_TRY(mlpc_spool_open(pool, &spool, error));
    MLPC_TRY(decode(self, file, &spool, error));
    return mlpc_spool_map(pool, &spool, text, error);
}

static mlpc_status open_converter(const char *encoding, iconv_t *converter, mlpc_error *error) {
    *converter = iconv_open("UTF-8", encoding);
    const bool failed = (intptr_t)*converter == -1;
    MLPC_FAIL_IF(
        failed && errno == EINVAL, error, MLPC_ERROR_USAGE,
        "--encoding %s: this system knows no such encoding; give one that `iconv -l` lists, "
        "such as windows-1252",
        encoding);
    return failed ? mlpc_fail_errno(error, encoding, "be converted") : MLPC_OK;
}

mlpc_status mlpc_encoding_check(const char *encoding, mlpc_error *error) {
    if (encoding != NULL) {
        iconv_t converter;
        MLPC_TRY(open_converter(encoding, &converter, error));
        iconv_close(converter);
    }
    return MLPC_OK;
}

mlpc_status mlpc_text_decode(mlpc_pool *pool, const char *name, const char *encoding,
                             const char *remedy, mlpc_mapping *text, mlpc_error *error) {
    const mlpc_cursor file = mlpc_cursor_start(name, *text);
    const signature *container = find_signature(&file, containers, MLPC_COUNT(containers));
    MLPC_FAIL_IF(container != NULL, error, MLPC_ERROR_INPUT, "%s: is %s", name, container->meaning);
    const bool is_tar = file.size > TAR_MARK_OFFSET + sizeof "ustar" &&
                        memcmp(file.bytes + TAR_MARK_OFFSET - 1, "\0ustar", sizeof "ustar") == 0;
    MLPC_FAIL_IF(is_tar, error, MLPC_ERROR_INPUT,
                 "%s: is a tar archive; unpack it, and give the files that it holds", name);
    decoder self = {.encoding = encoding != NULL ? encoding : "UTF-8", .remedy = remedy};
    const signature *mark = find_signature(&file, marks, MLPC_COUNT(marks));
    if (mark != NULL) {
        self.encoding = mark->meaning;
        self.remedy = "the file's byte-order mark names that encoding, and outranks --encoding, so "
                      "mend the line";
    }
    MLPC_TRY(open_converter(self.encoding, &self.converter, error));
    const mlpc_status status = decode_file(pool, &self, file, text, error);
    iconv_close(self.converter);
    return status;
}
