#include "collect/collect.h"

#include "base/output.h"
#include "collect/recorder.h"

static mlpc_status list_documents(mlpc_pool *pool, const mlpc_plan *plan,
                                  const mlpc_transcript *transcripts, mlpc_corpus *corpus,
                                  mlpc_error *error) {
    uint64_t *keys = MLPC_NEW(pool, uint64_t, plan->count);
    uint32_t *lengths = MLPC_NEW(pool, uint32_t, plan->count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_buffer tokens = {0};
    mlpc_buffer kinds = {0};
    for (size_t document = 0; document < plan->count; document++) {
        const mlpc_transcript *transcript = &transcripts[document];
        keys[document] = plan->prompts[document].key;
        lengths[document] = (uint32_t)transcript->length;
        mlpc_buffer_append(&tokens, transcript->tokens, transcript->length * sizeof(int32_t));
        mlpc_buffer_append(&kinds, transcript->kinds, transcript->length);
    }
    *corpus = (mlpc_corpus){.count = plan->count,
                            .keys = keys,
                            .splits = plan->splits,
                            .copies = plan->copies,
                            .lengths = lengths,
                            .token_count = kinds.size};
    corpus->tokens = mlpc_buffer_finish(&tokens, pool);
    corpus->kinds = mlpc_buffer_finish(&kinds, pool);
    return mlpc_pool_check(pool, error);
}

/* Runs the documents, writing the layers' files and filling in the capture's rows and corpus. */
static mlpc_status record(mlpc_pool *pool, const mlpc_workload *workload,
                          const mlpc_progress *progress, mlpc_capture *capture, mlpc_error *error) {
    mlpc_plan plan;
    MLPC_TRY(
        mlpc_plan_create(pool, workload->prompts.items, workload->prompts.count, &plan, error));
    mlpc_transcript *transcripts = MLPC_NEW(pool, mlpc_transcript, plan.count);
    mlpc_recorder *recorder;
    mlpc_mlp_hook hook;
    MLPC_TRY(mlpc_recorder_create(pool, capture, &plan, &recorder, &hook, error));
    mlpc_generation generation = workload->generation;
    generation.hook = &hook;
    generation.progress = progress;
    generation.task = "collect";
    MLPC_TRY(mlpc_generate(pool, &generation, plan.prompts, plan.count, transcripts, error));
    MLPC_TRY(mlpc_recorder_finish(recorder, pool, &capture->rows, error));
    MLPC_TRY(list_documents(pool, &plan, transcripts, &capture->corpus, error));
    return mlpc_hash_bytes(capture->corpus.tokens, capture->corpus.token_count * sizeof(int32_t),
                           &capture->origin.data_hash, error);
}

static void summarise(const mlpc_prompts *prompts, const mlpc_capture *capture,
                      mlpc_collect_result *result) {
    const mlpc_corpus *corpus = &capture->corpus;
    *result = (mlpc_collect_result){.used = prompts->count,
                                    .distinct = corpus->count,
                                    .dropped = prompts->dropped,
                                    .drop_count = prompts->drop_count,
                                    .rows = capture->rows.count,
                                    .layer_count = mlpc_layers_count(&capture->layers)};
    memcpy(result->drops, prompts->drops, sizeof result->drops);
    for (size_t document = 0; document < corpus->count; document++) {
        result->tokens += (size_t)corpus->copies[document] * corpus->lengths[document];
    }
}

static mlpc_status collect(mlpc_pool *pool, const mlpc_collect_options *options,
                           const mlpc_progress *progress, mlpc_collect_result *result,
                           mlpc_error *error) {
    mlpc_output *output;
    MLPC_TRY(
        mlpc_output_begin(pool, options->output, MLPC_CAPTURE_MARKER, "a capture", &output, error));
    MLPC_TRY(mlpc_output_check_free(output, options->force, error));
    mlpc_workload workload;
    MLPC_TRY(mlpc_workload_open(pool, &options->workload, NULL, progress, &workload, error));
    mlpc_capture capture = {.folder = output->staging.text,
                            .origin = mlpc_model_origin(workload.model)};
    capture.origin.settings = workload.settings;
    const mlpc_layers all = mlpc_layers_first(workload.model->layer_count);
    MLPC_TRY(mlpc_layers_select(options->layers, &all, "the model", &capture.layers, error));
    MLPC_FAIL_IF(mlpc_layers_count(&capture.layers) == 0, error, MLPC_ERROR_USAGE,
                 "--layers none leaves nothing to collect; name some layers");
    MLPC_TRY(record(pool, &workload, progress, &capture, error));
    MLPC_TRY(mlpc_capture_write_index(&capture, error));
    summarise(&workload.prompts, &capture, result);
    return mlpc_output_commit(output, mlpc_capture_files, error);
}

mlpc_status mlpc_collect(const mlpc_collect_options *options, const mlpc_progress *progress,
                         mlpc_collect_result *result, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = collect(&pool, options, progress, result, error);
    mlpc_pool_clear(&pool);
    return status;
}
