#include "engine/workload.h"

#include <sys/stat.h>

/* What a model must suit. Either may be NULL. */
typedef struct demands {
    const mlpc_origin *origin;
    const mlpc_workload_options *workload;
    const char *name;
} demands;

static bool can_read_twice(mlpc_names files) {
    bool can = true;
    for (size_t index = 0; index < files.count; index++) {
        struct stat facts;
        can = can && strcmp(files.items[index], "-") != 0 &&
              stat(files.items[index], &facts) == 0 &&
              (S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode));
    }
    return can;
}

/* Reading the documents tries them, the tokenizer and the chat template. A server has none yet. */
static mlpc_status check_outline(void *context, const mlpc_model *outline, mlpc_error *error) {
    const demands *wanted = context;
    if (wanted->origin != NULL) {
        MLPC_TRY(
            mlpc_origin_check_arithmetic(wanted->origin, outline->arithmetic, wanted->name, error));
    }
    if (wanted->workload == NULL || !can_read_twice(wanted->workload->source.files)) {
        return MLPC_OK;
    }
    const mlpc_prompt_settings settings = mlpc_workload_settings(wanted->workload, wanted->origin);
    mlpc_prompt_source source = wanted->workload->source;
    if (source.files.count == 0 && source.question == NULL) {
        source.question = "Hello";
    }
    mlpc_pool pool = {0};
    mlpc_prompts prompts;
    const mlpc_status status =
        mlpc_prompts_read(&pool, outline, &source, &settings, NULL, &prompts, error);
    mlpc_pool_clear(&pool);
    return status;
}

static mlpc_status load_model(mlpc_pool *pool, const mlpc_model_options *options, demands wanted,
                              const mlpc_progress *progress, mlpc_model **model,
                              mlpc_error *error) {
    const mlpc_origin *origin = wanted.origin;
    mlpc_model_options chosen = *options;
    if (origin != NULL && (chosen.name == NULL || strcmp(chosen.name, origin->model) == 0)) {
        chosen.name = origin->model;
        chosen.revision = chosen.revision != NULL ? chosen.revision : origin->revision;
    }
    wanted.name = chosen.name;
    chosen.outline_check = (mlpc_outline_check){check_outline, &wanted};
    const mlpc_status status = mlpc_model_load(pool, &chosen, progress, model, error);
    if (status == MLPC_ERROR_INPUT && origin != NULL && options->name == NULL) {
        mlpc_error_append(error, " (the cache names this model; if it has moved, give -m)");
    }
    MLPC_TRY(status);
    return origin == NULL ? MLPC_OK : mlpc_model_check(*model, origin, chosen.name, error);
}

mlpc_status mlpc_workload_load_model(mlpc_pool *pool, const mlpc_model_options *options,
                                     const mlpc_origin *origin, const mlpc_progress *progress,
                                     mlpc_model **model, mlpc_error *error) {
    return load_model(pool, options, (demands){.origin = origin}, progress, model, error);
}

mlpc_status mlpc_workload_load(mlpc_pool *pool, const mlpc_workload_options *options,
                               const mlpc_origin *origin, const mlpc_progress *progress,
                               mlpc_model **model, mlpc_error *error) {
    return load_model(pool, &options->model, (demands){.origin = origin, .workload = options},
                      progress, model, error);
}

mlpc_prompt_settings mlpc_workload_settings(const mlpc_workload_options *options,
                                            const mlpc_origin *origin) {
    const mlpc_prompt_settings usual =
        origin != NULL ? origin->settings
                       : (mlpc_prompt_settings){.max_new_tokens = MLPC_DEFAULT_NEW_TOKENS};
    mlpc_prompt_settings settings = options->settings;
    if (settings.system == NULL) {
        settings.system = usual.system;
    }
    if (settings.chat_template == NULL) {
        settings.chat_template = usual.chat_template;
    }
    if (settings.max_new_tokens == MLPC_NOT_GIVEN) {
        settings.max_new_tokens = usual.max_new_tokens;
    }
    if (settings.images.splitting == MLPC_SPLITTING_MODEL) {
        settings.images.splitting = usual.images.splitting;
    }
    if (settings.images.max_pixels == 0) {
        settings.images.max_pixels = usual.images.max_pixels;
    }
    settings.thinking = settings.thinking || usual.thinking;
    settings.raw = settings.raw || (usual.raw && !options->chat);
    return settings;
}

static double given_or(double given, double usual) {
    return isnan(given) ? usual : given;
}

static mlpc_sampling choose_sampling(mlpc_sampling given, const mlpc_origin *origin) {
    const mlpc_sampling usual =
        origin != NULL ? origin->sampling : (mlpc_sampling)MLPC_SAMPLING_DEFAULTS;
    return (mlpc_sampling){.temperature = given_or(given.temperature, usual.temperature),
                           .top_p = given_or(given.top_p, usual.top_p),
                           .top_k = given.top_k == MLPC_NOT_GIVEN ? usual.top_k : given.top_k,
                           .repetition_penalty =
                               given_or(given.repetition_penalty, usual.repetition_penalty),
                           .min_p = given_or(given.min_p, usual.min_p)};
}

mlpc_status mlpc_workload_open(mlpc_pool *pool, const mlpc_workload_options *options,
                               const mlpc_origin *origin, const mlpc_progress *progress,
                               mlpc_workload *workload, mlpc_error *error) {
    const mlpc_prompt_source *source = &options->source;
    MLPC_FAIL_IF(source->files.count + source->images.count == 0 && source->question == NULL, error,
                 MLPC_ERROR_USAGE, "no documents; give -f FILE");
    MLPC_FAIL_IF(options->chat && options->settings.raw, error, MLPC_ERROR_USAGE,
                 "--raw and --chat contradict each other; give one");
    MLPC_TRY(mlpc_prompt_source_check(source, error));
    MLPC_TRY(mlpc_workload_load(pool, options, origin, progress, &workload->model, error));
    workload->settings = mlpc_workload_settings(options, origin);
    if (workload->settings.raw && options->settings.system != NULL) {
        mlpc_progress_note(
            progress,
            "running text (--raw) has no system prompt, so --system applies only to conversations");
    }
    MLPC_TRY(mlpc_prompts_read(pool, workload->model, source, &workload->settings, progress,
                               &workload->prompts, error));
    workload->sampling = choose_sampling(options->sampling, origin);
    MLPC_TRY(mlpc_generation_create(pool, workload->model, &workload->sampling, source->seed,
                                    &workload->generation, error));
    workload->generation.batch = options->batch;
    return MLPC_OK;
}
