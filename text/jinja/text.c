#include "text/jinja/text.h"

#include <utf8proc.h>

#include "base/size.h"
#include "text/tokenizer/unicode.h"

/* A string that ends where the used part does can grow in place, unseen by those that share it. */
typedef struct jinja_room {
    char *bytes;
    mlpc_jinja_source *sources;
    size_t used;
    size_t capacity;
} room;

jinja_text mlpc_jinja_text_from(jinja_run *run, const char *bytes, size_t size,
                                mlpc_jinja_source source) {
    mlpc_jinja_source *sources =
        source != MLPC_JINJA_TEMPLATE ? JINJA_NEW(run, mlpc_jinja_source, size) : NULL;
    for (size_t offset = 0; sources != NULL && offset < size; offset++) {
        sources[offset] = source;
    }
    return (jinja_text){size > 0 ? bytes : "", size, sources, NULL};
}

static void put(room *place, jinja_text text) {
    memcpy(place->bytes + place->used, text.bytes, text.size);
    if (text.sources != NULL) {
        memcpy(place->sources + place->used, text.sources, text.size * sizeof *text.sources);
    }
    place->used += text.size;
}

/* Returns the sources of the new bytes. */
static mlpc_jinja_source *extend(jinja_run *run, jinja_text *text, jinja_text tail) {
    const size_t size = text->size + tail.size;
    if (size > run->limits.output) {
        mlpc_jinja_fail(run, MLPC_JINJA_LIMIT, "it writes more than %s",
                        mlpc_size_format(run->limits.output).text);
    }
    room *place = text->room;
    if (place == NULL || text->bytes + text->size != place->bytes + place->used ||
        tail.size > place->capacity - place->used) {
        const size_t capacity = size + size / 2 + 24;
        place = JINJA_NEW(run, room, 1);
        *place = (room){JINJA_NEW(run, char, capacity), JINJA_NEW(run, mlpc_jinja_source, capacity),
                        0, capacity};
        put(place, *text);
        *text = (jinja_text){place->bytes, text->size, place->sources, place};
    }
    mlpc_jinja_spend_on_bytes(run, tail.size);
    put(place, tail);
    text->size = size;
    return place->sources + place->used - tail.size;
}

void mlpc_jinja_append(jinja_run *run, jinja_text *text, jinja_text tail) {
    if (text->size == 0) {
        *text = tail;
    } else if (tail.size > 0) {
        extend(run, text, tail);
    }
}

static void append_copy(jinja_run *run, jinja_text *text, jinja_text tail,
                        mlpc_jinja_source source) {
    mlpc_jinja_source *sources = extend(run, text, tail);
    for (size_t offset = 0; offset < tail.size; offset++) {
        sources[offset] = source;
    }
}

void mlpc_jinja_append_string(jinja_run *run, jinja_text *text, const char *string,
                              mlpc_jinja_source source) {
    append_copy(run, text, mlpc_jinja_literal(string), source);
}

void mlpc_jinja_append_character(jinja_run *run, jinja_text *text, int32_t code_point,
                                 mlpc_jinja_source source) {
    uint8_t bytes[4];
    const size_t size = (size_t)utf8proc_encode_char(code_point, bytes);
    append_copy(run, text, (jinja_text){.bytes = (char *)bytes, .size = size}, source);
}

static bool continues(char byte) {
    return ((uint8_t)byte & 0xC0) == 0x80;
}

int32_t mlpc_jinja_next(jinja_text text, size_t *offset) {
    int32_t code_point;
    const utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)text.bytes + *offset,
                         (utf8proc_ssize_t)(text.size - *offset), &code_point);
    *offset += size > 0 ? (size_t)size : 1;
    return size > 0 ? code_point : 0xFFFD;
}

int32_t mlpc_jinja_previous(jinja_text text, size_t *offset) {
    do {
        --*offset;
    } while (*offset > 0 && continues(text.bytes[*offset]));
    return mlpc_jinja_next(text, &(size_t){*offset});
}

size_t mlpc_jinja_count_characters(jinja_run *run, jinja_text text) {
    mlpc_jinja_spend_on_bytes(run, text.size);
    size_t count = 0;
    for (size_t offset = 0; offset < text.size; offset++) {
        count += !continues(text.bytes[offset]);
    }
    return count;
}

size_t mlpc_jinja_offset_of(jinja_run *run, jinja_text text, size_t index) {
    size_t offset = 0;
    for (; offset < text.size && (continues(text.bytes[offset]) || index > 0); offset++) {
        index -= !continues(text.bytes[offset]);
    }
    mlpc_jinja_spend_on_bytes(run, offset);
    return offset;
}

