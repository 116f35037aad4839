/* A layer's payload.bin and control.npz. */
#include <libdeflate.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"
#include "formats/cache.h"

enum { ALIGNMENT = 64 };
static const char PAYLOAD_HEADER[ALIGNMENT] = "mlp-cache payload 1\n";

/* A predictor's record, in the order in which a lookup reads it. Each half is aligned. */
static size_t half_record_bytes(const mlpc_predictor *predictor) {
    return mlpc_round_up(predictor->width * sizeof(float) +
                             mlpc_predictor_bytes_to(predictor, predictor->rank),
                         ALIGNMENT);
}

size_t mlpc_record_bytes(const mlpc_predictor *predictor) {
    return predictor->rank > 0 ? 2 * half_record_bytes(predictor) : 0;
}

void mlpc_predictor_point_into(mlpc_predictor *predictor, const unsigned char *record) {
    const size_t vector_bytes = predictor->width * sizeof(float);
    const unsigned char *second = record + half_record_bytes(predictor);
    predictor->centre = (const void *)record;
    predictor->v = (const void *)(record + vector_bytes);
    predictor->mean = (const void *)second;
    predictor->u = (const void *)(second + vector_bytes);
}

typedef struct control {
    mlpc_regions regions;
    const uint64_t *offsets;
    const uint32_t *checksums;
    mlpc_gate screen;
    mlpc_gate gate;
    mlpc_anchors anchors;
    size_t anchor_width; /* 0 if there are none */
} control;

enum { PART_FIELDS = 8 + MLPC_REGION_FIELDS, ANCHOR_FIELDS = 3 };

typedef struct control_fields {
    mlpc_field items[MLPC_PART_COUNT * PART_FIELDS + ANCHOR_FIELDS];
    size_t count;
} control_fields;

static void describe_part(const control *stored, mlpc_part part, mlpc_field *fields) {
    const size_t regions = stored->regions.count;
    const mlpc_field own[PART_FIELDS - MLPC_REGION_FIELDS] = {
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "offset"), MLPC_U64, stored->offsets, regions),
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "crc32"), MLPC_U32, stored->checksums, regions),
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "screen_weights"), MLPC_F32, stored->screen.weights,
                      MLPC_SCREEN_FEATURES),
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "screen_bias"), MLPC_F32, stored->screen.biases,
                      regions),
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "screen_threshold"), MLPC_F32, stored->screen.threshold,
                      1),
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "gate_weights"), MLPC_F32, stored->gate.weights,
                      MLPC_GATE_FEATURES),
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "gate_bias"), MLPC_F32, stored->gate.biases, regions),
        MLPC_FIELD_1D(MLPC_PART_ARRAY(part, "gate_threshold"), MLPC_F32, stored->gate.threshold, 1),
    };
    mlpc_regions_describe(&stored->regions, part, mempcpy(fields, own, sizeof own));
}

static control_fields describe(const control *stored, mlpc_part part_count) {
    control_fields fields = {.count = (size_t)part_count * PART_FIELDS};
    for (mlpc_part part = 0; part < part_count; part++) {
        describe_part(&stored[part], part, fields.items + (size_t)part * PART_FIELDS);
    }
    if (stored->anchor_width > 0) {
        const mlpc_anchors *anchors = &stored->anchors;
        const size_t regions = stored->regions.count;
        const mlpc_field own[ANCHOR_FIELDS] = {
            MLPC_FIELD_2D("anchor", MLPC_U16, anchors->inputs, regions, stored->anchor_width),
            MLPC_FIELD_1D("anchor_reach", MLPC_F32, anchors->reaches, regions),
            MLPC_FIELD_1D("anchor_gain", MLPC_F32, anchors->gains, regions),
        };
        memcpy(fields.items + fields.count, own, sizeof own);
        fields.count += ANCHOR_FIELDS;
    }
    return fields;
}

static mlpc_status hash_arrays(const control_fields *fields, mlpc_digest *digest,
                               mlpc_error *error) {
    mlpc_array arrays[MLPC_COUNT(fields->items)];
    mlpc_fields_collect(arrays, fields->items, fields->count);
    mlpc_hasher hasher = mlpc_hasher_begin();
    for (size_t index = 0; index < fields->count; index++) {
        mlpc_hasher_add(&hasher, arrays[index].values, mlpc_array_bytes(&arrays[index]));
    }
    return mlpc_hasher_end(&hasher, digest, error);
}

size_t mlpc_predictor_cost(size_t width, size_t wide_rank, size_t rank) {
    const mlpc_predictor shape = {.width = width, .rank = rank, .wide_rank = wide_rank};
    return mlpc_record_bytes(&shape) + rank * MLPC_TRAIT_COUNT * sizeof(float);
}

