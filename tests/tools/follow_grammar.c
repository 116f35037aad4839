/* Reads jobs as JSON Lines, and writes a line for each. A job has the rules of an answer: "schema",
 * "tools", "must_call", "reasoning" and "template". The result has an "error"; or "samples", as
 * many random texts as the job asks for, and for each of its "texts" whether it is "accepted" and
 * its "messages". A text is parsed a character at a time. */
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "documents/tool_turns.h"
#include "server/parser.h"
#include "text/grammar/matcher.h"

enum { LONGEST_SAMPLE = 600, BYTES = 256 };

/* Each class of bytes is as likely, and what closes something more so. False if it grew too long.
 */
static bool sample(mlpc_matcher *matcher, mlpc_random *random, mlpc_buffer *text) {
    mlpc_match state = matcher->start;
    while (text->size < LONGEST_SAMPLE) {
        if (mlpc_matcher_must_end(matcher, state) ||
            (mlpc_matcher_may_end(matcher, state) && mlpc_random_below(random, 4) == 0)) {
            return true;
        }
        uint8_t chosen = 0;
        double total = 0;
        for (unsigned byte = 0; byte < BYTES; byte++) {
            const bool begins_class =
                byte == 0 || matcher->classes[byte] != matcher->classes[byte - 1];
            const double weight = byte != 0 && strchr("\"]}", (int)byte) != NULL ? 4
                                  : begins_class                                 ? 1
                                                                                 : 0.05;
            if (mlpc_matcher_step(matcher, state, (uint8_t)byte) != MLPC_NO_MATCH &&
                mlpc_random_uniform(random) * (total += weight) < weight) {
                chosen = (uint8_t)byte;
            }
        }
        if (total == 0) {
            abort(); /* a dead end */
        }
        mlpc_buffer_append(text, &chosen, 1);
        state = mlpc_matcher_step(matcher, state, chosen);
    }
    return false;
}

static void follow(mlpc_pool *pool, mlpc_matcher *matcher, const mlpc_answer_rules *rules,
                   const char *text, cJSON *accepted, cJSON *messages) {
    MLPC_SCOPED_BUFFER events = {0};
    mlpc_answer_parser parser = {rules, 0, .events = &events};
    mlpc_match state = matcher != NULL ? matcher->start : MLPC_NO_MATCH;
    for (; *text != '\0'; text++) {
        state = matcher != NULL ? mlpc_matcher_step(matcher, state, (uint8_t)*text) : state;
        mlpc_buffer_append(&parser.text, text, 1);
        if ((text[1] & 0xC0) != 0x80) {
            mlpc_answer_parser_run(&parser, false);
        }
    }
    mlpc_answer_parser_run(&parser, true);
    mlpc_buffer_free(&parser.text);
    mlpc_json_put_bool(accepted, NULL, matcher == NULL || mlpc_matcher_may_end(matcher, state));
    mlpc_events_put_message(pool, mlpc_json_put_object(messages, NULL), &events, 0, 0,
                            (mlpc_text){"", 0});
}

static mlpc_status run(mlpc_pool *pool, const char *line, cJSON *result, mlpc_error *error) {
    cJSON *job;
    MLPC_TRY(mlpc_json_parse(pool, "the job", line, strlen(line), &job, error));
    const char *template = cJSON_GetStringValue(mlpc_json_get(job, "template"));
    mlpc_chat_template *chat;
    MLPC_TRY(mlpc_chat_template_create(pool, "the template",
                                       template != NULL ? template : "{{ 1 }}", job, &chat, error));
    size_t reasoning = 0;
    mlpc_json_as_size(mlpc_json_get(job, "reasoning"), &reasoning);
    mlpc_answer_rules rules = {.schema = mlpc_json_get(job, "schema"),
                               .must_call = cJSON_IsTrue(mlpc_json_get(job, "must_call")),
                               .format = mlpc_chat_call_format(chat),
                               .reasoning = (mlpc_reasoning)reasoning};
    mlpc_read_tools(pool, mlpc_json_get(job, "tools"), &rules.tools);
    mlpc_json_put_string(result, "opening", rules.format->opening);
    const mlpc_grammar *grammar;
    MLPC_TRY(mlpc_answer_grammar(pool, &rules, &grammar, error));
    mlpc_matcher *matcher = grammar != NULL ? mlpc_matcher_create(pool, grammar) : NULL;
    size_t count = 0;
    if (matcher != NULL) {
        matcher->work = SIZE_MAX;
        mlpc_json_as_size(mlpc_json_get(job, "samples"), &count);
    }
    cJSON *samples = mlpc_json_put_array(result, "samples");
    for (mlpc_random random = {0}; count > 0; count--) {
        MLPC_SCOPED_BUFFER text = {0};
        if (sample(matcher, &random, &text)) {
            mlpc_json_put_text(samples, NULL, text.data, text.size);
        }
    }
    cJSON *accepted = mlpc_json_put_array(result, "accepted");
    cJSON *messages = mlpc_json_put_array(result, "messages");
    const cJSON *texts = mlpc_json_get(job, "texts");
    for (const cJSON *text = texts != NULL ? texts->child : NULL; text != NULL; text = text->next) {
        follow(pool, matcher, &rules, text->valuestring, accepted, messages);
    }
    return mlpc_pool_check(pool, error);
}

int main(void) {
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        MLPC_SCOPED_POOL pool = {0};
        cJSON *result = mlpc_json_new(&pool);
        mlpc_error error;
        if (run(&pool, line, result, &error) != MLPC_OK) {
            mlpc_json_put_string(result, "error", error.message);
        }
        puts(mlpc_json_print(&pool, result, false));
    }
    free(line);
    return 0;
}
