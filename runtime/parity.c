#include "runtime/parity.h"

#include <math.h>

#include "kernels/lookup.h"
#include "runtime/predict.h"

/* Rows lie about this far from a centre in each coordinate; random bytes deviate by about 74. */
static const float NOISE = 0.3F;
static const float BYTE_DEVIATION = 74;

enum { ROWS = 24, PATIENCE = 2, MAPPED = 1, AFTER_NORM = 2 };

static const float EPSILON = 0.01F;

typedef struct maker {
    mlpc_pool *pool;
    mlpc_random *random;
} maker;

static float *floats(maker make, size_t count, float mean, float deviation) {
    return mlpc_random_floats(make.pool, make.random, count, mean, deviation);
}

static int8_t *bytes(maker make, size_t count) {
    int8_t *values = MLPC_NEW(make.pool, int8_t, count);
    for (size_t index = 0; values != NULL && index < count; index += sizeof(uint64_t)) {
        const uint64_t word = mlpc_random_next(make.random);
        memcpy(values + index, &word, mlpc_min(sizeof word, count - index));
    }
    return values;
}

/* That give rows of random bytes a length of about 1. */
static float *unit_scales(maker make, size_t count, size_t width) {
    const float scale = 1 / (BYTE_DEVIATION * sqrtf((float)width));
    return floats(make, count, scale, scale / 10);
}

/* INT4 values are a sixteenth the size. */
static float *direction_scales(maker make, const mlpc_predictor *predictor, size_t width) {
    float *scales = unit_scales(make, predictor->rank, width);
    for (size_t index = predictor->wide_rank; scales != NULL && index < predictor->rank; index++) {
        scales[index] *= 16;
    }
    return scales;
}

static mlpc_predictor make_predictor(maker make, size_t width, size_t rank, float reach) {
    mlpc_predictor made = {.width = width,
                           .rank = rank,
                           .wide_rank = rank / 3,
                           .rows = 100 + rank,
                           .mean_energy = (float)width};
    made.centre = floats(make, width, 0, 1);
    made.mean = floats(make, width, 0, 1);
    made.v = bytes(make, rank * width);
    made.u = bytes(make, rank * width);
    made.traits[MLPC_V_SCALE] = direction_scales(make, &made, width);
    made.traits[MLPC_U_SCALE] = direction_scales(make, &made, 1);
    made.traits[MLPC_LOW] = floats(make, rank, -reach, reach / 10);
    made.traits[MLPC_HIGH] = floats(make, rank, reach, reach / 10);
    made.traits[MLPC_INVERSE_SPREAD] = floats(make, rank, 1 / NOISE, 1);
    made.traits[MLPC_MEAN_ALONG] = floats(make, rank, 0, 3);
    return made;
}

/* Each centroid is its predictor's centre, as the router sees that. */
static void place_centroids(maker make, mlpc_table_part *part) {
    mlpc_router *router = &part->router;
    const size_t dimensions = router->dimensions;
    int8_t *centroids = MLPC_NEW(make.pool, int8_t, router->region_count * dimensions);
    float *energies = MLPC_NEW(make.pool, float, router->region_count);
    float *point = MLPC_NEW(make.pool, float, dimensions);
    const float *scales = floats(make, router->region_count, 0.04F, 0.002F);
    for (size_t region = 0; !make.pool->failed && region < router->region_count; region++) {
        mlpc_kernels_reference.project_i8(point, router->projection, router->projection_scales,
                                          part->predictors[region].centre, dimensions,
                                          router->width);
        for (size_t index = 0; index < dimensions; index++) {
            const float step =
                fmaxf(fminf(roundf(point[index] / scales[region]), INT8_MAX), -INT8_MAX);
            centroids[region * dimensions + index] = (int8_t)step;
            energies[region] += step * scales[region] * step * scales[region];
        }
    }
    router->centroids = centroids;
    router->centroid_scales = scales;
    router->centroid_energies = energies;
}

static mlpc_gate make_gate(maker make, size_t features, size_t regions) {
    mlpc_gate gate = {.feature_count = features};
    gate.weights = floats(make, features, 1, 0.3F);
    gate.biases = floats(make, regions, 0, 0.3F);
    gate.threshold = floats(make, 1, 0, 0);
    return gate;
}

bool mlpc_make_up_part(mlpc_pool *pool, mlpc_random *random, const mlpc_parity_sizes *sizes,
                       float reach, mlpc_table_part *part) {
    const maker make = {pool, random};
    const size_t width = sizes->width;
    const size_t regions = sizes->regions;
    const size_t dimensions = mlpc_min(width / 5, 64);
    *part = (mlpc_table_part){.router = {width, dimensions, regions},
                              .predictors = MLPC_NEW(pool, mlpc_predictor, regions)};
    part->router.mean = floats(make, width, 0, NOISE / 3);
    part->router.projection = bytes(make, dimensions * width);
    part->router.projection_scales = unit_scales(make, dimensions, width);
    part->screen = make_gate(make, MLPC_SCREEN_FEATURES, regions);
    part->gate = make_gate(make, MLPC_GATE_FEATURES, regions);
    /* Without a reach, the ranks differ too, down to none. */
    for (size_t region = 0; !pool->failed && region < regions; region++) {
        const size_t rank = reach > 0 ? sizes->rank : sizes->rank >> region % 6;
        part->predictors[region] =
            make_predictor(make, width, rank, reach > 0 ? reach : 3.3F * NOISE);
    }
    place_centroids(make, part);
    return !pool->failed;
}

