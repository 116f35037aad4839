/* The proposer on made-up answers and a made-up clock. */
#include <math.h>

#include "base/size.h"
#include "engine/generate.h"
#include "engine/speculative/ngram_proposer.h"
#include "engine/speculative/row_cost.h"
#include "pack/ngrams.h"
#include "tests/support/support.h"

/* A familiar token t is followed by one of four, which the table has seen. */
enum { VOCABULARY = 2048, FAMILIAR = 256, PROMPT = 2, LENGTH = 42, DOCUMENTS = 300 };
static const float LOGITS[] = {0, -0.3F, -0.6F, -0.9F};

typedef struct world {
    mlpc_model model;
    mlpc_generation generation;
    mlpc_drafts table;
    mlpc_draft_tally tally;
    mlpc_proposer proposer;
    mlpc_random random;
    double row_share; /* what a drafted token costs, in steps */
} world;

static const uint8_t *kinds_of(size_t documents) {
    uint8_t *kinds = MLPC_NEW(&test_pool, uint8_t, documents * LENGTH);
    for (size_t index = 0; index < documents * LENGTH; index++) {
        kinds[index] = index % LENGTH < PROMPT ? MLPC_KIND_PROMPT : MLPC_KIND_GENERATED;
    }
    return kinds;
}

static void write_familiar(world *self, int32_t *tokens) {
    for (size_t position = 0; position < PROMPT; position++) {
        tokens[position] = (int32_t)mlpc_random_below(&self->random, FAMILIAR);
    }
    for (size_t position = PROMPT; position < LENGTH; position++) {
        float logits[VOCABULARY];
        for (size_t token = 0; token < VOCABULARY; token++) {
            logits[token] = -INFINITY;
        }
        for (size_t choice = 0; choice < MLPC_COUNT(LOGITS); choice++) {
            logits[(5 * (size_t)tokens[position - 1] + 1 + 37 * choice) % FAMILIAR] =
                LOGITS[choice];
        }
        tokens[position] =
            mlpc_sample(self->generation.sampler, logits, tokens, position, self->generation.seed);
    }
}

/* The table knows every context of one token here, and is always wrong. */
static void write_foreign(world *self, int32_t *tokens) {
    for (size_t position = 0; position < LENGTH; position++) {
        tokens[position] = (int32_t)mlpc_random_below(&self->random, FAMILIAR);
    }
}

static world *make_world(double temperature) {
    world *self = MLPC_NEW(&test_pool, world, 1);
    const mlpc_kernels *kernels;
    assert_ok(mlpc_kernels_select(&kernels, &test_error));
    *self = (world){.model = {.vocabulary = VOCABULARY}, .row_share = 0.1};
    self->model.backend = MLPC_NEW(&test_pool, mlpc_backend, 1);
    self->model.backend->kernels = kernels;
    const mlpc_sampling sampling = {temperature, 1, 0, 1, 0};
    self->generation = (mlpc_generation){
        .model = &self->model,
        .sampler = mlpc_sampler_create(&test_pool, kernels, &sampling, VOCABULARY),
        .seed = 5};
    int32_t *tokens = MLPC_NEW(&test_pool, int32_t, (size_t)DOCUMENTS * LENGTH);
    uint32_t lengths[DOCUMENTS];
    uint64_t keys[DOCUMENTS];
    for (size_t document = 0; document < DOCUMENTS; document++) {
        lengths[document] = LENGTH;
        keys[document] = document;
        write_familiar(self, tokens + document * LENGTH);
    }
    const mlpc_corpus corpus = {.count = DOCUMENTS,
                                .keys = keys,
                                .splits = (const uint8_t[DOCUMENTS]){MLPC_SPLIT_FIT},
                                .lengths = lengths,
                                .tokens = tokens,
                                .kinds = kinds_of(DOCUMENTS)};
    size_t positions;
    assert_ok(mlpc_ngrams_count(&test_pool, &corpus, false, MLPC_NGRAM_LIMITS, &self->table,
                                &positions, &test_error));
    self->generation.seed++;
    assert_ok(mlpc_ngram_proposer_create(&test_pool, &self->model,
                                         (mlpc_draft_options){.table = &self->table}, &self->tally,
                                         &self->proposer, &test_error));
    return self;
}

static mlpc_slot slot_for(const world *self, mlpc_transcript transcript) {
    return (mlpc_slot){{.sampler = self->generation.sampler, .seed = self->generation.seed},
                       .transcript = transcript};
}

static size_t propose(const world *self, mlpc_slot *slot, size_t limit) {
    slot->draft = (mlpc_draft){0};
    self->proposer.propose(self->proposer.context, slot, limit);
    assert_true(slot->draft.count <= limit);
    return slot->draft.count;
}

/* Plays the model's part for one answer, and returns its cost in steps. */
static double decode(world *self, const int32_t *truth, const uint8_t *kinds) {
    int32_t tokens[LENGTH];
    mlpc_slot slot = slot_for(self, (mlpc_transcript){.tokens = tokens,
                                                      .kinds = (uint8_t *)kinds,
                                                      .length = PROMPT,
                                                      .capacity = LENGTH});
    memcpy(tokens, truth, PROMPT * sizeof *tokens);
    double cost = 0;
    while (slot.transcript.length < LENGTH) {
        const size_t start = slot.transcript.length;
        const size_t drafted = propose(self, &slot, mlpc_min(LENGTH - start - 1, MLPC_MAX_DRAFT));
        size_t accepted = 0;
        while (accepted < drafted && tokens[start + accepted] == truth[start + accepted]) {
            accepted++;
        }
        tokens[start + accepted] = truth[start + accepted];
        slot.transcript.length += accepted + 1;
        slot.draft.accepted = accepted;
        const mlpc_step_cost step = {drafted + 1, accepted + 1,
                                     1 + self->row_share * (double)drafted};
        self->proposer.learn(self->proposer.context, &slot);
        self->proposer.learn_cost(self->proposer.context, step);
        cost += step.seconds;
    }
    return cost;
}

