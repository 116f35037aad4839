/* Regular expressions without lookaround or references. Where dialects differ, it takes the
 * characters that all allow. */
#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/unicode.h"
#include "text/grammar/json_parts.h"

enum { MAX_DEPTH = 32, LAST_ASCII = 0x7E, NO_CHARACTER = -1 };

typedef struct parser {
    mlpc_grammar *grammar;
    const char *next;
    size_t depth;
    const char *fault;
} parser;

typedef struct character_set {
    mlpc_buffer ranges;
    bool has_shorthand; /* such as \d, which is wider than ASCII in some dialects */
} character_set;

static mlpc_node fail(parser *self, const char *fault) {
    self->fault = self->fault != NULL ? self->fault : fault;
    self->next = "";
    return MLPC_NEVER;
}

static bool accept(parser *self, const char *text) {
    const bool is_there = mlpc_starts_with(self->next, text);
    self->next += is_there ? strlen(text) : 0;
    return is_there;
}

static void add_range(character_set *set, int32_t low, int32_t high) {
    mlpc_buffer_append(&set->ranges, &(mlpc_code_range){low, high}, sizeof(mlpc_code_range));
}

static bool is_in_shorthand(char letter, int code) {
    return letter == 'd'   ? isdigit(code)
           : letter == 's' ? isspace(code)
                           : isalnum(code) || code == '_';
}

static void add_shorthand(character_set *set, char letter) {
    const bool is_negated = isupper(letter);
    set->has_shorthand = true;
    for (int low = 0, end = 0; low <= LAST_ASCII; low = end + 1) {
        for (end = low;
             end <= LAST_ASCII && is_in_shorthand((char)tolower(letter), end) != is_negated;) {
            end++;
        }
        if (end > low) {
            add_range(set, low, end - 1);
        }
    }
}

static int32_t read_hex(parser *self, size_t digits) {
    char text[sizeof "FFFF"] = "";
    if (strspn(self->next, "0123456789abcdefABCDEF") < digits) {
        fail(self, "a broken escape");
        return 0;
    }
    memcpy(text, self->next, digits);
    self->next += digits;
    return (int32_t)strtol(text, NULL, 16);
}

/* A shorthand goes into the set, and gives no character. */
static int32_t read_character(parser *self, character_set *set) {
    static const char letters[] = "nrtfv";
    const bool is_escape = accept(self, "\\");
    int32_t code;
    const utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)self->next, -1, &code);
    if (size <= 0 || code == 0) {
        fail(self, "an end that comes too soon");
        return NO_CHARACTER;
    }
    self->next += size;
    if (!is_escape || code > LAST_ASCII || !isalnum(code)) {
        return code;
    }
    if (code == 'x' || code == 'u') {
        return read_hex(self, code == 'x' ? 2 : 4);
    }
    if (strchr(letters, code) != NULL) {
        return "\n\r\t\f\v"[strchr(letters, code) - letters];
    }
    if (strchr("dDsSwW", code) != NULL) {
        add_shorthand(set, (char)code);
    } else {
        fail(self, "an escape such as \\b, \\p or \\1");
    }
    return NO_CHARACTER;
}

static int by_low_end(const void *left, const void *right) {
    return ((const mlpc_code_range *)left)->low - ((const mlpc_code_range *)right)->low;
}

static void negate(character_set *set) {
    const int32_t last = set->has_shorthand ? LAST_ASCII : MLPC_LAST_CODE_POINT;
    add_range(set, last + 1, last + 1);
    MLPC_SCOPED_BUFFER old = set->ranges;
    const mlpc_code_range *ranges = (const mlpc_code_range *)old.data;
    const size_t count = old.failed ? 0 : old.size / sizeof *ranges;
    set->ranges = (mlpc_buffer){.failed = old.failed};
    if (count > 0) {
        qsort(old.data, count, sizeof *ranges, by_low_end);
    }
    int32_t low = 0;
    for (size_t index = 0; index < count && low <= last; index++) {
        add_range(set, low, ranges[index].low - 1);
        low = ranges[index].high >= low ? ranges[index].high + 1 : low;
    }
}

static void read_class(parser *self, character_set *set) {
    const bool is_negated = accept(self, "^");
    if (*self->next == ']') {
        fail(self, "an empty class");
    }
    while (self->fault == NULL && !accept(self, "]")) {
        const int32_t low = read_character(self, set);
        const bool is_range =
            low != NO_CHARACTER && !mlpc_starts_with(self->next, "-]") && accept(self, "-");
        const int32_t high = is_range ? read_character(self, set) : low;
        if (high < low) {
            fail(self, "a range that runs backwards");
        } else if (low != NO_CHARACTER) {
            add_range(set, low, high);
        }
    }
    if (is_negated) {
        negate(set);
    }
}

