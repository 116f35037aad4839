#include "model/architecture.h"

void mlpc_loader_require(mlpc_loader *loader, const cJSON *object, const char *key,
                         const char *supported) {
    const cJSON *item = mlpc_json_get(object, key);
    const char *actual = item == NULL ? NULL : mlpc_json_print(loader->pool, item, false);
    if (loader->reader.status == MLPC_OK && actual != NULL && strcmp(actual, supported) != 0) {
        loader->reader.status =
            mlpc_fail(loader->reader.error, MLPC_ERROR_INPUT,
                      "%s: \"%s\" is %.200s, and only %s is supported; choose another model",
                      loader->reader.path, key, actual, supported);
    }
}

static bool is_working(mlpc_loader *loader) {
    if (loader->reader.status == MLPC_OK) {
        loader->reader.status = mlpc_pool_check(loader->pool, loader->reader.error);
    }
    return loader->reader.status == MLPC_OK;
}

void mlpc_loader_tie(const mlpc_loader *loader, const char **embedding, const char **head) {
    const mlpc_checkpoint *checkpoint = loader->checkpoint;
    if (!mlpc_checkpoint_has(checkpoint, *head) ||
        mlpc_checkpoint_are_copies(checkpoint, *embedding, *head)) {
        *head = *embedding;
    } else if (!mlpc_checkpoint_has(checkpoint, *embedding)) {
        *embedding = *head;
    }
}

mlpc_weights mlpc_loader_weights(mlpc_loader *loader, const char *prefix, const char *name,
                                 size_t rows, size_t columns) {
    const char *full_name = mlpc_pool_format(loader->pool, "%s%s", prefix, name);
    const mlpc_array *tensor = NULL;
    if (is_working(loader)) {
        loader->reader.status = mlpc_checkpoint_take(loader->checkpoint, full_name, rows, columns,
                                                     &tensor, loader->reader.error);
    }
    return tensor == NULL ? (mlpc_weights){0} : (mlpc_weights){tensor->values, tensor->dtype, rows};
}

const float *mlpc_loader_vector(mlpc_loader *loader, const char *prefix, const char *name,
                                size_t count) {
    mlpc_backend *backend = loader->model->backend;
    const mlpc_weights weights = mlpc_loader_weights(loader, prefix, name, count, 0);
    float *host = MLPC_NEW(loader->pool, float, count);
    float *vector = backend->allocate(backend, loader->pool, count * sizeof *vector);
    if (is_working(loader)) {
        mlpc_floats_widen(host, weights.values, weights.dtype, 0, count);
        backend->upload(backend, vector, host, count * sizeof *vector);
    }
    return vector;
}

const mlpc_matrix *mlpc_loader_stack(mlpc_loader *loader, const mlpc_weights *parts,
                                     size_t part_count, size_t columns) {
    if (!is_working(loader)) {
        return NULL;
    }
    mlpc_backend *backend = loader->model->backend;
    const mlpc_matrix *matrix =
        backend->load_matrix(backend, parts, part_count, columns, loader->model->weights);
    /* The backend has its own copy, so the file's pages need not stay resident too. */
    for (size_t part = 0; part < part_count; part++) {
        mlpc_mapping_evict(parts[part].values, parts[part].rows * columns *
                                                   mlpc_dtype_describe(parts[part].dtype).size);
    }
    return matrix;
}

const mlpc_matrix *mlpc_loader_matrix(mlpc_loader *loader, const char *prefix, const char *name,
                                      size_t rows, size_t columns) {
    const mlpc_weights weights = mlpc_loader_weights(loader, prefix, name, rows, columns);
    return mlpc_loader_stack(loader, &weights, 1, columns);
}
