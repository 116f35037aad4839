/* Reads each step of tokenizer.json, and refuses any that we would not follow exactly. */
#include <string.h>

#include "text/tokenizer/internal.h"

typedef struct loader {
    mlpc_pool *pool;
    const char *path;
    mlpc_error *error;
    mlpc_tokenizer *tokenizer;
    bool has_template;
} loader;

static void read_template_token(mlpc_json_reader *reader, const cJSON *processor,
                                const cJSON *piece, mlpc_buffer *output) {
    const char *name = mlpc_json_string(reader, mlpc_json_get(piece, "SpecialToken"), "id");
    const cJSON *token = mlpc_json_get(mlpc_json_get(processor, "special_tokens"), name);
    const cJSON *ids = mlpc_json_array(reader, token, "ids");
    const cJSON *item;
    cJSON_ArrayForEach(item, ids) {
        size_t id;
        if (mlpc_json_as_size(item, &id) && id <= MLPC_MAX_TOKEN_ID) {
            mlpc_buffer_append(output, &(int32_t){(int32_t)id}, sizeof(int32_t));
        } else {
            mlpc_json_reject(reader, "ids", "a list of token ids");
        }
    }
}

static mlpc_status read_template(loader *load, const cJSON *processor) {
    mlpc_json_reader reader = {load->path, load->error, MLPC_OK};
    const cJSON *pieces = mlpc_json_array(&reader, processor, "single");
    const cJSON *piece;
    size_t texts = 0;
    cJSON_ArrayForEach(piece, pieces) {
        if (mlpc_json_get(piece, "Sequence") != NULL) {
            texts++;
        } else {
            mlpc_tokenizer *tokenizer = load->tokenizer;
            read_template_token(&reader, processor, piece,
                                texts == 0 ? &tokenizer->opening_ids : &tokenizer->closing_ids);
        }
    }
    if (texts != 1) {
        mlpc_json_reject(&reader, "single", "a template that holds the text once");
    }
    load->has_template = true;
    return reader.status;
}

static mlpc_status read_post_processor(loader *load, const cJSON *processor) {
    const char *type = mlpc_step_type(processor);
    if (strcmp(type, "Sequence") == 0) {
        const cJSON *member;
        const cJSON *members = mlpc_json_get(processor, "processors");
        cJSON_ArrayForEach(member, members) {
            MLPC_TRY(read_post_processor(load, member));
        }
        return MLPC_OK;
    }
    if (strcmp(type, "TemplateProcessing") == 0) {
        if (load->has_template) {
            return mlpc_tokenizer_refuse(load->error, load->path, "second post-processor", type);
        }
        return read_template(load, processor);
    }
    /* ByteLevel changes only the offsets of tokens. */
    if (processor != NULL && strcmp(type, "ByteLevel") != 0) {
        return mlpc_tokenizer_refuse(load->error, load->path, "post-processor", type);
    }
    return MLPC_OK;
}

