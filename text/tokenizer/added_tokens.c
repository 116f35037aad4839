/* Transformers adds tokens one at a time and does not keep the ids that the files give them: a
 * token has its id in the vocabulary, or else the next free one. So the order here is theirs. */
#include "text/tokenizer/added_tokens.h"

#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/trie.h"

static const char *const named_keys[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                         "pad_token", "cls_token", "mask_token"};

typedef struct collection {
    const mlpc_tokenizer_config *config;
    const mlpc_vocabulary *vocabulary;
    mlpc_buffer tokens;
    mlpc_trie by_content;
    int32_t next_id;
} collection;

static mlpc_added_token *find(const collection *all, const char *content) {
    size_t index;
    const size_t size = mlpc_trie_match(&all->by_content, mlpc_span_of_string(content), &index);
    return size > 0 && content[size] == '\0' ? (mlpc_added_token *)all->tokens.data + index : NULL;
}

/* A token that is added again takes the new flags, but stays special. */
static void add(collection *all, mlpc_added_token token) {
    mlpc_added_token *known = find(all, token.content);
    if (known != NULL) {
        token.id = known->id;
        token.special = token.special || known->special;
        *known = token;
        return;
    }
    const mlpc_span content = mlpc_span_of_string(token.content);
    if (content.begin == content.end) {
        return;
    }
    token.id = mlpc_vocabulary_find(all->vocabulary, content);
    if (token.id == MLPC_NO_TOKEN) {
        token.id = all->next_id;
    }
    if (token.id >= all->next_id) {
        all->next_id = token.id + 1;
    }
    mlpc_buffer_append(&all->tokens, &token, sizeof token);
    if (!all->tokens.failed) {
        mlpc_trie_put(&all->by_content, content, all->tokens.size / sizeof token - 1);
    }
}

static mlpc_added_token parse_token(const cJSON *item, bool special) {
    const cJSON *normalized = mlpc_json_get(item, "normalized");
    special = special || cJSON_IsTrue(mlpc_json_get(item, "special"));
    return (mlpc_added_token){
        .content = mlpc_token_content(item),
        .special = special,
        .normalized = normalized != NULL ? cJSON_IsTrue(normalized) : !special,
        .single_word = cJSON_IsTrue(mlpc_json_get(item, "single_word")),
        .lstrip = cJSON_IsTrue(mlpc_json_get(item, "lstrip")),
        .rstrip = cJSON_IsTrue(mlpc_json_get(item, "rstrip")),
    };
}

static const cJSON *extra_tokens(const cJSON *config) {
    const cJSON *extra = mlpc_json_get(config, "extra_special_tokens");
    return cJSON_GetArraySize(extra) > 0 ? extra
                                         : mlpc_json_get(config, "additional_special_tokens");
}

/* Lists of tokens with ids */

typedef struct entry {
    double id;
    const cJSON *item;
} entry;

static int compare_ids(const void *left_entry, const void *right_entry) {
    const entry *left = left_entry;
    const entry *right = right_entry;
    return (left->id > right->id) - (left->id < right->id);
}

static bool is_extra(const collection *all, const char *content) {
    const cJSON *item;
    cJSON_ArrayForEach(item, extra_tokens(all->config->root)) {
        if (mlpc_token_content(item) != NULL && strcmp(mlpc_token_content(item), content) == 0) {
            return true;
        }
    }
    return false;
}

/* `list` is an array of tokens that hold their ids, an object whose keys are the ids, or the older
 * object of ids by spelling, which yields to the others. */
static mlpc_status add_list(mlpc_pool *pool, const char *path, const cJSON *list, collection *all,
                            mlpc_error *error) {
    const size_t count = (size_t)cJSON_GetArraySize(list);
    entry *entries = MLPC_NEW(pool, entry, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const bool is_legacy = list == all->config->legacy_tokens;
    size_t filled = 0;
    const cJSON *item;
    cJSON_ArrayForEach(item, list) {
        const double id = is_legacy              ? cJSON_GetNumberValue(item)
                          : item->string != NULL ? strtod(item->string, NULL)
                                                 : cJSON_GetNumberValue(mlpc_json_get(item, "id"));
        MLPC_FAIL_IF(!(id >= 0) || (!is_legacy && mlpc_token_content(item) == NULL), error,
                     MLPC_ERROR_CORRUPT,
                     "%s: an added token lacks its id or its content; restore the file", path);
        entries[filled++] = (entry){id, item};
    }
    qsort(entries, filled, sizeof *entries, compare_ids);
    for (size_t index = 0; index < filled; index++) {
        item = entries[index].item;
        if (!is_legacy) {
            add(all, parse_token(item, false));
        } else if (find(all, item->string) == NULL) {
            const bool special = is_extra(all, item->string);
            add(all, (mlpc_added_token){item->string, .special = special, .normalized = !special});
        }
    }
    return MLPC_OK;
}

/* Tokens that the config names, such as "eos_token" */

static void add_named(collection *all, const cJSON *item, bool makes_special) {
    const mlpc_added_token token = parse_token(item, true);
    if (token.content == NULL) {
        return;
    }
    mlpc_added_token *known = find(all, token.content);
    if (known == NULL) {
        add(all, token);
    } else if (makes_special) {
        known->special = true;
    }
}

static void add_all_named(collection *all) {
    const cJSON *root = all->config->root;
    for (size_t index = 0; index < MLPC_COUNT(named_keys); index++) {
        add_named(all, mlpc_json_get(root, named_keys[index]), true);
    }
    const cJSON *item;
    cJSON_ArrayForEach(item, root) {
        if (mlpc_key_names_token(item->string)) {
            add_named(all, item, true);
        }
    }
    const cJSON *extra = extra_tokens(root);
    cJSON_ArrayForEach(item, extra) {
        add_named(all, item, cJSON_IsObject(extra));
    }
}

static mlpc_status collect(mlpc_pool *pool, const char *path, const cJSON *listed, collection *all,
                           mlpc_error *error) {
    const cJSON *configured = mlpc_json_get(all->config->root, "added_tokens_decoder");
    MLPC_TRY(add_list(pool, path, listed, all, error));
    MLPC_TRY(add_list(pool, all->config->legacy_path.text, all->config->legacy_tokens, all, error));
    MLPC_TRY(add_list(pool, all->config->path.text, configured, all, error));
    add_all_named(all);
    return mlpc_buffer_check(&all->by_content.nodes, error);
}

mlpc_status mlpc_added_tokens_read(mlpc_pool *pool, const char *path, const cJSON *listed,
                                   const mlpc_tokenizer_config *config,
                                   const mlpc_vocabulary *vocabulary, mlpc_added_tokens *tokens,
                                   mlpc_error *error) {
    collection all = {
        .config = config, .vocabulary = vocabulary, .next_id = (int32_t)vocabulary->token_count};
    const mlpc_status status = collect(pool, path, listed, &all, error);
    mlpc_buffer_free(&all.by_content.nodes);
    tokens->count = all.tokens.size / sizeof(mlpc_added_token);
    tokens->items = mlpc_buffer_finish(&all.tokens, pool);
    return status != MLPC_OK ? status : mlpc_pool_check(pool, error);
}
