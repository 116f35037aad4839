#include "pipeline/coverage.h"

#include "engine/memory.h"

typedef struct counter {
    bool counts_all; /* of running text */
    double *hits;
} counter;

static bool count_hit(void *context, size_t layer, const mlpc_row *row) {
    (void)layer;
    counter *self = context;
    self->hits[row->tag] += self->counts_all || row->kind == MLPC_KIND_GENERATED;
    return false;
}

static mlpc_status count_guesses(mlpc_pool *pool, const mlpc_generation *generation,
                                 const char *cache, const mlpc_transcript *transcripts,
                                 size_t count, const counter *self, mlpc_error *error) {
    mlpc_table_config config;
    mlpc_drafts drafts = {0};
    MLPC_TRY(mlpc_config_read(pool, cache, NULL, &config, error));
    MLPC_TRY(mlpc_drafts_open(pool, cache, &config, &drafts, error));
    MLPC_TRY(mlpc_drafts_check_vocabulary(&drafts, generation->model->vocabulary, error));
    mlpc_ngram_model *ngrams =
        mlpc_ngram_model_create(pool, generation->model, (mlpc_draft_options){&drafts, true});
    MLPC_TRY(mlpc_pool_check(pool, error));
    const mlpc_request request = {.sampler = generation->sampler, .seed = generation->seed};
    for (size_t index = 0; index < count; index++) {
        const mlpc_transcript *text = &transcripts[index];
        for (size_t position = 1; position < text->read; position++) {
            if (self->counts_all || text->kinds[position] == MLPC_KIND_GENERATED) {
                const mlpc_guess guess =
                    mlpc_ngram_model_guess(ngrams, &request, text->tokens, position);
                self->hits[index] += guess.chance > 0 && guess.token == text->tokens[position];
            }
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_measure_coverage(const mlpc_workload *workload, const char *cache,
                                  bool counts_drafts, const mlpc_prompt *prompts, size_t count,
                                  const mlpc_progress *progress, double *shares,
                                  mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_generation generation = workload->generation;
    mlpc_transcript *transcripts = MLPC_NEW(&pool, mlpc_transcript, count);
    mlpc_tally *tally = MLPC_NEW(&pool, mlpc_tally, 1);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    counter self = {workload->settings.raw, memset(shares, 0, count * sizeof *shares)};
    const mlpc_auditor auditor = {count_hit, .context = &self};
    mlpc_table *table = NULL;
    mlpc_mlp_hook hook;
    MLPC_TRY(counts_drafts ? MLPC_OK : mlpc_table_open_in(&pool, cache, NULL, NULL, &table, error));
    MLPC_TRY(mlpc_attach(&pool, generation.model, (mlpc_attach_options){table, .auditor = &auditor},
                         tally, &hook, error));
    generation.hook = &hook;
    generation.progress = progress;
    generation.task = "cover";
    MLPC_TRY(mlpc_limit_states(&generation, prompts, count,
                               mlpc_table_mapped_bytes(table, generation.model) +
                                   mlpc_transcripts_bytes(prompts, count),
                               NULL, error));
    MLPC_TRY(mlpc_generate(&pool, &generation, prompts, count, transcripts, error));
    MLPC_TRY(counts_drafts
                 ? count_guesses(&pool, &generation, cache, transcripts, count, &self, error)
                 : MLPC_OK);
    for (size_t index = 0; index < count; index++) {
        size_t positions = 0;
        for (size_t position = 1; position < transcripts[index].read; position++) {
            positions +=
                self.counts_all || transcripts[index].kinds[position] == MLPC_KIND_GENERATED;
        }
        const size_t chances = positions * (counts_drafts ? 1 : generation.model->layer_count);
        shares[index] = chances > 0 ? shares[index] / (double)chances : 1;
    }
    return MLPC_OK;
}
