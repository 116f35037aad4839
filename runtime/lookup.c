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
#include "runtime/query.h"

enum { BLOCK_ROWS = 150 };

struct mlpc_workspace {
    mlpc_query queries[BLOCK_ROWS];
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
    const bool keeps = mlpc_table_payload_bytes(table) <= renew_limit(table);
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

void mlpc_queries_route(const mlpc_open_part *part, mlpc_workspace *workspace, const float *inputs,
                        mlpc_query *queries, size_t count) {
    for (size_t first = 0; first < count; first += MLPC_ROUTE_BLOCK) {
        const size_t rows = mlpc_min(MLPC_ROUTE_BLOCK, count - first);
        const float *block[MLPC_ROUTE_BLOCK];
        mlpc_route routes[MLPC_ROUTE_BLOCK];
        for (size_t index = 0; index < rows; index++) {
            block[index] = inputs + queries[first + index].row * part->content.router.width;
        }
        mlpc_route_block(&part->routing, block, rows, workspace->floats, routes);
        for (size_t index = 0; index < rows; index++) {
            mlpc_query *query = &queries[first + index];
            *query = (mlpc_query){query->row, routes[index],
                                  mlpc_part_screens(&part->content, &routes[index]), false};
        }
    }
}

/* By insertion, since qsort may allocate. */
size_t mlpc_queries_sort(mlpc_query *queries, size_t count) {
    size_t candidates = 0;
    for (size_t index = 0; index < count; index++) {
        const mlpc_query next = queries[index];
        if (next.is_candidate) {
            size_t place = candidates++;
            queries[index] = queries[place];
            for (; place > 0 && queries[place - 1].route.region > next.route.region; place--) {
                queries[place] = queries[place - 1];
            }
            queries[place] = next;
        }
    }
    return candidates;
}

static void fetch(const void *bytes, size_t count) {
    for (size_t offset = 0; offset < count; offset += MLPC_LINE_BYTES) {
        __builtin_prefetch((const char *)bytes + offset, 0, 2);
    }
}

/* What the kernels will not fetch ahead for themselves. */
static void fetch_beginnings(const mlpc_predictor *predictor) {
    fetch(predictor->centre, predictor->width * sizeof(float));
    fetch(predictor->v,
          mlpc_min(mlpc_predictor_bytes_to(predictor, predictor->rank), MLPC_FETCH_DISTANCE));
    for (size_t trait = 0; trait < MLPC_TRAIT_COUNT; trait++) {
        fetch(predictor->traits[trait], predictor->rank * sizeof(float));
    }
}

mlpc_status mlpc_queries_answer(const mlpc_open_part *part, mlpc_workspace *workspace,
                                const float *inputs, float *outputs, mlpc_query *queries,
                                size_t count, mlpc_error *error) {
    const size_t width = part->content.router.width;
    mlpc_predictor predictor;
    for (mlpc_query *query = queries; query < queries + count; query++) {
        if (query == queries || query->route.region != query[-1].route.region) {
            MLPC_TRY(obtain(part, query->route.region, workspace, &predictor, error));
            fetch_beginnings(&predictor);
        }
        query->hit = mlpc_predictor_answer(part->routing.kernels, &part->content.gate, &predictor,
                                           &query->route, inputs + query->row * width,
                                           workspace->floats, outputs + query->row * width);
    }
    return MLPC_OK;
}

/* Of the workspace's first `count` queries. */
static mlpc_status look_up_block(const mlpc_open_part *part, mlpc_workspace *workspace,
                                 const float *inputs, size_t count, float *outputs, bool *hit,
                                 mlpc_error *error) {
    mlpc_query *queries = workspace->queries;
    mlpc_queries_route(part, workspace, inputs, queries, count);
    const size_t candidates = mlpc_queries_sort(queries, count);
    const mlpc_status status =
        mlpc_queries_answer(part, workspace, inputs, outputs, queries, candidates, error);
    for (size_t index = 0; index < candidates; index++) {
        hit[queries[index].row] = queries[index].hit;
    }
    return status;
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
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        const mlpc_open_part *open = mlpc_table_part_at(table, (size_t)layer, part);
        for (size_t row = 0; open != NULL && row < row_count;) {
            size_t count = 0;
            for (; row < row_count && count < BLOCK_ROWS; row++) {
                if ((modalities != NULL ? modalities[row] : MLPC_MODALITY_OTHER) ==
                    mlpc_modality_of(part)) {
                    workspace->queries[count++].row = row;
                }
            }
            MLPC_TRY(look_up_block(open, workspace, inputs, count, outputs, hit, error));
        }
    }
    return MLPC_OK;
}
