#include "server/unsupported.h"

#include <string.h>

/* Null and an empty string, list or object always pass. A field that only tunes one of these, as
 * mirostat_tau does, changes nothing by itself. */
typedef struct unsupported_field {
    const char *name;
    const char *neutral; /* its other values that pass, as compact JSON, with spaces between */
} unsupported_field;

/* Each list ends with no name. */
static const unsupported_field FIELDS[] = {
    /* OpenAI's. */
    {"audio", ""},
    {"function_call", "\"none\" \"auto\""},
    {"functions", ""},
    {"modalities", "[\"text\"]"},
    {"moderation", ""},
    {"reasoning_effort", "\"none\""},
    {"verbosity", "\"medium\""},
    /* vLLM's. */
    {"allowed_token_ids", ""},
    {"bad_words", ""},
    {"best_of", "1"},
    {"chat_template", ""},
    {"documents", ""},
    {"echo", "false"},
    {"guided_choice", ""},
    {"guided_grammar", ""},
    {"guided_json", ""},
    {"guided_regex", ""},
    {"include_reasoning", "true"},
    {"include_stop_str_in_output", "false"},
    {"length_penalty", "1"},
    {"logits_processors", ""},
    {"logprob_token_ids", ""},
    {"media_io_kwargs", ""},
    {"min_tokens", "0"},
    {"mm_processor_kwargs", ""},
    {"prompt_logprobs", ""},
    {"repetition_detection", ""},
    {"return_prompt_text", "false"},
    {"return_token_ids", "false"},
    {"skip_special_tokens", "true"},
    {"stop_token_ids", ""},
    {"structural_tag", ""},
    {"structured_outputs", ""},
    {"thinking_token_budget", "-1"},
    {"truncate_prompt_tokens", ""},
    {"use_beam_search", "false"},
    {"vllm_xargs", ""},
    {"watermarking", "false"},
    /* llama.cpp's. */
    {"adaptive_target", "-1"},
    {"dry_multiplier", "0"},
    {"dynatemp_range", "0"},
    {"generation_prompt", ""},
    {"grammar", ""},
    {"json_schema", ""},
    {"lora", ""},
    {"min_keep", "0 1"},
    {"mirostat", "0"},
    {"n_cmpl", "1"},
    {"n_indent", "0"},
    {"n_probs", "0"},
    {"preserved_tokens", ""},
    {"reasoning_budget", "-1"},
    {"reasoning_budget_tokens", "-1"},
    {"reasoning_format", "\"none\" \"auto\""},
    {"repeat_penalty", "1"},
    {"return_tokens", "false"},
    {"samplers", ""},
    {"t_max_predict_ms", "-1 0"},
    {"tfs_z", "1"},
    {"thinking_budget_tokens", "-1"},
    {"top_n_sigma", "-1 0"},
    {"typical_p", "1"},
    {"xtc_probability", "0"},
    /* Those of Transformers and of other servers, which clients send by mistake. */
    {"max_new_tokens", ""},
    {"max_output_tokens", ""},
    {"no_repeat_ngram_size", "0"},
    {"num_beams", "1"},
    {"num_predict", ""},
    {"options", ""},
    {"reasoning", ""},
    {"regex", ""},
    {"stop_sequences", ""},
    {"think", ""},
    {"thinking", ""},
    {"top_a", "0"},
    {NULL, NULL},
};

/* And those of one API. */
static const unsupported_field CHAT_FIELDS[] = {{"add_special_tokens", "false"}, {NULL, NULL}};
static const unsupported_field COMPLETION_FIELDS[] = {
    {"add_special_tokens", "true"}, {"suffix", ""}, {"tools", ""}, {NULL, NULL}};
static const unsupported_field RESPONSE_FIELDS[] = {
    {"add_special_tokens", "false"},
    {"background", "false"},
    {"context_management", ""},
    {"conversation", ""},
    {"include", "[\"reasoning.encrypted_content\"]"},
    {"logprobs", "false"},
    {"max_tool_calls", ""},
    {"n", "1"},
    {"previous_response_id", ""},
    {"prompt", ""},
    {"top_logprobs", "0"},
    {"truncation", "\"disabled\""},
    {NULL, NULL}};

static bool is_empty(const cJSON *value) {
    return !mlpc_json_has_content(value) && !cJSON_IsFalse(value);
}

static bool is_listed(const char *list, const char *word) {
    const char *found = strstr(list, word);
    return found != NULL && (found == list || found[-1] == ' ') &&
           strchr(" ", found[strlen(word)]) != NULL;
}

static mlpc_status refuse_any(mlpc_pool *pool, const cJSON *request,
                              const unsupported_field *fields, mlpc_error *error) {
    for (const unsupported_field *field = fields; field->name != NULL; field++) {
        const cJSON *value = mlpc_json_get(request, field->name);
        if (is_empty(value)) {
            continue;
        }
        const char *text = mlpc_json_print(pool, value, false);
        MLPC_TRY(mlpc_pool_check(pool, error));
        MLPC_FAIL_IF(!is_listed(field->neutral, text), error, MLPC_ERROR_INPUT,
                     "\"%s\" is not supported; leave it out%s%.*s", field->name,
                     *field->neutral != '\0' ? ", or send " : "", (int)strcspn(field->neutral, " "),
                     field->neutral);
    }
    return MLPC_OK;
}

mlpc_status mlpc_refuse_unsupported(mlpc_pool *pool, const cJSON *request, mlpc_api api,
                                    mlpc_error *error) {
    /* An empty object turns this one on. */
    MLPC_FAIL_IF(mlpc_json_get(request, "web_search_options") != NULL, error, MLPC_ERROR_INPUT,
                 "\"web_search_options\" is not supported; leave it out");
    MLPC_TRY(refuse_any(pool, request, FIELDS, error));
    return refuse_any(pool, request,
                      api == MLPC_API_CHAT          ? CHAT_FIELDS
                      : api == MLPC_API_COMPLETIONS ? COMPLETION_FIELDS
                                                    : RESPONSE_FIELDS,
                      error);
}
