/* configs/NAME.json, and the names of things in a cache. */
#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "formats/cache.h"
#include "formats/card.h"
#include "formats/checksums.h"
#include "formats/stamp.h"

static const mlpc_format FORMAT = {"table", 1};
static const char SUFFIX[] = ".json";
enum { MAX_NAME_LENGTH = 100 };

mlpc_status mlpc_table_name_check(const char *name, mlpc_error *error) {
    static const char *const reserved[] = {MLPC_CACHE_MARKER, MLPC_DRAFTS_NAME, MLPC_ROUTERS_NAME,
                                           MLPC_CHECKSUMS_NAME, MLPC_CARD_NAME};
    bool valid = isalnum((unsigned char)name[0]) && strlen(name) <= MAX_NAME_LENGTH;
    for (const unsigned char *letter = (const unsigned char *)name; *letter != '\0'; letter++) {
        valid = valid && *letter < 0x80 && (isalnum(*letter) || strchr("._-", *letter) != NULL);
    }
    for (size_t index = 0; index < MLPC_COUNT(reserved); index++) {
        valid = valid && strcasecmp(name, reserved[index]) != 0;
    }
    MLPC_FAIL_IF(!valid, error, MLPC_ERROR_USAGE,
                 "--table %s: use up to %d letters, digits and . _ -, beginning with a letter or a "
                 "digit, and not configs, drafts, routers, SHA256SUMS or README.md",
                 name, MAX_NAME_LENGTH);
    return MLPC_OK;
}

mlpc_path mlpc_config_path(const char *table) {
    return mlpc_path_format(MLPC_CACHE_MARKER "/%s%s", table, SUFFIX);
}

bool mlpc_config_path_parse(const char *path, mlpc_path *table) {
    *table = mlpc_path_name(path);
    char *suffix = strrchr(table->text, '.');
    if (suffix != NULL) {
        *suffix = '\0';
    }
    return mlpc_table_name_check(table->text, NULL) == MLPC_OK &&
           strcmp(mlpc_config_path(table->text).text, path) == 0;
}

mlpc_path mlpc_table_layer_path(const char *table, size_t layer, const char *file) {
    return mlpc_path_format("%s/layer_%02zu/%s", table, layer, file);
}

mlpc_status mlpc_cache_list(mlpc_pool *pool, const char *cache, mlpc_names *tables,
                            mlpc_error *error) {
    const mlpc_path folder = mlpc_path_join(cache, MLPC_CACHE_MARKER);
    MLPC_FAIL_IF(!mlpc_path_is_folder(folder.text), error, MLPC_ERROR_INPUT,
                 "%s: is not a cache (it %s); check the path, or make one with `mlp-cache build`",
                 cache, mlpc_path_exists(cache) ? "has no configs folder" : "does not exist");
    mlpc_names files;
    MLPC_TRY(mlpc_folder_list(pool, folder.text, &files, error));
    *tables = (mlpc_names){files.items, 0};
    for (size_t index = 0; index < files.count; index++) {
        mlpc_path name;
        if (mlpc_config_path_parse(mlpc_path_join(MLPC_CACHE_MARKER, files.items[index]).text,
                                   &name)) {
            tables->items[tables->count++] = mlpc_pool_format(pool, "%s", name.text);
        }
    }
    return mlpc_pool_check(pool, error);
}

static mlpc_status choose_table(mlpc_pool *pool, const char *cache, const char *wanted,
                                const char **name, mlpc_error *error) {
    mlpc_names tables;
    MLPC_TRY(mlpc_cache_list(pool, cache, &tables, error));
    for (size_t index = 0; index < tables.count; index++) {
        if (wanted == NULL ? tables.count == 1 : strcmp(wanted, tables.items[index]) == 0) {
            *name = tables.items[index];
            return MLPC_OK;
        }
    }
    MLPC_FAIL_IF(tables.count == 0, error, MLPC_ERROR_CORRUPT,
                 "%s: its configs folder describes no table; restore the cache or pack again",
                 cache);
    mlpc_error_set(error, MLPC_ERROR_USAGE, "%s: has %s%s; choose with --table from", cache,
                   wanted == NULL ? "several tables" : "no table ", wanted == NULL ? "" : wanted);
    for (size_t index = 0; index < tables.count; index++) {
        mlpc_error_append(error, "%s %s", index > 0 ? "," : "", tables.items[index]);
    }
    return MLPC_ERROR_USAGE;
}

