/* A block of rows is routed together. Those that pass the screen are then answered region by
 * region, so that a predictor is read from memory once. */
#include <stdlib.h>

#include "runtime/table.h"

enum { BLOCK_ROWS = 150 };

struct mlpc_workspace {
    mlpc_lookup_costs costs;
    double (*clock)(void);
    uint8_t picks[BLOCK_ROWS];      /* the rows that are routed */
    mlpc_route routes[BLOCK_ROWS];  /* one for each pick */
    uint8_t candidates[BLOCK_ROWS]; /* the picks that pass the screen */
    size_t float_count;
    _Alignas(MLPC_LINE_BYTES) float floats[];
};

mlpc_status mlpc_workspace_create(const mlpc_table *table, mlpc_workspace **workspace,
                                  mlpc_error *error) {
    const size_t bytes = sizeof **workspace + table->scratch_floats * sizeof(float);
    *workspace = aligned_alloc(MLPC_LINE_BYTES, mlpc_round_up(bytes, MLPC_LINE_BYTES));
    if (*workspace == NULL) {
        return mlpc_out_of_memory(error);
    }
    **workspace = (mlpc_workspace){.float_count = table->scratch_floats};
    return MLPC_OK;
}

mlpc_lookup_costs mlpc_workspace_take_costs(mlpc_workspace *workspace, double (*clock)(void)) {
    const mlpc_lookup_costs costs = workspace->costs;
    workspace->costs = (mlpc_lookup_costs){0};
    workspace->clock = clock;
    return costs;
}

void mlpc_workspace_free(mlpc_workspace *workspace) {
    free(workspace);
}

mlpc_status mlpc_workspace_create_in(mlpc_pool *pool, const mlpc_table *table,
                                     mlpc_workspace **workspace, mlpc_error *error) {
    MLPC_TRY(mlpc_workspace_create(table, workspace, error));
    *workspace = mlpc_pool_adopt(pool, *workspace, free);
    return mlpc_pool_check(pool, error);
}

/* Two threads may both check a predictor; the flag orders nothing else, since the bytes never
 * change. */
static mlpc_status check_once(const mlpc_open_part *part, size_t region, mlpc_error *error) {
    if (!atomic_load_explicit(&part->checked[region], memory_order_relaxed)) {
        MLPC_TRY(mlpc_table_part_check(&part->content, region, error));
        atomic_store_explicit(&part->checked[region], true, memory_order_relaxed);
    }
    return MLPC_OK;
}

static mlpc_status warm_part(const mlpc_open_part *part, mlpc_error *error) {
    for (size_t region = 0; part != NULL && region < part->content.router.region_count; region++) {
        if (part->content.predictors[region].rank > 0) {
            MLPC_TRY(check_once(part, region, error));
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_table_warm(const mlpc_table *table, mlpc_error *error) {
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
            MLPC_TRY(warm_part(mlpc_table_part_at(table, layer, part), error));
        }
    }
    return MLPC_OK;
}

static size_t pick_rows(uint8_t *picks, mlpc_part part, const mlpc_modality *modalities,
                        size_t rows) {
    const mlpc_modality wanted = part == MLPC_VISION ? MLPC_MODALITY_VISION : MLPC_MODALITY_OTHER;
    size_t count = 0;
    for (size_t row = 0; row < rows; row++) {
        if ((modalities != NULL ? modalities[row] : MLPC_MODALITY_OTHER) == wanted) {
            picks[count++] = (uint8_t)row;
        }
    }
    return count;
}

/* Lists them in the order of their regions. */
static size_t list_candidates(const mlpc_table_part *content, mlpc_workspace *workspace,
                              size_t picked) {
    const mlpc_route *routes = workspace->routes;
    uint8_t *candidates = workspace->candidates;
    size_t count = 0;
    for (size_t pick = 0; pick < picked; pick++) {
        if (mlpc_part_screens(content, &routes[pick])) {
            size_t place = count++;
            for (; place > 0 && routes[candidates[place - 1]].region > routes[pick].region;
                 place--) {
                candidates[place] = candidates[place - 1];
            }
            candidates[place] = (uint8_t)pick;
        }
    }
    return count;
}

static void fetch(const void *bytes, size_t count) {
    for (size_t offset = 0; offset < count; offset += MLPC_LINE_BYTES) {
        __builtin_prefetch((const char *)bytes + offset, 0, 2);
    }
}

/* What the kernels will not fetch ahead for themselves. */
static void fetch_beginnings(const mlpc_predictor *predictor) {
    fetch(predictor->centre, predictor->width * sizeof(float));
    fetch(predictor->v, mlpc_min(predictor->rank * predictor->width, MLPC_FETCH_DISTANCE));
    for (size_t trait = 0; trait < MLPC_TRAIT_COUNT; trait++) {
        fetch(predictor->traits[trait], predictor->rank * sizeof(float));
    }
}

static double now(const mlpc_workspace *workspace) {
    return workspace->clock != NULL ? workspace->clock() : 0;
}

static mlpc_status look_up_picks(const mlpc_open_part *part, mlpc_workspace *workspace,
                                 const float *inputs, size_t picked, float *outputs, bool *hit,
                                 mlpc_error *error) {
    const mlpc_router *router = &part->content.router;
    mlpc_lookup_costs *costs = &workspace->costs;
    const double began = now(workspace);

    mlpc_route_picks(&part->routing, inputs, workspace->picks, picked, workspace->floats,
                     workspace->routes);
    const size_t count = list_candidates(&part->content, workspace, picked);
    const double routed = now(workspace);
    for (size_t index = 0; index < count; index++) {
        const size_t row = workspace->picks[workspace->candidates[index]];
        const mlpc_route *route = &workspace->routes[workspace->candidates[index]];
        MLPC_TRY(check_once(part, route->region, error));
        fetch_beginnings(&part->content.predictors[route->region]);
        hit[row] = mlpc_part_answer(part->routing.kernels, &part->content, route,
                                    inputs + row * router->width, workspace->floats,
                                    outputs + row * router->width, &costs->bytes);
    }
    costs->bytes += mlpc_router_bytes(router);
    costs->routing_seconds += routed - began;
    costs->predicting_seconds += now(workspace) - routed;
    return MLPC_OK;
}

mlpc_status mlpc_lookup(const mlpc_table *table, mlpc_workspace *workspace, int layer,
                        const float *inputs, const mlpc_modality *modalities, size_t row_count,
                        float *outputs, bool *hit, mlpc_error *error) {
    for (size_t row = 0; row < row_count; row++) {
        hit[row] = false;
    }
    MLPC_TRY(mlpc_table_check_layer(table, layer, error));
    MLPC_FAIL_IF(workspace->float_count < table->scratch_floats, error, MLPC_ERROR_USAGE,
                 "this workspace was created for a smaller table; create one for this table");
    const size_t width = mlpc_table_width(table);
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        const mlpc_open_part *open = mlpc_table_part_at(table, (size_t)layer, part);
        for (size_t first = 0; open != NULL && first < row_count; first += BLOCK_ROWS) {
            const size_t picked =
                pick_rows(workspace->picks, part, modalities != NULL ? modalities + first : NULL,
                          mlpc_min(BLOCK_ROWS, row_count - first));
            if (picked > 0) {
                MLPC_TRY(look_up_picks(open, workspace, inputs + first * width, picked,
                                       outputs + first * width, hit + first, error));
            }
        }
    }
    return MLPC_OK;
}
