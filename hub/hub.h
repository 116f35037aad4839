/* Finds a model's files: in a folder, or by name in the Hugging Face cache, downloading what is
 * missing. */
#ifndef MLPC_HUB_HUB_H
#define MLPC_HUB_HUB_H

#include "hub/location.h"

/* `model` is a folder or a hub name; `revision` is a branch, a tag, a commit, or NULL for main.
 * `vetter` may be NULL. */
mlpc_status mlpc_hub_locate(const char *model, const char *revision, const mlpc_hub_vetter *vetter,
                            const mlpc_progress *progress, mlpc_model_location *location,
                            mlpc_error *error);

/* Whether the model is a folder, or lies whole in the Hugging Face cache. It asks no server. */
bool mlpc_hub_is_local(const char *model, const char *revision);

#endif