size_t mlpc_jinja_find(jinja_run *run, jinja_text text, jinja_text part, size_t from) {
    const char *found = memmem(text.bytes + from, text.size - from, part.bytes, part.size);
    mlpc_jinja_spend_on_bytes(
        run, (found != NULL ? (size_t)(found - text.bytes) + part.size : text.size) - from);
    return found != NULL ? (size_t)(found - text.bytes) : JINJA_NOT_FOUND;
}

size_t mlpc_jinja_find_last(jinja_run *run, jinja_text text, jinja_text part) {
    for (size_t end = text.size + 1; end-- > part.size;) {
        mlpc_jinja_spend_on_bytes(run, part.size);
        if (mlpc_jinja_same_text(mlpc_jinja_part(text, end - part.size, end), part)) {
            return end - part.size;
        }
    }
    return JINJA_NOT_FOUND;
}

static bool is_stripped(jinja_run *run, jinja_text character, const jinja_text *characters) {
    mlpc_jinja_spend(run, 1);
    return characters != NULL ? mlpc_jinja_find(run, *characters, character, 0) != JINJA_NOT_FOUND
                              : mlpc_is_python_space(mlpc_jinja_next(character, &(size_t){0}));
}

jinja_text mlpc_jinja_strip(jinja_run *run, jinja_text text, const jinja_text *characters,
                            int ends) {
    while ((ends & JINJA_START) && text.size > 0) {
        size_t cut = 0;
        mlpc_jinja_next(text, &cut);
        if (!is_stripped(run, mlpc_jinja_part(text, 0, cut), characters)) {
            break;
        }
        text = mlpc_jinja_part(text, cut, text.size);
    }
    while ((ends & JINJA_END) && text.size > 0) {
        size_t cut = text.size;
        mlpc_jinja_previous(text, &cut);
        if (!is_stripped(run, mlpc_jinja_part(text, cut, text.size), characters)) {
            break;
        }
        text = mlpc_jinja_part(text, 0, cut);
    }
    return text;
}

jinja_text mlpc_jinja_replace(jinja_run *run, jinja_text text, jinja_text old,
                              jinja_text replacement, int64_t count) {
    jinja_text result = mlpc_jinja_literal("");
    size_t done = 0;
    for (size_t from = 0; count != 0 && from <= text.size; count -= count > 0) {
        const size_t found = mlpc_jinja_find(run, text, old, from);
        if (found == JINJA_NOT_FOUND) {
            break;
        }
        mlpc_jinja_append(run, &result, mlpc_jinja_part(text, done, found));
        mlpc_jinja_append(run, &result, replacement);
        from = done = found + old.size;
        if (old.size == 0) { /* it stands before each character, and at the end */
            mlpc_jinja_next(text, &from);
            from = mlpc_max(from, found + 1);
        }
    }
    mlpc_jinja_append(run, &result, mlpc_jinja_part(text, done, text.size));
    return result;
}

static bool breaks_line(int32_t code_point) {
    return (code_point >= '\n' && code_point <= '\r') ||
           (code_point >= 0x1C && code_point <= 0x1E) || code_point == 0x85 ||
           code_point == 0x2028 || code_point == 0x2029;
}

bool mlpc_jinja_next_line(jinja_text text, size_t *offset, jinja_text *line) {
    const size_t first = *offset;
    size_t end = first;
    while (*offset < text.size && !breaks_line(mlpc_jinja_next(text, offset))) {
        end = *offset;
    }
    *offset += *offset < text.size && memcmp(text.bytes + end, "\r\n", 2) == 0;
    *line = mlpc_jinja_part(text, first, end);
    return first < text.size;
}

const char *mlpc_jinja_quote(jinja_run *run, jinja_text text) {
    jinja_text quoted = mlpc_jinja_literal("");
    for (size_t offset = 0; offset < text.size;) {
        const size_t first = offset;
        const int32_t code_point = mlpc_jinja_next(text, &offset);
        if (mlpc_jinja_source_at(text, first) == MLPC_JINJA_TEMPLATE) {
            const bool is_control = utf8proc_category(code_point) == UTF8PROC_CATEGORY_CC;
            mlpc_jinja_append_character(run, &quoted, is_control ? ' ' : code_point,
                                        MLPC_JINJA_TEMPLATE);
        } else if (first == 0 || mlpc_jinja_source_at(text, first - 1) == MLPC_JINJA_TEMPLATE) {
            mlpc_jinja_append(run, &quoted, mlpc_jinja_literal("\xE2\x80\xA6"));
        }
    }
    return memcpy(JINJA_NEW(run, char, quoted.size + 1), quoted.bytes, quoted.size);
}
