/* Python's two ways to fill in a string, with the width, the precision and the types s, r, d and
 * f. The others are refused. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "text/jinja/print.h"

enum { MAX_DECIMALS = 100 };

typedef struct field {
    char alignment; /* '<', '>', or '0' for zeros after the sign; NUL for the usual one */
    size_t width;
    bool has_precision;
    size_t precision;
    char type; /* NUL for none */
} field;

typedef struct reader {
    jinja_text pattern;
    size_t offset;
} reader;

static char peek(const reader *in) {
    return (char)(in->offset < in->pattern.size ? in->pattern.bytes[in->offset] : '\0');
}

static bool take(reader *in, char wanted) {
    const bool is_there = peek(in) == wanted;
    in->offset += is_there;
    return is_there;
}

static size_t take_number(reader *in) {
    size_t number = 0;
    while (isdigit((unsigned char)peek(in)) && number < INT32_MAX) {
        number = 10 * number + (size_t)(in->pattern.bytes[in->offset++] - '0');
    }
    return number;
}

static void take_sizes_and_type(reader *in, field *spec) {
    spec->width = take_number(in);
    spec->has_precision = take(in, '.');
    spec->precision = take_number(in);
    if (peek(in) != '\0' && strchr("srdif", peek(in)) != NULL) {
        spec->type = in->pattern.bytes[in->offset++];
    }
}

/* Copies the pattern up to the next of `marks`. False if there is none. */
static bool copy_until(jinja_run *run, reader *in, const char *marks, jinja_text *out) {
    const size_t first = in->offset;
    while (in->offset < in->pattern.size && (peek(in) == '\0' || strchr(marks, peek(in)) == NULL)) {
        in->offset++;
    }
    mlpc_jinja_spend_on_bytes(run, in->offset - first);
    mlpc_jinja_append(run, out, mlpc_jinja_part(in->pattern, first, in->offset));
    return in->offset < in->pattern.size;
}

static _Noreturn void refuse(jinja_run *run, const reader *in) {
    JINJA_UNSUPPORTED(run, "the format \"%s\"", mlpc_jinja_quote(run, in->pattern));
}

static jinja_text convert(jinja_run *run, const field *spec, jinja_value value) {
    if (spec->type == '\0' || spec->type == 's' || spec->type == 'r') {
        const jinja_text text =
            spec->type == 'r' ? mlpc_jinja_repr(run, value) : mlpc_jinja_str(run, value);
        return spec->has_precision
                   ? mlpc_jinja_part(text, 0, mlpc_jinja_offset_of(run, text, spec->precision))
                   : text;
    }
    if (!mlpc_jinja_is_number(value)) {
        mlpc_jinja_reject(run, "a number's format", value);
    }
    if (spec->type == 'f' ? spec->precision > MAX_DECIMALS : spec->has_precision) {
        JINJA_UNSUPPORTED(run, "a precision of %zu in a format", spec->precision);
    }
    if (spec->type != 'f' && mlpc_jinja_is_integer(value)) {
        return mlpc_jinja_repr(run, mlpc_jinja_integer(value.integer));
    }
    char digits[320 + MAX_DECIMALS];
    const int decimals = spec->type != 'f' ? 0 : spec->has_precision ? (int)spec->precision : 6;
    snprintf(digits, sizeof digits, "%.*f", decimals,
             spec->type == 'f' ? mlpc_jinja_real(value) : trunc(value.real) + 0.0);
    jinja_text text = mlpc_jinja_literal("");
    mlpc_jinja_append_string(run, &text, digits, MLPC_JINJA_TEMPLATE);
    return text;
}

static void append_field(jinja_run *run, jinja_text *out, const field *spec, jinja_value value) {
    jinja_text text = convert(run, spec, value);
    size_t length = mlpc_jinja_count_characters(run, text);
    if (spec->alignment == '0' && text.size > 0 && text.bytes[0] == '-') {
        mlpc_jinja_append(run, out, mlpc_jinja_part(text, 0, 1));
        text = mlpc_jinja_part(text, 1, text.size);
    }
    mlpc_jinja_append(run, out, spec->alignment == '<' ? text : mlpc_jinja_literal(""));
    for (; length < spec->width; length++) {
        mlpc_jinja_append_string(run, out, spec->alignment == '0' ? "0" : " ", MLPC_JINJA_TEMPLATE);
    }
    mlpc_jinja_append(run, out, spec->alignment == '<' ? mlpc_jinja_literal("") : text);
}

