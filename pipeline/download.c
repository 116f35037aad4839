#include "pipeline/download.h"

#include "base/parallel.h"
#include "base/size.h"
#include "formats/corpus.h"
#include "pack/options.h"

static bool is_wanted(const mlpc_table_download *work, const mlpc_table_config *config) {
    return work->budget == 0 || work->budget == mlpc_config_budget(config);
}

static mlpc_status fetch_config(mlpc_table_download *work, const char *name,
                                mlpc_table_config *config, mlpc_error *error) {
    mlpc_mirror *mirror = &work->mirror;
    MLPC_TRY(
        mlpc_mirror_fetch(mirror, mlpc_config_path(name).text, MLPC_SIZE_UNKNOWN, NULL, error));
    return mlpc_mirror_blame(
        mirror, mlpc_config_read(work->pool, mirror->folder.text, name, config, error), error);
}

/* Of several with one budget, that which is named after it wins. */
static mlpc_status choose_table(mlpc_table_download *work, mlpc_error *error) {
    const mlpc_checksums *list = &work->mirror.checksums;
    const mlpc_path usual = mlpc_pack_table_name(&(mlpc_pack_options){.budget = work->budget});
    mlpc_error offer = {0};
    size_t matches = 0;
    for (size_t index = 0; index < list->count; index++) {
        mlpc_path name;
        mlpc_table_config config;
        if (!mlpc_config_path_parse(list->items[index].path, &name)) {
            continue;
        }
        mlpc_error_append(&offer, "%s %s", offer.message[0] != '\0' ? "," : "", name.text);
        if (work->table != NULL && strcmp(work->table, name.text) != 0) {
            continue; /* it may be of a later release */
        }
        MLPC_TRY(fetch_config(work, name.text, &config, error));
        mlpc_error_append(&offer, " (%s)", mlpc_size_format(mlpc_config_budget(&config)).text);
        if (is_wanted(work, &config)) {
            work->config = config;
            matches++;
            if (strcmp(name.text, usual.text) == 0) {
                return MLPC_OK;
            }
        }
    }
    MLPC_FAIL_IF(offer.message[0] == '\0', error, MLPC_ERROR_VERSION,
                 "%s: has no table's config, so it is in another tool's format or is no cache at "
                 "all; give a repository that `mlp-cache pack` wrote",
                 work->mirror.repository);
    MLPC_FAIL_IF(matches != 1, error, MLPC_ERROR_USAGE,
                 "%s: has %s; choose with --table or --budget from%s", work->mirror.repository,
                 matches == 0 ? "no such table" : "several tables", offer.message);
    return MLPC_OK;
}

static mlpc_status fetch_manifest(mlpc_table_download *work, size_t layer, mlpc_error *error) {
    mlpc_mirror *mirror = &work->mirror;
    mlpc_manifest *manifest = &work->manifests[layer];
    MLPC_TRY(mlpc_mirror_fetch(
        mirror, mlpc_table_layer_path(work->config.name, layer, MLPC_MANIFEST_NAME).text,
        MLPC_SIZE_UNKNOWN, NULL, error));
    MLPC_TRY(mlpc_mirror_blame(
        mirror, mlpc_manifest_open(mirror->folder.text, &work->config, layer, manifest, error),
        error));
    work->table_bytes = mlpc_size_add(work->table_bytes, mlpc_manifest_bytes(manifest));
    for (mlpc_part part = 0; part < mlpc_manifest_part_count(manifest); part++) {
        MLPC_TRY(mlpc_destination_check_router(&work->destination, layer, part,
                                               &manifest->parts[part].router_hash, error));
    }
    return MLPC_OK;
}

static mlpc_status check_disk(const mlpc_table_download *work, mlpc_error *error) {
    size_t missing = work->table_bytes;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        const mlpc_path payload =
            mlpc_table_layer_path(work->config.name, layer, MLPC_PAYLOAD_NAME);
        const mlpc_path manifest =
            mlpc_table_layer_path(work->config.name, layer, MLPC_MANIFEST_NAME);
        /* The cache's own payload is only linked, if its manifest is the same. */
        if (mlpc_path_exists(mlpc_path_join(work->mirror.folder.text, payload.text).text) ||
            (work->config.stored.has[layer] &&
             mlpc_checksums_check(&work->mirror.checksums, work->output, manifest.text, NULL) ==
                 MLPC_OK)) {
            missing -= work->manifests[layer].payload_bytes;
        }
    }
    return mlpc_allowance_check(mlpc_disk_allowance(0, work->output, 0, 0), missing,
                                work->config.name, "take a table with a smaller --budget", error);
}

/* Fetches a file, and gives it its place in the new cache. */
static mlpc_status stage(mlpc_table_download *work, mlpc_path name, size_t size,
                         mlpc_error *error) {
    MLPC_TRY(mlpc_mirror_fetch(&work->mirror, name.text, size, NULL, error));
    return mlpc_file_link(mlpc_path_join(work->mirror.folder.text, name.text).text,
                          mlpc_path_join(work->destination.output->staging.text, name.text).text,
                          error);
}

