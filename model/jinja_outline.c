/* Nothing is evaluated. A tag's code is copied token by token, and an output tag is cut at each
 * plus sign. That misreads an expression with brackets or a conditional around the sign, but then
 * leaves a fragment that is no variable, so the outline equals that of no plain sum. */
#include "model/jinja_outline.h"

#include <ctype.h>
#include <string.h>

#define QUOTE "\002"
#define LOOP_VARIABLE "\003"

typedef struct lexer {
    const char *source; /* ends with a NUL, and holds no other */
    const char *end;
    const char *next;
    mlpc_span loop_variable;
    mlpc_buffer code; /* the tokens of the current statement or term, each followed by a space */
    mlpc_buffer *outline;
} lexer;

static void append(mlpc_buffer *buffer, mlpc_span text) {
    mlpc_buffer_append(buffer, text.begin, mlpc_span_size(text));
}

static void append_string(mlpc_buffer *buffer, const char *text) {
    append(buffer, mlpc_span_of_string(text));
}

static bool equal(mlpc_span left, mlpc_span right) {
    return mlpc_span_size(left) == mlpc_span_size(right) &&
           memcmp(left.begin, right.begin, mlpc_span_size(left)) == 0;
}

static bool accept(lexer *lex, const char *text) {
    const bool found = strncmp(lex->next, text, strlen(text)) == 0;
    lex->next += found ? strlen(text) : 0;
    return found;
}

static void skip_space(lexer *lex) {
    lex->next = mlpc_span_trim_start((mlpc_span){lex->next, lex->end}, mlpc_is_python_space).begin;
}

/* Code */

static bool read_string(lexer *lex) {
    static const char escapes[] = "nrt\\'\"";
    static const char meanings[] = "\n\r\t\\'\"";
    const char quote = *lex->next++;
    append_string(&lex->code, QUOTE);
    for (; *lex->next != quote; lex->next++) {
        const char *character = lex->next;
        if (*character == '\\') {
            const char *escape = strchr(escapes, *++lex->next);
            character = escape == NULL ? "" : meanings + (escape - escapes);
        }
        if (*character == '\0') {
            return false;
        }
        mlpc_buffer_append(&lex->code, character, 1);
    }
    lex->next++;
    append_string(&lex->code, QUOTE);
    return true;
}

static mlpc_span take_word(lexer *lex) {
    const char *begin = lex->next;
    while (isalnum((unsigned char)*lex->next) || *lex->next == '_') {
        lex->next++;
    }
    return (mlpc_span){begin, lex->next};
}

static void read_word(lexer *lex) {
    const mlpc_span word = take_word(lex);
    if (equal(mlpc_span_of_buffer(&lex->code), mlpc_span_of_string("for "))) {
        lex->loop_variable = word;
    }
    append(&lex->code, equal(word, lex->loop_variable) ? mlpc_span_of_string(LOOP_VARIABLE) : word);
}

static bool read_token(lexer *lex) {
    const char *begin = lex->next;
    if (*begin == '\'' || *begin == '"') {
        if (!read_string(lex)) {
            return false;
        }
    } else if (isalnum((unsigned char)*begin) || *begin == '_') {
        read_word(lex);
    } else if (*begin == '.' && isalpha((unsigned char)begin[1])) {
        lex->next++;
        append_string(&lex->code, "[ " QUOTE);
        append(&lex->code, take_word(lex));
        append_string(&lex->code, QUOTE " ]");
    } else if (ispunct((unsigned char)*begin)) {
        lex->next += begin[1] == '=' ? 2 : 1;
        append(&lex->code, (mlpc_span){begin, lex->next});
    } else {
        return false;
    }
    append_string(&lex->code, " ");
    return true;
}

static void emit_code(lexer *lex, const char *kind) {
    append_string(lex->outline, MLPC_JINJA_CODE);
    append_string(lex->outline, kind);
    append(lex->outline, mlpc_span_of_buffer(&lex->code));
    append_string(lex->outline, MLPC_JINJA_CODE);
    mlpc_buffer_truncate(&lex->code, 0);
}

/* A term that is one string is constant output. */
static void emit_term(lexer *lex) {
    const mlpc_span code = mlpc_span_of_buffer(&lex->code);
    const char *closing = *code.begin == *QUOTE ? strchr(code.begin + 1, *QUOTE) : NULL;
    if (closing != NULL && strcmp(closing, QUOTE " ") == 0) {
        append(lex->outline, (mlpc_span){code.begin + 1, closing});
        mlpc_buffer_truncate(&lex->code, 0);
    } else {
        emit_code(lex, "{");
    }
}

