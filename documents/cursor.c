#include "documents/cursor.h"

#include <string.h>
#include <utf8proc.h>

#include "base/unicode.h"

#include "base/size.h"

/* How often pages are given back and progress is told. Smaller files are read in silence. */
#define STRIDE_BYTES ((size_t)4 << 20)

mlpc_cursor mlpc_cursor_start(const char *name, mlpc_mapping mapping) {
    const char *bytes = mapping.bytes == NULL ? "" : (const char *)mapping.bytes;
    return (mlpc_cursor){.name = name, .bytes = bytes, .size = mapping.size, .line = 1};
}

void mlpc_cursor_advance(mlpc_cursor *cursor, size_t size) {
    const char *next = mlpc_cursor_here(cursor);
    const char *end = next + size;
    while ((next = memchr(next, '\n', (size_t)(end - next))) != NULL) {
        cursor->line++;
        next++;
    }
    cursor->offset += size;
    const size_t behind = cursor->offset - cursor->evicted;
    const bool finishing = cursor->offset == cursor->size && cursor->evicted > 0 && behind > 0;
    if (behind >= STRIDE_BYTES || finishing) {
        mlpc_mapping_evict(cursor->bytes + cursor->evicted, behind);
        cursor->evicted = cursor->offset;
        mlpc_progress_update(cursor->progress, "Reading documents", "bytes", cursor->offset,
                             cursor->size);
    }
}

bool mlpc_cursor_accept(mlpc_cursor *cursor, const char *prefix) {
    const size_t size = strlen(prefix);
    if (size > mlpc_cursor_left(cursor) || memcmp(mlpc_cursor_here(cursor), prefix, size) != 0) {
        return false;
    }
    mlpc_cursor_advance(cursor, size);
    return true;
}

bool mlpc_cursor_take_line(mlpc_cursor *cursor, mlpc_text *line) {
    /* Files that were joined with cat have a mark where each began. */
    mlpc_cursor_accept(cursor, MLPC_BYTE_ORDER_MARK);
    const size_t left = mlpc_cursor_left(cursor);
    const char *start = mlpc_cursor_here(cursor);
    const char *end = memchr(start, '\n', left);
    *line = (mlpc_text){start, end == NULL ? left : (size_t)(end - start)};
    mlpc_cursor_advance(cursor, mlpc_min(line->size + 1, left));
    return left > 0;
}

/* The size of the white-space character that begins `bytes`, or 0. */
static size_t space_size(const char *bytes, size_t size) {
    int32_t code;
    const utf8proc_ssize_t length =
        utf8proc_iterate((const uint8_t *)bytes, (utf8proc_ssize_t)size, &code);
    return length > 0 && mlpc_is_white_space(code) ? (size_t)length : 0;
}

mlpc_text mlpc_text_trim(mlpc_text text) {
    for (size_t size; (size = space_size(text.bytes, text.size)) > 0;) {
        text = (mlpc_text){text.bytes + size, text.size - size};
    }
    while (text.size > 0) {
        size_t last = text.size - 1;
        while (last > 0 && (text.bytes[last] & 0xC0) == 0x80) {
            last--;
        }
        if (space_size(text.bytes + last, text.size - last) == 0) {
            break;
        }
        text.size = last;
    }
    return text;
}

bool mlpc_text_is_blank(mlpc_text text) {
    return mlpc_text_trim(text).size == 0;
}

size_t mlpc_text_count_words(mlpc_text text) {
    size_t words = 1;
    for (size_t index = 0; index < text.size; index++) {
        words += text.bytes[index] == ' ';
    }
    return words;
}
