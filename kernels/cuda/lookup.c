/* A table's layer on the GPU, and the launches of a lookup.
 *
 * Each part is two blocks of memory. What every row reads stays on the device; the predictors, of
 * which a row reads one, may lie in mapped host memory instead. */
#include "kernels/cuda/gpu.h"

/* A few rows need several blocks each to keep the GPU busy. Many rows do that themselves. */
enum { ALIGNMENT = 16, MOST_ROW_BLOCKS = 16, ENOUGH_BLOCKS = 256 };

_Static_assert((int)ENOUGH_BLOCKS <= (int)MLPC_ARRIVALS,
               "each row with several blocks counts them");

_Static_assert(MLPC_OTHER == 0 && MLPC_PART_COUNT == 2, "the kernels number the parts so");
_Static_assert(sizeof(mlpc_row_history) == 2 * sizeof(uint32_t), "the kernels read it as a pair");

struct mlpc_device_layer {
    const mlpc_cuda_part *parts;
    const float *screen_thresholds[MLPC_PART_COUNT]; /* host memory; NULL for an absent part */
    const float *gate_thresholds[MLPC_PART_COUNT];
    size_t width;
    size_t dimensions; /* these two are the highest of any part */
    size_t rank;
    size_t host_bytes;
};

/* Memory that is written at `host` and will be read at `device`. With no `host` it only counts. */
typedef struct block {
    char *host;
    char *device;
    size_t used;
} block;

static size_t padded(size_t count) {
    return mlpc_round_up(count, MLPC_ROW_PADDING);
}

static const void *put(block *into, const void *values, size_t rows, size_t count, size_t size) {
    const size_t stride = padded(count) * size;
    const size_t offset = into->used;
    into->used += mlpc_round_up(rows * stride, ALIGNMENT);
    for (size_t row = 0; into->host != NULL && values != NULL && row < rows; row++) {
        memcpy(into->host + offset + row * stride, (const char *)values + row * count * size,
               count * size);
    }
    return into->host != NULL ? into->device + offset : NULL;
}

static void *host_side(const block *of, const void *device) {
    return of->host + ((const char *)device - of->device);
}

static size_t wide_rank_of(const mlpc_predictor *predictor) {
    return mlpc_min(predictor->wide_rank, predictor->rank);
}

/* `out` is zeroed. */
static void put_int4_row(uint16_t *out, const int8_t *row, size_t width) {
    static const unsigned SHIFTS[] = {4, 12, 0, 8};
    for (size_t column = 0; column < width; column++) {
        out[column / 4] |=
            (uint16_t)(((unsigned)mlpc_int4_at(row, column) & 15U) << SHIFTS[column % 4]);
    }
}

static const int8_t *put_directions(block *into, const mlpc_predictor *predictor,
                                    const int8_t *values) {
    const size_t stride = padded(predictor->width);
    const size_t wide = wide_rank_of(predictor);
    const int8_t *device = put(into, NULL, 1, (wide + predictor->rank) * stride / 2, 1);
    for (size_t direction = 0; into->host != NULL && direction < predictor->rank; direction++) {
        void *out =
            (char *)host_side(into, device) + (direction + mlpc_min(direction, wide)) * stride / 2;
        const int8_t *row = values + mlpc_predictor_bytes_to(predictor, direction);
        if (direction < wide) {
            memcpy(out, row, predictor->width);
        } else {
            put_int4_row(out, row, predictor->width);
        }
    }
    return device;
}

static mlpc_cuda_region put_region(block *control, block *payload, const mlpc_table_part *content,
                                   size_t index) {
    const mlpc_predictor *predictor = &content->predictors[index];
    const size_t width = content->router.width;
    const size_t rank = predictor->rank;
    mlpc_cuda_region region = {.rank = (uint32_t)rank,
                               .wide_rank = (uint32_t)wide_rank_of(predictor),
                               .rows = (float)predictor->rows,
                               .mean_energy = predictor->mean_energy,
                               .screen_bias = content->screen.biases[index],
                               .gate_bias = content->gate.biases[index]};
    if (rank == 0) {
        return region;
    }
    region.centre = put(payload, predictor->centre, 1, width, sizeof(float));
    region.v = put_directions(payload, predictor, predictor->v);
    region.mean = put(payload, predictor->mean, 1, width, sizeof(float));
    region.u = put_directions(payload, predictor, predictor->u);
    region.directions = put(control, NULL, 1, rank, sizeof *region.directions);
    const float *const *traits = predictor->traits;
    for (size_t at = 0; control->host != NULL && at < rank; at++) {
        const float unit = at < region.wide_rank ? 1 : 16; /* INT4 is read as a byte's top half */
        ((mlpc_cuda_direction *)host_side(control, region.directions))[at] =
            (mlpc_cuda_direction){traits[MLPC_V_SCALE][at] / unit,
                                  traits[MLPC_U_SCALE][at] / unit,
                                  traits[MLPC_LOW][at],
                                  traits[MLPC_HIGH][at],
                                  traits[MLPC_INVERSE_SPREAD][at],
                                  traits[MLPC_MEAN_ALONG][at]};
    }
    return region;
}

