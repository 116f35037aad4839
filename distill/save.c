/* A converted model's weights. docs/formats/converted.md specifies them. */
#include "distill/describe.h"
#include "formats/checkpoint.h"
#include "formats/checkpoint/contents.h"

#define ENGRAM_SHARD "model-engram.safetensors"
#define HEAD "lm_head.weight"
#define SHARD_BYTES ((size_t)4 << 30)

enum { DELTA_TENSORS = 10, ENGRAM_TENSORS = 5 };

const char *const mlpc_converted_files[] = {MLPC_WEIGHTS_FILE,
                                            "model-+([0-9])-of-+([0-9]).safetensors",
                                            ENGRAM_SHARD,
                                            "engram.safetensors",
                                            MLPC_OPTIONAL_MODEL_FILES,
                                            NULL};

typedef struct saving {
    mlpc_pool *pool;
    mlpc_network *network;
    const mlpc_digest *job;
    const char *folder;
    const char *prefix; /* of the decoder's tensors */
    mlpc_array *arrays; /* the teacher's that stay, then the new layers', then Engram's */
    size_t count;
    cJSON *weight_map;
    size_t bytes;
} saving;

static const mlpc_bf16 *rounded(saving *self, const mlpc_parameter *parameter, size_t taps) {
    const size_t count = parameter->count;
    MLPC_SCOPED_POOL scratch = {0};
    const float *values =
        mlpc_trainer_fetch(&self->network->trainer, &scratch, parameter->values, count);
    mlpc_bf16 *result = MLPC_NEW(self->pool, mlpc_bf16, count);
    self->pool->failed |= scratch.failed;
    /* Filters are trained tap by tap, and stored channel by channel. */
    for (size_t index = 0; !self->pool->failed && index < count; index++) {
        result[index] = mlpc_bf16_round(values[index % taps * (count / taps) + index / taps]);
    }
    return result;
}

/* `columns` is 0 for a vector. Returns what follows its values. */
static const mlpc_bf16 *add(saving *self, const char *stem, const char *name,
                            const mlpc_bf16 *values, size_t rows, size_t columns) {
    const char *whole = mlpc_pool_format(self->pool, "%s%s", stem, name);
    self->arrays[self->count++] = columns > 0
                                      ? mlpc_array_2d(whole, MLPC_BF16, values, rows, columns)
                                      : mlpc_array_1d(whole, MLPC_BF16, values, rows);
    return values != NULL ? values + rows * columns : NULL;
}

static void add_delta_net(saving *self, size_t layer) {
    const mlpc_parameter *own = self->network->layers[layer].replacement->parameters;
    const mlpc_hybrid_unit *hybrid = self->network->layers[layer].hybrid;
    const mlpc_delta_net *net = hybrid != NULL ? &hybrid->delta.net : &self->network->shape;
    const size_t width = self->network->trainer.teacher->width;
    const size_t heads = net->value_heads;
    const size_t outputs = mlpc_delta_output_size(net);
    const mlpc_path path = mlpc_path_format("%slayers.%zu.%s.", self->prefix, layer,
                                            hybrid != NULL ? "memory" : "linear_attn");
    const char *stem = path.text;
    const mlpc_bf16 *input = rounded(self, &own[MLPC_DELTA_INPUT], 1);
    input = add(self, stem, "in_proj_qkv.weight", input, mlpc_delta_channels(net), width);
    input = add(self, stem, "in_proj_z.weight", input, outputs, width);
    input = add(self, stem, "in_proj_b.weight", input, heads, width);
    add(self, stem, "in_proj_a.weight", input, heads, width);
    if (hybrid != NULL) {
        add(self, stem, "gate_proj.weight", rounded(self, &own[MLPC_HYBRID_GATES], 1),
            hybrid->gate.outputs, width);
        add(self, stem, "score_proj.weight", rounded(self, &own[MLPC_HYBRID_SCORES], 1), heads,
            width);
    } else {
        add(self, stem, "out_proj.weight", rounded(self, &own[MLPC_DELTA_OUTPUT], 1), width,
            outputs);
    }
    add(self, stem, "A_log", rounded(self, &own[MLPC_DELTA_LOG_DECAYS], 1), heads, 0);
    add(self, stem, "dt_bias", rounded(self, &own[MLPC_DELTA_STEP_BIASES], 1), heads, 0);
    add(self, stem, "norm.weight", rounded(self, &own[MLPC_DELTA_NORM], 1), net->value_size, 0);
    add(self, stem, "conv1d.weight", rounded(self, &own[MLPC_DELTA_FILTERS], net->taps),
        mlpc_delta_channels(net), 1);
    mlpc_array *filters = &self->arrays[self->count - 1];
    filters->shape[filters->axes++] = net->taps;
}

static void add_engram(saving *self, size_t layer) {
    const mlpc_engram_unit *engram = self->network->layers[layer].engram;
    const mlpc_parameter *own = engram->unit.parameters;
    const mlpc_engram_shape *shape = &engram->tables.shape;
    const size_t width = self->network->trainer.teacher->width;
    const size_t joined = mlpc_engram_row_size(shape);
    const mlpc_path path = mlpc_path_format("engram.%zu.", layer - 1);
    const char *stem = path.text;
    add(self, stem, "tables.weight", engram->rows, engram->tables.rows.rows, shape->values);
    add(self, stem, "key_proj.weight", rounded(self, &own[MLPC_ENGRAM_KEY], 1), width, joined);
    add(self, stem, "value_proj.weight", rounded(self, &own[MLPC_ENGRAM_VALUE], 1), width, joined);
    add(self, stem, "out_proj.weight", rounded(self, &own[MLPC_ENGRAM_OUTPUT], 1), width, width);
    add(self, stem, "filters", rounded(self, &own[MLPC_ENGRAM_FILTERS], 1), shape->taps, width);
}

