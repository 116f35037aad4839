/* Feeds each document to the model, --chunk tokens at a time, and writes the logits of all its
 * tokens to standard output as float32. */
#include "base/size.h"
#include "engine/workload.h"

static mlpc_status dump(mlpc_pool *pool, const mlpc_workload *workload, const mlpc_prompt *prompt,
                        size_t chunk, mlpc_error *error) {
    const mlpc_model *model = workload->model;
    mlpc_sequence sequence;
    MLPC_TRY(mlpc_sequence_create(pool, model, prompt->length, NULL, &sequence, error));
    mlpc_images images = prompt->images;
    MLPC_TRY(mlpc_images_embed(pool, model, prompt->kinds, 0, prompt->length, &images, error));
    for (size_t done = 0; done < prompt->length; done += chunk) {
        const size_t count = mlpc_min(chunk, prompt->length - done);
        const mlpc_segment segment = {.sequence = &sequence,
                                      .tokens = prompt->tokens + done,
                                      .kinds = prompt->kinds + done,
                                      .images = images,
                                      .count = count,
                                      .logit_count = count};
        float *logits;
        MLPC_TRY(mlpc_forward(workload->generation.session, &segment, 1, NULL, &logits, error));
        mlpc_command_print_now((const char *)logits, count * model->vocabulary * sizeof *logits);
    }
    return MLPC_OK;
}

static mlpc_status body(mlpc_command *command, mlpc_error *error) {
    mlpc_workload_options options = MLPC_WORKLOAD_DEFAULTS;
    size_t chunk = MLPC_BATCH_LOGITS;
    const mlpc_flag flags[] = {MLPC_RANGE_FLAG(WHOLE, "--chunk", "N", &chunk, 1, MLPC_BATCH_LOGITS,
                                               "tokens in one forward pass (default: the most)")};
    MLPC_ADD_FLAGS(command, flags);
    mlpc_add_workload_flags(command, &options);
    MLPC_TRY(mlpc_command_parse(command, error));
    options.model.threads = command->threads;
    mlpc_workload workload;
    MLPC_TRY(mlpc_workload_open(&command->pool, &options, NULL, NULL, &workload, error));
    for (size_t index = 0; index < workload.prompts.count; index++) {
        mlpc_pool pool = {0};
        const mlpc_status status =
            dump(&pool, &workload, &workload.prompts.items[index], chunk, error);
        mlpc_pool_clear(&pool);
        MLPC_TRY(status);
    }
    return MLPC_OK;
}

int main(int argc, char **argv) {
    return mlpc_command_main("dump_logits -m MODEL -f FILE [flags]", argv + (argc > 0), body);
}
