/* A capture's description, and which document and position each row is. */
#include <stdlib.h>

#include "base/random.h"
#include "formats/arrays.h"
#include "formats/capture.h"
#include "formats/stamp.h"

static const mlpc_format FORMAT = {"capture", 1};
static const char ROWS_NAME[] = "rows.safetensors";

const char *const mlpc_capture_files[] = {"layer_+([0-9]).h5", MLPC_IMAGES_NAME, NULL};

typedef struct row_fields {
    mlpc_field items[3];
} row_fields;

static row_fields describe(const mlpc_capture_rows *rows) {
    return (row_fields){{
        MLPC_FIELD_1D("document", MLPC_U32, rows->documents, rows->count),
        MLPC_FIELD_1D("position", MLPC_U32, rows->positions, rows->count),
        MLPC_FIELD_1D("kind", MLPC_U8, rows->kinds, rows->count),
    }};
}

size_t mlpc_capture_index_bytes(size_t documents, size_t tokens, size_t rows) {
    enum { ROW_BYTES = 2 * sizeof(uint32_t) + 1, DESCRIPTION_BYTES = 64 << 10 };
    return mlpc_corpus_bytes(documents, tokens) + rows * ROW_BYTES + DESCRIPTION_BYTES;
}

mlpc_status mlpc_capture_write_index(const mlpc_capture *capture, mlpc_error *error) {
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (capture->layers.has[layer]) {
            MLPC_TRY(mlpc_path_sync(mlpc_capture_layer_path(capture->folder, layer).text, error));
        }
    }
    const row_fields fields = describe(&capture->rows);
    MLPC_TRY(mlpc_safetensors_write(mlpc_path_join(capture->folder, ROWS_NAME).text, fields.items,
                                    MLPC_COUNT(fields.items), error));
    MLPC_TRY(mlpc_corpus_write(capture->folder, &capture->corpus, error));
    MLPC_TRY(mlpc_corpus_write_images(capture->folder, &capture->corpus, error));
    MLPC_SCOPED_POOL pool = {0};
    cJSON *root = mlpc_format_new(&pool, FORMAT);
    mlpc_origin_put(root, &capture->origin);
    mlpc_layers_put(root, "layers", &capture->layers);
    mlpc_json_put_size(root, "documents", capture->corpus.count);
    mlpc_json_put_size(root, "rows", capture->rows.count);
    if (capture->shard.count > 0) {
        cJSON *shard = mlpc_json_put_object(root, "shard");
        mlpc_json_put_size(shard, "index", capture->shard.index);
        mlpc_json_put_size(shard, "count", capture->shard.count);
        mlpc_json_put_string(shard, "draw", mlpc_path_format("%016zx", capture->shard.draw).text);
    }
    return mlpc_json_write(mlpc_path_join(capture->folder, MLPC_CAPTURE_MARKER).text, root, error);
}

static mlpc_status open_rows(mlpc_pool *pool, mlpc_capture *capture, mlpc_error *error) {
    mlpc_arrays arrays;
    MLPC_TRY(mlpc_safetensors_open(pool, mlpc_path_join(capture->folder, ROWS_NAME).text, &arrays,
                                   error));
    const mlpc_capture_rows *rows = &capture->rows;
    const row_fields fields = describe(rows);
    MLPC_TRY(mlpc_fields_bind(&arrays, fields.items, MLPC_COUNT(fields.items), error));
    for (size_t row = 0; row < rows->count; row++) {
        MLPC_FAIL_IF(
            rows->documents[row] >= capture->corpus.count || rows->kinds[row] >= MLPC_KIND_COUNT,
            error, MLPC_ERROR_CORRUPT, "%s: row %zu is damaged; collect again", arrays.path, row);
    }
    return MLPC_OK;
}

mlpc_status mlpc_capture_open(mlpc_pool *pool, const char *folder, mlpc_capture *capture,
                              mlpc_error *error) {
    const mlpc_path path = mlpc_path_join(folder, MLPC_CAPTURE_MARKER);
    MLPC_FAIL_IF(!mlpc_path_exists(path.text), error, MLPC_ERROR_INPUT,
                 "%s: is not a capture (it has no %s); make one with `mlp-cache collect`", folder,
                 MLPC_CAPTURE_MARKER);
    cJSON *root;
    MLPC_TRY(mlpc_format_read(pool, path.text, FORMAT, &root, error));
    mlpc_json_reader reader = {path.text, error, MLPC_OK};
    *capture = (mlpc_capture){.folder = folder, .origin = mlpc_origin_get(&reader, root)};
    capture->layers = mlpc_layers_get(&reader, root, "layers", capture->origin.layer_count);
    capture->rows.count = mlpc_json_size(&reader, root, "rows", 0, UINT32_MAX);
    const cJSON *shard = mlpc_json_get(root, "shard");
    if (shard != NULL) {
        capture->shard.count = mlpc_json_size(&reader, shard, "count", 1, MLPC_MAX_SHARDS);
        capture->shard.index = mlpc_json_size(&reader, shard, "index", 0, capture->shard.count - 1);
        const char *draw = mlpc_json_string(&reader, shard, "draw");
        char *end;
        capture->shard.draw = strtoull(draw, &end, 16);
        if (end == draw || *end != '\0') {
            mlpc_json_reject(&reader, "draw", "a hexadecimal number");
        }
    }
    MLPC_TRY(reader.status);
    MLPC_TRY(mlpc_corpus_open(pool, folder, &capture->corpus, error));
    MLPC_TRY(mlpc_corpus_open_images(pool, folder, capture->origin.width, &capture->corpus, error));
    return open_rows(pool, capture, error);
}

static int by_document_and_position(const void *left, const void *right, void *context) {
    const mlpc_capture_rows *rows = context;
    const size_t a = *(const size_t *)left;
    const size_t b = *(const size_t *)right;
    const uint32_t *order =
        rows->documents[a] != rows->documents[b] ? rows->documents : rows->positions;
    return (order[a] > order[b]) - (order[a] < order[b]);
}

mlpc_status mlpc_capture_select(mlpc_pool *pool, const mlpc_capture *capture, const bool *wanted,
                                size_t first_position, mlpc_selection *selection,
                                mlpc_error *error) {
    mlpc_capture_rows all = capture->rows;
    size_t *rows = MLPC_NEW(pool, size_t, all.count);
    size_t *slots = MLPC_NEW(pool, size_t, all.count);
    uint32_t *documents = MLPC_NEW(pool, uint32_t, all.count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t count = 0;
    for (size_t row = 0; row < all.count; row++) {
        slots[row] = SIZE_MAX;
        if (wanted[all.documents[row]] && all.positions[row] >= first_position) {
            rows[count++] = row;
        }
    }
    qsort_r(rows, count, sizeof *rows, by_document_and_position, &all);
    for (size_t slot = 0; slot < count; slot++) {
        slots[rows[slot]] = slot;
        documents[slot] = all.documents[rows[slot]];
    }
    *selection = (mlpc_selection){capture, count, rows, documents, slots};
    return MLPC_OK;
}

void mlpc_selection_thin(mlpc_selection *selection, size_t count) {
    for (size_t slot = 0; slot < selection->count; slot++) {
        selection->slots[selection->rows[slot]] = SIZE_MAX;
    }
    for (size_t slot = 0; slot < count; slot++) {
        const size_t kept = mlpc_spread(0, slot, count, selection->count);
        selection->rows[slot] = selection->rows[kept];
        selection->documents[slot] = selection->documents[kept];
        selection->slots[selection->rows[slot]] = slot;
    }
    selection->count = count;
}
