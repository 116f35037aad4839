#include "verify/out_of_domain.h"

#include "engine/memory.h"
#include "prompts/encoder.h"

static const char *const QUESTIONS[MLPC_OUT_OF_DOMAIN_QUESTIONS] = {
    "Why do leaves change colour in autumn?",
    "My laptop will not wake from sleep. What should I try?",
    "Translate into French: the train leaves at noon.",
    "Write a haiku about a lighthouse.",
    "Who ruled Egypt before the Romans came?",
    "How long should I boil an egg?",
    "A shelf holds 14 books and I add 9. How many are there?",
    "What does this do? for i in range(3): print(i * i)",
    "My parcel was marked as delivered, but it never came.",
    "Is it safe to take ibuprofen with coffee?",
    "Explain the offside rule.",
    "Plan two days in Lisbon for a family.",
    "Summarise: the council voted to close the bridge until May.",
    "I was charged twice for one order.",
    "What is the difference between a virus and a bacterium?",
    "Tell me a joke about penguins.",
    "How do I get red wine out of a carpet?",
    "Can my landlord keep the deposit?",
    "title: Night Ferry | genre: thriller | year: 1998 | rating: 3",
    "Draft an email that asks for Friday off.",
    "Which planet has the most moons?",
    "How do I tune a guitar by ear?",
    "I feel nervous before every exam.",
    "Wie spät ist es in Tokio?",
    "What causes inflation?",
    "Fix the grammar: him and me goes there yesterday.",
    "My dog keeps chewing the furniture.",
    "SELECT name FROM staff WHERE age > 40; why is this slow?",
    "Recommend a novel for a long flight.",
    "When should I prune apple trees?",
    "The brakes squeal when the car is cold.",
    "Compare wind power with solar power.",
    "How do I reset my password?",
    "What rhymes with orange?",
    "Is free will an illusion?",
    "Give me three names for a bakery.",
    "How does a bill become law?",
    "Convert 5 miles to kilometres.",
    "What should a beginner lift at the gym?",
    "Describe the plot of Hamlet.",
};

/* It gives none if the model has no tokenizer or no chat template that we can follow. */
static mlpc_status encode(mlpc_pool *pool, const mlpc_model *model, mlpc_prompt_settings settings,
                          mlpc_prompt *prompts, size_t *count, mlpc_error *error) {
    const mlpc_prompt_source source = {.continue_raw = true};
    mlpc_pool tools = {0};
    mlpc_encoder encoder = {
        .pool = &tools, .model = model, .source = &source, .settings = &settings};
    settings.max_new_tokens = MLPC_OUT_OF_DOMAIN_ANSWER_TOKENS;
    mlpc_status status = MLPC_OK;
    for (size_t index = 0; index < MLPC_COUNT(QUESTIONS) && status == MLPC_OK; index++) {
        const mlpc_document document = {.path = "",
                                        .text = {QUESTIONS[index], strlen(QUESTIONS[index])}};
        const char *reason;
        status = mlpc_encode(&encoder, pool, &document, &prompts[*count], &reason, error);
        *count = status == MLPC_OK ? *count + (reason == NULL) : 0;
    }
    mlpc_pool_clear(&tools);
    return mlpc_is_system_failure(status) ? status : MLPC_OK;
}

mlpc_status mlpc_out_of_domain_ask(mlpc_pool *pool, const mlpc_model *model,
                                   const mlpc_origin *origin, size_t most, mlpc_passages *passages,
                                   mlpc_error *error) {
    mlpc_prompt prompts[MLPC_COUNT(QUESTIONS)];
    size_t count = 0;
    *passages = (mlpc_passages){0};
    MLPC_TRY(encode(pool, model, origin->settings, prompts, &count, error));
    count = mlpc_min(count, most);
    if (count == 0) {
        return MLPC_OK;
    }
    mlpc_pool engine = {0};
    mlpc_generation generation;
    mlpc_status status =
        mlpc_generation_create(&engine, model, &origin->sampling, 0, &generation, error);
    if (status == MLPC_OK) {
        status = mlpc_limit_states(&generation, prompts, count,
                                   mlpc_transcripts_bytes(prompts, count), NULL, error);
    }
    if (status == MLPC_OK) {
        status = mlpc_passages_write(pool, &generation, prompts, count, passages, error);
    }
    mlpc_pool_clear(&engine);
    return status;
}
