#include "engine/speculative/ngram_proposer.h"

#include "base/size.h"
#include "engine/speculative/row_cost.h"

typedef struct state {
    const mlpc_model *model;
    mlpc_ngram_model *ngrams;
    mlpc_row_cost costs;
    mlpc_draft_tally *tally;
} state;

/* The chance that forced text ends where its last token does. */
static const double LAST_FORCED_CHANCE = 0.8;

static mlpc_guess guess_at(state *self, const mlpc_slot *slot, size_t position) {
    mlpc_constraint *constraint = slot->request.constraint;
    const int32_t *tokens = slot->transcript.tokens;
    const mlpc_guess guess = mlpc_ngram_model_guess(self->ngrams, &slot->request, tokens, position);
    if (constraint == NULL) {
        return guess;
    }
    const mlpc_forced_token forced = mlpc_constraint_forced(constraint, tokens, position);
    const double chance = forced.is_certain ? 1 : forced.token >= 0 ? LAST_FORCED_CHANCE : 0;
    return guess.chance > chance &&
                   mlpc_constraint_allows(constraint, tokens, position, guess.token)
               ? guess
               : (mlpc_guess){forced.token, chance, MLPC_SOURCE_SCHEMA};
}

static void propose(void *context, mlpc_slot *slot, size_t limit) {
    state *self = context;
    mlpc_transcript *transcript = &slot->transcript;
    mlpc_draft *draft = &slot->draft;
    const double break_even = mlpc_row_cost_break_even(&self->costs);
    for (double chance = 1; draft->count < limit; draft->count++) {
        const size_t position = transcript->length + draft->count;
        const mlpc_guess guess = guess_at(self, slot, position);
        chance *= guess.chance;
        /* The row before a stop token gives it, and nothing follows it. */
        if (!(chance > break_even) || mlpc_model_stops_at(self->model, guess.token)) {
            break;
        }
        transcript->tokens[position] = guess.token;
        draft->sources[draft->count] = (uint8_t)guess.source;
    }
}

static void learn(void *context, const mlpc_slot *slot) {
    state *self = context;
    const mlpc_draft *draft = &slot->draft;
    /* Every token teaches, drafted or not, so drafting resumes as soon as it would pay. */
    for (size_t back = draft->accepted + 1; back > 0; back--) {
        mlpc_ngram_model_learn(self->ngrams, &slot->request, slot->transcript.tokens,
                               slot->transcript.length - back);
    }
    mlpc_draft_tally_add(self->tally, draft);
}

static void learn_cost(void *context, mlpc_step_cost cost) {
    mlpc_row_cost_learn(&((state *)context)->costs, cost);
}

mlpc_status mlpc_ngram_proposer_create(mlpc_pool *pool, const mlpc_model *model,
                                       mlpc_draft_options options, mlpc_draft_tally *tally,
                                       mlpc_proposer *proposer, mlpc_error *error) {
    if (options.table != NULL) {
        MLPC_TRY(mlpc_drafts_check_vocabulary(options.table, model->vocabulary, error));
    }
    state *self = MLPC_NEW(pool, state, 1);
    mlpc_ngram_model *ngrams = mlpc_ngram_model_create(pool, model, options);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *self = (state){.model = model, .ngrams = ngrams, .tally = tally};
    *proposer = (mlpc_proposer){propose, learn, learn_cost, self};
    return MLPC_OK;
}

void mlpc_draft_tally_add(mlpc_draft_tally *tally, const mlpc_draft *draft) {
    tally->blocks++;
    for (size_t index = 0; index < draft->count; index++) {
        tally->drafted[draft->sources[index]]++;
        tally->accepted[draft->sources[index]] += index < draft->accepted;
    }
}

static void put_counts(cJSON *object, size_t drafted, size_t accepted) {
    mlpc_json_put_size(object, "drafted", drafted);
    mlpc_json_put_size(object, "accepted", accepted);
}

void mlpc_draft_tally_report(const mlpc_draft_tally *tally, mlpc_report report) {
    static const char *const names[MLPC_DRAFTERS] = {"table", "text", "plan", "schema"};
    cJSON *object = mlpc_json_put_object(report.json, "drafts");
    cJSON *sources = mlpc_json_put_object(object, "sources");
    size_t drafted = 0;
    size_t accepted = 0;
    for (size_t source = 0; source < MLPC_DRAFTERS; source++) {
        put_counts(mlpc_json_put_object(sources, names[source]), tally->drafted[source],
                   tally->accepted[source]);
        drafted += tally->drafted[source];
        accepted += tally->accepted[source];
    }
    const double tokens_per_block = mlpc_ratio(accepted + tally->blocks, tally->blocks);
    put_counts(object, drafted, accepted);
    mlpc_json_put_size(object, "blocks", tally->blocks);
    mlpc_json_put_number(object, "tokens_per_block", tokens_per_block);
    if (tally->blocks > 0) {
        mlpc_buffer_format(report.text,
                           "Drafts: %zu of %zu tokens accepted, for %.2f tokens a forward pass\n",
                           accepted, drafted, tokens_per_block);
    }
}
