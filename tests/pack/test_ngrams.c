/* The limits that bound a draft table. test_drafts.py checks the counts themselves. */
#include "pack/ngrams.h"
#include "tests/support/support.h"

enum { LENGTH = 3001 };

/* The first half repeats 1, 2, 3; the second half repeats nothing. */
static mlpc_drafts count_with(mlpc_ngram_limits limits, size_t *positions) {
    int32_t tokens[LENGTH];
    for (int32_t position = 0; position < LENGTH; position++) {
        tokens[position] = position <= LENGTH / 2 ? 1 + position % 3 : position;
    }
    const mlpc_corpus corpus = {.count = 1,
                                .keys = (const uint64_t[]){7},
                                .splits = (const uint8_t[]){MLPC_SPLIT_TUNE},
                                .lengths = (const uint32_t[]){LENGTH},
                                .tokens = tokens,
                                .kinds = (const uint8_t[LENGTH]){MLPC_KIND_PROMPT}};
    mlpc_drafts drafts;
    assert_ok(
        mlpc_ngrams_count(&test_pool, &corpus, true, limits, &drafts, positions, &test_error));
    return drafts;
}

static void each_order_keeps_its_commonest_entries(void **state) {
    (void)state;
    size_t positions;
    const mlpc_drafts drafts = count_with((mlpc_ngram_limits){SIZE_MAX, 3, 1}, &positions);
    assert_int_equal(positions, LENGTH - 1);
    assert_int_equal(drafts.count, 3 * MLPC_DRAFT_ORDERS);
    for (size_t entry = 0; entry < drafts.count; entry++) {
        assert_in_range(drafts.counts[entry], 495, 500);
    }
    size_t first;
    const int32_t text[] = {3, 1};
    assert_int_equal(mlpc_drafts_find(&drafts, mlpc_context_key(text + 2, 2), &first), 1);
    assert_int_equal(drafts.tokens[first], 2);
    assert_int_equal(drafts.totals[first], 500);
    assert_int_equal(mlpc_drafts_find(&drafts, 0, &first), 0);
    assert_int_equal(mlpc_drafts_find(&drafts, UINT64_MAX, &first), 0);
}

static void too_many_positions_are_sampled_evenly(void **state) {
    (void)state;
    size_t positions;
    const mlpc_drafts drafts = count_with((mlpc_ngram_limits){100, SIZE_MAX, 1}, &positions);
    assert_int_equal(positions, 100);
    size_t halves[2] = {0};
    for (size_t entry = 0; entry < drafts.count; entry++) {
        halves[drafts.tokens[entry] > 3] += drafts.counts[entry];
    }
    assert_int_equal(halves[0], 50 * MLPC_DRAFT_ORDERS);
    assert_int_equal(halves[1], 50 * MLPC_DRAFT_ORDERS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(each_order_keeps_its_commonest_entries),
        scratch_test(too_many_positions_are_sampled_evenly),
    };
    return cmocka_run_group_tests_name("ngrams", tests, NULL, NULL);
}
