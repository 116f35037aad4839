/* Seeded mixes of arrivals, cancellations, chunk sizes, drafts, a table and prefix reuse. Whatever
 * shares its steps, a request must get the tokens that it gets alone. */
#include "base/size.h"
#include "engine/generate.h"
#include "engine/speculative/model_proposer.h"
#include "pack/anchors.h"
#include "runtime/attach.h"
#include "tests/support/mixture.h"
#include "tests/support/tiny_model.h"

enum { LAYERS = 3, REQUESTS = 14, LONGEST_PROMPT = 330, LONGEST_ANSWER = 30, ROUNDS = 24 };

/* Its one layer repeats, so that a table's answers reach the later layers' states. */
static mlpc_model *make_deep_model(const char *kind) {
    mlpc_model *model = make_model(kind);
    mlpc_block *blocks = MLPC_NEW(&test_pool, mlpc_block, LAYERS);
    for (size_t layer = 0; layer < LAYERS; layer++) {
        blocks[layer] = model->blocks[0];
    }
    model->blocks = blocks;
    model->layer_count = LAYERS;
    model->stop_tokens[model->stop_token_count++] = 7;
    return model;
}

static mlpc_generation make_generation(const mlpc_model *model) {
    mlpc_generation generation;
    assert_ok(mlpc_generation_create(&test_pool, model, &(mlpc_sampling)MLPC_SAMPLING_DEFAULTS, 0,
                                     &generation, &test_error));
    return generation;
}

/* Often it begins as `like` does. */
static mlpc_prompt draw_prompt(mlpc_random *random, const mlpc_prompt *like) {
    const bool is_long = mlpc_random_below(random, 8) == 0;
    const size_t length = 1 + mlpc_random_below(random, is_long ? LONGEST_PROMPT : 30);
    const size_t shared = like != NULL ? mlpc_random_below(random, 2 * like->length) : 0;
    int32_t *tokens = MLPC_NEW(&test_pool, int32_t, length);
    for (size_t position = 0; position < length; position++) {
        tokens[position] = position < shared && position < like->length
                               ? like->tokens[position]
                               : (int32_t)mlpc_random_below(random, 20);
    }
    return (mlpc_prompt){tokens, MLPC_NEW(&test_pool, uint8_t, length), .length = length,
                         .max_new_tokens = mlpc_random_below(random, LONGEST_ANSWER + 1)};
}

enum { FIT_ROWS = 3000, TUNE_ROWS = 1000 };

static mlpc_status record_calls(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    (void)error;
    calls *layer = (calls *)context + call->layer;
    mlpc_mlp_compute(call, call->outputs, NULL);
    const size_t rows = mlpc_min(call->row_count, FIT_ROWS + TUNE_ROWS - layer->count);
    memcpy(layer->inputs + layer->count * WIDTH, call->inputs, rows * WIDTH * sizeof(float));
    memcpy(layer->outputs + layer->count * WIDTH, call->outputs, rows * WIDTH * sizeof(float));
    layer->count += rows;
    return MLPC_OK;
}

static void add_partial_hits(const mlpc_packer *packer, const mlpc_fit_part *fit,
                             mlpc_table_part *part) {
    mlpc_tune_row *trials;
    mlpc_measured_anchors measured;
    assert_ok(mlpc_try_predictors(&test_pool, packer, fit, &trials, &test_error));
    assert_ok(mlpc_measure_anchors(&test_pool, packer->kernels, &(mlpc_tried_part){*fit, trials},
                                   &measured, &test_error));
    mlpc_add_anchors(part, &measured.anchors, packer->tau);
}

