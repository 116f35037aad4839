#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/support.h"

static mlpc_names list(const char *folder) {
    mlpc_names names;
    assert_ok(mlpc_folder_list(&test_pool, folder, &names, &test_error));
    return names;
}

static mlpc_status try_to_read(const char *path, size_t limit) {
    char *bytes;
    size_t size;
    return mlpc_file_read(&test_pool, path, limit, &bytes, &size, &test_error);
}

static void paths_join_and_split(void **state) {
    (void)state;
    assert_string_equal(mlpc_path_join("a", "b").text, "a/b");
    assert_string_equal(mlpc_path_join("a/", "b").text, "a/b");
    assert_string_equal(mlpc_path_parent("a/b/").text, "a");
    assert_string_equal(mlpc_path_parent("a").text, ".");
    assert_string_equal(mlpc_path_parent("/a").text, "/");
    assert_string_equal(mlpc_path_name("a/b.c").text, "b.c");
    assert_string_equal(mlpc_path_name("a/b//").text, "b");
    assert_string_equal(mlpc_path_name("a").text, "a");
}

static void a_path_that_was_cut_names_no_file(void **state) {
    (void)state;
    write_text("file", "");
    char slashes[4092] = "";
    memset(slashes, '/', sizeof slashes - 1);
    assert_fails(try_to_read(mlpc_path_format(".%sfile-and-more", slashes).text, 9),
                 MLPC_ERROR_INPUT, "");
}

static void paths_that_leave_their_folder_are_known(void **state) {
    (void)state;
    static const char *const inside[] = {"a", "a/b.c", ".hidden", "...", "a..b", "caf\xc3\xa9"};
    static const char *const outside[] = {"",   ".",    "..",  "/a",   "../a", "a/..",
                                          "a/", "a//b", "./a", "a\\b", "a\nb"};
    for (size_t index = 0; index < MLPC_COUNT(inside); index++) {
        assert_true(mlpc_path_stays_inside(inside[index]));
    }
    for (size_t index = 0; index < MLPC_COUNT(outside); index++) {
        assert_false(mlpc_path_stays_inside(outside[index]));
    }
}

static void links_lead_to_the_same_file(void **state) {
    (void)state;
    write_text("file", "x");
    write_text("copy", "x");
    assert_int_equal(symlink("file", "soft"), 0);
    assert_int_equal(link("file", "hard"), 0);
    assert_true(mlpc_path_same("soft", "hard"));
    assert_false(mlpc_path_same("file", "copy"));
    assert_false(mlpc_path_same("absent", "absent"));
}

static void a_path_is_found_within_a_folder_however_it_is_spelled(void **state) {
    (void)state;
    write_text("real/sub/file", "");
    assert_int_equal(symlink("real/sub", "link"), 0);
    static const struct {
        const char *path;
        const char *folder;
        bool within;
    } cases[] = {
        {"real", "real/", true},         {"real/sub/file", "./real", true},
        {"link/new/deep", "real", true}, {"link/../new", "real", true},
        {"new/deep", "new", true},       {"new//./deep", "./new/deep/", true},
        {"new/../link/a", "real", true}, {"new", "/", true},
        {"real", "real/sub", false},     {"real.work", "real", false},
        {"new.work", "new", false},      {"new/../other", "new", false},
    };
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        if (mlpc_path_lies_within(cases[index].path, cases[index].folder) != cases[index].within) {
            fail_msg("wrong about %s and %s", cases[index].path, cases[index].folder);
        }
    }
}

static void only_regular_files_within_the_limit_are_read(void **state) {
    (void)state;
    write_text("file", "12345");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_ok(try_to_read("file", 5));
    assert_fails(try_to_read("file", 4), MLPC_ERROR_INPUT, "file: is 5 B");
    assert_fails(try_to_read("absent", 9), MLPC_ERROR_INPUT, "absent: cannot open");
    assert_fails(try_to_read(".", 9), MLPC_ERROR_INPUT, "not a regular file");
    assert_fails(try_to_read("pipe", 9), MLPC_ERROR_INPUT, "not a regular file");
}

