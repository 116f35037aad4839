#include "model/workload.h"

#include "kernels/choice.h"

void mlpc_add_model_flags(mlpc_command *command, mlpc_model_options *options) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "-m, --model", "MODEL", &options->name,
                  "a hub name or a folder (default: the table's, or " MLPC_DEFAULT_MODEL ")"),
        MLPC_FLAG(TEXT, "--revision", "REVISION", &options->revision,
                  "the model's branch, tag or commit"),
        MLPC_FLAG(CHOICE, "--weights", "bf16|int8", &options->weights,
                  "what the engine keeps the model's weights in (default bf16)"),
        MLPC_DEVICE_FLAG(&options->device),
    };
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_message_flags(mlpc_command *command, mlpc_prompt_settings *settings) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(PROSE, "--system", "TEXT", &settings->system,
                  "the system prompt, for documents that have none"),
        MLPC_FLAG(TEXT, "--chat-template", "NAME", &settings->chat_template,
                  "use this template in place of the one that is recognised"),
        MLPC_FLAG(SWITCH, "--thinking", NULL, &settings->thinking,
                  "let a model that can think do so before it answers"),
        MLPC_FLAG(
            CHOICE, "--image-splitting", "auto|on|off", &settings->images.splitting,
            "whether SmolVLM also sees an image in tiles (default: the table's, or the model's)"),
        MLPC_RANGE_FLAG(
            WHOLE, "--max-image-pixels", "N", &settings->images.max_pixels, 1, MLPC_MAX_PIXELS,
            "the area to which Qwen3.5 shrinks an image (default: the table's, or the model's)"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_workload_flags(mlpc_command *command, mlpc_workload_options *options) {
    mlpc_prompt_source *source = &options->source;
    mlpc_prompt_settings *settings = &options->settings;
    mlpc_add_model_flags(command, &options->model);
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXTS, "-f, --file", "FILE", &source->files,
                  "documents: CSV, TSV, JSON Lines, JSON, text, or a folder of images; - is "
                  "standard input; repeatable"),
        MLPC_FLAG(PROSE, "--question", "TEXT", &source->question,
                  "one document, or what to ask about each image of a folder"),
        MLPC_FLAG(TEXTS, "--image", "FILE", &source->images,
                  "a PNG or JPEG that the question is about; repeatable"),
        MLPC_FLAG(TEXT, "--column", "NAME", &source->column,
                  "the column or field that holds the documents"),
        MLPC_RANGE_FLAG(WHOLE, "--limit", "N", &source->limit, 1, 0x1p32,
                        "use N documents, drawn at random"),
        MLPC_RANGE_FLAG(WHOLE, "--max-new-tokens", "N", &settings->max_new_tokens, 0,
                        MLPC_MAX_TOKENS, "the longest answer (default 128)"),
        MLPC_RANGE_FLAG(WHOLE, "--max-tokens", "N", &source->max_tokens, 1, MLPC_MAX_TOKENS,
                        "drop longer documents (default: the model's context)"),
        MLPC_FLAG(SWITCH, "--raw", NULL, &settings->raw,
                  "read documents as running text, not as a user's messages"),
        MLPC_FLAG(SWITCH, "--chat", NULL, &options->chat,
                  "read them as messages, though the table was built with --raw"),
    };
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_message_flags(command, settings);
    mlpc_add_seed_flag(command, &source->seed);
}

void mlpc_add_sampling_flags(mlpc_command *command, mlpc_sampling *sampling) {
    const mlpc_flag flags[] = {
        MLPC_RANGE_FLAG(NUMBER, "--temperature", "T", &sampling->temperature, 0, 100,
                        "sample at this temperature (default 0: greedy)"),
        MLPC_RANGE_FLAG(NUMBER, "--top-p", "P", &sampling->top_p, 0, 1,
                        "sample from the likeliest tokens that hold this probability"),
        MLPC_RANGE_FLAG(WHOLE, "--top-k", "K", &sampling->top_k, 0, 0x1p32,
                        "sample from the K likeliest tokens (default 0: all)"),
        MLPC_RANGE_FLAG(NUMBER, "--repetition-penalty", "X", &sampling->repetition_penalty, 0.01,
                        100, "above 1, discourages tokens already in the text"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_batch_flags(mlpc_command *command, mlpc_workload_options *options) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(CHOICE, "--answers", "keep|generate", &options->source.answers,
                  "read logged answers (default), or have the model write the last one"),
        MLPC_RANGE_FLAG(WHOLE, "--batch", "N", &options->batch, 1, MLPC_BATCH_LOGITS,
                        "documents in flight (default 72); changes speed, never the result"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

mlpc_status mlpc_workload_load_model(mlpc_pool *pool, const mlpc_model_options *options,
                                     const mlpc_origin *origin, const mlpc_progress *progress,
                                     mlpc_model **model, mlpc_error *error) {
    mlpc_model_options chosen = *options;
    if (origin != NULL && (chosen.name == NULL || strcmp(chosen.name, origin->model) == 0)) {
        chosen.name = origin->model;
        chosen.revision = chosen.revision != NULL ? chosen.revision : origin->revision;
    }
    const mlpc_status status = mlpc_model_load(pool, &chosen, progress, model, error);
    if (status == MLPC_ERROR_INPUT && origin != NULL && options->name == NULL) {
        mlpc_error_append(error, " (the cache names this model; if it has moved, give -m)");
    }
    MLPC_TRY(status);
    const mlpc_origin actual = mlpc_model_origin(*model);
    return origin == NULL ? MLPC_OK : mlpc_origin_check_model(origin, &actual, chosen.name, error);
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

mlpc_status mlpc_workload_open(mlpc_pool *pool, const mlpc_workload_options *options,
                               const mlpc_origin *origin, const mlpc_progress *progress,
                               mlpc_workload *workload, mlpc_error *error) {
    const mlpc_prompt_source *source = &options->source;
    MLPC_FAIL_IF(source->files.count + source->images.count == 0 && source->question == NULL, error,
                 MLPC_ERROR_USAGE, "no documents; give -f FILE");
    MLPC_FAIL_IF(options->chat && options->settings.raw, error, MLPC_ERROR_USAGE,
                 "--raw and --chat contradict each other; give one");
    MLPC_TRY(mlpc_prompt_source_check(source, error));
    MLPC_TRY(
        mlpc_workload_load_model(pool, &options->model, origin, progress, &workload->model, error));
    workload->settings = mlpc_workload_settings(options, origin);
    if (workload->settings.raw && options->settings.system != NULL) {
        mlpc_progress_note(
            progress,
            "running text (--raw) has no system prompt, so --system applies only to conversations");
    }
    MLPC_TRY(mlpc_prompts_read(pool, workload->model, source, &workload->settings, progress,
                               &workload->prompts, error));
    MLPC_TRY(mlpc_generation_create(pool, workload->model, &options->sampling, source->seed,
                                    &workload->generation, error));
    workload->generation.batch = options->batch;
    return MLPC_OK;
}
