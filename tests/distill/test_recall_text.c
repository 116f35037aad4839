/* Generated text, of tokens that each stand once in the source. */
#include "distill/recall_text.h"
#include "tests/support/support.h"

enum { MOST = 2048 };

static int32_t *rising_tokens(size_t count) {
    int32_t *tokens = MLPC_NEW(&test_pool, int32_t, count);
    for (size_t index = 0; index < count; index++) {
        tokens[index] = (int32_t)index;
    }
    return tokens;
}

/* The tokens from `first` on that do not go on from the one before, and yet can be copied. */
static size_t count_recalled(const int32_t *tokens, size_t first, size_t end, size_t distance) {
    size_t count = 0;
    for (size_t at = first > 0 ? first : 1; at < end; at++) {
        bool is_copy = false;
        for (size_t earlier = 1; earlier + distance <= at; earlier++) {
            is_copy |= tokens[earlier] == tokens[at] && tokens[earlier - 1] == tokens[at - 1];
        }
        count += is_copy && tokens[at] != tokens[at - 1] + 1;
    }
    return count;
}

static void mixed_text_has_codes_from_far_back(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        int32_t *tokens = rising_tokens(MOST);
        mlpc_recall_writer writer = {.random = {seed}};
        assert_int_equal(mlpc_recall_text_mix(&writer, tokens, MOST, NULL), MLPC_OK);
        assert_true(count_recalled(tokens, 0, MOST, 256) >= 15);
    }
}

static void a_probe_recalls_at_its_end_alone(void **state) {
    (void)state;
    enum { RECALLED = 64 };
    int32_t *tokens = rising_tokens(MOST);
    mlpc_recall_writer writer = {.random = {1}};
    assert_int_equal(mlpc_recall_text_probe(&writer, tokens, MOST, RECALLED, NULL), MLPC_OK);
    assert_int_equal(count_recalled(tokens, 0, MOST - RECALLED, 1), 0);
    assert_true(count_recalled(tokens, MOST - RECALLED, MOST, MOST / 3) >= RECALLED / 3);
}

static void a_text_of_any_length_keeps_to_its_own_tokens(void **state) {
    (void)state;
    for (size_t length = 1; length < 100; length++) {
        int32_t *tokens = rising_tokens(length);
        mlpc_recall_writer writer = {.random = {length}};
        assert_int_equal(mlpc_recall_text_mix(&writer, tokens, length, NULL), MLPC_OK);
        assert_int_equal(mlpc_recall_text_probe(&writer, tokens, length, length / 4, NULL),
                         MLPC_OK);
        for (size_t index = 0; index < length; index++) {
            assert_in_range(tokens[index], 0, length - 1);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(mixed_text_has_codes_from_far_back),
        scratch_test(a_probe_recalls_at_its_end_alone),
        scratch_test(a_text_of_any_length_keeps_to_its_own_tokens),
    };
    return cmocka_run_group_tests_name("recall text", tests, NULL, NULL);
}
