/* Finds a model's files: in a folder, or by name in the Hugging Face cache, downloading what is
 * missing. */
#ifndef MLPC_FORMATS_HUB_H
#define MLPC_FORMATS_HUB_H

#include "base/files.h"
#include "base/progress.h"

typedef struct mlpc_model_location {
    mlpc_path folder; /* holds config.json, the tokenizer's files and the weights */
    mlpc_path name;   /* finds the model again from anywhere: its hub name, or an absolute path */
    char commit[41];  /* empty for a folder */
} mlpc_model_location;

/* Is shown a folder with all of a model's files but its weights, before those are downloaded. */
typedef struct mlpc_hub_vetter {
    mlpc_status (*vet)(void *context, const char *folder, mlpc_error *error);
    void *context;
} mlpc_hub_vetter;

/* `model` is a folder or a hub name; `revision` is a branch, a tag, a commit, or NULL for main.
 * `vetter` may be NULL. */
mlpc_status mlpc_hub_locate(const char *model, const char *revision, const mlpc_hub_vetter *vetter,
                            const mlpc_progress *progress, mlpc_model_location *location,
                            mlpc_error *error);

/* Whether the model is a folder, or lies whole in the Hugging Face cache. It asks no server. */
bool mlpc_hub_is_local(const char *model, const char *revision);

#endif