/* Reads a name up to one of `ends`, and gives its value. */
static jinja_value take_named(jinja_run *run, reader *in, const char *ends,
                              const jinja_dict *keywords) {
    jinja_text name = mlpc_jinja_literal("");
    copy_until(run, in, ends, &name);
    const jinja_value *found = mlpc_jinja_look_up(run, keywords, mlpc_jinja_string(name));
    if (found == NULL) {
        refuse(run, in);
    }
    return *found;
}

static jinja_value value_at(jinja_run *run, jinja_list values, size_t index) {
    if (index >= values.count) {
        JINJA_MISTAKE(run, "a format has too few values");
    }
    return values.items[index];
}

jinja_text mlpc_jinja_percent(jinja_run *run, jinja_text pattern, jinja_value values) {
    const jinja_list list = values.kind == JINJA_TUPLE ? *values.list : (jinja_list){&values, 1, 0};
    reader in = {pattern, 0};
    jinja_text out = mlpc_jinja_literal("");
    size_t used = 0;
    while (copy_until(run, &in, "%", &out)) {
        in.offset++;
        if (take(&in, '%')) {
            mlpc_jinja_append(run, &out, mlpc_jinja_part(pattern, in.offset - 1, in.offset));
            continue;
        }
        const bool is_named = values.kind == JINJA_DICT && take(&in, '(');
        const jinja_value value =
            is_named ? take_named(run, &in, ")", values.dict) : value_at(run, list, used++);
        in.offset += is_named && peek(&in) == ')';
        field spec = {.alignment = (char)(take(&in, '-') ? '<' : take(&in, '0') ? '0' : '>')};
        take_sizes_and_type(&in, &spec);
        if (spec.type == '\0' || (spec.alignment == '0' && strchr("sr", spec.type) != NULL)) {
            refuse(run, &in);
        }
        append_field(run, &out, &spec, value);
    }
    if (used < list.count && values.kind != JINJA_DICT && values.kind != JINJA_LIST) {
        JINJA_MISTAKE(run, "a format has too many values");
    }
    return out;
}

static bool suits(const field *spec, jinja_value value) {
    if (value.kind != JINJA_INTEGER && value.kind != JINJA_FLOAT) {
        return value.kind == JINJA_STRING && (spec->type == '\0' || spec->type == 's');
    }
    const bool is_usual = spec->type == '\0' || (spec->type == 'd' && value.kind == JINJA_INTEGER);
    return spec->type == 'f' || (is_usual && !spec->has_precision);
}

static field take_specification(jinja_run *run, reader *in, jinja_value value) {
    field spec = {0};
    if (take(in, ':')) {
        const bool is_number = value.kind == JINJA_INTEGER || value.kind == JINJA_FLOAT;
        spec.alignment = (char)(take(in, '<')   ? '<'
                                : take(in, '>') ? '>'
                                : !is_number    ? '<'
                                : take(in, '0') ? '0'
                                                : '>');
        const bool has_fill = peek(in) == '0';
        take_sizes_and_type(in, &spec);
        if (has_fill || !suits(&spec, value)) {
            refuse(run, in);
        }
    }
    if (!take(in, '}')) {
        refuse(run, in);
    }
    return spec;
}

jinja_text mlpc_jinja_format(jinja_run *run, jinja_text pattern, jinja_list values,
                             const jinja_dict *keywords) {
    reader in = {pattern, 0};
    jinja_text out = mlpc_jinja_literal("");
    size_t used = 0;
    while (copy_until(run, &in, "{}", &out)) {
        const char brace = pattern.bytes[in.offset++];
        if (take(&in, brace)) {
            mlpc_jinja_append(run, &out, mlpc_jinja_part(pattern, in.offset - 1, in.offset));
            continue;
        }
        if (brace == '}') {
            JINJA_MISTAKE(run, "a format has a single }");
        }
        const jinja_value value =
            peek(&in) == '}' || peek(&in) == ':' ? value_at(run, values, used++)
            : isdigit((unsigned char)peek(&in))  ? value_at(run, values, take_number(&in))
                                                 : take_named(run, &in, ":}", keywords);
        const field spec = take_specification(run, &in, value);
        append_field(run, &out, &spec, value);
    }
    return out;
}
