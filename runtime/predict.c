#include "runtime/predict.h"

#include <math.h>

#include "base/size.h"

enum { LEADING_COORDINATES = 4 };
static const float TINY = 1e-12F;

/* The INT8 projection is orthonormal only to this share of the energy. */
static const float OUTSIDE_FLOOR = 0.01F;

static float at_least(float value, float floor) {
    return value > floor ? value : floor;
}

size_t mlpc_route_scratch_floats(const mlpc_router *router) {
    return router->dimensions + mlpc_max(router->width, router->region_count);
}

float mlpc_router_project(const mlpc_kernels *kernels, const mlpc_router *router,
                          const float *input, float *projection, float *scratch) {
    kernels->add_scaled(scratch, input, -1, router->mean, router->width);
    kernels->project_i8(projection, router->projection, router->projection_scales, scratch,
                        router->dimensions, router->width);
    return kernels->dot(scratch, scratch, router->width);
}

bool mlpc_route_row(const mlpc_kernels *kernels, const mlpc_router *router, const float *input,
                    float *scratch, mlpc_route *route) {
    const size_t dimensions = router->dimensions;
    float *projection = scratch;
    float *scores = scratch + dimensions;
    const float energy = mlpc_router_project(kernels, router, input, projection, scores);
    if (!isfinite(energy)) {
        return false;
    }
    /* The nearest centroid has the largest c · p - ‖c‖² / 2. */
    kernels->project_i8(scores, router->centroids, router->centroid_scales, projection,
                        router->region_count, dimensions);
    kernels->add_scaled(scores, scores, -0.5F, router->centroid_energies, router->region_count);
    route->region = kernels->argmax(scores, router->region_count);
    route->outside =
        at_least(energy - kernels->dot(projection, projection, dimensions), OUTSIDE_FLOOR * energy);
    kernels->expand_i8(projection, router->centroids + route->region * dimensions,
                       router->centroid_scales + route->region, &(float){-1}, 1, dimensions);
    route->distance = kernels->dot(projection, projection, dimensions);
    return true;
}

float mlpc_predictor_project(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                             const float *input, float *coordinates, float *scratch) {
    kernels->add_scaled(scratch, input, -1, predictor->centre, predictor->width);
    kernels->project_i8(coordinates, predictor->v, predictor->traits[MLPC_V_SCALE], scratch,
                        predictor->rank, predictor->width);
    return kernels->dot(scratch, scratch, predictor->width);
}

bool mlpc_predictor_supports(const mlpc_predictor *predictor, const float *coordinates) {
    for (size_t index = 0; index < predictor->rank; index++) {
        if (!(coordinates[index] >= predictor->traits[MLPC_LOW][index] &&
              coordinates[index] <= predictor->traits[MLPC_HIGH][index])) {
            return false;
        }
    }
    return true;
}

void mlpc_gate_features(const mlpc_predictor *predictor, const mlpc_route *route,
                        float offset_energy, const float *coordinates, float *features) {
    const size_t rank = predictor->rank;
    const size_t half = rank / 2;
    const size_t leading = mlpc_min(LEADING_COORDINATES, rank);
    float all_squares = 0;
    float upper_squares = 0;
    float leading_squares = 0;
    float energy = 0;
    float along_mean = 0;
    for (size_t index = 0; index < rank; index++) {
        const float standard = coordinates[index] * predictor->traits[MLPC_INVERSE_SPREAD][index];
        all_squares += standard * standard;
        upper_squares += index >= half ? standard * standard : 0;
        leading_squares += index < leading ? standard * standard : 0;
        energy += coordinates[index] * coordinates[index];
        along_mean += coordinates[index] * predictor->traits[MLPC_MEAN_ALONG][index];
    }
    const float values[MLPC_GATE_FEATURES] = {
        route->distance,
        route->outside,
        offset_energy,
        all_squares / (float)rank,
        upper_squares / (float)(rank - half),
        leading_squares / (float)leading,
        predictor->mean_energy + 2 * along_mean + energy,
        energy,
        (float)predictor->rows,
        (float)rank,
    };
    for (size_t index = 0; index < MLPC_GATE_FEATURES; index++) {
        features[index] = logf(at_least(values[index], TINY));
    }
}

float mlpc_gate_estimate(const mlpc_gate *gate, size_t region, const float *features) {
    float estimate = gate->biases[region];
    for (size_t index = 0; index < MLPC_GATE_FEATURES; index++) {
        estimate += gate->weights[index] * features[index];
    }
    return estimate;
}

void mlpc_predictor_expand(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                           const float *coordinates, float *output) {
    memcpy(output, predictor->mean, predictor->width * sizeof *output);
    kernels->expand_i8(output, predictor->u, predictor->traits[MLPC_U_SCALE], coordinates,
                       predictor->rank, predictor->width);
}

float mlpc_prediction_error(const mlpc_kernels *kernels, const float *predicted,
                            const float *actual, float state_energy, size_t width) {
    return kernels->squared_distance(predicted, actual, width) / at_least(state_energy, TINY);
}
