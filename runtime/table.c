#include "runtime/table.h"

#include <sys/mman.h>

#include "base/size.h"

static void unmap_records(void *resource) {
    const mlpc_open_part *open = resource;
    munmap(open->records, open->record_bytes);
}

/* Addresses alone, which take memory only as predictors are read into them. */
static mlpc_status reserve_records(mlpc_table *table, mlpc_open_part *open, mlpc_error *error) {
    mlpc_predictor *predictors = open->content.predictors;
    const size_t count = open->content.router.region_count;
    for (size_t region = 0; region < count; region++) {
        open->record_bytes += mlpc_record_bytes(&predictors[region]);
        table->largest_record =
            mlpc_max(table->largest_record, mlpc_record_bytes(&predictors[region]));
    }
    unsigned char *place = mmap(NULL, open->record_bytes, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (place == MAP_FAILED) {
        return MLPC_OK;
    }
    open->records = place;
    madvise(place, open->record_bytes, MADV_NOHUGEPAGE);
    mlpc_pool_adopt(&table->pool, open, unmap_records);
    for (size_t region = 0; region < count; region++) {
        mlpc_predictor_point_into(&predictors[region], place);
        place += mlpc_record_bytes(&predictors[region]);
    }
    return mlpc_pool_check(&table->pool, error);
}

static mlpc_status open_part(mlpc_table *table, const mlpc_table_part *content,
                             mlpc_open_part *open, mlpc_error *error) {
    mlpc_pool *pool = &table->pool;
    const mlpc_router *router = &content->router;

    atomic_uchar *states = MLPC_NEW(pool, atomic_uchar, router->region_count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *open = (mlpc_open_part){.content = *content,
                             .packed_threshold = *content->gate.threshold,
                             .states = states,
                             .holdings = table->holdings};
    open->content.gate.threshold = &open->threshold;
    const bool is_in_file = content->checksums != NULL;
    for (size_t region = 0; region < router->region_count; region++) {
        atomic_init(&states[region], is_in_file ? MLPC_RECORD_ABSENT : MLPC_RECORD_HELD);
    }
    MLPC_TRY(is_in_file ? reserve_records(table, open, error) : MLPC_OK);
    MLPC_TRY(mlpc_routing_create(pool, table->kernels, router, &open->routing, error));

    /* A route's scratch, or a predictor's coordinates and scratch. */
    table->scratch_floats =
        mlpc_max(table->scratch_floats, mlpc_max(open->routing.scratch_floats, 2 * router->width));
    return MLPC_OK;
}

static mlpc_status add_layer(mlpc_table *table, size_t layer, const mlpc_table_layer *content,
                             mlpc_error *error) {
    mlpc_open_layer *open = MLPC_NEW(&table->pool, mlpc_open_layer, 1);
    MLPC_TRY(mlpc_pool_check(&table->pool, error));
    open->manifest = content->manifest;
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        if (mlpc_part_is_in_use(&content->parts[part].record)) {
            MLPC_TRY(open_part(table, &content->parts[part], &open->parts[part], error));
            table->sees_images |= part == MLPC_VISION;
        }
    }
    table->layers[layer] = open;
    return MLPC_OK;
}

void mlpc_table_shift_gates(mlpc_table *table, double shift) {
    table->config.gate_shift = shift;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        for (mlpc_part part = 0; table->layers[layer] != NULL && part < MLPC_PART_COUNT; part++) {
            mlpc_open_part *open = &table->layers[layer]->parts[part];
            open->threshold = open->packed_threshold + (float)shift;
        }
    }
}

/* It owns its own memory. NULL if that is short. */
static mlpc_table *new_table(void) {
    mlpc_pool pool = {0};
    mlpc_table *table = MLPC_NEW(&pool, mlpc_table, 1);
    mlpc_holdings *holdings = MLPC_NEW(&pool, mlpc_holdings, 1);
    if (table == NULL || holdings == NULL) {
        mlpc_pool_clear(&pool);
        return NULL;
    }
    table->pool = pool;
    table->holdings = holdings;
    return table;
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
            mlpc_table_layer content;
            MLPC_TRY(
                mlpc_table_layer_open(&table->pool, cache, &table->config, layer, &content, error));
            MLPC_TRY(add_layer(table, layer, &content, error));
        }
    }
    mlpc_table_shift_gates(table, table->config.gate_shift);
    return MLPC_OK;
}

mlpc_status mlpc_table_open(const char *cache, const char *name, const char *layers,
                            mlpc_table **table, mlpc_error *error) {
    *table = NULL;
    MLPC_FAIL_IF(cache == NULL, error, MLPC_ERROR_USAGE, "no cache; give --cache FOLDER");
    mlpc_table *opened = new_table();
    if (opened == NULL) {
        return mlpc_out_of_memory(error);
    }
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

mlpc_status mlpc_table_assemble(mlpc_pool *pool, const mlpc_table_config *config,
                                const mlpc_table_layer *contents, mlpc_table **table,
                                mlpc_error *error) {
    *table = mlpc_pool_adopt(pool, new_table(), close_table);
    MLPC_TRY(mlpc_pool_check(pool, error));
    (*table)->config = *config;
    MLPC_TRY(mlpc_kernels_select(&(*table)->kernels, error));
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (config->enabled.has[layer]) {
            MLPC_TRY(add_layer(*table, layer, &contents[layer], error));
        }
    }
    mlpc_table_shift_gates(*table, config->gate_shift);
    return MLPC_OK;
}

const char *mlpc_version(void) {
    return MLPC_VERSION;
}

bool mlpc_table_caches_prompt(const mlpc_table *table) {
    return !table->config.skips_prompt;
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

mlpc_status mlpc_table_check_layer(const mlpc_table *table, int layer, mlpc_error *error) {
    MLPC_FAIL_IF(layer < 0 || layer >= mlpc_table_layer_count(table), error, MLPC_ERROR_USAGE,
                 "the model has no layer %d; its layers are 0 to %d", layer,
                 mlpc_table_layer_count(table) - 1);
    return MLPC_OK;
}

bool mlpc_table_has_layer(const mlpc_table *table, int layer) {
    return layer >= 0 && layer < MLPC_MAX_LAYERS && mlpc_table_can_hit(table, (size_t)layer);
}
