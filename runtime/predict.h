/* The arithmetic of one lookup, step by step. `fit` and `pack` call these too, so what they measure
 * is what runs. Nothing here allocates. */
#ifndef MLPC_RUNTIME_PREDICT_H
#define MLPC_RUNTIME_PREDICT_H

#include "formats/cache.h"
#include "runtime/route.h"

/* A sequence's first token is an attention sink: its activations dwarf the others', and every later
 * token reads it. It is never fitted and never predicted. */
enum { MLPC_FIRST_CACHED_POSITION = 1 };

/* out [rank] = `directions`, which is the predictor's V or U, times `in`. */
void mlpc_directions_project(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                             const int8_t *directions, const float *scales, const float *in,
                             float *out);

/* Writes the input's [rank] coordinates and returns ‖input - centre‖². `scratch` is [width]. */
float mlpc_predictor_project(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                             const float *input, float *coordinates, float *scratch);

/* Whether every coordinate lies in the range that the region was fitted on. */
bool mlpc_predictor_supports(const mlpc_predictor *predictor, const float *coordinates);

/* The gate's [MLPC_GATE_FEATURES] inputs. They need no part of U. */
void mlpc_gate_features(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                        const mlpc_route *route, float offset_energy, const float *coordinates,
                        float *features);

/* The logarithm of the estimated error. */
float mlpc_gate_estimate(const mlpc_gate *gate, size_t region, const float *features);

static inline bool mlpc_gate_passes(const mlpc_gate *gate, size_t region, const float *features) {
    return mlpc_gate_estimate(gate, region, features) <= *gate->threshold;
}

/* Adds to `output` what the directions from `first` up to `end` give. */
void mlpc_predictor_add(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                        const float *coordinates, size_t first, size_t end, float *output);
void mlpc_predictor_expand(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                           const float *coordinates, float *output);

/* The steps together. A row that has passed the screen is answered if it then hits. `scratch` is
 * [2 × width]. */
bool mlpc_part_screens(const mlpc_table_part *content, const mlpc_route *route);
bool mlpc_predictor_answer(const mlpc_kernels *kernels, const mlpc_gate *gate,
                           const mlpc_predictor *predictor, const mlpc_route *route,
                           const float *input, float *scratch, float *output);

static inline bool mlpc_part_answer(const mlpc_kernels *kernels, const mlpc_table_part *content,
                                    const mlpc_route *route, const float *input, float *scratch,
                                    float *output) {
    return mlpc_predictor_answer(kernels, &content->gate, &content->predictors[route->region],
                                 route, input, scratch, output);
}

/* ‖predicted - actual‖² / ‖h‖², which τ bounds. */
float mlpc_prediction_error(const mlpc_kernels *kernels, const float *predicted,
                            const float *actual, float state_energy, size_t width);

#endif