static mlpc_table *make_table(const mlpc_model *model) {
    calls seen[LAYERS];
    for (size_t layer = 0; layer < LAYERS; layer++) {
        const size_t floats = (size_t)(FIT_ROWS + TUNE_ROWS) * WIDTH;
        seen[layer] = (calls){0, WIDTH, MLPC_NEW(&test_pool, float, floats),
                              MLPC_NEW(&test_pool, float, floats)};
    }
    mlpc_generation generation = make_generation(model);
    generation.hook = &(mlpc_mlp_hook){record_calls, seen, NULL};
    for (mlpc_random random = {99}; seen->count < FIT_ROWS + TUNE_ROWS;) {
        const mlpc_prompt prompt = draw_prompt(&random, NULL);
        mlpc_transcript transcript;
        assert_ok(mlpc_generate(&test_pool, &generation, &prompt, 1, &transcript, &test_error));
    }
    const mlpc_fitter fitter = make_fitter(16, 12);
    const mlpc_packer packer = {fitter.kernels, fitter.algebra,        1,
                                .tau = 0.3,     .violation_target = 1, .budget = 1 << 20};
    mlpc_table_layer *contents = MLPC_NEW(&test_pool, mlpc_table_layer, LAYERS);
    mlpc_table_config *config = MLPC_NEW(&test_pool, mlpc_table_config, 1);
    config->origin = mlpc_model_origin(model);
    for (size_t layer = 0; layer < LAYERS; layer++) {
        const size_t skipped = (size_t)FIT_ROWS * WIDTH;
        calls rows = seen[layer];
        rows.count = FIT_ROWS;
        mlpc_fit_layer fit = {1, {fit_calls(&fitter, rows, NULL)}};
        fit.parts->tune =
            as_samples((calls){TUNE_ROWS, WIDTH, rows.inputs + skipped, rows.outputs + skipped});
        assert_ok(mlpc_pack_layer(&test_pool, &packer, &fit, &contents[layer], &test_error));
        add_partial_hits(&packer, fit.parts, contents[layer].parts);
        config->enabled.has[layer] = true;
    }
    mlpc_table *table;
    assert_ok(mlpc_table_assemble(&test_pool, config, contents, &table, &test_error));
    return table;
}

typedef struct client {
    mlpc_request request;
    mlpc_transcript alone;
    mlpc_slot slot;
    bool is_cancelled;
} client;

/* What the rounds exercised, so that the test cannot pass by doing nothing. */
typedef struct coverage {
    size_t accepted;
    size_t rejected;
    size_t reused;
    size_t cancelled;
    size_t mixed_steps; /* with a draft beside a prompt's chunk */
    mlpc_tally tally;
    mlpc_draft_tally model_drafts;
} coverage;

typedef struct scene {
    mlpc_random random;
    client clients[REQUESTS];
    coverage *seen;
    mlpc_prefix_cache *prefix_cache;
} scene;

static bool is_cancelled(void *context) {
    return ((const client *)context)->is_cancelled;
}

/* Mostly the tokens that will come. */
static void propose(void *context, mlpc_slot *slot, size_t limit) {
    scene *self = context;
    const mlpc_transcript *future = &((const client *)slot->request.context)->alone;
    slot->draft.count = mlpc_random_below(&self->random, limit + 1);
    for (size_t index = 0; index < slot->draft.count; index++) {
        const size_t position = slot->transcript.length + index;
        const bool is_right = position < future->length && mlpc_random_below(&self->random, 5) > 0;
        slot->transcript.tokens[position] = is_right ? future->tokens[position] : 1;
    }
}

static void learn(void *context, const mlpc_slot *slot) {
    coverage *seen = ((scene *)context)->seen;
    seen->accepted += slot->draft.accepted;
    seen->rejected += slot->draft.count - slot->draft.accepted;
}

static void learn_cost(void *context, mlpc_step_cost cost) {
    (void)context;
    assert_in_range(cost.tokens, 1, cost.rows);
}