static mlpc_cuda_part put_part(block *control, block *payload, const mlpc_table_part *content) {
    const mlpc_router *router = &content->router;
    const size_t count = router->region_count;
    mlpc_cuda_part part = {.dimensions = router->dimensions, .region_count = count};
    part.mean = put(control, router->mean, 1, router->width, sizeof(float));
    part.projection = put(control, router->projection, router->dimensions, router->width, 1);
    part.projection_scales =
        put(control, router->projection_scales, 1, router->dimensions, sizeof(float));
    part.centroids = put(control, router->centroids, count, router->dimensions, 1);
    part.centroid_scales = put(control, router->centroid_scales, 1, count, sizeof(float));
    part.centroid_energies = put(control, router->centroid_energies, 1, count, sizeof(float));
    part.regions = put(control, NULL, 1, count, sizeof *part.regions);
    memcpy(part.screen_weights, content->screen.weights, sizeof part.screen_weights);
    memcpy(part.gate_weights, content->gate.weights, sizeof part.gate_weights);
    for (size_t index = 0; index < count; index++) {
        const mlpc_cuda_region region = put_region(control, payload, content, index);
        if (control->host != NULL) {
            ((mlpc_cuda_region *)host_side(control, part.regions))[index] = region;
        }
    }
    return part;
}

static mlpc_status load_part(mlpc_backend *self, mlpc_pool *pool, mlpc_pool *scratch,
                             const mlpc_table_part *content, size_t spare, mlpc_device_layer *layer,
                             mlpc_cuda_part *part, mlpc_error *error) {
    block sizes[2] = {0};
    put_part(&sizes[0], &sizes[1], content);
    const size_t payload_bytes = mlpc_max(sizes[1].used, 1);
    const bool fits = mlpc_size_add(sizes[0].used + payload_bytes, spare) <= self->free_bytes(self);
    block control = {mlpc_pool_alloc(scratch, sizes[0].used, 1),
                     self->allocate(self, pool, sizes[0].used), 0};
    void *device = fits ? self->allocate(self, pool, payload_bytes) : NULL;
    char *host = fits ? mlpc_pool_alloc(scratch, payload_bytes, 1)
                      : mlpc_gpu_allocate_mapped((mlpc_gpu *)self, pool, payload_bytes, &device);
    MLPC_TRY(self->finish(self, error));
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_pool_check(scratch, error));
    block payload = {host, device, 0};
    *part = put_part(&control, &payload, content);
    self->upload(self, control.device, control.host, control.used);
    self->upload(self, payload.device, payload.host, fits ? payload.used : 0);
    layer->host_bytes += fits ? 0 : payload_bytes;
    return MLPC_OK;
}

static void describe_part(mlpc_device_layer *layer, mlpc_part part,
                          const mlpc_table_part *content) {
    layer->screen_thresholds[part] = content->screen.threshold;
    layer->gate_thresholds[part] = content->gate.threshold;
    layer->width = content->router.width;
    layer->dimensions = mlpc_max(layer->dimensions, content->router.dimensions);
    for (size_t index = 0; index < content->router.region_count; index++) {
        layer->rank = mlpc_max(layer->rank, content->predictors[index].rank);
    }
}

static mlpc_status load(mlpc_backend *self, mlpc_pool *pool, const mlpc_table_part *const *parts,
                        size_t spare, const mlpc_device_layer **result, mlpc_error *error) {
    mlpc_device_layer *layer = MLPC_NEW(pool, mlpc_device_layer, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_cuda_part loaded[MLPC_PART_COUNT] = {0};
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        if (parts[part] != NULL) {
            mlpc_pool scratch = {0};
            const mlpc_status status =
                load_part(self, pool, &scratch, parts[part], spare, layer, &loaded[part], error);
            mlpc_pool_clear(&scratch);
            MLPC_TRY(status);
            describe_part(layer, part, parts[part]);
        }
    }
    layer->parts = mlpc_backend_copy_of(self, pool, loaded, sizeof loaded);
    *result = layer;
    MLPC_TRY(self->finish(self, error));
    return mlpc_pool_check(pool, error);
}

static const mlpc_device_layer *or_empty(const mlpc_device_layer *layer) {
    static const mlpc_device_layer empty = {.width = 1};
    return layer != NULL ? layer : &empty;
}

static size_t host_bytes(const mlpc_device_layer *layer) {
    return or_empty(layer)->host_bytes;
}

static size_t route_bytes(const mlpc_device_layer *layer) {
    return sizeof(mlpc_cuda_route) + (mlpc_max(layer->dimensions, layer->rank) + 1) * sizeof(float);
}

