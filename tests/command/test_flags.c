#include <string.h>

#include "command/flags.h"
#include "tests/support/support.h"

static struct {
    const char *path;
    bool force;
    const char *model;
    const char *system;
    mlpc_names files;
    size_t limit;
    double tau;
    size_t budget;
    int answers;
} given;

static const mlpc_flag FLAGS[] = {
    MLPC_FLAG(TEXT, "", "PATH", &given.path, "the input"),
    MLPC_FLAG(SWITCH, "--force", NULL, &given.force, "replace it"),
    MLPC_FLAG(TEXT, "-m, --model", "NAME", &given.model, "the model"),
    MLPC_FLAG(PROSE, "--system", "TEXT", &given.system, "the system prompt"),
    MLPC_FLAG(TEXTS, "-f, --file", "FILE", &given.files, "documents"),
    MLPC_RANGE_FLAG(WHOLE, "--limit", "N", &given.limit, 1, 0x1p53, "at most these"),
    MLPC_RANGE_FLAG(NUMBER, "--tau", "T", &given.tau, 0, 1, "the error budget"),
    MLPC_FLAG(BYTES, "--budget", "SIZE", &given.budget, "the size"),
    MLPC_FLAG(CHOICE, "--answers", "keep|generate", &given.answers, "logged answers"),
};

static mlpc_status parse(char **arguments) {
    memset(&given, 0, sizeof given);
    given.tau = 0.5;
    return mlpc_flags_parse(&test_pool, FLAGS, MLPC_COUNT(FLAGS), arguments, NULL, &test_error);
}
#define PARSE(...) parse((char *[]){__VA_ARGS__, NULL})

static void every_type_is_read(void **state) {
    (void)state;
    assert_ok(PARSE("--force", "fit", "--system", "caf\xc3\xa9", "--limit", "9007199254740991",
                    "--tau=1e-3", "--budget", "32MiB", "--answers", "generate"));
    assert_true(given.force);
    assert_string_equal(given.path, "fit");
    assert_string_equal(given.system, "caf\xc3\xa9");
    assert_int_equal(given.limit, 9007199254740991);
    assert_close(given.tau, 0.001, 0);
    assert_int_equal(given.budget, 32 << 20);
    assert_int_equal(given.answers, 1);
}

static void a_value_may_be_attached_or_follow(void **state) {
    (void)state;
    assert_ok(PARSE("-f", "a", "-fb", "--file", "-", "--file=d=e", "-mold", "--model", "new",
                    "--system="));
    static const char *const files[] = {"a", "b", "-", "d=e"};
    assert_int_equal(given.files.count, MLPC_COUNT(files));
    for (size_t index = 0; index < MLPC_COUNT(files); index++) {
        assert_string_equal(given.files.items[index], files[index]);
    }
    assert_string_equal(given.model, "new");
    assert_string_equal(given.system, "");
    assert_close(given.tau, 0.5, 0);
}

static void two_dashes_end_the_flags(void **state) {
    (void)state;
    assert_ok(PARSE("--", "--force"));
    assert_string_equal(given.path, "--force");
    assert_false(given.force);
}

static void mistakes_name_the_flag_and_the_remedy(void **state) {
    (void)state;
    static const struct {
        char *first;
        char *second;
        const char *message;
    } cases[] = {
        {"--mod", "x", "unknown flag --mod; see --help"},
        {"--models", "x", "unknown flag"},
        {"-x", NULL, "unknown flag -x"},
        {"--PATH", "x", "unknown flag"},
        {"--force=no", NULL, "--force takes no value"},
        {"-m", NULL, "--model needs a value: the model"},
        {"--model", "", "--model needs a value"},
        {"--model=", "x", "--model needs a value"},
        {"--limit", "0", "--limit 0: give a whole number from 1 to 9007199254740992"},
        {"--limit", "-1", "whole number"},
        {"--limit", "1.5", "whole number"},
        {"--limit", "1e30", "whole number"},
        {"--tau", "nan", "--tau nan: give a number from 0 to 1"},
        {"--tau", "0,5", "give a number"},
        {"--tau", " ", "give a number"},
        {"--budget", "lots", "--budget lots: give a size"},
        {"--answers", "kee", "give one of keep|generate"},
        {"--answers", "keep|generate", "give one of"},
        {"--system", "caf\xe9", "--system is not UTF-8"},
        {"one", "two", "unexpected argument \"two\""},
        {"", NULL, "unexpected argument"},
    };
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        assert_fails(PARSE(cases[index].first, cases[index].second), MLPC_ERROR_USAGE,
                     cases[index].message);
    }
}

static void the_table_writes_the_help(void **state) {
    (void)state;
    mlpc_buffer text = {0};
    mlpc_flags_describe(FLAGS, 3, &text);
    assert_string_equal(mlpc_buffer_finish(&text, &test_pool),
                        "  PATH                      the input\n"
                        "  --force                   replace it\n"
                        "  -m, --model NAME          the model\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(every_type_is_read),
        scratch_test(a_value_may_be_attached_or_follow),
        scratch_test(two_dashes_end_the_flags),
        scratch_test(mistakes_name_the_flag_and_the_remedy),
        scratch_test(the_table_writes_the_help),
    };
    return cmocka_run_group_tests_name("flags", tests, NULL, NULL);
}
