/* The plan against an oracle that compares every pair of documents. */
#include "collect/plan.h"
#include "tests/support/support.h"

static mlpc_row_plan plan_for(const mlpc_prompt *prompts, size_t count) {
    mlpc_row_plan plan;
    assert_ok(mlpc_row_plan_create(&test_pool, prompts, count, &plan, &test_error));
    return plan;
}

/* `line` is the index. Each has a prefix of zeros, and then up to `tail` tokens of a few kinds. */
static mlpc_prompt *draw_prompts(mlpc_random *random, size_t count, size_t prefix, size_t tail) {
    mlpc_prompt *prompts = MLPC_NEW(&test_pool, mlpc_prompt, count);
    for (size_t index = 0; index < count; index++) {
        const size_t length = prefix + 1 + mlpc_random_below(random, tail);
        int32_t *tokens = MLPC_NEW(&test_pool, int32_t, length);
        for (size_t position = prefix; position < length; position++) {
            tokens[position] = (int32_t)mlpc_random_below(random, 3) * 255;
        }
        const uint64_t key = mlpc_key_of_tokens(tokens, length);
        prompts[index] = (mlpc_prompt){
            .tokens = tokens, .length = length, .key = key, .group = key, .line = index};
    }
    return prompts;
}

static size_t common_prefix(const mlpc_prompt *left, const mlpc_prompt *right) {
    size_t length = 0;
    while (length < left->length && length < right->length &&
           left->tokens[length] == right->tokens[length]) {
        length++;
    }
    return length;
}

static bool are_copies(const mlpc_prompt *left, const mlpc_prompt *right) {
    return left->length == right->length && common_prefix(left, right) == left->length &&
           left->max_new_tokens == right->max_new_tokens;
}

/* Checks the document that should stand at `place`, unless an earlier one is its copy. */
static bool check_place(const mlpc_row_plan *plan, size_t place, const mlpc_prompt *prompts,
                        size_t count, const mlpc_prompt *prompt) {
    size_t shared = 0;
    for (const mlpc_prompt *earlier = plan->prompts; earlier < plan->prompts + place; earlier++) {
        if (are_copies(earlier, prompt)) {
            return false;
        }
        shared = common_prefix(earlier, prompt) > shared ? common_prefix(earlier, prompt) : shared;
    }
    size_t copies = 0;
    for (size_t index = 0; index < count; index++) {
        copies += are_copies(&prompts[index], prompt);
    }
    assert_true(place < plan->count);
    assert_int_equal(plan->prompts[place].line, prompt->line);
    assert_int_equal(plan->shared[place], shared);
    assert_int_equal(plan->copies[place], copies);
    return true;
}

static void check_plan(const mlpc_prompt *prompts, size_t count) {
    const mlpc_row_plan plan = plan_for(prompts, count);
    size_t place = 0;
    for (mlpc_split split = 0; split < MLPC_SPLIT_COUNT; split++) {
        for (const mlpc_prompt *prompt = prompts; prompt < prompts + count; prompt++) {
            /* A document's split must not depend on the others, so a plan of it alone tells. */
            if (plan_for(prompt, 1).splits[0] == split &&
                check_place(&plan, place, prompts, count, prompt)) {
                assert_int_equal(plan.splits[place++], split);
            }
        }
    }
    assert_int_equal(plan.count, place);
}

static void plans_match_the_oracle(void **state) {
    (void)state;
    for (size_t count = 0; count < 120; count++) {
        mlpc_random random = {count};
        mlpc_prompt *prompts = draw_prompts(&random, count, count % 3, 1 + count % 7);
        for (size_t index = 0; count % 2 == 1 && index < count; index++) {
            prompts[index].group = mlpc_key_extend(count, mlpc_random_below(&random, 20));
            prompts[index].max_new_tokens = mlpc_random_below(&random, 4) == 0 ? 0 : 40;
        }
        check_plan(prompts, count);
        mlpc_pool_clear(&test_pool);
    }
}

static void a_long_prefix_is_stored_once_and_in_the_first_split(void **state) {
    (void)state;
    const mlpc_row_plan plan = plan_for(draw_prompts(&(mlpc_random){1}, 50, 90, 10), 50);
    assert_int_equal(plan.splits[0], MLPC_SPLIT_FIT);
    assert_int_equal(plan.shared[0], 0);
    for (size_t place = 1; place < plan.count; place++) {
        assert_in_range(plan.shared[place], 90, plan.prompts[place].length);
    }
}

static void splits_get_their_shares(void **state) {
    (void)state;
    static const double shares[MLPC_SPLIT_COUNT] = {0.75, 0.12, 0.08, 0.05};
    const mlpc_row_plan plan = plan_for(draw_prompts(&(mlpc_random){2}, 40000, 0, 60), 40000);
    double counts[MLPC_SPLIT_COUNT] = {0};
    for (size_t place = 0; place < plan.count; place++) {
        counts[plan.splits[place]]++;
    }
    for (size_t split = 0; split < MLPC_SPLIT_COUNT; split++) {
        assert_close(counts[split] / (double)plan.count, shares[split], 0.007);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(plans_match_the_oracle),
        scratch_test(a_long_prefix_is_stored_once_and_in_the_first_split),
        scratch_test(splits_get_their_shares),
    };
    return cmocka_run_group_tests_name("plan", tests, NULL, NULL);
}
