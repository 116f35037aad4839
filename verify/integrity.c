#include <pthread.h>

#include "base/parallel.h"
#include "formats/card.h"
#include "formats/checksums.h"
#include "formats/drafts.h"
#include "verify/steps.h"

typedef struct inspection {
    const char *cache;
    mlpc_checksums checksums;
    mlpc_error *findings; /* one for each listed file */
    const mlpc_progress *progress;
    size_t hashed;
    mlpc_verify_result *result;
} inspection;

void mlpc_verify_add_failure(mlpc_verify_result *result, const mlpc_error *failure) {
    if (result->failure_count < MLPC_MAX_FAILURES) {
        result->failures[result->failure_count] = *failure;
    }
    result->failure_count++;
}

/* Damage fails the check; only a failure of the system stops it. */
static mlpc_status record(const inspection *work, mlpc_status status, const mlpc_error *finding,
                          mlpc_error *error) {
    MLPC_FAIL_IF(mlpc_is_system_failure(status), error, status, "%s", finding->message);
    if (status != MLPC_OK) {
        mlpc_verify_add_failure(work->result, finding);
    }
    return MLPC_OK;
}

static mlpc_status hash_file(void *context, size_t index, mlpc_pool *scratch, mlpc_error *error) {
    (void)scratch;
    (void)error;
    inspection *work = context;
    /* Each line stands alone, as it does for sha256sum, even if another names the same file. */
    const mlpc_checksums line = {&work->checksums.items[index], 1};
    mlpc_checksums_check(&line, work->cache, line.items->path, &work->findings[index]);
    if (work->findings[index].status != MLPC_OK && strcmp(line.items->path, MLPC_CARD_NAME) == 0) {
        mlpc_error_append(&work->findings[index],
                          ". If you changed it on purpose, delete its line");
    }
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    mlpc_progress_update(work->progress, "hash", "files", ++work->hashed, work->checksums.count);
    pthread_mutex_unlock(&lock);
    return MLPC_OK;
}

/* Listed files have been hashed already. */
static mlpc_status require_listed(const inspection *work, mlpc_path path, mlpc_error *finding) {
    return mlpc_checksums_find(&work->checksums, path.text) != NULL
               ? MLPC_OK
               : mlpc_checksums_check(&work->checksums, work->cache, path.text, finding);
}

static mlpc_status check_predictors(const mlpc_table_part *content, mlpc_error *finding) {
    for (size_t region = 0; region < content->router.region_count; region++) {
        if (content->predictors[region].rank > 0) {
            MLPC_TRY(mlpc_table_part_check(content, region, finding));
        }
    }
    return MLPC_OK;
}

static mlpc_status check_layer(mlpc_pool *pool, const inspection *work,
                               const mlpc_table_config *config, size_t layer, mlpc_error *finding) {
    mlpc_table_layer content;
    MLPC_TRY(mlpc_table_layer_open(pool, work->cache, config, layer, &content, finding));
    const mlpc_path payload = mlpc_table_layer_path(config->name, layer, MLPC_PAYLOAD_NAME);
    MLPC_TRY(require_listed(work, payload, finding));
    MLPC_TRY(require_listed(work, mlpc_table_layer_path(config->name, layer, MLPC_CONTROL_NAME),
                            finding));
    MLPC_TRY(require_listed(work, mlpc_table_layer_path(config->name, layer, MLPC_MANIFEST_NAME),
                            finding));

    const mlpc_checksum *listed = mlpc_checksums_find(&work->checksums, payload.text);
    MLPC_FAIL_IF(!mlpc_digest_equal(&listed->digest, &content.manifest.payload_hash), finding,
                 MLPC_ERROR_CHECKSUM,
                 "%s: its manifest and " MLPC_CHECKSUMS_NAME
                 " give it different hashes; restore the cache or pack again",
                 content.parts->payload_path);
    for (mlpc_part part = 0; part < mlpc_manifest_part_count(&content.manifest); part++) {
        MLPC_TRY(require_listed(work, mlpc_router_path(layer, part), finding));
        MLPC_TRY(check_predictors(&content.parts[part], finding));
    }
    return MLPC_OK;
}

static mlpc_status check_drafts(mlpc_pool *pool, const inspection *work,
                                const mlpc_table_config *config, mlpc_error *finding) {
    mlpc_drafts drafts;
    MLPC_TRY(mlpc_drafts_open(pool, work->cache, config, &drafts, finding));
    MLPC_TRY(require_listed(work, mlpc_drafts_path(config->name, MLPC_MANIFEST_NAME), finding));
    return require_listed(work, mlpc_drafts_path(config->name, MLPC_NGRAMS_NAME), finding);
}

