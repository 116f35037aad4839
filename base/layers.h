/* A choice of layers, as --layers writes it. */
#ifndef MLPC_BASE_LAYERS_H
#define MLPC_BASE_LAYERS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum { MLPC_MAX_LAYERS = 256 };

typedef struct mlpc_layers {
    bool has[MLPC_MAX_LAYERS];
} mlpc_layers;

/* The first `count` layers. */
mlpc_layers mlpc_layers_first(size_t count);
size_t mlpc_layers_count(const mlpc_layers *layers);
/* One more than the last layer; 0 if there is none. */
size_t mlpc_layers_end(const mlpc_layers *layers);

/* Reads "2,4-29", "all" or "none". NULL means all. A layer that is not `available` is refused;
 * `owner`, such as "the capture", says who lacks it. */
mlpc_status mlpc_layers_select_by(const char *flag, const char *text, const mlpc_layers *available,
                                  const char *owner, mlpc_layers *chosen, mlpc_error *error);
#define mlpc_layers_select(...) mlpc_layers_select_by("--layers", __VA_ARGS__)

typedef struct mlpc_layers_text {
    char text[4 * MLPC_MAX_LAYERS];
} mlpc_layers_text;

mlpc_layers_text mlpc_layers_format(const mlpc_layers *layers);

#endif
