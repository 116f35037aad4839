#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"
#include "tests/support/support.h"

static const char *const NOTHING[] = {NULL};
static mlpc_output *output;

static mlpc_status begin(const char *path) {
    return mlpc_output_begin(&test_pool, path, "marker", "a thing", &output, &test_error);
}

static void stage(const char *name, const char *text) {
    write_text(mlpc_path_join(output->staging.text, name).text, text);
}

static void commit(const char *const *superseded) {
    assert_ok(mlpc_output_commit(output, superseded, &test_error));
    mlpc_pool_clear(&test_pool);
}

static void assert_listing(const char *folder, const char *expected) {
    mlpc_names names;
    assert_ok(mlpc_folder_list(&test_pool, folder, &names, &test_error));
    const char *listing = "";
    for (size_t index = 0; index < names.count; index++) {
        listing =
            mlpc_pool_format(&test_pool, "%s%s%s", listing, index ? " " : "", names.items[index]);
    }
    assert_string_equal(listing, expected);
}

static void an_output_appears_only_when_committed(void **state) {
    (void)state;
    assert_ok(mlpc_folder_create("deep/empty", &test_error));
    static const char *const paths[] = {"deep/new", "deep/slash/", "deep/empty", "deep/er/still"};
    for (size_t index = 0; index < MLPC_COUNT(paths); index++) {
        const mlpc_path marker = mlpc_path_join(paths[index], "marker");
        assert_ok(begin(paths[index]));
        assert_ok(mlpc_output_check_free(output, false, &test_error));
        stage("marker", "new");
        assert_false(mlpc_path_exists(marker.text));
        commit(NOTHING);
        assert_string_equal(read_text(marker.text), "new");
    }
    assert_listing("deep", "empty er new slash");
}

static void an_abandoned_output_leaves_things_as_they_were(void **state) {
    (void)state;
    write_text("old/marker", "old");
    assert_ok(begin("old"));
    assert_fails(mlpc_output_check_free(output, false, &test_error), MLPC_ERROR_USAGE,
                 "old: already holds a thing; give --force");
    assert_ok(mlpc_output_check_free(output, true, &test_error));
    stage("marker", "new");
    assert_ok(begin("absent"));
    stage("marker", "new");
    mlpc_pool_clear(&test_pool);
    assert_listing(".", "old");
    assert_string_equal(read_text("old/marker"), "old");
}

static void old_entries_carry_over_unless_replaced_or_superseded(void **state) {
    (void)state;
    static const char *const old[] = {"marker",       "a.bin",  "notes",        "sub/b.bin",
                                      "sub/replaced", "gone/c", "was_folder/d", "was_file"};
    for (size_t index = 0; index < MLPC_COUNT(old); index++) {
        write_text(mlpc_path_join("out", old[index]).text, "old");
    }
    assert_int_equal(symlink("nowhere", "out/link"), 0);
    assert_int_equal(link("out/marker", "reader"), 0);
    assert_ok(begin("out"));
    stage("marker", "new");
    stage("sub/replaced", "new");
    stage("was_folder", "new");
    stage("was_file/e", "new");
    commit((const char *const[]){"*.bin", "gone", NULL});
    assert_listing("out", "link marker notes sub was_file was_file.old was_folder was_folder.old");
    assert_string_equal(read_text("out/was_file.old"), "old");
    assert_string_equal(read_text("out/was_folder.old/d"), "old");
    assert_listing("out/sub", "b.bin replaced");
    assert_string_equal(read_text("out/notes"), "old");
    assert_string_equal(read_text("out/sub/replaced"), "new");
    assert_string_equal(read_text("out/was_folder"), "new");
    assert_string_equal(read_text("reader"), "old");
    assert_listing(".", "out reader");
}

