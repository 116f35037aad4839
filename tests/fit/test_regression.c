/* The primal and the dual form against one computation in double, which follows the definition:
 * the ridge solution W, cut to the top eigenvectors of YᵀXW or, for few rows, of YᵀY. */
#include <cblas.h>
#include <lapacke.h>
#include <math.h>

#include "tests/support/mixture.h"

/* op(left) × op(right), where 'T' transposes. */
static double *product(const double *left, char left_as, const double *right, char right_as,
                       size_t rows, size_t columns, size_t depth) {
    double *out = MLPC_NEW(&test_pool, double, rows *columns);
    cblas_dgemm(CblasRowMajor, left_as == 'T' ? CblasTrans : CblasNoTrans,
                right_as == 'T' ? CblasTrans : CblasNoTrans, (int)rows, (int)columns, (int)depth, 1,
                left, (int)(left_as == 'T' ? rows : depth), right,
                (int)(right_as == 'T' ? depth : columns), 0, out, (int)columns);
    return out;
}

static double *widen(const float *values, size_t count) {
    double *wide = MLPC_NEW(&test_pool, double, count);
    for (size_t index = 0; index < count; index++) {
        wide[index] = values[index];
    }
    return wide;
}

/* Returns the map [width, width] from an input to its predicted output. */
static double *exact_map(const mlpc_regression *problem, size_t rank) {
    const size_t width = problem->width;
    const int size = (int)width;
    const double *x = widen(problem->x, problem->rows * width);
    const double *y = widen(problem->y, problem->rows * width);
    double *normal = product(x, 'T', x, 'N', width, width, problem->rows);
    for (size_t index = 0; index < width; index++) {
        normal[index * width + index] += MLPC_RIDGE;
    }
    double *full = product(x, 'T', y, 'N', width, width, problem->rows);
    assert_int_equal(LAPACKE_dposv(LAPACK_ROW_MAJOR, 'L', size, size, normal, size, full, size), 0);
    const double *fitted =
        problem->rows < width ? y : product(x, 'N', full, 'N', problem->rows, width, width);
    double *vectors = product(y, 'T', fitted, 'N', width, width, problem->rows);
    double *values = MLPC_NEW(&test_pool, double, width);
    assert_int_equal(LAPACKE_dsyev(LAPACK_COL_MAJOR, 'V', 'L', size, vectors, size, values), 0);
    const double *top = vectors + (width - rank) * width;
    return product(full, 'N', product(top, 'T', top, 'N', width, width, rank), 'N', width, width,
                   width);
}

static double relative_distance(const double *actual, const double *expected, size_t count) {
    double distance = 0;
    double norm = 0;
    for (size_t index = 0; index < count; index++) {
        distance = hypot(distance, actual[index] - expected[index]);
        norm = hypot(norm, expected[index]);
    }
    return distance / norm;
}

/* Columns of falling size, so that the leading directions stand well apart. */
static float *draw_matrix(mlpc_random *random, size_t rows, size_t width, float scale, float fall) {
    float *values = random_floats(random, rows * width);
    for (size_t index = 0; index < rows * width; index++) {
        values[index] *= scale * powf(fall, (float)(index % width));
    }
    return values;
}

static mlpc_regression draw_problem(size_t rows, size_t width, size_t rank) {
    mlpc_random random = {rows};
    const float unit = 1 / sqrtf((float)width);
    mlpc_regression problem = {.count = 1, .rows = rows, .width = width, .rank = rank};
    problem.ranks = MLPC_NEW(&test_pool, size_t, 1);
    *problem.ranks = rank;
    problem.stiffened = MLPC_NEW(&test_pool, bool, 1);
    problem.x = draw_matrix(&random, rows, width, unit, 0.98F);
    problem.y = draw_matrix(&random, rows, width, 1, 0.8F);
    problem.u = MLPC_NEW(&test_pool, float, rank *width);
    problem.v = MLPC_NEW(&test_pool, float, rank *width);
    return problem;
}

static void solve(mlpc_regression *problem) {
    const mlpc_fitter fitter = make_fitter(1, problem->rank);
    assert_ok(mlpc_regress(&test_pool, &fitter, problem, &test_error));
}

static void every_leading_part_is_the_best_map_of_its_rank(void **state) {
    (void)state;
    /* From 35 rows on, the eigenvectors are found by iteration. */
    enum { WIDTH = 48, RANK = 7 };
    static const size_t row_counts[] = {9, 30, WIDTH - 1, WIDTH, WIDTH + 1, 300};
    for (size_t index = 0; index < MLPC_COUNT(row_counts); index++) {
        mlpc_regression problem = draw_problem(row_counts[index], WIDTH, RANK);
        solve(&problem);
        assert_int_equal(problem.rank, RANK);
        assert_false(*problem.stiffened);
        const double *u = widen(problem.u, problem.rank * WIDTH);
        const double *v = widen(problem.v, problem.rank * WIDTH);
        for (size_t rank = 1; rank <= RANK; rank++) {
            assert_close(relative_distance(product(v, 'T', u, 'N', WIDTH, WIDTH, rank),
                                           exact_map(&problem, rank), problem.width * WIDTH),
                         0, 1e-3);
        }
        const double *overlaps = product(u, 'N', u, 'T', RANK, RANK, WIDTH);
        for (size_t entry = 0; entry < problem.rank * RANK; entry++) {
            assert_close(overlaps[entry], entry % (RANK + 1) == 0, 1e-4);
        }
    }
}

/* Equal columns, so large that the usual ridge is lost in F32's rounding. */
static void a_singular_system_takes_a_larger_ridge_and_says_so(void **state) {
    (void)state;
    enum { ROWS = 64, WIDTH = 4, VALUES = ROWS * WIDTH };
    mlpc_regression problem = draw_problem(ROWS, WIDTH, 2);
    const float size = exp2f(ceilf(log2f(MLPC_RIDGE) / 2) + 10);
    float x[VALUES];
    for (size_t index = 0; index < VALUES; index++) {
        x[index] = index / WIDTH % 2 ? size : -size;
    }
    problem.x = problem.y = x;
    solve(&problem);
    assert_true(*problem.stiffened);
    assert_int_equal(problem.rank, 1);
    double coordinate = 0;
    for (size_t index = 0; index < WIDTH; index++) {
        coordinate += problem.v[index];
    }
    assert_close(coordinate * problem.u[0], 1, 1e-3);
}

static void quantising_errs_by_at_most_half_a_step(void **state) {
    (void)state;
    static const float sizes[] = {1, 1e-20F, 3e37F, 0, 1e-42F};
    enum { WIDTH = 37 };
    for (size_t index = 0; index < MLPC_COUNT(sizes); index++) {
        const float *values = draw_matrix(&(mlpc_random){index}, 2, WIDTH, sizes[index], 1);
        int8_t rounded[2][WIDTH];
        float scales[2];
        mlpc_quantise(rounded[0], scales, values, 2, WIDTH);
        for (size_t row = 0; row < 2; row++, values += WIDTH) {
            double largest = 0;
            for (size_t column = 0; column < WIDTH; column++) {
                largest = fmax(largest, fabsf(values[column]));
                assert_close((double)scales[row] * rounded[row][column], values[column],
                             0.5001 * scales[row] + 1e-40);
            }
            assert_close(127.0 * scales[row], largest, 1e-6 * largest + 1e-40);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(every_leading_part_is_the_best_map_of_its_rank),
        scratch_test(a_singular_system_takes_a_larger_ridge_and_says_so),
        scratch_test(quantising_errs_by_at_most_half_a_step),
    };
    return cmocka_run_group_tests_name("regression", tests, NULL, NULL);
}
