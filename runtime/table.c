#include "runtime/table.h"

#include "base/size.h"

static mlpc_status open_layer(mlpc_table *table, const char *cache, size_t layer,
                              mlpc_error *error) {
    mlpc_pool *pool = &table->pool;
    mlpc_open_layer *open = MLPC_NEW(pool, mlpc_open_layer, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_table_layer_open(pool, cache, &table->config, layer, &open->content, error));
    const mlpc_router *router = &open->content.router;
    open->checked = MLPC_NEW(pool, atomic_bool, router->region_count);
    MLPC_TRY(mlpc_routing_create(pool, table->kernels, router, &open->routing, error));
    table->layers[layer] = open;
    /* A route's scratch, or a predictor's coordinates and scratch. */
    table->scratch_floats =
        mlpc_max(table->scratch_floats, mlpc_max(open->routing.scratch_floats, 2 * router->width));
    return mlpc_pool_check(pool, error);
}

static mlpc_status open_layers(mlpc_table *table, const char *cache, const char *name,
                               const char *layers, mlpc_error *error) {
    MLPC_TRY(mlpc_kernels_select(&table->kernels, error));
    MLPC_TRY(mlpc_config_read(&table->pool, cache, name, &table->config, error));
    mlpc_layers chosen = table->config.enabled;
    if (layers != NULL) {
        MLPC_TRY(mlpc_layers_select(layers, &table->config.stored, "the table", &chosen, error));
    }
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (chosen.has[layer]) {
            MLPC_TRY(open_layer(table, cache, layer, error));
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_table_open(const char *cache, const char *name, const char *layers,
                            mlpc_table **table, mlpc_error *error) {
    *table = NULL;
    MLPC_FAIL_IF(cache == NULL, error, MLPC_ERROR_USAGE, "no cache; give --cache FOLDER");
    mlpc_pool pool = {0};
    mlpc_table *opened = MLPC_NEW(&pool, mlpc_table, 1);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    opened->pool = pool;
    const mlpc_status status = open_layers(opened, cache, name, layers, error);
    if (status == MLPC_OK) {
        *table = opened;
    } else {
        mlpc_table_close(opened);
    }
    return status;
}

void mlpc_table_close(mlpc_table *table) {
    if (table != NULL) {
        mlpc_pool_clear(&table->pool);
    }
}

static void close_table(void *table) {
    mlpc_table_close(table);
}

mlpc_status mlpc_table_open_in(mlpc_pool *pool, const char *cache, const char *name,
                               const char *layers, mlpc_table **table, mlpc_error *error) {
    MLPC_TRY(mlpc_table_open(cache, name, layers, table, error));
    *table = mlpc_pool_adopt(pool, *table, close_table);
    return mlpc_pool_check(pool, error);
}

const char *mlpc_table_model(const mlpc_table *table) {
    return table->config.origin.model;
}

const char *mlpc_table_fingerprint(const mlpc_table *table) {
    return table->config.origin.fingerprint.hex;
}

size_t mlpc_table_width(const mlpc_table *table) {
    return table->config.origin.width;
}

int mlpc_table_layer_count(const mlpc_table *table) {
    return (int)table->config.origin.layer_count;
}

bool mlpc_table_has_layer(const mlpc_table *table, int layer) {
    return layer >= 0 && layer < MLPC_MAX_LAYERS && table->layers[layer] != NULL;
}