static void private_folders_stay_private(void **state) {
    (void)state;
    static const char *const folders[] = {"out", "out/sub"};
    write_text("out/marker", "old");
    write_text("out/sub/secret", "old");
    for (size_t index = 0; index < MLPC_COUNT(folders); index++) {
        assert_int_equal(chmod(folders[index], 0700), 0);
    }
    assert_ok(begin("out"));
    struct stat facts;
    assert_int_equal(stat("out.mlpc-partial", &facts), 0);
    assert_int_equal(facts.st_mode & ALLPERMS, 0700);
    commit(NOTHING);
    for (size_t index = 0; index < MLPC_COUNT(folders); index++) {
        assert_int_equal(stat(folders[index], &facts), 0);
        assert_int_equal(facts.st_mode & ALLPERMS, 0700);
    }
}

static void a_second_writer_is_refused_and_disturbs_nothing(void **state) {
    (void)state;
    write_text("out/marker", "old");
    assert_int_equal(symlink("out", "alias"), 0);
    assert_ok(begin("out"));
    stage("marker", "first");
    assert_true(mlpc_output_unfinished_bytes("alias") > 0);
    static const char *const spellings[] = {"out", "./out/", "alias"};
    for (size_t index = 0; index < MLPC_COUNT(spellings); index++) {
        mlpc_pool pool = {0};
        mlpc_output *second;
        assert_fails(mlpc_output_begin(&pool, spellings[index], "marker", "", &second, &test_error),
                     MLPC_ERROR_USAGE, "another process is writing it");
        mlpc_pool_clear(&pool);
    }
    commit(NOTHING);
    assert_string_equal(read_text("out/marker"), "first");
    assert_ok(begin("out"));
}

static void foreign_paths_are_refused_before_any_work(void **state) {
    (void)state;
    write_text("home/thesis", "mine");
    assert_int_equal(symlink("unmounted/disk", "dangling"), 0);
    assert_fails(begin("home"), MLPC_ERROR_USAGE, "home: holds other files and is not a thing");
    assert_fails(begin("home/thesis"), MLPC_ERROR_USAGE, "is a file");
    assert_fails(begin("home/thesis/out"), MLPC_ERROR_INPUT, "home/thesis: cannot create");
    assert_fails(begin("."), MLPC_ERROR_USAGE, "the current folder");
    assert_fails(begin(""), MLPC_ERROR_USAGE, "give -o");
    assert_fails(begin(NULL), MLPC_ERROR_USAGE, "give -o");
    assert_fails(begin("dangling"), MLPC_ERROR_USAGE, "dangling: is a link to nothing");
    assert_fails(begin("dangling/"), MLPC_ERROR_USAGE, "is a link to nothing");
    mlpc_pool_clear(&test_pool);
    assert_listing(".", "dangling home");
    assert_listing("home", "thesis");
}

static void a_linked_output_is_replaced_where_it_lies(void **state) {
    (void)state;
    write_text("disk/real/marker", "old");
    assert_int_equal(symlink("disk/real", "out"), 0);
    assert_ok(begin("out"));
    stage("marker", "new");
    commit(NOTHING);
    assert_string_equal(read_text("disk/real/marker"), "new");
    assert_true(mlpc_path_same("out", "disk/real"));
    assert_listing("disk", "real");
}

/* What a writer leaves if it is killed between the two renames of a swap. */
static void the_next_writer_clears_up_after_a_killed_one(void **state) {
    (void)state;
    write_text("out.mlpc-partial/lock", "");
    write_text("out.mlpc-partial/old/marker", "old");
    write_text("out.mlpc-partial/new/half", "");
    assert_ok(begin("out"));
    assert_true(output->occupied);
    assert_string_equal(read_text("out/marker"), "old");
    assert_listing(output->staging.text, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(an_output_appears_only_when_committed),
        scratch_test(an_abandoned_output_leaves_things_as_they_were),
        scratch_test(old_entries_carry_over_unless_replaced_or_superseded),
        scratch_test(private_folders_stay_private),
        scratch_test(a_second_writer_is_refused_and_disturbs_nothing),
        scratch_test(foreign_paths_are_refused_before_any_work),
        scratch_test(a_linked_output_is_replaced_where_it_lies),
        scratch_test(the_next_writer_clears_up_after_a_killed_one),
    };
    return cmocka_run_group_tests_name("output", tests, NULL, NULL);
}