static size_t control_size_bound(size_t region_count, size_t anchor_width) {
    const control empty = {.regions = {.count = region_count}, .anchor_width = anchor_width};
    const control_fields fields = describe(&empty, 1);
    return mlpc_npz_size_bound(fields.items, fields.count);
}

/* A second part needs no second header, which leaves room for its longer names. */
size_t mlpc_part_overhead(size_t region_count) {
    return sizeof PAYLOAD_HEADER + control_size_bound(region_count, 0);
}

size_t mlpc_anchors_cost(size_t region_count, size_t width) {
    return control_size_bound(region_count, width) - control_size_bound(region_count, 0);
}

static uint32_t put_half_record(mlpc_writer *writer, uint32_t checksum, const float *vector,
                                const int8_t *matrix, const mlpc_predictor *predictor) {
    static const char zeros[ALIGNMENT];
    const void *const parts[] = {vector, matrix, zeros};
    size_t sizes[] = {predictor->width * sizeof *vector,
                      mlpc_predictor_bytes_to(predictor, predictor->rank), 0};
    sizes[2] = half_record_bytes(predictor) - sizes[0] - sizes[1];
    for (size_t part = 0; part < MLPC_COUNT(parts); part++) {
        mlpc_writer_put(writer, parts[part], sizes[part]);
        checksum = libdeflate_crc32(checksum, parts[part], sizes[part]);
    }
    return checksum;
}

static void put_records(mlpc_pool *pool, mlpc_writer *writer, mlpc_table_part *content,
                        control *stored) {
    uint64_t *offsets = MLPC_NEW(pool, uint64_t, stored->regions.count);
    uint32_t *checksums = MLPC_NEW(pool, uint32_t, stored->regions.count);
    content->record.predictors = 0;
    for (size_t region = 0; offsets != NULL && checksums != NULL && region < stored->regions.count;
         region++) {
        const mlpc_predictor *predictor = &content->predictors[region];
        if (predictor->rank > 0) {
            offsets[region] = writer->size;
            const uint32_t first =
                put_half_record(writer, 0, predictor->centre, predictor->v, predictor);
            checksums[region] =
                put_half_record(writer, first, predictor->mean, predictor->u, predictor);
            content->record.predictors++;
        }
    }
    stored->offsets = offsets;
    stored->checksums = checksums;
}

static mlpc_status write_payload(mlpc_pool *pool, const char *path, mlpc_table_layer *content,
                                 control *stored, mlpc_error *error) {
    mlpc_manifest *manifest = &content->manifest;
    mlpc_writer writer;
    MLPC_TRY(mlpc_writer_open(&writer, path, error));
    mlpc_writer_put(&writer, PAYLOAD_HEADER, sizeof PAYLOAD_HEADER);
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        put_records(pool, &writer, &content->parts[part], &stored[part]);
        manifest->parts[part] = content->parts[part].record;
    }
    manifest->payload_bytes = writer.size;
    MLPC_TRY(mlpc_writer_close(&writer, error));
    MLPC_TRY(mlpc_pool_check(pool, error));
    return mlpc_hash_file(path, &manifest->payload_hash, error);
}

static mlpc_status write_control(const char *path, const control *stored, mlpc_manifest *manifest,
                                 mlpc_error *error) {
    const control_fields fields = describe(stored, mlpc_manifest_part_count(manifest));
    MLPC_TRY(mlpc_fields_check(path, fields.items, fields.count, error));
    MLPC_TRY(mlpc_npz_write(path, fields.items, fields.count, error));
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return mlpc_fail_errno(error, path, "read back");
    }
    manifest->control_bytes = (size_t)facts.st_size;
    return hash_arrays(&fields, &manifest->control_hash, error);
}

static mlpc_path file_path(const char *cache, const mlpc_table_config *config, size_t layer,
                           const char *file) {
    return mlpc_path_join(cache, mlpc_table_layer_path(config->name, layer, file).text);
}

static mlpc_status write_router(mlpc_pool *pool, const char *path, mlpc_table_part *content,
                                control *stored, mlpc_error *error) {
    mlpc_part_record *record = &content->record;
    record->regions = content->router.region_count;
    MLPC_TRY(mlpc_router_write(path, &content->router, error));
    *stored = (control){.screen = content->screen,
                        .gate = content->gate,
                        .anchors = content->anchors,
                        .anchor_width = record->partial_price > 0 ? content->router.width : 0};
    MLPC_TRY(
        mlpc_regions_gather(pool, content->predictors, record->regions, &stored->regions, error));
    record->directions = stored->regions.direction_count;
    record->wide_rank = stored->regions.wide_rank;
    return mlpc_hash_file(path, &record->router_hash, error);
}

