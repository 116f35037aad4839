#include "pack/destination.h"

#include <stdlib.h>

#include "base/size.h"
#include "formats/card.h"

static bool lies_in(const char *path, const char *folder) {
    const size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

static bool is_superseded(const mlpc_destination *destination, const char *path) {
    const char *const *folder = destination->superseded;
    while (*folder != NULL && !lies_in(path, *folder)) {
        folder++;
    }
    return *folder != NULL;
}

/* The table's old folder and drafts go, and so does every router that no other table set uses. */
static mlpc_status list_superseded(mlpc_pool *pool, const mlpc_names *tables,
                                   mlpc_destination *destination, mlpc_error *error) {
    mlpc_layers shared = {0};
    for (size_t index = 0; index < tables->count; index++) {
        mlpc_table_config other = {0};
        if (strcmp(tables->items[index], destination->table) != 0) {
            MLPC_TRY(
                mlpc_config_read(pool, destination->cache, tables->items[index], &other, error));
        }
        for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
            mlpc_manifest manifest;
            if (other.stored.has[layer] && !shared.has[layer]) {
                MLPC_TRY(mlpc_manifest_open(destination->cache, &other, layer, &manifest, error));
                for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
                    destination->regions[part] =
                        mlpc_max(destination->regions[part], manifest.parts[part].regions);
                }
                shared.has[layer] = true;
            }
        }
    }
    size_t count = 0;
    destination->superseded[count++] = destination->table;
    destination->superseded[count++] =
        mlpc_pool_format(pool, MLPC_DRAFTS_NAME "/%s", destination->table);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (!shared.has[layer]) {
            destination->superseded[count++] = mlpc_pool_format(
                pool, "%s", mlpc_path_parent(mlpc_router_path(layer, MLPC_OTHER).text).text);
        }
    }
    return mlpc_pool_check(pool, error);
}

