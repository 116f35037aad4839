#include "text/tokenizer/unicode.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum {
    REPLACEMENT_CHARACTER = 0xFFFD,
    HANGUL_FINAL_BASE = 0x11A7,
    MAX_UTF8_BYTES = 4,
    MAX_DECOMPOSITION = 4
};

mlpc_span mlpc_span_of_string(const char *string) {
    return (mlpc_span){string, string + strlen(string)};
}

mlpc_span mlpc_span_of_buffer(const mlpc_buffer *buffer) {
    return buffer->data == NULL ? mlpc_span_of_string("")
                                : (mlpc_span){buffer->data, buffer->data + buffer->size};
}

/* These two remove a character from a span that is not empty. */
static int32_t take_first(mlpc_span *span) {
    int32_t code_point;
    const utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)span->begin, span->end - span->begin, &code_point);
    span->begin += size > 0 ? size : 1;
    return size > 0 ? code_point : REPLACEMENT_CHARACTER;
}

static int32_t take_last(mlpc_span *span) {
    mlpc_span last = {span->end - 1, span->end};
    while (last.begin > span->begin && ((uint8_t)*last.begin & 0xC0) == 0x80) {
        last.begin--;
    }
    span->end = last.begin;
    const int32_t code_point = take_first(&last);
    return last.begin == last.end ? code_point : REPLACEMENT_CHARACTER;
}

bool mlpc_span_starts_with(mlpc_span span, mlpc_character_class belongs) {
    return span.begin < span.end && belongs(take_first(&span));
}

bool mlpc_span_ends_with(mlpc_span span, mlpc_character_class belongs) {
    return span.begin < span.end && belongs(take_last(&span));
}

mlpc_span mlpc_span_trim_start(mlpc_span span, mlpc_character_class belongs) {
    while (mlpc_span_starts_with(span, belongs)) {
        take_first(&span);
    }
    return span;
}

mlpc_span mlpc_span_trim_end(mlpc_span span, mlpc_character_class belongs) {
    while (mlpc_span_ends_with(span, belongs)) {
        take_last(&span);
    }
    return span;
}

static bool between(int32_t value, int32_t first, int32_t last) {
    return value >= first && value <= last;
}

bool mlpc_is_python_space(int32_t code_point) {
    return between(code_point, 0x1C, 0x1F) || mlpc_is_white_space(code_point);
}

bool mlpc_is_word_character(int32_t code_point) {
    const utf8proc_category_t category = utf8proc_category(code_point);
    const bool joiner = between(code_point, 0x200C, 0x200D);
    const bool enclosed_letter =
        between(code_point, 0x24B6, 0x24E9) || between(code_point, 0x1F130, 0x1F149) ||
        between(code_point, 0x1F150, 0x1F169) || between(code_point, 0x1F170, 0x1F189);
    /* From Lu to Nl lie the letters, the marks and the digits. */
    return between(category, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || joiner || enclosed_letter;
}

size_t mlpc_span_valid_size(mlpc_span span) {
    return mlpc_utf8_size(span.begin, mlpc_span_size(span));
}

/* NFC is done step by step, because utf8proc_map orders combining marks in quadratic time. */

static void decompose(mlpc_span text, mlpc_buffer *code_points) {
    while (text.begin < text.end) {
        int32_t parts[MAX_DECOMPOSITION];
        const utf8proc_ssize_t count = utf8proc_decompose_char(
            take_first(&text), parts, MAX_DECOMPOSITION, UTF8PROC_DECOMPOSE, NULL);
        if (count < 0 || count > MAX_DECOMPOSITION) {
            code_points->failed = true;
            return;
        }
        mlpc_buffer_append(code_points, parts, (size_t)count * sizeof *parts);
    }
}

typedef struct mark {
    int32_t combining_class;
    int32_t code_point;
    size_t position;
} mark;

static int compare_marks(const void *left_mark, const void *right_mark) {
    const mark *left = left_mark;
    const mark *right = right_mark;
    if (left->combining_class != right->combining_class) {
        return left->combining_class - right->combining_class;
    }
    return (left->position > right->position) - (left->position < right->position);
}

/* Sorts each run of combining marks by class, stably. False if memory is short. */
static bool order_marks(int32_t *code_points, size_t count) {
    MLPC_SCOPED_BUFFER run = {0};
    for (size_t end = 0; end <= count && !run.failed; end++) {
        const int32_t class =
            end < count ? utf8proc_get_property(code_points[end])->combining_class : 0;
        if (class != 0) {
            mlpc_buffer_append(&run, &(mark){class, code_points[end], end}, sizeof(mark));
        } else if (run.size > 0) {
            mark *marks = (mark *)run.data;
            const size_t length = run.size / sizeof *marks;
            qsort(marks, length, sizeof *marks, compare_marks);
            for (size_t index = 0; index < length; index++) {
                code_points[end - length + index] = marks[index].code_point;
            }
            mlpc_buffer_truncate(&run, 0);
        }
    }
    return !run.failed;
}

static void compose(int32_t *code_points, size_t count, mlpc_buffer *output) {
    for (size_t begin = 0, end = 1; begin < count; begin = end++) {
        /* utf8proc 2.8 swallows this character after a syllable, so it starts a run of its own. */
        while (end < count && code_points[end] != HANGUL_FINAL_BASE) {
            end++;
        }
        int32_t *run = code_points + begin;
        const utf8proc_ssize_t length = utf8proc_normalize_utf32(
            run, (utf8proc_ssize_t)(end - begin), UTF8PROC_COMPOSE | UTF8PROC_STABLE);
        for (utf8proc_ssize_t index = 0; index < length; index++) {
            uint8_t bytes[MAX_UTF8_BYTES];
            mlpc_buffer_append(output, bytes, (size_t)utf8proc_encode_char(run[index], bytes));
        }
    }
}

static bool precedes_combining_marks(int32_t code_point) {
    return code_point < 0x300;
}

void mlpc_append_nfc(mlpc_buffer *output, mlpc_span text) {
    if (mlpc_span_trim_start(text, precedes_combining_marks).begin == text.end) {
        mlpc_buffer_append(output, text.begin, mlpc_span_size(text));
        return;
    }
    MLPC_SCOPED_BUFFER decomposed = {0};
    decompose(text, &decomposed);
    int32_t *code_points = (int32_t *)decomposed.data;
    const size_t count = decomposed.size / sizeof *code_points;
    if (!decomposed.failed && order_marks(code_points, count)) {
        compose(code_points, count, output);
    } else {
        output->failed = true;
    }
}
