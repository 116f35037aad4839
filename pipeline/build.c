#include "pipeline/build.h"

#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "base/size.h"

static mlpc_path work_folder(const mlpc_build *build) {
    if (build->keep != NULL) {
        return mlpc_path_format("%s", build->keep);
    }
    const char *cache = build->pack.output;
    const mlpc_path whole = mlpc_path_resolve(cache);
    if (build->limits.scratch_dir != NULL) {
        /* Builds that share a scratch folder may have outputs of one name. */
        return mlpc_path_format("%s/%s-%08x.work", build->limits.scratch_dir,
                                mlpc_path_name(whole.text).text,
                                (unsigned)mlpc_key_of_bytes(whole.text, strlen(whole.text)));
    }
    const mlpc_path last = mlpc_path_name(cache);
    cache = strcmp(last.text, ".") == 0 || strcmp(last.text, "..") == 0 ? whole.text : cache;
    return mlpc_path_join(mlpc_path_parent(cache).text,
                          mlpc_path_format("%s.work", mlpc_path_name(cache).text).text);
}

/* Feeds each stage's output to the next. */
static void join_stages(mlpc_build *build) {
    const size_t threads = build->threads;
    build->pack = build->tables[build->current];
    memset(&build->verified, 0, sizeof build->verified);
    build->work = work_folder(build);
    build->capture_folder = mlpc_path_join(build->work.text, "capture");
    build->fit_folder = mlpc_path_join(build->work.text, "fit");
    build->table = mlpc_pack_table_name(&build->pack);
    build->collect.output = build->capture_folder.text;
    build->fit.captures = build->verify.replay = (mlpc_names){&build->collect.output, 1};
    build->fit.output = build->fit_folder.text;
    build->pack.fits = (mlpc_names){&build->fit.output, 1};
    build->verify.run.cache = build->pack.output;
    build->verify.run.table = build->table.text;
    const mlpc_rerun rerun = build->pack.rerun;
    build->collect.rerun = build->fit.rerun =
        build->keep != NULL
            ? rerun
            : (mlpc_rerun){.force = rerun.force && !rerun.resume, .is_scratch = true};
    build->fit.seed = build->collect.workload.source.seed;
    build->collect.workload.model.threads = build->verify.workload.model.threads = threads;
    build->fit.threads = build->pack.threads = threads;
    build->collect.workload.model.memory = build->limits.memory;
    build->fit.device = build->collect.workload.model.device;
    build->collect.scratch = build->limits.scratch;
    build->fit.device_memory = build->limits.memory;
    build->pack.model = build->collect.workload.model;
    build->pack.model.name = build->pack.model.revision = NULL; /* the capture names it */
    /* The later stages' memory is checked before collecting, and not again after it. */
    build->fit.limits.memory = build->pack.memory = build->verify.workload.model.memory = SIZE_MAX;
}

static mlpc_status check_apart(const mlpc_build *build, mlpc_error *error) {
    const char *cache = build->pack.output;
    const char *flag = build->keep != NULL ? "--keep" : "--scratch-dir";
    MLPC_FAIL_IF(mlpc_path_lies_within(build->work.text, cache), error, MLPC_ERROR_USAGE,
                 "%s %s: lies in the cache, which is made to be shared, while a capture holds the "
                 "documents' text; give another folder",
                 flag, build->work.text);
    MLPC_FAIL_IF(mlpc_path_lies_within(cache, build->capture_folder.text) ||
                     mlpc_path_lies_within(cache, build->fit_folder.text),
                 error, MLPC_ERROR_USAGE,
                 "%s: is where %s puts the capture or the fit; give -o another folder", cache,
                 flag);
    return MLPC_OK;
}

static mlpc_status remove_stages(const mlpc_build *build, mlpc_error *error) {
    MLPC_TRY(mlpc_output_remove(build->capture_folder.text, error));
    return mlpc_output_remove(build->fit_folder.text, error);
}

