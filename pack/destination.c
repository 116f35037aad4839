#include "pack/destination.h"

#include <stdlib.h>

#include "base/size.h"
#include "formats/card.h"
#include "formats/drafts.h"
#include "formats/plan.h"

enum { MAX_CARD_BYTES = 16 << 20 };

/* The table's old files and drafts go, and so does every router that no other table set uses. The
 * card comes first, since only its checksum goes. */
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
                    destination->routers[layer][part] = manifest.parts[part].router_hash;
                }
                shared.has[layer] = true;
            }
        }
    }
    const char *table = destination->table;
    const char **next = destination->superseded;
    *next++ = MLPC_CARD_NAME;
    *next++ = mlpc_pool_format(pool, "%s/" MLPC_CORPUS_NAME, table);
    *next++ = mlpc_pool_format(pool, "%s/" MLPC_PLAN_NAME, table);
    *next++ = mlpc_pool_format(pool, "%s/" MLPC_WEIGHTS_NAME "/*.int[456].safetensors", table);
    *next++ = mlpc_pool_format(pool,
                               "%s/layer_+([0-9])/@(" MLPC_PAYLOAD_NAME "|" MLPC_CONTROL_NAME
                               "|" MLPC_MANIFEST_NAME ")",
                               table);
    *next++ = mlpc_pool_format(
        pool, "%s", mlpc_drafts_path(table, "@(" MLPC_NGRAMS_NAME "|" MLPC_MANIFEST_NAME ")").text);
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (!shared.has[layer]) {
            *next++ =
                mlpc_pool_format(pool, "%s/@(other|vision).safetensors",
                                 mlpc_path_parent(mlpc_router_path(layer, MLPC_OTHER).text).text);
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
        if (!mlpc_output_supersedes(destination->superseded, kept->items[index].path)) {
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
        } else if (mlpc_arithmetic_differs(origin->arithmetic, other.origin.arithmetic,
                                           &difference)) {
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
    const mlpc_digest *theirs = &destination->routers[layer][part];
    MLPC_FAIL_IF(theirs->hex[0] != '\0' && !mlpc_digest_equal(theirs, hash), error,
                 MLPC_ERROR_INPUT,
                 "%s: its tables use other routers than this fit has (%s differs); give -o a new "
                 "folder",
                 destination->cache, router.text);
    return MLPC_OK;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const mlpc_card_table *)left)->name, ((const mlpc_card_table *)right)->name);
}

/* Of the sets that the cache has or, with `is_new`, that it will have. */
static mlpc_status describe(mlpc_pool *pool, const mlpc_destination *destination, bool is_new,
                            const mlpc_card **card, mlpc_error *error) {
    mlpc_card_table *tables = MLPC_NEW(pool, mlpc_card_table, destination->tables.count + 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t count = 0;
    if (is_new) {
        tables[count++] = (mlpc_card_table){destination->output->staging.text, destination->table};
    }
    for (size_t index = 0; index < destination->tables.count; index++) {
        if (!is_new || strcmp(destination->tables.items[index], destination->table) != 0) {
            tables[count++] =
                (mlpc_card_table){destination->cache, destination->tables.items[index]};
        }
    }
    qsort(tables, count, sizeof *tables, by_name);
    return count > 0 ? mlpc_card_describe(pool, tables, count, card, error) : MLPC_OK;
}

static const char *rendered(mlpc_pool *pool, const mlpc_card *card) {
    mlpc_buffer text = {0};
    mlpc_card_render(card, &text);
    return mlpc_buffer_finish(&text, pool);
}

typedef struct card_text {
    const char *text; /* NULL if the old file stays as it is */
    bool is_ours;     /* all of it */
} card_text;

static mlpc_status compose_card(mlpc_pool *pool, const mlpc_destination *destination,
                                card_text *result, mlpc_error *error) {
    const mlpc_card *card = NULL;
    MLPC_TRY(describe(pool, destination, true, &card, error));
    *result = (card_text){rendered(pool, card), true};
    MLPC_TRY(mlpc_pool_check(pool, error));
    const mlpc_path path = mlpc_path_join(destination->cache, MLPC_CARD_NAME);
    if (mlpc_file_size(path.text) == 0 || mlpc_path_is_folder(path.text)) {
        return MLPC_OK;
    }
    char *edited;
    size_t size;
    MLPC_TRY(mlpc_file_read(pool, path.text, MAX_CARD_BYTES, &edited, &size, error));
    /* The set that is being replaced may be damaged. */
    const mlpc_card *old = NULL;
    mlpc_error failure;
    const mlpc_status status = describe(pool, destination, false, &old, &failure);
    MLPC_FAIL_IF(mlpc_is_system_failure(status), error, status, "%s", failure.message);
    const char *unedited = old != NULL ? rendered(pool, old) : "";
    mlpc_buffer text = {0};
    mlpc_card_renew(card, old, edited, &text);
    const char *renewed = mlpc_buffer_finish(&text, pool);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const bool is_text = strlen(edited) == size;
    if (!is_text || (strcmp(edited, unedited) != 0 && strcmp(renewed, result->text) != 0)) {
        *result = (card_text){is_text && strcmp(renewed, edited) != 0 ? renewed : NULL, false};
    }
    return MLPC_OK;
}

static mlpc_status write_card(const char *staging, const char *text, mlpc_error *error) {
    return text != NULL ? mlpc_file_write(mlpc_path_join(staging, MLPC_CARD_NAME).text, text,
                                          strlen(text), error)
                        : MLPC_OK;
}

/* A card that its user edits gets no checksum. */
mlpc_status mlpc_destination_commit(mlpc_pool *pool, const mlpc_destination *destination,
                                    int threads, mlpc_error *error) {
    const char *staging = destination->output->staging.text;
    card_text card;
    MLPC_TRY(compose_card(pool, destination, &card, error));
    MLPC_TRY(write_card(staging, card.is_ours ? card.text : NULL, error));
    MLPC_TRY(mlpc_checksums_write(staging, &destination->kept, threads, error));
    MLPC_TRY(write_card(staging, card.is_ours ? NULL : card.text, error));
    MLPC_TRY(mlpc_checksums_inherit(destination->output, destination->superseded, error));
    return mlpc_output_commit(destination->output, destination->superseded + 1, error);
}
