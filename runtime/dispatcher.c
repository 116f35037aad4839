#include "runtime/dispatcher.h"

#include "base/progress.h"
#include "base/threads.h"

typedef struct lookup {
    mlpc_dispatcher *dispatcher;
    size_t layer;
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
                                    .hit = MLPC_NEW(pool, bool, capacity),
                                    .asked = MLPC_NEW(pool, size_t, capacity)};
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
    return self->misses[row] < MLPC_PATIENCE &&
           mlpc_table_part_at(self->table, layer, mlpc_part_of(self->rows[row].kind)) != NULL;
}

void mlpc_dispatcher_choose(mlpc_dispatcher *self, size_t layer) {
    self->asked_count = 0;
    for (size_t row = 0; row < self->row_count; row++) {
        const mlpc_row *place = &self->rows[row];
        self->modalities[row] = may_hit(self, layer, row)
                                    ? mlpc_modality_at(self->table, place->position, place->kind)
                                    : MLPC_MODALITY_NONE;
        self->hit[row] = false;
        self->asked[self->asked_count] = row;
        self->asked_count += self->modalities[row] != MLPC_MODALITY_NONE;
    }
}

static void look_up_rows(void *context, mlpc_indices range) {
    const lookup *job = context;
    const mlpc_dispatcher *self = job->dispatcher;
    const size_t width = mlpc_table_width(self->table);
    const size_t first = self->asked[range.first];
    const size_t end = self->asked[range.end - 1] + 1;
    mlpc_error *failure = &self->failures[range.thread];
    if (failure->status == MLPC_OK) {
        failure->status =
            mlpc_lookup(self->table, self->workspaces[range.thread], (int)job->layer,
                        job->inputs + first * width, self->modalities + first, end - first,
                        job->outputs + first * width, self->hit + first, failure);
    }
}

/* The threads worked at once, so their times only say how to divide the time that passed. */
static void count_costs(const mlpc_dispatcher *self, size_t threads, double seconds,
                        mlpc_lookup_costs *costs) {
    double routing = 0;
    double both = 0;
    for (size_t thread = 0; thread < threads; thread++) {
        const mlpc_lookup_costs taken =
            mlpc_workspace_take_costs(self->workspaces[thread], mlpc_seconds);
        routing += taken.routing_seconds;
        both += taken.routing_seconds + taken.predicting_seconds;
        costs->bytes += taken.bytes;
    }
    const double share = both > 0 ? routing / both : 1;
    costs->routing_seconds += seconds * share;
    costs->predicting_seconds += seconds * (1 - share);
}

mlpc_status mlpc_dispatcher_look_up(mlpc_dispatcher *self, size_t layer, const float *inputs,
                                    float *outputs, mlpc_lookup_costs *costs, mlpc_error *error) {
    enum { ROUTED_TOGETHER = 6 };
    const size_t rows = self->asked_count;
    if (rows == 0) {
        return MLPC_OK;
    }
    const size_t threads = mlpc_min((size_t)self->threads, rows);
    for (size_t thread = 0; thread < threads; thread++) {
        self->failures[thread].status = MLPC_OK;
    }
    const double began = mlpc_seconds();
    lookup job = {self, layer, inputs, NULL};
    job.outputs = outputs;
    const mlpc_loop loop = {self->threads, rows,
                            .grain = mlpc_min(rows / threads, ROUTED_TOGETHER)};
    mlpc_parallel_loop(loop, look_up_rows, &job);
    for (const mlpc_error *failure = self->failures; failure < self->failures + threads;
         failure++) {
        MLPC_FAIL_IF(failure->status != MLPC_OK, error, failure->status, "%s", failure->message);
    }
    count_costs(self, threads, mlpc_seconds() - began, costs);
    return MLPC_OK;
}

void mlpc_dispatcher_settle(mlpc_dispatcher *self, size_t layer) {
    for (size_t row = 0; row < self->row_count; row++) {
        self->misses[row] = self->hit[row] ? 0 : self->misses[row] + may_hit(self, layer, row);
    }
}
