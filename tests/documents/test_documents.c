/* The reader's contract with its caller. test_documents_files.py covers the kinds of file. */
#include <string.h>

#include "base/buffer.h"
#include "documents/documents.h"
#include "tests/support/support.h"

typedef struct observer {
    size_t count;
    size_t failing_visit; /* from 1; 0 for none */
    char note[1024];
    size_t done;
    size_t finishes;
} observer;

static const char *const samples[][2] = {
    {"a.csv", "text,n\r\n\"one, \"\"1\"\"\",1\r\ntwo,2\r\nthree,3"},
    {"a.tsv", "text\tn\n\"one\t1\ntwo\t2\nthree\t3"},
    {"a.json", "[{\"text\": \"\\u0000\\ud83d\\ude00\", \"n\": NaN}, \"two\", \"three\"]"},
    {"a.txt", "oné\ntwo\nthree"},
};

static mlpc_status observe(void *context, const mlpc_document *document, mlpc_error *error) {
    observer *seen = context;
    assert_int_equal(document->text.bytes[document->text.size], '\0');
    assert_int_equal(document->group.bytes[document->group.size], '\0');
    MLPC_FAIL_IF(++seen->count == seen->failing_visit, error, MLPC_ERROR_NETWORK, "enough");
    return MLPC_OK;
}

static void keep_note(void *context, const char *message) {
    observer *seen = context;
    snprintf(seen->note, sizeof seen->note, "%s", message);
}

static void keep_update(void *context, const char *task, const char *unit, size_t done,
                        size_t total) {
    (void)task;
    observer *seen = context;
    assert_string_equal(unit, "bytes");
    assert_in_range(done, seen->done + 1, total);
    seen->done = done;
    seen->finishes += done == total;
}

static mlpc_status read_into(observer *seen, const char *path) {
    const mlpc_progress progress = {keep_update, keep_note, seen};
    const mlpc_document_fields fields = {0};
    return mlpc_documents_read(path, &fields, &progress, observe, seen, &test_error);
}

static void visitor_failure_ends_the_reading(void **state) {
    (void)state;
    for (size_t index = 0; index < MLPC_COUNT(samples); index++) {
        write_text(samples[index][0], samples[index][1]);
        observer seen = {.failing_visit = 2};
        assert_fails(read_into(&seen, samples[index][0]), MLPC_ERROR_NETWORK, "enough");
        assert_int_equal(seen.count, 2);
    }
}

static void file_cut_anywhere_is_read_or_refused(void **state) {
    (void)state;
    for (size_t index = 0; index < MLPC_COUNT(samples); index++) {
        const char *path = samples[index][0];
        const size_t whole = strlen(samples[index][1]);
        for (size_t size = 0; size <= whole; size++) {
            assert_ok(mlpc_file_write(path, samples[index][1], size, &test_error));
            observer seen = {0};
            const mlpc_status status = read_into(&seen, path);
            assert_true(status == MLPC_OK || (status == MLPC_ERROR_INPUT && size < whole));
            assert_in_range(seen.count, size == whole ? 3 : 0, 3);
        }
    }
}

static void guesses_are_noted(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"Tickets\ntext,n\na,1\n", "line 2 as the header"},
        {"body\na\n", "only column, \"body\""},
        {"text,n\na\n", "line 2 has fewer cells"},
    };
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        write_text("a.csv", cases[index][0]);
        observer seen = {0};
        assert_ok(read_into(&seen, "a.csv"));
        assert_int_equal(seen.count, 1);
        assert_non_null(strstr(seen.note, cases[index][1]));
    }
}

/* The odd length of a line puts a CRLF across the edge of some block. */
static void large_file_reports_progress_once(void **state) {
    (void)state;
    enum { LINE_COUNT = 200000 };
    mlpc_buffer content = {0};
    mlpc_buffer_format(&content, "text,n\r\n");
    for (size_t index = 0; index < LINE_COUNT; index++) {
        mlpc_buffer_format(&content, "\"question\r\nnumber %06zu\",1\r\n", index);
    }
    write_text("a.csv", mlpc_buffer_finish(&content, &test_pool));
    observer seen = {0};
    assert_ok(read_into(&seen, "a.csv"));
    assert_int_equal(seen.count, LINE_COUNT);
    assert_int_equal(seen.done,
                     strlen("text,n\n") + LINE_COUNT * strlen("\"question\nnumber 000000\",1\n"));
    assert_int_equal(seen.finishes, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(visitor_failure_ends_the_reading),
        scratch_test(file_cut_anywhere_is_read_or_refused),
        scratch_test(guesses_are_noted),
        scratch_test(large_file_reports_progress_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
