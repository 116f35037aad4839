#ifndef MLPC_FORMATS_CHECKPOINT_SHARDS_H
#define MLPC_FORMATS_CHECKPOINT_SHARDS_H

#include <time.h>

#include "formats/checkpoint.h"
#include "formats/json.h"

typedef struct mlpc_taken_tensor {
    const mlpc_array *array;
    const char *path;
} mlpc_taken_tensor;

struct mlpc_checkpoint {
    const char *folder;
    time_t opened_at;        /* before any file was mapped */
    const cJSON *weight_map; /* tensor name → shard name; NULL for a single file */
    mlpc_arrays *shards;
    size_t shard_count;
    size_t tensor_count;      /* of all shards */
    mlpc_taken_tensor *taken; /* sorted by name, with room for every tensor */
    size_t taken_count;
};

#endif
