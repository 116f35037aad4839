/* A model's template is recognised when its outline equals that of a template written below or, for
 * the long ones of which many editions exist, when it has all of a family's marks. */
#include "model/chat_format.h"

#include <string.h>

#include "model/jinja_outline.h"
#include "model/tokenizer/config.h"

#define MAX_TEMPLATE_BYTES ((size_t)1 << 20)
#define KNOWN_NAMES "chatml, smollm2, llama3, llama3.1, qwen2, qwen3, qwen3.5 or smolvlm"

static const mlpc_turn_format chatml_turn = {"<|im_start|>", "\n", "<|im_end|>\n", false, false};
static const mlpc_turn_format trimmed_chatml_turn = {"<|im_start|>", "\n", "<|im_end|>\n", true,
                                                     false};
static const mlpc_turn_format llama3_turn = {"<|start_header_id|>", "<|end_header_id|>\n\n",
                                             "<|eot_id|>", true, false};
static const mlpc_turn_format smolvlm_turn = {"", ":", "<end_of_utterance>\n", false, true};

enum { CHATML, SMOLLM2, LLAMA3, LLAMA31, QWEN2, QWEN3, QWEN35, SMOLVLM };

static const mlpc_chat_template formats[] = {
    [CHATML] = {.name = "chatml", .turn = &chatml_turn},
    [SMOLLM2] = {.name = "smollm2",
                 .turn = &chatml_turn,
                 .default_system =
                     "You are a helpful AI assistant named SmolLM, trained by Hugging Face"},
    [LLAMA3] = {.name = "llama3", .turn = &llama3_turn, .begins_with_bos = true},
    [LLAMA31] = {.name = "llama3.1",
                 .turn = &llama3_turn,
                 .begins_with_bos = true,
                 .has_tools = true,
                 .default_system = "",
                 .preface = "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n"},
    [QWEN2] = {.name = "qwen2",
               .turn = &chatml_turn,
               .has_tools = true,
               .default_system =
                   "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."},
    [QWEN3] = {.name = "qwen3",
               .turn = &chatml_turn,
               .has_tools = true,
               .thought = MLPC_THOUGHT_OPENED_BY_MODEL},
    [QWEN35] = {.name = "qwen3.5",
                .turn = &trimmed_chatml_turn,
                .has_tools = true,
                .thought = MLPC_THOUGHT_OPENED_BY_TEMPLATE},
    [SMOLVLM] = {.name = "smolvlm", .turn = &smolvlm_turn, .bos = "<|im_start|>"},
};

/* Stands for the default system prompt, which may be any constant text. */
#define ANY_PROMPT "\a"

#define EACH_MESSAGE(body) "{% for message in messages %}" body "{% endfor %}"
#define IF(condition, body) "{% if " condition " %}" body "{% endif %}"
#define OUTPUT(expression) "{{ " expression " }}"
#define NO_SYSTEM_TURN "messages[0].role != 'system'"

#define CHATML_TURN                                                                                \
    OUTPUT("'<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n'")
#define CHATML_SYSTEM OUTPUT("'<|im_start|>system\n" ANY_PROMPT "<|im_end|>\n'")
#define CHATML_ANSWER IF("add_generation_prompt", OUTPUT("'<|im_start|>assistant\n'"))

#define LLAMA3_TURN                                                                                \
    "'<|start_header_id|>' + message.role + '<|end_header_id|>\n\n' + message.content | trim + "   \
    "'<|eot_id|>'"
#define LLAMA3_ANSWER                                                                              \
    IF("add_generation_prompt", OUTPUT("'<|start_header_id|>assistant<|end_header_id|>\n\n'"))

static const struct spelling {
    int format;
    bool begins_with_bos;
    const char *source;
} spellings[] = {
    {CHATML, false, EACH_MESSAGE(CHATML_TURN) CHATML_ANSWER},
    {CHATML, true, OUTPUT("bos_token") EACH_MESSAGE(CHATML_TURN) CHATML_ANSWER},
    {SMOLLM2, false,
     EACH_MESSAGE(IF("loop.first and " NO_SYSTEM_TURN, CHATML_SYSTEM) CHATML_TURN) CHATML_ANSWER},
    {SMOLLM2, false, IF(NO_SYSTEM_TURN, CHATML_SYSTEM) EACH_MESSAGE(CHATML_TURN) CHATML_ANSWER},
    {LLAMA3, true, OUTPUT("bos_token") EACH_MESSAGE(OUTPUT(LLAMA3_TURN)) LLAMA3_ANSWER},
    {LLAMA3, true,
     "{% set loop_messages = messages %}{% for message in loop_messages %}"
     "{% set content = " LLAMA3_TURN " %}"
     "{% if loop.index0 == 0 %}{% set content = bos_token + content %}{% endif %}"
     "{{ content }}{% endfor %}" LLAMA3_ANSWER},
};

