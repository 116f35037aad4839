#include "model/architecture.h"

#include <stdarg.h>

void mlpc_loader_enter(mlpc_loader *loader, const cJSON *root, const char *key) {
    loader->config = mlpc_json_get(root, key);
    if (!cJSON_IsObject(loader->config)) {
        mlpc_json_reject(&loader->reader, key, "an object");
    }
}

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

size_t mlpc_loader_size(mlpc_loader *loader, const char *key, size_t usual, size_t maximum) {
    return usual > 0 && mlpc_json_get(loader->config, key) == NULL
               ? usual
               : mlpc_json_size(&loader->reader, loader->config, key, 1, maximum);
}

double mlpc_loader_number(mlpc_loader *loader, const cJSON *object, const char *key, double usual) {
    return usual > 0 && mlpc_json_get(object, key) == NULL
               ? usual
               : mlpc_json_number(&loader->reader, object, key, 1e-30, 1e30);
}

size_t mlpc_loader_recorded_size(mlpc_loader *loader, const char *key, size_t usual,
                                 size_t maximum) {
    return (size_t)mlpc_loader_record(loader, key,
                                      (double)mlpc_loader_size(loader, key, usual, maximum));
}

float mlpc_loader_epsilon(mlpc_loader *loader, const char *key, double usual) {
    return (float)mlpc_loader_record(loader, key,
                                     mlpc_loader_number(loader, loader->config, key, usual));
}

bool mlpc_loader_switch(mlpc_loader *loader, const cJSON *object, const char *key, bool usual) {
    return mlpc_json_get(object, key) == NULL ? usual
                                              : mlpc_json_bool(&loader->reader, object, key);
}

mlpc_activation mlpc_loader_gelu(mlpc_loader *loader, const char *key) {
    const char *name = cJSON_GetStringValue(mlpc_json_get(loader->config, key));
    if (name != NULL && strcmp(name, "gelu") == 0) {
        mlpc_loader_record_word(loader, key, "gelu");
        return MLPC_GELU;
    }
    if (name == NULL || strcmp(name, "gelu_new") != 0) {
        mlpc_loader_require(loader, loader->config, key, "\"gelu_pytorch_tanh\"");
    }
    mlpc_loader_record_word(loader, key, "gelu_pytorch_tanh");
    return MLPC_GELU_TANH;
}

bool mlpc_loader_is_working(mlpc_loader *loader) {
    if (loader->reader.status == MLPC_OK) {
        loader->reader.status = mlpc_pool_check(loader->pool, loader->reader.error);
    }
    return loader->reader.status == MLPC_OK;
}

bool mlpc_loader_has_weights(mlpc_loader *loader) {
    return mlpc_loader_is_working(loader) && loader->checkpoint != NULL;
}

bool mlpc_loader_has_tensor(const mlpc_loader *loader, const char *name) {
    return loader->checkpoint != NULL && mlpc_checkpoint_has(loader->checkpoint, name);
}

void mlpc_loader_set_prefix(mlpc_loader *loader, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(loader->storage.prefix, sizeof loader->storage.prefix, format, arguments);
    va_end(arguments);
}

static mlpc_weights take(mlpc_loader *loader, const char *name, const char *suffix, size_t rows,
                         size_t columns) {
    const mlpc_path full_name = mlpc_path_format("%s%s%s", loader->storage.prefix, name, suffix);
    const mlpc_array *tensor = NULL;
    if (mlpc_loader_has_weights(loader)) {
        loader->reader.status = mlpc_checkpoint_take(loader->checkpoint, full_name.text, rows,
                                                     columns, &tensor, loader->reader.error);
    }
    return tensor == NULL ? (mlpc_weights){.rows = rows}
                          : (mlpc_weights){tensor->values, tensor->dtype, rows, NULL};
}

static float *widen(mlpc_loader *loader, mlpc_weights weights, size_t count) {
    float *values = weights.values != NULL ? MLPC_NEW(loader->pool, float, count) : NULL;
    if (values != NULL) {
        mlpc_floats_widen(values, weights.values, weights.dtype, 0, count);
    }
    return values;
}

static float *take_vector(mlpc_loader *loader, const char *name, const char *suffix, size_t count) {
    return widen(loader, take(loader, name, suffix, count, 0), count);
}

float *mlpc_loader_floats(mlpc_loader *loader, const char *name, size_t rows, size_t columns) {
    return widen(loader, take(loader, name, "", rows, columns), rows * mlpc_max(columns, 1));
}

mlpc_weights mlpc_loader_weights(mlpc_loader *loader, const char *name, size_t rows, size_t columns,
                                 bool has_biases) {
    mlpc_weights weights = take(loader, name, ".weight", rows, columns);
    weights.biases = has_biases ? take_vector(loader, name, ".bias", rows) : NULL;
    return weights;
}

const float *mlpc_loader_upload(mlpc_loader *loader, const float *values, size_t count) {
    return mlpc_backend_copy_of(loader->model->backend, loader->pool, values,
                                count * sizeof *values);
}

mlpc_norm mlpc_loader_scaled_norm(mlpc_loader *loader, const char *name, size_t count,
                                  float factor) {
    float *weights = take_vector(loader, name, ".weight", count);
    const float *biases =
        loader->storage.has_biases ? take_vector(loader, name, ".bias", count) : NULL;
    for (size_t index = 0; weights != NULL && index < count; index++) {
        weights[index] = factor * (weights[index] + loader->storage.norm_offset);
    }
    return (mlpc_norm){mlpc_loader_upload(loader, weights, count),
                       mlpc_loader_upload(loader, biases, count), loader->storage.norm_epsilon};
}