/* Tags */

/* Takes the end of a tag, if it is next, and the white space that goes with it. */
static bool accept_closing(lexer *lex, const char *closing) {
    const char *start = lex->next;
    const bool block = *closing != '}';
    const bool strips = accept(lex, "-");
    const bool keeps = !strips && block && accept(lex, "+");
    if (!accept(lex, closing)) {
        lex->next = start;
        return false;
    }
    if (strips) {
        skip_space(lex);
    } else if (block && !keeps) {
        accept(lex, "\n");
    }
    return true;
}

static bool read_comment(lexer *lex) {
    for (; lex->next < lex->end; lex->next++) {
        if (accept_closing(lex, "#}")) {
            return true;
        }
    }
    return false;
}

static bool read_statement(lexer *lex) {
    for (skip_space(lex); !accept_closing(lex, "%}"); skip_space(lex)) {
        if (!read_token(lex)) {
            return false;
        }
    }
    emit_code(lex, "%");
    return true;
}

static bool read_output(lexer *lex) {
    for (skip_space(lex); !accept_closing(lex, "}}"); skip_space(lex)) {
        if (accept(lex, "+") || accept(lex, "~")) {
            emit_term(lex);
        } else if (!read_token(lex)) {
            return false;
        }
    }
    emit_term(lex);
    return true;
}

static bool is_indentation(int32_t code_point) {
    return code_point != '\n' && mlpc_is_python_space(code_point);
}

/* What remains of plain text, given the tag that begins at its end. */
static mlpc_span strip_before_tag(const lexer *lex, mlpc_span text) {
    const char *tag = text.end;
    if (tag[2] == '-') {
        return mlpc_span_trim_end(text, mlpc_is_python_space);
    }
    const mlpc_span stripped = mlpc_span_trim_end(text, is_indentation);
    const bool starts_line = stripped.end == lex->source || stripped.end[-1] == '\n';
    return tag[1] != '{' && tag[2] != '+' && starts_line ? stripped : text;
}

static const char *find_tag(const lexer *lex) {
    const char *brace = strchr(lex->next, '{');
    while (brace != NULL && brace[1] != '{' && brace[1] != '%' && brace[1] != '#') {
        brace = strchr(brace + 1, '{');
    }
    return brace;
}

static bool read_template(lexer *lex) {
    for (const char *tag = find_tag(lex); tag != NULL; tag = find_tag(lex)) {
        append(lex->outline, strip_before_tag(lex, (mlpc_span){lex->next, tag}));
        lex->next = tag + (tag[2] == '-' || tag[2] == '+' ? 3 : 2);
        const bool read = tag[1] == '#'   ? read_comment(lex)
                          : tag[1] == '%' ? read_statement(lex)
                                          : read_output(lex);
        if (!read) {
            return false;
        }
    }
    append(lex->outline, (mlpc_span){lex->next, lex->end});
    return true;
}

/* Jinja reads every line ending as "\n", and drops the last. False if a byte is one of our marks.
 */
static bool unify_line_endings(mlpc_span source, mlpc_buffer *unified) {
    for (const char *byte = source.begin; byte < source.end; byte++) {
        if (*byte == '\0' || strchr(MLPC_JINJA_CODE QUOTE LOOP_VARIABLE, *byte) != NULL) {
            return false;
        }
        if (*byte != '\n' || byte == source.begin || byte[-1] != '\r') {
            mlpc_buffer_append(unified, *byte == '\r' ? "\n" : byte, 1);
        }
    }
    if (unified->size > 0 && unified->data[unified->size - 1] == '\n') {
        mlpc_buffer_truncate(unified, unified->size - 1);
    }
    return true;
}

bool mlpc_jinja_outline(mlpc_span source, mlpc_buffer *outline) {
    mlpc_buffer unified = {0};
    const bool clean = unify_line_endings(source, &unified);
    const mlpc_span text = mlpc_span_of_buffer(&unified);
    lexer lex = {.source = text.begin,
                 .end = text.end,
                 .next = text.begin,
                 .loop_variable = mlpc_span_of_string(""),
                 .outline = outline};
    const bool understood = clean && read_template(&lex);
    outline->failed = outline->failed || unified.failed || lex.code.failed;
    mlpc_buffer_free(&lex.code);
    mlpc_buffer_free(&unified);
    return understood;
}
