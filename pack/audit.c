#include "pack/audit.h"

#include "base/size.h"
#include "engine/memory.h"

typedef struct audit_run {
    const mlpc_audit *audit;
    size_t shared;
} audit_run;

static void pass_on(void *context, const mlpc_mlp_call *call, const float *errors) {
    const audit_run *run = context;
    run->audit->measured(run->audit->context, call, errors, run->shared);
}

static mlpc_status run_in(mlpc_pool *pool, const mlpc_audit *audit, mlpc_error *error) {
    const size_t count = audit->passages.count;
    mlpc_prompt *prompts = MLPC_NEW(pool, mlpc_prompt, count);
    mlpc_transcript *transcripts = MLPC_NEW(pool, mlpc_transcript, count);
    mlpc_tally *tally = MLPC_NEW(pool, mlpc_tally, 1);
    mlpc_generation generation;
    MLPC_TRY(mlpc_generation_create(pool, audit->model, &(mlpc_sampling)MLPC_SAMPLING_DEFAULTS, 0,
                                    &generation, error));
    for (size_t index = 0; index < count; index++) {
        const mlpc_passage *passage = &audit->passages.items[index];
        prompts[index] = mlpc_passage_prompt(passage, passage->read);
    }
    audit_run run = {.audit = audit};
    const mlpc_auditor auditor = {mlpc_audit_all.wants, &run, pass_on};
    mlpc_mlp_hook hook;
    MLPC_TRY(mlpc_attach(pool, audit->model,
                         (mlpc_attach_options){.table = audit->table, .auditor = &auditor}, tally,
                         &hook, error));
    generation.hook = &hook;
    generation.progress = audit->progress;
    generation.task = audit->task;
    const size_t held = mlpc_table_mapped_bytes(audit->table, audit->model) +
                        mlpc_transcripts_bytes(prompts, count) + audit->other_bytes;
    MLPC_TRY(mlpc_limit_states(&generation, prompts, count, held, NULL, error));
    run.shared = generation.prefix_limit =
        mlpc_min(mlpc_passages_prefix(audit->passages), mlpc_common_prefix(prompts, count));
    return mlpc_generate(pool, &generation, prompts, count, transcripts, error);
}

mlpc_status mlpc_audit_run(const mlpc_audit *audit, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = audit->passages.count > 0 ? run_in(&pool, audit, error) : MLPC_OK;
    mlpc_pool_clear(&pool);
    return status;
}

size_t mlpc_asked_positions(const mlpc_table *table, const mlpc_passage *passage, mlpc_part part,
                            size_t first) {
    size_t count = 0;
    for (size_t position = first; position < passage->read; position++) {
        const mlpc_kind kind = passage->kinds[position];
        count += mlpc_part_of(kind) == part &&
                 mlpc_modality_at(table, position, kind) != MLPC_MODALITY_NONE;
    }
    return count;
}
