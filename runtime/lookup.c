/* A block of rows is routed together. Those that pass the screen are then answered region by
 * region, so that a predictor is read from memory once.
 *
 * A predictor is copied from its file when it is first needed, and checked, so that no change to
 * the file can reach an answer. Where the table may keep no more, it goes to the workspace each
 * time. */
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/limits.h"
#include "runtime/table.h"

enum { BLOCK_ROWS = 150 };

struct mlpc_workspace {
    mlpc_lookup_costs costs;
    double (*clock)(void);
    uint8_t picks[BLOCK_ROWS];      /* the rows that are routed */
    mlpc_route routes[BLOCK_ROWS];  /* one for each pick */
    uint8_t candidates[BLOCK_ROWS]; /* the picks that pass the screen */
    size_t float_count;
    size_t record_bytes;
    unsigned char *record; /* after the floats */
    _Alignas(MLPC_LINE_BYTES) float floats[];
};

/* A quarter of what is free stays so. It is taken again for each workspace, which is usually
 * created once the model has taken its share. */
static size_t renew_limit(const mlpc_table *table) {
    if (table->largest_record == 0) {
        return 0;
    }
    const size_t allowed = mlpc_memory_allowance(0).bytes;
    const size_t free_bytes = allowed - mlpc_min(allowed, mlpc_memory_resident());
    const size_t limit = mlpc_size_add(free_bytes, atomic_load(&table->holdings->bytes)) / 4 * 3;
    atomic_store(&table->holdings->limit, limit);
    return limit;
}

