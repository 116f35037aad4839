/* The original and the cached model, side by side on the same tokens, with all layers on together.
 */
#include "engine/memory.h"
#include "runtime/watch.h"
#include "verify/steps.h"

mlpc_status mlpc_compare(mlpc_pool *pool, const mlpc_table *table, const mlpc_workload *workload,
                         mlpc_generation variant, const mlpc_key_set *seen,
                         const mlpc_progress *progress, mlpc_verify_result *result,
                         mlpc_error *error) {
    const mlpc_prompts *all = &workload->prompts;
    const mlpc_model *model = workload->model;
    mlpc_mlp_hook hook;
    mlpc_prompt *prompts = MLPC_NEW(pool, mlpc_prompt, all->count);
    MLPC_TRY(mlpc_attach(pool, variant.model,
                         (mlpc_attach_options){.table = table, .auditor = &mlpc_audit_all},
                         &result->tally, &hook, error));
    result->certified = table != NULL && mlpc_certificate_applies(table, variant.model, progress);
    size_t count = 0;
    size_t kept = mlpc_table_mapped_bytes(table, model);
    for (size_t index = 0; index < all->count; index++) {
        if (!mlpc_key_set_has(seen, all->items[index].key)) {
            prompts[count++] = all->items[index];
            kept += mlpc_images_bytes(all->items[index].images, model->width);
        }
    }
    if (count == 0) {
        mlpc_progress_note(progress,
                           "nothing measured: the build has seen all %zu documents; give -f "
                           "new ones",
                           all->count);
    }
    result->seen_in_build = all->count - count;
    result->sampling = workload->sampling;
    result->dropped = all->dropped;
    mlpc_generation generation = workload->generation;
    generation.progress = progress;
    generation.task = "answer";
    MLPC_TRY(mlpc_limit_states(&generation, prompts, count,
                               kept + mlpc_transcripts_bytes(prompts, count), NULL, error));
    mlpc_passages passages;
    mlpc_evaluator *evaluator;
    MLPC_TRY(mlpc_passages_write(pool, &generation, prompts, count, &passages, error));
    MLPC_TRY(
        mlpc_evaluator_create(pool, model, passages, workload->settings.raw, &evaluator, error));
    variant.hook = &hook;
    variant.progress = progress;
    variant.task = "compare";
    return mlpc_evaluator_compare(evaluator, &variant, count, &result->comparison, error);
}