static mlpc_status write_manifest(const char *cache, mlpc_table_config *config,
                                  const mlpc_manifest *manifest, mlpc_error *error) {
    const mlpc_path path = file_path(cache, config, manifest->layer, MLPC_MANIFEST_NAME);
    MLPC_TRY(mlpc_manifest_write(path.text, manifest, error));
    config->stored.has[manifest->layer] = true;
    return mlpc_hash_file(path.text, &config->manifests[manifest->layer], error);
}

static mlpc_status write_layer(mlpc_pool *pool, const char *cache, mlpc_table_config *config,
                               mlpc_table_layer *content, mlpc_error *error) {
    mlpc_manifest *manifest = &content->manifest;
    const size_t layer = manifest->layer;
    manifest->width = content->parts->router.width;
    control stored[MLPC_PART_COUNT] = {0};
    for (mlpc_part part = 0; part < MLPC_PART_COUNT && content->parts[part].router.region_count > 0;
         part++) {
        MLPC_TRY(write_router(pool, mlpc_path_join(cache, mlpc_router_path(layer, part).text).text,
                              &content->parts[part], &stored[part], error));
    }
    MLPC_TRY(mlpc_folder_create(file_path(cache, config, layer, "").text, error));
    MLPC_TRY(write_payload(pool, file_path(cache, config, layer, MLPC_PAYLOAD_NAME).text, content,
                           stored, error));
    MLPC_TRY(write_control(file_path(cache, config, layer, MLPC_CONTROL_NAME).text, stored,
                           manifest, error));
    return write_manifest(cache, config, manifest, error);
}

mlpc_status mlpc_table_layer_write(const char *cache, mlpc_table_config *config,
                                   mlpc_table_layer *content, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = write_layer(&pool, cache, config, content, error);
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status open_router(mlpc_pool *pool, const char *cache, const mlpc_manifest *manifest,
                               mlpc_part part, mlpc_router *router, mlpc_error *error) {
    const mlpc_part_record *record = &manifest->parts[part];
    const mlpc_path path = mlpc_path_join(cache, mlpc_router_path(manifest->layer, part).text);
    MLPC_TRY(
        mlpc_router_open(pool, path.text, &record->router_hash, manifest->width, router, error));
    MLPC_FAIL_IF(router->region_count != record->regions, error, MLPC_ERROR_CHECKSUM,
                 "%s: is not the router that this table was packed with; restore it or pack again",
                 path.text);
    return MLPC_OK;
}

static mlpc_status open_control(mlpc_pool *pool, const char *path, const mlpc_manifest *manifest,
                                control *stored, mlpc_error *error) {
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        const mlpc_part_record *record = &manifest->parts[part];
        stored[part] = (control){.regions = {.count = record->regions,
                                             .direction_count = record->directions,
                                             .wide_rank = record->wide_rank},
                                 .screen = {.feature_count = MLPC_SCREEN_FEATURES},
                                 .gate = {.feature_count = MLPC_GATE_FEATURES},
                                 .anchor_width = record->partial_price > 0 ? manifest->width : 0};
    }
    const control_fields fields = describe(stored, mlpc_manifest_part_count(manifest));
    mlpc_arrays arrays;
    MLPC_TRY(
        mlpc_npz_read(pool, path, mlpc_npz_size_bound(fields.items, fields.count), &arrays, error));
    MLPC_TRY(mlpc_fields_bind(&arrays, fields.items, fields.count, error));
    mlpc_digest digest;
    MLPC_TRY(hash_arrays(&fields, &digest, error));
    MLPC_FAIL_IF(!mlpc_digest_equal(&digest, &manifest->control_hash), error, MLPC_ERROR_CHECKSUM,
                 "%s: its arrays do not match the manifest's hash; restore it or pack again", path);
    return MLPC_OK;
}

mlpc_status mlpc_table_layer_set_gates(const char *cache, mlpc_table_config *config,
                                       mlpc_manifest *manifest, const float *const *thresholds,
                                       mlpc_error *error) {
    const mlpc_path path = file_path(cache, config, manifest->layer, MLPC_CONTROL_NAME);
    mlpc_pool pool = {0};
    control stored[MLPC_PART_COUNT];
    mlpc_status status = open_control(&pool, path.text, manifest, stored, error);
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        if (thresholds[part] != NULL) {
            stored[part].gate.threshold = thresholds[part];
        }
    }
    status = status == MLPC_OK ? write_control(path.text, stored, manifest, error) : status;
    mlpc_pool_clear(&pool);
    return status == MLPC_OK ? write_manifest(cache, config, manifest, error) : status;
}