/* A template is of the first family whose marks all stand in its outline, and whose `stranger` does
 * not: that marks a relative which writes something else, such as today's date. */
static const struct family {
    int format;
    const char *marks[4];
    const char *stranger;
} families[] = {
    {QWEN35,
     {"<|im_start|>assistant\n", "<think>\n\n</think>\n\n", "<|vision_start|>", "| trim "},
     "reasoning_effort"},
    {QWEN3,
     {"<|im_start|>assistant\n", "<think>\n\n</think>\n\n", "last_query_index", "<tool_response>"},
     "<|vision_start|>"},
    {SMOLVLM, {"<|im_start|>", "| capitalize ", "<end_of_utterance>\n", "Assistant:"}, "bos_token"},
    {QWEN2,
     {"<|im_start|>assistant\n", "<|im_start|>system\nYou are ", "<tool_response>",
      "<tools></tools>"},
     "think>"},
    {LLAMA31,
     {"<|start_header_id|>assistant<|end_header_id|>\n\n",
      "Cutting Knowledge Date: December 2023\n", "26 Jul 2024", "| trim "},
     "strftime_now"},
};

/* Many templates begin with this, which changes nothing. */
static const char idle_preamble[] =
    IF("not add_generation_prompt is defined", "{% set add_generation_prompt = false %}");

/* Recognising */

/* In `pool`. Empty if the template has no outline. */
static const char *outline_of(mlpc_pool *pool, mlpc_span source) {
    mlpc_buffer outline = {0};
    if (!mlpc_jinja_outline(source, &outline)) {
        mlpc_buffer_truncate(&outline, 0);
    }
    const char *text = mlpc_buffer_finish(&outline, pool);
    return text != NULL ? text : "";
}

/* Sets `prompt` to the text that stands in `outline` where `known` has ANY_PROMPT. */
static bool outlines_match(const char *outline, const char *known, mlpc_span *prompt) {
    const char *wildcard = strchr(known, *ANY_PROMPT);
    if (wildcard == NULL) {
        return strcmp(outline, known) == 0;
    }
    const size_t size = strlen(outline);
    const size_t head = (size_t)(wildcard - known);
    const size_t tail = strlen(wildcard + 1);
    if (size < head + tail || strncmp(outline, known, head) != 0 ||
        strcmp(outline + size - tail, wildcard + 1) != 0) {
        return false;
    }
    *prompt = (mlpc_span){outline + head, outline + size - tail};
    return memchr(prompt->begin, *MLPC_JINJA_CODE, mlpc_span_size(*prompt)) == NULL;
}

/* A Qwen2 template's own system prompt is the constant text of the turn that its mark opens. */
static void recognise_family(mlpc_pool *pool, const char *outline, mlpc_chat_template *chat) {
    for (const struct family *family = families; family < families + MLPC_COUNT(families);
         family++) {
        bool has_marks = strstr(outline, family->stranger) == NULL;
        for (size_t mark = 0; mark < MLPC_COUNT(family->marks); mark++) {
            has_marks = has_marks && strstr(outline, family->marks[mark]) != NULL;
        }
        if (!has_marks) {
            continue;
        }
        *chat = formats[family->format];
        if (family->format == QWEN2) {
            const char *prompt = strchr(strstr(outline, family->marks[1]), '\n') + 1;
            const char *end = strstr(prompt, "<|im_end|>");
            const size_t size = end != NULL ? (size_t)(end - prompt) : 0;
            chat->default_system = mlpc_pool_format(pool, "%.*s", (int)size, prompt);
            chat->name = size > 0 && size <= strcspn(prompt, MLPC_JINJA_CODE) ? chat->name : NULL;
        }
        return;
    }
}

/* Leaves `chat` as it is if the template is not known. */
static void recognise(mlpc_pool *pool, mlpc_span source, mlpc_chat_template *chat) {
    const char *outline = outline_of(pool, source);
    const char *preamble = outline_of(pool, mlpc_span_of_string(idle_preamble));
    if (strncmp(outline, preamble, strlen(preamble)) == 0) {
        outline += strlen(preamble);
    }
    for (size_t index = 0; index < MLPC_COUNT(spellings); index++) {
        const struct spelling *known = &spellings[index];
        mlpc_span prompt = {NULL, NULL};
        if (outlines_match(outline, outline_of(pool, mlpc_span_of_string(known->source)),
                           &prompt)) {
            *chat = formats[known->format];
            chat->begins_with_bos = known->begins_with_bos;
            if (prompt.begin != NULL) {
                chat->default_system =
                    mlpc_pool_format(pool, "%.*s", (int)mlpc_span_size(prompt), prompt.begin);
            }
            return;
        }
    }
    recognise_family(pool, outline, chat);
}

