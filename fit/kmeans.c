#include "base/size.h"
#include "fit/core.h"

enum { ROUNDS = 12, BLOCK_ROWS = 256, DEVICE_BLOCK_SCORES = 16 << 20 };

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

typedef struct seeding {
    const clustering *state;
    float *distances; /* of each point from its nearest centroid */
} seeding;

static void meet_newest_centroid(void *context, mlpc_indices range) {
    const seeding *job = context;
    const clustering *state = job->state;
    const size_t dimensions = state->dimensions;
    const float *centroid = state->centroids + (state->centroid_count - 1) * dimensions;
    for (size_t point = range.first; point < range.end; point++) {
        const float distance = state->fitter->kernels->squared_distance(
            state->points + point * dimensions, centroid, dimensions);
        if (state->centroid_count == 1 || distance < job->distances[point]) {
            job->distances[point] = distance;
        }
    }
}

static void seed_centroids(clustering *state, float *distances) {
    const mlpc_fitter *fitter = state->fitter;
    const size_t dimensions = state->dimensions;
    const size_t wanted = state->centroid_count;
    mlpc_random random = {fitter->seed};
    size_t chosen = mlpc_random_below(&random, state->count);
    for (state->centroid_count = 0; state->centroid_count < wanted && chosen < state->count;) {
        float *centroid = state->centroids + state->centroid_count++ * dimensions;
        memcpy(centroid, state->points + chosen * dimensions, dimensions * sizeof *centroid);
        mlpc_parallel_for(fitter->threads, state->count, meet_newest_centroid,
                          &(seeding){state, distances});
        chosen = mlpc_draw_by_weight(distances, state->count, &random);
    }
}

/* One round's assignment. The arrays are the backend's. */
typedef struct assignment {
    const clustering *state;
    mlpc_fitting backend;
    size_t block_rows;
    const float *points;
    const float *centroids;
    const float *energies;
} assignment;

static mlpc_status assign_block(void *context, size_t block, mlpc_pool *scratch,
                                mlpc_error *error) {
    const assignment *job = context;
    const clustering *state = job->state;
    const mlpc_fitting *backend = &job->backend;
    const size_t first = block * job->block_rows;
    const mlpc_batch shape = {1, mlpc_min(job->block_rows, state->count - first),
                              state->centroid_count};
    float *scores =
        mlpc_fitting_allocate(backend, scratch, mlpc_batch_floats(shape), sizeof *scores);
    uint32_t *chosen = mlpc_fitting_allocate(backend, scratch, shape.rows, sizeof *chosen);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    backend->operations->matmul(backend, scores, shape, job->points + first * state->dimensions,
                                MLPC_AS_IS, job->centroids, MLPC_TRANSPOSED, state->dimensions);
    backend->operations->choose(backend, scores, shape, job->energies, chosen);
    const uint32_t *nearest =
        mlpc_fitting_view(backend, scratch, chosen, shape.rows * sizeof *chosen);
    MLPC_TRY(mlpc_fitting_finish(backend, scratch, error));
    memcpy(state->nearest + first, nearest, shape.rows * sizeof *nearest);
    return MLPC_OK;
}

static mlpc_status assign_points(mlpc_pool *pool, assignment job, mlpc_error *error) {
    const clustering *state = job.state;
    const size_t count = state->centroid_count;
    const size_t dimensions = state->dimensions;
    for (size_t centroid = 0; centroid < count; centroid++) {
        const float *values = state->centroids + centroid * dimensions;
        state->energies[centroid] = state->fitter->kernels->dot(values, values, dimensions);
    }
    job.centroids = mlpc_fitting_share(&job.backend, pool, state->centroids,
                                       count * dimensions * sizeof(float));
    job.energies = mlpc_fitting_share(&job.backend, pool, state->energies, count * sizeof(float));
    MLPC_TRY(mlpc_pool_check(pool, error));
    return mlpc_parallel(mlpc_backend_threads(state->fitter),
                         mlpc_divide_up(state->count, job.block_rows), assign_block, &job, error);
}

static size_t block_rows(const mlpc_fitter *fitter, size_t centroid_count) {
    if (fitter->device == NULL) {
        return BLOCK_ROWS;
    }
    const size_t scores =
        mlpc_min(DEVICE_BLOCK_SCORES, mlpc_device_room(fitter) / 4 / sizeof(float));
    return mlpc_max(scores / mlpc_max(centroid_count, 1), 1);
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
    assignment job = {.state = &state, .backend = mlpc_fitting_of(fitter)};
    job.points =
        mlpc_fitting_share(&job.backend, pool, points, count * dimensions * sizeof *points);
    MLPC_TRY(mlpc_pool_check(pool, error));
    seed_centroids(&state, distances);
    job.block_rows = block_rows(fitter, state.centroid_count);
    for (size_t round = 0; round < ROUNDS; round++) {
        MLPC_TRY(assign_points(pool, job, error));
        move_centroids(&state);
    }
    *centroid_count = state.centroid_count;
    return MLPC_OK;
}
