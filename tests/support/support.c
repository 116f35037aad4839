#include "tests/support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

mlpc_pool test_pool;
mlpc_error test_error;
static mlpc_path scratch;
static mlpc_path origin;

int scratch_enter(void **state) {
    (void)state;
    const char *temporary = getenv("TMPDIR");
    scratch = mlpc_path_join(temporary != NULL ? temporary : "/tmp", "mlp-cache-test-XXXXXX");
    test_error = (mlpc_error){0};
    return getcwd(origin.text, sizeof origin.text) == NULL || mkdtemp(scratch.text) == NULL ||
           chdir(scratch.text) != 0;
}

int scratch_leave(void **state) {
    (void)state;
    mlpc_pool_clear(&test_pool);
    return chdir(origin.text) != 0 || mlpc_path_remove(scratch.text, NULL) != MLPC_OK;
}

void write_text(const char *path, const char *text) {
    assert_ok(mlpc_folder_create(mlpc_path_parent(path).text, &test_error));
    assert_ok(mlpc_file_write(path, text, strlen(text), &test_error));
}

const char *read_text(const char *path) {
    char *text = NULL;
    size_t size;
    assert_ok(mlpc_file_read(&test_pool, path, SIZE_MAX, &text, &size, &test_error));
    return text;
}

float *random_floats(mlpc_random *random, size_t count) {
    float *values = MLPC_NEW(&test_pool, float, count);
    assert_non_null(values);
    for (size_t index = 0; index < count; index++) {
        const double radius = sqrt(-2 * log(1 - mlpc_random_uniform(random)));
        values[index] = (float)(radius * cos(2 * M_PI * mlpc_random_uniform(random)));
    }
    return values;
}

void check_status(mlpc_status actual, mlpc_status expected, const char *phrase, const char *file,
                  int line) {
    if (actual != expected || strstr(test_error.message, phrase) == NULL) {
        print_error("expected status %d with \"%s\", got %d: %s\n", expected, phrase, actual,
                    test_error.message);
        _fail(file, line);
    }
}

void check_close(double actual, double expected, double limit, const char *file, int line) {
    if (!(fabs(actual - expected) <= limit)) {
        print_error("%.9g is not within %g of %.9g\n", actual, limit, expected);
        _fail(file, line);
    }
}
