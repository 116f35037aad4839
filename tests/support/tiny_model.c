#include "tests/support/tiny_model.h"

#include <stdlib.h>

#include "base/size.h"
#include "formats/arrays.h"
#include "tests/support/support.h"

typedef struct tensor {
    const char *name;
    size_t rows;
    size_t columns; /* 0 for a vector */
} tensor;

/* Of one layer with attention, and one with Gated DeltaNet. */
static const tensor TENSORS[] = {
    {"embed_tokens.weight", VOCABULARY, WIDTH},
    {"norm.weight", WIDTH, 0},
    {"layers.0.input_layernorm.weight", WIDTH, 0},
    {"layers.0.post_attention_layernorm.weight", WIDTH, 0},
    {"layers.0.self_attn.q_proj.weight", WIDTH, WIDTH},
    {"layers.0.self_attn.k_proj.weight", WIDTH, WIDTH},
    {"layers.0.self_attn.v_proj.weight", WIDTH, WIDTH},
    {"layers.0.self_attn.o_proj.weight", WIDTH, WIDTH},
    {"layers.0.mlp.gate_proj.weight", WIDTH, WIDTH},
    {"layers.0.mlp.up_proj.weight", WIDTH, WIDTH},
    {"layers.0.mlp.down_proj.weight", WIDTH, WIDTH},
    {"layers.0.linear_attn.conv1d.weight", 3 * (size_t)WIDTH, 4},
    {"layers.0.linear_attn.A_log", 1, 0},
    {"layers.0.linear_attn.dt_bias", 1, 0},
    {"layers.0.linear_attn.norm.weight", WIDTH, 0},
    {"layers.0.linear_attn.in_proj_qkv.weight", 3 * (size_t)WIDTH, WIDTH},
    {"layers.0.linear_attn.in_proj_z.weight", WIDTH, WIDTH},
    {"layers.0.linear_attn.in_proj_b.weight", 1, WIDTH},
    {"layers.0.linear_attn.in_proj_a.weight", 1, WIDTH},
    {"layers.0.linear_attn.out_proj.weight", WIDTH, WIDTH},
};

const char ATTENDING[] = "\"model_type\": \"llama\"";
const char RECURRENT[] =
    "\"model_type\": \"qwen3_5_text\", \"layer_types\": [\"linear_attention\"], "
    "\"linear_num_key_heads\": 1, \"linear_num_value_heads\": 1, \"linear_key_head_dim\": 16, "
    "\"linear_value_head_dim\": 16, \"head_dim\": 8, \"num_key_value_heads\": 2";

static void write_weights(const char *other_mixer) {
    const float *values[MLPC_COUNT(TENSORS)];
    mlpc_field fields[MLPC_COUNT(TENSORS)];
    mlpc_random random = {1};
    size_t count = 0;
    for (size_t index = 0; index < MLPC_COUNT(TENSORS); index++) {
        const tensor *each = &TENSORS[index];
        const char *name = mlpc_pool_format(&test_pool, "model.%s", each->name);
        values[index] = random_floats(&random, (size_t)VOCABULARY * WIDTH);
        fields[count] =
            each->columns > 0
                ? MLPC_FIELD_2D(name, MLPC_F32, values[index], each->rows, each->columns)
                : MLPC_FIELD_1D(name, MLPC_F32, values[index], each->rows);
        count += strstr(name, other_mixer) == NULL;
    }
    assert_ok(mlpc_safetensors_write("model.safetensors", fields, count, &test_error));
}

mlpc_model *make_model(const char *kind) {
    write_weights(kind == RECURRENT ? "self_attn" : "linear_attn");
    write_text("config.json",
               mlpc_pool_format(&test_pool,
                                "{%s, \"vocab_size\": 300, \"hidden_size\": 16, "
                                "\"intermediate_size\": 16, \"num_hidden_layers\": 1, "
                                "\"num_attention_heads\": 2, \"tie_word_embeddings\": true}",
                                kind));
    char *folder = mlpc_pool_adopt(&test_pool, realpath(".", NULL), free);
    assert_int_equal(setenv("XDG_CACHE_HOME", folder, 1), 0);
    mlpc_model *model;
    const mlpc_model_options options = {.name = folder, .threads = 1};
    assert_ok(mlpc_model_load(&test_pool, &options, NULL, &model, &test_error));
    model->stop_token_count = 0;
    return model;
}
