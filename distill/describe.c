#include "distill/describe.h"

#include "formats/checkpoint/contents.h"
#include "text/tokenizer/config.h"

__asm__(".section .rodata\n"
        "modeling_text: .incbin \"distill/" MLPC_CONVERTED_MARKER "\"\n"
        ".byte 0\n"
        ".previous");
extern const char modeling_text[] __attribute__((visibility("hidden")));

static void put_sizes(cJSON *object, const char *key, const size_t *values, size_t count) {
    cJSON *list = mlpc_json_put_array(object, key);
    for (size_t index = 0; index < count; index++) {
        mlpc_json_put_size(list, NULL, values[index]);
    }
}

static void put_engram(cJSON *object, const mlpc_network *network) {
    const mlpc_engram_shape *shape = &network->conversion.engram;
    mlpc_json_put_size(object, "max_order", shape->max_order);
    mlpc_json_put_size(object, "heads", shape->heads);
    mlpc_json_put_size(object, "slots", shape->slots);
    mlpc_json_put_size(object, "values", shape->values);
    mlpc_json_put_size(object, "taps", shape->taps);
    cJSON *modules = mlpc_json_put_array(object, "modules");
    for (size_t layer = 1; layer < network->trainer.teacher->layer_count; layer++) {
        const mlpc_engram_unit *engram = network->layers[layer].engram;
        if (engram != NULL) {
            cJSON *module = mlpc_json_put_object(modules, NULL);
            mlpc_json_put_size(module, "after_layer", layer - 1);
            put_sizes(module, "multipliers", engram->tables.multipliers, shape->max_order);
            put_sizes(module, "moduli", engram->tables.moduli, mlpc_engram_table_count(shape));
        }
    }
}

static void put_mixers(cJSON *root, const mlpc_network *network) {
    const mlpc_model *teacher = network->trainer.teacher;
    cJSON *types = mlpc_json_put_array(root, "layer_types");
    for (size_t layer = 0; layer < teacher->layer_count; layer++) {
        const bool attends = network->layers[layer].replacement == NULL &&
                             mlpc_attention_of(teacher->blocks[layer].mixer) != NULL;
        mlpc_json_put_string(types, NULL, attends ? "full_attention" : "linear_attention");
    }
    const mlpc_delta_net *shape = &network->shape;
    mlpc_json_put_size(root, "linear_num_key_heads", shape->key_heads);
    mlpc_json_put_size(root, "linear_num_value_heads", shape->value_heads);
    mlpc_json_put_size(root, "linear_key_head_dim", shape->key_size);
    mlpc_json_put_size(root, "linear_value_head_dim", shape->value_size);
    mlpc_json_put_size(root, "linear_conv_kernel_dim", shape->taps);
}

static void put_exact_memory(cJSON *root, const mlpc_network *network) {
    cJSON *object = mlpc_json_put_object(root, "exact_memory");
    cJSON *stores = mlpc_json_put_array(object, "stores");
    const mlpc_delta_net *net = &network->shape;
    for (size_t layer = 0; layer < network->trainer.teacher->layer_count; layer++) {
        const mlpc_hybrid_unit *hybrid = network->layers[layer].hybrid;
        if (hybrid != NULL) {
            net = &hybrid->delta.net;
            put_sizes(stores, NULL, hybrid->stores, net->value_heads);
        } else {
            mlpc_json_put_string(stores, NULL, NULL);
        }
    }
    mlpc_json_put_size(object, "first_tokens", MLPC_FIRST_TOKENS);
    mlpc_json_put_size(object, "window", network->conversion.window);
    mlpc_json_put_size(object, "key_size", net->key_size);
    mlpc_json_put_size(object, "taps", net->taps);
}

static void put_stop_tokens(cJSON *root, const mlpc_model *teacher) {
    cJSON *stops = teacher->stop_token_count > 0 ? mlpc_json_put_array(root, "eos_token_id") : NULL;
    for (size_t index = 0; index < teacher->stop_token_count; index++) {
        mlpc_json_put_number(stops, NULL, teacher->stop_tokens[index]);
    }
}

/* What the engine worked out from the base config, so that the Python model need not. */
static void put_decoder(cJSON *root, const mlpc_network *network) {
    const mlpc_model *teacher = network->trainer.teacher;
    size_t layer = 0;
    while (network->layers[layer].replacement == NULL) {
        layer++;
    }
    const mlpc_attention_shape *shape = &mlpc_attention_of(teacher->blocks[layer].mixer)->shape;
    mlpc_json_put_size(root, "vocab_size", teacher->vocabulary);
    mlpc_json_put_size(root, "hidden_size", teacher->width);
    mlpc_json_put_size(root, "intermediate_size", teacher->mlp_width);
    mlpc_json_put_size(root, "num_hidden_layers", teacher->layer_count);
    mlpc_json_put_size(root, "num_attention_heads", shape->heads);
    mlpc_json_put_size(root, "num_key_value_heads", shape->kv_heads);
    mlpc_json_put_size(root, "head_dim", shape->head_size);
    mlpc_json_put_size(root, "max_position_embeddings", teacher->max_tokens);
    mlpc_json_put_number(root, "rms_norm_eps", teacher->final_norm.epsilon);
    cJSON *frequencies = mlpc_json_put_array(root, "rotary_frequencies");
    for (size_t pair = 0; pair < teacher->rotary.pairs; pair++) {
        mlpc_json_put_number(frequencies, NULL, teacher->rotary.frequencies[pair]);
    }
    put_stop_tokens(root, teacher);
}

