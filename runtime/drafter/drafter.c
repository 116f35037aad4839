#include "runtime/drafter.h"

#include "runtime/drafter/guesser.h"
#include "runtime/drafter/pace.h"
#include "runtime/tally.h"

typedef struct state {
    const mlpc_model *model;
    mlpc_guesser *guesser;
    mlpc_pace pace;
    mlpc_draft_tally *tally;
    mlpc_draft_source sources[MLPC_MAX_DRAFT]; /* of the latest draft */
} state;

static size_t propose(void *context, mlpc_transcript *transcript, size_t limit) {
    state *self = context;
    const double break_even = mlpc_pace_break_even(&self->pace);
    double chance = 1;
    size_t count = 0;
    for (; count < limit; count++) {
        const mlpc_guess guess =
            mlpc_guess_next(self->guesser, transcript->tokens, transcript->length + count);
        chance *= guess.chance;
        /* The row before a stop token gives it, and nothing follows it. */
        if (!(chance > break_even) || mlpc_model_stops_at(self->model, guess.token)) {
            break;
        }
        transcript->tokens[transcript->length + count] = guess.token;
        self->sources[count] = guess.source;
    }
    return count;
}

static void learn(void *context, const mlpc_transcript *transcript, mlpc_checked_draft checked) {
    state *self = context;
    mlpc_pace_learn(&self->pace, checked);
    /* Every token teaches, drafted or not, so drafting resumes as soon as it would pay. */
    for (size_t back = checked.accepted + 1; back > 0; back--) {
        mlpc_guesser_learn(self->guesser, transcript->tokens, transcript->length - back);
    }
    self->tally->blocks++;
    for (size_t index = 0; index < checked.drafted; index++) {
        self->tally->drafted[self->sources[index]]++;
        self->tally->accepted[self->sources[index]] += index < checked.accepted;
    }
}

mlpc_status mlpc_drafter_create(mlpc_pool *pool, const mlpc_generation *generation,
                                mlpc_draft_options options, mlpc_draft_tally *tally,
                                mlpc_drafter *drafter, mlpc_error *error) {
    if (options.table != NULL) {
        MLPC_TRY(mlpc_drafts_check_vocabulary(options.table, generation->model->vocabulary, error));
    }
    state *self = MLPC_NEW(pool, state, 1);
    mlpc_guesser *guesser = mlpc_guesser_create(pool, generation, options);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *self = (state){.model = generation->model, .guesser = guesser, .tally = tally};
    *drafter = (mlpc_drafter){propose, learn, self};
    return MLPC_OK;
}

static void put_counts(cJSON *object, size_t drafted, size_t accepted) {
    mlpc_json_put_size(object, "drafted", drafted);
    mlpc_json_put_size(object, "accepted", accepted);
}

void mlpc_draft_tally_report(const mlpc_draft_tally *tally, mlpc_report report) {
    static const char *const names[MLPC_SOURCE_COUNT] = {"table", "text"};
    cJSON *object = mlpc_json_put_object(report.json, "drafts");
    cJSON *sources = mlpc_json_put_object(object, "sources");
    size_t drafted = 0;
    size_t accepted = 0;
    for (mlpc_draft_source source = 0; source < MLPC_SOURCE_COUNT; source++) {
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