static bool is_replaced(const saving *self, const char *name) {
    for (size_t layer = 0; layer < self->network->trainer.teacher->layer_count; layer++) {
        const mlpc_path stem = mlpc_path_format("%slayers.%zu.self_attn.", self->prefix, layer);
        const mlpc_network_layer *own = &self->network->layers[layer];
        if (own->replacement != NULL && own->hybrid == NULL &&
            strncmp(name, stem.text, strlen(stem.text)) == 0) {
            return true;
        }
    }
    return false;
}

static mlpc_status write_arrays(saving *self, const char *name, size_t first, size_t end,
                                bool is_shard, mlpc_error *error) {
    mlpc_field *fields = MLPC_NEW(self->pool, mlpc_field, end - first);
    MLPC_TRY(mlpc_pool_check(self->pool, error));
    for (size_t index = first; index < end; index++) {
        const mlpc_array *array = &self->arrays[index];
        fields[index - first] = (mlpc_field){*array, &array->values};
        if (is_shard) {
            mlpc_json_put_string(self->weight_map, array->name, name);
            self->bytes += mlpc_array_bytes(array);
        }
    }
    return mlpc_safetensors_write(mlpc_path_join(self->folder, name).text, fields, end - first,
                                  error);
}

static size_t shard_end(const saving *self, size_t first) {
    size_t bytes = 0;
    while (first < self->count && bytes < SHARD_BYTES) {
        bytes += mlpc_array_bytes(&self->arrays[first++]);
    }
    return first;
}

static mlpc_status write_shards(saving *self, mlpc_error *error) {
    size_t total = 0;
    for (size_t first = 0; first < self->count; first = shard_end(self, first)) {
        total++;
    }
    for (size_t first = 0, number = 1; first < self->count; first = shard_end(self, first)) {
        const mlpc_path name =
            mlpc_path_format("model-%05zu-of-%05zu.safetensors", number++, total);
        MLPC_TRY(write_arrays(self, name.text, first, shard_end(self, first), true, error));
    }
    return MLPC_OK;
}

static mlpc_status write_weights(saving *self, const mlpc_arrays *stored, mlpc_error *error) {
    const mlpc_network *network = self->network;
    const size_t layers = network->trainer.teacher->layer_count;
    for (const mlpc_array *array = stored->items; array < stored->items + stored->count; array++) {
        self->arrays[self->count] = *array;
        const bool is_copy = network->trainer.teacher->is_tied && strcmp(array->name, HEAD) == 0;
        self->count +=
            array->dtype != MLPC_DTYPE_OTHER && !is_copy && !is_replaced(self, array->name);
    }
    const size_t kept = self->count;
    for (size_t layer = 0; layer < layers; layer++) {
        if (network->layers[layer].replacement != NULL) {
            add_delta_net(self, layer);
        }
    }
    MLPC_TRY(write_arrays(self, "trained_gdn.safetensors", kept, self->count, false, error));
    MLPC_TRY(write_shards(self, error));
    const size_t first = self->count;
    for (size_t layer = 0; layer < layers; layer++) {
        if (network->layers[layer].engram != NULL) {
            add_engram(self, layer);
        }
    }
    if (first == self->count) {
        return MLPC_OK;
    }
    MLPC_TRY(write_arrays(self, ENGRAM_SHARD, first, self->count, true, error));
    return mlpc_file_link(mlpc_path_join(self->folder, ENGRAM_SHARD).text,
                          mlpc_path_join(self->folder, "engram.safetensors").text, error);
}

mlpc_status mlpc_save_converted(mlpc_network *network, const mlpc_digest *job, const char *folder,
                                mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    saving self = {.pool = &pool, .network = network, .job = job, .folder = folder};
    const mlpc_model *teacher = self.network->trainer.teacher;
    mlpc_checkpoint *checkpoint;
    mlpc_arrays stored;
    MLPC_TRY(mlpc_checkpoint_open(&pool, teacher->location.folder.text, &checkpoint, error));
    MLPC_TRY(mlpc_checkpoint_list(&pool, checkpoint, &stored, error));
    self.prefix = mlpc_checkpoint_has(checkpoint, "model.language_model.norm.weight")
                      ? "model.language_model."
                      : "model.";
    self.arrays = MLPC_NEW(&pool, mlpc_array,
                           stored.count + teacher->layer_count * (DELTA_TENSORS + ENGRAM_TENSORS));
    cJSON *index = mlpc_json_new(&pool);
    cJSON *metadata = mlpc_json_put_object(index, "metadata");
    self.weight_map = mlpc_json_put_object(index, "weight_map");
    MLPC_TRY(mlpc_pool_check(&pool, error));
    /* A tied pair may be stored under the head's name alone. */
    const char *embedding = mlpc_pool_format(&pool, "%sembed_tokens.weight", self.prefix);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    const bool has_embedding = mlpc_checkpoint_has(checkpoint, embedding);
    for (mlpc_array *each = stored.items; !has_embedding && each < stored.items + stored.count;
         each++) {
        each->name = strcmp(each->name, HEAD) == 0 ? embedding : each->name;
    }
    MLPC_TRY(write_weights(&self, &stored, error));
    MLPC_TRY(mlpc_trainer_finish(&self.network->trainer, error));
    mlpc_json_put_size(metadata, "total_size", self.bytes);
    MLPC_TRY(mlpc_json_write(mlpc_path_join(self.folder, MLPC_INDEX_FILE).text, index, error));
    return mlpc_describe_converted(&pool, self.network, self.job, self.prefix, self.folder, error);
}
