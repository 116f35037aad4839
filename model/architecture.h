/* What an architecture's file is given in order to fill in an mlpc_model. */
#ifndef MLPC_MODEL_ARCHITECTURE_H
#define MLPC_MODEL_ARCHITECTURE_H

#include "formats/checkpoint.h"
#include "formats/json.h"
#include "model/model.h"

/* The loader keeps its first failure in reader.status, after which its calls do nothing. So an
 * architecture reads as a list of its parts. */
typedef struct mlpc_loader {
    mlpc_pool *pool;
    mlpc_model *model;
    const cJSON *config;
    mlpc_json_reader reader; /* for config.json */
    mlpc_checkpoint *checkpoint;
} mlpc_loader;

/* Refuses the config unless `key` is absent, null or written as `supported`, such as "false". */
void mlpc_loader_require(mlpc_loader *loader, const cJSON *object, const char *key,
                         const char *supported);

/* Makes the names of two tied tensors both name the one that is stored. If both are stored and they
 * differ, as after a fine-tune of the head alone, they stay apart, as in Transformers. */
void mlpc_loader_tie(const mlpc_loader *loader, const char **embedding, const char **head);

/* The tensor whose name is `prefix` followed by `name`. */
mlpc_weights mlpc_loader_weights(mlpc_loader *loader, const char *prefix, const char *name,
                                 size_t rows, size_t columns);
const float *mlpc_loader_vector(mlpc_loader *loader, const char *prefix, const char *name,
                                size_t count);
const mlpc_matrix *mlpc_loader_matrix(mlpc_loader *loader, const char *prefix, const char *name,
                                      size_t rows, size_t columns);
const mlpc_matrix *mlpc_loader_stack(mlpc_loader *loader, const mlpc_weights *parts,
                                     size_t part_count, size_t columns);

void mlpc_llama_load(mlpc_loader *loader);

#endif