static mlpc_status check_plan(mlpc_pool *pool, const inspection *work,
                              const mlpc_table_config *config, mlpc_error *finding) {
    const mlpc_plan *plan;
    MLPC_TRY(mlpc_plan_open(pool, work->cache, config, &plan, finding));
    for (size_t index = 0; index < plan->matrix_count * MLPC_STORED_WIDTHS; index++) {
        const mlpc_plan_matrix *matrix = &plan->matrices[index / MLPC_STORED_WIDTHS];
        const size_t width = index % MLPC_STORED_WIDTHS;
        const mlpc_path path = mlpc_path_join(
            config->name, mlpc_weights_path(matrix, MLPC_LEAST_BITS + (int)width).text);
        MLPC_TRY(require_listed(work, path, finding));
        MLPC_FAIL_IF(!mlpc_digest_equal(&mlpc_checksums_find(&work->checksums, path.text)->digest,
                                        &matrix->hashes[width]),
                     finding, MLPC_ERROR_CHECKSUM,
                     "%s/%s: its plan and " MLPC_CHECKSUMS_NAME
                     " give it different hashes; restore the cache or pack again",
                     work->cache, path.text);
    }
    return require_listed(work, mlpc_path_join(config->name, MLPC_PLAN_NAME), finding);
}

static mlpc_status check_table(mlpc_pool *pool, const inspection *work, const char *name,
                               mlpc_error *finding) {
    mlpc_table_config config;
    mlpc_corpus corpus;
    MLPC_TRY(mlpc_config_read(pool, work->cache, name, &config, finding));
    MLPC_TRY(require_listed(work, mlpc_config_path(config.name), finding));
    MLPC_TRY(
        mlpc_corpus_open(pool, mlpc_path_join(work->cache, config.name).text, &corpus, finding));
    MLPC_TRY(require_listed(work, mlpc_path_join(config.name, MLPC_CORPUS_NAME), finding));
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        mlpc_pool scratch = {0};
        const mlpc_status status = config.stored.has[layer]
                                       ? check_layer(&scratch, work, &config, layer, finding)
                                       : MLPC_OK;
        mlpc_pool_clear(&scratch);
        MLPC_TRY(status);
    }
    MLPC_TRY(config.has_plan ? check_plan(pool, work, &config, finding) : MLPC_OK);
    return config.has_drafts ? check_drafts(pool, work, &config, finding) : MLPC_OK;
}

/* The command that `pack` prints uploads the whole list, and no drafts. */
static void pass_over_absent_drafts(inspection *work) {
    mlpc_checksums *list = &work->checksums;
    const size_t count = list->count;
    list->count = 0;
    for (size_t index = 0; index < count; index++) {
        const char *path = list->items[index].path;
        if (strncmp(path, MLPC_DRAFTS_NAME "/", sizeof MLPC_DRAFTS_NAME) != 0 ||
            mlpc_path_exists(mlpc_path_parent(mlpc_path_join(work->cache, path).text).text)) {
            list->items[list->count++] = list->items[index];
        }
    }
    if (list->count < count) {
        mlpc_progress_note(work->progress, "%s: its drafts were left out", work->cache);
    }
}

mlpc_status mlpc_check_cache(mlpc_pool *pool, const char *cache, int threads,
                             const mlpc_progress *progress, mlpc_verify_result *result,
                             mlpc_error *error) {
    mlpc_names tables;
    MLPC_TRY(mlpc_cache_list(pool, cache, &tables, error));
    inspection work = {.cache = cache, .progress = progress, .result = result};
    mlpc_error finding;
    const mlpc_status listed = mlpc_checksums_read(pool, cache, &work.checksums, &finding);
    if (listed != MLPC_OK) {
        return record(&work, listed, &finding, error);
    }
    pass_over_absent_drafts(&work);
    work.findings = MLPC_NEW(pool, mlpc_error, work.checksums.count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_parallel(threads, work.checksums.count, hash_file, &work, error));
    result->files = work.checksums.count;
    for (size_t index = 0; index < work.checksums.count; index++) {
        MLPC_TRY(record(&work, work.findings[index].status, &work.findings[index], error));
    }
    if (tables.count == 0) {
        return record(&work, check_table(pool, &work, NULL, &finding), &finding, error);
    }
    for (size_t index = 0; index < tables.count; index++) {
        MLPC_TRY(record(&work, check_table(pool, &work, tables.items[index], &finding), &finding,
                        error));
    }
    return MLPC_OK;
}