static void get_choices(mlpc_json_reader *reader, const cJSON *root, mlpc_table_config *config) {
    if (mlpc_json_get(root, "total_budget") != NULL) {
        config->total_budget = mlpc_json_size(reader, root, "total_budget", 1, SIZE_MAX);
    }
    config->skips_prompt = !mlpc_json_bool(reader, root, "cache_prompt");
    config->gate_shift = mlpc_json_number(reader, root, "gate_shift", -100, 0);
}

mlpc_status mlpc_config_read(mlpc_pool *pool, const char *cache, const char *table,
                             mlpc_table_config *config, mlpc_error *error) {
    *config = (mlpc_table_config){0};
    MLPC_TRY(choose_table(pool, cache, table, &config->name, error));
    const mlpc_path path = mlpc_path_join(cache, mlpc_config_path(config->name).text);
    cJSON *root;
    MLPC_TRY(mlpc_format_read(pool, path.text, FORMAT, &root, error));
    mlpc_json_reader reader = {path.text, error, MLPC_OK};
    config->origin = mlpc_origin_get(&reader, root);
    config->budget = mlpc_json_size(&reader, root, "budget", 1, SIZE_MAX);
    config->enabled = mlpc_layers_get(&reader, root, "layers", config->origin.layer_count);
    const cJSON *manifests = mlpc_json_array(&reader, root, "manifests");
    const cJSON *entry;
    cJSON_ArrayForEach(entry, manifests) {
        const size_t layer =
            mlpc_json_size(&reader, entry, "layer", 0, config->origin.layer_count - 1);
        config->stored.has[layer] = true;
        config->manifests[layer] = mlpc_json_digest(&reader, entry, "sha256");
    }
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (config->enabled.has[layer] && !config->stored.has[layer]) {
            mlpc_json_reject(&reader, "layers", "a list of layers that have manifests");
        }
    }
    /* A cache is usually shared without its drafts. */
    config->has_drafts =
        mlpc_json_get(root, "drafts_sha256") != NULL &&
        mlpc_path_exists(mlpc_path_format("%s/" MLPC_DRAFTS_NAME "/%s", cache, config->name).text);
    if (config->has_drafts) {
        config->drafts = mlpc_json_digest(&reader, root, "drafts_sha256");
    }
    config->has_plan = mlpc_json_get(root, "plan_sha256") != NULL;
    if (config->has_plan) {
        config->plan = mlpc_json_digest(&reader, root, "plan_sha256");
    }
    get_choices(&reader, root, config);
    mlpc_findings_get(&reader, root, config);
    return reader.status;
}

mlpc_status mlpc_config_write(const char *cache, const mlpc_table_config *config,
                              mlpc_error *error) {
    const mlpc_path path = mlpc_path_join(cache, mlpc_config_path(config->name).text);
    MLPC_TRY(mlpc_folder_create(mlpc_path_parent(path.text).text, error));
    mlpc_pool pool = {0};
    cJSON *root = mlpc_format_new(&pool, FORMAT);
    mlpc_origin_put(root, &config->origin);
    mlpc_json_put_size(root, "budget", config->budget);
    mlpc_json_put_number(root, "total_budget",
                         config->total_budget > 0 ? (double)config->total_budget : NAN);
    mlpc_layers_put(root, "layers", &config->enabled);
    mlpc_json_put_bool(root, "cache_prompt", !config->skips_prompt);
    mlpc_json_put_number(root, "gate_shift", config->gate_shift);
    mlpc_findings_put(root, config);
    cJSON *manifests = mlpc_json_put_array(root, "manifests");
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (config->stored.has[layer]) {
            cJSON *entry = mlpc_json_put_object(manifests, NULL);
            mlpc_json_put_size(entry, "layer", layer);
            mlpc_json_put_string(entry, "sha256", config->manifests[layer].hex);
        }
    }
    mlpc_json_put_string(root, "drafts_sha256", config->has_drafts ? config->drafts.hex : NULL);
    if (config->has_plan) {
        mlpc_json_put_string(root, "plan_sha256", config->plan.hex);
    }
    const mlpc_status status = mlpc_json_write(path.text, root, error);
    mlpc_pool_clear(&pool);
    return status;
}
