/* The schema compiler, on any schema. */
#include "base/random.h"
#include "documents/json_scanner.h"
#include "tests/fuzz/fuzz.h"
#include "text/grammar/answer.h"
#include "text/grammar/matcher.h"

enum { WALKS = 4, LONGEST_WALK = 200, BYTES = 256 };

/* A random path never meets a dead end, and where it ends it is JSON. */
static void walk(mlpc_pool *pool, mlpc_matcher *matcher, mlpc_random *random, bool is_json) {
    char text[LONGEST_WALK + 1] = "";
    size_t size = 0;
    mlpc_match state = matcher->start;
    for (; size < LONGEST_WALK && !mlpc_matcher_may_end(matcher, state); size++) {
        mlpc_match next = MLPC_NO_MATCH;
        const size_t first = mlpc_random_below(random, BYTES);
        for (size_t tried = 0; tried < BYTES && next == MLPC_NO_MATCH; tried++) {
            text[size] = (char)(first + 37 * tried);
            next = mlpc_matcher_step(matcher, state, (uint8_t)text[size]);
        }
        REQUIRE(next != MLPC_NO_MATCH);
        state = next;
    }
    if (is_json && mlpc_matcher_may_end(matcher, state)) {
        cJSON *value;
        REQUIRE(fuzz_is_utf8((mlpc_text){text, size}));
        REQUIRE(mlpc_json_parse_cell(pool, (mlpc_text){text, size}, &value, NULL) == MLPC_OK &&
                value != NULL);
    }
}

static mlpc_status try_rules(mlpc_pool *pool, const mlpc_answer_rules *rules, mlpc_error *error) {
    const mlpc_grammar *grammar;
    MLPC_TRY(mlpc_answer_grammar(pool, rules, &grammar, error));
    mlpc_matcher *matcher = mlpc_matcher_create(pool, grammar);
    MLPC_TRY(mlpc_pool_check(pool, error));
    matcher->work = SIZE_MAX;
    mlpc_random random = {mlpc_grammar_size(grammar)};
    for (size_t round = 0; round < WALKS; round++) {
        walk(pool, matcher, &random, rules->tools == NULL);
    }
    return MLPC_OK;
}

mlpc_status fuzz_schema(mlpc_pool *pool, fuzz_input input, mlpc_error *error) {
    MLPC_FAIL_IF(!fuzz_is_utf8(input.content), error, MLPC_ERROR_INPUT, "a request is in UTF-8");
    cJSON *schema;
    MLPC_TRY(
        mlpc_json_parse(pool, input.name, input.content.bytes, input.content.size, &schema, error));
    /* As the parameters of a tool that is not strict, with its members outside JSON. */
    const mlpc_call_format format = {"<", "", "><", ">", "[", "=", "]"};
    cJSON *tools = mlpc_json_put_array(mlpc_json_new(pool), "tools");
    cJSON *function = mlpc_json_put_object(mlpc_json_put_object(tools, NULL), "function");
    mlpc_json_put_string(function, "name", "f");
    mlpc_json_put_copy(function, "parameters", schema);
    try_rules(pool, &(mlpc_answer_rules){.tools = tools, .must_call = true, .format = &format},
              NULL);
    return try_rules(pool, &(mlpc_answer_rules){.schema = schema, .format = &format}, error);
}