typedef struct problem {
    mlpc_table_part parts[MLPC_PART_COUNT];
    mlpc_routing routings[MLPC_PART_COUNT];
    float thresholds[MLPC_PART_COUNT][2];
    uint32_t row_parts[ROWS];
    mlpc_row_history history[ROWS];
    float *inputs;
    float *sums; /* if the inputs are a norm of these */
    float *norm;
    float *scratch;
    bool hit[ROWS];
} problem;

static mlpc_route route_of(const problem *work, mlpc_part part, size_t row) {
    mlpc_route route;
    mlpc_route_rows(&work->routings[part], work->inputs + row * work->parts->router.width, 1,
                    work->scratch, &route);
    return route;
}

/* A little above the estimates of the part's first row, so that both gates part the others.
 * Vision's first row then misses only for lack of support. */
static void set_thresholds(problem *work, mlpc_part part) {
    mlpc_table_part *content = &work->parts[part];
    const size_t width = content->router.width;
    const mlpc_route route = route_of(work, part, part);
    mlpc_predictor *predictor = &content->predictors[route.region];
    float *coordinates = work->scratch + width;
    float features[MLPC_GATE_FEATURES];
    const float energy =
        mlpc_predictor_project(&mlpc_kernels_reference, predictor, work->inputs + part * width,
                               coordinates, work->scratch);
    mlpc_gate_features(&mlpc_kernels_reference, predictor, &route, energy, coordinates, features);
    work->thresholds[part][0] = mlpc_gate_estimate(&content->screen, route.region, features) + 0.5F;
    work->thresholds[part][1] = mlpc_gate_estimate(&content->gate, route.region, features) + 0.01F;
    content->screen.threshold = &work->thresholds[part][0];
    content->gate.threshold = &work->thresholds[part][1];
    if (part == MLPC_VISION) {
        predictor->traits[MLPC_HIGH] = predictor->traits[MLPC_LOW];
    }
}

/* The norm about keeps the rows' size. */
static bool put_after_norm(mlpc_parity_run *run, problem *work) {
    const size_t width = run->sizes->width;
    work->sums = work->inputs;
    work->norm = mlpc_random_floats(&run->pool, &run->random, width, 1.05F, 0.02F);
    work->inputs = MLPC_NEW(&run->pool, float, ROWS *width);
    for (size_t first = 0; !run->pool.failed && first < ROWS * width; first += width) {
        mlpc_kernels_reference.rms_norm(work->inputs + first, work->sums + first, work->norm,
                                        EPSILON, width);
    }
    return !run->pool.failed;
}

/* The last rows are one that is not finite, one with no router, and one that is out of patience. */
static bool pose(mlpc_parity_run *run, problem *work) {
    const size_t width = run->sizes->width;
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        if (!mlpc_make_up_part(&run->pool, &run->random, run->sizes, 0, &work->parts[part]) ||
            mlpc_routing_create(&run->pool, &mlpc_kernels_reference, &work->parts[part].router,
                                &work->routings[part], NULL) != MLPC_OK) {
            return false;
        }
    }
    work->inputs = mlpc_random_floats(&run->pool, &run->random, ROWS * width, 0, NOISE);
    work->scratch = MLPC_NEW(&run->pool, float, work->routings->scratch_floats + 2 * width);
    if (run->pool.failed) {
        return false;
    }
    for (size_t row = 0; row < ROWS; row++) {
        work->row_parts[row] = row % MLPC_PART_COUNT;
        work->history[row].misses = 1;
        const mlpc_predictor *near =
            &work->parts[work->row_parts[row]].predictors[row * 7 % run->sizes->regions];
        float *input = work->inputs + row * width;
        mlpc_kernels_reference.add_scaled(input, input, 1, near->centre, width);
    }
    memcpy(work->inputs + (ROWS - 2) * width, work->inputs, 2 * width * sizeof(float));
    if (run->variant != AFTER_NORM) {
        work->inputs[(ROWS - 3) * width] = INFINITY;
    } else if (!put_after_norm(run, work)) {
        return false;
    }
    work->row_parts[ROWS - 2] = MLPC_PART_COUNT;
    work->history[ROWS - 1].misses = PATIENCE;
    set_thresholds(work, MLPC_OTHER);
    set_thresholds(work, MLPC_VISION);
    return true;
}

