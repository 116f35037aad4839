/* Each entry of mlpc_algebra, through the residual of the identity that defines it. */
#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/algebra.h"
#include "kernels/kernels.h"
#include "tests/support/support.h"

static const size_t SIZES[] = {1, 2, 17, 70};

typedef struct matrix {
    float *values;
    size_t rows; /* these two are as it is read */
    size_t columns;
    mlpc_orientation as;
} matrix;

static matrix draw(size_t rows, size_t columns, mlpc_orientation as) {
    static mlpc_random random = {1};
    return (matrix){random_floats(&random, rows * columns), rows, columns, as};
}

static float *at(matrix source, size_t row, size_t column) {
    return source.values +
           (source.as == MLPC_AS_IS ? row * source.columns + column : column * source.rows + row);
}

static matrix transposed(matrix source) {
    return (matrix){source.values, source.columns, source.rows,
                    source.as == MLPC_AS_IS ? MLPC_TRANSPOSED : MLPC_AS_IS};
}

static matrix copy(matrix source) {
    const matrix result = draw(source.rows, source.columns, source.as);
    memcpy(result.values, source.values, source.rows * source.columns * sizeof(float));
    return result;
}

/* With NaN above the diagonal, it shows whether a routine reads only the lower triangle. */
static matrix lower_part(matrix source, float above) {
    const matrix result = copy(source);
    for (size_t row = 0; row < result.rows; row++) {
        for (size_t column = row + 1; column < result.columns; column++) {
            *at(result, row, column) = above;
        }
    }
    return result;
}

static matrix product(matrix left, matrix right) {
    const matrix result = draw(left.rows, right.columns, MLPC_AS_IS);
    for (size_t row = 0; row < result.rows; row++) {
        for (size_t column = 0; column < result.columns; column++) {
            double sum = 0;
            for (size_t k = 0; k < left.columns; k++) {
                sum += (double)*at(left, row, k) * *at(right, k, column);
            }
            *at(result, row, column) = (float)sum;
        }
    }
    return result;
}

static matrix blend(float factor, matrix left, float keep, matrix right) {
    const matrix result = copy(left);
    for (size_t index = 0; index < left.rows * left.columns; index++) {
        result.values[index] = factor * left.values[index] + keep * right.values[index];
    }
    return result;
}

static matrix diagonal(const float *values, size_t size) {
    const matrix result = {MLPC_NEW(&test_pool, float, size *size), size, size, MLPC_AS_IS};
    for (size_t index = 0; index < size; index++) {
        *at(result, index, index) = values != NULL ? values[index] : 1;
    }
    return result;
}

static matrix positive_definite(size_t size) {
    const matrix root = draw(size, 2 * size + 3, MLPC_AS_IS);
    return product(root, transposed(root));
}

static void assert_small_residual(matrix actual, matrix expected) {
    double residual = 0;
    double norm = 0;
    for (size_t row = 0; row < expected.rows; row++) {
        for (size_t column = 0; column < expected.columns; column++) {
            residual = hypot(residual, *at(actual, row, column) - *at(expected, row, column));
            norm = hypot(norm, *at(expected, row, column));
        }
    }
    assert_close(residual / norm, 0, 1e-5);
}

static void products_take_either_orientation(void **state) {
    (void)state;
    const mlpc_algebra *algebra = mlpc_algebra_blas();
    for (size_t index = 0; index < 4 * MLPC_COUNT(SIZES); index++) {
        const size_t size = SIZES[index / 4];
        const matrix left = draw(size, 9, index & 1 ? MLPC_TRANSPOSED : MLPC_AS_IS);
        const matrix right = draw(9, size + 3, index & 2 ? MLPC_TRANSPOSED : MLPC_AS_IS);
        const matrix out = draw(size, size + 3, MLPC_AS_IS);
        const matrix expected = blend(-2, product(left, right), 0.5F, out);
        algebra->matmul(out.values, 0.5F, -2, left.values, left.as, right.values, right.as, size,
                        size + 3, 9);
        assert_small_residual(out, expected);

        const matrix gram = draw(size, size, MLPC_AS_IS);
        const matrix expected_gram = blend(1, product(left, transposed(left)), 0.5F, gram);
        algebra->gram(gram.values, 0.5F, left.values, left.as, size, 9);
        assert_small_residual(lower_part(gram, 0), lower_part(expected_gram, 0));
    }
}

