#include "engine/speculative/model_proposer.h"

/* The drafter's logits are off by about this much. After a closer choice, its next tokens are so
 * often wasted that the model had better check first. */
static const double LEAST_LEAD = 0.1;

typedef struct state {
    mlpc_generation drafter;
    mlpc_proposer for_drafter; /* n-grams, each with the costs of its own model's rows */
    mlpc_proposer for_batches;
    mlpc_draft_tally inner_tally;
    mlpc_draft_tally *tally;
    bool was_alone; /* in the latest step */
} state;

/* Has the drafter write after the transcript's end, and returns how many tokens it wrote. */
static mlpc_status write_draft(state *self, const mlpc_slot *slot, size_t limit, size_t *count) {
    MLPC_SCOPED_POOL pool = {0};
    const mlpc_request *request = &slot->request;
    mlpc_slot fork = {.request = {.prompt = request->prompt,
                                  .state_owner = &pool,
                                  .sampler = request->sampler,
                                  .constraint = request->constraint,
                                  .seed = request->seed,
                                  .ignores_stop_tokens = request->ignores_stop_tokens,
                                  .least_lead = LEAST_LEAD},
                      .transcript = slot->transcript,
                      .is_active = true};
    fork.transcript.capacity = slot->transcript.length + limit;
    MLPC_TRY(mlpc_sequence_fork(&pool, self->drafter.model, &slot->sequence, &fork.sequence, NULL));
    mlpc_engine engine = mlpc_engine_of(&self->drafter);
    engine.slots[engine.slot_count++] = &fork;
    MLPC_TRY(mlpc_engine_run(&engine, NULL));
    *count = fork.transcript.length - slot->transcript.length;
    /* The row before a stop token gives it, and nothing follows it. */
    *count -= *count > 0 && !request->ignores_stop_tokens &&
              mlpc_model_stops_at(self->drafter.model,
                                  fork.transcript.tokens[fork.transcript.length - 1]);
    return MLPC_OK;
}

static void propose(void *context, mlpc_slot *slot, size_t limit) {
    state *self = context;
    mlpc_draft *draft = &slot->draft;
    self->was_alone = draft->is_alone;
    if (!draft->is_alone) {
        self->for_batches.propose(self->for_batches.context, slot, limit);
    } else if (limit > 0 && write_draft(self, slot, limit, &draft->count) == MLPC_OK) {
        /* A drafter that fails only costs time. */
        memset(draft->sources, MLPC_SOURCE_MODEL, draft->count);
    }
}

static void learn(void *context, const mlpc_slot *slot) {
    state *self = context;
    if (slot->draft.is_alone) {
        mlpc_draft_tally_add(self->tally, &slot->draft);
    } else {
        self->for_batches.learn(self->for_batches.context, slot);
    }
}

static void learn_cost(void *context, mlpc_step_cost cost) {
    state *self = context;
    if (!self->was_alone) {
        self->for_batches.learn_cost(self->for_batches.context, cost);
    }
}

mlpc_status mlpc_model_proposer_create(mlpc_pool *pool, const mlpc_generation *drafter,
                                       mlpc_draft_options options, mlpc_draft_tally *tally,
                                       mlpc_proposer *proposer, mlpc_error *error) {
    state *self = MLPC_NEW(pool, state, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *self = (state){.drafter = *drafter, .tally = tally};
    self->drafter.proposer = &self->for_drafter;
    *proposer = (mlpc_proposer){propose, learn, learn_cost, self};
    MLPC_TRY(mlpc_ngram_proposer_create(pool, drafter->model, options, &self->inner_tally,
                                        &self->for_drafter, error));
    return mlpc_ngram_proposer_create(pool, drafter->model, options, tally, &self->for_batches,
                                      error);
}
