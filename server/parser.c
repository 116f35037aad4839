#include "server/parser.h"

#include "base/size.h"
#include "text/grammar/schema.h"

/* The function for each state returns false when it needs more text. */
enum {
    START,
    BEFORE_REASONING,
    REASONING,
    AFTER_REASONING,
    BEFORE_CONTENT,
    CONTENT,
    NAME,
    JSON_ARGUMENTS,
    BEFORE_MEMBER,
    OPTIONAL_VALUE,
    BARE_VALUE,
    JSON_VALUE,
    AFTER_CALL
};

typedef mlpc_answer_parser parser;
typedef enum match { DIFFERS, MAY_MATCH, MATCHES } match;

static mlpc_text rest(const parser *self) {
    return (mlpc_text){self->text.size > 0 ? self->text.data + self->done : "",
                       self->text.size - self->done};
}

static match compare(const parser *self, size_t offset, const char *wanted, size_t size) {
    const mlpc_text text = rest(self);
    const size_t there = mlpc_min(size, text.size - offset);
    return memcmp(text.bytes + offset, wanted, there) != 0 ? DIFFERS
           : there == size                                 ? MATCHES
           : self->is_last                                 ? DIFFERS
                                                           : MAY_MATCH;
}

static bool go(parser *self, size_t taken, int state) {
    self->done += taken;
    self->state = state;
    return true;
}

static void emit(parser *self, mlpc_event_kind kind, const char *bytes, size_t size) {
    const uint32_t call =
        kind == MLPC_EVENT_CALL || kind == MLPC_EVENT_ARGUMENTS ? self->calls - 1 : 0;
    if (size > 0) {
        mlpc_event_append(self->events, (mlpc_event){kind, self->choice, .call = call},
                          (mlpc_text){bytes, size});
    }
}

static void emit_json(parser *self, const char *text) {
    emit(self, MLPC_EVENT_ARGUMENTS, text, strlen(text));
}

/* As it stands within a JSON string. */
static void emit_escaped(parser *self, const char *bytes, size_t size) {
    MLPC_SCOPED_BUFFER text = {0};
    mlpc_json_append_escaped(&text, bytes, size);
    self->events->failed |= text.failed;
    emit(self, MLPC_EVENT_ARGUMENTS, text.data, text.size);
}

/* The size of the text before the first mark, whole or begun. */
static size_t find(const parser *self, const char *mark, size_t size, bool *is_whole) {
    for (size_t offset = 0; offset < rest(self).size; offset++) {
        const match found = compare(self, offset, mark, size);
        if (found != DIFFERS) {
            *is_whole = found == MATCHES;
            return offset;
        }
    }
    *is_whole = false;
    return rest(self).size;
}

/* Passes text on up to a mark, but for the white space before that. */
static bool pass_until(parser *self, mlpc_event_kind kind, const char *mark, size_t mark_size) {
    bool is_whole;
    const size_t place = find(self, mark, mark_size, &is_whole);
    const char *bytes = rest(self).bytes;
    size_t size = place;
    while ((is_whole || !self->is_last) && size > 0 &&
           (bytes[size - 1] == '\n' || bytes[size - 1] == ' ')) {
        size--;
    }
    emit(self, kind, bytes, size);
    self->done += is_whole ? place : size;
    return is_whole;
}

static bool start(parser *self) {
    const mlpc_reasoning reasoning = self->rules->reasoning;
    const size_t size = strlen(MLPC_REASONING_OPENING);
    if (reasoning != MLPC_REASONING_POSSIBLE) {
        return go(self, 0, reasoning == MLPC_REASONING_OPEN ? BEFORE_REASONING : BEFORE_CONTENT);
    }
    const match found = compare(self, 0, MLPC_REASONING_OPENING, size);
    return found == MATCHES ? go(self, size, BEFORE_REASONING)
                            : found == DIFFERS && go(self, 0, BEFORE_CONTENT);
}