static void a_cholesky_factor_divides_from_either_side(void **state) {
    (void)state;
    const mlpc_algebra *algebra = mlpc_algebra_blas();
    for (size_t index = 0; index < MLPC_COUNT(SIZES); index++) {
        const size_t size = SIZES[index];
        const matrix original = positive_definite(size);
        const matrix factor = lower_part(original, NAN);
        assert_true(algebra->cholesky(factor.values, size));
        const matrix lower = lower_part(factor, 0);
        assert_small_residual(product(lower, transposed(lower)), original);

        const matrix values = draw(size, 5, MLPC_AS_IS);
        matrix result = copy(values);
        algebra->divide_left(result.values, factor.values, size, 5);
        assert_small_residual(product(lower, result), values);

        const matrix rows = draw(5, size, MLPC_AS_IS);
        result = copy(rows);
        algebra->divide_right(result.values, factor.values, MLPC_AS_IS, 5, size);
        assert_small_residual(product(result, lower), rows);
        result = copy(rows);
        algebra->divide_right(result.values, factor.values, MLPC_TRANSPOSED, 5, size);
        assert_small_residual(product(result, transposed(lower)), rows);
    }
}

static void eigenvectors_are_orthonormal_rows_in_falling_order(void **state) {
    (void)state;
    for (size_t index = 0; index < MLPC_COUNT(SIZES); index++) {
        const size_t size = SIZES[index];
        const matrix original = positive_definite(size);
        const matrix vectors = lower_part(original, NAN);
        float *values = draw(1, size, MLPC_AS_IS).values;
        assert_true(mlpc_algebra_blas()->eigenvectors(vectors.values, values, size));
        assert_small_residual(product(vectors, original), product(diagonal(values, size), vectors));
        assert_small_residual(product(vectors, transposed(vectors)), diagonal(NULL, size));
        for (size_t next = 1; next < size; next++) {
            assert_true(values[next] <= values[next - 1]);
        }
    }
}

static void systems_are_solved_in_double(void **state) {
    (void)state;
    double lower[] = {4, NAN, NAN, 2, 5, NAN, -1, 1, 3};
    double values[] = {-3, -5, 6};
    assert_true(mlpc_algebra_blas()->solve_f64(values, lower, 3));
    assert_close(values[0], 1, 1e-14);
    assert_close(values[1], -2, 1e-14);
    assert_close(values[2], 3, 1e-14);
}

static void what_is_not_positive_definite_is_refused(void **state) {
    (void)state;
    const mlpc_algebra *algebra = mlpc_algebra_blas();
    assert_false(algebra->cholesky((float[]){1, 0, 2, 1}, 2));
    assert_false(algebra->cholesky((float[]){1, 0, NAN, 1}, 2));
    assert_false(algebra->solve_f64((double[]){1, 1}, (double[]){1, 0, 1, 1}, 2));
}

void gotoblas_dynamic_init(void) __attribute__((weak));
void gotoblas_dynamic_quit(void) __attribute__((weak));

/* Prescott's are the kernels that OpenBLAS gives a processor that it does not know. */
static void fallback_kernels_are_replaced_unless_the_user_chose_them(void **state) {
    if (gotoblas_dynamic_init == NULL || mlpc_kernels_named("avx2") == NULL) {
        skip();
        return;
    }
    setenv("OPENBLAS_CORETYPE", "Prescott", 1);
    gotoblas_dynamic_quit();
    gotoblas_dynamic_init();
    const char *fallback = openblas_get_corename();
    mlpc_algebra_blas();
    assert_string_equal(openblas_get_corename(), fallback);

    unsetenv("OPENBLAS_CORETYPE");
    mlpc_algebra_blas();
    assert_non_null(strstr("Haswell SkylakeX", openblas_get_corename()));
    products_take_either_orientation(state);
    eigenvectors_are_orthonormal_rows_in_falling_order(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(products_take_either_orientation),
        scratch_test(a_cholesky_factor_divides_from_either_side),
        scratch_test(eigenvectors_are_orthonormal_rows_in_falling_order),
        scratch_test(systems_are_solved_in_double),
        scratch_test(what_is_not_positive_definite_is_refused),
        scratch_test(fallback_kernels_are_replaced_unless_the_user_chose_them),
    };
    return cmocka_run_group_tests_name("algebra", tests, NULL, NULL);
}