static mlpc_status stage_layer(mlpc_table_download *work, size_t layer, mlpc_error *error) {
    const char *table = work->config.name;
    const mlpc_manifest *manifest = &work->manifests[layer];
    for (mlpc_part part = 0; part < mlpc_manifest_part_count(manifest); part++) {
        MLPC_TRY(stage(work, mlpc_router_path(layer, part), MLPC_SIZE_UNKNOWN, error));
    }
    MLPC_TRY(stage(work, mlpc_table_layer_path(table, layer, MLPC_MANIFEST_NAME), MLPC_SIZE_UNKNOWN,
                   error));
    MLPC_TRY(stage(work, mlpc_table_layer_path(table, layer, MLPC_CONTROL_NAME), MLPC_SIZE_UNKNOWN,
                   error));
    MLPC_TRY(stage(work, mlpc_table_layer_path(table, layer, MLPC_PAYLOAD_NAME),
                   manifest->payload_bytes, error));
    mlpc_pool scratch = {0};
    mlpc_table_layer content;
    const mlpc_status status = mlpc_table_layer_open(&scratch, work->mirror.folder.text,
                                                     &work->config, layer, &content, error);
    mlpc_pool_clear(&scratch);
    return mlpc_mirror_blame(&work->mirror, status, error);
}

/* A repository may have left them out. */
static mlpc_status stage_drafts(mlpc_table_download *work, mlpc_error *error) {
    const mlpc_path manifest = mlpc_drafts_path(work->config.name, MLPC_MANIFEST_NAME);
    bool is_absent = false;
    MLPC_TRY(mlpc_mirror_fetch(&work->mirror, manifest.text, MLPC_SIZE_UNKNOWN, &is_absent, error));
    work->config.has_drafts = !is_absent;
    MLPC_TRY(is_absent ? MLPC_OK : stage(work, manifest, MLPC_SIZE_UNKNOWN, error));
    return is_absent ? MLPC_OK
                     : stage(work, mlpc_drafts_path(work->config.name, MLPC_NGRAMS_NAME),
                             MLPC_SIZE_UNKNOWN, error);
}

static mlpc_status stage_plan(mlpc_table_download *work, mlpc_error *error) {
    const char *table = work->config.name;
    const mlpc_plan *plan = NULL;
    MLPC_TRY(stage(work, mlpc_path_join(table, MLPC_PLAN_NAME), MLPC_SIZE_UNKNOWN, error));
    MLPC_TRY(mlpc_mirror_blame(
        &work->mirror,
        mlpc_plan_open(work->pool, work->mirror.folder.text, &work->config, &plan, error), error));
    for (size_t index = 0; plan != NULL && index < plan->matrix_count; index++) {
        for (int bits = MLPC_LEAST_BITS; bits < MLPC_LEAST_BITS + MLPC_STORED_WIDTHS; bits++) {
            const mlpc_path name = mlpc_weights_path(&plan->matrices[index], bits);
            MLPC_TRY(stage(work, mlpc_path_join(table, name.text), MLPC_SIZE_UNKNOWN, error));
        }
    }
    return MLPC_OK;
}

static mlpc_status stage_table(mlpc_table_download *work, mlpc_error *error) {
    const mlpc_table_config *config = &work->config;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        MLPC_TRY(config->stored.has[layer] ? fetch_manifest(work, layer, error) : MLPC_OK);
    }
    MLPC_TRY(check_disk(work, error));
    mlpc_progress_note(work->mirror.progress, "%s takes %s in total, for layers %s", config->name,
                       mlpc_size_format(work->table_bytes).text,
                       mlpc_layers_format(&config->stored).text);
    work->has_begun_large_files = true;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        MLPC_TRY(config->stored.has[layer] ? stage_layer(work, layer, error) : MLPC_OK);
    }
    MLPC_TRY(config->has_plan ? stage_plan(work, error) : MLPC_OK);
    MLPC_TRY(stage(work, mlpc_path_join(config->name, MLPC_CORPUS_NAME), MLPC_SIZE_UNKNOWN, error));
    MLPC_TRY(stage(work, mlpc_config_path(config->name), MLPC_SIZE_UNKNOWN, error));
    return stage_drafts(work, error);
}

static mlpc_status download(mlpc_pool *pool, mlpc_table_download *work, mlpc_error *error) {
    mlpc_destination *destination = &work->destination;
    mlpc_mirror *mirror = &work->mirror;
    MLPC_TRY(mlpc_mirror_open(pool, mirror, destination->output->target.text, error));
    MLPC_TRY(choose_table(work, error));
    const bool is_there =
        mlpc_checksums_check(&mirror->checksums, work->output,
                             mlpc_config_path(work->config.name).text, NULL) == MLPC_OK;
    MLPC_TRY(mlpc_destination_choose(
        pool, work->config.name, work->force || (work->resume && is_there), destination, error));
    MLPC_TRY(stage_table(work, error));
    return mlpc_destination_commit(pool, destination, mlpc_thread_count(work->threads), error);
}

mlpc_status mlpc_download_table(mlpc_table_download *work, mlpc_error *error) {
    mlpc_pool *pool = work->pool;
    MLPC_TRY(mlpc_destination_lock(pool, work->output, &work->destination, error));
    const mlpc_path kept = mlpc_mirror_folder(work->destination.output->target.text);
    const bool resumes = mlpc_path_exists(kept.text);
    const mlpc_status status = download(pool, work, error);
    if (status != MLPC_OK && (resumes || work->has_begun_large_files)) {
        mlpc_progress_note(work->mirror.progress,
                           "what has arrived is kept in %s; the same command goes on from there",
                           kept.text);
        return status;
    }
    mlpc_path_remove(kept.text, NULL);
    return status;
}
