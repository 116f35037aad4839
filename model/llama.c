/* The Llama architecture. A key that config.json leaves out has Transformers' default. */
#include <math.h>

#include "model/architecture.h"

enum { MAX_HEADS = 1024, MAX_HEAD_SIZE = 1024, MAX_MLP_WIDTH = 1 << 20, MAX_VOCABULARY = 1 << 24 };

static size_t size_or(mlpc_loader *loader, const char *key, size_t usual, size_t maximum) {
    return mlpc_json_get(loader->config, key) == NULL
               ? usual
               : mlpc_json_size(&loader->reader, loader->config, key, 1, maximum);
}

static double number_or(mlpc_loader *loader, const cJSON *object, const char *key, double usual) {
    return mlpc_json_get(object, key) == NULL
               ? usual
               : mlpc_json_number(&loader->reader, object, key, 1e-30, 1e30);
}

static void refuse_variants(mlpc_loader *loader) {
    static const char *const plain[][2] = {
        {"hidden_act", "\"silu\""},      {"attention_bias", "false"},
        {"mlp_bias", "false"},           {"rope_interleaved", "false"},
        {"quantization_config", "null"}, {"partial_rotary_factor", "1"},
    };
    for (size_t index = 0; index < MLPC_COUNT(plain); index++) {
        mlpc_loader_require(loader, loader->config, plain[index][0], plain[index][1]);
    }
}

static mlpc_attention_shape read_sizes(mlpc_loader *loader) {
    mlpc_json_reader *reader = &loader->reader;
    const cJSON *config = loader->config;
    mlpc_model *model = loader->model;
    model->layer_count = mlpc_json_size(reader, config, "num_hidden_layers", 1, MLPC_MAX_LAYERS);
    model->width = mlpc_json_size(reader, config, "hidden_size", 1, MLPC_MAX_WIDTH);
    model->mlp_width = mlpc_json_size(reader, config, "intermediate_size", 1, MAX_MLP_WIDTH);
    model->vocabulary = mlpc_json_size(reader, config, "vocab_size", 1, MAX_VOCABULARY);
    model->max_tokens = size_or(loader, "max_position_embeddings", 2048, MLPC_MAX_TOKENS);
    model->norm_epsilon = (float)number_or(loader, config, "rms_norm_eps", 1e-6);

    mlpc_attention_shape shape;
    shape.heads = mlpc_json_size(reader, config, "num_attention_heads", 1, MAX_HEADS);
    shape.kv_heads = size_or(loader, "num_key_value_heads", shape.heads, MAX_HEADS);
    shape.head_size = size_or(loader, "head_dim", model->width / shape.heads, MAX_HEAD_SIZE);
    if (shape.heads % shape.kv_heads != 0) {
        mlpc_json_reject(reader, "num_key_value_heads", "a divisor of num_attention_heads");
    }
    if (shape.head_size == 0 || shape.head_size % 2 != 0) {
        mlpc_json_reject(reader, "head_dim", "even");
    }
    return shape;
}

/* Transformers 4 writes rope_theta and rope_scaling; Transformers 5 writes rope_parameters. */
static void read_rotary(mlpc_loader *loader, size_t head_size) {
    const cJSON *config = loader->config;
    double theta = number_or(loader, config, "rope_theta", 10000);
    static const char *const groups[] = {"rope_parameters", "rope_scaling"};
    for (size_t group = 0; group < MLPC_COUNT(groups); group++) {
        const cJSON *parameters = mlpc_json_get(config, groups[group]);
        const bool was_fine = loader->reader.status == MLPC_OK;
        mlpc_loader_require(loader, parameters, "rope_type", "\"default\"");
        mlpc_loader_require(loader, parameters, "type", "\"default\"");
        mlpc_loader_require(loader, parameters, "partial_rotary_factor", "1");
        if (was_fine && loader->reader.status != MLPC_OK) {
            mlpc_error_append(loader->reader.error, " (the RoPE scaling is in \"%s\")",
                              groups[group]);
        }
        theta = number_or(loader, parameters, "rope_theta", theta);
    }
    const size_t pairs = head_size / 2;
    float *frequencies = MLPC_NEW(loader->pool, float, pairs);
    for (size_t pair = 0; frequencies != NULL && pair < pairs; pair++) {
        frequencies[pair] = 1 / powf((float)theta, (float)pair / (float)pairs);
    }
    loader->model->rotary_pairs = pairs;
    loader->model->rotary_frequencies = frequencies;
}

static mlpc_block load_block(mlpc_loader *loader, size_t layer, mlpc_attention_shape shape) {
    const size_t width = loader->model->width;
    const size_t mlp_width = loader->model->mlp_width;
    const size_t query_size = shape.heads * shape.head_size;
    const size_t key_size = shape.kv_heads * shape.head_size;
    char prefix[64];
    snprintf(prefix, sizeof prefix, "model.layers.%zu.", layer);

    mlpc_weights parts[3];
    parts[0] = mlpc_loader_weights(loader, prefix, "self_attn.q_proj.weight", query_size, width);
    parts[1] = mlpc_loader_weights(loader, prefix, "self_attn.k_proj.weight", key_size, width);
    parts[2] = mlpc_loader_weights(loader, prefix, "self_attn.v_proj.weight", key_size, width);
    const mlpc_matrix *qkv = mlpc_loader_stack(loader, parts, MLPC_COUNT(parts), width);
    const mlpc_matrix *output =
        mlpc_loader_matrix(loader, prefix, "self_attn.o_proj.weight", width, query_size);

    mlpc_block block;
    block.mixer_norm = mlpc_loader_vector(loader, prefix, "input_layernorm.weight", width);
    block.mixer = mlpc_attention_create(loader->pool, loader->model->backend, shape, qkv, output);
    block.mlp_norm = mlpc_loader_vector(loader, prefix, "post_attention_layernorm.weight", width);
    const size_t loaded = loader->model->backend->matrix_bytes;
    block.gate = mlpc_loader_matrix(loader, prefix, "mlp.gate_proj.weight", mlp_width, width);
    block.up = mlpc_loader_matrix(loader, prefix, "mlp.up_proj.weight", mlp_width, width);
    block.down = mlpc_loader_matrix(loader, prefix, "mlp.down_proj.weight", width, mlp_width);
    loader->model->mlp_bytes = loader->model->backend->matrix_bytes - loaded;
    return block;
}

void mlpc_llama_load(mlpc_loader *loader) {
    mlpc_model *model = loader->model;
    refuse_variants(loader);
    const mlpc_attention_shape shape = read_sizes(loader);
    read_rotary(loader, shape.head_size);

    const char *embedding = "model.embed_tokens.weight";
    const char *head = "lm_head.weight";
    if (cJSON_IsTrue(mlpc_json_get(loader->config, "tie_word_embeddings"))) {
        mlpc_loader_tie(loader, &embedding, &head);
    }
    model->embedding = mlpc_loader_weights(loader, "", embedding, model->vocabulary, model->width);
    model->blocks = MLPC_NEW(loader->pool, mlpc_block, model->layer_count);
    for (size_t layer = 0; model->blocks != NULL && layer < model->layer_count; layer++) {
        model->blocks[layer] = load_block(loader, layer, shape);
    }
    model->final_norm = mlpc_loader_vector(loader, "", "model.norm.weight", model->width);
    model->head = mlpc_loader_matrix(loader, "", head, model->vocabulary, model->width);
}
