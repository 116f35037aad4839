#include "report/bench/meter.h"

struct mlpc_meter {
    mlpc_generation generation;
    mlpc_mlp_hook own_hook;
    mlpc_mlp_hook table_hook;
    const mlpc_proposer *proposer;
    mlpc_proposer own_proposer;
    mlpc_tally *tally;

    const mlpc_prompt *prompts;
    mlpc_timing *timings;
    mlpc_timing *current; /* that of the forward pass in progress */
    double lap_began;
};

void mlpc_timing_add(mlpc_timing *sum, const mlpc_timing *more) {
    sum->tokens += more->tokens;
    sum->seconds += more->seconds;
    sum->bytes += more->bytes;
    for (size_t part = 0; part < MLPC_LAP_COUNT; part++) {
        sum->part_seconds[part] += more->part_seconds[part];
    }
}

static void end_lap(mlpc_meter *self, mlpc_lap part) {
    const double now = mlpc_seconds();
    self->current->seconds += now - self->lap_began;
    self->current->part_seconds[part] += now - self->lap_began;
    self->lap_began = now;
}

static void begin_pass(mlpc_meter *self, const mlpc_mlp_call *call) {
    const mlpc_model *model = self->generation.model;
    size_t prompt_rows = 0;
    const mlpc_shortlist *shortlist = &model->shortlist;
    size_t bytes = model->backend->matrix_bytes -
                   (shortlist->estimate != NULL ? shortlist->full_bytes : shortlist->bytes);
    for (const mlpc_row *row = call->rows; row < call->rows + call->row_count; row++) {
        prompt_rows += row->position < self->prompts[row->tag].length;
        if (row + 1 == call->rows + call->row_count || row[1].tag != row->tag) {
            bytes += mlpc_sequence_bytes(model, row->position + 1);
        }
    }
    self->current = &self->timings[prompt_rows > 0 ? MLPC_PREFILL : MLPC_DECODE];
    self->current->tokens += prompt_rows;
    self->current->bytes += (double)bytes;
}

/* Moves what the table counted during the last lap out of the MLP's share. */
static void credit_table(const mlpc_meter *self) {
    mlpc_tally *tally = self->tally;
    double *parts = self->current->part_seconds;
    parts[MLPC_LAP_ROUTER] += tally->costs.routing_seconds;
    parts[MLPC_LAP_PREDICTOR] += tally->costs.predicting_seconds;
    parts[MLPC_LAP_MLP] -= tally->costs.routing_seconds + tally->costs.predicting_seconds;
    self->current->bytes += (double)tally->costs.bytes -
                            tally->skipped_mlps * (double)self->generation.model->mlp_bytes;
    tally->costs = (mlpc_lookup_costs){0};
    tally->skipped_mlps = 0;
}

static mlpc_status time_mlp(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    mlpc_meter *self = context;
    if (call->layer == 0) {
        begin_pass(self, call);
    }
    end_lap(self, MLPC_LAP_ATTENTION);
    MLPC_TRY(self->table_hook.run(self->table_hook.context, call, error));
    /* A device is not waited for, which would slow it, and so only its laps' sum means anything. */
    end_lap(self, MLPC_LAP_MLP);
    credit_table(self);
    return MLPC_OK;
}

static void end_pass(void *context) {
    const mlpc_meter *self = context;
    self->table_hook.end_pass(self->table_hook.context);
    credit_table(self);
}

static void on_token(void *context, int32_t token) {
    (void)token;
    mlpc_meter *self = context;
    end_lap(self, MLPC_LAP_HEAD);
    self->current->tokens += self->current == &self->timings[MLPC_DECODE];
}

static void propose(void *context, mlpc_slot *slot, size_t limit) {
    mlpc_meter *self = context;
    self->proposer->propose(self->proposer->context, slot, limit);
    self->current = &self->timings[MLPC_DECODE];
    end_lap(self, MLPC_LAP_DRAFTS);
}

static void learn(void *context, const mlpc_slot *slot) {
    const mlpc_proposer *proposer = ((mlpc_meter *)context)->proposer;
    proposer->learn(proposer->context, slot);
}

static void learn_cost(void *context, mlpc_step_cost cost) {
    const mlpc_proposer *proposer = ((mlpc_meter *)context)->proposer;
    proposer->learn_cost(proposer->context, cost);
}

mlpc_status mlpc_meter_create(mlpc_pool *pool, const mlpc_generation *generation,
                              mlpc_attach_options lookups, const mlpc_proposer *proposer,
                              mlpc_tally *tally, mlpc_meter **meter, mlpc_error *error) {
    mlpc_meter *self = MLPC_NEW(pool, mlpc_meter, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *self = (mlpc_meter){.generation = *generation,
                         .own_hook = {time_mlp, self, end_pass},
                         .proposer = proposer,
                         .own_proposer = {propose, learn, learn_cost, self},
                         .tally = tally};
    self->generation.hook = &self->own_hook;
    self->generation.proposer = proposer != NULL ? &self->own_proposer : NULL;
    self->generation.on_token = on_token;
    self->generation.context = self;
    *meter = self;
    return mlpc_attach(pool, generation->model, lookups, tally, &self->table_hook, error);
}

mlpc_status mlpc_meter_answer(mlpc_pool *pool, mlpc_meter *meter, const mlpc_prompt *prompts,
                              size_t count, mlpc_transcript *transcripts, mlpc_timing *timings,
                              mlpc_error *error) {
    meter->prompts = prompts;
    meter->timings = timings;
    meter->lap_began = mlpc_seconds();
    return mlpc_generate(pool, &meter->generation, prompts, count, transcripts, error);
}
