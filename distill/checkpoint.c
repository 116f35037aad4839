/* checkpoint.safetensors: every parameter with its moments, the Engram tables and the history. It
 * serves only the job and the release that wrote it. */
#include <float.h>
#include <libdeflate.h>

#include "distill/distill.h"
#include "formats/arrays.h"

enum { ARRAYS_OF_A_PARAMETER = 4 };

/* An array of the file, and where it lives. */
typedef struct place {
    mlpc_array array;
    void *memory;
    bool is_on_backend;
} place;

typedef struct inventory {
    mlpc_pool *pool;
    place *items;
    size_t count;
    uint32_t crc; /* the last array, of all the others */
} inventory;

static void add(inventory *list, mlpc_dtype dtype, void *memory, size_t count, bool is_on_backend) {
    const char *name = mlpc_pool_format(list->pool, "%zu", list->count);
    list->items[list->count++] =
        (place){mlpc_array_1d(name, dtype, memory, count), memory, is_on_backend};
}

static mlpc_status take_inventory(mlpc_pool *pool, mlpc_distillation *self, inventory *list,
                                  mlpc_error *error) {
    const mlpc_network *network = &self->network;
    mlpc_unit *units[2 * MLPC_MAX_LAYERS];
    const size_t count = mlpc_network_learners(network, units);
    *list = (inventory){
        pool, MLPC_NEW(pool, place, 2 + count * (MLPC_UNIT_PARAMETERS * ARRAYS_OF_A_PARAMETER + 2)),
        0, 0};
    MLPC_TRY(mlpc_pool_check(pool, error));
    add(list, MLPC_U8, &self->history, sizeof self->history, false);
    for (size_t unit = 0; unit < count; unit++) {
        for (size_t index = 0; index < units[unit]->parameter_count; index++) {
            mlpc_parameter *own = &units[unit]->parameters[index];
            add(list, MLPC_F32, &own->scale, 1, false);
            add(list, MLPC_F32, own->values, own->count, true);
            add(list, MLPC_F32, own->moments[0], own->count, true);
            add(list, MLPC_F32, own->moments[1], own->count, true);
        }
    }
    for (size_t layer = 0; layer < network->trainer.teacher->layer_count; layer++) {
        const mlpc_engram_unit *engram = network->layers[layer].engram;
        if (engram != NULL) {
            const size_t rows = engram->tables.rows.rows;
            add(list, MLPC_BF16, engram->rows, rows * engram->tables.shape.values, false);
            add(list, MLPC_F32, engram->row_squares, rows, false);
        }
    }
    add(list, MLPC_U32, &list->crc, 1, false);
    return mlpc_pool_check(pool, error);
}

static uint32_t crc_of(const inventory *list) {
    uint32_t crc = 0;
    for (const place *each = list->items; each + 1 < list->items + list->count; each++) {
        crc = libdeflate_crc32(crc, each->array.values, mlpc_array_bytes(&each->array));
    }
    return crc;
}

static bool is_sound(const inventory *list, mlpc_error *damage) {
    const uint32_t crc = crc_of(list);
    damage->status = MLPC_ERROR_CORRUPT;
    return memcmp(&crc, list->items[list->count - 1].array.values, sizeof crc) == 0;
}

static mlpc_field *fields_of(const inventory *list) {
    mlpc_field *fields = MLPC_NEW(list->pool, mlpc_field, list->count);
    for (size_t index = 0; fields != NULL && index < list->count; index++) {
        fields[index] = (mlpc_field){list->items[index].array, &list->items[index].array.values};
    }
    return fields;
}

mlpc_path mlpc_training_path(const mlpc_distillation *self) {
    return mlpc_path_join(self->output->unfinished.text, "checkpoint.safetensors");
}

mlpc_status mlpc_training_save(mlpc_distillation *self, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_trainer *trainer = &self->network.trainer;
    inventory list;
    MLPC_TRY(take_inventory(&pool, self, &list, error));
    for (place *each = list.items; each < list.items + list.count; each++) {
        const size_t count = mlpc_array_count(&each->array);
        if (each->is_on_backend && !trainer->backend->is_host) {
            each->array.values = mlpc_trainer_fetch(trainer, &pool, each->memory, count);
            MLPC_TRY(mlpc_pool_check(&pool, error));
        }
        MLPC_FAIL_IF(each->array.dtype == MLPC_F32 &&
                         mlpc_floats_find_beyond(each->array.values, count, FLT_MAX) < count,
                     error, MLPC_ERROR_INPUT,
                     "a weight is not finite; start again with a lower --rate-factor");
    }
    const mlpc_field *fields = fields_of(&list);
    MLPC_TRY(mlpc_trainer_finish(trainer, error));
    MLPC_TRY(mlpc_pool_check(&pool, error));
    list.crc = crc_of(&list);
    return mlpc_safetensors_write(mlpc_training_path(self).text, fields, list.count, error);
}

mlpc_status mlpc_training_restore(mlpc_distillation *self, mlpc_error *error) {
    if (!mlpc_path_exists(mlpc_training_path(self).text)) {
        return MLPC_OK;
    }
    MLPC_SCOPED_POOL pool = {0};
    mlpc_backend *backend = self->network.trainer.backend;
    inventory list;
    MLPC_TRY(take_inventory(&pool, self, &list, error));
    const mlpc_field *fields = fields_of(&list);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    mlpc_arrays arrays;
    mlpc_error damage;
    if (mlpc_safetensors_open(&pool, mlpc_training_path(self).text, &arrays, &damage) != MLPC_OK ||
        mlpc_fields_bind(&arrays, fields, list.count, &damage) != MLPC_OK ||
        !is_sound(&list, &damage)) {
        MLPC_FAIL_IF(damage.status != MLPC_ERROR_CORRUPT, error, damage.status, "%s",
                     damage.message);
        mlpc_progress_note(self->progress, "%s: is damaged, so training starts again",
                           mlpc_training_path(self).text);
        return MLPC_OK;
    }
    for (const place *each = list.items; each < list.items + list.count; each++) {
        const size_t bytes = mlpc_array_bytes(&each->array);
        if (each->is_on_backend) {
            backend->upload(backend, each->memory, each->array.values, bytes);
        } else {
            memcpy(each->memory, each->array.values, bytes);
        }
    }
    mlpc_progress_note(self->progress, "going on from a checkpoint, with %zu steps of Stage B done",
                       self->history.step);
    return mlpc_trainer_finish(&self->network.trainer, error);
}
