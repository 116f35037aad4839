/* The filters of single values. tojson is Transformers', and the rest are Jinja's. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "text/jinja/library.h"

static jinja_value string(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)given;
    return self.kind == JINJA_STRING ? self : mlpc_jinja_string(mlpc_jinja_str(run, self));
}

static jinja_value mark_safe(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    return (jinja_value){JINJA_STRING, true,
                         .text = given->function->option ? mlpc_jinja_escape(run, self)
                                                         : mlpc_jinja_str(run, self)};
}

static jinja_value change_case(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_case wanted = (jinja_case)given->function->option;
    return (jinja_value){JINJA_STRING, self.is_markup && wanted != JINJA_TITLE_FILTER,
                         .text = mlpc_jinja_change_case(run, mlpc_jinja_str(run, self), wanted)};
}

static jinja_value trim(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    return mlpc_jinja_call(
        run, mlpc_jinja_function_called(mlpc_jinja_string_methods, mlpc_jinja_literal("strip")),
        string(run, self, given), given);
}

static jinja_value replace(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value *values = given->values.items;
    return mlpc_jinja_string(mlpc_jinja_replace(
        run, mlpc_jinja_str(run, self), mlpc_jinja_str(run, values[0]),
        mlpc_jinja_str(run, values[1]), mlpc_jinja_need_integer(run, "replace", values[2], -1)));
}

static jinja_value format(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    jinja_dict *keywords = JINJA_NEW(run, jinja_dict, 1);
    *keywords = given->keywords;
    return mlpc_jinja_operate(run, "%", string(run, self, given),
                              keywords->keys.count > 0
                                  ? mlpc_jinja_dict(keywords)
                                  : mlpc_jinja_sequence(run, JINJA_TUPLE, given->values));
}

/* A string, or a number of spaces. */
static jinja_text indentation(jinja_run *run, jinja_value width) {
    return width.kind == JINJA_STRING
               ? width.text
               : mlpc_jinja_operate(run, "*", mlpc_jinja_word(" "), width).text;
}

static jinja_value indent(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value *values = given->values.items;
    const jinja_text margin =
        indentation(run, values[0].kind != JINJA_ABSENT ? values[0] : mlpc_jinja_integer(4));
    jinja_text text = mlpc_jinja_need_text(run, "indent", self);
    mlpc_jinja_append(run, &text, mlpc_jinja_literal("\n"));
    mlpc_jinja_spend(run, text.size);
    jinja_text out = mlpc_jinja_is_true(values[1]) ? margin : mlpc_jinja_literal("");
    jinja_text line;
    for (size_t first = 0, offset = 0; mlpc_jinja_next_line(text, &offset, &line); first = offset) {
        if (first > 0) {
            mlpc_jinja_append_string(run, &out, "\n", mlpc_jinja_source_at(text, first - 1));
            mlpc_jinja_append(run, &out,
                              line.size > 0 || mlpc_jinja_is_true(values[2]) ? margin : line);
        }
        mlpc_jinja_append(run, &out, line);
    }
    self.text = out;
    return self;
}

static jinja_value tojson(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value *values = given->values.items;
    const bool indents = mlpc_jinja_is_given(values[1]);
    jinja_json_style style = {.escapes_non_ascii = mlpc_jinja_is_true(values[0]),
                              .sorts_keys = mlpc_jinja_is_true(values[3]),
                              .indents = indents,
                              .indent =
                                  indents ? indentation(run, values[1]) : mlpc_jinja_literal(""),
                              .after_item = mlpc_jinja_literal(indents ? "," : ", "),
                              .after_key = mlpc_jinja_literal(": ")};
    if (mlpc_jinja_is_given(values[2])) {
        const jinja_list separators = mlpc_jinja_items(run, values[2]);
        if (separators.count != 2) {
            JINJA_MISTAKE(run, "tojson needs two separators");
        }
        style.after_item = mlpc_jinja_need_text(run, "separators", separators.items[0]);
        style.after_key = mlpc_jinja_need_text(run, "separators", separators.items[1]);
    }
    return mlpc_jinja_string(mlpc_jinja_json(run, self, &style));
}

static jinja_value fall_back(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)run;
    const jinja_value *values = given->values.items;
    if (self.kind == JINJA_UNDEFINED ||
        (mlpc_jinja_is_true(values[1]) && !mlpc_jinja_is_true(self))) {
        return values[0].kind != JINJA_ABSENT ? values[0] : mlpc_jinja_word("");
    }
    return self;
}

static jinja_value length(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)given;
    return mlpc_jinja_integer((int64_t)mlpc_jinja_length(run, self));
}

/* Numbers */

static bool is_ascii_digit(jinja_text text, size_t offset) {
    return offset < text.size && text.bytes[offset] >= '0' && text.bytes[offset] <= '9';
}

