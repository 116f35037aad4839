#include "text/tokenizer/config.h"

#include <string.h>

#include "base/unicode.h"

static const mlpc_tokenizer_class classes[] = {
    {.name = "TokenizersBackend"}, /* and any that is not listed */
    {.name = "PreTrainedTokenizer"},
    {.name = "LlamaTokenizer"},
    {.name = "GemmaTokenizer"},
    {"GPT2Tokenizer", true, {"bos_token", "eos_token", "unk_token"}},
    {"Qwen2Tokenizer", true, {"eos_token", "unk_token", "pad_token"}},
    {"Qwen3_5Tokenizer", true, {"eos_token", "unk_token", "pad_token"}},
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

bool mlpc_key_names_token(const char *key) {
    const char *last_word = strrchr(key, '_');
    return last_word != NULL && strcmp(last_word, "_token") == 0;
}

const char *mlpc_step_type(const cJSON *step) {
    return get_string(step, "type", "none");
}

mlpc_status mlpc_step_text(const char *path, const cJSON *object, const char *key,
                           const char **text, mlpc_error *error) {
    *text = get_string(object, key, "");
    const size_t size = strlen(*text);
    MLPC_FAIL_IF(size == 0 || mlpc_utf8_size(*text, size) != size, error, MLPC_ERROR_INPUT,
                 "%s: a step's \"%s\" is missing, empty or not UTF-8, which is not supported; "
                 "choose another model",
                 path, key);
    return MLPC_OK;
}

mlpc_status mlpc_replace_step_read(const char *path, const cJSON *step, const char **pattern,
                                   const char **content, mlpc_error *error) {
    const cJSON *given = mlpc_json_get(step, "pattern");
    if (mlpc_json_get(given, "Regex") != NULL) {
        return mlpc_tokenizer_refuse(error, path, "regular expression in the step", "Replace");
    }
    MLPC_TRY(mlpc_step_text(path, given, "String", pattern, error));
    return mlpc_step_text(path, step, "content", content, error);
}

/* Older files have add_prefix_space alone. */
mlpc_status mlpc_metaspace_read(const char *path, const cJSON *step, mlpc_metaspace *metaspace,
                                mlpc_error *error) {
    const bool has_prefix = !cJSON_IsFalse(mlpc_json_get(step, "add_prefix_space"));
    const char *scheme = has_prefix ? get_string(step, "prepend_scheme", "always") : "never";
    *metaspace = (mlpc_metaspace){.splits = !cJSON_IsFalse(mlpc_json_get(step, "split"))};
    MLPC_TRY(mlpc_step_text(path, step, "replacement", &metaspace->replacement, error));
    if (strcmp(scheme, "first") == 0) {
        metaspace->scheme = MLPC_PREPEND_FIRST;
    } else if (strcmp(scheme, "never") == 0) {
        metaspace->scheme = MLPC_PREPEND_NEVER;
    } else if (strcmp(scheme, "always") != 0) {
        return mlpc_tokenizer_refuse(error, path, "prepend_scheme", scheme);
    }
    return MLPC_OK;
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

/* NULL if it is not listed. */
static const mlpc_tokenizer_class *find_class(const char *name) {
    for (size_t index = 0; index < MLPC_COUNT(classes); index++) {
        const size_t length = strlen(classes[index].name);
        if (strncmp(name, classes[index].name, length) == 0 &&
            (name[length] == '\0' || strcmp(name + length, "Fast") == 0)) {
            return &classes[index];
        }
    }
    return NULL;
}

/* Moves the members of `from` into `root`. They replace what is there, but lists are joined. */
static mlpc_status merge(cJSON *root, cJSON *from, mlpc_error *error) {
    while (cJSON_IsObject(from) && from->child != NULL) {
        cJSON *member = cJSON_DetachItemViaPointer(from, from->child);
        cJSON *old = cJSON_DetachItemFromObjectCaseSensitive(root, member->string);
        while (cJSON_IsArray(member) && cJSON_IsArray(old) && old->child != NULL) {
            cJSON_InsertItemInArray(member, 0, cJSON_DetachItemViaPointer(old, old->child->prev));
        }
        cJSON_Delete(old);
        if (!cJSON_AddItemToObject(root, member->string, member)) {
            cJSON_Delete(member);
            return mlpc_out_of_memory(error);
        }
    }
    return MLPC_OK;
}

/* Transformers reads two older files, but only for a config that does not list its added tokens. */
static mlpc_status read_legacy_files(mlpc_pool *pool, const char *folder, cJSON *root,
                                     mlpc_tokenizer_config *config, mlpc_error *error) {
    if (mlpc_json_get(root, "added_tokens_decoder") != NULL) {
        return MLPC_OK;
    }
    cJSON *map;
    cJSON *tokens;
    const mlpc_path path = mlpc_path_join(folder, "special_tokens_map.json");
    config->legacy_path = mlpc_path_join(folder, "added_tokens.json");
    MLPC_TRY(mlpc_tokenizer_read_optional(pool, path.text, &map, error));
    MLPC_TRY(mlpc_tokenizer_read_optional(pool, config->legacy_path.text, &tokens, error));
    config->legacy_tokens = tokens;
    return merge(root, map, error);
}

/* A model's own named tokens may stand in one of two objects. */
static mlpc_status lift_named_tokens(mlpc_pool *pool, cJSON *root, mlpc_error *error) {
    static const char *const keys[] = {"model_specific_special_tokens", "extra_special_tokens"};
    for (size_t index = 0; index < MLPC_COUNT(keys); index++) {
        if (cJSON_IsObject(mlpc_json_get(root, keys[index]))) {
            cJSON *named = mlpc_json_new(pool);
            MLPC_TRY(mlpc_pool_check(pool, error));
            const cJSON *item;
            cJSON_ArrayForEach(item, mlpc_json_get(root, keys[index])) {
                if (mlpc_key_names_token(item->string) && mlpc_token_content(item) != NULL &&
                    cJSON_AddStringToObject(named, item->string, mlpc_token_content(item)) ==
                        NULL) {
                    return mlpc_out_of_memory(error);
                }
            }
            MLPC_TRY(merge(root, named, error));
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
    *config = (mlpc_tokenizer_config){.path = mlpc_path_join(folder, "tokenizer_config.json")};
    MLPC_TRY(mlpc_tokenizer_read_optional(pool, config->path.text, &root, error));
    MLPC_TRY(mlpc_tokenizer_read_optional(pool, model_path.text, &model_config, error));
    config->root = root;
    if (mlpc_json_get(model_config, "base_config") != NULL) {
        model_config = cJSON_GetObjectItemCaseSensitive(model_config, "base_config");
    }
    const char *name = class_name(root, model_config);
    config->is_class_inferred = strcmp(name, class_name(root, NULL)) != 0;
    const mlpc_tokenizer_class *class = find_class(name);
    config->class = class != NULL ? class : &classes[0];
    config->has_own_code =
        class == NULL && (cJSON_IsArray(mlpc_json_get(root, "auto_map")) ||
                          mlpc_json_get(mlpc_json_get(root, "auto_map"), "AutoTokenizer") != NULL);
    config->has_processor = mlpc_json_get(model_config, "vision_config") != NULL;
    MLPC_TRY(read_legacy_files(pool, folder, root, config, error));
    MLPC_TRY(lift_named_tokens(pool, root, error));
    return add_defaults(config->class, root, error);
}
