#include "formats/documents/encoding.h"

#include <string.h>
#include <utf8proc.h>

#include "base/size.h"

enum {
    SAMPLE_BYTES = 4096,
    BLOCK_BYTES = 1 << 16,
    /* Western words seldom have this many non-ASCII letters in a row; other scripts always do. */
    FOREIGN_RUN = 3
};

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
    SIGNATURE("\x1F\x8B", "compressed with gzip; unpack it, or pipe it through zcat to -f -"),
    SIGNATURE("\x28\xB5\x2F\xFD", "compressed with zstd; unpack it first"),
    SIGNATURE("\3757zXZ", "compressed with xz; unpack it first"),
    SIGNATURE("BZh91AY&SY", "compressed with bzip2; unpack it first"),
    SIGNATURE("PAR1\x15", "a Parquet file; export it as JSON Lines or CSV"),
    SIGNATURE("ARROW1\0", "an Arrow file; export it as JSON Lines or CSV"),
    SIGNATURE("%PDF-", "a PDF file; save its text as plain text"),
    SIGNATURE("{\\rtf1", "an RTF file; save it as plain text"),
    SIGNATURE("version https://git-lfs", "a Git LFS pointer; fetch the data with git lfs pull"),
};

/* UTF-32LE's mark begins with UTF-16LE's, so it comes first. */
static const signature wide_marks[] = {
    SIGNATURE("\xFF\xFE\0\0", "UTF-32LE"),
    SIGNATURE("\0\0\xFE\xFF", "UTF-32BE"),
    SIGNATURE("\xFF\xFE", "UTF-16LE"),
    SIGNATURE("\xFE\xFF", "UTF-16BE"),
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

/* Whether a sample is UTF-16 whose units have their high byte at `high` (0 or 1). Latin text is
 * mostly ASCII. Other scripts show a line end, and bytes that ASCII with a stray NUL has not. */
static bool is_utf16(const uint8_t *bytes, size_t size, size_t high) {
    size_t ascii = 0;
    size_t line_ends = 0;
    size_t other_line_feeds = 0;
    for (size_t index = 0; index + 1 < size; index += 2) {
        const uint8_t upper = bytes[index + high];
        const uint8_t lower = bytes[index + 1 - high];
        ascii += upper == 0 && lower >= '\t' && lower < 0x7F;
        line_ends += upper == 0 && lower == '\n';
        other_line_feeds += upper == '\n';
    }
    /* A line end of single bytes shows that UTF-16 was appended to other text. */
    const bool has_narrow_line = memmem(bytes, size, "\r\n", 2) != NULL;
    bool is_ascii = true;
    for (size_t index = 0; index < size; index++) {
        is_ascii &= bytes[index] == 0 || (bytes[index] >= '\t' && bytes[index] < 0x7F);
    }
    return (ascii > size / 4 && !has_narrow_line) || (!is_ascii && line_ends > other_line_feeds);
}

static const char *guess_utf16(const mlpc_cursor *file) {
    const uint8_t *bytes = (const uint8_t *)file->bytes;
    const size_t size = mlpc_min(file->size, SAMPLE_BYTES);
    size_t zeros[2] = {0, 0};
    for (size_t index = 0; index < size; index++) {
        zeros[index % 2] += bytes[index] == 0;
    }
    const size_t high = zeros[1] > zeros[0];
    if (file->size % 2 != 0 || !is_utf16(bytes, size, high)) {
        return NULL;
    }
    return high == 1 ? "UTF-16LE" : "UTF-16BE";
}

/* What the bytes above ASCII say about a file. A line number of 0 means none. */
typedef struct byte_census {
    bool has_carriage_return;
    size_t first_invalid_line;
    size_t utf8_line; /* one with more UTF-8 sequences than bytes that fit none */
    size_t high_bytes;
    size_t foreign_bytes; /* high bytes that lie FOREIGN_RUN or more into a run */
    /* Of the current line. */
    size_t line;
    size_t valid;
    size_t invalid;
    size_t run;
    uint8_t last; /* of the run */
} byte_census;

static void end_line(byte_census *census) {
    if (census->utf8_line == 0 && census->valid > census->invalid) {
        census->utf8_line = census->line;
    }
    if (census->first_invalid_line == 0 && census->invalid > 0) {
        census->first_invalid_line = census->line;
    }
    census->line++;
    census->valid = census->invalid = 0;
}

/* Counts the character that begins `bytes`, and returns its size. */
static size_t count_character(byte_census *census, const uint8_t *bytes, size_t size) {
    if (bytes[0] < 0x80) {
        const bool is_return = bytes[0] == '\r';
        census->has_carriage_return |= is_return;
        census->run = census->last = 0;
        if (bytes[0] == '\n' || (is_return && (size == 1 || bytes[1] != '\n'))) {
            end_line(census);
        }
        return 1;
    }
    int32_t code;
    const utf8proc_ssize_t length = utf8proc_iterate(bytes, (utf8proc_ssize_t)size, &code);
    const size_t taken = length > 0 ? (size_t)length : 1;
    /* In Windows-1252, "É" or "ß" before a typographic mark happens to be valid UTF-8. */
    census->valid += length > 0 && bytes[0] != 0xC9 && bytes[0] != 0xDF;
    census->invalid += length <= 0;
    census->high_bytes += taken;
    census->run += bytes[0] != census->last ? taken : 0; /* a row of bullets is no word */
    census->last = bytes[taken - 1];
    census->foreign_bytes += census->run >= FOREIGN_RUN;
    return taken;
}

static mlpc_status take_census(mlpc_cursor file, byte_census *census, mlpc_error *error) {
    *census = (byte_census){.line = 1};
    for (size_t left; (left = mlpc_cursor_left(&file)) > 0;) {
        const uint8_t *bytes = (const uint8_t *)mlpc_cursor_here(&file);
        size_t done = 0;
        while (done < mlpc_min(left, BLOCK_BYTES)) {
            if (bytes[done] == 0) {
                return mlpc_fail_at(error, file.name, census->line,
                                    "has a NUL byte, so the file is binary or damaged; save it as "
                                    "CSV, JSON Lines or plain text in UTF-8");
            }
            done += count_character(census, bytes + done, left - done);
        }
        mlpc_cursor_advance(&file, done);
    }
    end_line(census);
    return MLPC_OK;
}

static mlpc_status detect_narrow(mlpc_cursor file, const mlpc_progress *progress,
                                 mlpc_encoding *encoding, mlpc_error *error) {
    byte_census census;
    MLPC_TRY(take_census(file, &census, error));
    if (census.first_invalid_line == 0) {
        *encoding = (mlpc_encoding){.name = "UTF-8", .is_clean = !census.has_carriage_return};
        return MLPC_OK;
    }
    if (census.utf8_line != 0) {
        return mlpc_fail_at(error, file.name, census.first_invalid_line,
                            "is not valid UTF-8, though line %zu has UTF-8 characters; mend the "
                            "line, or save the whole file as UTF-8",
                            census.utf8_line);
    }
    if (census.foreign_bytes > census.high_bytes / 4) {
        return mlpc_fail_at(error, file.name, census.first_invalid_line,
                            "is neither UTF-8 nor Western European text; save the file as UTF-8");
    }
    mlpc_progress_note(progress, "%s: line %zu is not UTF-8; reading the file as Windows-1252",
                       file.name, census.first_invalid_line);
    *encoding = (mlpc_encoding){.name = "WINDOWS-1252"};
    return MLPC_OK;
}

mlpc_status mlpc_encoding_detect(mlpc_cursor file, const mlpc_progress *progress,
                                 mlpc_encoding *encoding, mlpc_error *error) {
    const signature *container = find_signature(&file, containers, MLPC_COUNT(containers));
    MLPC_FAIL_IF(container != NULL, error, MLPC_ERROR_INPUT, "%s: is %s", file.name,
                 container->meaning);
    const signature *mark = find_signature(&file, wide_marks, MLPC_COUNT(wide_marks));
    if (mark != NULL) {
        *encoding = (mlpc_encoding){.name = mark->meaning, .mark_size = mark->size};
        return MLPC_OK;
    }
    *encoding = (mlpc_encoding){.name = guess_utf16(&file)};
    return encoding->name != NULL ? MLPC_OK : detect_narrow(file, progress, encoding, error);
}
