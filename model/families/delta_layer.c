/* A Gated DeltaNet layer, as Qwen3.5 stores it. */
#include "model/families/decoder.h"

enum { MAX_TAPS = 64 };

/* They are stored channel by channel, and read tap by tap. */
static const float *load_filters(mlpc_loader *loader, size_t channels, size_t taps) {
    const float *stored = mlpc_loader_floats(loader, "linear_attn.conv1d.weight", channels, taps);
    float *filters = stored != NULL ? MLPC_NEW(loader->pool, float, channels *taps) : NULL;
    for (size_t index = 0; filters != NULL && index < channels * taps; index++) {
        filters[index % taps * channels + index / taps] = stored[index];
    }
    return mlpc_loader_upload(loader, filters, channels * taps);
}

static const float *load_vector(mlpc_loader *loader, const char *name, size_t count) {
    return mlpc_loader_upload(loader, mlpc_loader_floats(loader, name, count, 0), count);
}

const mlpc_mixer *mlpc_load_delta_net(mlpc_loader *loader) {
    const size_t width = loader->model->width;
    const cJSON *config = loader->config;
    loader->config = loader->conversion != NULL ? loader->conversion : config;
    mlpc_delta_net net;
    net.key_heads = mlpc_loader_recorded_size(loader, "linear_num_key_heads", 16, MLPC_MAX_HEADS);
    net.value_heads = mlpc_loader_size(loader, "linear_num_value_heads", 32, MLPC_MAX_HEADS);
    net.key_size = mlpc_loader_size(loader, "linear_key_head_dim", 128, MLPC_MAX_HEAD_SIZE);
    net.value_size = mlpc_loader_size(loader, "linear_value_head_dim", 128, MLPC_MAX_HEAD_SIZE);
    net.taps = mlpc_loader_size(loader, "linear_conv_kernel_dim", 4, MAX_TAPS);
    loader->config = config;
    if (net.value_heads % net.key_heads != 0) {
        mlpc_json_reject(&loader->reader, "linear_num_key_heads",
                         "a divisor of linear_num_value_heads");
    }
    const size_t channels = mlpc_delta_channels(&net);
    const size_t outputs = mlpc_delta_output_size(&net);
    net.filters = load_filters(loader, channels, net.taps);
    net.log_decays = load_vector(loader, "linear_attn.A_log", net.value_heads);
    net.step_biases = load_vector(loader, "linear_attn.dt_bias", net.value_heads);
    /* This norm alone is not centred on zero. */
    net.norm = (mlpc_norm){load_vector(loader, "linear_attn.norm.weight", net.value_size), NULL,
                           loader->storage.norm_epsilon};
    mlpc_weights parts[4];
    parts[0] = mlpc_loader_weights(loader, "linear_attn.in_proj_qkv", channels, width, false);
    parts[1] = mlpc_loader_weights(loader, "linear_attn.in_proj_z", outputs, width, false);
    parts[2] = mlpc_loader_weights(loader, "linear_attn.in_proj_b", net.value_heads, width, false);
    parts[3] = mlpc_loader_weights(loader, "linear_attn.in_proj_a", net.value_heads, width, false);
    const mlpc_matrix *input =
        mlpc_loader_stack(loader, "linear_attn.in_proj", parts, MLPC_COUNT(parts), width);
    const mlpc_matrix *output = mlpc_loader_matrix(loader, "linear_attn.out_proj", width, outputs);
    return mlpc_delta_net_create(loader->pool, loader->model->backend, &net, input, output);
}