mlpc_norm mlpc_loader_norm(mlpc_loader *loader, const char *name, size_t count) {
    return mlpc_loader_scaled_norm(loader, name, count, 1);
}

/* A part at a time, so that the copy and the file are never both resident. */
void mlpc_loader_keep(mlpc_loader *loader, mlpc_weights *weights, size_t columns) {
    enum { PART_BYTES = 1 << 20 };
    const size_t bytes = weights->rows * columns * mlpc_dtype_describe(weights->dtype).size;
    char *copy = weights->values != NULL ? MLPC_NEW(loader->pool, char, bytes) : NULL;
    for (size_t done = 0; copy != NULL && done < bytes; done += PART_BYTES) {
        const size_t size = mlpc_min(PART_BYTES, bytes - done);
        memcpy(copy + done, (const char *)weights->values + done, size);
        /* With the part before, whose last page is shared with this one. */
        const size_t start = done - mlpc_min(done, PART_BYTES);
        mlpc_mapping_evict((const char *)weights->values + start, done + size - start);
    }
    weights->values = copy;
}

static const mlpc_matrix *load_transposed(mlpc_loader *loader, mlpc_pool *scratch, const char *name,
                                          size_t rows, size_t columns) {
    enum { BAND = 16 };
    // NOLINTNEXTLINE(readability-suspicious-call-argument): it is stored the other way round
    const mlpc_weights stored = take(loader, name, ".weight", columns, rows);
    const float *biases = take_vector(loader, name, ".bias", rows);
    if (!mlpc_loader_has_weights(loader)) {
        return NULL;
    }
    float *values = MLPC_NEW(scratch, float, rows *columns);
    loader->pool->failed |= values == NULL;
    for (size_t first = 0; values != NULL && first < rows; first += BAND) {
        const size_t count = mlpc_min(BAND, rows - first);
        for (size_t column = 0; column < columns; column++) {
            float band[BAND];
            mlpc_floats_widen(band, stored.values, stored.dtype, column * rows + first, count);
            for (size_t row = 0; row < count; row++) {
                values[(first + row) * columns + column] = band[row];
            }
        }
    }
    mlpc_weights_evict(stored, rows);
    return mlpc_loader_stack(loader, name, &(mlpc_weights){values, MLPC_F32, rows, biases}, 1,
                             columns);
}

const mlpc_matrix *mlpc_loader_matrix(mlpc_loader *loader, const char *name, size_t rows,
                                      size_t columns) {
    if (loader->storage.is_transposed) {
        mlpc_pool scratch = {0};
        const mlpc_matrix *matrix = load_transposed(loader, &scratch, name, rows, columns);
        mlpc_pool_clear(&scratch);
        return matrix;
    }
    const mlpc_weights weights =
        mlpc_loader_weights(loader, name, rows, columns, loader->storage.has_biases);
    return mlpc_loader_stack(loader, name, &weights, 1, columns);
}

/* Tied tensors that are both stored and differ, as after a fine-tune of the head alone, stay apart,
 * as in Transformers. */
mlpc_weights mlpc_loader_ends(mlpc_loader *loader, const char *name, const char *head,
                              bool is_tied) {
    const mlpc_checkpoint *checkpoint = loader->checkpoint;
    mlpc_model *model = loader->model;
    const mlpc_path full_name = mlpc_path_format("%s%s.weight", loader->storage.prefix, name);
    const char *embedding = full_name.text;
    if (is_tied && (!mlpc_loader_has_tensor(loader, head) ||
                    mlpc_checkpoint_are_copies(checkpoint, embedding, head))) {
        head = embedding;
    } else if (is_tied && !mlpc_loader_has_tensor(loader, embedding)) {
        embedding = head;
    }
    model->is_tied = head == embedding;
    loader->storage.prefix[0] = '\0';
    model->embedding = take(loader, embedding, "", model->vocabulary, model->width);
    return take(loader, head, "", model->vocabulary, model->width);
}

mlpc_block mlpc_load_plain_block(mlpc_loader *loader, const mlpc_plain_names *names,
                                 mlpc_attention_shape shape, mlpc_mlp mlp) {
    const size_t width = shape.heads * shape.head_size;
    mlpc_attention attention = {.shape = shape};
    if (names->qkv[1] == NULL) {
        attention.qkv = mlpc_loader_matrix(loader, names->qkv[0], 3 * width, width);
    } else {
        mlpc_weights parts[MLPC_COUNT(names->qkv)];
        for (size_t part = 0; part < MLPC_COUNT(parts); part++) {
            parts[part] = mlpc_loader_weights(loader, names->qkv[part], width, width, true);
        }
        attention.qkv = mlpc_loader_stack(loader, "qkv", parts, MLPC_COUNT(parts), width);
    }
    attention.output = mlpc_loader_matrix(loader, names->output, width, width);
    mlpc_block block = {.mlp = mlp};
    block.mixer_norm = mlpc_loader_norm(loader, names->mixer_norm, width);
    block.mixer = mlpc_attention_create(loader->pool, loader->model->backend, &attention);
    block.mlp_norm = mlpc_loader_norm(loader, names->mlp_norm, width);
    const size_t loaded = loader->model->backend->matrix_bytes;
    block.mlp.up = mlpc_loader_matrix(loader, names->up, mlp.width, width);
    block.mlp.down = mlpc_loader_matrix(loader, names->down, width, mlp.width);
    loader->mlp_bytes = loader->model->backend->matrix_bytes - loaded;
    return block;
}
