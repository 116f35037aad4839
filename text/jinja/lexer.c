#include "text/jinja/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "text/tokenizer/unicode.h"

typedef struct lexer {
    jinja_run *run;
    const char *start; /* of the source, which has no NUL but after its end */
    const char *next;
    const char *counted; /* the run's line is that of this place */
    jinja_token *last;
} lexer;

static void count_lines(lexer *in) {
    for (; in->counted < in->next; in->counted++) {
        in->run->line += *in->counted == '\n';
    }
}

static void emit(lexer *in, jinja_token_kind kind, const char *spelling, jinja_value value) {
    count_lines(in);
    jinja_token *token = JINJA_NEW(in->run, jinja_token, 1);
    *token = (jinja_token){kind, in->run->line, spelling, value, token};
    in->last->next = token;
    in->last = token;
}

static bool take(lexer *in, const char *wanted) {
    const size_t size = strlen(wanted);
    const bool is_there = strncmp(in->next, wanted, size) == 0;
    in->next += is_there ? size : 0;
    return is_there;
}

static int32_t peek_character(const lexer *in, size_t *size) {
    int32_t code_point;
    *size = (size_t)utf8proc_iterate((const uint8_t *)in->next, -1, &code_point);
    return code_point;
}

static void skip(lexer *in, mlpc_character_class belongs) {
    for (size_t size; belongs(peek_character(in, &size));) {
        in->next += size;
    }
}

/* Constants */

static int32_t take_digits(lexer *in, int base, size_t least, size_t most) {
    char digits[9] = "";
    size_t count = 0;
    while (count < most && (base == 8 ? *in->next >= '0' && *in->next <= '7'
                                      : isxdigit((unsigned char)*in->next))) {
        digits[count++] = *in->next++;
    }
    const long long number = strtoll(digits, NULL, base);
    if (count < least || number > 0x10FFFF) {
        JINJA_MISTAKE(in->run, "a string has a broken escape");
    }
    if (!utf8proc_codepoint_valid((int32_t)number)) {
        JINJA_UNSUPPORTED(in->run, "a surrogate in a string");
    }
    return (int32_t)number;
}

/* After a backslash. One that begins no escape stands for itself. */
static int32_t take_escape(lexer *in) {
    static const char letters[] = "\\'\"abfnrtv";
    static const char meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char letter = *in->next;
    if (letter != '\0' && strchr(letters, letter) != NULL) {
        return meanings[strchr(letters, *in->next++) - letters];
    }
    if (letter >= '0' && letter <= '7') {
        return take_digits(in, 8, 1, 3);
    }
    if (take(in, "x") || take(in, "u") || take(in, "U")) {
        const size_t count = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
        return take_digits(in, 16, count, count);
    }
    if (letter == 'N' || (unsigned char)letter >= 0x80) {
        JINJA_UNSUPPORTED(in->run, "a backslash before N or a character outside ASCII");
    }
    return '\\';
}

static void take_string(lexer *in) {
    const char quote = *in->next++;
    jinja_text text = mlpc_jinja_literal("");
    while (*in->next != quote) {
        if (*in->next == '\0') {
            JINJA_MISTAKE(in->run, "a string has no end");
        }
        if (take(in, "\\\n")) {
            continue;
        }
        size_t size;
        const int32_t character = peek_character(in, &size);
        in->next += size;
        mlpc_jinja_append_character(in->run, &text, character == '\\' ? take_escape(in) : character,
                                    MLPC_JINJA_TEMPLATE);
    }
    in->next++;
    /* Without its room, so that no rendering writes into the template. */
    emit(in, JINJA_TOKEN_CONSTANT, "a string",
         mlpc_jinja_string((jinja_text){.bytes = text.bytes, .size = text.size}));
}

static const char *after_digits(const char *place) {
    while (isdigit((unsigned char)*place) || (*place == '_' && isdigit((unsigned char)place[1]))) {
        place++;
    }
    return place;
}

