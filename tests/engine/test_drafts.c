/* Scripted drafts on a tiny random model, against plain decoding. */
#include "base/size.h"
#include "engine/generate.h"
#include "tests/support/support.h"
#include "tests/support/tiny_model.h"

enum { PROMPT = 5, ANSWER = 24 };

static const int32_t PROMPT_TOKENS[PROMPT] = {9, 4, 4, 250, 17};
static const uint8_t PROMPT_KINDS[PROMPT] = {MLPC_KIND_PROMPT};
static const mlpc_sampling GREEDY = MLPC_SAMPLING_DEFAULTS;
static const mlpc_sampling VARIED = {2, 1, 0, 1, 0};

/* An answer, and all that a caller could see of it. */
typedef struct outcome {
    mlpc_transcript transcript;
    int32_t streamed[ANSWER];
    size_t streamed_count;
    /* What attention made of the sequence's state, when each position was last fed. */
    float inputs[PROMPT + ANSWER][WIDTH];
    uint8_t kinds[PROMPT + ANSWER];
} outcome;

static mlpc_status record_inputs(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    (void)error;
    outcome *seen = context;
    for (size_t row = 0; row < call->row_count; row++) {
        const size_t position = call->rows[row].position;
        call->backend->download(call->backend, seen->inputs[position], call->inputs + row * WIDTH,
                                sizeof seen->inputs[position]);
        seen->kinds[position] = (uint8_t)call->rows[row].kind;
    }
    mlpc_mlp_compute(call, call->outputs, NULL);
    return MLPC_OK;
}

static void record_token(void *context, int32_t token) {
    outcome *seen = context;
    assert_true(seen->streamed_count < ANSWER);
    seen->streamed[seen->streamed_count++] = token;
}

static mlpc_generation make_generation(const mlpc_model *model, const mlpc_sampling *sampling) {
    mlpc_generation generation;
    assert_ok(mlpc_generation_create(&test_pool, model, sampling, 7, &generation, &test_error));
    return generation;
}

static outcome answer(mlpc_generation generation, const mlpc_proposer *proposer, size_t length) {
    outcome seen = {0};
    const mlpc_mlp_hook hook = {record_inputs, &seen, NULL};
    generation.hook = &hook;
    generation.proposer = proposer;
    generation.on_token = record_token;
    generation.context = &seen;
    const mlpc_prompt prompt = {
        .tokens = PROMPT_TOKENS, .kinds = PROMPT_KINDS, .length = PROMPT, .max_new_tokens = length};
    assert_ok(mlpc_generate(&test_pool, &generation, &prompt, 1, &seen.transcript, &test_error));
    return seen;
}

/* Drafts from `future`, but for one wrong token. */
typedef struct script {
    const int32_t *future;
    size_t length;
    size_t wrong_at; /* in the draft */
    bool alternates; /* every second draft is empty */
    size_t blocks;
    size_t accepted;
} script;

static void propose(void *context, mlpc_slot *slot, size_t limit) {
    const script *self = context;
    slot->draft.count = self->alternates && self->blocks % 2 ? 0 : mlpc_min(self->length, limit);
    for (size_t index = 0; index < slot->draft.count; index++) {
        const size_t position = slot->transcript.length + index;
        slot->transcript.tokens[position] =
            (self->future[position] + (index == self->wrong_at)) % VOCABULARY;
    }
}

static void learn(void *context, const mlpc_slot *slot) {
    script *self = context;
    self->blocks++;
    self->accepted += slot->draft.accepted;
    assert_int_equal(slot->transcript.length, PROMPT + 1 + self->blocks + self->accepted);
}

static void learn_cost(void *context, mlpc_step_cost cost) {
    assert_in_range(cost.tokens, 1, cost.rows);
    assert_true(cost.rows <= ((const script *)context)->length + 1);
}

