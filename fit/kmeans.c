#include "base/size.h"
#include "fit/core.h"

enum { ROUNDS = 12, BLOCK_ROWS = 256 };

typedef struct clustering {
    const mlpc_fitter *fitter;
    const float *points;
    size_t count;
    size_t dimensions;
    float *centroids;
    size_t centroid_count;
    float *energies;   /* [centroid_count] */
    uint32_t *nearest; /* [count] */
    double *sums;      /* [centroid_count, dimensions] */
    size_t *sizes;
} clustering;

static void seed_centroids(clustering *state, float *distances) {
    const mlpc_fitter *fitter = state->fitter;
    const size_t dimensions = state->dimensions;
    const size_t wanted = state->centroid_count;
    mlpc_random random = {fitter->seed};
    size_t chosen = mlpc_random_below(&random, state->count);
    for (state->centroid_count = 0; state->centroid_count < wanted && chosen < state->count;) {
        const bool is_first = state->centroid_count == 0;
        float *centroid = state->centroids + state->centroid_count++ * dimensions;
        memcpy(centroid, state->points + chosen * dimensions, dimensions * sizeof *centroid);
#pragma omp parallel for num_threads(fitter->threads)
        for (size_t point = 0; point < state->count; point++) {
            const float distance = fitter->kernels->squared_distance(
                state->points + point * dimensions, centroid, dimensions);
            distances[point] =
                is_first || distance < distances[point] ? distance : distances[point];
        }
        chosen = mlpc_draw_by_weight(distances, state->count, &random);
    }
}

static mlpc_status assign_block(void *context, size_t block, mlpc_pool *scratch,
                                mlpc_error *error) {
    const clustering *state = context;
    const mlpc_kernels *kernels = state->fitter->kernels;
    const size_t first = block * BLOCK_ROWS;
    const size_t rows = mlpc_min(BLOCK_ROWS, state->count - first);
    const size_t centroids = state->centroid_count;
    float *scores = MLPC_NEW(scratch, float, rows *centroids);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    state->fitter->algebra->multiply(scores, 0, 1, state->points + first * state->dimensions,
                                     MLPC_AS_IS, state->centroids, MLPC_TRANSPOSED, rows, centroids,
                                     state->dimensions);
    for (size_t row = 0; row < rows; row++, scores += centroids) {
        kernels->add_scaled(scores, scores, -0.5F, state->energies, centroids);
        state->nearest[first + row] = (uint32_t)kernels->argmax(scores, centroids);
    }
    return MLPC_OK;
}

static void move_centroids(clustering *state) {
    const size_t dimensions = state->dimensions;
    memset(state->sums, 0, state->centroid_count * dimensions * sizeof *state->sums);
    memset(state->sizes, 0, state->centroid_count * sizeof *state->sizes);
    for (size_t point = 0; point < state->count; point++) {
        double *sum = state->sums + state->nearest[point] * dimensions;
#pragma omp simd
        for (size_t index = 0; index < dimensions; index++) {
            sum[index] += state->points[point * dimensions + index];
        }
        state->sizes[state->nearest[point]]++;
    }
    size_t kept = 0;
    for (size_t centroid = 0; centroid < state->centroid_count; centroid++) {
        for (size_t index = 0; state->sizes[centroid] > 0 && index < dimensions; index++) {
            state->centroids[kept * dimensions + index] =
                (float)(state->sums[centroid * dimensions + index] /
                        (double)state->sizes[centroid]);
        }
        kept += state->sizes[centroid] > 0;
    }
    state->centroid_count = kept;
}

mlpc_status mlpc_kmeans(mlpc_pool *pool, const mlpc_fitter *fitter, const float *points,
                        size_t count, size_t dimensions, float *centroids, size_t *centroid_count,
                        mlpc_error *error) {
    clustering state = {.fitter = fitter,
                        .points = points,
                        .count = count,
                        .dimensions = dimensions,
                        .centroid_count = *centroid_count,
                        .energies = MLPC_NEW(pool, float, *centroid_count),
                        .nearest = MLPC_NEW(pool, uint32_t, count),
                        .sums = MLPC_NEW(pool, double, *centroid_count *dimensions),
                        .sizes = MLPC_NEW(pool, size_t, *centroid_count)};
    state.centroids = centroids;
    float *distances = MLPC_NEW(pool, float, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    seed_centroids(&state, distances);
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t centroid = 0; centroid < state.centroid_count; centroid++) {
            const float *values = centroids + centroid * dimensions;
            state.energies[centroid] = fitter->kernels->dot(values, values, dimensions);
        }
        MLPC_TRY(mlpc_parallel(fitter->threads, mlpc_divide_up(count, BLOCK_ROWS), assign_block,
                               &state, error));
        move_centroids(&state);
    }
    *centroid_count = state.centroid_count;
    return MLPC_OK;
}