static const char *after_fraction_and_exponent(const char *end) {
    if (*end == '.' && isdigit((unsigned char)end[1])) {
        end = after_digits(end + 1);
    }
    if (*end != 'e' && *end != 'E') {
        return end;
    }
    const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
    return isdigit((unsigned char)*exponent) ? after_digits(exponent) : end;
}

static void take_number(lexer *in) {
    const int base = take(in, "0x") ? 16 : take(in, "0o") ? 8 : take(in, "0b") ? 2 : 10;
    const char *whole = base == 16 ? in->next + strspn(in->next, "0123456789abcdefABCDEF_")
                                   : after_digits(in->next);
    /* In a.0.1, the numbers are indexes. */
    const char *end =
        base != 10 || in->next[-1] == '.' ? whole : after_fraction_and_exponent(whole);
    char *digits = JINJA_NEW(in->run, char, (size_t)(end - in->next) + 1);
    for (size_t count = 0; in->next < end; in->next++) {
        digits[count] = (char)(*in->next != '_' ? *in->next : '\0');
        count += *in->next != '_';
    }
    errno = 0;
    char *rest;
    const jinja_value number = end == whole ? mlpc_jinja_integer(strtoll(digits, &rest, base))
                                            : mlpc_jinja_float(strtod(digits, &rest));
    if (rest == digits || *rest != '\0') {
        JINJA_MISTAKE(in->run, "a number is misspelled");
    }
    if (errno != 0) {
        JINJA_UNSUPPORTED(in->run, "a number beyond 64 bits");
    }
    emit(in, JINJA_TOKEN_CONSTANT, "a number", number);
}

/* Tags */

static void take_name(lexer *in) {
    const char *first = in->next;
    skip(in, mlpc_is_word_character);
    const size_t size = (size_t)(in->next - first);
    emit(in, JINJA_TOKEN_NAME, memcpy(JINJA_NEW(in->run, char, size + 1), first, size),
         mlpc_jinja_none());
}

static void take_symbol(lexer *in, size_t *open_brackets) {
    static const char *const symbols[] = {"//", "**", "==", "!=", "<=", ">=", "+", "-", "*",
                                          "/",  "%",  "~",  "<",  ">",  "=",  ".", ",", ":",
                                          "|",  "(",  ")",  "[",  "]",  "{",  "}"};
    for (size_t index = 0; index < MLPC_COUNT(symbols); index++) {
        if (take(in, symbols[index])) {
            *open_brackets += strchr("([{", *symbols[index]) != NULL;
            *open_brackets -= *open_brackets > 0 && strchr(")]}", *symbols[index]) != NULL;
            emit(in, JINJA_TOKEN_SYMBOL, symbols[index], mlpc_jinja_none());
            return;
        }
    }
    if (*in->next == '\0') {
        JINJA_MISTAKE(in->run, "a tag has no end");
    }
    JINJA_MISTAKE(in->run, "the character U+%04X cannot stand in a tag",
                  (unsigned)peek_character(in, &(size_t){0}));
}

/* "%}", "#}" or "}}", with its sign and the white space that it takes. */
static bool take_end(lexer *in, const char *end, bool trims) {
    const char *place = in->next;
    const bool strips = take(in, "-");
    const bool keeps = !strips && trims && take(in, "+");
    if (!take(in, end)) {
        in->next = place;
        return false;
    }
    if (strips) {
        skip(in, mlpc_is_python_space);
    } else if (trims && !keeps) {
        take(in, "\n");
    }
    return true;
}

static void take_tag(lexer *in, bool is_statement) {
    const char *end = is_statement ? "%}" : "}}";
    emit(in, JINJA_TOKEN_SYMBOL, is_statement ? "{%" : "{{", mlpc_jinja_none());
    size_t open_brackets = 0;
    for (;;) {
        skip(in, mlpc_is_python_space);
        count_lines(in);
        if (open_brackets == 0 && take_end(in, end, is_statement)) {
            break;
        }
        if (*in->next == '"' || *in->next == '\'') {
            take_string(in);
        } else if (isdigit((unsigned char)*in->next)) {
            take_number(in);
        } else if (mlpc_is_word_character(peek_character(in, &(size_t){0}))) {
            take_name(in);
        } else {
            take_symbol(in, &open_brackets);
        }
    }
    emit(in, JINJA_TOKEN_SYMBOL, end, mlpc_jinja_none());
}

