#include "model/families/decoder.h"

static void refuse_variants(mlpc_loader *loader) {
    static const char *const plain[][2] = {
        {"hidden_act", "\"silu\""},      {"attention_bias", "false"},
        {"mlp_bias", "false"},           {"rope_interleaved", "false"},
        {"use_sliding_window", "false"}, {"attn_output_gate", "true"},
    };
    for (size_t index = 0; index < MLPC_COUNT(plain); index++) {
        mlpc_loader_require(loader, loader->config, plain[index][0], plain[index][1]);
    }
    mlpc_loader_record_word(loader, "hidden_act", "silu");
    mlpc_loader_record_word(loader, "use_sliding_window", "false");
}

static mlpc_attention_shape read_sizes(mlpc_loader *loader, const mlpc_decoder *decoder) {
    mlpc_model *model = loader->model;
    model->layer_count = mlpc_loader_size(loader, "num_hidden_layers", 0, MLPC_MAX_LAYERS);
    model->width = mlpc_loader_size(loader, "hidden_size", 0, MLPC_MAX_WIDTH);
    model->mlp_width = mlpc_loader_size(loader, "intermediate_size", 0, MLPC_MAX_MLP_WIDTH);
    model->vocabulary = mlpc_loader_size(loader, "vocab_size", 0, MLPC_MAX_VOCABULARY);
    model->max_tokens = mlpc_loader_size(loader, "max_position_embeddings", decoder->usual_context,
                                         MLPC_MAX_TOKENS);

    mlpc_attention_shape shape = {.has_f16_state = model->choices.has_f16_state};
    shape.heads = mlpc_loader_recorded_size(loader, "num_attention_heads", 0, MLPC_MAX_HEADS);
    shape.kv_heads =
        mlpc_loader_recorded_size(loader, "num_key_value_heads", shape.heads, MLPC_MAX_HEADS);
    shape.head_size = mlpc_loader_size(loader, "head_dim",
                                       decoder->usual_head_size > 0 ? decoder->usual_head_size
                                                                    : model->width / shape.heads,
                                       MLPC_MAX_HEAD_SIZE);
    if (shape.heads % shape.kv_heads != 0) {
        mlpc_json_reject(&loader->reader, "num_key_value_heads",
                         "a divisor of num_attention_heads");
    }
    if (shape.head_size % 2 != 0) {
        mlpc_json_reject(&loader->reader, "head_dim", "even");
    }
    model->rotary = mlpc_read_rotary(loader, decoder, shape.head_size);
    shape.rotary_pairs = model->rotary.pairs;
    return shape;
}

static bool is_delta_layer(mlpc_loader *loader, const mlpc_decoder *decoder, size_t layer) {
    const cJSON *types = mlpc_json_get(
        loader->conversion != NULL ? loader->conversion : loader->config, "layer_types");
    if (types == NULL) {
        return decoder->has_delta_layers &&
               (layer + 1) %
                       mlpc_loader_size(loader, "full_attention_interval", 4, MLPC_MAX_LAYERS) !=
                   0;
    }
    const char *type = cJSON_GetStringValue(cJSON_GetArrayItem(types, (int)layer));
    if (type != NULL && (decoder->has_delta_layers || loader->conversion != NULL) &&
        strcmp(type, "linear_attention") == 0) {
        return true;
    }
    if ((type == NULL || strcmp(type, "full_attention") != 0) && mlpc_loader_is_working(loader)) {
        loader->reader.status = mlpc_fail(loader->reader.error, MLPC_ERROR_INPUT,
                                          "%s: \"layer_types\" makes layer %zu \"%.100s\", which "
                                          "is not supported; choose another model",
                                          loader->reader.path, layer, type != NULL ? type : "");
    }
    return false;
}

/* Each head's rows of the gate follow its rows of the queries. Returns the parts that it has set.
 */
static size_t take_gate(mlpc_loader *loader, mlpc_attention *attention, mlpc_weights *parts) {
    const mlpc_attention_shape *shape = &attention->shape;
    const size_t width = loader->model->width;
    const mlpc_weights both = mlpc_loader_weights(
        loader, "self_attn.q_proj", 2 * shape->heads * shape->head_size, width, false);
    if (both.values == NULL) {
        return 0;
    }
    const size_t bytes = shape->head_size * width * mlpc_dtype_describe(both.dtype).size;
    for (size_t head = 0; head < shape->heads; head++) {
        parts[head] = (mlpc_weights){(const char *)both.values + (2 * head + 1) * bytes, both.dtype,
                                     shape->head_size, NULL};
    }
    attention->gate = mlpc_loader_stack(loader, "self_attn.gate_proj", parts, shape->heads, width);
    for (size_t head = 0; head < shape->heads; head++) {
        parts[head].values = (const char *)both.values + 2 * head * bytes;
    }
    return shape->heads;
}

