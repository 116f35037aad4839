/* libmlpcache-python.so: what the Python package calls, through ctypes. The two are built and
 * shipped together, so nothing here is stable. python/mlp_cache/_bridge.py repeats these
 * prototypes.
 */
#ifndef MLPC_BRIDGE_BRIDGE_H
#define MLPC_BRIDGE_BRIDGE_H

#include "prompts/prompts.h"
#include "runtime/mlp_cache.h"

/* A model in memory, as Python describes it. */
typedef struct mlpc_bridge_model {
    const char *name;
    const char *revision; /* may be NULL */
    const char *fingerprint;
    const char *arithmetic; /* as in an origin */
    size_t width;
    size_t layer_count;
    size_t vocabulary;
    size_t max_tokens;
    size_t mlp_weights; /* as in an origin */
} mlpc_bridge_model;

mlpc_origin mlpc_bridge_origin(const mlpc_bridge_model *model);

/* The two steps of a fingerprint. `dtype` is spelled as in safetensors, and `tensors` are in the
 * order of their names. */
typedef struct mlpc_bridge_tensor {
    const char *name;
    size_t axes;
    size_t shape[8];
    mlpc_digest digest;
} mlpc_bridge_tensor;

MLPC_API mlpc_status mlpc_bridge_hash_tensor(mlpc_bridge_tensor *tensor, const char *dtype,
                                             const void *values, mlpc_error *error);
MLPC_API mlpc_status mlpc_bridge_fingerprint(const mlpc_bridge_tensor *tensors, size_t count,
                                             mlpc_digest *fingerprint, mlpc_error *error);

/* A table in front of a model's MLPs. It serves one forward pass at a time. */
typedef struct mlpc_bridge_table mlpc_bridge_table;

MLPC_API mlpc_status mlpc_bridge_open(const char *cache, const char *name, const char *layers,
                                      double audit, int threads, mlpc_bridge_table **result,
                                      mlpc_error *error);
MLPC_API void mlpc_bridge_close(mlpc_bridge_table *self);
MLPC_API const mlpc_table *mlpc_bridge_table_of(const mlpc_bridge_table *self);
MLPC_API mlpc_status mlpc_bridge_check_model(const mlpc_bridge_table *self,
                                             const mlpc_bridge_model *model, mlpc_error *error);

/* JSON: the table's settings, the layers that can hit, the counts and any notes of drift. It lasts
 * until the next call. NULL if memory is short. */
MLPC_API const char *mlpc_bridge_describe(mlpc_bridge_table *self);

/* Begins a pass and counts its calls. A row of padding has a negative position. */
MLPC_API mlpc_status mlpc_bridge_begin(mlpc_bridge_table *self, const int64_t *positions,
                                       const uint8_t *kinds, size_t rows, mlpc_error *error);

/* The rows that the MLP must run on: those that missed, and then the hits to audit. */
typedef struct mlpc_bridge_work {
    size_t missed;
    size_t audited;
    int64_t *rows; /* the caller's, with room for the whole pass */
} mlpc_bridge_work;

/* For arrays in host memory. */
MLPC_API mlpc_status mlpc_bridge_look_up(mlpc_bridge_table *self, size_t layer, const float *inputs,
                                         float *outputs, mlpc_bridge_work *work, mlpc_error *error);

/* For a device, before and after its mlpc_cuda_lookup. If the first is false, no row is worth one,
 * and `hit` is NULL. */
MLPC_API bool mlpc_bridge_choose(mlpc_bridge_table *self, size_t layer, mlpc_modality *modalities);
MLPC_API void mlpc_bridge_settle(mlpc_bridge_table *self, size_t layer, const bool *hit,
                                 mlpc_bridge_work *work);

/* Each array has a row for each of `rows`. `states` left the layer, with the predictions in them,
 * and are overwritten. */
MLPC_API void mlpc_bridge_audit(mlpc_bridge_table *self, size_t layer, const int64_t *rows,
                                size_t count, const float *predicted, const float *actual,
                                float *states);

/* A capture of a model that Python runs. */
typedef struct mlpc_bridge_capture mlpc_bridge_capture;

/* `arguments` are collect's flags, up to a NULL, and outlast the capture. It reads the documents
 * and claims the output. Every open needs a close, even one that fails. */
MLPC_API mlpc_status mlpc_bridge_capture_open(char **arguments, const mlpc_bridge_model *model,
                                              mlpc_renderer render,
                                              void (*note)(void *context, const char *message),
                                              mlpc_bridge_capture **result, mlpc_error *error);
MLPC_API void mlpc_bridge_capture_close(mlpc_bridge_capture *self);
MLPC_API bool mlpc_bridge_capture_has_layer(const mlpc_bridge_capture *self, size_t layer);

typedef struct mlpc_bridge_document {
    size_t number;
    const int32_t *tokens;
    size_t length;
    size_t max_new_tokens;
} mlpc_bridge_document;

/* The documents to run next, once those before them are recorded; none at the end. */
MLPC_API size_t mlpc_bridge_capture_admit(mlpc_bridge_capture *self,
                                          const mlpc_bridge_document **documents);

/* Takes a document's answer, and says how many tokens of the two the model is to read. */
MLPC_API mlpc_status mlpc_bridge_capture_answer(mlpc_bridge_capture *self, size_t document,
                                                const int32_t *tokens, size_t count, size_t *read,
                                                mlpc_error *error);

/* Takes a row of each array for each of those tokens. Every layer gets the documents in one order.
 */
MLPC_API mlpc_status mlpc_bridge_capture_record(mlpc_bridge_capture *self, size_t document,
                                                size_t layer, const float *inputs,
                                                const float *outputs, const float *states,
                                                mlpc_error *error);

/* Commits the capture, and gives collect's report as JSON and as text, until the close. */
MLPC_API mlpc_status mlpc_bridge_capture_finish(mlpc_bridge_capture *self, const char **json,
                                                const char **text, mlpc_error *error);

#endif
