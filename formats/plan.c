#include "formats/plan.h"

#include <float.h>
#include <math.h>

#include "base/size.h"
#include "formats/arrays.h"
#include "formats/stamp.h"

static const mlpc_format FORMAT = {"plan", 1};
static const char *const PART_NAMES[MLPC_PLAN_PARTS] = {"original", "weights", "shortlist",
                                                        "drafts", "predictors"};
static const char *const HASH_KEYS[MLPC_STORED_WIDTHS] = {"int4_sha256", "int5_sha256",
                                                          "int6_sha256"};

void mlpc_plan_summary_put(cJSON *root, const mlpc_plan_summary *summary) {
    cJSON *parts = mlpc_json_put_object(root, "parts");
    for (mlpc_plan_part part = 0; part < MLPC_PLAN_PARTS; part++) {
        cJSON *entry = mlpc_json_put_object(parts, PART_NAMES[part]);
        mlpc_json_put_bool(entry, "used", summary->uses[part]);
        mlpc_json_put_number(entry, "tokens_per_s", summary->speeds[part]);
    }
    mlpc_json_put_string(root, "kv_cache", summary->has_f16_state ? "f16" : "f32");
    mlpc_json_put_number(root, "bits_per_weight", summary->bits);
    mlpc_json_put_number(root, "max_kl", summary->max_kl);
    mlpc_json_put_number(root, "max_foreign_kl", summary->max_foreign_kl);
    mlpc_json_put_number(root, "tune_kl", summary->tune_kl);
    mlpc_json_put_number(root, "test_kl", summary->test_kl);
    mlpc_json_put_number(root, "foreign_kl", summary->foreign_kl);
}

mlpc_status mlpc_plan_write(const mlpc_plan *plan, mlpc_table_config *config, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    cJSON *root = mlpc_format_new(&pool, FORMAT);
    mlpc_plan_summary_put(root, &plan->summary);
    cJSON *list = mlpc_json_put_array(root, "matrices");
    for (size_t index = 0; index < plan->matrix_count; index++) {
        const mlpc_plan_matrix *matrix = &plan->matrices[index];
        cJSON *entry = mlpc_json_put_object(list, NULL);
        mlpc_json_put_string(entry, "name", matrix->name);
        mlpc_json_put_size(entry, "outputs", matrix->columns);
        mlpc_json_put_size(entry, "inputs", matrix->depth);
        mlpc_json_put_size(entry, "bits", (size_t)matrix->bits);
        for (size_t width = 0; width < MLPC_STORED_WIDTHS; width++) {
            mlpc_json_put_string(entry, HASH_KEYS[width], matrix->hashes[width].hex);
        }
    }
    const mlpc_path path = mlpc_path_join(plan->folder.text, MLPC_PLAN_NAME);
    MLPC_TRY(mlpc_json_write(path.text, root, error));
    config->has_plan = true;
    return mlpc_hash_file(path.text, &config->plan, error);
}

static double get_figure(mlpc_json_reader *reader, const cJSON *object, const char *key) {
    return mlpc_json_get(object, key) != NULL ? mlpc_json_number(reader, object, key, 0, DBL_MAX)
                                              : NAN;
}

static mlpc_plan_summary get_summary(mlpc_json_reader *reader, const cJSON *root) {
    mlpc_plan_summary summary;
    for (mlpc_plan_part part = 0; part < MLPC_PLAN_PARTS; part++) {
        const cJSON *entry = mlpc_json_get(mlpc_json_get(root, "parts"), PART_NAMES[part]);
        summary.uses[part] = mlpc_json_bool(reader, entry, "used");
        summary.speeds[part] = get_figure(reader, entry, "tokens_per_s");
    }
    const char *state = mlpc_json_string(reader, root, "kv_cache");
    summary.has_f16_state = strcmp(state, "f16") == 0;
    if (!summary.has_f16_state && strcmp(state, "f32") != 0) {
        mlpc_json_reject(reader, "kv_cache", "f16 or f32");
    }
    summary.bits = mlpc_json_number(reader, root, "bits_per_weight", MLPC_LEAST_BITS, 16);
    summary.max_kl = get_figure(reader, root, "max_kl");
    summary.max_foreign_kl = get_figure(reader, root, "max_foreign_kl");
    summary.tune_kl = get_figure(reader, root, "tune_kl");
    summary.test_kl = get_figure(reader, root, "test_kl");
    summary.foreign_kl = get_figure(reader, root, "foreign_kl");
    return summary;
}

