/* The Jinja interpreter, on any template. */
#include "formats/json.h"
#include "tests/fuzz/fuzz.h"
#include "text/jinja/value.h"

/* A template can make the snowman itself, but only by spelling it or by an escape. */
#define SNOWMAN "\xE2\x98\x83"

static const char VARIABLES[] =
    "{\"messages\": [{\"role\": \"system\", \"content\": \" a" SNOWMAN "\\n\\\"<b> \xC3\x9F \"},"
    "{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"12\"}]},"
    "{\"role\": \"assistant\", \"content\": \"<think>" SNOWMAN "</think>x\", \"tool_calls\":"
    "[{\"function\": {\"name\": \"f\", \"arguments\": {\"" SNOWMAN "\": [1, 2.5, null]}}}]}],"
    "\"tools\": null, \"add_generation_prompt\": true, \"bos_token\": \"<s>\"}";

static void define(jinja_run *run, jinja_dict *variables, const void *context) {
    *variables = *mlpc_jinja_from_json(run, context, 1).dict;
}

static void check(const mlpc_jinja_output *output, mlpc_text template) {
    const mlpc_text text = {output->text.data, output->text.size};
    const mlpc_jinja_source *sources = (const mlpc_jinja_source *)output->sources.data;
    REQUIRE(output->sources.size == text.size * sizeof *sources && fuzz_is_utf8(text));
    REQUIRE(output->fault == MLPC_JINJA_NO_FAULT || text.size == 0);
    REQUIRE(fuzz_is_utf8((mlpc_text){output->cause, strlen(output->cause)}));
    if (memmem(template.bytes, template.size, SNOWMAN, 3) == NULL &&
        memmem(template.bytes, template.size, "2603", 4) == NULL) {
        REQUIRE(strstr(output->cause, SNOWMAN) == NULL);
        for (size_t offset = 0; offset + 3 <= text.size; offset++) {
            REQUIRE(memcmp(text.bytes + offset, SNOWMAN, 3) != 0 ||
                    sources[offset] != MLPC_JINJA_TEMPLATE);
        }
    }
}

mlpc_status fuzz_template(mlpc_pool *pool, fuzz_input input, mlpc_error *error) {
    const mlpc_jinja_template *parsed;
    cJSON *variables;
    MLPC_TRY(mlpc_jinja_parse(pool, input.name, input.content.bytes, input.content.size, &parsed,
                              error));
    MLPC_TRY(mlpc_json_parse(pool, "variables", VARIABLES, strlen(VARIABLES), &variables, error));
    const mlpc_jinja_job job = {
        define, variables, 1, {.steps = 200000, .memory = 8 << 20, .output = 1 << 20}};
    mlpc_jinja_output output = {0};
    const mlpc_status status = mlpc_jinja_render(parsed, &job, &output, error);
    if (status == MLPC_OK) {
        check(&output, input.content);
    }
    mlpc_jinja_output_free(&output);
    MLPC_TRY(status);
    MLPC_FAIL_IF(output.fault != MLPC_JINJA_NO_FAULT, error, MLPC_ERROR_INPUT, "line %zu: %s",
                 output.line, output.cause);
    return MLPC_OK;
}