/* As Python's int, or else its float, reads it. It stays a string if neither can. */
static jinja_value read_number(jinja_run *run, jinja_value spelled) {
    const jinja_text text = mlpc_jinja_strip(run, spelled.text, NULL, JINJA_START | JINJA_END);
    mlpc_jinja_spend(run, text.size);
    char *digits = JINJA_NEW(run, char, text.size + 1);
    for (size_t offset = 0, size = 0; offset < text.size;) {
        const int32_t character = mlpc_jinja_next(text, &offset);
        if (character >= 0x80 && utf8proc_category(character) == UTF8PROC_CATEGORY_ND) {
            JINJA_UNSUPPORTED(run, "reading a digit outside ASCII");
        }
        if (character >= 0x80 || strchr("xX(", character) != NULL) { /* which strtod would take */
            return spelled;
        }
        if (character != '_' || !is_ascii_digit(text, offset - 2) ||
            !is_ascii_digit(text, offset)) {
            digits[size++] = (char)character;
        }
    }
    char *end;
    errno = 0;
    const int64_t whole = strtoll(digits, &end, 10);
    if (end != digits && *end == '\0' && errno == 0) {
        return mlpc_jinja_integer(whole);
    }
    const double real = strtod(digits, &end);
    return end != digits && *end == '\0' ? mlpc_jinja_float(real) : spelled;
}

static jinja_value to_number(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const bool wants_float = given->function->option == JINJA_FLOAT;
    const jinja_value usual = given->values.items[0];
    const jinja_value number = self.kind == JINJA_STRING ? read_number(run, self) : self;
    if (number.kind == JINJA_UNDEFINED) {
        mlpc_jinja_reject(run, given->function->name, number);
    }
    if (!mlpc_jinja_is_number(number) || (!wants_float && !isfinite(mlpc_jinja_real(number)))) {
        return usual.kind != JINJA_ABSENT ? usual
               : wants_float              ? mlpc_jinja_float(0)
                                          : mlpc_jinja_integer(0);
    }
    if (wants_float) {
        return mlpc_jinja_float(mlpc_jinja_real(number));
    }
    if (number.kind == JINJA_FLOAT && fabs(number.real) >= 0x1p63) {
        JINJA_UNSUPPORTED(run, "a number beyond 64 bits");
    }
    return mlpc_jinja_integer(number.kind == JINJA_FLOAT ? (int64_t)number.real : number.integer);
}

static jinja_value absolute(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    if (!mlpc_jinja_is_number(self)) {
        mlpc_jinja_reject(run, given->function->name, self);
    }
    return self.kind == JINJA_FLOAT
               ? mlpc_jinja_float(fabs(self.real))
               : mlpc_jinja_operate(run, self.integer < 0 ? "-" : "+", mlpc_jinja_integer(0), self);
}

static jinja_value round_number(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    enum { MAX_DECIMALS = 15 };
    const int64_t decimals = mlpc_jinja_need_integer(run, "round", given->values.items[0], 0);
    const jinja_value way = given->values.items[1];
    const jinja_text method = way.kind != JINJA_ABSENT ? mlpc_jinja_need_text(run, "round", way)
                                                       : mlpc_jinja_literal("common");
    if (!mlpc_jinja_is_number(self)) {
        mlpc_jinja_reject(run, "round", self);
    }
    if (decimals < 0 || decimals > MAX_DECIMALS) {
        JINJA_UNSUPPORTED(run, "rounding to fewer than 0 or more than %d decimals", MAX_DECIMALS);
    }
    if (mlpc_jinja_spells(method, "ceil") || mlpc_jinja_spells(method, "floor")) {
        const double scale = pow(10, (double)decimals);
        const double scaled = mlpc_jinja_real(self) * scale;
        return mlpc_jinja_float(
            ((mlpc_jinja_spells(method, "ceil") ? ceil(scaled) : floor(scaled)) + 0.0) / scale);
    }
    if (!mlpc_jinja_spells(method, "common")) {
        JINJA_MISTAKE(run, "round's method is common, ceil or floor");
    }
    char digits[320 + MAX_DECIMALS]; /* printf rounds the exact value, as Python does */
    snprintf(digits, sizeof digits, "%.*f", (int)decimals, mlpc_jinja_real(self));
    return self.kind == JINJA_FLOAT ? mlpc_jinja_float(strtod(digits, NULL))
                                    : mlpc_jinja_integer(self.integer);
}

const jinja_function mlpc_jinja_filters[] = {
    {"string", string, "", 0},
    {"safe", mark_safe, "", false},
    {"escape", mark_safe, "", true},
    {"e", mark_safe, "", true},
    {"lower", change_case, "", JINJA_LOWER},
    {"upper", change_case, "", JINJA_UPPER},
    {"capitalize", change_case, "", JINJA_CAPITALIZED},
    {"title", change_case, "", JINJA_TITLE_FILTER},
    {"trim", trim, "chars?", 0},
    {"replace", replace, "old new count?", 0},
    {"format", format, "*", 0},
    {"indent", indent, "width? first? blank?", 0},
    {"tojson", tojson, "ensure_ascii? indent? separators? sort_keys?", 0},
    {"default", fall_back, "default_value? boolean?", 0},
    {"d", fall_back, "default_value? boolean?", 0},
    {"length", length, "", 0},
    {"count", length, "", 0},
    {"int", to_number, "default?", JINJA_INTEGER},
    {"float", to_number, "default?", JINJA_FLOAT},
    {"abs", absolute, "", 0},
    {"round", round_number, "precision? method?", 0},
    {0},
};
