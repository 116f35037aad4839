/* The flags that say which model reads which documents, and how. */
#include "engine/workload.h"
#include "kernels/choice.h"
#include "text/chat/template.h"

void mlpc_add_model_flags(mlpc_command *command, mlpc_model_options *options) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "-m, --model", "MODEL", &options->name,
                  "a hub name or a folder (default: the table's, or " MLPC_DEFAULT_MODEL ")"),
        MLPC_FLAG(TEXT, "--revision", "REVISION", &options->revision,
                  "the model's branch, tag or commit"),
        MLPC_FLAG(CHOICE, "--weights", MLPC_WEIGHT_TYPE_CHOICES, &options->weights,
                  "the type of the model's weights; int6 to int4 need --fastest (default: the "
                  "plan's, or bf16)"),
        MLPC_DEVICE_FLAG(&options->device),
    };
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_message_flags(mlpc_command *command, mlpc_prompt_settings *settings) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(PROSE, "--system", "TEXT", &settings->system,
                  "the system prompt, for documents that have none"),
        {"--chat-template", "NAME|FILE", MLPC_FLAG_TEXT, &settings->chat_template,
         "a built-in template or a Jinja file, in place of the model's own",
         .read = mlpc_chat_template_read_flag},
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
        MLPC_FLAG(
            TEXTS, "-f, --file", "FILE", &source->files,
            "documents: CSV, TSV, JSON Lines, JSON, Parquet or text, plain or in gzip or zstd; "
            "hf://datasets/OWNER/NAME/FILE; a folder of images; - is standard input; repeatable"),
        MLPC_FLAG(PROSE, "--question", "TEXT", &source->question,
                  "one document, or what to ask about each image of a folder"),
        MLPC_FLAG(TEXTS, "--image", "FILE", &source->images,
                  "a PNG or JPEG that the question is about; repeatable"),
        MLPC_FLAG(
            TEXT, "--column", "NAME", &source->column,
            "the column or field that holds the documents; may be nested, as request.messages"),
        MLPC_ENCODING_FLAG(&source->encoding),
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
        MLPC_RANGE_FLAG(
            NUMBER, "--temperature", "T", &sampling->temperature, 0, 100,
            "sample at this temperature (default 0: greedy; for `verify`, the table's)"),
        MLPC_RANGE_FLAG(NUMBER, "--top-p", "P", &sampling->top_p, 0, 1,
                        "sample from the likeliest tokens that hold this probability"),
        MLPC_RANGE_FLAG(WHOLE, "--top-k", "K", &sampling->top_k, 0, 0x1p32,
                        "sample from the K likeliest tokens (default 0: all)"),
        MLPC_RANGE_FLAG(NUMBER, "--min-p", "P", &sampling->min_p, 0, 1,
                        "sample from the tokens that are at least P times as likely as the first"),
        MLPC_RANGE_FLAG(NUMBER, "--repetition-penalty", "X", &sampling->repetition_penalty, 0.01,
                        100, "above 1, discourages tokens already in the text"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_answers_flag(mlpc_command *command, mlpc_prompt_source *source) {
    const mlpc_flag flags[] = {
        MLPC_FLAG(CHOICE, "--answers", "auto|keep|generate", &source->answers,
                  "read logged answers, or have the model write the last one (default: keep only "
                  "the model's own; distill keeps all)"),
    };
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_batch_flags(mlpc_command *command, mlpc_workload_options *options) {
    mlpc_add_answers_flag(command, &options->source);
    const mlpc_flag flags[] = {
        MLPC_RANGE_FLAG(WHOLE, "--batch", "N", &options->batch, 1, MLPC_BATCH_LOGITS,
                        "documents in flight (default 72); on a CPU, it changes only the speed"),
    };
    MLPC_ADD_FLAGS(command, flags);
}
