/* A Gated DeltaNet layer, as Qwen3.5 stores it. */
#include "model/families/decoder.h"

#define STEM "linear_attn"

static const char *join(mlpc_loader *loader, const char *stem, const char *name) {
    const char *whole = mlpc_pool_format(loader->pool, "%s.%s", stem, name);
    return whole != NULL ? whole : name;
}

/* They are stored channel by channel, and read tap by tap. */
static const float *load_filters(mlpc_loader *loader, const char *name, size_t channels,
                                 size_t taps) {
    const float *stored = mlpc_loader_floats(loader, name, channels, taps);
    float *filters = stored != NULL ? MLPC_NEW(loader->pool, float, channels *taps) : NULL;
    for (size_t index = 0; filters != NULL && index < channels * taps; index++) {
        filters[index % taps * channels + index / taps] = stored[index];
    }
    return mlpc_loader_upload(loader, filters, channels * taps);
}

static const float *load_vector(mlpc_loader *loader, const char *name, size_t count) {
    return mlpc_loader_upload(loader, mlpc_loader_floats(loader, name, count, 0), count);
}

const mlpc_matrix *mlpc_load_delta_parts(mlpc_loader *loader, const char *stem,
                                         mlpc_delta_net *net) {
    static const char *const names[] = {"in_proj_qkv", "in_proj_z", "in_proj_b", "in_proj_a"};
    const size_t width = loader->model->width;
    const size_t heads = net->value_heads;
    const size_t rows[] = {mlpc_delta_channels(net), mlpc_delta_output_size(net), heads, heads};
    net->filters = load_filters(loader, join(loader, stem, "conv1d.weight"), rows[0], net->taps);
    net->log_decays = load_vector(loader, join(loader, stem, "A_log"), heads);
    net->step_biases = load_vector(loader, join(loader, stem, "dt_bias"), heads);
    /* This norm alone is not centred on zero. */
    net->norm = (mlpc_norm){load_vector(loader, join(loader, stem, "norm.weight"), net->value_size),
                            NULL, loader->storage.norm_epsilon};
    mlpc_weights parts[MLPC_COUNT(names)];
    for (size_t part = 0; part < MLPC_COUNT(names); part++) {
        parts[part] =
            mlpc_loader_weights(loader, join(loader, stem, names[part]), rows[part], width, false);
    }
    return mlpc_loader_stack(loader, join(loader, stem, "in_proj"), parts, MLPC_COUNT(parts),
                             width);
}

const mlpc_mixer *mlpc_load_delta_net(mlpc_loader *loader) {
    const cJSON *config = loader->config;
    loader->config = loader->conversion != NULL ? loader->conversion : config;
    mlpc_delta_net net;
    net.key_heads = mlpc_loader_recorded_size(loader, "linear_num_key_heads", 16, MLPC_MAX_HEADS);
    net.value_heads = mlpc_loader_size(loader, "linear_num_value_heads", 32, MLPC_MAX_HEADS);
    net.key_size = mlpc_loader_size(loader, "linear_key_head_dim", 128, MLPC_MAX_HEAD_SIZE);
    net.value_size = mlpc_loader_size(loader, "linear_value_head_dim", 128, MLPC_MAX_HEAD_SIZE);
    net.taps = mlpc_loader_size(loader, "linear_conv_kernel_dim", 4, MLPC_MAX_DELTA_TAPS);
    loader->config = config;
    if (net.value_heads % net.key_heads != 0) {
        mlpc_json_reject(&loader->reader, "linear_num_key_heads",
                         "a divisor of linear_num_value_heads");
    }
    const mlpc_matrix *input = mlpc_load_delta_parts(loader, STEM, &net);
    const mlpc_matrix *output = mlpc_loader_matrix(loader, STEM ".out_proj", loader->model->width,
                                                   mlpc_delta_output_size(&net));
    return mlpc_delta_net_create(loader->pool, loader->model->backend, &net, input, output);
}