static size_t blocks_for(size_t rows, size_t directions) {
    const size_t most = mlpc_min(MOST_ROW_BLOCKS, mlpc_divide_up(directions, MLPC_DIRECTION_BATCH));
    return mlpc_max(mlpc_min(most, ENOUGH_BLOCKS / rows), 1);
}

/* It holds the arrivals of a caller's stream, the routes, and the blocks' parts of predictions. */
static size_t workspace_bytes(const mlpc_device_layer *given, size_t rows) {
    const mlpc_device_layer *layer = or_empty(given);
    const size_t blocks = mlpc_max(
        rows, mlpc_min(mlpc_size_multiply(rows, blocks_for(1, layer->rank)), ENOUGH_BLOCKS));
    return mlpc_size_add(mlpc_size_add(ENOUGH_BLOCKS * sizeof(unsigned),
                                       mlpc_size_multiply(rows, route_bytes(layer))),
                         mlpc_size_multiply(blocks, padded(layer->width) * sizeof(float)));
}

static mlpc_cuda_thresholds thresholds_of(const mlpc_device_layer *layer, mlpc_part part) {
    return layer->gate_thresholds[part] == NULL
               ? (mlpc_cuda_thresholds){0}
               : (mlpc_cuda_thresholds){*layer->screen_thresholds[part],
                                        *layer->gate_thresholds[part]};
}

static mlpc_lookup_job job_of(const mlpc_gpu *gpu, const mlpc_device_lookup *lookup) {
    const mlpc_device_layer *layer = or_empty(lookup->layer);
    char *routes = (char *)lookup->workspace + ENOUGH_BLOCKS * sizeof(unsigned);
    return (mlpc_lookup_job){.layer = layer->parts,
                             .inputs = {.out = (float *)lookup->inputs, .width = layer->width},
                             .parts = lookup->parts,
                             .history = (uint32_t *)lookup->history,
                             .outputs = lookup->outputs,
                             .hit = lookup->hit,
                             .routes = routes,
                             .route_stride = route_bytes(layer),
                             .partials = (float *)(routes + lookup->rows * route_bytes(layer)),
                             .arrivals = lookup->has_stream ? lookup->workspace : gpu->arrivals,
                             .patience = lookup->patience,
                             .other = thresholds_of(layer, MLPC_OTHER),
                             .vision = thresholds_of(layer, MLPC_VISION)};
}

static void take_over_norm(mlpc_gpu *gpu, mlpc_lookup_job *job, size_t rows) {
    const mlpc_cuda_job *norm = mlpc_gpu_latest(gpu, mlpc_kernel_normalise);
    if (norm != NULL && norm->rows.out == job->inputs.out &&
        norm->rows.width == job->inputs.width && norm->rows.skipped == NULL &&
        gpu->queue[gpu->queued - 1].grid.x == rows) {
        job->inputs = norm->rows;
        mlpc_gpu_drop_latest(gpu);
    }
}

static mlpc_status look_up(mlpc_backend *self, const mlpc_device_lookup *lookup,
                           mlpc_error *error) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    const mlpc_device_layer *layer = or_empty(lookup->layer);
    const size_t rows = lookup->rows;
    if (rows == 0) {
        return MLPC_OK;
    }
    mlpc_lookup_job job = job_of(gpu, lookup);
    const size_t threads = mlpc_norm_threads(layer->width);
    const mlpc_grid routing = {rows, blocks_for(rows, layer->dimensions), threads,
                               MLPC_PROJECTION_FLOATS + padded(layer->dimensions)};
    const mlpc_grid answering = {rows, blocks_for(rows, layer->rank), threads,
                                 MLPC_PROJECTION_FLOATS};
    if (!lookup->has_stream) {
        take_over_norm(gpu, &job, rows);
        MLPC_LAUNCH(gpu, mlpc_kernel_route, routing, job);
        MLPC_LAUNCH(gpu, mlpc_kernel_answer, answering, job);
        return MLPC_OK;
    }
    /* A caller's workspace may hold anything. */
    const mlpc_copy_job zeros = {job.arrivals, NULL, ENOUGH_BLOCKS * sizeof *job.arrivals};
    const mlpc_launch launches[] = {
        mlpc_launch_of(mlpc_kernel_copy, mlpc_grid_of_items(ENOUGH_BLOCKS), &zeros, sizeof zeros),
        mlpc_launch_of(mlpc_kernel_route, routing, &job, sizeof job),
        mlpc_launch_of(mlpc_kernel_answer, answering, &job, sizeof job)};
    for (size_t index = 0; index < MLPC_COUNT(launches); index++) {
        const cudaError_t status = mlpc_launch_on(&launches[index], lookup->stream);
        MLPC_FAIL_IF(status != cudaSuccess, error, MLPC_ERROR_DEVICE,
                     "%s: a lookup could not be launched: %s", self->name,
                     cudaGetErrorString(status));
    }
    return MLPC_OK;
}

const mlpc_lookups mlpc_gpu_lookups = {load, host_bytes, workspace_bytes, look_up};