static void draw_clients(scene *self, const mlpc_generation *generation) {
    static const mlpc_sampling samplings[] = {
        MLPC_SAMPLING_DEFAULTS, {2, 1, 0, 1, 0}, {1.5, 0.9, 20, 1.3, 0.01}};
    mlpc_random *random = &self->random;
    for (size_t index = 0; index < REQUESTS; index++) {
        client *each = &self->clients[index];
        const client *like = index > 0 ? &self->clients[mlpc_random_below(random, index)] : NULL;
        each->request = (mlpc_request){
            .prompt = draw_prompt(random, like != NULL ? &like->request.prompt : NULL),
            .sampler = mlpc_sampler_create(&test_pool, generation->model->backend->kernels,
                                           &samplings[index % MLPC_COUNT(samplings)], VOCABULARY),
            .seed = index,
            .ignores_stop_tokens = index % 4 == 0,
            .context = each,
            .wants_end = is_cancelled};
        mlpc_engine engine = mlpc_engine_of(generation);
        assert_ok(mlpc_engine_add(&test_pool, &engine, &each->request, &each->slot, &test_error));
        assert_ok(mlpc_engine_run(&engine, &test_error));
        each->alone = each->slot.transcript;
    }
}

/* Each request that decodes must get a token in every step, beside no more than a chunk. */
static void step(scene *self, mlpc_engine *engine) {
    const mlpc_engine before = *engine;
    size_t lengths[REQUESTS];
    size_t fed[REQUESTS];
    size_t live = 0;
    for (size_t index = 0; index < before.slot_count; index++) {
        lengths[index] = before.slots[index]->transcript.length;
        fed[index] = before.slots[index]->sequence.length;
        live += !is_cancelled(before.slots[index]->request.context);
    }
    assert_ok(mlpc_engine_step(engine, &test_error));
    size_t prompt_rows = 0;
    size_t drafted = 0;
    for (size_t index = 0; index < before.slot_count; index++) {
        const mlpc_slot *slot = before.slots[index];
        if (fed[index] < slot->request.prompt.length) {
            prompt_rows += slot->sequence.length - fed[index];
        } else if (!is_cancelled(slot->request.context)) {
            assert_true(slot->transcript.length > lengths[index]);
            drafted += slot->draft.count;
        }
    }
    assert_true(engine->chunk_rows == 0 || live == 1 || prompt_rows <= engine->chunk_rows);
    self->seen->mixed_steps += prompt_rows > 0 && drafted > 0;
}

static void play(scene *self, mlpc_engine *engine) {
    mlpc_random *random = &self->random;
    for (size_t arrived = 0; arrived < REQUESTS || engine->slot_count > 0; step(self, engine)) {
        for (; arrived < REQUESTS && mlpc_random_below(random, 3) == 0; arrived++) {
            client *next = &self->clients[arrived];
            next->request.prefix_cache = self->prefix_cache;
            assert_ok(
                mlpc_engine_add(&test_pool, engine, &next->request, &next->slot, &test_error));
        }
        if (engine->slot_count > 0 && mlpc_random_below(random, 25) == 0) {
            mlpc_slot *slot = engine->slots[mlpc_random_below(random, engine->slot_count)];
            ((client *)slot->request.context)->is_cancelled = true;
        }
    }
    for (const client *each = self->clients; each < self->clients + REQUESTS; each++) {
        const mlpc_transcript *got = &each->slot.transcript;
        assert_int_equal(each->slot.status, MLPC_OK);
        assert_true(each->is_cancelled
                        ? got->length <= each->alone.length
                        : got->length == each->alone.length && got->read == each->alone.read);
        assert_memory_equal(got->tokens, each->alone.tokens, got->length * sizeof *got->tokens);
        self->seen->reused += got->reused;
        self->seen->cancelled += got->length < each->alone.length;
    }
}

