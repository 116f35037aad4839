#include "pack/timing.h"

#include <math.h>

#include "engine/speculative/ngram_proposer.h"
#include "runtime/attach.h"

typedef struct stopwatch {
    mlpc_generation generation;
    mlpc_mlp_hook hook;
    mlpc_proposer proposer;
    mlpc_tally tally;
    mlpc_draft_tally draft_tally;
    double latest; /* when the answer's latest token came; NaN before its first */
    double seconds;
    size_t tokens;
} stopwatch;

static void on_token(void *context, int32_t token) {
    (void)token;
    stopwatch *self = context;
    const double now = mlpc_seconds();
    if (!isnan(self->latest)) {
        self->seconds += now - self->latest;
        self->tokens++;
    }
    self->latest = now;
}

static mlpc_status prepare(mlpc_pool *pool, const mlpc_contender *contender, stopwatch *self,
                           mlpc_error *error) {
    mlpc_generation *generation = &self->generation;
    MLPC_TRY(mlpc_generation_create(pool, contender->model, &(mlpc_sampling)MLPC_SAMPLING_DEFAULTS,
                                    0, generation, error));
    generation->hook = &self->hook;
    if (contender->drafts != NULL) {
        generation->proposer = &self->proposer;
        MLPC_TRY(mlpc_ngram_proposer_create(pool, contender->model,
                                            (mlpc_draft_options){contender->drafts, false},
                                            &self->draft_tally, &self->proposer, error));
    }
    MLPC_TRY(contender->table != NULL ? mlpc_table_warm(contender->table, error) : MLPC_OK);
    return mlpc_attach(pool, contender->model,
                       (mlpc_attach_options){contender->table, NULL, MLPC_LOOKUPS_ALWAYS},
                       &self->tally, &self->hook, error);
}

/* Running text has no answer, so its end stands for one. */
static mlpc_status answer(stopwatch *self, const mlpc_passage *passage, mlpc_error *error) {
    size_t start = passage->prompt_length;
    while (start > 1 && passage->length - start < MLPC_TIMED_TOKENS &&
           passage->prompt_length == passage->length && passage->tokens[start - 1] >= 0) {
        start--;
    }
    mlpc_request request = {.prompt = mlpc_passage_prompt(passage, start),
                            .sampler = self->generation.sampler,
                            .forced = passage->tokens,
                            .ignores_stop_tokens = true,
                            .context = self,
                            .on_token = on_token};
    request.prompt.max_new_tokens = mlpc_min(passage->length - start, MLPC_TIMED_TOKENS);
    self->latest = NAN;
    return mlpc_run_requests(&self->generation, &request, 1, error);
}

mlpc_status mlpc_time_decoding(mlpc_contender *contenders, size_t count, mlpc_passages passages,
                               const mlpc_progress *progress, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    stopwatch *watches = MLPC_NEW(&pool, stopwatch, count);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    for (size_t index = 0; index < count; index++) {
        MLPC_TRY(prepare(&pool, &contenders[index], &watches[index], error));
    }
    for (size_t passage = 0; passage < passages.count; passage++) {
        for (size_t index = 0; index < count; index++) {
            MLPC_TRY(passage < contenders[index].passages
                         ? answer(&watches[index], &passages.items[passage], error)
                         : MLPC_OK);
        }
        mlpc_progress_update(progress, "timing", "documents", passage + 1, passages.count);
    }
    for (size_t index = 0; index < count; index++) {
        const stopwatch *watch = &watches[index];
        contenders[index].speed = watch->seconds > 0 ? (double)watch->tokens / watch->seconds : NAN;
    }
    return MLPC_OK;
}
