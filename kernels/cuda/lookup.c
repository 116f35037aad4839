/* A table's layer on the GPU, and the launches of a lookup.
 *
 * Each part is two blocks of memory. What every row reads stays on the device; the predictors, of
 * which a row reads one, may lie in mapped host memory instead. */
#include "kernels/cuda/gpu.h"

enum { ALIGNMENT = 16, MOST_DIRECTION_BLOCKS = 1024, BATCH_DIRECTION_BLOCKS = 16 };

_Static_assert(MLPC_OTHER == 0 && MLPC_PART_COUNT == 2, "the kernels number the parts so");
_Static_assert(sizeof(mlpc_row_history) == 2 * sizeof(uint32_t), "the kernels read it as a pair");

struct mlpc_device_layer {
    const mlpc_cuda_part *parts;
    const float *screen_thresholds[MLPC_PART_COUNT]; /* host memory; NULL for an absent part */
    const float *gate_thresholds[MLPC_PART_COUNT];
    size_t width;
    size_t dimensions; /* these three are the highest of any part */
    size_t regions;
    size_t rank;
    size_t host_bytes;
};

/* Memory that is written at `host` and will be read at `device`. With no `host` it only counts. */
typedef struct block {
    char *host;
    char *device;
    size_t used;
} block;

/* Pads each row to a multiple of four values. */
static const void *put(block *into, const void *values, size_t rows, size_t count, size_t size) {
    const size_t stride = mlpc_round_up(count, 4) * size;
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

/* A device has every direction in INT8. */
static const int8_t *put_directions(block *into, const mlpc_predictor *predictor,
                                    const int8_t *values) {
    const size_t width = predictor->width;
    const int8_t *device = put(into, NULL, predictor->rank, width, 1);
    for (size_t direction = 0; into->host != NULL && direction < predictor->rank; direction++) {
        int8_t *out = (int8_t *)host_side(into, device) + direction * mlpc_round_up(width, 4);
        const int8_t *row = values + mlpc_predictor_bytes_to(predictor, direction);
        if (direction < predictor->wide_rank) {
            memcpy(out, row, width);
            continue;
        }
        for (size_t column = 0; column < width; column++) {
            out[column] = (int8_t)mlpc_int4_at(row, column);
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
        ((mlpc_cuda_direction *)host_side(control, region.directions))[at] = (mlpc_cuda_direction){
            traits[MLPC_V_SCALE][at], traits[MLPC_U_SCALE][at],        traits[MLPC_LOW][at],
            traits[MLPC_HIGH][at],    traits[MLPC_INVERSE_SPREAD][at], traits[MLPC_MEAN_ALONG][at]};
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
    layer->regions = mlpc_max(layer->regions, content->router.region_count);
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

static size_t workspace_bytes(const mlpc_device_layer *layer, size_t rows) {
    const size_t floats = mlpc_max(or_empty(layer)->dimensions, or_empty(layer)->rank) + 1;
    return mlpc_size_multiply(rows, sizeof(mlpc_cuda_route) + floats * sizeof(float));
}

static mlpc_cuda_thresholds thresholds_of(const mlpc_device_layer *layer, mlpc_part part) {
    return layer->gate_thresholds[part] == NULL
               ? (mlpc_cuda_thresholds){0}
               : (mlpc_cuda_thresholds){*layer->screen_thresholds[part],
                                        *layer->gate_thresholds[part]};
}

/* A few rows need a block for every direction to keep the GPU busy. Many rows do that themselves.
 */
static mlpc_grid projection_grid(size_t rows, size_t directions, size_t width) {
    const size_t most = rows <= MLPC_FEW_ROWS ? MOST_DIRECTION_BLOCKS : BATCH_DIRECTION_BLOCKS;
    return (mlpc_grid){rows, mlpc_min(directions + 1, most), mlpc_threads_for(width / 4), 0};
}

static mlpc_status look_up(mlpc_backend *self, const mlpc_device_lookup *lookup,
                           mlpc_error *error) {
    const mlpc_device_layer *layer = or_empty(lookup->layer);
    const mlpc_lookup_job job = {.layer = layer->parts,
                                 .inputs = lookup->inputs,
                                 .parts = lookup->parts,
                                 .history = (uint32_t *)lookup->history,
                                 .outputs = lookup->outputs,
                                 .hit = lookup->hit,
                                 .workspace = lookup->workspace,
                                 .workspace_stride = workspace_bytes(layer, 1),
                                 .width = layer->width,
                                 .patience = lookup->patience,
                                 .other = thresholds_of(layer, MLPC_OTHER),
                                 .vision = thresholds_of(layer, MLPC_VISION)};
    const size_t rows = lookup->rows;
    const size_t answer_threads = mlpc_threads_for(8 * layer->rank);
    const struct {
        void (*kernel)(mlpc_cuda_job);
        mlpc_grid grid;
    } steps[] = {
        {mlpc_kernel_project_row, projection_grid(rows, layer->dimensions, layer->width)},
        {mlpc_kernel_route,
         {rows, 1, mlpc_threads_for(4 * layer->regions), mlpc_round_up(layer->dimensions, 4)}},
        {mlpc_kernel_locate_row, projection_grid(rows, layer->rank, layer->width)},
        {mlpc_kernel_answer,
         {rows, mlpc_divide_up(layer->width, MLPC_ANSWER_COLUMNS), answer_threads,
          4 * answer_threads}},
    };
    for (size_t step = 0; step < MLPC_COUNT(steps); step++) {
        const mlpc_launch launch =
            mlpc_launch_of(steps[step].kernel, steps[step].grid, &job, sizeof job);
        if (!lookup->has_stream) {
            mlpc_gpu_enqueue((mlpc_gpu *)self, launch);
            continue;
        }
        const cudaError_t status = mlpc_launch_on(&launch, lookup->stream);
        MLPC_FAIL_IF(status != cudaSuccess, error, MLPC_ERROR_DEVICE,
                     "%s: a lookup could not be launched: %s", self->name,
                     cudaGetErrorString(status));
    }
    return MLPC_OK;
}

const mlpc_lookups mlpc_gpu_lookups = {load, host_bytes, workspace_bytes, look_up};