static mlpc_status measure(mlpc_pool *pool, mlpc_build *build, mlpc_build_size *size,
                           mlpc_error *error) {
    for (const mlpc_pack_options *pack = build->tables; pack < build->tables + build->table_count;
         pack++) {
        const size_t share = pack->total_budget / mlpc_layers_count(&build->collector.layers);
        build->fit.budget =
            mlpc_max(build->fit.budget, share > 0 ? mlpc_min(share, pack->budget) : pack->budget);
    }
    MLPC_TRY(mlpc_build_measure(pool, build, size, error));
    build->fit.threads = (size_t)size->fitter.threads;
    if (size->in_groups) {
        mlpc_progress_note(
            build->progress,
            "%s of disk may not hold every layer at once, so they are built in groups%s",
            mlpc_size_format(size->forecast.disk).text,
            build->table_count > 1 ? ", anew for each table" : "");
    }
    return MLPC_OK;
}

/* Reads the documents, which tells whether the table can join those in the cache. */
static mlpc_status open_collector(mlpc_pool *pool, mlpc_build *build, mlpc_error *error) {
    mlpc_collector *collector = &build->collector;
    MLPC_TRY(mlpc_collector_open(pool, &build->collect, build->progress, collector, error));
    return mlpc_destination_check_capture(pool, build->pack.output, build->table.text,
                                          &collector->origin, &collector->layers, error);
}

static mlpc_status open_journal(mlpc_pool *claim, const mlpc_build *build, mlpc_packing *packing,
                                mlpc_error *error) {
    mlpc_digest job = build->collector.origin.job;
    MLPC_TRY(mlpc_fit_job(&build->fit, &job, error));
    return mlpc_packing_open_journal(claim, packing, &job, &build->collector.layers, error);
}

/* A finished table's stages may be gone. Their claims then only clear away what a kill left. */
static mlpc_status pass_over(mlpc_build *build, mlpc_output *capture, mlpc_output *fit,
                             mlpc_error *error) {
    if (build->current + 1 == build->table_count && build->keep == NULL) {
        mlpc_output_drop_unfinished(capture);
        mlpc_output_drop_unfinished(fit);
    }
    mlpc_progress_note(build->progress, "its capture is gone, so only its files are checked");
    return mlpc_verify_files(&build->verify, build->progress, &build->verified, error);
}

/* Every output is claimed first, so that its refusal does not come after the collecting. Unless it
 * `has_stages` at the end, the table is made and verified. */
static mlpc_status collect(mlpc_pool *pool, mlpc_pool *table_claim, mlpc_pool *claims,
                           mlpc_build *build, mlpc_packing *packing, bool *has_stages,
                           mlpc_error *error) {
    memcpy(build->fit.near_regions, packing->destination.regions, sizeof build->fit.near_regions);
    mlpc_output *fit;
    mlpc_output *capture;
    MLPC_TRY(mlpc_fit_claim(claims, &build->fit, &fit, error));
    MLPC_TRY(mlpc_collect_claim(claims, &build->collect, &capture, error));
    MLPC_TRY(open_collector(pool, build, error));
    MLPC_TRY(open_journal(table_claim, build, packing, error));
    if (packing->journal == NULL && !(capture->occupied && fit->occupied)) {
        return pass_over(build, capture, fit, error);
    }
    mlpc_build_size size;
    MLPC_TRY(measure(pool, build, &size, error));
    build->has_collected = true;
    if (size.in_groups && packing->journal != NULL) {
        MLPC_TRY(remove_stages(build, error));
        return mlpc_build_in_groups(claims, build, &size, packing, capture, fit, error);
    }
    *has_stages = true;
    mlpc_journal *journal;
    MLPC_TRY(
        mlpc_collector_open_journal(claims, &build->collector, capture, false, &journal, error));
    if (journal == NULL) {
        return MLPC_OK;
    }
    MLPC_TRY(build->keep == NULL ? remove_stages(build, error) : MLPC_OK);
    return mlpc_collector_write(claims, &build->collector, capture, journal, error);
}

