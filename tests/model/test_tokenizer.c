/* What the comparisons with Transformers cannot see: streaming, and input that Python cannot hold.
 */
#include "tests/support/support.h"
#include "text/tokenizer/tokenizer.h"

enum {
    LETTER_A,
    FIRST_BYTE, /* the two bytes of é */
    SECOND_BYTE,
    DOUBLE_A,
    END
};

static void write_tokenizer(void) {
    write_text("tokenizer.json",
               "{\"model\": {\"vocab\": {\"a\": 0, \"Ã\": 1, \"©\": 2, \"aa\": 3},"
               "             \"merges\": [\"a a\"]},"
               " \"added_tokens\": [{\"id\": 4, \"content\": \"<end>\", \"special\": true}],"
               " \"pre_tokenizer\": {\"type\": \"ByteLevel\"},"
               " \"decoder\": {\"type\": \"ByteLevel\"}}");
}

static mlpc_tokenizer *load(void) {
    mlpc_tokenizer *tokenizer;
    write_tokenizer();
    assert_ok(mlpc_tokenizer_load(&test_pool, ".", &tokenizer, &test_error));
    return tokenizer;
}

static void encoding_appends(void **state) {
    (void)state;
    mlpc_tokenizer *tokenizer = load();
    mlpc_buffer ids = {0};
    assert_ok(mlpc_tokenizer_encode(tokenizer, "aaaaaa", 3, true, &ids, &test_error));
    assert_ok(mlpc_tokenizer_encode(tokenizer, NULL, 0, true, &ids, &test_error));
    assert_ok(mlpc_tokenizer_encode(tokenizer, "<end>é", 7, true, &ids, &test_error));
    const int32_t expected[] = {DOUBLE_A, LETTER_A, END, FIRST_BYTE, SECOND_BYTE};
    assert_int_equal(ids.size, sizeof expected);
    assert_memory_equal(ids.data, expected, sizeof expected);
    mlpc_buffer_free(&ids);
}

static void invalid_text_is_refused(void **state) {
    (void)state;
    mlpc_tokenizer *tokenizer = load();
    mlpc_buffer ids = {0};
    assert_fails(mlpc_tokenizer_encode(tokenizer, "aaé", 3, false, &ids, &test_error),
                 MLPC_ERROR_INPUT, "not valid UTF-8 at byte 2");
    assert_fails(mlpc_tokenizer_encode(tokenizer, "\xED\xA0\x80", 3, false, &ids, &test_error),
                 MLPC_ERROR_INPUT, "not valid UTF-8 at byte 0");
    assert_int_equal(ids.size, 0);
}

static void a_character_waits_until_it_is_whole(void **state) {
    (void)state;
    static const struct {
        int32_t id;
        const char *text;
    } steps[] = {
        {LETTER_A, "a"},  {FIRST_BYTE, "a"},   {END, "a"},         {-1, "a"},
        {INT32_MAX, "a"}, {SECOND_BYTE, "aé"}, {FIRST_BYTE, "aé"},
    };
    mlpc_detokenizer detokenizer = {.tokenizer = load()};
    mlpc_buffer text = {0};
    for (size_t index = 0; index < MLPC_COUNT(steps); index++) {
        mlpc_detokenizer_push(&detokenizer, steps[index].id, &text);
        assert_string_equal(text.data, steps[index].text);
    }
    mlpc_detokenizer_finish(&detokenizer, &text);
    assert_string_equal(text.data, "aé\uFFFD");
    mlpc_buffer_free(&text);
}

static void the_folder_is_checked(void **state) {
    (void)state;
    mlpc_tokenizer *tokenizer;
    assert_fails(mlpc_tokenizer_load(&test_pool, ".", &tokenizer, &test_error), MLPC_ERROR_INPUT,
                 "tokenizer.json is missing");
    write_tokenizer();
    write_text("tokenizer_config.json", "{\"split_special_tokens\": true}");
    assert_fails(mlpc_tokenizer_load(&test_pool, ".", &tokenizer, &test_error), MLPC_ERROR_INPUT,
                 "option \"split_special_tokens\" is not supported");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(encoding_appends),
        scratch_test(invalid_text_is_refused),
        scratch_test(a_character_waits_until_it_is_whole),
        scratch_test(the_folder_is_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
