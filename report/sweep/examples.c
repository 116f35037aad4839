/* Answers that a table changes, as text. */
#include "base/size.h"
#include "report/sweep/sweep.h"

enum {
    TRIED_DOCUMENTS = 24,
    RAW_PROMPT = 96,
    USUAL_ANSWER = 32,
    LONGEST_ANSWER = 128,
    SHOWN_PROMPT = 80
};

/* What stands before a document's last answer. A logged answer is followed by the end of its turn,
 * which the model does not write. */
static mlpc_prompt prompt_of(const mlpc_passage *passage, bool is_raw, size_t max_tokens) {
    const uint8_t *last = memrchr(passage->kinds, MLPC_KIND_GENERATED, passage->length);
    size_t length = passage->length;
    size_t answer = mlpc_min(USUAL_ANSWER, max_tokens - mlpc_min(length, max_tokens));
    if (last != NULL) {
        const size_t end = (size_t)(last - passage->kinds) + 1;
        length = mlpc_max(mlpc_last_answer(passage->kinds, passage->length), 1);
        answer = mlpc_min(end - length, LONGEST_ANSWER);
    } else if (is_raw || answer == 0) {
        length = mlpc_min((passage->length + 1) / 2, RAW_PROMPT);
        answer = mlpc_min(passage->length - length, USUAL_ANSWER);
    }
    mlpc_prompt prompt = mlpc_passage_prompt(passage, length);
    prompt.max_new_tokens = answer;
    return prompt;
}

mlpc_status mlpc_sweep_prompts(mlpc_pool *pool, const mlpc_sweep *sweep,
                               const mlpc_eval_set *eval_set, size_t count, mlpc_prompts *prompts,
                               mlpc_error *error) {
    count = mlpc_min(count, eval_set->passages.count);
    *prompts = (mlpc_prompts){.items = MLPC_NEW(pool, mlpc_prompt, count), .count = count};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < count; index++) {
        prompts->items[index] =
            prompt_of(&eval_set->passages.items[index], sweep->fit.origin.settings.raw,
                      eval_set->variant.model->max_tokens);
    }
    return MLPC_OK;
}

/* Without a tokenizer, the ids. */
static const char *as_text(mlpc_pool *pool, const mlpc_tokenizer *tokenizer, const int32_t *tokens,
                           size_t first, size_t end) {
    mlpc_detokenizer detokenizer = {.tokenizer = tokenizer};
    mlpc_buffer text = {0};
    mlpc_buffer_append(&text, "", 0);
    for (size_t index = first; index < end; index++) {
        if (tokenizer != NULL) {
            mlpc_detokenizer_push(&detokenizer, tokens[index], &text);
        } else if (tokens[index] >= 0) {
            mlpc_buffer_format(&text, " %d", tokens[index]);
        }
    }
    if (tokenizer != NULL) {
        mlpc_detokenizer_finish(&detokenizer, &text);
    }
    const char *result = mlpc_buffer_finish(&text, pool);
    return result != NULL ? result : "";
}

mlpc_status mlpc_find_examples(mlpc_pool *pool, mlpc_sweep *sweep, const mlpc_eval_set *eval_set,
                               const mlpc_generation *generation, const mlpc_table *table,
                               mlpc_error *error) {
    mlpc_prompts prompts;
    mlpc_transcript originals[TRIED_DOCUMENTS];
    mlpc_transcript cached[TRIED_DOCUMENTS];
    mlpc_mlp_hook hook;
    mlpc_generation hooked = *generation;
    hooked.hook = &hook;
    mlpc_tally *tally = MLPC_NEW(pool, mlpc_tally, 1);
    MLPC_TRY(mlpc_sweep_prompts(pool, sweep, eval_set, TRIED_DOCUMENTS, &prompts, error));
    MLPC_TRY(mlpc_attach(pool, generation->model, (mlpc_attach_options){.table = table}, tally,
                         &hook, error));
    MLPC_TRY(mlpc_generate(pool, generation, prompts.items, prompts.count, originals, error));
    MLPC_TRY(mlpc_generate(pool, &hooked, prompts.items, prompts.count, cached, error));
    const mlpc_tokenizer *tokenizer =
        mlpc_tokenizer_if_any(pool, generation->model->location.folder.text);
    const size_t shared = mlpc_common_prefix(prompts.items, prompts.count);
    for (size_t index = 0; index < prompts.count && sweep->example_count < MLPC_MAX_EXAMPLES;
         index++) {
        const mlpc_transcript *one = &originals[index];
        const mlpc_transcript *other = &cached[index];
        const size_t start = prompts.items[index].length;
        size_t fork = start;
        while (fork < mlpc_min(one->length, other->length) &&
               one->tokens[fork] == other->tokens[fork]) {
            fork++;
        }
        if (fork < one->length) {
            sweep->examples[sweep->example_count++] = (mlpc_example){
                as_text(pool, tokenizer, one->tokens,
                        mlpc_max(shared, start - mlpc_min(start, SHOWN_PROMPT)), start),
                as_text(pool, tokenizer, one->tokens, start, fork),
                as_text(pool, tokenizer, one->tokens, fork, one->length),
                as_text(pool, tokenizer, other->tokens, fork, other->length)};
        }
    }
    return mlpc_pool_check(pool, error);
}
