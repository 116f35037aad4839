#include "bench/gpu/model.h"

#include <math.h>

#include "base/size.h"

enum { ATTENTION_PERIOD = 4, STOCK_ROWS = 1024 };

/* Every matrix repeats the same stock of values, in memory of its own. */
typedef struct maker {
    mlpc_pool *pool;
    mlpc_backend *device;
    const mlpc_parity_sizes *sizes;
    mlpc_random random;
    const float *stock;
    mlpc_weight_type type;
} maker;

static const mlpc_matrix *make_matrix(maker *make, size_t rows, size_t depth) {
    const size_t count = mlpc_divide_up(rows, STOCK_ROWS);
    mlpc_weights *parts = MLPC_NEW(make->pool, mlpc_weights, count);
    if (make->pool->failed) {
        return NULL;
    }
    for (size_t part = 0; part < count; part++) {
        parts[part] = (mlpc_weights){make->stock, MLPC_F32,
                                     mlpc_min(STOCK_ROWS, rows - part * STOCK_ROWS), NULL};
    }
    if (!mlpc_is_calibrated(make->type)) {
        return make->device->load_matrix(make->device, parts, count, depth, make->type);
    }
    /* With the same seed, a gate and its `up` turn their inputs alike, as calibrated ones do. */
    MLPC_SCOPED_POOL scratch = {0};
    const mlpc_calibrated weights =
        mlpc_make_up_calibrated(&scratch, &(mlpc_random){0}, make->type, rows, depth);
    make->pool->failed |= scratch.failed;
    return scratch.failed
               ? NULL
               : make->device->load_calibrated(make->device, parts, count, depth, &weights);
}

static const float *make_vector(maker *make, size_t count, float mean) {
    return mlpc_backend_copy_of(make->device, make->pool,
                                mlpc_random_floats(make->pool, &make->random, count, mean, 0.1F),
                                count * sizeof(float));
}

static mlpc_norm make_norm(maker *make, size_t width) {
    return (mlpc_norm){make_vector(make, width, 1), NULL, 1e-6F};
}

static const mlpc_mixer *make_attention(maker *make) {
    const size_t width = make->sizes->width;
    mlpc_attention parts = {.shape = make->sizes->attention};
    const size_t mixed = parts.shape.heads * parts.shape.head_size;
    parts.qkv = make_matrix(make, mlpc_attention_row_size(&parts.shape), width);
    parts.head_norms[0] = parts.head_norms[1] = make_norm(make, parts.shape.head_size);
    parts.gate = make_matrix(make, mixed, width);
    parts.output = make_matrix(make, width, mixed);
    return mlpc_attention_create(make->pool, make->device, &parts);
}

static const mlpc_mixer *make_delta_net(maker *make) {
    const size_t width = make->sizes->width;
    mlpc_delta_net net = make->sizes->delta;
    net.filters = make_vector(make, net.taps * mlpc_delta_channels(&net), 0.2F);
    net.log_decays = make_vector(make, net.value_heads, -1);
    net.step_biases = make_vector(make, net.value_heads, 0);
    net.norm = make_norm(make, net.value_size);
    const mlpc_matrix *input = make_matrix(make, mlpc_delta_row_size(&net), width);
    return mlpc_delta_net_create(make->pool, make->device, &net, input,
                                 make_matrix(make, width, mlpc_delta_output_size(&net)));
}

static mlpc_block make_block(maker *make, size_t layer) {
    const size_t width = make->sizes->width;
    mlpc_block block = {.mlp.width = make->sizes->mlp_width};
    block.mixer_norm = make_norm(make, width);
    block.mixer = (layer + 1) % ATTENTION_PERIOD == 0 ? make_attention(make) : make_delta_net(make);
    block.mlp_norm = make_norm(make, width);
    block.mlp.gate = make_matrix(make, block.mlp.width, width);
    block.mlp.up = make_matrix(make, block.mlp.width, width);
    block.mlp.down = make_matrix(make, width, block.mlp.width);
    return block;
}

mlpc_status make_up_model(mlpc_pool *pool, mlpc_backend *device, const check_plan *plan,
                          mlpc_model *model, mlpc_error *error) {
    const mlpc_parity_sizes *sizes = plan->sizes;
    const size_t deepest = mlpc_max(mlpc_max(sizes->width, sizes->mlp_width),
                                    sizes->attention.heads * sizes->attention.head_size);
    maker make = {pool, device, sizes, {0}, NULL, plan->weights};
    make.stock =
        mlpc_random_floats(pool, &make.random, STOCK_ROWS * deepest, 0, 1 / sqrtf((float)deepest));
    *model = (mlpc_model){
        .backend = device,
        .layer_count = plan->layers,
        .width = sizes->width,
        .mlp_width = sizes->mlp_width,
        .vocabulary = plan->vocabulary,
        .rotary.pairs = sizes->attention.rotary_pairs,
        .embedding = {make.stock, MLPC_F32, mlpc_min(STOCK_ROWS, plan->vocabulary), NULL},
        .blocks = MLPC_NEW(pool, mlpc_block, plan->layers)};
    model->rotary.frequencies =
        mlpc_random_floats(pool, &make.random, model->rotary.pairs, 0.5F, 0.2F);
    for (size_t layer = 0; !pool->failed && layer < plan->layers; layer++) {
        model->blocks[layer] = make_block(&make, layer);
    }
    model->final_norm = make_norm(&make, sizes->width);
    model->head = make_matrix(&make, plan->vocabulary, sizes->width);
    MLPC_TRY(device->finish(device, error));
    return mlpc_pool_check(pool, error);
}