static void play_rounds(const char *kind) {
    static const size_t chunks[] = {0, 1, 7, 64, MLPC_BATCH_ROWS};
    const mlpc_model *model = make_deep_model(kind);
    coverage *seen = MLPC_NEW(&test_pool, coverage, 1);
    mlpc_mlp_hook table;
    assert_ok(mlpc_attach(&test_pool, model,
                          (mlpc_attach_options){make_table(model), NULL, MLPC_LOOKUPS_ALWAYS},
                          &seen->tally, &table, &test_error));
    mlpc_generation generation = make_generation(model);
    /* The model with the table drafts, and is often wrong for the model without it. */
    mlpc_generation cached = make_generation(model);
    mlpc_proposer drafter;
    cached.hook = &table;
    assert_ok(mlpc_model_proposer_create(&test_pool, &cached, (mlpc_draft_options){0},
                                         &seen->model_drafts, &drafter, &test_error));
    for (size_t round = 0; round < ROUNDS; round++) {
        scene *self = MLPC_NEW(&test_pool, scene, 1);
        self->random.state = round;
        self->seen = seen;
        generation.hook = round & 1 ? &table : NULL;
        draw_clients(self, &generation);
        const mlpc_proposer proposer = {propose, learn, learn_cost, self};
        mlpc_engine engine = mlpc_engine_of(&generation);
        engine.proposer = round & 2 ? &proposer : round & 8 ? &drafter : NULL;
        self->prefix_cache = round & 4 ? mlpc_prefix_cache_create(&test_pool, model, 60000) : NULL;
        engine.chunk_rows = chunks[round % MLPC_COUNT(chunks)];
        play(self, &engine);
    }
    const double hit_rate = mlpc_hit_rate(mlpc_tally_total(&seen->tally));
    assert_true(hit_rate > 0.1 && hit_rate < 0.95);
    assert_true(mlpc_tally_total(&seen->tally).partial_hits > 200);
    assert_true(seen->accepted > 100 && seen->rejected > 100 && seen->mixed_steps > 20);
    const size_t accepted = seen->model_drafts.accepted[MLPC_SOURCE_MODEL];
    assert_true(accepted > 10 && seen->model_drafts.drafted[MLPC_SOURCE_MODEL] > accepted);
    assert_true(seen->reused > 50 && seen->cancelled > 10);
}

static void with_attention_each_request_gets_its_own_tokens(void **state) {
    (void)state;
    play_rounds(ATTENDING);
}

static void with_delta_net_each_request_gets_its_own_tokens(void **state) {
    (void)state;
    play_rounds(RECURRENT);
}

static void a_full_engine_refuses_and_gives_every_request_a_token_a_step(void **state) {
    (void)state;
    const mlpc_generation generation = make_generation(make_model(ATTENDING));
    const mlpc_request request = {
        .prompt = {(int32_t[]){3}, (uint8_t[]){0}, .length = 1, .max_new_tokens = 3},
        .sampler = generation.sampler};
    mlpc_engine engine = mlpc_engine_of(&generation);
    mlpc_slot *slots = MLPC_NEW(&test_pool, mlpc_slot, MLPC_MAX_SLOTS + 1);
    for (size_t index = 0; index < MLPC_MAX_SLOTS; index++) {
        assert_ok(mlpc_engine_add(&test_pool, &engine, &request, &slots[index], &test_error));
    }
    assert_fails(
        mlpc_engine_add(&test_pool, &engine, &request, &slots[MLPC_MAX_SLOTS], &test_error),
        MLPC_ERROR_USAGE, "requests at once");
    for (size_t steps = 0; steps < 3; steps++) {
        assert_int_equal(engine.slot_count, MLPC_MAX_SLOTS);
        assert_ok(mlpc_engine_step(&engine, &test_error));
    }
    assert_int_equal(engine.slot_count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(with_attention_each_request_gets_its_own_tokens),
        scratch_test(with_delta_net_each_request_gets_its_own_tokens),
        scratch_test(a_full_engine_refuses_and_gives_every_request_a_token_a_step),
    };
    return cmocka_run_group_tests_name("engine", tests, NULL, NULL);
}
