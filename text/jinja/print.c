#include "text/jinja/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

static void append_own(jinja_run *run, jinja_text *out, const char *string) {
    mlpc_jinja_append_string(run, out, string, MLPC_JINJA_TEMPLATE);
}

/* With the fewest digits that read back as the same number. */
static void append_float(jinja_run *run, jinja_text *out, double number) {
    if (!isfinite(number)) {
        append_own(run, out, isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
        return;
    }
    char digits[48];
    int decimals = -1;
    do {
        mlpc_jinja_spend(run, 16);
        snprintf(digits, sizeof digits, "%.*e", ++decimals, number);
    } while (decimals < 16 && strtod(digits, NULL) != number);
    const int exponent = (int)strtol(strchr(digits, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16) {
        snprintf(digits, sizeof digits, "%.*f", decimals > exponent ? decimals - exponent : 1,
                 number);
    }
    append_own(run, out, digits);
}

static void append_integer(jinja_run *run, jinja_text *out, int64_t integer) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, integer);
    append_own(run, out, digits);
}

/* Strings */

typedef struct escape {
    char text[16]; /* empty if the character stands for itself */
} escape;

static bool is_printable(int32_t code_point) {
    const utf8proc_category_t category = utf8proc_category(code_point);
    return code_point == ' ' ||
           (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/* Some characters have an escape of one letter: `pairs` has each, and then its letter. */
static bool find_short_escape(const char *pairs, int32_t code_point, escape *found) {
    for (; *pairs != '\0'; pairs += 2) {
        if (*pairs == code_point) {
            *found = (escape){{'\\', pairs[1]}};
            return true;
        }
    }
    return false;
}

static escape python_escape(int32_t code_point, char quote) {
    escape found = {""};
    const unsigned number = (unsigned)code_point;
    if (!find_short_escape(quote == '\'' ? "''\\\\\nn\rr\tt" : "\\\\\nn\rr\tt", code_point,
                           &found) &&
        !is_printable(code_point)) {
        snprintf(found.text, sizeof found.text,
                 number < 0x100     ? "\\x%02x"
                 : number < 0x10000 ? "\\u%04x"
                                    : "\\U%08x",
                 number);
    }
    return found;
}

static escape json_escape(int32_t code_point, char is_ascii) {
    escape found = {""};
    const unsigned number = (unsigned)code_point;
    if (is_ascii && number > 0xFFFF) {
        snprintf(found.text, sizeof found.text, "\\u%04x\\u%04x",
                 0xD800 + ((number - 0x10000) >> 10 & 0x3FF), 0xDC00 + (number & 0x3FF));
    } else if (!find_short_escape("\"\"\\\\\nn\rr\tt\bb\ff", code_point, &found) &&
               (number < ' ' || (is_ascii && number > '~'))) {
        snprintf(found.text, sizeof found.text, "\\u%04x", number);
    }
    return found;
}

static escape html_escape(int32_t code_point, char unused) {
    static const struct {
        char character;
        escape entity;
    } entities[] = {
        {'&', {"&amp;"}}, {'<', {"&lt;"}}, {'>', {"&gt;"}}, {'"', {"&#34;"}}, {'\'', {"&#39;"}}};
    (void)unused;
    for (size_t index = 0; index < MLPC_COUNT(entities); index++) {
        if (entities[index].character == code_point) {
            return entities[index].entity;
        }
    }
    return (escape){""};
}

static void append_escaped(jinja_run *run, jinja_text *out, jinja_text text,
                           escape (*escape_of)(int32_t, char), char option) {
    mlpc_jinja_spend(run, text.size / 2);
    size_t done = 0;
    for (size_t offset = 0; offset < text.size;) {
        const size_t place = offset;
        const escape found = escape_of(mlpc_jinja_next(text, &offset), option);
        if (found.text[0] != '\0') {
            mlpc_jinja_append(run, out, mlpc_jinja_part(text, done, place));
            mlpc_jinja_append_string(run, out, found.text, mlpc_jinja_source_at(text, place));
            done = offset;
        }
    }
    mlpc_jinja_append(run, out, mlpc_jinja_part(text, done, text.size));
}

jinja_text mlpc_jinja_escape(jinja_run *run, jinja_value value) {
    if (value.is_markup) {
        return value.text;
    }
    jinja_text out = mlpc_jinja_literal("");
    append_escaped(run, &out, mlpc_jinja_str(run, value), html_escape, 0);
    return out;
}

/* Python's notation */

static void append_repr(jinja_run *run, jinja_text *out, jinja_value value);

static void append_container(jinja_run *run, jinja_text *out, jinja_value value) {
    const bool is_dict = value.kind == JINJA_DICT;
    const bool is_tuple = value.kind == JINJA_TUPLE;
    const jinja_list items = mlpc_jinja_items(run, value);
    mlpc_jinja_enter(run);
    append_own(run, out, is_dict ? "{" : is_tuple ? "(" : "[");
    for (size_t index = 0; index < items.count; index++) {
        append_own(run, out, index > 0 ? ", " : "");
        append_repr(run, out, items.items[index]);
        if (is_dict) {
            append_own(run, out, ": ");
            append_repr(run, out, value.dict->values.items[index]);
        }
    }
    append_own(run, out, is_dict ? "}" : !is_tuple ? "]" : items.count == 1 ? ",)" : ")");
    mlpc_jinja_leave(run);
}

static void append_quoted(jinja_run *run, jinja_text *out, jinja_value string) {
    const jinja_text text = string.text;
    const bool is_double =
        memchr(text.bytes, '\'', text.size) != NULL && memchr(text.bytes, '"', text.size) == NULL;
    const char *quote = is_double ? "\"" : "'";
    append_own(run, out, string.is_markup ? "Markup(" : "");
    append_own(run, out, quote);
    append_escaped(run, out, text, python_escape, *quote);
    append_own(run, out, quote);
    append_own(run, out, string.is_markup ? ")" : "");
}

static void append_repr(jinja_run *run, jinja_text *out, jinja_value value) {
    switch (value.kind) {
    case JINJA_UNDEFINED:
        append_own(run, out, "Undefined");
        break;
    case JINJA_NONE:
        append_own(run, out, "None");
        break;
    case JINJA_BOOLEAN:
        append_own(run, out, value.integer ? "True" : "False");
        break;
    case JINJA_INTEGER:
        append_integer(run, out, value.integer);
        break;
    case JINJA_FLOAT:
        append_float(run, out, value.real);
        break;
    case JINJA_STRING:
        append_quoted(run, out, value);
        break;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_DICT:
        append_container(run, out, value);
        break;
    default:
        JINJA_UNSUPPORTED(run, "printing %s", mlpc_jinja_kind_name(value));
    }
}

jinja_text mlpc_jinja_repr(jinja_run *run, jinja_value value) {
    jinja_text out = mlpc_jinja_literal("");
    append_repr(run, &out, value);
    return out;
}

jinja_text mlpc_jinja_str(jinja_run *run, jinja_value value) {
    return value.kind == JINJA_STRING      ? value.text
           : value.kind == JINJA_UNDEFINED ? mlpc_jinja_literal("")
                                           : mlpc_jinja_repr(run, value);
}

/* JSON */

typedef struct json_writer {
    const jinja_json_style *style;
    jinja_text out;
    size_t level;
} json_writer;

static void write_json(jinja_run *run, json_writer *json, jinja_value value);

static void break_line(jinja_run *run, json_writer *json) {
    if (json->style->indents) {
        append_own(run, &json->out, "\n");
        mlpc_jinja_spend(run, json->level);
        for (size_t level = 0; level < json->level; level++) {
            mlpc_jinja_append(run, &json->out, json->style->indent);
        }
    }
}

static void write_key(jinja_run *run, json_writer *json, jinja_value key) {
    if (key.kind != JINJA_STRING && key.kind != JINJA_NONE && !mlpc_jinja_is_number(key)) {
        mlpc_jinja_reject(run, "a key in JSON", key);
    }
    append_own(run, &json->out, key.kind == JINJA_STRING ? "" : "\"");
    write_json(run, json, key);
    append_own(run, &json->out, key.kind == JINJA_STRING ? "" : "\"");
    mlpc_jinja_append(run, &json->out, json->style->after_key);
}

static void write_container(jinja_run *run, json_writer *json, jinja_value value) {
    const bool is_dict = value.kind == JINJA_DICT;
    jinja_list items = is_dict ? mlpc_jinja_pairs(run, value.dict) : *value.list;
    if (is_dict && json->style->sorts_keys) {
        items = mlpc_jinja_sort(run, items, value.dict->keys, false);
    }
    mlpc_jinja_enter(run);
    append_own(run, &json->out, is_dict ? "{" : "[");
    json->level++;
    for (size_t index = 0; index < items.count; index++) {
        const jinja_value item = items.items[index];
        mlpc_jinja_append(run, &json->out,
                          index > 0 ? json->style->after_item : mlpc_jinja_literal(""));
        break_line(run, json);
        if (is_dict) {
            write_key(run, json, item.list->items[0]);
        }
        write_json(run, json, is_dict ? item.list->items[1] : item);
    }
    json->level--;
    if (items.count > 0) {
        break_line(run, json);
    }
    append_own(run, &json->out, is_dict ? "}" : "]");
    mlpc_jinja_leave(run);
}

static void write_json(jinja_run *run, json_writer *json, jinja_value value) {
    jinja_text *out = &json->out;
    if (value.kind == JINJA_STRING) {
        append_own(run, out, "\"");
        append_escaped(run, out, value.text, json_escape, (char)json->style->escapes_non_ascii);
        append_own(run, out, "\"");
    } else if (value.kind == JINJA_NONE || value.kind == JINJA_BOOLEAN) {
        append_own(run, out, value.kind == JINJA_NONE ? "null" : value.integer ? "true" : "false");
    } else if (value.kind == JINJA_FLOAT && !isfinite(value.real)) {
        append_own(run, out, isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity");
    } else if (mlpc_jinja_is_number(value)) {
        append_repr(run, out, value);
    } else if (value.kind == JINJA_LIST || value.kind == JINJA_TUPLE || value.kind == JINJA_DICT) {
        write_container(run, json, value);
    } else {
        mlpc_jinja_reject(run, "tojson", value);
    }
}

jinja_text mlpc_jinja_json(jinja_run *run, jinja_value value, const jinja_json_style *style) {
    json_writer json = {style, mlpc_jinja_literal(""), 0};
    write_json(run, &json, value);
    return json.out;
}