static mlpc_status check_offsets(const mlpc_table_part *content, size_t payload_bytes,
                                 const char *control_path, mlpc_error *error) {
    for (size_t region = 0; region < content->router.region_count; region++) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): mlpc_fields_bind has set it
        const size_t offset = content->offsets[region];
        const size_t bytes = mlpc_record_bytes(&content->predictors[region]);
        MLPC_FAIL_IF(bytes > 0 &&
                         (offset % ALIGNMENT != 0 || mlpc_size_add(offset, bytes) > payload_bytes),
                     error, MLPC_ERROR_CORRUPT,
                     "%s: region %zu lies outside the payload; pack again", control_path, region);
    }
    return MLPC_OK;
}

static void close_payload(void *descriptor) {
    close(*(int *)descriptor);
}

/* It stays open, so that it may be replaced or removed. */
static mlpc_status open_payload(mlpc_pool *pool, const char *path, size_t expected, int *descriptor,
                                mlpc_error *error) {
    int *owned = MLPC_NEW(pool, int, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t size;
    MLPC_TRY(mlpc_file_open(path, owned, &size, error));
    mlpc_pool_adopt(pool, owned, close_payload);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *descriptor = *owned;
    MLPC_FAIL_IF(size != expected, error, MLPC_ERROR_CORRUPT,
                 "%s: has %zu bytes, but its manifest says %zu; restore it or pack again", path,
                 size, expected);
    char header[sizeof PAYLOAD_HEADER] = "";
    MLPC_TRY(mlpc_file_read_at(*owned, path, 0, header, mlpc_min(size, sizeof header), error));
    MLPC_FAIL_IF(size < sizeof header || memcmp(header, PAYLOAD_HEADER, sizeof header) != 0, error,
                 MLPC_ERROR_CORRUPT, "%s: its header is damaged; restore it or pack again", path);
    return MLPC_OK;
}

mlpc_status mlpc_table_layer_open(mlpc_pool *pool, const char *cache,
                                  const mlpc_table_config *config, size_t layer,
                                  mlpc_table_layer *content, mlpc_error *error) {
    *content = (mlpc_table_layer){0};
    const mlpc_manifest *manifest = &content->manifest;
    MLPC_TRY(mlpc_manifest_open(cache, config, layer, &content->manifest, error));
    const char *path =
        mlpc_pool_format(pool, "%s", file_path(cache, config, layer, MLPC_PAYLOAD_NAME).text);
    MLPC_TRY(mlpc_pool_check(pool, error));

    int payload;
    MLPC_TRY(open_payload(pool, path, manifest->payload_bytes, &payload, error));
    const mlpc_path control_path = file_path(cache, config, layer, MLPC_CONTROL_NAME);
    control stored[MLPC_PART_COUNT];
    MLPC_TRY(open_control(pool, control_path.text, manifest, stored, error));
    for (mlpc_part part = 0; part < mlpc_manifest_part_count(manifest); part++) {
        mlpc_table_part *own = &content->parts[part];
        *own = (mlpc_table_part){.record = manifest->parts[part],
                                 .screen = stored[part].screen,
                                 .gate = stored[part].gate,
                                 .anchors = stored[part].anchors,
                                 .checksums = stored[part].checksums,
                                 .offsets = stored[part].offsets,
                                 .payload = payload,
                                 .payload_path = path};
        MLPC_TRY(open_router(pool, cache, manifest, part, &own->router, error));
        MLPC_TRY(mlpc_regions_spread(pool, &stored[part].regions, manifest->width,
                                     control_path.text, &own->predictors, error));
        MLPC_TRY(check_offsets(own, manifest->payload_bytes, control_path.text, error));
    }
    return MLPC_OK;
}

/* Reads the record through `buffer`, as much at a time as that holds. */
static mlpc_status read_record(const mlpc_table_part *content, size_t region, void *buffer,
                               size_t capacity, mlpc_error *error) {
    const size_t bytes = mlpc_record_bytes(&content->predictors[region]);
    uint32_t checksum = 0;
    for (size_t done = 0; done < bytes; done += capacity) {
        const size_t size = mlpc_min(capacity, bytes - done);
        MLPC_TRY(mlpc_file_read_at(content->payload, content->payload_path,
                                   content->offsets[region] + done, buffer, size, error));
        checksum = libdeflate_crc32(checksum, buffer, size);
    }
    MLPC_FAIL_IF(checksum != content->checksums[region], error, MLPC_ERROR_CHECKSUM,
                 "%s: the predictor of region %zu is damaged, or was overwritten after the table "
                 "was opened; restore the file or pack again, and open the table again",
                 content->payload_path, region);
    return MLPC_OK;
}

mlpc_status mlpc_table_part_check(const mlpc_table_part *content, size_t region,
                                  mlpc_error *error) {
    char block[1 << 16];
    return read_record(content, region, block, sizeof block, error);
}

mlpc_status mlpc_table_part_read(const mlpc_table_part *content, size_t region, void *record,
                                 mlpc_error *error) {
    return read_record(content, region, record, mlpc_record_bytes(&content->predictors[region]),
                       error);
}