static bool skip_line_ends(parser *self, int next) {
    self->done += strspn(rest(self).bytes, "\n");
    return rest(self).size > 0 && go(self, 0, next);
}

/* With no mark of its own, a call is known by its tool's name too. */
static bool before_content(parser *self) {
    const mlpc_answer_rules *rules = self->rules;
    if (rules->tools == NULL || mlpc_answer_mark_size(rules) > 0) {
        return go(self, 0, CONTENT);
    }
    const size_t space = strspn(rest(self).bytes, " \n");
    const size_t name = space + strlen(rules->format->opening);
    const match opened = compare(self, space, rules->format->opening, name - space);
    match best = opened == MATCHES ? DIFFERS : opened;
    for (const cJSON *tool = rules->tools->child; opened == MATCHES && tool != NULL;
         tool = tool->next) {
        const mlpc_path own = mlpc_path_format("%s%s", mlpc_tool_name(tool), rules->format->middle);
        const match found = compare(self, name, own.text, strlen(own.text));
        best = found > best ? found : best;
    }
    return best == MATCHES ? go(self, name, NAME) : best == DIFFERS && go(self, 0, CONTENT);
}

static bool content(parser *self) {
    const size_t mark = self->rules->tools != NULL ? mlpc_answer_mark_size(self->rules) : 0;
    if (mark == 0) {
        emit(self, MLPC_EVENT_CONTENT, rest(self).bytes, rest(self).size);
        self->done = self->text.size;
        return false;
    }
    const char *opening = self->rules->format->opening;
    return pass_until(self, MLPC_EVENT_CONTENT, opening, mark) &&
           compare(self, 0, opening, strlen(opening)) == MATCHES && go(self, strlen(opening), NAME);
}

static bool name(parser *self) {
    const mlpc_call_format *format = self->rules->format;
    const mlpc_text text = rest(self);
    const size_t size = strspn(text.bytes, MLPC_TOOL_NAME_LETTERS);
    if (size == text.size ||
        compare(self, size, format->middle, strlen(format->middle)) != MATCHES) {
        return false;
    }
    for (self->tool = self->rules->tools->child; self->tool != NULL;
         self->tool = self->tool->next) {
        const char *own = mlpc_tool_name(self->tool);
        if (strlen(own) == size && memcmp(own, text.bytes, size) == 0) {
            self->calls++;
            self->members = 0;
            emit(self, MLPC_EVENT_CALL, own, size);
            return go(self, size + strlen(format->middle),
                      format->key_opening != NULL ? BEFORE_MEMBER : JSON_ARGUMENTS);
        }
    }
    return false;
}

static void follow_json(parser *self, char byte) {
    if (self->is_quoted) {
        self->is_quoted = self->is_escaped || byte != '"';
        self->is_escaped = !self->is_escaped && byte == '\\';
    } else {
        self->is_quoted = byte == '"';
        self->depth += byte == '{' || byte == '[';
        self->depth -= self->depth > 0 && (byte == '}' || byte == ']');
    }
}

static bool json_arguments(parser *self) {
    const mlpc_text text = rest(self);
    size_t size = 0;
    while (size < text.size && (size == 0 || self->depth > 0)) {
        follow_json(self, text.bytes[size++]);
    }
    emit(self, MLPC_EVENT_ARGUMENTS, text.bytes, size);
    self->done += size;
    return size > 0 && self->depth == 0 && go(self, 0, AFTER_CALL);
}