static mlpc_status check_options(const mlpc_tokenizer_config *config, mlpc_error *error) {
    static const char *const options[] = {
        "split_special_tokens", "fix_mistral_regex", "fast_tokenizer_files",
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"};
    for (size_t index = 0; index < MLPC_COUNT(options); index++) {
        if (mlpc_json_has_content(mlpc_json_get(config->root, options[index]))) {
            return mlpc_tokenizer_refuse(error, config->path.text, "option", options[index]);
        }
    }
    MLPC_FAIL_IF(config->has_own_code, error, MLPC_ERROR_INPUT,
                 "%s: the tokenizer is Python code of its own (\"auto_map\"), which cannot be run; "
                 "if tokenizer.json describes it fully, remove that key",
                 config->path.text);
    return MLPC_OK;
}

static mlpc_status list_spellings(loader *load) {
    mlpc_tokenizer *tokenizer = load->tokenizer;
    const mlpc_vocabulary *vocabulary = mlpc_bpe_vocabulary(tokenizer->bpe);
    tokenizer->id_count = vocabulary->id_count + tokenizer->added.count;
    tokenizer->spellings = MLPC_NEW(load->pool, const char *, tokenizer->id_count);
    MLPC_TRY(mlpc_pool_check(load->pool, load->error));
    for (size_t id = 0; id < vocabulary->id_count; id++) {
        tokenizer->spellings[id] = vocabulary->spellings[id];
    }
    return MLPC_OK;
}

static mlpc_status index_added_token(loader *load, size_t index) {
    mlpc_tokenizer *tokenizer = load->tokenizer;
    const mlpc_added_token *token = &tokenizer->added.items[index];
    const char *text = token->content;
    MLPC_FAIL_IF(mlpc_span_valid_size(mlpc_span_of_string(text)) != strlen(text), load->error,
                 MLPC_ERROR_CORRUPT, "%s: the added token %d is not UTF-8; restore the file",
                 load->path, token->id);
    if (token->normalized && tokenizer->normalizer.step_count > 0) {
        mlpc_buffer normalized = {0};
        mlpc_normalize(&tokenizer->normalizer, mlpc_span_of_string(text), NULL, &normalized,
                       &(mlpc_buffer){0});
        text = mlpc_buffer_finish(&normalized, load->pool);
        MLPC_TRY(mlpc_pool_check(load->pool, load->error));
    }
    mlpc_trie *trie = token->normalized ? &tokenizer->normalized_tokens : &tokenizer->raw_tokens;
    mlpc_trie_put(trie, mlpc_span_of_string(text), index);
    tokenizer->spellings[token->id] = token->special ? NULL : text;
    return mlpc_buffer_check(&trie->nodes, load->error);
}

static mlpc_status read_added_tokens(loader *load, const cJSON *root,
                                     const mlpc_tokenizer_config *config) {
    mlpc_tokenizer *tokenizer = load->tokenizer;
    MLPC_TRY(mlpc_added_tokens_read(load->pool, load->path, mlpc_json_get(root, "added_tokens"),
                                    config, mlpc_bpe_vocabulary(tokenizer->bpe), &tokenizer->added,
                                    load->error));
    MLPC_TRY(list_spellings(load));
    for (size_t index = 0; index < tokenizer->added.count; index++) {
        MLPC_TRY(index_added_token(load, index));
    }
    return MLPC_OK;
}

static mlpc_status read_steps(loader *load, const cJSON *root,
                              const mlpc_tokenizer_config *config) {
    mlpc_tokenizer *tokenizer = load->tokenizer;
    const char *path = load->path;
    const cJSON *model = mlpc_json_get(root, "model");
    MLPC_TRY(mlpc_bpe_check(path, model, load->error));
    MLPC_TRY(mlpc_token_decoder_read(path, mlpc_json_get(root, "decoder"), &tokenizer->decoder,
                                     load->error));
    const bool is_byte_level = tokenizer->decoder.is_byte_level;
    MLPC_TRY(mlpc_bpe_read(load->pool, path, model, is_byte_level, &tokenizer->bpe, load->error));
    MLPC_TRY(mlpc_pre_tokenizer_read(load->pool, path, mlpc_json_get(root, "pre_tokenizer"),
                                     is_byte_level, config, &tokenizer->pre_tokenizer,
                                     load->error));
    MLPC_TRY(mlpc_normalizer_read(path, mlpc_json_get(root, "normalizer"), &tokenizer->normalizer,
                                  load->error));
    MLPC_TRY(read_post_processor(load, mlpc_json_get(root, "post_processor")));
    MLPC_TRY(mlpc_buffer_check(&tokenizer->opening_ids, load->error));
    MLPC_TRY(mlpc_buffer_check(&tokenizer->closing_ids, load->error));
    return read_added_tokens(load, root, config);
}

static void free_buffers(void *resource) {
    mlpc_tokenizer *tokenizer = resource;
    mlpc_buffer_free(&tokenizer->raw_tokens.nodes);
    mlpc_buffer_free(&tokenizer->normalized_tokens.nodes);
    mlpc_buffer_free(&tokenizer->opening_ids);
    mlpc_buffer_free(&tokenizer->closing_ids);
}

mlpc_status mlpc_tokenizer_load(mlpc_pool *pool, const char *folder, mlpc_tokenizer **tokenizer,
                                mlpc_error *error) {
    const mlpc_path path = mlpc_path_join(folder, "tokenizer.json");
    MLPC_FAIL_IF(!mlpc_path_exists(path.text), error, MLPC_ERROR_INPUT,
                 "%s is missing; write it with the tokenizer's save_pretrained (a SentencePiece "
                 "tokenizer.model is not read)",
                 path.text);
    /* The trees stay in the pool: the tokens' spellings are theirs. */
    cJSON *root;
    mlpc_tokenizer_config config;
    MLPC_TRY(mlpc_json_read(pool, path.text, &root, error));
    MLPC_TRY(mlpc_tokenizer_config_read(pool, folder, &config, error));
    MLPC_TRY(check_options(&config, error));
    *tokenizer = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_tokenizer, 1), free_buffers);
    MLPC_TRY(mlpc_pool_check(pool, error));
    loader load = {.pool = pool, .path = path.text, .error = error, .tokenizer = *tokenizer};
    return read_steps(&load, root, &config);
}

mlpc_tokenizer *mlpc_tokenizer_if_any(mlpc_pool *pool, const char *folder) {
    mlpc_tokenizer *tokenizer;
    const mlpc_status status = mlpc_tokenizer_load(pool, folder, &tokenizer, NULL);
    pool->failed |= status == MLPC_ERROR_MEMORY;
    return status == MLPC_OK ? tokenizer : NULL;
}

mlpc_added_tokens mlpc_tokenizer_added(const mlpc_tokenizer *tokenizer) {
    return tokenizer->added;
}

size_t mlpc_tokenizer_id_count(const mlpc_tokenizer *tokenizer) {
    return tokenizer->id_count;
}
