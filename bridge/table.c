#include "bridge/bridge.h"
#include "formats/stamp.h"
#include "runtime/dispatcher.h"
#include "runtime/watch.h"

struct mlpc_bridge_table {
    mlpc_pool pool;
    mlpc_table *table;
    int threads;
    mlpc_watch watch;
    mlpc_tally tally;
    mlpc_pool description;

    mlpc_pool pass; /* owns the rest, which grows with the largest pass */
    size_t capacity;
    mlpc_row *rows;
    mlpc_dispatcher dispatcher;
};

void mlpc_bridge_close(mlpc_bridge_table *self) {
    if (self != NULL) {
        mlpc_pool_clear(&self->description);
        mlpc_pool_clear(&self->pass);
        mlpc_pool_clear(&self->pool);
    }
}

mlpc_status mlpc_bridge_open(const char *cache, const char *name, const char *layers, double audit,
                             int threads, mlpc_bridge_table **result, mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_bridge_table *self = MLPC_NEW(&pool, mlpc_bridge_table, 1);
    *result = NULL;
    if (self == NULL) {
        return mlpc_out_of_memory(error);
    }
    self->pool = pool;
    self->threads = threads;
    self->watch.share = audit;
    const mlpc_status status =
        mlpc_table_open_in(&self->pool, cache, name, layers, &self->table, error);
    if (status == MLPC_OK) {
        *result = self;
    } else {
        mlpc_bridge_close(self);
    }
    return status;
}

const mlpc_table *mlpc_bridge_table_of(const mlpc_bridge_table *self) {
    return self->table;
}

mlpc_status mlpc_bridge_check_model(const mlpc_bridge_table *self, const mlpc_bridge_model *model,
                                    mlpc_error *error) {
    const mlpc_origin actual = mlpc_bridge_origin(model);
    return mlpc_origin_check_model(&self->table->config.origin, &actual, model->name, error);
}

static void put_counts(cJSON *parent, const char *key, mlpc_counts counts) {
    cJSON *object = mlpc_json_put_object(parent, key);
    mlpc_json_put_size(object, "calls", counts.calls);
    mlpc_json_put_size(object, "hits", counts.hits);
    mlpc_json_put_number(object, "hit_rate", mlpc_hit_rate(counts));
}

static void put_note(void *notes, const char *message) {
    mlpc_json_put_string(notes, NULL, message);
}

const char *mlpc_bridge_describe(mlpc_bridge_table *self) {
    mlpc_pool_clear(&self->description);
    cJSON *root = mlpc_json_new(&self->description);
    mlpc_origin_put(root, &self->table->config.origin);
    mlpc_json_put_string(root, "table", self->table->config.name);
    mlpc_layers layers = {0};
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        layers.has[layer] = mlpc_table_can_hit(self->table, layer);
    }
    mlpc_layers_put(root, "layers", &layers);
    cJSON *stats = mlpc_json_put_object(root, "stats");
    for (mlpc_group group = 0; group < MLPC_GROUP_COUNT; group++) {
        put_counts(stats, mlpc_group_name(group), mlpc_tally_of_group(&self->tally, group));
    }
    const mlpc_progress notes = {.note = put_note, .context = mlpc_json_put_array(root, "notes")};
    if (self->watch.share > 0) {
        mlpc_watch_check(&self->watch, self->table, &self->tally, &notes);
        mlpc_watch_report(&self->watch, &self->tally, (mlpc_report){stats, NULL});
    }
    return mlpc_json_print(&self->description, root, false);
}

static mlpc_status make_room(mlpc_bridge_table *self, size_t rows, mlpc_error *error) {
    if (rows <= self->capacity) {
        return MLPC_OK;
    }
    mlpc_pool_clear(&self->pass);
    self->capacity = 0;
    self->rows = MLPC_NEW(&self->pass, mlpc_row, rows);
    MLPC_TRY(mlpc_dispatcher_create(&self->pass, self->table, self->threads, rows,
                                    &self->dispatcher, error));
    self->capacity = rows;
    return MLPC_OK;
}

