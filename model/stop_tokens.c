/* Finds the tokens that end an answer. */
#include "model/architecture.h"
#include "text/tokenizer/config.h"
#include "text/tokenizer/tokenizer.h"

static bool add_stop_token(mlpc_model *model, const cJSON *item) {
    size_t token;
    if (!mlpc_json_as_size(item, &token) || token > INT32_MAX ||
        model->stop_token_count == MLPC_MAX_STOP_TOKENS) {
        return false;
    }
    model->stop_tokens[model->stop_token_count++] = (int32_t)token;
    return true;
}

/* For a config that may name only the end of a text, and not the end of a turn. */
static mlpc_status add_end_of_turn(const mlpc_loader *loader, mlpc_error *error) {
    mlpc_model *model = loader->model;
    mlpc_tokenizer_config config;
    mlpc_pool pool = {0};
    mlpc_buffer ids = {0};
    const char *folder = model->location.folder.text;
    const mlpc_status read = mlpc_tokenizer_config_read(&pool, folder, &config, NULL);
    pool.failed |= read == MLPC_ERROR_MEMORY;
    const char *end =
        read == MLPC_OK ? mlpc_token_content(mlpc_json_get(config.root, "eos_token")) : NULL;
    mlpc_tokenizer *tokenizer = end != NULL ? mlpc_tokenizer_if_any(&pool, folder) : NULL;
    mlpc_status status = mlpc_pool_check(&pool, error);
    if (status == MLPC_OK && tokenizer != NULL) {
        status = mlpc_tokenizer_encode(tokenizer, end, strlen(end), false, &ids, error);
    }
    if (ids.size == sizeof(int32_t) && model->stop_token_count < MLPC_MAX_STOP_TOKENS) {
        memcpy(&model->stop_tokens[model->stop_token_count++], ids.data, ids.size);
    }
    mlpc_buffer_free(&ids);
    mlpc_pool_clear(&pool);
    return status;
}

/* As in Transformers, config.json counts only where there is no generation_config.json. */
mlpc_status mlpc_load_stop_tokens(const mlpc_loader *loader, mlpc_error *error) {
    mlpc_model *model = loader->model;
    const mlpc_path path = mlpc_path_join(model->location.folder.text, "generation_config.json");
    mlpc_json_reader reader = loader->reader;
    const cJSON *config = loader->config;
    model->end_of_turn = MLPC_NEW(loader->pool, int32_t, 1);
    MLPC_TRY(mlpc_pool_check(loader->pool, error));
    *model->end_of_turn = -1;
    const cJSON *text_config = mlpc_json_get(config, "text_config");
    const bool is_described = mlpc_path_exists(path.text);
    /* Saving a Qwen3.5 again writes a generation_config.json that lacks the end of a turn. */
    const char *type = cJSON_GetStringValue(mlpc_json_get(config, "model_type"));
    if ((text_config != NULL && !is_described) ||
        (type != NULL && strstr(type, "qwen3_5") == type)) {
        MLPC_TRY(add_end_of_turn(loader, error));
    }
    if (text_config != NULL && mlpc_json_get(config, "eos_token_id") == NULL) {
        config = text_config;
    }
    if (is_described) {
        cJSON *generation;
        MLPC_TRY(mlpc_json_read(loader->pool, path.text, &generation, error));
        config = generation;
        reader.path = path.text;
    }
    const cJSON *stops = mlpc_json_get(config, "eos_token_id");
    bool valid = stops == NULL || cJSON_IsArray(stops) || add_stop_token(model, stops);
    const cJSON *item;
    cJSON_ArrayForEach(item, stops) {
        valid = valid && add_stop_token(model, item);
    }
    if (!valid) {
        mlpc_json_reject(&reader, "eos_token_id", "a token id or a short list of them");
    }
    return reader.status;
}

bool mlpc_model_stops_at(const mlpc_model *model, int32_t token) {
    for (size_t index = 0; index < model->stop_token_count; index++) {
        if (model->stop_tokens[index] == token) {
            return true;
        }
    }
    return model->end_of_turn != NULL && *model->end_of_turn == token && token >= 0;
}