static void a_mapping_survives_eviction(void **state) {
    (void)state;
    const char *text = mlpc_pool_format(&test_pool, "%200000s", "end");
    write_text("file", text);
    write_text("empty", "");
    mlpc_mapping mapping;
    assert_ok(mlpc_file_map(&test_pool, "file", &mapping, &test_error));
    assert_int_equal(mapping.size, 200000);
    mlpc_mapping_evict(mapping.bytes + 1, mapping.size - 1);
    assert_memory_equal(mapping.bytes, text, mapping.size);
    assert_ok(mlpc_file_map(&test_pool, "empty", &mapping, &test_error));
    assert_null(mapping.bytes);
    assert_int_equal(mapping.size, 0);
}

static void a_writer_replaces_the_file_only_on_closing(void **state) {
    (void)state;
    write_text("file", "old");
    mlpc_writer writer;
    assert_ok(mlpc_writer_open(&writer, "file", &test_error));
    mlpc_writer_put(&writer, "new", 3);
    mlpc_writer_put(&writer, "er", 2);
    assert_string_equal(read_text("file"), "old");
    assert_ok(mlpc_writer_close(&writer, &test_error));
    assert_string_equal(read_text("file"), "newer");
    assert_int_equal(list(".").count, 1);
}

static void a_full_disk_keeps_the_old_file(void **state) {
    (void)state;
    write_text("file", "old");
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max}), 0);
    const mlpc_status status = mlpc_file_write("file", "too long", 8, &test_error);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_fails(status, MLPC_ERROR_IO, "free some space");
    assert_string_equal(read_text("file"), "old");
    assert_int_equal(list(".").count, 1);
}

static void folders_are_created_with_their_parents(void **state) {
    (void)state;
    assert_ok(mlpc_folder_create("a/b//c/", &test_error));
    assert_ok(mlpc_folder_create("a/b", &test_error));
    assert_true(mlpc_path_is_folder("a/b/c"));
    assert_ok(mlpc_path_sync("a", &test_error));
    write_text("file", "");
    assert_fails(mlpc_folder_create("file/d", &test_error), MLPC_ERROR_INPUT,
                 "file: cannot create");
}

static void listings_are_sorted_bytewise(void **state) {
    (void)state;
    write_text("a", "");
    write_text("B", "");
    write_text(".c", "");
    const mlpc_names names = list(".");
    assert_int_equal(names.count, 3);
    assert_string_equal(names.items[0], ".c");
    assert_string_equal(names.items[1], "B");
    assert_string_equal(names.items[2], "a");
}

static void removal_follows_no_link(void **state) {
    (void)state;
    write_text("kept/file", "x");
    write_text("doomed/deep/file", "x");
    assert_int_equal(symlink("../kept", "doomed/link"), 0);
    assert_ok(mlpc_path_remove("doomed", &test_error));
    assert_ok(mlpc_path_remove("doomed", &test_error));
    assert_false(mlpc_path_exists("doomed"));
    assert_true(mlpc_path_exists("kept/file"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(paths_join_and_split),
        scratch_test(a_path_that_was_cut_names_no_file),
        scratch_test(paths_that_leave_their_folder_are_known),
        scratch_test(links_lead_to_the_same_file),
        scratch_test(a_path_is_found_within_a_folder_however_it_is_spelled),
        scratch_test(only_regular_files_within_the_limit_are_read),
        scratch_test(a_mapping_survives_eviction),
        scratch_test(a_writer_replaces_the_file_only_on_closing),
        scratch_test(a_full_disk_keeps_the_old_file),
        scratch_test(folders_are_created_with_their_parents),
        scratch_test(listings_are_sorted_bytewise),
        scratch_test(removal_follows_no_link),
    };
    return cmocka_run_group_tests_name("files", tests, NULL, NULL);
}