static mlpc_node read_alternatives(parser *self);

static mlpc_node read_group(parser *self) {
    const bool is_special = accept(self, "?") && !accept(self, ":");
    if (is_special && (accept(self, "P<") || accept(self, "<")) && isalpha((uint8_t)*self->next)) {
        self->next += strcspn(self->next, ">");
        accept(self, ">");
    } else if (is_special) {
        return fail(self, "a lookaround or a flag");
    }
    if (++self->depth > MAX_DEPTH) {
        return fail(self, "groups that are nested too deep");
    }
    const mlpc_node rule = read_alternatives(self);
    self->depth--;
    return accept(self, ")") ? rule : fail(self, "a group that is not closed");
}

static mlpc_node read_atom(parser *self) {
    if (accept(self, "(")) {
        return read_group(self);
    }
    if (strchr("^$*+?{", *self->next) != NULL) {
        return fail(self, "an anchor or a quantifier in an unusual place");
    }
    character_set set = {0};
    if (accept(self, "[")) {
        read_class(self, &set);
    } else if (accept(self, ".")) {
        add_range(&set, '\n', '\r');
        add_range(&set, 0x2028, 0x2029);
        negate(&set);
    } else {
        const int32_t code = read_character(self, &set);
        add_range(&set, code, code);
    }
    self->grammar->nodes.failed |= set.ranges.failed;
    const mlpc_node rule =
        set.ranges.size == 0
            ? MLPC_NEVER
            : mlpc_json_character_in(self->grammar, (const mlpc_code_range *)set.ranges.data,
                                     set.ranges.size / sizeof(mlpc_code_range));
    mlpc_buffer_free(&set.ranges);
    return rule;
}

typedef struct piece {
    mlpc_node rule;
    size_t least;
    size_t most;
} piece;

static size_t read_count(parser *self, size_t usual) {
    char *end;
    if (!isdigit((uint8_t)*self->next)) {
        return usual;
    }
    const size_t count = strtoull(self->next, &end, 10);
    self->next = end;
    return count;
}

static piece read_piece(parser *self) {
    piece result = {read_atom(self), 1, 1};
    const char sign = *self->next;
    if (accept(self, "*") || accept(self, "+") || accept(self, "?")) {
        result.least = sign == '+';
        result.most = sign == '?' ? 1 : SIZE_MAX;
    } else if (accept(self, "{")) {
        result.least = read_count(self, SIZE_MAX);
        result.most = accept(self, ",") ? read_count(self, SIZE_MAX) : result.least;
        if (result.least == SIZE_MAX || !accept(self, "}")) {
            fail(self, "a brace that is neither a count nor escaped");
        }
    } else {
        return result;
    }
    accept(self, "?"); /* a lazy quantifier matches the same texts */
    return result;
}

static bool ends_sequence(const char *text) {
    return *text == '\0' || *text == '|' || *text == ')';
}

static mlpc_node read_sequence(parser *self) {
    mlpc_grammar *grammar = self->grammar;
    const bool has_start = self->depth == 0 && accept(self, "^");
    bool has_end = false;
    MLPC_SCOPED_BUFFER pieces = {0};
    while (!ends_sequence(self->next)) {
        has_end = self->depth == 0 && *self->next == '$' && ends_sequence(self->next + 1);
        if (has_end) {
            self->next++;
        } else {
            const piece next = read_piece(self);
            mlpc_buffer_append(&pieces, &next, sizeof next);
        }
    }
    grammar->nodes.failed |= pieces.failed;
    const mlpc_node any = has_start != has_end ? mlpc_json_character(grammar) : MLPC_NEVER;
    mlpc_node rest = has_start && !has_end
                         ? mlpc_grammar_repeat(grammar, any, 0, SIZE_MAX, MLPC_RETURN)
                         : MLPC_RETURN;
    for (size_t index = pieces.size / sizeof(piece); self->fault == NULL && index-- > 0;) {
        const piece *own = (const piece *)pieces.data + index;
        rest = mlpc_grammar_repeat(grammar, own->rule, own->least, own->most, rest);
    }
    return has_end && !has_start ? mlpc_grammar_repeat(grammar, any, 0, SIZE_MAX, rest) : rest;
}

static mlpc_node read_alternatives(parser *self) {
    mlpc_node choices = read_sequence(self);
    while (accept(self, "|")) {
        choices = mlpc_grammar_either(self->grammar, choices, read_sequence(self));
    }
    return choices;
}

mlpc_node mlpc_json_pattern(mlpc_grammar *grammar, const char *pattern, const char **fault) {
    parser self = {.grammar = grammar, .next = pattern};
    const mlpc_node rule = read_alternatives(&self);
    if (*self.next != '\0') {
        fail(&self, "a group that is not opened");
    }
    *fault = self.fault;
    return rule;
}