/* Returns the answer's length. */
static size_t assert_as_plain(mlpc_generation generation, script *drafts, size_t length) {
    const outcome plain = answer(generation, NULL, length);
    const outcome drafted =
        answer(generation, &(mlpc_proposer){propose, learn, learn_cost, drafts}, length);
    const mlpc_transcript *expected = &plain.transcript;
    assert_int_equal(drafted.transcript.length, expected->length);
    assert_int_equal(drafted.transcript.read, expected->read);
    assert_memory_equal(drafted.transcript.tokens, expected->tokens,
                        expected->length * sizeof(int32_t));
    assert_memory_equal(drafted.transcript.kinds, expected->kinds, expected->length);
    assert_int_equal(drafted.streamed_count, plain.streamed_count);
    assert_memory_equal(drafted.streamed, plain.streamed, sizeof plain.streamed);
    assert_memory_equal(drafted.inputs, plain.inputs, expected->read * sizeof plain.inputs[0]);
    assert_memory_equal(drafted.kinds, plain.kinds, expected->read);
    return expected->length - PROMPT;
}

static script perfect_script(mlpc_generation generation) {
    return (script){.future = answer(generation, NULL, ANSWER).transcript.tokens,
                    .length = MLPC_MAX_DRAFT,
                    .wrong_at = SIZE_MAX};
}

static void accept_any_number(const char *kind) {
    const mlpc_generation generation = make_generation(make_model(kind), &VARIED);
    const script perfect = perfect_script(generation);
    for (size_t right = 0; right <= 8; right++) {
        for (int alternates = 0; alternates < 2; alternates++) {
            script drafts = {perfect.future, 8, right, alternates, 0, 0};
            assert_int_equal(assert_as_plain(generation, &drafts, ANSWER), ANSWER);
            if (!alternates) {
                assert_int_equal(drafts.blocks, mlpc_divide_up(ANSWER - 1, right + 1));
            }
        }
    }
}

static void any_number_accepted_leaves_the_state_of_plain_decoding(void **state) {
    (void)state;
    accept_any_number(ATTENDING);
    accept_any_number(RECURRENT);
}

static void a_block_has_no_more_rows_than_a_device_multiplies_alike(void **state) {
    (void)state;
    mlpc_model *model = make_model(ATTENDING);
    model->backend->skippable_rows = 4;
    const mlpc_generation generation = make_generation(model, &VARIED);
    script drafts = perfect_script(generation);
    assert_as_plain(generation, &drafts, ANSWER);
    assert_int_equal(drafts.blocks, mlpc_divide_up(ANSWER - 1, 4));
}

static void the_length_limit_ends_a_draft_at_any_place(void **state) {
    (void)state;
    const mlpc_generation generation = make_generation(make_model(ATTENDING), &VARIED);
    for (size_t length = 0; length <= ANSWER; length++) {
        script drafts = perfect_script(generation);
        assert_int_equal(assert_as_plain(generation, &drafts, length), length);
        assert_int_equal(drafts.blocks, (length > 1) + (length > MLPC_MAX_DRAFT + 2));
    }
}

static void a_stop_token_ends_a_draft_at_any_place(void **state) {
    (void)state;
    mlpc_model *model = make_model(ATTENDING);
    /* The penalty keeps tokens from repeating, so each first stands where it is to stop. */
    const mlpc_generation generation = make_generation(model, &(mlpc_sampling){0, 1, 0, 100, 0});
    const script perfect = perfect_script(generation);
    model->stop_token_count = 1;
    for (size_t place = 0; place < ANSWER; place++) {
        script drafts = perfect;
        model->stop_tokens[0] = perfect.future[PROMPT + place];
        assert_int_equal(assert_as_plain(generation, &drafts, ANSWER), place + 1);
    }
}

/* A penalty that saw the rest of the draft would reject tokens that are right. */
static void every_right_draft_is_accepted_under_any_sampling(void **state) {
    (void)state;
    const mlpc_sampling cases[] = {GREEDY,          {0, 1, 0, 1.5, 0}, {0, 1, 0, 0.5, 0},
                                   {2, 1, 5, 1, 0}, {2, 0.8, 0, 1, 0}, {1.5, 0.9, 20, 1.3, 0}};
    const mlpc_model *model = make_model(ATTENDING);
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        const mlpc_generation generation = make_generation(model, &cases[index]);
        script right = perfect_script(generation);
        script wrong = {.future = right.future, .length = 6, .wrong_at = 2};
        assert_as_plain(generation, &right, ANSWER);
        assert_as_plain(generation, &wrong, ANSWER);
        assert_int_equal(right.blocks, 2);
    }
}

