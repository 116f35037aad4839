#include "pipeline/grow.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/size.h"
#include "pipeline/coverage.h"
#include "pipeline/reload.h"
#include "verify/steps.h"

enum { YARDSTICK_DOCUMENTS = 100, RECENT_SHARE = 4, LEAST_NEW_DOCUMENTS = 20 };

/* Of the table's documents, as a log's torn or rotated lines may take. */
static const double TOLERATED_LOSS = 0.05;

/* Each is a list of mlpc_prompt, in the files' order. */
typedef struct sorted_prompts {
    mlpc_buffer held_out; /* some of the table's own, that nothing was fitted on */
    mlpc_buffer fresh;
} sorted_prompts;

static mlpc_prompt *prompts_in(const mlpc_buffer *list) {
    return (mlpc_prompt *)list->data;
}

static size_t count_of(const mlpc_buffer *list) {
    return list->size / sizeof(mlpc_prompt);
}

static void release_lists(void *lists) {
    sorted_prompts *self = lists;
    mlpc_buffer_free(&self->held_out);
    mlpc_buffer_free(&self->fresh);
}

typedef struct growth {
    mlpc_pool *pool;
    mlpc_grow_options *options;
    mlpc_grow_result *result;
    mlpc_path cache;
    mlpc_workload_options reading; /* of all the documents */
    mlpc_key_set chosen;
    mlpc_key_set recent;
} growth;

static void add_key(mlpc_key_set *set, uint64_t key) {
    set->keys[set->count++] = key;
}

/* Sorts it, and leaves each key once. */
static void close_set(mlpc_key_set *set) {
    qsort(set->keys, set->count, sizeof *set->keys, mlpc_compare_keys);
    size_t count = 0;
    for (size_t index = 0; index < set->count; index++) {
        if (count == 0 || set->keys[index] != set->keys[count - 1]) {
            set->keys[count++] = set->keys[index];
        }
    }
    set->count = count;
}

static double mean(const double *values, size_t count) {
    double sum = 0;
    for (size_t index = 0; index < count; index++) {
        sum += values[index];
    }
    return sum / (double)count;
}

static mlpc_status sort_prompts(mlpc_pool *pool, growth *self, const mlpc_prompts *all,
                                sorted_prompts *lists, mlpc_error *error) {
    const char *table = self->options->build.pack.table;
    mlpc_key_set built;
    mlpc_key_set fitted;
    MLPC_TRY(mlpc_built_keys(pool, self->cache.text, table, MLPC_SPLIT_COUNT, &built, error));
    MLPC_TRY(mlpc_built_keys(pool, self->cache.text, table, MLPC_SPLIT_CERTIFY, &fitted, error));
    for (const mlpc_prompt *prompt = all->items; prompt < all->items + all->count; prompt++) {
        const bool is_known = mlpc_key_set_has(&built, prompt->key);
        if (is_known) {
            add_key(&self->chosen, prompt->key);
        } else {
            mlpc_buffer_append(&lists->fresh, prompt, sizeof *prompt);
        }
        if (is_known && !mlpc_key_set_has(&fitted, prompt->key) &&
            count_of(&lists->held_out) < YARDSTICK_DOCUMENTS) {
            mlpc_buffer_append(&lists->held_out, prompt, sizeof *prompt);
        }
    }
    close_set(&built);
    close_set(&self->chosen);
    self->result->kept = self->chosen.count;
    MLPC_FAIL_IF(
        !self->options->forgets &&
            (double)self->chosen.count < (1 - TOLERATED_LOSS) * (double)built.count,
        error, MLPC_ERROR_INPUT,
        "%s: was built from %zu documents, and -f has %zu of them; give those files too, or "
        "--forget to lose what it knows of the others",
        self->options->cache, built.count, self->chosen.count);
    pool->failed |= lists->held_out.failed || lists->fresh.failed;
    return mlpc_pool_check(pool, error);
}

