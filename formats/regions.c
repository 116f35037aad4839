#include "formats/regions.h"

#include "base/buffer.h"
#include "base/size.h"

typedef struct router_fields {
    mlpc_field items[6];
} router_fields;

static router_fields describe_router(const mlpc_router *router) {
    const size_t regions = router->region_count;
    return (router_fields){{
        MLPC_FIELD_1D("mean", MLPC_F32, router->mean, router->width),
        MLPC_FIELD_2D("projection", MLPC_I8, router->projection, router->dimensions, router->width),
        MLPC_FIELD_1D("projection_scale", MLPC_F32, router->projection_scales, router->dimensions),
        MLPC_FIELD_2D("centroid", MLPC_I8, router->centroids, regions, router->dimensions),
        MLPC_FIELD_1D("centroid_scale", MLPC_F32, router->centroid_scales, regions),
        MLPC_FIELD_1D("centroid_energy", MLPC_F32, router->centroid_energies, regions),
    }};
}

mlpc_path mlpc_router_path(size_t layer, mlpc_part part) {
    return mlpc_path_format("routers/layer_%02zu/%s.safetensors", layer, mlpc_part_name(part));
}

mlpc_status mlpc_router_write(const char *path, const mlpc_router *router, mlpc_error *error) {
    MLPC_TRY(mlpc_folder_create(mlpc_path_parent(path).text, error));
    const router_fields fields = describe_router(router);
    return mlpc_safetensors_write(path, fields.items, MLPC_COUNT(fields.items), error);
}

mlpc_status mlpc_router_open(mlpc_pool *pool, const char *path, const mlpc_digest *hash,
                             size_t width, mlpc_router *router, mlpc_error *error) {
    mlpc_arrays arrays;
    MLPC_TRY(hash != NULL ? mlpc_safetensors_read(pool, path, hash, &arrays, error)
                          : mlpc_safetensors_open(pool, path, &arrays, error));
    *router = (mlpc_router){.width = width,
                            .dimensions = mlpc_arrays_length(&arrays, "projection"),
                            .region_count = mlpc_arrays_length(&arrays, "centroid")};
    MLPC_FAIL_IF(router->dimensions == 0 || router->dimensions > width ||
                     router->region_count == 0 || router->region_count > MLPC_MAX_REGIONS,
                 error, MLPC_ERROR_CORRUPT, "%s: is not a router; restore the file", path);
    const router_fields fields = describe_router(router);
    return mlpc_fields_bind(&arrays, fields.items, MLPC_COUNT(fields.items), error);
}

void mlpc_regions_describe(const mlpc_regions *regions, mlpc_part part, mlpc_field *fields) {
    const char *const trait_names[MLPC_TRAIT_COUNT] = {
        [MLPC_V_SCALE] = MLPC_PART_ARRAY(part, "v_scale"),
        [MLPC_U_SCALE] = MLPC_PART_ARRAY(part, "u_scale"),
        [MLPC_LOW] = MLPC_PART_ARRAY(part, "low"),
        [MLPC_HIGH] = MLPC_PART_ARRAY(part, "high"),
        [MLPC_INVERSE_SPREAD] = MLPC_PART_ARRAY(part, "inverse_spread"),
        [MLPC_MEAN_ALONG] = MLPC_PART_ARRAY(part, "mean_along"),
    };
    *fields++ =
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "rank"), MLPC_U32, regions->ranks, regions->count);
    *fields++ =
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "rows"), MLPC_U32, regions->rows, regions->count);
    *fields++ = MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "mean_energy"), MLPC_F32,
                              regions->mean_energies, regions->count);
    for (size_t trait = 0; trait < MLPC_TRAIT_COUNT; trait++) {
        fields[trait] = MLPC_FIELD_1D(trait_names[trait], MLPC_F32, regions->traits[trait],
                                      regions->direction_count);
    }
}

mlpc_status mlpc_regions_gather(mlpc_pool *pool, const mlpc_predictor *predictors, size_t count,
                                mlpc_regions *regions, mlpc_error *error) {
    uint32_t *ranks = MLPC_NEW(pool, uint32_t, count);
    uint32_t *rows = MLPC_NEW(pool, uint32_t, count);
    float *mean_energies = MLPC_NEW(pool, float, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *regions = (mlpc_regions){.count = count,
                              .wide_rank = predictors->wide_rank,
                              .ranks = ranks,
                              .rows = rows,
                              .mean_energies = mean_energies};
    for (size_t region = 0; region < count; region++) {
        ranks[region] = (uint32_t)predictors[region].rank;
        rows[region] = (uint32_t)predictors[region].rows;
        mean_energies[region] = predictors[region].mean_energy;
        regions->direction_count += ranks[region];
    }
    for (size_t trait = 0; trait < MLPC_TRAIT_COUNT; trait++) {
        mlpc_buffer values = {0};
        for (size_t region = 0; region < count; region++) {
            mlpc_buffer_append(&values, predictors[region].traits[trait],
                               ranks[region] * sizeof(float));
        }
        regions->traits[trait] = mlpc_buffer_finish(&values, pool);
    }
    return mlpc_pool_check(pool, error);
}

mlpc_status mlpc_regions_spread(mlpc_pool *pool, const mlpc_regions *regions, size_t width,
                                const char *path, mlpc_predictor **predictors, mlpc_error *error) {
    *predictors = MLPC_NEW(pool, mlpc_predictor, regions->count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t start = 0;
    for (size_t region = 0; region < regions->count; region++) {
        const size_t rank = regions->ranks[region];
        MLPC_FAIL_IF(rank > mlpc_min(width, regions->direction_count - start), error,
                     MLPC_ERROR_CORRUPT,
                     "%s: the rank of region %zu is too large; restore the file", path, region);
        mlpc_predictor *predictor = &(*predictors)[region];
        *predictor = (mlpc_predictor){.width = width,
                                      .rank = rank,
                                      .wide_rank = regions->wide_rank,
                                      .rows = regions->rows[region],
                                      .mean_energy = regions->mean_energies[region]};
        for (size_t trait = 0; trait < MLPC_TRAIT_COUNT; trait++) {
            predictor->traits[trait] = regions->traits[trait] + start;
        }
        start += rank;
    }
    return MLPC_OK;
}
