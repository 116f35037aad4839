/* A model's folder: its tokenizer and template, and its weights through a forward pass. */
#include "engine/memory.h"
#include "engine/workload.h"
#include "kernels/choice.h"
#include "tests/fuzz/fuzz.h"
#include "text/chat/tokenize.h"
#include "text/tokenizer/tokenizer.h"

static const char TEXT[] = "Where's my card?\n\n  caf\xC3\xA9 1234 \xE4\xBD\xA0<|im_end|> \t";

static mlpc_status round_trip(mlpc_tokenizer *tokenizer, mlpc_text text, mlpc_error *error) {
    mlpc_buffer ids = {0};
    mlpc_buffer decoded = {0};
    const mlpc_status status =
        mlpc_tokenizer_encode(tokenizer, text.bytes, text.size, true, &ids, error);
    mlpc_detokenizer detokenizer = {.tokenizer = tokenizer};
    for (size_t done = 0; status == MLPC_OK && done < ids.size; done += sizeof(int32_t)) {
        int32_t id;
        memcpy(&id, ids.data + done, sizeof id);
        REQUIRE(id >= 0);
        mlpc_detokenizer_push(&detokenizer, id, &decoded);
    }
    mlpc_detokenizer_finish(&detokenizer, &decoded);
    REQUIRE(fuzz_is_utf8((mlpc_text){decoded.data, decoded.size}));
    mlpc_buffer_free(&ids);
    mlpc_buffer_free(&decoded);
    return status;
}

static void check_spans(const mlpc_buffer *spans, size_t size) {
    for (size_t index = 0; index < spans->size / sizeof(mlpc_answer_span); index++) {
        const mlpc_answer_span span = ((const mlpc_answer_span *)spans->data)[index];
        REQUIRE(span.first <= size && span.words_end <= size && span.limit <= size);
    }
}

/* Whatever the messages spell, the control tokens are those of an empty conversation. */
static size_t count_controls(const mlpc_chat_tokenizer *chat, mlpc_text text) {
    const mlpc_message messages[] = {
        {"user", .content = text}, {"assistant", .content = text}, {"user", .content = text}};
    const mlpc_conversation conversation = {messages, MLPC_COUNT(messages), true,
                                            .finds_answers = true};
    mlpc_chat_text rendered = {0};
    mlpc_buffer ids = {0};
    mlpc_buffer answers = {0};
    size_t count = 0;
    if (mlpc_chat_template_render(chat->template, &conversation, &rendered, NULL) == MLPC_OK &&
        mlpc_chat_tokenize(chat, &rendered, &ids, &answers, NULL) == MLPC_OK) {
        check_spans(&rendered.answers, rendered.rendered.text.size);
        check_spans(&answers, ids.size / sizeof(int32_t));
        for (size_t index = 0; index < ids.size / sizeof(int32_t); index++) {
            count += chat->is_control[((int32_t *)ids.data)[index]];
        }
    }
    mlpc_chat_text_free(&rendered);
    mlpc_buffer_free(&ids);
    mlpc_buffer_free(&answers);
    return count;
}

/* The content of text.txt is what is encoded. */
mlpc_status fuzz_tokenizer(mlpc_pool *pool, fuzz_input input, mlpc_error *error) {
    const bool is_text = strstr(input.name, "text.txt") != NULL && fuzz_is_utf8(input.content);
    const mlpc_text text = is_text ? input.content : (mlpc_text){TEXT, strlen(TEXT)};
    mlpc_tokenizer *tokenizer;
    MLPC_TRY(mlpc_tokenizer_load(pool, input.folder, &tokenizer, error));
    MLPC_TRY(round_trip(tokenizer, text, error));
    mlpc_chat_template *template;
    mlpc_chat_tokenizer chat;
    MLPC_TRY(mlpc_chat_template_load(pool, input.folder, NULL, &template, error));
    MLPC_TRY(mlpc_chat_tokenizer_create(pool, template, tokenizer, -1, &chat, error));
    REQUIRE(count_controls(&chat, text) == count_controls(&chat, (mlpc_text){"", 0}) || !is_text);
    return MLPC_OK;
}

/* Its prompt.jsonl may ask about an image. */
mlpc_status fuzz_model(mlpc_pool *pool, fuzz_input input, mlpc_error *error) {
    const char *file = mlpc_pool_format(pool, "%s/prompt.jsonl", input.folder);
    mlpc_workload_options options = MLPC_WORKLOAD_DEFAULTS;
    options.model = (mlpc_model_options){.name = input.folder,
                                         .memory = mlpc_memory_resident() + ((size_t)256 << 20),
                                         .threads = 1,
                                         .device = MLPC_DEVICE_CPU};
    options.source.files = (mlpc_names){&file, 1};
    options.source.max_tokens = 500;
    options.settings.max_new_tokens = 2;
    options.settings.chat_template = strcmp(input.folder, "smolvlm") == 0 ? "smolvlm" : "qwen3.5";
    mlpc_workload workload;
    MLPC_TRY(mlpc_workload_open(pool, &options, NULL, NULL, &workload, error));
    const mlpc_prompts *prompts = &workload.prompts;
    size_t peak;
    MLPC_TRY(mlpc_limit_states(&workload.generation, prompts->items, 1, 0, &peak, error));
    mlpc_transcript answer;
    MLPC_TRY(mlpc_generate(pool, &workload.generation, prompts->items, 1, &answer, error));
    REQUIRE(prompts->items->max_new_tokens == 0 ||
            (size_t)answer.tokens[answer.length - 1] < workload.model->vocabulary);
    return MLPC_OK;
}
