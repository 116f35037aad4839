/* The arithmetic of one lookup, step by step. `fit` and `pack` call these too, so what they measure
 * is what runs. Nothing here allocates. */
#ifndef MLPC_RUNTIME_PREDICT_H
#define MLPC_RUNTIME_PREDICT_H

#include "formats/cache.h"
#include "kernels/kernels.h"

/* A sequence's first token is an attention sink: its activations dwarf the others', and every later
 * token reads it. It is never fitted and never predicted. */
enum { MLPC_FIRST_CACHED_POSITION = 1 };

typedef struct mlpc_route {
    size_t region;
    float distance; /* squared, to the centroid */
    float outside;  /* the energy outside the router's subspace */
} mlpc_route;

size_t mlpc_route_scratch_floats(const mlpc_router *router);

/* Writes the input's [dimensions] projection and returns ‖input - mean‖². `scratch` is [width]. */
float mlpc_router_project(const mlpc_kernels *kernels, const mlpc_router *router,
                          const float *input, float *projection, float *scratch);

/* False if the input is not finite. */
bool mlpc_route_row(const mlpc_kernels *kernels, const mlpc_router *router, const float *input,
                    float *scratch, mlpc_route *route);

/* Writes the input's [rank] coordinates and returns ‖input - centre‖². `scratch` is [width]. */
float mlpc_predictor_project(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                             const float *input, float *coordinates, float *scratch);

/* Whether every coordinate lies in the range that the region was fitted on. */
bool mlpc_predictor_supports(const mlpc_predictor *predictor, const float *coordinates);

/* The gate's [MLPC_GATE_FEATURES] inputs. They need no part of U. */
void mlpc_gate_features(const mlpc_predictor *predictor, const mlpc_route *route,
                        float offset_energy, const float *coordinates, float *features);

/* The logarithm of the estimated error. */
float mlpc_gate_estimate(const mlpc_gate *gate, size_t region, const float *features);

void mlpc_predictor_expand(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                           const float *coordinates, float *output);

/* ‖predicted - actual‖² / ‖h‖², which τ bounds. */
float mlpc_prediction_error(const mlpc_kernels *kernels, const float *predicted,
                            const float *actual, float state_energy, size_t width);

#endif
