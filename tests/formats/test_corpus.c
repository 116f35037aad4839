#include "formats/corpus.h"
#include "tests/support/damage.h"

static const mlpc_corpus CORPUS = {
    .count = 3,
    .keys = (const uint64_t[]){UINT64_MAX, 5, 1},
    .splits = (const uint8_t[]){MLPC_SPLIT_TUNE, MLPC_SPLIT_TEST, MLPC_SPLIT_FIT},
    .copies = (const uint32_t[]){1, 4, 1},
    .lengths = (const uint32_t[]){1, 2, 3},
    .token_count = 6,
    .tokens = (const int32_t[]){10, 20, 21, 30, 31, 32},
    .kinds = (const uint8_t[]){0, 0, 1, 0, 0, 1},
};

static void a_stripped_corpus_keeps_every_key_and_no_token(void **state) {
    (void)state;
    mlpc_corpus corpus;
    assert_ok(mlpc_corpus_strip(&test_pool, &CORPUS, &corpus, &test_error));
    assert_ok(mlpc_corpus_write(".", &corpus, &test_error));
    assert_ok(mlpc_corpus_open(&test_pool, ".", &corpus, &test_error));
    assert_int_equal(corpus.count, 3);
    assert_int_equal(corpus.token_count, 0);
    assert_memory_equal(corpus.copies, CORPUS.copies, 3 * sizeof(uint32_t));
    assert_memory_equal(corpus.lengths, ((uint32_t[]){0, 0, 0}), 3 * sizeof(uint32_t));

    mlpc_key_set seen;
    assert_ok(mlpc_corpus_keys(&test_pool, &corpus, MLPC_SPLIT_CERTIFY, &seen, &test_error));
    assert_true(mlpc_key_set_has(&seen, UINT64_MAX) && mlpc_key_set_has(&seen, 1));
    assert_false(mlpc_key_set_has(&seen, 5));
}

static void try_corpus(const damage *done) {
    mlpc_corpus corpus;
    const mlpc_status status = mlpc_corpus_open(&test_pool, ".", &corpus, &test_error);
    if (status != MLPC_OK || done->is_cut) {
        assert_fails(status, MLPC_ERROR_CORRUPT, MLPC_CORPUS_NAME);
        return;
    }
    assert_memory_equal(corpus.lengths, CORPUS.lengths, 3 * sizeof(uint32_t));
    for (size_t document = 0; document < corpus.count; document++) {
        assert_true(corpus.splits[document] < MLPC_SPLIT_COUNT);
    }
}

static void damaged_lengths_and_splits_are_refused(void **state) {
    (void)state;
    assert_ok(mlpc_corpus_write(".", &CORPUS, &test_error));
    for_each_damage(MLPC_CORPUS_NAME, try_corpus);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_stripped_corpus_keeps_every_key_and_no_token),
        scratch_test(damaged_lengths_and_splits_are_refused),
    };
    return cmocka_run_group_tests_name("corpus", tests, NULL, NULL);
}