static const mlpc_mixer *load_attention(mlpc_loader *loader, const mlpc_decoder *decoder,
                                        mlpc_attention_shape shape) {
    const size_t width = loader->model->width;
    const size_t query_size = shape.heads * shape.head_size;
    const size_t key_size = shape.kv_heads * shape.head_size;
    const bool biased = decoder->has_qkv_biases;
    mlpc_attention attention = {.shape = shape};
    mlpc_weights parts[MLPC_MAX_HEADS + 2];
    size_t count = 0;
    if (decoder->has_gated_attention) {
        count = take_gate(loader, &attention, parts);
    } else {
        parts[count++] = mlpc_loader_weights(loader, "self_attn.q_proj", query_size, width, biased);
    }
    parts[count++] = mlpc_loader_weights(loader, "self_attn.k_proj", key_size, width, biased);
    parts[count++] = mlpc_loader_weights(loader, "self_attn.v_proj", key_size, width, biased);
    attention.qkv = mlpc_loader_stack(loader, "self_attn.qkv_proj", parts, count, width);
    attention.output = mlpc_loader_matrix(loader, "self_attn.o_proj", width, query_size);
    if (decoder->has_head_norms) {
        attention.head_norms[0] = mlpc_loader_norm(loader, "self_attn.q_norm", shape.head_size);
        attention.head_norms[1] = mlpc_loader_norm(loader, "self_attn.k_norm", shape.head_size);
    }
    return mlpc_attention_create(loader->pool, loader->model->backend, &attention);
}

static mlpc_block load_block(mlpc_loader *loader, const mlpc_decoder *decoder, size_t layer,
                             mlpc_attention_shape shape) {
    mlpc_model *model = loader->model;
    mlpc_loader_set_prefix(loader, "%slayers.%zu.", decoder->prefix, layer);
    mlpc_block block = {.mlp = {.width = model->mlp_width}};
    block.mixer = is_delta_layer(loader, decoder, layer) ? mlpc_load_delta_net(loader)
                                                         : load_attention(loader, decoder, shape);
    block.mixer_norm = mlpc_loader_norm(loader, "input_layernorm", model->width);
    block.mlp_norm = mlpc_loader_norm(loader, "post_attention_layernorm", model->width);
    const size_t loaded = model->backend->matrix_bytes;
    block.mlp.gate = mlpc_loader_matrix(loader, "mlp.gate_proj", model->mlp_width, model->width);
    block.mlp.up = mlpc_loader_matrix(loader, "mlp.up_proj", model->mlp_width, model->width);
    block.mlp.down = mlpc_loader_matrix(loader, "mlp.down_proj", model->width, model->mlp_width);
    model->mlp_weights = 3 * model->width * model->mlp_width;
    model->mlp_bytes = model->backend->matrix_bytes - loaded;
    return block;
}

void mlpc_decoder_load(mlpc_loader *loader, const mlpc_decoder *decoder) {
    mlpc_model *model = loader->model;
    mlpc_loader_record_word(loader, "model_type", decoder->type);
    refuse_variants(loader);
    const mlpc_attention_shape shape = read_sizes(loader, decoder);
    loader->storage =
        (struct mlpc_storage){.norm_epsilon = mlpc_loader_epsilon(loader, "rms_norm_eps", 1e-6),
                              .norm_offset = decoder->has_zero_centred_norms};
    model->blocks = MLPC_NEW(loader->pool, mlpc_block, model->layer_count);
    for (size_t layer = 0; model->blocks != NULL && layer < model->layer_count; layer++) {
        loader->layer = layer;
        model->blocks[layer] = load_block(loader, decoder, layer, shape);
    }
    loader->layer = MLPC_NO_LAYER;
    mlpc_loader_set_prefix(loader, "%s", decoder->prefix);
    model->final_norm = mlpc_loader_norm(loader, "norm", model->width);
    mlpc_loader_head(loader, mlpc_loader_ends(loader, "embed_tokens", decoder->is_tied));
}