static void look_up_on_host(problem *work, float *outputs) {
    const size_t width = work->parts->router.width;
    for (size_t row = 0; row < ROWS; row++) {
        const uint32_t part = work->row_parts[row];
        mlpc_row_history *history = &work->history[row];
        if (part < MLPC_PART_COUNT && history->misses < PATIENCE) {
            const mlpc_route route = route_of(work, part, row);
            const bool is_candidate = mlpc_part_screens(&work->parts[part], &route);
            work->hit[row] =
                is_candidate &&
                mlpc_part_answer(&mlpc_kernels_reference, &work->parts[part], &route,
                                 work->inputs + row * width, work->scratch, outputs + row * width);
            const size_t read =
                !is_candidate
                    ? 0
                    : 2 * width * (work->parts[part].predictors[route.region].rank + sizeof(float));
            *history = (mlpc_row_history){work->hit[row] ? 0 : history->misses + 1, (uint32_t)read};
        }
    }
}

/* As the engine asks, so that a device may make the sum, the norm and the lookup at once. */
static void look_up_after_norm(mlpc_parity_run *run, problem *work, mlpc_device_lookup *lookup) {
    mlpc_backend *backend = run->backend;
    const size_t count = ROWS * run->sizes->width;
    const size_t bytes = count * sizeof(float);
    mlpc_kernels_reference.add_scaled(work->sums, work->sums, -1, work->inputs, count);
    float *sums = mlpc_parity_run_buffer(run, work->sums, bytes);
    float *normed = mlpc_parity_run_buffer(run, NULL, bytes);
    const mlpc_norm norm = {mlpc_parity_run_buffer(run, work->norm, bytes / ROWS), NULL, EPSILON};
    if (!run->pool.failed) {
        backend->add(backend, sums, lookup->inputs, count);
        backend->normalise(backend, normed, sums, &norm, ROWS, run->sizes->width);
        lookup->inputs = normed;
        (void)backend->lookups->look_up(backend, lookup, NULL);
        backend->download(backend, work->sums, sums, bytes);
        backend->download(backend, work->inputs, normed, bytes);
    }
}

static void look_up_on_device(mlpc_parity_run *run, problem *work, float *outputs) {
    mlpc_backend *backend = run->backend;
    const mlpc_table_part *parts[] = {&work->parts[MLPC_OTHER], &work->parts[MLPC_VISION]};
    mlpc_device_lookup lookup = {.rows = ROWS, .patience = PATIENCE};
    if (backend->lookups->load(backend, &run->pool, parts, run->variant == MAPPED ? SIZE_MAX : 0,
                               &lookup.layer, NULL) != MLPC_OK) {
        return;
    }
    lookup.outputs = outputs;
    lookup.inputs =
        mlpc_parity_run_buffer(run, work->inputs, ROWS * run->sizes->width * sizeof(float));
    lookup.parts = mlpc_parity_run_buffer(run, work->row_parts, sizeof work->row_parts);
    lookup.history = mlpc_parity_run_buffer(run, work->history, sizeof work->history);
    lookup.hit = mlpc_parity_run_buffer(run, NULL, sizeof work->hit);
    lookup.workspace =
        mlpc_parity_run_buffer(run, NULL, backend->lookups->workspace_bytes(lookup.layer, ROWS));
    if (run->pool.failed) {
        return;
    }
    if (work->sums != NULL) {
        look_up_after_norm(run, work, &lookup);
    } else {
        (void)backend->lookups->look_up(backend, &lookup, NULL);
    }
    backend->download(backend, work->hit, lookup.hit, sizeof work->hit);
    backend->download(backend, work->history, lookup.history, sizeof work->history);
}

static void lookups(mlpc_parity_run *run) {
    const size_t count = ROWS * run->sizes->width;
    problem *work = MLPC_NEW(&run->pool, problem, 1);
    float *outputs = mlpc_parity_run_floats(run, count, 0, 1);
    if (run->pool.failed || !pose(run, work)) {
        return;
    }
    if (run->on_device) {
        look_up_on_device(run, work, outputs);
    } else {
        look_up_on_host(work, outputs);
    }
    mlpc_parity_run_record(run, outputs, count);
    if (work->sums != NULL) {
        mlpc_parity_run_record_host(run, work->sums, count);
        mlpc_parity_run_record_host(run, work->inputs, count);
    }
    for (size_t row = 0; row < ROWS; row++) {
        mlpc_parity_run_record_host(run,
                                    (float[]){work->hit[row], (float)work->history[row].misses}, 2);
        mlpc_parity_run_record_host(run, &(float){(float)work->history[row].bytes}, 1);
    }
}

const mlpc_parity_case mlpc_lookup_cases[] = {
    {"lookups", lookups, 0, 1e-4},
    {"lookups in mapped host memory", lookups, MAPPED, 1e-4},
    {"lookups with their sum and norm", lookups, AFTER_NORM, 1e-4},
    {0},
};
