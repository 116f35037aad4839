/* What every artifact says about itself: its format, and the model and prompts it was made from. */
#ifndef MLPC_FORMATS_ORIGIN_H
#define MLPC_FORMATS_ORIGIN_H

#include "base/files.h"
#include "base/layers.h"
#include "formats/json.h"

/* Limits that keep products of sizes far from overflow. */
enum { MLPC_MAX_WIDTH = 1 << 16, MLPC_MAX_TOKENS = 1 << 24 };

/* What a token position is. Stored in captures: only append. */
typedef enum mlpc_kind {
    MLPC_KIND_PROMPT = 0,
    MLPC_KIND_GENERATED = 1, /* the model wrote its input token */
    MLPC_KIND_IMAGE = 2,
    MLPC_KIND_COUNT
} mlpc_kind;

/* How documents become prompts. */
typedef struct mlpc_prompt_settings {
    const char *system;        /* may be NULL */
    const char *chat_template; /* NULL: recognise the model's own */
    size_t max_new_tokens;
    bool raw;
} mlpc_prompt_settings;

typedef struct mlpc_origin {
    const char *model;    /* a hub name or an absolute path */
    const char *revision; /* NULL for a folder */
    mlpc_digest fingerprint;
    size_t width;
    size_t layer_count;
    mlpc_prompt_settings settings;
    mlpc_digest data_hash; /* of the documents' tokens */
} mlpc_origin;

void mlpc_origin_put(cJSON *root, const mlpc_origin *origin);
/* The strings are borrowed from the tree. */
mlpc_origin mlpc_origin_get(mlpc_json_reader *reader, const cJSON *root);

/* Refuses `actual`, which is at `path`, unless it has the weights that a cache was `built` for. */
mlpc_status mlpc_origin_check_model(const mlpc_origin *built, const mlpc_origin *actual,
                                    const char *path, mlpc_error *error);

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
