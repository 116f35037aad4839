/* Finds the regions of many rows at once, as two matrix products. */
#ifndef MLPC_RUNTIME_ROUTE_H
#define MLPC_RUNTIME_ROUTE_H

#include "formats/regions.h"
#include "kernels/kernels.h"

/* The region of a row that is not finite. */
#define MLPC_NO_REGION SIZE_MAX

/* Whole register tiles on every instruction set. */
enum { MLPC_ROUTE_BLOCK = 30 };

typedef struct mlpc_route {
    size_t region;
    float distance; /* squared, to the centroid */
    float outside;  /* the energy outside the router's subspace */
} mlpc_route;

/* A router with its two matrices laid out as INT8 panels. */
typedef struct mlpc_routing {
    const mlpc_kernels *kernels;
    mlpc_router router;
    const void *projection;
    const void *centroids;
    size_t scratch_floats;
} mlpc_routing;

/* It borrows the router's arrays. */
mlpc_status mlpc_routing_create(mlpc_pool *pool, const mlpc_kernels *kernels,
                                const mlpc_router *router, mlpc_routing *routing,
                                mlpc_error *error);

/* Routes inputs [count, width]. A row's route does not depend on the others. Allocates nothing. */
void mlpc_route_rows(const mlpc_routing *routing, const float *inputs, size_t count, float *scratch,
                     mlpc_route *routes);
/* Likewise, for up to MLPC_ROUTE_BLOCK rows that lie anywhere. */
void mlpc_route_block(const mlpc_routing *routing, const float *const *inputs, size_t rows,
                      float *scratch, mlpc_route *routes);

#endif
