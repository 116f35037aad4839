/* Learns how a template writes calls, from what stands around the names and values of a few. */
#include "base/unicode.h"
#include "formats/json.h"
#include "text/chat/internal.h"

enum { LONGEST_CALLS = 1024 };

#define PURPOSE "purpose_one"
#define PARAMETER(key) "\"" key "\":{\"type\":\"string\",\"description\":\"Any\"}"
#define TOOL(name)                                                                                 \
    "{\"type\":\"function\",\"function\":{\"name\":\"" name "\",\"description\":\"" PURPOSE "\","  \
    "\"parameters\":{\"type\":\"object\",\"required\":[],\"properties\":{" PARAMETER(              \
        "key_one") "," PARAMETER("key_two") "}}}}"
#define CALL(name, id, arguments)                                                                  \
    "{\"id\":\"" id "\",\"type\":\"function\",\"function\":{\"name\":\"" name                      \
    "\",\"arguments\":{" arguments "}}}"
#define BOTH "\"key_one\":\"value_one\",\"key_two\":\"value_two\""

// clang-format off
static const char SAMPLES[] =
    "{\"tools\":[" TOOL("tool_one") "," TOOL("tool_two") "],"
    "\"one\":{\"tool_calls\":[" CALL("tool_one", "a1b2c3d4e", BOTH) "]},"
    "\"bare\":{\"tool_calls\":[" CALL("tool_one", "a1b2c3d4e", "") "]},"
    "\"two\":{\"tool_calls\":[" CALL("tool_one", "a1b2c3d4e", BOTH) ","
                                CALL("tool_two", "f5g6h7i8j", BOTH) "]}}";
// clang-format on

typedef struct learner {
    mlpc_pool *pool;
    mlpc_chat_template *chat;
    cJSON *samples;
    mlpc_jinja_output output;
    mlpc_text prompt; /* what comes before an answer */
} learner;

/* With the sample's calls for an answer or, if there is no such sample, with a word. */
static mlpc_status run(learner *self, const char *sample, mlpc_error *error) {
    const cJSON *calls = mlpc_json_get(self->samples, sample);
    const mlpc_message messages[] = {
        {"user", .content = {"Why?", 4}},
        {"assistant", {calls != NULL ? "" : "So", calls != NULL ? 0 : 2}, .details = calls}};
    const mlpc_conversation conversation = {messages, MLPC_COUNT(messages),
                                            .extras.tools = mlpc_json_get(self->samples, "tools")};
    return mlpc_chat_run(self->chat, &conversation, false, &self->output, error);
}

static const char *copy(learner *self, const char *first, const char *end) {
    const char *text = mlpc_pool_format(self->pool, "%.*s", (int)(end - first), first);
    return text != NULL ? text : "";
}

static bool is_space(char letter) {
    return letter == ' ' || letter == '\n';
}

/* The answer alone. It is empty if the rest is not as it is around a word. */
static mlpc_status write_calls(learner *self, const char *sample, const char **calls,
                               mlpc_error *error) {
    MLPC_TRY(run(self, sample, error));
    const mlpc_text text = mlpc_rendered_text(&self->output);
    const size_t closing = strlen(self->chat->closing);
    const size_t rest = self->prompt.size + closing;
    *calls = "";
    if (text.size > rest && text.size - rest < LONGEST_CALLS &&
        mlpc_common_start(text, self->prompt) == self->prompt.size &&
        strcmp(text.bytes + text.size - closing, self->chat->closing) == 0) {
        const char *first = text.bytes + self->prompt.size;
        const char *end = text.bytes + text.size - closing;
        for (; first < end && is_space(*first); first++) {
        }
        for (; first < end && is_space(end[-1]); end--) {
        }
        *calls = copy(self, first, end);
    }
    return mlpc_pool_check(self->pool, error);
}

enum { NAME, KEY, VALUE, NEXT_KEY, NEXT_VALUE, NEXT_NAME, PLACES };
static const char *const WORDS[PLACES] = {"tool_one", "key_one",   "value_one",
                                          "key_two",  "value_two", "tool_two"};

