#include "model/families/decoder.h"

#include <math.h>

static void refuse_variants(mlpc_loader *loader) {
    static const char *const plain[][2] = {
        {"attention_bias", "false"},
        {"mlp_bias", "false"},
        {"rope_interleaved", "false"},
        {"attn_output_gate", "true"},
    };
    for (size_t index = 0; index < MLPC_COUNT(plain); index++) {
        mlpc_loader_require(loader, loader->config, plain[index][0], plain[index][1]);
    }
}

static mlpc_activation read_activation(mlpc_loader *loader, const mlpc_decoder *decoder) {
    if (decoder->gelu_key != NULL) {
        return mlpc_loader_gelu(loader, decoder->gelu_key);
    }
    mlpc_loader_require(loader, loader->config, "hidden_act", "\"silu\"");
    mlpc_loader_record_word(loader, "hidden_act", "silu");
    return MLPC_SILU;
}

static mlpc_attention_shape read_sizes(mlpc_loader *loader, const mlpc_decoder *decoder) {
    mlpc_model *model = loader->model;
    model->width = mlpc_loader_size(loader, "hidden_size", 0, MLPC_MAX_WIDTH);
    model->mlp_width = mlpc_loader_size(loader, "intermediate_size", 0, MLPC_MAX_MLP_WIDTH);
    model->vocabulary =
        mlpc_loader_size(loader, "vocab_size", decoder->usual_vocabulary, MLPC_MAX_VOCABULARY);
    model->max_tokens = mlpc_loader_size(loader, "max_position_embeddings", decoder->usual_context,
                                         MLPC_MAX_TOKENS);

    mlpc_attention_shape shape = {.has_f16_state = model->choices.has_f16_state};
    shape.heads = mlpc_loader_recorded_size(loader, "num_attention_heads", decoder->usual_heads,
                                            MLPC_MAX_HEADS);
    shape.kv_heads = mlpc_loader_recorded_size(
        loader, "num_key_value_heads",
        decoder->usual_kv_heads > 0 ? decoder->usual_kv_heads : shape.heads, MLPC_MAX_HEADS);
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
    mlpc_read_rotary(loader, decoder, shape.head_size);
    shape.rotary_pairs = model->rotary.pairs;
    return shape;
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

static const mlpc_matrix *stack_qkv(mlpc_loader *loader, const mlpc_decoder *decoder,
                                    mlpc_attention *attention) {
    const mlpc_attention_shape *shape = &attention->shape;
    const size_t width = loader->model->width;
    const size_t key_size = shape->kv_heads * shape->head_size;
    const bool biased = decoder->has_qkv_biases;
    mlpc_weights parts[MLPC_MAX_HEADS + 2];
    size_t count = 0;
    if (decoder->has_gated_attention) {
        count = take_gate(loader, attention, parts);
    } else {
        parts[count++] = mlpc_loader_weights(loader, "self_attn.q_proj",
                                             shape->heads * shape->head_size, width, biased);
    }
    parts[count++] = mlpc_loader_weights(loader, "self_attn.k_proj", key_size, width, biased);
    parts[count++] = mlpc_loader_weights(loader, "self_attn.v_proj", key_size, width, biased);
    return mlpc_loader_stack(loader, "self_attn.qkv_proj", parts, count, width);
}

static mlpc_attention load_attention(mlpc_loader *loader, const mlpc_decoder *decoder,
                                     mlpc_attention_shape shape) {
    const size_t width = loader->model->width;
    mlpc_attention attention = {.shape = shape};
    attention.qkv = decoder->has_fused_matrices
                        ? mlpc_loader_matrix(loader, "self_attn.qkv_proj",
                                             mlpc_attention_row_size(&shape), width)
                        : stack_qkv(loader, decoder, &attention);
    attention.output =
        mlpc_loader_matrix(loader, "self_attn.o_proj", width, shape.heads * shape.head_size);
    if (decoder->has_head_norms) {
        /* The kernels divide by the root of the head's size, so the queries make up the rest. */
        const double rest =
            decoder->query_scalar > 0 ? sqrt((double)shape.head_size / decoder->query_scalar) : 1;
        attention.head_norms[0] =
            mlpc_loader_scaled_norm(loader, "self_attn.q_norm", shape.head_size, (float)rest);
        attention.head_norms[1] = mlpc_loader_norm(loader, "self_attn.k_norm", shape.head_size);
    }
    return attention;
}

static const mlpc_mixer *load_mixer(mlpc_loader *loader, const mlpc_decoder *decoder,
                                    mlpc_layer_type type, mlpc_attention_shape shape) {
    if (type == MLPC_LINEAR_ATTENTION && !mlpc_has_exact_memory(loader)) {
        return mlpc_load_delta_net(loader);
    }
    const mlpc_attention attention = load_attention(loader, decoder, shape);
    return type == MLPC_LINEAR_ATTENTION
               ? mlpc_load_hybrid(loader, &attention)
               : mlpc_attention_create(loader->pool, loader->model->backend, &attention);
}

static void split_gate_up(mlpc_loader *loader, mlpc_mlp *mlp) {
    const size_t width = loader->model->width;
    mlpc_weights half =
        mlpc_loader_weights(loader, "mlp.gate_up_proj", 2 * mlp->width, width, false);
    half.rows = mlp->width;
    mlp->gate = mlpc_loader_stack(loader, "mlp.gate_proj", &half, 1, width);
    if (half.values != NULL) {
        half.values =
            (const char *)half.values + half.rows * width * mlpc_dtype_describe(half.dtype).size;
    }
    mlp->up = mlpc_loader_stack(loader, "mlp.up_proj", &half, 1, width);
}

static mlpc_mlp load_mlp(mlpc_loader *loader, const mlpc_decoder *decoder,
                         mlpc_activation activation) {
    mlpc_model *model = loader->model;
    mlpc_mlp mlp = {.activation = activation, .width = model->mlp_width};
    const size_t loaded = model->backend->matrix_bytes;
    if (decoder->has_fused_matrices) {
        split_gate_up(loader, &mlp);
    } else {
        mlp.gate = mlpc_loader_matrix(loader, "mlp.gate_proj", mlp.width, model->width);
        mlp.up = mlpc_loader_matrix(loader, "mlp.up_proj", mlp.width, model->width);
    }
    mlp.down = mlpc_loader_matrix(loader, "mlp.down_proj", model->width, mlp.width);
    model->mlp_weights = 3 * model->width * mlp.width;
    model->mlp_bytes = model->backend->matrix_bytes - loaded;
    return mlp;
}

static void load_norms(mlpc_loader *loader, const mlpc_decoder *decoder, mlpc_block *block) {
    const size_t width = loader->model->width;
    block->mixer_norm = mlpc_loader_norm(loader, "input_layernorm", width);
    block->mlp_norm = mlpc_loader_norm(loader, "post_attention_layernorm", width);
    if (decoder->has_output_norms) {
        /* Here the name means what it says. */
        block->mixer_output_norm = block->mlp_norm;
        block->mlp_norm = mlpc_loader_norm(loader, "pre_feedforward_layernorm", width);
        block->mlp.output_norm = mlpc_loader_norm(loader, "post_feedforward_layernorm", width);
        mlpc_loader_record_word(loader, MLPC_OUTPUT_NORM_SETTING, "true");
    }
}

void mlpc_decoder_load(mlpc_loader *loader, const mlpc_decoder *decoder) {
    mlpc_model *model = loader->model;
    mlpc_loader_record_word(loader, "model_type", decoder->type);
    const mlpc_activation activation = read_activation(loader, decoder);
    refuse_variants(loader);
    model->layer_count = mlpc_loader_size(loader, "num_hidden_layers", 0, MLPC_MAX_LAYERS);
    mlpc_layer_type types[MLPC_MAX_LAYERS];
    const size_t window = mlpc_read_layer_types(loader, decoder, types);
    mlpc_attention_shape shape = read_sizes(loader, decoder);
    const double usual_epsilon = decoder->usual_epsilon > 0 ? decoder->usual_epsilon : 1e-6;
    loader->storage = (struct mlpc_storage){
        .norm_epsilon = mlpc_loader_epsilon(loader, "rms_norm_eps", usual_epsilon),
        .norm_offset = decoder->has_zero_centred_norms};
    model->blocks = MLPC_NEW(loader->pool, mlpc_block, model->layer_count);
    for (size_t layer = 0; model->blocks != NULL && layer < model->layer_count; layer++) {
        mlpc_block *block = &model->blocks[layer];
        loader->layer = layer;
        mlpc_loader_set_prefix(loader, "%slayers.%zu.", decoder->prefix, layer);
        shape.window = types[layer] == MLPC_SLIDING_ATTENTION ? window : 0;
        block->has_local_rotary = decoder->has_local_rotary && shape.window > 0;
        block->mixer = load_mixer(loader, decoder, types[layer], shape);
        block->mlp = load_mlp(loader, decoder, activation);
        load_norms(loader, decoder, block);
    }
    loader->layer = MLPC_NO_LAYER;
    mlpc_loader_set_prefix(loader, "%s", decoder->prefix);
    model->final_norm = mlpc_loader_norm(loader, "norm", model->width);
    const char *head = decoder->head != NULL ? decoder->head : MLPC_USUAL_HEAD;
    mlpc_loader_head(loader, mlpc_loader_ends(loader, "embed_tokens", head, decoder->is_tied));
}
