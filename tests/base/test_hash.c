#include <string.h>

#include "base/hash.h"
#include "tests/support/support.h"

/* The standard's test vectors. */
#define OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define OF_ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
#define OF_A_MILLION_AS "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"

static void bytes_match_the_known_vectors(void **state) {
    (void)state;
    mlpc_digest digest;
    assert_ok(mlpc_hash_bytes("", 0, &digest, &test_error));
    assert_string_equal(digest.hex, OF_NOTHING);
    assert_ok(mlpc_hash_bytes("abc", 3, &digest, &test_error));
    assert_string_equal(digest.hex, OF_ABC);
}

static void pieces_hash_as_the_whole(void **state) {
    (void)state;
    mlpc_hasher hasher = mlpc_hasher_begin();
    mlpc_hasher_add(&hasher, "a", 1);
    mlpc_hasher_add(&hasher, "", 0);
    mlpc_hasher_add(&hasher, "bc", 2);
    mlpc_digest digest;
    assert_ok(mlpc_hasher_end(&hasher, &digest, &test_error));
    assert_string_equal(digest.hex, OF_ABC);
}

static void a_file_of_many_blocks_is_read_whole(void **state) {
    (void)state;
    static char text[1000000 + 1];
    memset(text, 'a', sizeof text - 1);
    write_text("long", text);
    mlpc_digest digest;
    assert_ok(mlpc_hash_file("long", &digest, &test_error));
    assert_string_equal(digest.hex, OF_A_MILLION_AS);
    assert_fails(mlpc_hash_file("absent", &digest, &test_error), MLPC_ERROR_INPUT, "absent");
}

static void blobs_match_git_hash_object(void **state) {
    (void)state;
    write_text("empty", "");
    write_text("hello", "hello\n");
    mlpc_digest digest;
    assert_ok(mlpc_hash_git_blob("empty", &digest, &test_error));
    assert_string_equal(digest.hex, "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391");
    assert_ok(mlpc_hash_git_blob("hello", &digest, &test_error));
    assert_string_equal(digest.hex, "ce013625030ba8dba906f756967f9e9ca394464a");
}

static void digests_are_parsed_and_compared(void **state) {
    (void)state;
    mlpc_digest digest;
    assert_true(mlpc_digest_parse(OF_ABC "  payload.bin", &digest));
    assert_true(mlpc_digest_equal(&digest, &(mlpc_digest){OF_ABC}));
    assert_false(mlpc_digest_equal(&digest, &(mlpc_digest){OF_NOTHING}));
    assert_false(mlpc_digest_parse("ba7816bf", &digest));
    assert_false(mlpc_digest_parse("B" OF_ABC, &digest));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(bytes_match_the_known_vectors),
        scratch_test(pieces_hash_as_the_whole),
        scratch_test(a_file_of_many_blocks_is_read_whole),
        scratch_test(blobs_match_git_hash_object),
        scratch_test(digests_are_parsed_and_compared),
    };
    return cmocka_run_group_tests_name("hash", tests, NULL, NULL);
}