static bool before_member(parser *self) {
    const mlpc_call_format *format = self->rules->format;
    const size_t opening = strlen(format->key_opening);
    const match found = compare(self, 0, format->key_opening, opening);
    if (found == DIFFERS) {
        emit_json(self, self->members > 0 ? "}" : "{}");
        return go(self, 0, AFTER_CALL);
    }
    const char *first = rest(self).bytes + (found == MATCHES ? opening : 0);
    const char *end = found == MATCHES ? strstr(first, format->value_opening) : NULL;
    if (end == NULL) {
        return false;
    }
    MLPC_SCOPED_BUFFER key = {0};
    mlpc_buffer_format(&key, "%.*s", (int)(end - first), first);
    self->events->failed |= key.failed;
    const mlpc_member_form form =
        mlpc_schema_member_form(mlpc_tool_parameters(self->tool), key.size > 0 ? key.data : "");
    emit_json(self, self->members++ > 0 ? ", \"" : "{\"");
    emit_escaped(self, key.data, key.size);
    emit_json(self, form == MLPC_MEMBER_BARE ? "\": \"" : "\": ");
    return go(self, (size_t)(end - rest(self).bytes) + strlen(format->value_opening),
              form == MLPC_MEMBER_JSON   ? JSON_VALUE
              : form == MLPC_MEMBER_BARE ? BARE_VALUE
                                         : OPTIONAL_VALUE);
}

/* Templates write a null in JSON's way or in Python's. */
static bool optional_value(parser *self) {
    static const char *const nulls[] = {"null", "None"};
    for (size_t index = 0; index < MLPC_COUNT(nulls); index++) {
        const mlpc_path whole =
            mlpc_path_format("%s%s", nulls[index], self->rules->format->value_closing);
        const match found = compare(self, 0, whole.text, strlen(whole.text));
        if (found != DIFFERS) {
            emit_json(self, found == MATCHES ? "null" : "");
            return found == MATCHES && go(self, strlen(whole.text), BEFORE_MEMBER);
        }
    }
    emit_json(self, "\"");
    return go(self, 0, BARE_VALUE);
}

static bool bare_value(parser *self) {
    const char *closing = self->rules->format->value_closing;
    bool is_whole;
    const size_t size = find(self, closing, strlen(closing), &is_whole);
    emit_escaped(self, rest(self).bytes, size);
    emit_json(self, is_whole ? "\"" : "");
    self->done += size;
    return is_whole && go(self, strlen(closing), BEFORE_MEMBER);
}

static bool json_value(parser *self) {
    const char *closing = self->rules->format->value_closing;
    const mlpc_text text = rest(self);
    match found = DIFFERS;
    size_t size = 0;
    while (size < text.size &&
           (self->is_quoted || self->depth > 0 ||
            (found = compare(self, size, closing, strlen(closing))) == DIFFERS)) {
        follow_json(self, text.bytes[size++]);
    }
    emit(self, MLPC_EVENT_ARGUMENTS, text.bytes, size);
    self->done += size;
    return found == MATCHES && go(self, strlen(closing), BEFORE_MEMBER);
}

static bool step(parser *self) {
    const char *between = self->rules->format->between;
    switch (self->state) {
    case START:
        return start(self);
    case BEFORE_REASONING:
        return skip_line_ends(self, REASONING);
    case REASONING:
        return pass_until(self, MLPC_EVENT_REASONING, MLPC_REASONING_CLOSING,
                          strlen(MLPC_REASONING_CLOSING)) &&
               go(self, strlen(MLPC_REASONING_CLOSING), AFTER_REASONING);
    case AFTER_REASONING:
        return skip_line_ends(self, BEFORE_CONTENT);
    case BEFORE_CONTENT:
        return before_content(self);
    case CONTENT:
        return content(self);
    case NAME:
        return name(self);
    case JSON_ARGUMENTS:
        return json_arguments(self);
    case BEFORE_MEMBER:
        return before_member(self);
    case OPTIONAL_VALUE:
        return optional_value(self);
    case BARE_VALUE:
        return bare_value(self);
    case JSON_VALUE:
        return json_value(self);
    default:
        return between != NULL && compare(self, 0, between, strlen(between)) == MATCHES &&
               go(self, strlen(between), NAME);
    }
}

void mlpc_answer_parser_run(parser *self, bool is_last) {
    self->is_last = is_last;
    self->events->failed |= self->text.failed;
    while (step(self)) {
    }
}

bool mlpc_answer_parser_is_reasoning(const parser *self) {
    return self->state >= BEFORE_REASONING && self->state <= AFTER_REASONING;
}