/* The old hashes are carried over, not taken again: a damaged file must stay detectable. */
static mlpc_status keep_checksums(mlpc_pool *pool, mlpc_destination *destination,
                                  mlpc_error *error) {
    mlpc_checksums *kept = &destination->kept;
    MLPC_TRY(mlpc_checksums_read(pool, destination->cache, kept, error));
    const size_t count = kept->count;
    kept->count = 0;
    for (size_t index = 0; index < count; index++) {
        if (!is_superseded(destination, kept->items[index].path) &&
            strcmp(kept->items[index].path, MLPC_CARD_NAME) != 0) {
            kept->items[kept->count++] = kept->items[index];
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_destination_lock(mlpc_pool *pool, const char *cache, mlpc_destination *destination,
                                  mlpc_error *error) {
    *destination = (mlpc_destination){.cache = cache};
    return mlpc_output_begin(pool, cache, MLPC_CACHE_MARKER, "a cache", &destination->output,
                             error);
}

mlpc_status mlpc_destination_choose(mlpc_pool *pool, const char *table, bool force,
                                    mlpc_destination *destination, mlpc_error *error) {
    const char *cache = destination->cache;
    destination->table = table;
    if (!destination->output->occupied) {
        return MLPC_OK;
    }
    MLPC_FAIL_IF(!mlpc_path_is_folder(mlpc_path_join(cache, MLPC_ROUTERS_NAME).text), error,
                 MLPC_ERROR_USAGE,
                 "%s: holds other files and is not a cache (it has no %s); give -o a new folder",
                 cache, MLPC_ROUTERS_NAME);
    mlpc_names tables;
    MLPC_TRY(mlpc_cache_list(pool, cache, &tables, error));
    destination->tables = tables;
    bool exists = false;
    for (size_t index = 0; index < tables.count; index++) {
        exists |= strcmp(tables.items[index], table) == 0;
    }
    MLPC_FAIL_IF(
        exists && !force, error, MLPC_ERROR_USAGE,
        "%s: already holds the table %s; give --force to replace it, or --table NAME to add "
        "another",
        cache, table);
    MLPC_FAIL_IF(!exists && mlpc_path_exists(mlpc_path_join(cache, table).text), error,
                 MLPC_ERROR_USAGE, "%s: has a %s that is no table; remove it, or give --table NAME",
                 cache, table);
    MLPC_TRY(list_superseded(pool, &tables, destination, error));
    destination->replaces = exists;
    destination->has_others = tables.count > exists;
    return destination->has_others ? keep_checksums(pool, destination, error) : MLPC_OK;
}

mlpc_status mlpc_destination_claim(mlpc_pool *pool, const char *cache, const char *table,
                                   bool force, mlpc_destination *destination, mlpc_error *error) {
    MLPC_TRY(mlpc_table_name_check(table, error));
    MLPC_TRY(mlpc_destination_lock(pool, cache, destination, error));
    return mlpc_destination_choose(pool, table, force, destination, error);
}

static bool overlap(const mlpc_layers *left, const mlpc_layers *right) {
    bool shared = false;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        shared |= left->has[layer] && right->has[layer];
    }
    return shared;
}

mlpc_status mlpc_destination_check_capture(mlpc_pool *pool, const char *cache, const char *table,
                                           const mlpc_origin *origin, const mlpc_layers *layers,
                                           mlpc_error *error) {
    mlpc_names tables = {0};
    if (mlpc_path_is_folder(mlpc_path_join(cache, MLPC_CACHE_MARKER).text)) {
        MLPC_TRY(mlpc_cache_list(pool, cache, &tables, error));
    }
    for (size_t index = 0; index < tables.count; index++) {
        if (strcmp(tables.items[index], table) == 0) {
            continue;
        }
        mlpc_table_config other;
        MLPC_TRY(mlpc_config_read(pool, cache, tables.items[index], &other, error));
        if (!overlap(&other.stored, layers)) {
            continue;
        }
        mlpc_path cause = {""};
        mlpc_path difference;
        const mlpc_digest *job = &other.origin.capture_job;
        if (!mlpc_digest_equal(&other.origin.fingerprint, &origin->fingerprint)) {
            cause = mlpc_path_format("another model");
        } else if (mlpc_arithmetic_differs(origin->arithmetic, other.origin.arithmetic, &difference)) {
            cause = mlpc_path_format("a model whose %s", difference.text);
        } else if (job->hex[0] != '\0' && !mlpc_digest_equal(job, &origin->job)) {
            cause = mlpc_path_format("other documents or flags");
        }
        MLPC_FAIL_IF(cause.text[0] != '\0', error, MLPC_ERROR_INPUT,
                     "%s: its table %s was built from %s, so this one would need other routers; "
                     "give the same, or give -o a new folder",
                     cache, other.name, cause.text);
    }
    return MLPC_OK;
}

mlpc_status mlpc_destination_check_router(const mlpc_destination *destination, size_t layer,
                                          mlpc_part part, const mlpc_digest *hash,
                                          mlpc_error *error) {
    const mlpc_path router = mlpc_router_path(layer, part);
    const mlpc_checksum *theirs = mlpc_checksums_find(&destination->kept, router.text);
    MLPC_FAIL_IF(theirs != NULL && !mlpc_digest_equal(&theirs->digest, hash), error,
                 MLPC_ERROR_INPUT,
                 "%s: its tables use other routers than this fit has (%s differs); give -o a new "
                 "folder",
                 destination->cache, router.text);
    return MLPC_OK;
}

static mlpc_status find_users_card(mlpc_pool *pool, const char *cache, bool *is_users,
                                   mlpc_error *error) {
    *is_users = false;
    if (!mlpc_path_exists(mlpc_path_join(cache, MLPC_CARD_NAME).text)) {
        return MLPC_OK;
    }
    mlpc_checksums listed;
    mlpc_status status = mlpc_checksums_read(pool, cache, &listed, error);
    status =
        status == MLPC_OK ? mlpc_checksums_check(&listed, cache, MLPC_CARD_NAME, error) : status;
    *is_users = status != MLPC_OK;
    return mlpc_is_system_failure(status) ? status : MLPC_OK;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const mlpc_card_table *)left)->name, ((const mlpc_card_table *)right)->name);
}

static mlpc_status write_card(mlpc_pool *pool, const mlpc_destination *destination,
                              mlpc_error *error) {
    const char *staging = destination->output->staging.text;
    mlpc_card_table *tables = MLPC_NEW(pool, mlpc_card_table, destination->tables.count + 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t count = 0;
    tables[count++] = (mlpc_card_table){staging, destination->table};
    for (size_t index = 0; index < destination->tables.count; index++) {
        if (strcmp(destination->tables.items[index], destination->table) != 0) {
            tables[count++] =
                (mlpc_card_table){destination->cache, destination->tables.items[index]};
        }
    }
    qsort(tables, count, sizeof *tables, by_name);
    return mlpc_card_write(staging, tables, count, error);
}

mlpc_status mlpc_destination_commit(mlpc_pool *pool, const mlpc_destination *destination,
                                    int threads, mlpc_error *error) {
    bool is_users;
    MLPC_TRY(find_users_card(pool, destination->cache, &is_users, error));
    MLPC_TRY(is_users ? MLPC_OK : write_card(pool, destination, error));
    MLPC_TRY(mlpc_checksums_write(destination->output->staging.text, &destination->kept, threads,
                                  error));
    return mlpc_output_commit(destination->output, destination->superseded, error);
}
