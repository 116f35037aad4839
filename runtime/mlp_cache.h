/* libmlpcache: answers a frozen Transformer's MLP calls from a table, where the table can.
 *
 *     mlpc_table_open("cache", NULL, NULL, &table, &error);
 *     mlpc_workspace_create(table, &workspace, &error);
 *     mlpc_lookup(table, workspace, layer, inputs, NULL, rows, outputs, hit, &error);
 *     ... run the MLP on the rows where hit[row] is false ...
 *
 * The library never prints, exits or aborts, and starts no threads. */
#ifndef MLP_CACHE_H
#define MLP_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../base/status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MLPC_API __attribute__((visibility("default")))

/* One table set of a cache. It copies each predictor from its file on first use, so no change to
 * the files gives a wrong answer or a signal. Any number of threads may use it at once, each with
 * its own workspace. */
typedef struct mlpc_table mlpc_table;
typedef struct mlpc_workspace mlpc_workspace;

/* Which router a row goes to. A table that was built without images misses on theirs. */
typedef uint32_t mlpc_modality;
enum {
    MLPC_MODALITY_OTHER = 0,
    MLPC_MODALITY_VISION = 1,
    MLPC_MODALITY_NONE = 2 /* the row misses, at no cost */
};

/* A token that has missed in this many cached layers running seldom hits in a later one, so our
 * engine gives it MLPC_MODALITY_NONE from there on. Foreign traffic then pays for few routers. */
enum { MLPC_PATIENCE = 8 };

/* The library's own MLPC_VERSION, which may be later than the header's. */
MLPC_API const char *mlpc_version(void);

/* `name` is the table set's, or NULL for the only one there is. `layers` is NULL for those that its
 * config enables, which its certificate is for; or "all" that it stores, "none", or a list such as
 * "2,4-29". On failure *table is NULL. */
MLPC_API mlpc_status mlpc_table_open(const char *cache, const char *name, const char *layers,
                                     mlpc_table **table, mlpc_error *error);
/* Accepts NULL. */
MLPC_API void mlpc_table_close(mlpc_table *table);

/* The model that the table was built for. Strings are borrowed from the table. A table gives wrong
 * answers for any other weights or settings, so compare the fingerprint with your model's, and
 * `model.arithmetic` in its config with your config. */
MLPC_API const char *mlpc_table_model(const mlpc_table *table);
MLPC_API const char *mlpc_table_fingerprint(const mlpc_table *table);
MLPC_API size_t mlpc_table_width(const mlpc_table *table);
MLPC_API int mlpc_table_layer_count(const mlpc_table *table);

/* False for a layer that always misses because it is absent, not enabled or has no predictors. */
MLPC_API bool mlpc_table_has_layer(const mlpc_table *table, int layer);

/* If false, the table's quality was measured with the prompt's text left to the MLP: look up only
 * image tokens, and the positions whose input token the model wrote. */
MLPC_API bool mlpc_table_caches_prompt(const mlpc_table *table);

/* On failure *workspace is NULL. Free accepts NULL. */
MLPC_API mlpc_status mlpc_workspace_create(const mlpc_table *table, mlpc_workspace **workspace,
                                           mlpc_error *error);
MLPC_API void mlpc_workspace_free(mlpc_workspace *workspace);

/* Answers the rows that the table can predict and marks the others for the MLP.
 *   inputs      [row_count, width]  MLP inputs; a row with a NaN or an infinity misses
 *   modalities  [row_count]         or NULL if none is an image token
 *   outputs     [row_count, width]  written only where hit[row] is true; may be `inputs`
 * Give a batch in one call: its rows are routed together, and each one's result is its own.
 * Leave a sequence's first token to the MLP: no table is fitted on it.
 * Allocates nothing. A predictor is checked as it is read; if it is damaged, overwritten or cut
 * short, the call fails with MLPC_ERROR_CHECKSUM or MLPC_ERROR_CORRUPT, and `hit` marks the rows
 * that were answered until then. */
MLPC_API mlpc_status mlpc_lookup(const mlpc_table *table, mlpc_workspace *workspace, int layer,
                                 const float *inputs, const mlpc_modality *modalities,
                                 size_t row_count, float *outputs, bool *hit, mlpc_error *error);

/* A table's copy on a GPU. These calls load libmlpcache-cuda.so when they are first used, and fail
 * with MLPC_ERROR_DEVICE where there is no GPU that works. CUDA starts threads of its own. */
typedef struct mlpc_cuda_table mlpc_cuda_table;

/* Checks every predictor, and copies the table to the calling thread's current device. Predictors
 * beyond `device_bytes`, or beyond what is free, go to pinned host memory that the GPU reads.
 * `table` must outlast the copy. On failure *cuda_table is NULL. */
MLPC_API mlpc_status mlpc_cuda_table_create(const mlpc_table *table, size_t device_bytes,
                                            mlpc_cuda_table **cuda_table, mlpc_error *error);
/* Accepts NULL. No lookup may still be running. */
MLPC_API void mlpc_cuda_table_free(mlpc_cuda_table *cuda_table);
/* What it keeps in pinned host memory. */
MLPC_API size_t mlpc_cuda_table_host_bytes(const mlpc_cuda_table *cuda_table);

MLPC_API size_t mlpc_cuda_workspace_bytes(const mlpc_cuda_table *cuda_table, size_t row_count);

/* As mlpc_lookup, but the arrays and `workspace` are the device's, and the work is only put on
 * `stream`, a cudaStream_t of that device. It neither allocates nor waits, and so may be captured
 * in a graph. Lookups that may run at once each need a workspace, aligned as a float is. */
MLPC_API mlpc_status mlpc_cuda_lookup(const mlpc_cuda_table *cuda_table, void *workspace,
                                      size_t workspace_bytes, int layer, const float *inputs,
                                      const mlpc_modality *modalities, size_t row_count,
                                      float *outputs, bool *hit, void *stream, mlpc_error *error);

#ifdef __cplusplus
}
#endif

#endif