/* Loading */

typedef struct template_file {
    mlpc_path path;
    mlpc_span source; /* begins at NULL if the model has no template */
} template_file;

/* "chat_template" is a template, or a list of named ones. */
static mlpc_span default_template(const cJSON *config) {
    const cJSON *templates = mlpc_json_get(config, "chat_template");
    const char *source = cJSON_GetStringValue(templates);
    const cJSON *item;
    cJSON_ArrayForEach(item, templates) {
        const char *name = cJSON_GetStringValue(mlpc_json_get(item, "name"));
        if (name != NULL && strcmp(name, "default") == 0) {
            source = cJSON_GetStringValue(mlpc_json_get(item, "template"));
        }
    }
    return source != NULL ? mlpc_span_of_string(source) : (mlpc_span){NULL, NULL};
}

static mlpc_status find_template(mlpc_pool *pool, const char *folder,
                                 const mlpc_tokenizer_config *config, template_file *file,
                                 mlpc_error *error) {
    file->path = mlpc_path_join(folder, "chat_template.jinja");
    if (mlpc_path_exists(file->path.text)) {
        char *text;
        size_t size;
        MLPC_TRY(mlpc_file_read(pool, file->path.text, MAX_TEMPLATE_BYTES, &text, &size, error));
        file->source = (mlpc_span){text, text + size};
        return MLPC_OK;
    }
    cJSON *root;
    file->path = mlpc_path_join(folder, "chat_template.json");
    MLPC_TRY(mlpc_tokenizer_read_optional(pool, file->path.text, &root, error));
    file->source = default_template(root);
    if (file->source.begin == NULL) {
        *file = (template_file){config->path, default_template(config->root)};
    }
    return MLPC_OK;
}

/* A template that was recognised under `name` stays, so that it keeps what the model changed. */
static mlpc_status choose(const char *name, mlpc_chat_template *chat, mlpc_error *error) {
    if (chat->name != NULL && strcmp(name, chat->name) == 0) {
        return MLPC_OK;
    }
    for (size_t index = 0; index < MLPC_COUNT(formats); index++) {
        if (strcmp(name, formats[index].name) == 0) {
            *chat = formats[index];
            return MLPC_OK;
        }
    }
    return mlpc_fail(error, MLPC_ERROR_USAGE,
                     "--chat-template: there is no template called \"%s\"; choose " KNOWN_NAMES,
                     name);
}

static mlpc_status refuse(const char *folder, const template_file *file, mlpc_error *error) {
    const bool absent = file->source.begin == NULL;
    return mlpc_fail(error, MLPC_ERROR_INPUT,
                     "%s: %s; name one with --chat-template (" KNOWN_NAMES "), read the documents "
                     "as running text with --raw, or give them as input_ids",
                     absent ? folder : file->path.text,
                     absent ? "the model has no chat template"
                            : "the chat template is not a known one");
}

mlpc_status mlpc_chat_template_load(mlpc_pool *pool, const char *folder, const char *name,
                                    mlpc_chat_template **chat, mlpc_error *error) {
    mlpc_tokenizer_config config;
    template_file file;
    MLPC_TRY(mlpc_tokenizer_config_read(pool, folder, &config, error));
    MLPC_TRY(find_template(pool, folder, &config, &file, error));
    mlpc_chat_template found = {0};
    if (file.source.begin != NULL) {
        recognise(pool, file.source, &found);
    }
    mlpc_chat_template *result = MLPC_NEW(pool, mlpc_chat_template, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (name != NULL) {
        MLPC_TRY(choose(name, &found, error));
    } else if (found.name == NULL) {
        return refuse(folder, &file, error);
    }
    found.bos = found.begins_with_bos ? mlpc_token_content(mlpc_json_get(config.root, "bos_token"))
                                      : found.bos;
    MLPC_FAIL_IF(found.begins_with_bos && found.bos == NULL, error, MLPC_ERROR_INPUT,
                 "%s: the chat template %s needs a \"bos_token\"; add one, or use --raw",
                 config.path.text, found.name);
    *result = found;
    *chat = result;
    return MLPC_OK;
}

const char *mlpc_chat_template_name(const mlpc_chat_template *chat) {
    return chat->name;
}