/* Sets gaps [count + 1] to what stands before, between and after the first `count` words. */
static bool split(learner *self, const char *text, size_t count, const char **gaps) {
    for (size_t place = 0; place < count; place++) {
        const char *found = strstr(text, WORDS[place]);
        if (found == NULL) {
            return false;
        }
        gaps[place] = copy(self, text, found);
        text = found + strlen(WORDS[place]);
    }
    gaps[count] = text;
    return *gaps[NAME] != '\0' && strspn(gaps[NAME + 1], MLPC_TOOL_NAME_LETTERS) == 0 &&
           *gaps[NAME + 1] != '\0';
}

static size_t common_end(const char *left, const char *right) {
    size_t size = 0;
    while (size < strlen(left) && size < strlen(right) &&
           left[strlen(left) - 1 - size] == right[strlen(right) - 1 - size]) {
        size++;
    }
    return size;
}

static const char *without_end(learner *self, const char *text, size_t size) {
    return copy(self, text, text + strlen(text) - size);
}

/* These two return what ends the last argument, or NULL if the calls are not of their kind. */
static const char *learn_json(learner *self, const char **gaps, mlpc_call_format *format) {
    if (common_end(gaps[KEY], "{\"") != 2 || !mlpc_starts_with(gaps[VALUE], "\":") ||
        !mlpc_starts_with(gaps[NEXT_NAME], "\"}")) {
        return NULL;
    }
    format->middle = without_end(self, gaps[KEY], 2);
    return "\"}";
}

static const char *learn_pairs(learner *self, const char **gaps, const char *after_bare_name,
                               mlpc_call_format *format) {
    const size_t closing = common_end(after_bare_name, gaps[NEXT_NAME]);
    format->middle = without_end(self, after_bare_name, closing);
    format->value_opening = gaps[VALUE];
    format->value_closing = without_end(self, gaps[NEXT_NAME], closing);
    if (!mlpc_starts_with(gaps[KEY], format->middle) ||
        !mlpc_starts_with(gaps[NEXT_KEY], format->value_closing)) {
        return NULL;
    }
    format->key_opening = gaps[KEY] + strlen(format->middle);
    const bool holds =
        *format->key_opening != '\0' && *format->value_opening != '\0' &&
        *format->value_closing != '\0' && strcmp(gaps[NEXT_VALUE], format->value_opening) == 0 &&
        strcmp(gaps[NEXT_KEY] + strlen(format->value_closing), format->key_opening) == 0;
    return holds ? format->value_closing : NULL;
}

static mlpc_status learn(learner *self, mlpc_error *error) {
    MLPC_TRY(mlpc_json_parse(self->pool, "", SAMPLES, strlen(SAMPLES), &self->samples, error));
    MLPC_TRY(run(self, "word", error));
    const char *text = mlpc_rendered_text(&self->output).bytes;
    const char *end = text + mlpc_find_message(&self->output, 1).first;
    for (; end > text && is_space(end[-1]); end--) {
    }
    self->prompt.bytes = copy(self, text, end);
    self->prompt.size = strlen(self->prompt.bytes);
    if (strstr(self->prompt.bytes, PURPOSE) == NULL) {
        return MLPC_OK;
    }
    const char *one;
    const char *bare;
    const char *two;
    MLPC_TRY(write_calls(self, "one", &one, error));
    MLPC_TRY(write_calls(self, "bare", &bare, error));
    MLPC_TRY(write_calls(self, "two", &two, error));
    const char *gaps[PLACES + 1];
    const char *others[PLACES + 1];
    if (!split(self, one, NEXT_NAME, gaps) || !split(self, bare, KEY, others) ||
        strstr(others[KEY], WORDS[NAME]) != NULL) {
        return MLPC_OK;
    }
    mlpc_call_format format = {.opening = gaps[NAME]};
    const char *last = learn_json(self, gaps, &format);
    last = last != NULL ? last : learn_pairs(self, gaps, others[KEY], &format);
    if (last != NULL) {
        format.closing = gaps[NEXT_NAME] + strlen(last);
        if (split(self, two, PLACES, others) && mlpc_starts_with(others[NEXT_NAME], last) &&
            strlen(others[NEXT_NAME]) > strlen(last)) {
            format.between = others[NEXT_NAME] + strlen(last);
        }
        self->chat->calls = format;
    }
    return mlpc_pool_check(self->pool, error);
}

mlpc_status mlpc_chat_learn_calls(mlpc_pool *pool, mlpc_chat_template *chat, mlpc_error *error) {
    learner self = {.pool = pool, .chat = chat};
    const mlpc_status status = learn(&self, error);
    mlpc_jinja_output_free(&self.output);
    return status;
}
