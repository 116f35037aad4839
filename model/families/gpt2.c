/* GPT-2: learned positions, LayerNorms and a GELU MLP, with its matrices stored [in, out]. */
#include "model/architecture.h"

static const mlpc_plain_names NAMES = {"ln_1", {"attn.c_attn"}, "attn.c_proj",
                                       "ln_2", "mlp.c_fc",      "mlp.c_proj"};

static mlpc_attention_shape read_sizes(mlpc_loader *loader) {
    mlpc_model *model = loader->model;
    mlpc_loader_require(loader, loader->config, "scale_attn_weights", "true");
    mlpc_loader_require(loader, loader->config, "scale_attn_by_inverse_layer_idx", "false");
    mlpc_loader_require(loader, loader->config, "add_cross_attention", "false");
    mlpc_loader_record_word(loader, "model_type", "gpt2");
    mlpc_loader_record_word(loader, "scale_attn_weights", "true");
    mlpc_loader_record_word(loader, "scale_attn_by_inverse_layer_idx", "false");
    model->layer_count = mlpc_loader_size(loader, "n_layer", 0, MLPC_MAX_LAYERS);
    model->width = mlpc_loader_size(loader, "n_embd", 0, MLPC_MAX_WIDTH);
    model->mlp_width = mlpc_loader_size(loader, "n_inner", 4 * model->width, MLPC_MAX_MLP_WIDTH);
    model->vocabulary = mlpc_loader_size(loader, "vocab_size", 0, MLPC_MAX_VOCABULARY);
    model->max_tokens = mlpc_loader_size(loader, "n_positions", 1024, MLPC_MAX_TOKENS);
    const size_t heads = mlpc_loader_recorded_size(loader, "n_head", 0, MLPC_MAX_HEADS);
    if (model->width % heads != 0) {
        mlpc_json_reject(&loader->reader, "n_head", "a divisor of n_embd");
    }
    return (mlpc_attention_shape){heads, heads, model->width / heads,
                                  .has_f16_state = model->choices.has_f16_state};
}

/* A few of the head's columns are nearly constant, and meet inputs in the hundreds. Rounded as they
 * are, they cost a KL of 0.007. So their means are taken out, into a product of their own. */
static void load_head(mlpc_loader *loader, mlpc_pool *scratch, mlpc_weights head) {
    mlpc_model *model = loader->model;
    const size_t width = model->width;
    if (!mlpc_loader_has_weights(loader)) {
        return;
    }
    float *row = MLPC_NEW(scratch, float, width);
    float *means = MLPC_NEW(scratch, float, width);
    float *mean_squares = MLPC_NEW(scratch, float, width);
    mlpc_bf16 *centred = MLPC_NEW(scratch, mlpc_bf16, head.rows * width);
    if (scratch->failed) {
        loader->reader.status = mlpc_out_of_memory(loader->reader.error);
        return;
    }
    for (size_t token = 0; token < head.rows; token++) {
        mlpc_floats_widen(row, head.values, head.dtype, token * width, width);
        for (size_t column = 0; column < width; column++) {
            means[column] += row[column] / (float)head.rows;
            mean_squares[column] += row[column] * row[column] / (float)head.rows;
        }
    }
    for (size_t column = 0; column < width; column++) {
        const bool exceeds_spread = 2 * means[column] * means[column] > mean_squares[column];
        means[column] = exceeds_spread ? mlpc_bf16_widen(mlpc_bf16_round(means[column])) : 0;
    }
    for (size_t token = 0; token < head.rows; token++) {
        mlpc_floats_widen(row, head.values, head.dtype, token * width, width);
        for (size_t column = 0; column < width; column++) {
            centred[token * width + column] = mlpc_bf16_round(row[column] - means[column]);
        }
    }
    mlpc_loader_head(loader, (mlpc_weights){centred, MLPC_BF16, head.rows, NULL});
    model->head_mean =
        mlpc_loader_stack(loader, "head_mean", &(mlpc_weights){means, MLPC_F32, 1, NULL}, 1, width);
}

void mlpc_gpt2_load(mlpc_loader *loader) {
    mlpc_model *model = loader->model;
    const mlpc_attention_shape shape = read_sizes(loader);
    const mlpc_mlp mlp = {.activation = mlpc_loader_gelu(loader, "activation_function"),
                          .width = model->mlp_width};
    const char *prefix = mlpc_loader_has_tensor(loader, "wpe.weight") ? "" : MLPC_OPTIONAL_PREFIX;
    loader->storage = (struct mlpc_storage){
        .norm_epsilon = mlpc_loader_epsilon(loader, "layer_norm_epsilon", 1e-5),
        .has_biases = true,
        .is_transposed = true};
    model->blocks = MLPC_NEW(loader->pool, mlpc_block, model->layer_count);
    for (size_t layer = 0; model->blocks != NULL && layer < model->layer_count; layer++) {
        mlpc_loader_set_prefix(loader, "%sh.%zu.", prefix, layer);
        loader->layer = layer;
        model->blocks[layer] = mlpc_load_plain_block(loader, &NAMES, shape, mlp);
    }
    loader->layer = MLPC_NO_LAYER;
    model->mlp_weights = 2 * model->width * model->mlp_width;
    model->mlp_bytes = loader->mlp_bytes;
    mlpc_loader_set_prefix(loader, "%s", prefix);
    model->positions = mlpc_loader_weights(loader, "wpe", model->max_tokens, model->width, false);
    model->final_norm = mlpc_loader_norm(loader, "ln_f", model->width);
    const bool is_tied = mlpc_loader_switch(loader, loader->config, "tie_word_embeddings", true);
    mlpc_pool scratch = {0};
    load_head(loader, &scratch, mlpc_loader_ends(loader, "wte", MLPC_USUAL_HEAD, is_tied));
    mlpc_pool_clear(&scratch);
}
