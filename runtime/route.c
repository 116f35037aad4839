#include "runtime/route.h"

#include <math.h>

#include "formats/features.h"

static const void *lay_out(mlpc_pool *pool, const int8_t *matrix, size_t columns, size_t depth) {
    void *panels = mlpc_pool_alloc(pool, mlpc_divide_up(columns, MLPC_PANEL),
                                   mlpc_panel_bytes(MLPC_PANELS_INT8, depth));
    if (panels != NULL) {
        mlpc_panels_of_integers(panels, matrix, columns, depth);
    }
    return panels;
}

mlpc_status mlpc_routing_create(mlpc_pool *pool, const mlpc_kernels *kernels,
                                const mlpc_router *router, mlpc_routing *routing,
                                mlpc_error *error) {
    const size_t row_floats =
        mlpc_encoded_floats(router->width) + router->dimensions + router->region_count;
    *routing = (mlpc_routing){
        .kernels = kernels,
        .router = *router,
        .projection = lay_out(pool, router->projection, router->dimensions, router->width),
        .centroids = lay_out(pool, router->centroids, router->region_count, router->dimensions),
        .scratch_floats = MLPC_ROUTE_BLOCK * row_floats + router->width};
    return mlpc_pool_check(pool, error);
}

/* out [rows, columns] = encoded × panels, with each column then scaled. */
static void matmul(const mlpc_kernels *kernels, float *out, const float *encoded, size_t rows,
                   const void *panels, const float *scales, size_t columns, size_t depth) {
    kernels->multipliers[MLPC_PANELS_INT8].matmul(
        &(mlpc_product){.out = out,
                        .out_stride = columns,
                        .in = encoded,
                        .in_stride = mlpc_encoded_floats(depth),
                        .panels = panels,
                        .panel_stride = mlpc_panel_bytes(MLPC_PANELS_INT8, depth),
                        .rows = rows,
                        .columns = columns,
                        .depth = depth});
    for (size_t row = 0; row < rows; row++, out += columns) {
#pragma omp simd
        for (size_t column = 0; column < columns; column++) {
            out[column] *= scales[column];
        }
    }
}

/* The nearest centroid has the largest c · p - ‖c‖² / 2. It overwrites `projection` and `scores`.
 */
static mlpc_route choose(const mlpc_routing *routing, float energy, float *projection,
                         float *scores) {
    const mlpc_kernels *kernels = routing->kernels;
    const mlpc_router *router = &routing->router;
    const size_t dimensions = router->dimensions;
    if (!isfinite(energy)) {
        return (mlpc_route){.region = MLPC_NO_REGION};
    }
    kernels->add_scaled(scores, scores, -0.5F, router->centroid_energies, router->region_count);
    const size_t region = kernels->argmax(scores, router->region_count);
    const float outside = energy - kernels->dot(projection, projection, dimensions);
    kernels->expand_i8(projection, router->centroids + region * dimensions,
                       router->centroid_scales + region, &(float){-1}, 1, dimensions);
    return (mlpc_route){region, kernels->dot(projection, projection, dimensions),
                        outside > MLPC_OUTSIDE_FLOOR * energy ? outside
                                                              : MLPC_OUTSIDE_FLOOR * energy};
}

void mlpc_route_block(const mlpc_routing *routing, const float *const *inputs, size_t rows,
                      float *scratch, mlpc_route *routes) {
    const mlpc_kernels *kernels = routing->kernels;
    const mlpc_multiplier *int8 = &kernels->multipliers[MLPC_PANELS_INT8];
    const mlpc_router *router = &routing->router;
    const size_t width = router->width;
    const size_t dimensions = router->dimensions;
    float *centred = scratch;                                         /* [width] */
    float *encoded = centred + width;                                 /* inputs, then projections */
    float *projections = encoded + rows * mlpc_encoded_floats(width); /* [rows, dimensions] */
    float *scores = projections + rows * dimensions;                  /* [rows, region_count] */
    float energies[MLPC_ROUTE_BLOCK];

    for (size_t row = 0; row < rows; row++) {
        kernels->add_scaled(centred, inputs[row], -1, router->mean, width);
        energies[row] = kernels->dot(centred, centred, width);
        int8->encode(encoded + row * mlpc_encoded_floats(width), centred, width);
    }
    matmul(kernels, projections, encoded, rows, routing->projection, router->projection_scales,
           dimensions, width);
    for (size_t row = 0; row < rows; row++) {
        int8->encode(encoded + row * mlpc_encoded_floats(dimensions),
                     projections + row * dimensions, dimensions);
    }
    matmul(kernels, scores, encoded, rows, routing->centroids, router->centroid_scales,
           router->region_count, dimensions);
    for (size_t row = 0; row < rows; row++) {
        routes[row] = choose(routing, energies[row], projections + row * dimensions,
                             scores + row * router->region_count);
    }
}

void mlpc_route_rows(const mlpc_routing *routing, const float *inputs, size_t count, float *scratch,
                     mlpc_route *routes) {
    for (size_t first = 0; first < count; first += MLPC_ROUTE_BLOCK) {
        const size_t rows = mlpc_min(MLPC_ROUTE_BLOCK, count - first);
        const float *block[MLPC_ROUTE_BLOCK];
        for (size_t index = 0; index < rows; index++) {
            block[index] = inputs + (first + index) * routing->router.width;
        }
        mlpc_route_block(routing, block, rows, scratch, routes + first);
    }
}