mlpc_status mlpc_bridge_begin(mlpc_bridge_table *self, const int64_t *positions,
                              const uint8_t *kinds, size_t rows, mlpc_error *error) {
    MLPC_TRY(make_room(self, mlpc_max(rows, 1), error));
    size_t calls[MLPC_KIND_COUNT] = {0};
    for (size_t row = 0; row < rows; row++) {
        /* Padding is put first in its sequence, where nothing is looked up. */
        self->rows[row] = (mlpc_row){.position = positions[row] < 0 ? 0 : (size_t)positions[row],
                                     .kind = kinds[row]};
        calls[kinds[row]] += positions[row] >= 0;
    }
    for (int layer = 0; layer < mlpc_table_layer_count(self->table); layer++) {
        for (mlpc_kind kind = 0; kind < MLPC_KIND_COUNT; kind++) {
            self->tally.counts[layer][kind].calls += calls[kind];
        }
    }
    mlpc_dispatcher_begin(&self->dispatcher, self->rows, rows);
    return MLPC_OK;
}

static void list_work(mlpc_bridge_table *self, size_t layer, mlpc_bridge_work *work) {
    mlpc_dispatcher *dispatcher = &self->dispatcher;
    mlpc_dispatcher_settle(dispatcher, layer, NULL);
    work->missed = work->audited = 0;
    for (size_t row = 0; row < dispatcher->row_count; row++) {
        self->tally.counts[layer][self->rows[row].kind].hits += dispatcher->hit[row];
        work->rows[work->missed] = (int64_t)row;
        work->missed += !dispatcher->hit[row];
    }
    const mlpc_auditor auditor = mlpc_watch_auditor(&self->watch);
    for (size_t row = 0; self->watch.share > 0 && row < dispatcher->row_count; row++) {
        if (dispatcher->hit[row] && auditor.wants(auditor.context, layer, &self->rows[row])) {
            work->rows[work->missed + work->audited++] = (int64_t)row;
        }
    }
}

mlpc_status mlpc_bridge_look_up(mlpc_bridge_table *self, size_t layer, const float *inputs,
                                float *outputs, mlpc_bridge_work *work, mlpc_error *error) {
    mlpc_dispatcher_choose(&self->dispatcher, layer);
    MLPC_TRY(mlpc_dispatcher_look_up(&self->dispatcher, layer, inputs, outputs, &self->tally.costs,
                                     error));
    list_work(self, layer, work);
    return MLPC_OK;
}

bool mlpc_bridge_choose(mlpc_bridge_table *self, size_t layer, mlpc_modality *modalities) {
    mlpc_dispatcher_choose(&self->dispatcher, layer);
    memcpy(modalities, self->dispatcher.modalities,
           self->dispatcher.row_count * sizeof *modalities);
    return self->dispatcher.asked_count > 0;
}

void mlpc_bridge_settle(mlpc_bridge_table *self, size_t layer, const bool *hit,
                        mlpc_bridge_work *work) {
    if (hit != NULL) {
        memcpy(self->dispatcher.hit, hit, self->dispatcher.row_count * sizeof *hit);
    }
    list_work(self, layer, work);
}

void mlpc_bridge_audit(mlpc_bridge_table *self, size_t layer, const int64_t *rows, size_t count,
                       const float *predicted, const float *actual, float *states) {
    const mlpc_kernels *kernels = self->table->kernels;
    const size_t width = mlpc_table_width(self->table);
    kernels->add_scaled(states, states, -1, predicted, count * width);
    kernels->add_scaled(states, states, 1, actual, count * width);
    for (size_t index = 0, offset = 0; index < count; index++, offset += width) {
        const mlpc_kind kind = self->rows[rows[index]].kind;
        mlpc_audit_hit(self->table, layer, kind, predicted + offset, actual + offset,
                       kernels->dot(states + offset, states + offset, width),
                       &self->tally.counts[layer][kind]);
    }
}