/* A new document is added if the table covers it less than it does its own held-out ones. */
static mlpc_status choose(growth *self, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    const mlpc_progress *progress = self->options->build.progress;
    mlpc_grow_result *result = self->result;
    mlpc_run_plan *plan = MLPC_NEW(&pool, mlpc_run_plan, 1);
    sorted_prompts *lists =
        mlpc_pool_adopt(&pool, MLPC_NEW(&pool, sorted_prompts, 1), release_lists);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    MLPC_TRY(mlpc_run_plan_open(&pool, &(mlpc_run_options){.cache = self->cache.text},
                                &self->reading.model, plan, error));
    result->counts_drafts = !plan->uses_predictors;
    mlpc_workload workload;
    MLPC_TRY(mlpc_workload_open(&pool, &self->reading, plan->origin, progress, &workload, error));
    const size_t count = workload.prompts.count;
    self->chosen.keys = MLPC_NEW(self->pool, uint64_t, count);
    self->recent.keys = MLPC_NEW(self->pool, uint64_t, count);
    double *shares = MLPC_NEW(self->pool, double, count);
    MLPC_TRY(mlpc_pool_check(self->pool, error));
    MLPC_TRY(sort_prompts(&pool, self, &workload.prompts, lists, error));
    const size_t fresh_count = count_of(&lists->fresh);
    if (fresh_count < LEAST_NEW_DOCUMENTS) {
        return MLPC_OK;
    }
    const size_t earlier =
        fresh_count - mlpc_min(self->options->recent, fresh_count / RECENT_SHARE);
    for (size_t index = earlier; index < fresh_count; index++) {
        add_key(&self->recent, prompts_in(&lists->fresh)[index].key);
    }
    close_set(&self->recent);
    const size_t own = count_of(&lists->held_out);
    MLPC_TRY(mlpc_measure_coverage(&workload, self->cache.text, result->counts_drafts,
                                   prompts_in(&lists->held_out), own, progress, shares, error));
    const double usual = own > 0 ? mean(shares, own) : INFINITY;
    const size_t looked_at = mlpc_min(earlier, self->options->build.collect.workload.source.limit);
    const mlpc_prompt *candidates = prompts_in(&lists->fresh) + earlier - looked_at;
    MLPC_TRY(mlpc_measure_coverage(&workload, self->cache.text, result->counts_drafts, candidates,
                                   looked_at, progress, shares, error));
    for (size_t index = 0; index < looked_at; index++) {
        if ((shares[index] < usual || usual == 0) &&
            !mlpc_key_set_has(&self->recent, candidates[index].key)) {
            add_key(&self->chosen, candidates[index].key);
        }
    }
    close_set(&self->chosen);
    result->added = self->chosen.count - result->kept;
    result->recent = self->recent.count;
    return MLPC_OK;
}

static bool note_table(void *context, const mlpc_build *build) {
    mlpc_error *failure = context;
    if (build->verified.failure_count > 0) {
        mlpc_error_set(failure, MLPC_ERROR_INPUT, "%s", build->verified.failures[0].message);
    } else if (build->packed.shortfall.text[0] != '\0') {
        mlpc_error_set(failure, MLPC_ERROR_INPUT, "%s", build->packed.shortfall.text);
    }
    return true;
}

static mlpc_status build_spare(growth *self, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_build *build = &self->options->build;
    mlpc_pack_options table = build->pack;
    table.output = self->result->spare.text;
    table.rerun = (mlpc_rerun){.force = true};
    build->tables = &table;
    build->table_count = 1;
    build->collect.workload.source.limit = 0;
    build->collect.workload.source.only = &self->chosen;
    mlpc_error failure = {0};
    const mlpc_status status = mlpc_build_run(&pool, build, note_table, &failure, error);
    build->tables = NULL;
    MLPC_TRY(status);
    MLPC_FAIL_IF(failure.status != MLPC_OK, error, failure.status, "%s", failure.message);
    return MLPC_OK;
}

static mlpc_status cover_recent(const growth *self, const mlpc_workload_options *recent,
                                const char *cache, double *coverage, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_workload workload;
    MLPC_TRY(mlpc_workload_open(&pool, recent, NULL, NULL, &workload, error));
    const mlpc_prompts *prompts = &workload.prompts;
    double *shares = MLPC_NEW(&pool, double, prompts->count);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    MLPC_TRY(mlpc_measure_coverage(&workload, cache, self->result->counts_drafts, prompts->items,
                                   prompts->count, self->options->build.progress, shares, error));
    *coverage = mean(shares, prompts->count);
    return MLPC_OK;
}