/* Transformers would infer these from the teacher's type, which the new config no longer has. Sets
 * `root` to the amended file, or leaves it NULL. */
static mlpc_status amend(mlpc_pool *pool, const mlpc_model *teacher, const char *name, cJSON **root,
                         mlpc_error *error) {
    const char *folder = teacher->location.folder.text;
    const mlpc_path path = mlpc_path_join(folder, name);
    if (strcmp(name, "generation_config.json") == 0) {
        MLPC_TRY(mlpc_json_read(pool, path.text, root, error));
        cJSON_DeleteItemFromObjectCaseSensitive(*root, "eos_token_id");
        put_stop_tokens(*root, teacher);
    } else if (strcmp(name, "tokenizer_config.json") == 0) {
        mlpc_tokenizer_config config;
        const mlpc_status read = mlpc_tokenizer_config_read(pool, folder, &config, NULL);
        pool->failed |= read == MLPC_ERROR_MEMORY;
        if (read == MLPC_OK && config.is_class_inferred) {
            MLPC_TRY(mlpc_json_read(pool, path.text, root, error));
            cJSON_DeleteItemFromObjectCaseSensitive(*root, "tokenizer_class");
            mlpc_json_put_string(*root, "tokenizer_class", config.class->name);
        }
    }
    return mlpc_pool_check(pool, error);
}

static mlpc_status copy_companions(mlpc_pool *pool, const mlpc_model *teacher, const char *folder,
                                   mlpc_error *error) {
    for (const char *const *name = mlpc_optional_model_files; *name != NULL; name++) {
        const mlpc_path source = mlpc_path_join(teacher->location.folder.text, *name);
        const mlpc_path target = mlpc_path_join(folder, *name);
        if (!mlpc_path_exists(source.text)) {
            continue;
        }
        cJSON *amended = NULL;
        mlpc_mapping file;
        MLPC_TRY(amend(pool, teacher, *name, &amended, error));
        MLPC_TRY(mlpc_file_map(pool, source.text, &file, error));
        MLPC_TRY(amended != NULL ? mlpc_json_write(target.text, amended, error)
                                 : mlpc_file_write(target.text, file.bytes, file.size, error));
    }
    return MLPC_OK;
}

mlpc_status mlpc_describe_converted(mlpc_pool *pool, const mlpc_network *network,
                                    const mlpc_digest *job, const char *prefix, const char *folder,
                                    mlpc_error *error) {
    const mlpc_model *teacher = network->trainer.teacher;
    cJSON *base;
    MLPC_TRY(mlpc_json_read(
        pool, mlpc_path_join(teacher->location.folder.text, MLPC_CONFIG_FILE).text, &base, error));
    cJSON *root = mlpc_json_new(pool);
    cJSON *engram = mlpc_json_new(pool);
    mlpc_json_put_string(root, "model_type", MLPC_CONVERTED_TYPE);
    mlpc_json_put_size(root, "format_version", MLPC_CONVERTED_VERSION);
    mlpc_json_put_string(root, "written_by", "mlp-cache " MLPC_VERSION);
    mlpc_json_put_string(root, "job_sha256", job->hex);
    mlpc_json_put_string(mlpc_json_put_array(root, "architectures"), NULL,
                         "MlpCacheGdnForCausalLM");
    cJSON *classes = mlpc_json_put_object(root, "auto_map");
    mlpc_json_put_string(classes, "AutoConfig", "modeling_allgdn.MlpCacheGdnConfig");
    mlpc_json_put_string(classes, "AutoModelForCausalLM", "modeling_allgdn.MlpCacheGdnForCausalLM");
    mlpc_json_put_string(root, "dtype", "bfloat16");
    mlpc_json_put_string(root, "decoder_prefix", prefix);
    mlpc_json_put_bool(root, "has_own_head", !teacher->is_tied);
    mlpc_json_put_bool(root, "tie_word_embeddings", false); /* a tied head is no tensor here */
    put_decoder(root, network);
    put_mixers(root, network);
    if (network->conversion.window > 0) {
        put_exact_memory(root, network);
    }
    put_engram(mlpc_json_put_object(root, "engram"), network);
    put_engram(engram, network);
    pool->failed |= !cJSON_AddItemReferenceToObject(root, "base_config", base);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_json_write(mlpc_path_join(folder, MLPC_CONFIG_FILE).text, root, error));
    MLPC_TRY(mlpc_json_write(mlpc_path_join(folder, "engram_config.json").text, engram, error));
    MLPC_TRY(copy_companions(pool, teacher, folder, error));
    return mlpc_file_write(mlpc_path_join(folder, MLPC_CONVERTED_MARKER).text, modeling_text,
                           strlen(modeling_text), error);
}
