/* Routers and predictors as they lie in memory, whether fitted just now or mapped from a file. */
#ifndef MLPC_FORMATS_REGIONS_H
#define MLPC_FORMATS_REGIONS_H

#include "base/files.h"
#include "formats/arrays.h"
#include "formats/directions.h"
#include "formats/origin.h"

enum { MLPC_MAX_REGIONS = 1 << 20 };

/* A layer has a part for each of its routers. Vision is absent where there were no images. */
typedef enum mlpc_part { MLPC_OTHER, MLPC_VISION, MLPC_PART_COUNT } mlpc_part;

static inline mlpc_part mlpc_part_of(mlpc_kind kind) {
    return kind == MLPC_KIND_IMAGE ? MLPC_VISION : MLPC_OTHER;
}

static inline const char *mlpc_part_name(mlpc_part part) {
    return part == MLPC_VISION ? "vision" : "other";
}

#define MLPC_PART_ARRAY(part, name) ((part) == MLPC_VISION ? "vision_" name : "other_" name)

/* Projects x - mean on a few principal components and takes the nearest centroid. */
typedef struct mlpc_router {
    size_t width;
    size_t dimensions;
    size_t region_count;
    const float *mean;              /* [width] */
    const int8_t *projection;       /* [dimensions, width] */
    const float *projection_scales; /* [dimensions] */
    const int8_t *centroids;        /* [region_count, dimensions] */
    const float *centroid_scales;   /* [region_count] */
    const float *centroid_energies; /* [region_count]: ‖centroid‖² */
} mlpc_router;

/* What routing a row reads of its two matrices. */
static inline size_t mlpc_router_bytes(const mlpc_router *router) {
    return router->dimensions * (router->width + router->region_count);
}

/* Relative to a fit or a cache. */
mlpc_path mlpc_router_path(size_t layer, mlpc_part part);
/* The writer creates the file's folder. */
mlpc_status mlpc_router_write(const char *path, const mlpc_router *router, mlpc_error *error);
/* With a `hash` it is read and checked; without, it is mapped. */
mlpc_status mlpc_router_open(mlpc_pool *pool, const char *path, const mlpc_digest *hash,
                             size_t width, mlpc_router *router, mlpc_error *error);

/* What is known of each direction of a predictor, besides its values. */
typedef enum mlpc_trait {
    MLPC_V_SCALE,
    MLPC_U_SCALE,
    MLPC_LOW, /* the support of the coordinate */
    MLPC_HIGH,
    MLPC_INVERSE_SPREAD, /* 1 / the coordinate's root mean square */
    MLPC_MEAN_ALONG,     /* u · b */
    MLPC_TRAIT_COUNT
} mlpc_trait;

/* ŷ = mean + Uᵀz, where z = V(x - centre). Lowering `rank` truncates it. */
typedef struct mlpc_predictor {
    size_t width;
    size_t rank;       /* 0: the region is left to the MLP */
    size_t wide_rank;  /* as in formats/directions.h; the same in all of a router's regions */
    size_t rows;       /* that it was fitted on */
    float mean_energy; /* ‖mean‖² */
    const float *centre;
    const float *mean;
    const int8_t *v; /* [rank, width] */
    const int8_t *u;
    const float *traits[MLPC_TRAIT_COUNT]; /* each [rank] */
} mlpc_predictor;

/* Of its V, or its U, up to a direction. */
static inline size_t mlpc_predictor_bytes_to(const mlpc_predictor *predictor, size_t direction) {
    return mlpc_directions_bytes(predictor->width, predictor->wide_rank, direction);
}

/* The small arrays of a part's predictors, as a fit and control.npz both store them. */
typedef struct mlpc_regions {
    size_t count;
    size_t direction_count;
    size_t wide_rank;
    const uint32_t *ranks; /* [count] */
    const uint32_t *rows;
    const float *mean_energies;
    const float *traits[MLPC_TRAIT_COUNT]; /* each [direction_count], region after region */
} mlpc_regions;

enum { MLPC_REGION_FIELDS = 3 + MLPC_TRAIT_COUNT };

void mlpc_regions_describe(const mlpc_regions *regions, mlpc_part part, mlpc_field *fields);

mlpc_status mlpc_regions_gather(mlpc_pool *pool, const mlpc_predictor *predictors, size_t count,
                                mlpc_regions *regions, mlpc_error *error);

/* The reverse, but for each predictor's centre, mean, v and u. Checks the ranks of the file at
 * `path`. */
mlpc_status mlpc_regions_spread(mlpc_pool *pool, const mlpc_regions *regions, size_t width,
                                const char *path, mlpc_predictor **predictors, mlpc_error *error);

#endif