static mlpc_status try_table(const growth *self, const char *cache, mlpc_grow_trial *trial,
                             mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_verify_result *verified = MLPC_NEW(&pool, mlpc_verify_result, 1);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    mlpc_verify_options options = MLPC_VERIFY_DEFAULTS;
    options.run.cache = cache;
    options.workload = self->reading;
    options.workload.source.only = &self->recent;
    MLPC_TRY(cover_recent(self, &options.workload, cache, &trial->coverage, error));
    options.workload.model.weights = MLPC_WEIGHTS_NOT_GIVEN;
    MLPC_TRY(mlpc_verify(&options, self->options->build.progress, verified, error));
    MLPC_FAIL_IF(verified->failure_count > 0, error, MLPC_ERROR_CORRUPT, "%s",
                 verified->failures[0].message);
    trial->kl = verified->comparison.kl;
    trial->kl_standard_error = verified->comparison.kl_standard_error;
    return MLPC_OK;
}

/* The search aims just under the limit, so chance alone must not fail a table. */
static mlpc_grow_outcome judge(const mlpc_grow_result *result, double max_kl) {
    const double least_kl = result->after.kl - 2 * fmax(result->after.kl_standard_error, 0);
    return !(least_kl <= fmax(max_kl, result->before.kl))     ? MLPC_GROW_PAST_KL
           : result->after.coverage > result->before.coverage ? MLPC_GROW_REPLACED
                                                              : MLPC_GROW_NO_BETTER;
}

/* In one step, so that a server which starts meanwhile finds one table or the other. */
static mlpc_status exchange(const growth *self, mlpc_error *error) {
    const char *spare = self->result->spare.text;
    if (renameat2(AT_FDCWD, self->cache.text, AT_FDCWD, spare, RENAME_EXCHANGE) == 0) {
        return MLPC_OK;
    }
    const mlpc_status status =
        mlpc_fail_errno(error, self->cache.text, "exchange it with its spare");
    mlpc_error_append(error, "; move %s into its place yourself", spare);
    return status;
}

static mlpc_status replace(const growth *self, mlpc_error *error) {
    const mlpc_grow_options *options = self->options;
    MLPC_TRY(exchange(self, error));
    bool has_changed = true;
    const mlpc_status status =
        options->server != NULL
            ? mlpc_request_reload(options->server, options->api_key, &has_changed, error)
            : MLPC_OK;
    if (status == MLPC_ERROR_INPUT) {
        MLPC_TRY(exchange(self, error));
    } else if (status != MLPC_OK) {
        mlpc_error_append(error, " (%s has the new table)", options->cache);
    }
    MLPC_TRY(status);
    MLPC_FAIL_IF(!has_changed, error, MLPC_ERROR_USAGE,
                 "--server: it does not serve %s, which now has the new table; check its --cache",
                 options->cache);
    return MLPC_OK;
}

mlpc_status mlpc_grow(mlpc_pool *pool, mlpc_grow_options *options, mlpc_grow_result *result,
                      mlpc_error *error) {
    const mlpc_build *build = &options->build;
    const mlpc_path whole = mlpc_path_resolve(options->cache);
    growth self = {
        pool, options, result,
        mlpc_path_join(mlpc_path_parent(whole.text).text, mlpc_path_name(whole.text).text),
        .reading = build->collect.workload};
    self.reading.source.limit = 0;
    self.reading.model.threads = build->threads;
    self.reading.model.memory = build->limits.memory;
    *result = (mlpc_grow_result){.spare = mlpc_path_format("%s.spare", self.cache.text)};
    /* A wrong address or key should not wait for the build. */
    MLPC_TRY(options->server != NULL
                 ? mlpc_request_reload(options->server, options->api_key, &(bool){false}, error)
                 : MLPC_OK);
    MLPC_TRY(choose(&self, error));
    if (result->added == 0) {
        return MLPC_OK;
    }
    mlpc_progress_note(build->progress,
                       "building from %zu of its own documents and %zu that it missed",
                       result->kept, result->added);
    MLPC_TRY(try_table(&self, self.cache.text, &result->before, error));
    MLPC_TRY(build_spare(&self, error));
    MLPC_TRY(try_table(&self, result->spare.text, &result->after, error));
    result->outcome = judge(result, options->max_kl);
    return result->outcome == MLPC_GROW_REPLACED ? replace(&self, error) : MLPC_OK;
}
