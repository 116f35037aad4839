#include "runtime/predict.h"

#include <math.h>

#include "base/size.h"

static float at_least(float value, float floor) {
    return value > floor ? value : floor;
}

void mlpc_directions_project(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                             const int8_t *directions, const float *scales, const float *in,
                             float *out) {
    const size_t width = predictor->width;
    const size_t wide = mlpc_min(predictor->wide_rank, predictor->rank);
    kernels->project_i8(out, directions, scales, in, wide, width);
    kernels->project_i4(out + wide, directions + wide * width, scales + wide, in,
                        predictor->rank - wide, width);
}

float mlpc_predictor_project(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                             const float *input, float *coordinates, float *scratch) {
    kernels->add_scaled(scratch, input, -1, predictor->centre, predictor->width);
    mlpc_directions_project(kernels, predictor, predictor->v, predictor->traits[MLPC_V_SCALE],
                            scratch, coordinates);
    return kernels->dot(scratch, scratch, predictor->width);
}

bool mlpc_predictor_supports(const mlpc_predictor *predictor, const float *coordinates) {
    const float *low = predictor->traits[MLPC_LOW];
    const float *high = predictor->traits[MLPC_HIGH];
    int inside = 1;
#pragma omp simd reduction(& : inside)
    for (size_t index = 0; index < predictor->rank; index++) {
        inside &= (coordinates[index] >= low[index]) & (coordinates[index] <= high[index]);
    }
    return inside;
}

static void screen_features(const mlpc_route *route, float *features) {
    features[0] = logf(at_least(route->distance, MLPC_TINY));
    features[1] = logf(at_least(route->outside, MLPC_TINY));
}

/* The sum of the squares of the standardised coordinates in a range. */
static float standard_squares(const mlpc_predictor *predictor, const float *coordinates,
                              size_t first, size_t end) {
    const float *inverse_spread = predictor->traits[MLPC_INVERSE_SPREAD];
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t index = first; index < end; index++) {
        const float standard = coordinates[index] * inverse_spread[index];
        sum += standard * standard;
    }
    return sum;
}

void mlpc_gate_features(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                        const mlpc_route *route, float offset_energy, const float *coordinates,
                        float *features) {
    const size_t rank = predictor->rank;
    const size_t half = rank / 2;
    const size_t leading = mlpc_min(MLPC_LEADING_COORDINATES, rank);
    const float upper_squares = standard_squares(predictor, coordinates, half, rank);
    const float energy = kernels->dot(coordinates, coordinates, rank);
    const float along_mean = kernels->dot(coordinates, predictor->traits[MLPC_MEAN_ALONG], rank);
    const float values[MLPC_GATE_FEATURES - MLPC_SCREEN_FEATURES] = {
        offset_energy,
        (standard_squares(predictor, coordinates, 0, half) + upper_squares) / (float)rank,
        upper_squares / (float)(rank - half),
        standard_squares(predictor, coordinates, 0, leading) / (float)leading,
        predictor->mean_energy + 2 * along_mean + energy,
        energy,
        (float)predictor->rows,
        (float)rank,
    };
    screen_features(route, features);
    for (size_t index = 0; index < MLPC_COUNT(values); index++) {
        features[MLPC_SCREEN_FEATURES + index] = logf(at_least(values[index], MLPC_TINY));
    }
}

float mlpc_gate_estimate(const mlpc_gate *gate, size_t region, const float *features) {
    float estimate = gate->biases[region];
    for (size_t index = 0; index < gate->feature_count; index++) {
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a screen has two
        estimate += gate->weights[index] * features[index];
    }
    return estimate;
}

void mlpc_predictor_add(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                        const float *coordinates, size_t first, size_t end, float *output) {
    const float *scales = predictor->traits[MLPC_U_SCALE];
    const size_t middle = mlpc_min(mlpc_max(predictor->wide_rank, first), end);
    kernels->expand_i8(output, predictor->u + mlpc_predictor_bytes_to(predictor, first),
                       scales + first, coordinates + first, middle - first, predictor->width);
    kernels->expand_i4(output, predictor->u + mlpc_predictor_bytes_to(predictor, middle),
                       scales + middle, coordinates + middle, end - middle, predictor->width);
}

void mlpc_predictor_expand(const mlpc_kernels *kernels, const mlpc_predictor *predictor,
                           const float *coordinates, float *output) {
    memcpy(output, predictor->mean, predictor->width * sizeof *output);
    mlpc_predictor_add(kernels, predictor, coordinates, 0, predictor->rank, output);
}

bool mlpc_part_screens(const mlpc_table_part *content, const mlpc_route *route) {
    if (route->region == MLPC_NO_REGION || content->predictors[route->region].rank == 0) {
        return false;
    }
    float features[MLPC_SCREEN_FEATURES];
    screen_features(route, features);
    return mlpc_gate_passes(&content->screen, route->region, features);
}

bool mlpc_predictor_answer(const mlpc_kernels *kernels, const mlpc_gate *gate,
                           const mlpc_predictor *predictor, const mlpc_route *route,
                           const float *input, float *scratch, float *output) {
    float *coordinates = scratch + predictor->width;
    const float offset_energy =
        mlpc_predictor_project(kernels, predictor, input, coordinates, scratch);
    if (!mlpc_predictor_supports(predictor, coordinates)) {
        return false;
    }
    float features[MLPC_GATE_FEATURES];
    mlpc_gate_features(kernels, predictor, route, offset_energy, coordinates, features);
    if (!mlpc_gate_passes(gate, route->region, features)) {
        return false;
    }
    mlpc_predictor_expand(kernels, predictor, coordinates, output);
    return true;
}

float mlpc_prediction_error(const mlpc_kernels *kernels, const float *predicted,
                            const float *actual, float state_energy, size_t width) {
    return kernels->squared_distance(predicted, actual, width) / at_least(state_energy, MLPC_TINY);
}