static void get_matrix(mlpc_json_reader *reader, const cJSON *entry, mlpc_plan_matrix *matrix) {
    /* A name becomes part of a path. */
    static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyz0123456789_.";
    matrix->name = mlpc_json_string(reader, entry, "name");
    if (matrix->name[strspn(matrix->name, LETTERS)] != '\0') {
        mlpc_json_reject(reader, "name", "small letters, digits, _ and .");
    }
    matrix->columns = mlpc_json_size(reader, entry, "outputs", 1, UINT32_MAX);
    matrix->depth = mlpc_json_size(reader, entry, "inputs", 1, UINT32_MAX);
    matrix->bits = (int)mlpc_json_size(reader, entry, "bits", MLPC_LEAST_BITS, 16);
    if (matrix->bits >= MLPC_LEAST_BITS + MLPC_STORED_WIDTHS && matrix->bits % 8 != 0) {
        mlpc_json_reject(reader, "bits", "4, 5, 6, 8 or 16");
    }
    for (size_t width = 0; width < MLPC_STORED_WIDTHS; width++) {
        matrix->hashes[width] = mlpc_json_digest(reader, entry, HASH_KEYS[width]);
    }
}

mlpc_status mlpc_plan_open(mlpc_pool *pool, const char *cache, const mlpc_table_config *config,
                           const mlpc_plan **result, mlpc_error *error) {
    *result = NULL;
    if (!config->has_plan) {
        return MLPC_OK;
    }
    const mlpc_path folder = mlpc_path_join(cache, config->name);
    const mlpc_path path = mlpc_path_join(folder.text, MLPC_PLAN_NAME);
    cJSON *root;
    /* Read first: a newer version is a better explanation than a wrong hash. */
    MLPC_TRY(mlpc_format_read(pool, path.text, FORMAT, &root, error));
    mlpc_digest digest;
    MLPC_TRY(mlpc_hash_file(path.text, &digest, error));
    MLPC_FAIL_IF(!mlpc_digest_equal(&digest, &config->plan), error, MLPC_ERROR_CHECKSUM,
                 "%s: is not the plan that %s describes; restore them or pack again", path.text,
                 mlpc_config_path(config->name).text);
    mlpc_json_reader reader = {path.text, error, MLPC_OK};
    const cJSON *list = mlpc_json_array(&reader, root, "matrices");
    mlpc_plan *plan = MLPC_NEW(pool, mlpc_plan, 1);
    mlpc_plan_matrix *matrices = MLPC_NEW(pool, mlpc_plan_matrix, (size_t)cJSON_GetArraySize(list));
    MLPC_TRY(mlpc_pool_check(pool, error));
    *plan = (mlpc_plan){folder, get_summary(&reader, root), matrices, 0};
    const cJSON *entry;
    cJSON_ArrayForEach(entry, list) {
        get_matrix(&reader, entry, &matrices[plan->matrix_count++]);
    }
    *result = plan;
    return reader.status;
}

const mlpc_plan_matrix *mlpc_plan_find(const mlpc_plan *plan, const char *name) {
    for (size_t index = 0; index < plan->matrix_count; index++) {
        if (strcmp(plan->matrices[index].name, name) == 0) {
            return &plan->matrices[index];
        }
    }
    return NULL;
}

mlpc_path mlpc_weights_path(const mlpc_plan_matrix *matrix, int bits) {
    return mlpc_path_format(MLPC_WEIGHTS_NAME "/%s.int%d.safetensors", matrix->name, bits);
}

typedef struct weights_fields {
    mlpc_field items[2];
} weights_fields;

static weights_fields describe(const mlpc_plan_matrix *matrix, const mlpc_stored_weights *weights) {
    return (weights_fields){{
        MLPC_FIELD_2D("factors", MLPC_F32, weights->factors, 2, matrix->depth),
        MLPC_FIELD_2D("panels", MLPC_U8, weights->panels, weights->panel_count,
                      weights->panel_bytes),
    }};
}

mlpc_status mlpc_weights_write(const mlpc_plan *plan, mlpc_plan_matrix *matrix,
                               const mlpc_stored_weights *weights, mlpc_error *error) {
    const mlpc_path path =
        mlpc_path_join(plan->folder.text, mlpc_weights_path(matrix, weights->bits).text);
    const weights_fields fields = describe(matrix, weights);
    MLPC_TRY(mlpc_fields_check(path.text, fields.items, MLPC_COUNT(fields.items), error));
    MLPC_TRY(mlpc_folder_create(mlpc_path_parent(path.text).text, error));
    MLPC_TRY(mlpc_safetensors_write(path.text, fields.items, MLPC_COUNT(fields.items), error));
    return mlpc_hash_file(path.text, &matrix->hashes[weights->bits - MLPC_LEAST_BITS], error);
}

mlpc_status mlpc_weights_open(mlpc_pool *pool, const mlpc_plan *plan,
                              const mlpc_plan_matrix *matrix, bool is_staged,
                              mlpc_stored_weights *weights, mlpc_error *error) {
    const mlpc_path path =
        mlpc_path_join(plan->folder.text, mlpc_weights_path(matrix, weights->bits).text);
    const mlpc_digest *hash = &matrix->hashes[weights->bits - MLPC_LEAST_BITS];
    mlpc_arrays arrays;
    MLPC_TRY(is_staged ? mlpc_safetensors_open(pool, path.text, &arrays, error)
                       : mlpc_safetensors_read(pool, path.text, hash, &arrays, error));
    const weights_fields fields = describe(matrix, weights);
    return mlpc_fields_bind(&arrays, fields.items, MLPC_COUNT(fields.items), error);
}
