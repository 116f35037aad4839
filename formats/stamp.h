/* What every JSON file of ours says about itself: its format and version, its origin, its layers.
 */
#ifndef MLPC_FORMATS_STAMP_H
#define MLPC_FORMATS_STAMP_H

#include "formats/json.h"
#include "formats/origin.h"

void mlpc_origin_put(cJSON *root, const mlpc_origin *origin);
/* The strings are borrowed from the tree. */
mlpc_origin mlpc_origin_get(mlpc_json_reader *reader, const cJSON *root);

void mlpc_sampling_put(cJSON *object, const mlpc_sampling *sampling);

void mlpc_layers_put(cJSON *root, const char *key, const mlpc_layers *layers);
mlpc_layers mlpc_layers_get(mlpc_json_reader *reader, const cJSON *root, const char *key,
                            size_t layer_count);

/* A JSON file of ours: {"format": "mlp-cache/NAME", "version": N, ...}. */
typedef struct mlpc_format {
    const char *name;
    size_t version; /* the one written, and the newest read */
} mlpc_format;

cJSON *mlpc_format_new(mlpc_pool *pool, mlpc_format format);
/* Refuses a file of another format, another tool or a newer version. */
mlpc_status mlpc_format_read(mlpc_pool *pool, const char *path, mlpc_format format, cJSON **root,
                             mlpc_error *error);

#endif
