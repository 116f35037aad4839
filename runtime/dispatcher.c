/* The threads first share out the routing, and then the candidates in the order of their regions,
 * so that a batch reads each predictor about once. */
#include "runtime/dispatcher.h"

#include "base/progress.h"
#include "base/threads.h"

enum { ROUTED_TOGETHER = 6 };

typedef struct lookup {
    mlpc_dispatcher *dispatcher;
    const mlpc_open_part *part;
    const float *inputs;
    float *outputs;
} lookup;

mlpc_status mlpc_dispatcher_create(mlpc_pool *pool, const mlpc_table *table, int threads,
                                   size_t capacity, mlpc_dispatcher *dispatcher,
                                   mlpc_error *error) {
    *dispatcher = (mlpc_dispatcher){.table = table,
                                    .threads = threads,
                                    .workspaces = MLPC_NEW(pool, mlpc_workspace *, (size_t)threads),
                                    .failures = MLPC_NEW(pool, mlpc_error, (size_t)threads),
                                    .misses = MLPC_NEW(pool, size_t, capacity),
                                    .modalities = MLPC_NEW(pool, mlpc_modality, capacity),
                                    .queries = MLPC_NEW(pool, mlpc_query, capacity),
                                    .hit = MLPC_NEW(pool, bool, capacity),
                                    .regions = MLPC_NEW(pool, size_t, capacity),
                                    .multiply_adds = MLPC_NEW(pool, size_t, capacity)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (int thread = 0; thread < threads; thread++) {
        MLPC_TRY(mlpc_workspace_create_in(pool, table, &dispatcher->workspaces[thread], error));
    }
    return MLPC_OK;
}

void mlpc_dispatcher_begin(mlpc_dispatcher *self, const mlpc_row *rows, size_t count) {
    self->rows = rows;
    self->row_count = count;
    memset(self->misses, 0, count * sizeof *self->misses);
}

static bool may_hit(const mlpc_dispatcher *self, size_t layer, size_t row) {
    const mlpc_kind kind = self->rows[row].kind;
    return self->misses[row] < MLPC_PATIENCE &&
           (mlpc_table_part_at(self->table, layer, mlpc_part_of(kind)) != NULL ||
            (self->has_partial_hits && mlpc_table_anchored_at(self->table, layer) != NULL &&
             mlpc_table_anchors_serve(self->table, kind)));
}

void mlpc_dispatcher_choose(mlpc_dispatcher *self, size_t layer) {
    self->asked_count = 0;
    for (size_t row = 0; row < self->row_count; row++) {
        const mlpc_row *place = &self->rows[row];
        self->modalities[row] = may_hit(self, layer, row)
                                    ? mlpc_modality_at(self->table, place->position, place->kind)
                                    : MLPC_MODALITY_NONE;
        self->hit[row] = false;
        self->regions[row] = MLPC_NO_REGION;
        self->multiply_adds[row] = 0;
        self->asked_count += self->modalities[row] != MLPC_MODALITY_NONE;
    }
}

static void route_queries(void *context, mlpc_indices range) {
    const lookup *job = context;
    const mlpc_dispatcher *self = job->dispatcher;
    mlpc_queries_route(job->part, self->workspaces[range.thread], job->inputs,
                       self->queries + range.first, range.end - range.first);
}

static void answer_queries(void *context, mlpc_indices range) {
    const lookup *job = context;
    const mlpc_dispatcher *self = job->dispatcher;
    mlpc_error *failure = &self->failures[range.thread];
    if (failure->status == MLPC_OK) {
        failure->status = mlpc_queries_answer(
            job->part, self->workspaces[range.thread], job->inputs, job->outputs,
            self->queries + range.first, range.end - range.first, failure);
    }
}

static void record_queries(mlpc_dispatcher *self, const mlpc_open_part *part, size_t count,
                           mlpc_lookup_costs *costs) {
    costs->bytes += mlpc_router_bytes(&part->content.router);
    for (const mlpc_query *query = self->queries; query < self->queries + count; query++) {
        const size_t region = query->route.region;
        self->hit[query->row] = query->hit;
        self->regions[query->row] = region;
        self->multiply_adds[query->row] = mlpc_query_multiply_adds(part, query);
        if (query->is_candidate && (query == self->queries || query[-1].route.region != region)) {
            costs->bytes +=
                mlpc_query_halves(query) * mlpc_record_bytes(&part->content.predictors[region]) / 2;
        }
    }
}

static mlpc_status look_up_queries(lookup *job, size_t count, mlpc_lookup_costs *costs,
                                   mlpc_error *error) {
    mlpc_dispatcher *self = job->dispatcher;
    const size_t threads = mlpc_min((size_t)self->threads, count);
    const double began = mlpc_seconds();
    mlpc_parallel_loop(
        (mlpc_loop){self->threads, count, .grain = mlpc_min(count / threads, ROUTED_TOGETHER)},
        route_queries, job);
    const size_t candidates = mlpc_queries_sort(self->queries, count);
    const double routed = mlpc_seconds();
    for (size_t thread = 0; thread < threads; thread++) {
        self->failures[thread].status = MLPC_OK;
    }
    mlpc_parallel_for((int)threads, candidates, answer_queries, job);
    for (const mlpc_error *failure = self->failures; failure < self->failures + threads;
         failure++) {
        MLPC_FAIL_IF(failure->status != MLPC_OK, error, failure->status, "%s", failure->message);
    }
    record_queries(self, job->part, count, costs);
    costs->routing_seconds += routed - began;
    costs->predicting_seconds += mlpc_seconds() - routed;
    return MLPC_OK;
}

mlpc_status mlpc_dispatcher_look_up(mlpc_dispatcher *self, size_t layer, const float *inputs,
                                    float *outputs, mlpc_lookup_costs *costs, mlpc_error *error) {
    for (mlpc_part part = 0; self->asked_count > 0 && part < MLPC_PART_COUNT; part++) {
        lookup job = {self, &self->table->layers[layer]->parts[part], inputs, NULL};
        job.outputs = outputs;
        size_t count = 0;
        for (size_t row = 0; row < self->row_count; row++) {
            if (self->modalities[row] == mlpc_modality_of(part)) {
                self->queries[count++].row = row;
            }
        }
        MLPC_TRY(count > 0 ? look_up_queries(&job, count, costs, error) : MLPC_OK);
    }
    return MLPC_OK;
}

void mlpc_dispatcher_settle(mlpc_dispatcher *self, size_t layer, const bool *is_known) {
    for (size_t row = 0; row < self->row_count; row++) {
        const bool counts = may_hit(self, layer, row) && (is_known == NULL || !is_known[row]);
        self->misses[row] = self->hit[row] ? 0 : self->misses[row] + counts;
    }
}
