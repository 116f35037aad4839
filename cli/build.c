/* build: the four stages in one go. */
#include <unistd.h>

#include "cli/commands.h"
#include "collect/collect.h"
#include "fit/fit.h"
#include "pack/destination.h"
#include "pack/pack.h"
#include "verify/verify.h"

typedef struct plan {
    mlpc_collect_options collect;
    mlpc_fit_options fit;
    mlpc_pack_options pack;
    mlpc_verify_options verify;
    const char *keep;
    mlpc_path work;
    mlpc_path capture_folder;
    mlpc_path fit_folder;
    mlpc_path table;
} plan;

typedef struct results {
    mlpc_collect_result collect;
    mlpc_fit_outline fit;
    mlpc_pack_result pack;
    mlpc_verify_result verify;
} results;

static mlpc_status parse(mlpc_command *command, plan *stages, mlpc_error *error) {
    mlpc_collect_add_flags(command, &stages->collect);
    mlpc_fit_add_flags(command, &stages->fit);
    mlpc_pack_add_flags(command, &stages->pack);
    mlpc_verify_add_flags(command, &stages->verify);
    const mlpc_flag flags[] = {MLPC_FLAG(TEXT, "--keep", "FOLDER", &stages->keep,
                                         "leave the capture and the fit in this folder")};
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_output_flags(command, &stages->pack.output, &stages->pack.force);
    MLPC_TRY(mlpc_command_parse(command, error));
    MLPC_FAIL_IF(stages->pack.output == NULL, error, MLPC_ERROR_USAGE, "no output; give -o FOLDER");
    return MLPC_OK;
}

/* Feeds each stage's output to the next. */
static void connect(plan *stages, size_t threads) {
    const char *cache = stages->pack.output;
    const mlpc_path sibling = mlpc_path_format("%s.work", mlpc_path_name(cache).text);
    stages->work = stages->keep != NULL
                       ? mlpc_path_format("%s", stages->keep)
                       : mlpc_path_join(mlpc_path_parent(cache).text, sibling.text);
    stages->capture_folder = mlpc_path_join(stages->work.text, "capture");
    stages->fit_folder = mlpc_path_join(stages->work.text, "fit");
    stages->table = mlpc_pack_table_name(&stages->pack);
    stages->collect.output = stages->fit.capture = stages->verify.replay =
        stages->capture_folder.text;
    stages->fit.output = stages->pack.fit = stages->fit_folder.text;
    stages->verify.cache = cache;
    stages->verify.table = stages->table.text;
    /* What a failed build left in CACHE.work is no finished output. */
    stages->collect.force = stages->fit.force = stages->pack.force || stages->keep == NULL;
    stages->fit.seed = stages->collect.workload.source.seed;
    stages->collect.workload.model.threads = stages->verify.workload.model.threads = threads;
    stages->fit.threads = stages->pack.threads = threads;
}

static mlpc_status check_apart(const plan *stages, mlpc_error *error) {
    const char *cache = stages->pack.output;
    MLPC_FAIL_IF(
        mlpc_path_lies_within(stages->work.text, cache), error, MLPC_ERROR_USAGE,
        "--keep %s: lies in the cache, which is made to be shared, while a capture holds the "
        "documents' text; give another folder",
        stages->work.text);
    MLPC_FAIL_IF(mlpc_path_lies_within(cache, stages->capture_folder.text) ||
                     mlpc_path_lies_within(cache, stages->fit_folder.text),
                 error, MLPC_ERROR_USAGE,
                 "%s: is where --keep puts the capture or the fit; give -o another folder", cache);
    return MLPC_OK;
}

/* The later stages' refusals should come now, and not after the collecting. */
static mlpc_status check_outputs(mlpc_pool *pool, const plan *stages, const mlpc_progress *progress,
                                 mlpc_error *error) {
    const char *cache = stages->pack.output;
    mlpc_destination destination;
    MLPC_TRY(mlpc_destination_claim(pool, cache, stages->table.text, stages->pack.force,
                                    &destination, error));
    if (destination.has_others) {
        mlpc_progress_note(
            progress,
            "%s holds other tables, and takes this one only if its routers come out the "
            "same: from the same model, documents and flags",
            cache);
    }
    mlpc_output *output;
    MLPC_TRY(mlpc_output_begin(pool, stages->fit.output, MLPC_FIT_MARKER, "a fit", &output, error));
    return mlpc_output_check_free(output, stages->fit.force, error);
}

static mlpc_status run_stages(const plan *stages, const mlpc_progress *progress, results *done,
                              mlpc_error *error) {
    MLPC_TRY(check_apart(stages, error));
    mlpc_pool pool = {0};
    const mlpc_status status = check_outputs(&pool, stages, progress, error);
    mlpc_pool_clear(&pool);
    MLPC_TRY(status);
    MLPC_TRY(mlpc_collect(&stages->collect, progress, &done->collect, error));
    MLPC_TRY(mlpc_fit_capture(&stages->fit, progress, &done->fit, error));
    MLPC_TRY(mlpc_pack(&stages->pack, progress, &done->pack, error));
    return mlpc_verify(&stages->verify, progress, &done->verify, error);
}

static mlpc_report section(const mlpc_command *command, const char *stage) {
    return (mlpc_report){mlpc_json_put_object(command->report.json, stage), command->report.text};
}

mlpc_status mlpc_build_command(mlpc_command *command, mlpc_error *error) {
    plan stages = {.collect = {.workload = MLPC_WORKLOAD_DEFAULTS},
                   .fit = MLPC_FIT_DEFAULTS,
                   .pack = MLPC_PACK_DEFAULTS,
                   .verify = MLPC_VERIFY_DEFAULTS};
    results *done = MLPC_NEW(&command->pool, results, 1);
    MLPC_TRY(parse(command, &stages, error));
    connect(&stages, command->threads);
    const mlpc_status status = run_stages(&stages, command->progress, done, error);
    if (status == MLPC_OK && done->verify.failure_count == 0 && stages.keep == NULL) {
        MLPC_TRY(mlpc_path_remove(stages.capture_folder.text, error));
        MLPC_TRY(mlpc_path_remove(stages.fit_folder.text, error));
    }
    /* This removes only an empty folder. */
    if (stages.keep == NULL && rmdir(stages.work.text) != 0 &&
        mlpc_path_exists(stages.capture_folder.text)) {
        mlpc_progress_note(command->progress, "the finished stages are left in %s",
                           stages.work.text);
    }
    MLPC_TRY(status);
    mlpc_json_put_bool(command->report.json, "ok", done->verify.failure_count == 0);
    mlpc_collect_report(&done->collect, section(command, "collect"));
    mlpc_fit_report(&done->fit, section(command, "fit"));
    mlpc_pack_report(&done->pack, false, section(command, "pack"));
    mlpc_buffer_format(command->report.text,
                       MLPC_PRIVACY_NOTICE "On the held-out rows, each layer alone:\n");
    mlpc_verify_report(&done->verify, false, command, section(command, "verify"));
    return MLPC_OK;
}
