#include "model/tokenizer/config.h"

#include <string.h>

#define QWEN_WORD_PATTERN(letters)                                                                 \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?[" letters "]+|\\p{N}| ?[^\\s" letters     \
    "\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

static const mlpc_tokenizer_class classes[] = {
    {.name = "TokenizersBackend"},
    {.name = "PreTrainedTokenizer"},
    {.name = "LlamaTokenizer"}, /* if its file is byte-level; any other is refused later */
    {.name = "GPT2Tokenizer",
     .word_pattern = MLPC_GPT2_WORD_PATTERN,
     .default_keys = {"bos_token", "eos_token", "unk_token"}},
    {.name = "Qwen2Tokenizer",
     .word_pattern = QWEN_WORD_PATTERN("\\p{L}"),
     .nfc = true,
     .prefixes_words = true,
     .resets_named_tokens = true,
     .default_keys = {"eos_token", "unk_token", "pad_token"}},
    {.name = "Qwen3_5Tokenizer",
     .word_pattern = QWEN_WORD_PATTERN("\\p{L}\\p{M}"),
     .nfc = true,
     .prefixes_words = true,
     .default_keys = {"eos_token", "unk_token", "pad_token"}},
};

static const struct {
    const char *model_type;
    const char *class_name;
    bool overrides; /* whatever class the files name */
} classes_by_model[] = {
    {"gpt2", "GPT2Tokenizer", false},
    {"qwen2", "Qwen2Tokenizer", true},
    {"qwen3", "Qwen2Tokenizer", false},
    {"qwen3_5", "Qwen3_5Tokenizer", true},
    {"qwen3_5_text", "Qwen3_5Tokenizer", false},
};

static const char *get_string(const cJSON *object, const char *key, const char *otherwise) {
    const char *text = cJSON_GetStringValue(mlpc_json_get(object, key));
    return text != NULL ? text : otherwise;
}

const char *mlpc_token_content(const cJSON *token) {
    return get_string(token, "content", cJSON_GetStringValue(token));
}

const char *mlpc_step_type(const cJSON *step) {
    return get_string(step, "type", "none");
}

mlpc_status mlpc_tokenizer_read_optional(mlpc_pool *pool, const char *path, cJSON **root,
                                         mlpc_error *error) {
    if (mlpc_path_exists(path)) {
        return mlpc_json_read(pool, path, root, error);
    }
    *root = mlpc_json_new(pool);
    return mlpc_pool_check(pool, error);
}

static const char *class_name(const cJSON *tokenizer_config, const cJSON *model_config) {
    const char *name = get_string(tokenizer_config, "tokenizer_class",
                                  get_string(model_config, "tokenizer_class", NULL));
    const char *model_type = get_string(model_config, "model_type", "");
    for (size_t index = 0; index < MLPC_COUNT(classes_by_model); index++) {
        if (strcmp(model_type, classes_by_model[index].model_type) == 0 &&
            (name == NULL || classes_by_model[index].overrides)) {
            return classes_by_model[index].class_name;
        }
    }
    return name != NULL ? name : classes[0].name;
}

static mlpc_status find_class(const char *name, mlpc_tokenizer_config *config, mlpc_error *error) {
    for (size_t index = 0; index < MLPC_COUNT(classes); index++) {
        const size_t length = strlen(classes[index].name);
        if (strncmp(name, classes[index].name, length) == 0 &&
            (name[length] == '\0' || strcmp(name + length, "Fast") == 0)) {
            config->class = &classes[index];
            return MLPC_OK;
        }
    }
    return mlpc_fail(error, MLPC_ERROR_INPUT,
                     "%s: the tokenizer class \"%s\" is not supported; if tokenizer.json describes "
                     "it fully, set \"tokenizer_class\" to \"%s\"",
                     config->path.text, name, classes[0].name);
}

/* special_tokens_map.json wins, but only over a config that does not list its added tokens. */
static mlpc_status merge_special_tokens_map(mlpc_pool *pool, const char *folder, cJSON *root,
                                            mlpc_error *error) {
    if (mlpc_json_get(root, "added_tokens_decoder") != NULL) {
        return MLPC_OK;
    }
    cJSON *map;
    const mlpc_path path = mlpc_path_join(folder, "special_tokens_map.json");
    MLPC_TRY(mlpc_tokenizer_read_optional(pool, path.text, &map, error));
    for (cJSON *token = map->child; token != NULL; token = token->next) {
        cJSON_DeleteItemFromObjectCaseSensitive(root, token->string);
        if (!cJSON_AddItemReferenceToObject(root, token->string, token)) {
            return mlpc_out_of_memory(error);
        }
    }
    return MLPC_OK;
}

static mlpc_status add_defaults(const mlpc_tokenizer_class *class, cJSON *root, mlpc_error *error) {
    for (const char *const *key = class->default_keys; *key != NULL; key++) {
        if (cJSON_GetObjectItemCaseSensitive(root, *key) == NULL &&
            cJSON_AddStringToObject(root, *key, "<|endoftext|>") == NULL) {
            return mlpc_out_of_memory(error);
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_tokenizer_config_read(mlpc_pool *pool, const char *folder,
                                       mlpc_tokenizer_config *config, mlpc_error *error) {
    cJSON *root;
    cJSON *model_config;
    const mlpc_path model_path = mlpc_path_join(folder, "config.json");
    config->path = mlpc_path_join(folder, "tokenizer_config.json");
    MLPC_TRY(mlpc_tokenizer_read_optional(pool, config->path.text, &root, error));
    MLPC_TRY(mlpc_tokenizer_read_optional(pool, model_path.text, &model_config, error));
    config->root = root;
    if (mlpc_json_get(model_config, "base_config") != NULL) {
        model_config = cJSON_GetObjectItemCaseSensitive(model_config, "base_config");
    }
    const char *name = class_name(root, model_config);
    config->is_class_inferred = strcmp(name, class_name(root, NULL)) != 0;
    MLPC_TRY(find_class(name, config, error));
    MLPC_TRY(merge_special_tokens_map(pool, folder, root, error));
    return add_defaults(config->class, root, error);
}