static double speed_up(world *self, void (*write)(world *, int32_t *), size_t answers) {
    const uint8_t *kinds = kinds_of(1);
    double cost = 0;
    for (size_t answer = 0; answer < answers; answer++) {
        int32_t truth[LENGTH];
        write(self, truth);
        cost += decode(self, truth, kinds);
    }
    return (double)(answers * (LENGTH - PROMPT)) / cost;
}

static void drafting_backs_off_on_foreign_text_and_resumes(void **state) {
    (void)state;
    world *self = make_world(0);
    assert_true(speed_up(self, write_familiar, 20) >= 4);
    speed_up(self, write_foreign, 10);
    assert_true(speed_up(self, write_foreign, 20) >= 0.98);
    assert_true(speed_up(self, write_familiar, 5) >= 4);
}

/* The likeliest token comes 37% of the time, so guessing it gives under 1.6 tokens a block. */
static void the_samplers_noise_tells_which_token_will_be_drawn(void **state) {
    (void)state;
    assert_true(speed_up(make_world(1), write_familiar, 40) >= 1.7);
}

static void drafts_shrink_where_rows_are_dear(void **state) {
    (void)state;
    world *self = make_world(1);
    self->row_share = 0.9;
    speed_up(self, write_familiar, 5);
    assert_true(speed_up(self, write_familiar, 40) >= 0.97);
}

/* Each `0` is followed by another token, so the text offers more candidates than are kept. */
static void a_long_match_is_found_behind_many_short_ones(void **state) {
    (void)state;
    enum { PHRASE = 12, END = 2000 };
    world *self = make_world(0);
    self->table.count = 0; /* its own guess would compete */
    int32_t tokens[END + MLPC_MAX_DRAFT];
    uint8_t kinds[END] = {MLPC_KIND_PROMPT};
    for (int32_t position = 0; position < END; position++) {
        tokens[position] = position < 2 * PHRASE || position % 2 == 0 ? position + 1 : 0;
    }
    tokens[PHRASE - 1] = 0;
    memcpy(tokens + END - PHRASE, tokens, PHRASE * sizeof *tokens);
    mlpc_slot slot =
        slot_for(self, (mlpc_transcript){.tokens = tokens, .kinds = kinds, .length = END});
    assert_int_equal(propose(self, &slot, 2), 2);
    assert_memory_equal(tokens + END, tokens + PHRASE, 2 * sizeof *tokens);

    self->model.stop_tokens[self->model.stop_token_count++] = tokens[PHRASE + 1];
    assert_int_equal(propose(self, &slot, 2), 1);
}

/* No draft is accepted, so the break-even follows from the share alone. */
static void assert_share_is_learnt(mlpc_row_cost *costs, double step, double share) {
    mlpc_random random = {3};
    for (size_t block = 0; block < 1500; block++) {
        const size_t drafted = mlpc_random_below(&random, 7);
        const double noise = block % 50 == 7 ? 40 : 0.95 + 0.1 * mlpc_random_uniform(&random);
        const double seconds = noise * step * (1 + share * (double)drafted);
        mlpc_row_cost_learn(costs, (mlpc_step_cost){drafted + 1, 1, seconds});
    }
    const double expected = share / (1 + 3 * share);
    assert_close(mlpc_row_cost_break_even(costs), expected, 0.15 * expected);
}

static void the_cost_of_a_row_is_learnt_despite_interruptions(void **state) {
    (void)state;
    mlpc_row_cost costs = {0};
    assert_share_is_learnt(&costs, 0.008, 0.04);
    assert_share_is_learnt(&costs, 0.05, 0.6);
    assert_share_is_learnt(&costs, 0.004, 0.15);
    /* With no drafts to time, it must come to try again; and a coarse clock may read 0. */
    mlpc_row_cost coarse = {0};
    for (size_t block = 0; block < 1000; block++) {
        mlpc_row_cost_learn(&costs, (mlpc_step_cost){1, 1, 0.004});
        mlpc_row_cost_learn(&coarse, (mlpc_step_cost){1, 1, 0});
    }
    assert_close(mlpc_row_cost_break_even(&costs), mlpc_row_cost_break_even(&(mlpc_row_cost){0}),
                 0.01);
    assert_close(mlpc_row_cost_break_even(&coarse), mlpc_row_cost_break_even(&(mlpc_row_cost){0}),
                 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(drafting_backs_off_on_foreign_text_and_resumes),
        scratch_test(the_samplers_noise_tells_which_token_will_be_drawn),
        scratch_test(drafts_shrink_where_rows_are_dear),
        scratch_test(a_long_match_is_found_behind_many_short_ones),
        scratch_test(the_cost_of_a_row_is_learnt_despite_interruptions),
    };
    return cmocka_run_group_tests_name("proposer", tests, NULL, NULL);
}
