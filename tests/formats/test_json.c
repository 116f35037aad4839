#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/json.h"
#include "tests/support/support.h"

#define HASH "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static mlpc_status try_to_parse(const char *text, cJSON **root) {
    return mlpc_json_parse(&test_pool, "f.json", text, strlen(text), root, &test_error);
}

static const cJSON *parse(const char *text) {
    cJSON *root;
    assert_ok(try_to_parse(text, &root));
    return root;
}

static mlpc_json_reader new_reader(void) {
    return (mlpc_json_reader){"f.json", &test_error, MLPC_OK};
}

static void members_are_read_by_type(void **state) {
    (void)state;
    const cJSON *root = parse("\xef\xbb\xbf{\"size\": 5000000000, \"number\": 1e-3, \"flag\": true,"
                              "\"text\": \"caf\\u00e9\", \"list\": [1, 2], \"none\": null,"
                              "\"hash\": \"" HASH "\"}\r\n");
    mlpc_json_reader reader = new_reader();
    assert_int_equal(mlpc_json_size(&reader, root, "size", 0, SIZE_MAX), 5000000000);
    assert_close(mlpc_json_number(&reader, root, "number", 0, 1), 1e-3, 0);
    assert_true(mlpc_json_bool(&reader, root, "flag"));
    assert_string_equal(mlpc_json_string(&reader, root, "text"), "caf\xc3\xa9");
    assert_int_equal(cJSON_GetArraySize(mlpc_json_array(&reader, root, "list")), 2);
    assert_string_equal(mlpc_json_digest(&reader, root, "hash").hex, HASH);
    assert_ok(reader.status);
    assert_null(mlpc_json_get(root, "none"));
    assert_null(mlpc_json_get(root, "SIZE"));
    assert_null(mlpc_json_get(NULL, "size"));
}

static void broken_text_is_refused(void **state) {
    (void)state;
    cJSON *root;
    assert_fails(try_to_parse("", &root), MLPC_ERROR_CORRUPT, "f.json: not valid JSON at byte 0");
    assert_fails(try_to_parse("{\"a\": 1", &root), MLPC_ERROR_CORRUPT, "not valid JSON");
    assert_fails(try_to_parse("{} {}", &root), MLPC_ERROR_CORRUPT, "at byte 3");
    assert_fails(try_to_parse("[]", &root), MLPC_ERROR_CORRUPT, "should hold a JSON object");
    assert_fails(mlpc_json_parse(&test_pool, "f.json", "{}", 3, &root, &test_error),
                 MLPC_ERROR_CORRUPT, "at byte 2");
}

static void deep_nesting_is_refused(void **state) {
    (void)state;
    static char text[100000];
    memset(text, '[', sizeof text - 1);
    cJSON *root;
    assert_fails(try_to_parse(text, &root), MLPC_ERROR_INPUT, "nested more than 1000 deep");
}

static void a_size_is_whole_and_in_range(void **state) {
    (void)state;
    static const char *const values[] = {"-1", "1", "11", "2.5", "1e300", "\"3\"", "null", "true"};
    for (size_t index = 0; index < MLPC_COUNT(values); index++) {
        const cJSON *root = parse(mlpc_pool_format(&test_pool, "{\"n\": %s}", values[index]));
        mlpc_json_reader reader = new_reader();
        assert_int_equal(mlpc_json_size(&reader, root, "n", 2, 10), 2);
        assert_fails(reader.status, MLPC_ERROR_CORRUPT, "a whole number from 2 to 10");
    }
}

static void the_reader_keeps_its_first_failure(void **state) {
    (void)state;
    const cJSON *root = parse("{\"hash\": \"" HASH "0\", \"huge\": 1e999}");
    mlpc_json_reader reader = new_reader();
    assert_string_equal(mlpc_json_digest(&reader, root, "hash").hex, "");
    assert_close(mlpc_json_number(&reader, root, "huge", 1, 2), 1, 0);
    assert_string_equal(mlpc_json_string(&reader, root, "huge"), "");
    assert_null(mlpc_json_array(&reader, root, "huge"));
    assert_false(mlpc_json_bool(&reader, root, "huge"));
    assert_fails(reader.status, MLPC_ERROR_CORRUPT, "f.json: \"hash\" is missing or is not");
}

static void trees_are_built_and_printed(void **state) {
    (void)state;
    cJSON *root = mlpc_json_new(&test_pool);
    cJSON *list = mlpc_json_put_array(root, "list");
    mlpc_json_put_size(list, NULL, 5000000000);
    mlpc_json_put_number(list, NULL, NAN);
    mlpc_json_put_string(list, NULL, NULL);
    mlpc_json_put_string(list, NULL, "\"\n");
    mlpc_json_put_bool(mlpc_json_put_object(root, "inner"), "ok", true);
    assert_string_equal(mlpc_json_print(&test_pool, root, false),
                        "{\"list\":[5000000000,null,null,\"\\\"\\n\"],\"inner\":{\"ok\":true}}");
}

static void a_written_file_reads_back(void **state) {
    (void)state;
    cJSON *written = mlpc_json_new(&test_pool);
    mlpc_json_put_number(written, "tau", 1.0 / 3);
    assert_ok(mlpc_json_write("f.json", written, &test_error));
    cJSON *root;
    assert_ok(mlpc_json_read(&test_pool, "f.json", &root, &test_error));
    assert_close(cJSON_GetNumberValue(mlpc_json_get(root, "tau")), 1.0 / 3, 0);
    assert_fails(mlpc_json_read(&test_pool, "absent", &root, &test_error), MLPC_ERROR_INPUT,
                 "absent");
}

static size_t allocations_left;

static void *scarce_allocation(size_t size) {
    return allocations_left-- == 0 ? NULL : malloc(size);
}

static void no_failed_allocation_yields_a_partial_tree(void **state) {
    (void)state;
    const char *text = NULL;
    for (size_t allowed = 0; text == NULL; allowed++) {
        allocations_left = allowed;
        cJSON_InitHooks(&(cJSON_Hooks){scarce_allocation, free});
        cJSON *root = mlpc_json_new(&test_pool);
        mlpc_json_put_string(mlpc_json_put_array(root, "list"), NULL, "item");
        text = mlpc_json_print(&test_pool, root, false);
        cJSON_InitHooks(NULL);
    }
    assert_string_equal(text, "{\"list\":[\"item\"]}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(members_are_read_by_type),
        scratch_test(broken_text_is_refused),
        scratch_test(deep_nesting_is_refused),
        scratch_test(a_size_is_whole_and_in_range),
        scratch_test(the_reader_keeps_its_first_failure),
        scratch_test(trees_are_built_and_printed),
        scratch_test(a_written_file_reads_back),
        scratch_test(no_failed_allocation_yields_a_partial_tree),
    };
    return cmocka_run_group_tests_name("json", tests, NULL, NULL);
}