mlpc_status mlpc_workspace_create(const mlpc_table *table, mlpc_workspace **workspace,
                                  mlpc_error *error) {
    const size_t bytes =
        mlpc_round_up(sizeof **workspace + table->scratch_floats * sizeof(float), MLPC_LINE_BYTES);
    *workspace = aligned_alloc(MLPC_LINE_BYTES, bytes + table->largest_record);
    if (*workspace == NULL) {
        return mlpc_out_of_memory(error);
    }
    **workspace = (mlpc_workspace){.float_count = table->scratch_floats,
                                   .record_bytes = table->largest_record,
                                   .record = (unsigned char *)*workspace + bytes};
    renew_limit(table);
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

static bool is_held(const mlpc_open_part *part, size_t region) {
    return atomic_load_explicit(&part->states[region], memory_order_acquire) == MLPC_RECORD_HELD;
}

/* Does nothing if there is no room, or if another thread is at it. */
static mlpc_status try_to_hold(const mlpc_open_part *part, size_t region, mlpc_error *error) {
    const mlpc_predictor *predictor = &part->content.predictors[region];
    const size_t bytes = mlpc_record_bytes(predictor);
    mlpc_holdings *holdings = part->holdings;
    unsigned char absent = MLPC_RECORD_ABSENT;
    if (part->records == NULL ||
        atomic_load(&holdings->bytes) + bytes > atomic_load(&holdings->limit) ||
        !atomic_compare_exchange_strong(&part->states[region], &absent, MLPC_RECORD_ARRIVING)) {
        return MLPC_OK;
    }
    const mlpc_status status =
        mlpc_table_part_read(&part->content, region, (void *)predictor->centre, error);
    atomic_fetch_add(&holdings->bytes, status == MLPC_OK ? bytes : 0);
    atomic_store(&part->states[region], status == MLPC_OK ? MLPC_RECORD_HELD : MLPC_RECORD_ABSENT);
    return status;
}

/* With its values in the table or, until the next call, in the workspace. */
static mlpc_status obtain(const mlpc_open_part *part, size_t region, mlpc_workspace *workspace,
                          mlpc_predictor *predictor, mlpc_error *error) {
    *predictor = part->content.predictors[region];
    MLPC_TRY(is_held(part, region) ? MLPC_OK : try_to_hold(part, region, error));
    if (is_held(part, region)) {
        return MLPC_OK;
    }
    mlpc_predictor_point_into(predictor, workspace->record);
    return mlpc_table_part_read(&part->content, region, workspace->record, error);
}

static mlpc_status warm_part(const mlpc_open_part *part, bool keeps, mlpc_error *error) {
    if (keeps && part->records != NULL) {
        madvise(part->records, part->record_bytes, MADV_HUGEPAGE);
    }
    for (size_t region = 0; region < part->content.router.region_count; region++) {
        if (part->content.predictors[region].rank > 0) {
            MLPC_TRY(keeps ? try_to_hold(part, region, error) : MLPC_OK);
            MLPC_TRY(is_held(part, region) ? MLPC_OK
                                           : mlpc_table_part_check(&part->content, region, error));
        }
    }
    return MLPC_OK;
}

/* Where not all can be kept, the room is better left to those that come into use first. */
mlpc_status mlpc_table_warm(const mlpc_table *table, mlpc_error *error) {
    size_t bytes = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        bytes += table->layers[layer] != NULL ? table->layers[layer]->manifest.payload_bytes : 0;
    }
    const bool keeps = bytes <= renew_limit(table);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
            const mlpc_open_part *open = mlpc_table_part_at(table, layer, part);
            MLPC_TRY(open != NULL ? warm_part(open, keeps, error) : MLPC_OK);
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_open_part_whole(mlpc_pool *pool, const mlpc_open_part *part,
                                 mlpc_table_part *whole, mlpc_error *error) {
    *whole = part->content;
    whole->predictors = MLPC_NEW(pool, mlpc_predictor, whole->router.region_count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t region = 0; region < whole->router.region_count; region++) {
        mlpc_predictor *predictor = &whole->predictors[region];
        *predictor = part->content.predictors[region];
        if (predictor->rank > 0 && !is_held(part, region)) {
            unsigned char *record = MLPC_NEW(pool, unsigned char, mlpc_record_bytes(predictor));
            MLPC_TRY(mlpc_pool_check(pool, error));
            mlpc_predictor_point_into(predictor, record);
            MLPC_TRY(mlpc_table_part_read(&part->content, region, record, error));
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
    mlpc_predictor predictor;
    size_t region = MLPC_NO_REGION;
    for (size_t index = 0; index < count; index++) {
        const size_t row = workspace->picks[workspace->candidates[index]];
        const mlpc_route *route = &workspace->routes[workspace->candidates[index]];
        if (index == 0 || route->region != region) {
            region = route->region;
            MLPC_TRY(obtain(part, region, workspace, &predictor, error));
            fetch_beginnings(&predictor);
        }
        hit[row] = mlpc_predictor_answer(part->routing.kernels, &part->content.gate, &predictor,
                                         route, inputs + row * router->width, workspace->floats,
                                         outputs + row * router->width, &costs->bytes);
    }
    costs->bytes += mlpc_router_bytes(router);
    costs->routing_seconds += routed - began;
    costs->predicting_seconds += now(workspace) - routed;
    return MLPC_OK;
}

float mlpc_lookup_estimate(const mlpc_open_part *part, mlpc_workspace *workspace,
                           const float *input) {
    const mlpc_kernels *kernels = part->routing.kernels;
    mlpc_route route;
    mlpc_route_rows(&part->routing, input, 1, workspace->floats, &route);
    mlpc_predictor predictor;
    if (!mlpc_part_screens(&part->content, &route) ||
        obtain(part, route.region, workspace, &predictor, NULL) != MLPC_OK) {
        return INFINITY;
    }
    float *coordinates = workspace->floats + predictor.width;
    const float offset_energy =
        mlpc_predictor_project(kernels, &predictor, input, coordinates, workspace->floats);
    float features[MLPC_GATE_FEATURES];
    mlpc_gate_features(kernels, &predictor, &route, offset_energy, coordinates, features);
    return mlpc_gate_estimate(&part->content.gate, route.region, features);
}

mlpc_status mlpc_lookup(const mlpc_table *table, mlpc_workspace *workspace, int layer,
                        const float *inputs, const mlpc_modality *modalities, size_t row_count,
                        float *outputs, bool *hit, mlpc_error *error) {
    for (size_t row = 0; row < row_count; row++) {
        hit[row] = false;
    }
    MLPC_TRY(mlpc_table_check_layer(table, layer, error));
    MLPC_FAIL_IF(workspace->float_count < table->scratch_floats ||
                     workspace->record_bytes < table->largest_record,
                 error, MLPC_ERROR_USAGE,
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