/* Takes the text up to `tag`, less what the tag strips, and then the tag's opening. */
static void take_data(lexer *in, const char *tag) {
    mlpc_span data = {in->next, tag};
    const bool has_sign = *tag != '\0' && (tag[2] == '-' || tag[2] == '+');
    const char *line = tag;
    while (line > data.begin && line[-1] != '\n') {
        line--;
    }
    if (has_sign && tag[2] == '-') {
        data = mlpc_span_trim_end(data, mlpc_is_python_space);
    } else if (*tag != '\0' && !has_sign && tag[1] != '{' &&
               (line == in->start || line[-1] == '\n') &&
               mlpc_span_trim_start((mlpc_span){line, tag}, mlpc_is_python_space).begin == tag) {
        data.end = line;
    }
    if (data.begin < data.end) {
        emit(in, JINJA_TOKEN_DATA, "the template's text",
             mlpc_jinja_string((jinja_text){.bytes = data.begin, .size = mlpc_span_size(data)}));
    }
    in->next = *tag == '\0' ? tag : tag + 2 + has_sign;
}

/* A statement of one word, after its opening. */
static bool take_bare(lexer *in, const char *word, bool trims) {
    const char *place = in->next;
    skip(in, mlpc_is_python_space);
    const bool is_there = take(in, word);
    skip(in, mlpc_is_python_space);
    if (is_there && take_end(in, "%}", trims)) {
        return true;
    }
    in->next = place;
    return false;
}

static void take_raw(lexer *in) {
    for (const char *tag = in->next; (tag = strstr(tag, "{%")) != NULL; tag++) {
        lexer ahead = *in;
        ahead.next = tag + 2 + (tag[2] == '-' || tag[2] == '+');
        if (take_bare(&ahead, "endraw", true)) {
            take_data(in, tag);
            in->next = ahead.next;
            return;
        }
    }
    JINJA_MISTAKE(in->run, "raw has no endraw");
}

static void take_comment(lexer *in) {
    count_lines(in);
    while (!take_end(in, "#}", true)) {
        if (*in->next++ == '\0') {
            JINJA_MISTAKE(in->run, "a comment has no end");
        }
    }
}

/* Every line break becomes a line feed, and one at the very end goes. */
static const char *normalize(jinja_run *run, jinja_text source) {
    if (mlpc_utf8_size(source.bytes, source.size) != source.size ||
        memchr(source.bytes, '\0', source.size) != NULL) {
        JINJA_MISTAKE(run, "it is not text in UTF-8");
    }
    char *text = JINJA_NEW(run, char, source.size + 1);
    size_t size = 0;
    for (size_t offset = 0; offset < source.size; offset++) {
        const char byte = source.bytes[offset];
        if (byte != '\n' || offset == 0 || source.bytes[offset - 1] != '\r') {
            text[size++] = (char)(byte == '\r' ? '\n' : byte);
        }
    }
    text[size - (size > 0 && text[size - 1] == '\n')] = '\0';
    return text;
}

const jinja_token *mlpc_jinja_tokenize(jinja_run *run, jinja_text source) {
    run->line = 1;
    const char *text = normalize(run, source);
    jinja_token head = {0};
    lexer in = {run, text, text, text, &head};
    while (*in.next != '\0') {
        const char *tag = in.next;
        while (*tag != '\0' &&
               !(tag[0] == '{' && tag[1] != '\0' && strchr("{%#", tag[1]) != NULL)) {
            tag++;
        }
        take_data(&in, tag);
        if (*tag == '\0') {
            break;
        }
        if (tag[1] == '#') {
            take_comment(&in);
        } else if (tag[1] == '%' && take_bare(&in, "raw", false)) {
            take_raw(&in);
        } else {
            take_tag(&in, tag[1] == '%');
        }
    }
    emit(&in, JINJA_TOKEN_END, "the template's end", mlpc_jinja_none());
    return head.next;
}
