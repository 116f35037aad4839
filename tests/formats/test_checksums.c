#include "formats/checksums.h"
#include "tests/support/damage.h"

/* The published hashes of "abc" and of nothing. */
#define ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
#define EMPTY "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

static const char LIST[] = EMPTY "  a b\n" ABC "  a/c\n";
static mlpc_checksums checksums;

static void make_folder(void) {
    write_text("out/a/c", "abc");
    write_text("out/a b", "");
    assert_ok(mlpc_checksums_write("out", NULL, 1, &test_error));
}

static mlpc_status verify(void) {
    MLPC_TRY(mlpc_checksums_read(&test_pool, "out", &checksums, &test_error));
    MLPC_TRY(mlpc_checksums_check(&checksums, "out", "a b", &test_error));
    return mlpc_checksums_check(&checksums, "out", "a/c", &test_error);
}

static void the_list_is_sorted_and_never_names_itself(void **state) {
    (void)state;
    make_folder();
    assert_string_equal(read_text("out/SHA256SUMS"), LIST);
    assert_ok(verify());
    assert_ok(mlpc_checksums_write("out", NULL, 3, &test_error));
    assert_string_equal(read_text("out/SHA256SUMS"), LIST);
}

static void kept_entries_yield_to_fresh_files(void **state) {
    (void)state;
    make_folder();
    assert_ok(verify());
    write_text("new/a/c", "");
    write_text("new/0", "abc");
    assert_ok(mlpc_checksums_write("new", &checksums, 1, &test_error));
    assert_string_equal(read_text("new/SHA256SUMS"), ABC "  0\n" EMPTY "  a b\n" EMPTY "  a/c\n");
}

static void a_changed_missing_or_unlisted_file_is_named(void **state) {
    (void)state;
    make_folder();
    write_text("out/a/c", "abd");
    assert_fails(verify(), MLPC_ERROR_CHECKSUM, "out/a/c: does not match");
    assert_ok(mlpc_path_remove("out/a", &test_error));
    assert_fails(verify(), MLPC_ERROR_CORRUPT, "out/a/c: is missing");
    assert_fails(mlpc_checksums_check(&checksums, "out", "a", &test_error), MLPC_ERROR_CORRUPT,
                 "does not list a;");
}

static void a_path_that_leaves_the_folder_is_refused(void **state) {
    (void)state;
    static const char *const paths[] = {"../a", "/a", "a/../../b", "a\\b", "a\r"};
    for (size_t index = 0; index < MLPC_COUNT(paths); index++) {
        write_text("out/SHA256SUMS", mlpc_path_format("%s" ABC "  %s\n", LIST, paths[index]).text);
        assert_fails(verify(), MLPC_ERROR_CORRUPT, "line 3 names a path that is not inside");
    }
}

static void try_list(const damage *done) {
    (void)done;
    const mlpc_status status = verify();
    assert_fails(status, status == MLPC_ERROR_CHECKSUM ? status : MLPC_ERROR_CORRUPT, "SHA256SUMS");
}

static void no_damage_to_the_list_goes_unnoticed(void **state) {
    (void)state;
    make_folder();
    for_each_damage("out/SHA256SUMS", try_list);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_list_is_sorted_and_never_names_itself),
        scratch_test(kept_entries_yield_to_fresh_files),
        scratch_test(a_changed_missing_or_unlisted_file_is_named),
        scratch_test(a_path_that_leaves_the_folder_is_refused),
        scratch_test(no_damage_to_the_list_goes_unnoticed),
    };
    return cmocka_run_group_tests_name("checksums", tests, NULL, NULL);
}
