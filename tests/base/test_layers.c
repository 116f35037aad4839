#include "base/layers.h"
#include "tests/support/support.h"

static mlpc_layers chosen;

static mlpc_status choose(const char *text) {
    mlpc_layers available = mlpc_layers_first(30);
    available.has[3] = false;
    return mlpc_layers_select(text, &available, "the fit", &chosen, &test_error);
}

static void choices_are_read(void **state) {
    (void)state;
    static const struct {
        const char *text;
        const char *canonical;
        size_t count;
    } cases[] = {
        {NULL, "0-2,4-29", 29}, {"all", "0-2,4-29", 29},  {"none", "none", 0},
        {"0", "0", 1},          {"2,4-29", "2,4-29", 27}, {" 9 , 5 - 6,6,08", "5-6,8-9", 4},
        {"7-7", "7", 1},
    };
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        assert_ok(choose(cases[index].text));
        assert_string_equal(mlpc_layers_format(&chosen).text, cases[index].canonical);
        assert_int_equal(mlpc_layers_count(&chosen), cases[index].count);
    }
}

static void mistakes_are_refused_and_change_nothing(void **state) {
    (void)state;
    static const char *const malformed[] = {"",    ",",   "1,",    ",1",  "-1",  "+1",    "1-",
                                            "5-4", "1 2", "1-2-4", "1.5", "0x1", "all,1", "1--2"};
    assert_ok(choose("7"));
    for (size_t index = 0; index < MLPC_COUNT(malformed); index++) {
        assert_fails(choose(malformed[index]), MLPC_ERROR_USAGE, "write numbers and ranges");
    }
    assert_fails(choose("1-5"), MLPC_ERROR_USAGE, "the fit has no layer 3; choose from 0-2,4-29");
    assert_fails(choose("256"), MLPC_ERROR_USAGE, "no layer 256");
    assert_fails(choose("4-99999999999999999999999"), MLPC_ERROR_USAGE, "no layer 30");
    assert_string_equal(mlpc_layers_format(&chosen).text, "7");
}

static void any_choice_reads_back_from_its_text(void **state) {
    (void)state;
    const mlpc_layers all = mlpc_layers_first(MLPC_MAX_LAYERS);
    mlpc_random random = {1};
    for (size_t round = 0; round <= 100; round++) {
        mlpc_layers layers;
        for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
            /* Pairs give the longest text. */
            layers.has[layer] = round == 1 ? layer % 3 : mlpc_random_below(&random, 100) < round;
        }
        assert_ok(
            mlpc_layers_select(mlpc_layers_format(&layers).text, &all, "", &chosen, &test_error));
        assert_memory_equal(&chosen, &layers, sizeof layers);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(choices_are_read),
        scratch_test(mistakes_are_refused_and_change_nothing),
        scratch_test(any_choice_reads_back_from_its_text),
    };
    return cmocka_run_group_tests_name("layers", tests, NULL, NULL);
}
