/* Where a model was found. */
#ifndef MLPC_HUB_LOCATION_H
#define MLPC_HUB_LOCATION_H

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

#endif
