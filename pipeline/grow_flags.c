/* grow's options: what a set records of its build serves as a preset. */
#include "base/size.h"
#include "formats/json.h"
#include "pipeline/grow.h"

enum { DEFAULT_RECENT = 200, DEFAULT_NEW_DOCUMENTS = 3000 };

static void put_origin(cJSON *preset, const mlpc_origin *origin, bool names_model) {
    static const char *const splittings[] = {"auto", "on", "off"};
    const mlpc_prompt_settings *settings = &origin->settings;
    mlpc_json_put_string(preset, "model", origin->model);
    mlpc_json_put_string(preset, "revision", names_model ? NULL : origin->revision);
    mlpc_json_put_string(preset, "system", settings->system);
    mlpc_json_put_string(preset, "chat_template", settings->chat_template);
    mlpc_json_put_size(preset, "max_new_tokens", settings->max_new_tokens);
    mlpc_json_put_bool(preset, "raw", settings->raw);
    mlpc_json_put_bool(preset, "thinking", settings->thinking);
    mlpc_json_put_string(preset, "image_splitting", splittings[settings->images.splitting]);
    if (settings->images.max_pixels > 0) {
        mlpc_json_put_size(preset, "max_image_pixels", settings->images.max_pixels);
    }
    mlpc_json_put_number(preset, "temperature", origin->sampling.temperature);
    mlpc_json_put_number(preset, "top_p", origin->sampling.top_p);
    mlpc_json_put_size(preset, "top_k", origin->sampling.top_k);
    mlpc_json_put_number(preset, "min_p", origin->sampling.min_p);
    mlpc_json_put_number(preset, "repetition_penalty", origin->sampling.repetition_penalty);
}

/* A KL that is given would make the old τ a cap, and one budget would limit the other. */
static void put_choices(cJSON *preset, const mlpc_pack_result *old,
                        const mlpc_pack_options *given) {
    const mlpc_table_config *config = &old->config;
    const mlpc_manifest *first = NULL;
    bool has_partial_hits = false;
    for (size_t layer = MLPC_MAX_LAYERS; layer-- > 0;) {
        first = old->layers.has[layer] ? &old->manifests[layer] : first;
        has_partial_hits |= old->manifests[layer].parts[MLPC_OTHER].partial_price > 0;
    }
    mlpc_json_put_string(preset, "table", old->table.text);
    mlpc_json_put_string(preset, "layers", mlpc_layers_format(&old->layers).text);
    mlpc_json_put_bool(preset, "fastest", config->has_plan);
    mlpc_json_put_bool(preset, "no_drafts", !config->has_drafts);
    mlpc_json_put_size(preset, "draft_documents",
                       mlpc_max(old->drafts.least_documents, MLPC_DRAFT_DOCUMENTS));
    mlpc_json_put_string(preset, "partial", has_partial_hits && !given->fastest ? "on" : "off");
    mlpc_json_put_number(preset, "violation_target", first != NULL ? first->violation_target : NAN);
    if (given->budget == 0 && given->total_budget == 0) {
        mlpc_json_put_string(preset, "budget", mlpc_path_format("%zuB", config->budget).text);
        mlpc_json_put_string(
            preset, "total_budget",
            config->total_budget > 0 ? mlpc_path_format("%zuB", config->total_budget).text : NULL);
    }
    if (config->search.max_kl > 0) {
        mlpc_json_put_number(preset, "max_kl",
                             config->has_plan ? old->plan.max_kl : config->search.max_kl);
        mlpc_json_put_number(preset, "max_foreign_kl",
                             config->has_plan ? old->plan.max_foreign_kl : NAN);
    } else if (isnan(given->tau) && isnan(given->max_kl) && first != NULL) {
        mlpc_json_put_number(preset, "tau", first->parts[MLPC_OTHER].tau);
    }
}

static mlpc_status follow_cache(mlpc_command *command, mlpc_flag_range flags,
                                mlpc_grow_options *options, mlpc_error *error) {
    mlpc_pool *pool = &command->pool;
    mlpc_build *build = &options->build;
    mlpc_names tables;
    MLPC_TRY(mlpc_cache_list(pool, options->cache, &tables, error));
    MLPC_FAIL_IF(
        tables.count > 1, error, MLPC_ERROR_USAGE,
        "%s: has several tables, and a grown one cannot share their routers; build the one "
        "that you serve into a cache of its own",
        options->cache);
    mlpc_pack_result *old = MLPC_NEW(pool, mlpc_pack_result, 1);
    cJSON *preset = mlpc_json_new(pool);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_TRY(mlpc_pack_result_read(pool, options->cache, build->pack.table, old, error));
    put_origin(preset, &old->config.origin, build->collect.workload.model.name != NULL);
    put_choices(preset, old, &build->pack);
    MLPC_TRY(mlpc_preset_apply(command, options->cache, preset, flags, error));
    options->max_kl = isnan(build->pack.max_kl) ? MLPC_DEFAULT_KL : build->pack.max_kl;
    return mlpc_pack_settle(&build->pack, error);
}

mlpc_status mlpc_grow_parse(mlpc_command *command, mlpc_grow_options *options, mlpc_error *error) {
    mlpc_build *build = &options->build;
    options->recent = DEFAULT_RECENT;
    mlpc_build_add_stage_flags(command, build);
    const mlpc_flag_range stage_flags = {0, mlpc_command_flag_count(command)};
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "--cache", "CACHE", &options->cache,
                  "the one to grow; its settings become the defaults"),
        MLPC_RANGE_FLAG(
            WHOLE, "--recent", "N", &options->recent, 1, 0x1p32,
            "compare the tables on the last N new documents (default 200, and at most a quarter)"),
        MLPC_FLAG(SWITCH, "--forget", NULL, &options->forgets,
                  "go on though -f lacks documents that the table was built from"),
        MLPC_FLAG(TEXT, "--server", "URL", &options->server,
                  "have this `serve` take the result; its key is $MLP_CACHE_API_KEY"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_limit_flags(command);
    MLPC_TRY(mlpc_command_parse(command, error));
    mlpc_prompt_source *source = &build->collect.workload.source;
    MLPC_FAIL_IF(options->cache == NULL || source->files.count == 0, error, MLPC_ERROR_USAGE,
                 "give --cache CACHE, and with -f the documents that it was built from and then "
                 "the new ones");
    for (size_t index = 0; index < source->files.count; index++) {
        MLPC_FAIL_IF(strcmp(source->files.items[index], "-") == 0, error, MLPC_ERROR_USAGE,
                     "-f -: the documents are read several times; save them to a file");
    }
    source->limit = source->limit > 0 ? source->limit : DEFAULT_NEW_DOCUMENTS;
    build->limits = command->limits;
    build->threads = command->threads;
    build->progress = command->progress;
    return follow_cache(command, stage_flags, options, error);
}