/* The table is claimed throughout, with a journal that tells a later run what this one was. */
static mlpc_status run_stages(mlpc_pool *pool, mlpc_pool *claim, mlpc_build *build,
                              mlpc_packing *packing, mlpc_error *error) {
    MLPC_TRY(
        mlpc_packing_begin(claim, &build->pack, build->progress, &build->packed, packing, error));
    if (build->has_stages) {
        MLPC_TRY(open_journal(claim, build, packing, error));
    } else {
        mlpc_pool claims = {0};
        const mlpc_status status =
            collect(pool, claim, &claims, build, packing, &build->has_stages, error);
        mlpc_pool_clear(&claims);
        if (status != MLPC_OK || !build->has_stages) {
            return status;
        }
        MLPC_TRY(mlpc_fit_capture(&build->fit, build->progress, &build->fitted, error));
    }
    MLPC_TRY(packing->journal != NULL ? mlpc_packing_run(packing, error) : MLPC_OK);
    return mlpc_verify(&build->verify, build->progress, &build->verified, error);
}

static mlpc_status make_table(mlpc_pool *pool, mlpc_build *build, mlpc_error *error) {
    mlpc_pool claim = {0};
    mlpc_packing packing = {0};
    const mlpc_status status = run_stages(pool, &claim, build, &packing, error);
    if (mlpc_is_system_failure(status) && packing.journal != NULL &&
        mlpc_build_stored_bytes(build) > 0) {
        mlpc_journal_keep(packing.journal, true);
    }
    mlpc_pool_clear(&claim);
    return status;
}

static mlpc_status check_later_tables(const mlpc_build *build, mlpc_error *error) {
    for (const mlpc_pack_options *pack = build->tables + 1;
         pack < build->tables + build->table_count; pack++) {
        mlpc_pool claim = {0};
        mlpc_destination destination;
        const mlpc_status status =
            mlpc_destination_claim(&claim, pack->output, mlpc_pack_table_name(pack).text,
                                   mlpc_rerun_allows_finished(pack->rerun), &destination, error);
        mlpc_pool_clear(&claim);
        MLPC_TRY(status);
    }
    return MLPC_OK;
}

mlpc_status mlpc_build_forecast(mlpc_pool *pool, mlpc_build *build, mlpc_build_size *size,
                                mlpc_error *error) {
    join_stages(build);
    MLPC_TRY(check_apart(build, error));
    MLPC_TRY(open_collector(pool, build, error));
    MLPC_TRY(measure(pool, build, size, error));
    return mlpc_build_time(build, size, error);
}

static mlpc_status build_tables(mlpc_pool *pool, mlpc_build *build, mlpc_table_listener on_table,
                                void *context, mlpc_error *error) {
    MLPC_TRY(check_later_tables(build, error));
    bool has_passed = true;
    for (; build->current < build->table_count; build->current++) {
        join_stages(build);
        MLPC_TRY(make_table(pool, build, error));
        has_passed &= on_table(context, build);
    }
    return !has_passed || build->keep != NULL ? MLPC_OK : remove_stages(build, error);
}

mlpc_status mlpc_build_run(mlpc_pool *pool, mlpc_build *build, mlpc_table_listener on_table,
                           void *context, mlpc_error *error) {
    join_stages(build);
    MLPC_TRY(check_apart(build, error));
    const mlpc_status status = build_tables(pool, build, on_table, context, error);
    /* This removes only an empty folder. */
    if (build->keep == NULL && rmdir(build->work.text) != 0 &&
        mlpc_path_exists(build->capture_folder.text)) {
        mlpc_progress_note(build->progress, "the finished stages are left in %s, for --resume",
                           build->work.text);
    }
    return status;
}