enum { LONG_ANSWER = 3 * MLPC_FIRST_ANSWER_TOKENS };

static bool fits(void *most, size_t tokens) {
    return tokens <= *(size_t *)most;
}

/* A prompt has its whole room at once, so reading the answer again checks the state that grew. */
static void check_next_token(void *context, size_t position, size_t count, float *logits) {
    const mlpc_request *request = context;
    const int32_t *tokens = request->prompt.tokens;
    for (size_t next = position + 1; next <= position + count; next++, logits += VOCABULARY) {
        assert_int_equal(mlpc_sample(request->sampler, logits, tokens, next, request->seed),
                         tokens[next]);
    }
}

static void grow_up_to(const char *kind, size_t most) {
    mlpc_generation generation = make_generation(make_model(kind), &VARIED);
    const mlpc_prompt prompt = {.tokens = PROMPT_TOKENS,
                                .kinds = PROMPT_KINDS,
                                .length = PROMPT,
                                .max_new_tokens = LONG_ANSWER};
    mlpc_transcript whole;
    assert_ok(mlpc_generate(&test_pool, &generation, &prompt, 1, &whole, &test_error));
    mlpc_request reading = {.prompt = {whole.tokens, whole.kinds, .length = whole.length - 1},
                            .sampler = generation.sampler,
                            .seed = generation.seed,
                            .first_scored = PROMPT - 1,
                            .context = &reading,
                            .on_logits = check_next_token};
    assert_ok(mlpc_run_requests(&generation, &reading, 1, &test_error));
    const mlpc_request request = {.prompt = prompt,
                                  .sampler = generation.sampler,
                                  .seed = generation.seed,
                                  .context = &most,
                                  .may_grow = fits};
    for (size_t wrong_at = 0; wrong_at <= MLPC_MAX_DRAFT; wrong_at += 5) {
        script drafts = {whole.tokens, MLPC_MAX_DRAFT, wrong_at, false, 0, 0};
        const mlpc_proposer proposer = {propose, learn, learn_cost, &drafts};
        mlpc_engine engine = mlpc_engine_of(&generation);
        engine.proposer = wrong_at > 0 ? &proposer : NULL;
        mlpc_slot slot;
        assert_ok(mlpc_engine_add(&test_pool, &engine, &request, &slot, &test_error));
        assert_ok(mlpc_engine_run(&engine, &test_error));
        const mlpc_transcript *grown = &slot.transcript;
        assert_in_range(grown->length, most < whole.length ? most - 32 : most, most);
        assert_memory_equal(grown->tokens, whole.tokens, grown->length * sizeof(int32_t));
    }
}

static void a_state_grows_with_its_answer_as_far_as_it_may(void **state) {
    (void)state;
    static const size_t limits[] = {PROMPT + MLPC_FIRST_ANSWER_TOKENS, 500, PROMPT + LONG_ANSWER};
    for (size_t index = 0; index < MLPC_COUNT(limits); index++) {
        grow_up_to(ATTENDING, limits[index]);
        grow_up_to(RECURRENT, limits[index]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(any_number_accepted_leaves_the_state_of_plain_decoding),
        scratch_test(a_block_has_no_more_rows_than_a_device_multiplies_alike),
        scratch_test(the_length_limit_ends_a_draft_at_any_place),
        scratch_test(a_state_grows_with_its_answer_as_far_as_it_may),
        scratch_test(a_stop_token_ends_a_draft_at_any_place),
        scratch_test(every_right_draft_is_accepted_under_any_sampling),
    };
    return cmocka_run_group_tests_name("drafts", tests, NULL, NULL);
}
