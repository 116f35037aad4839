/* Matrices made from a known spectrum and a known orthonormal basis, the cosine transform's. */
#include <math.h>

#include "tests/support/mixture.h"

enum { SIZE = 160, WANTED = 24 };

typedef double (*spectrum)(size_t index);

static double power_law(size_t index) {
    return pow((double)index + 1, -1.5);
}

static double steep(size_t index) {
    return pow(0.7, (double)index);
}

static double nearly_flat(size_t index) {
    return 1 - (double)index / (2 * SIZE);
}

static double rank_five(size_t index) {
    return index < 5 ? 1e12 / ((double)index + 1) : 0;
}

static double basis(size_t vector, size_t index) {
    return sqrt((vector == 0 ? 1.0 : 2.0) / SIZE) *
           cos(M_PI * (double)vector * ((double)index + 0.5) / SIZE);
}

/* With NaN above the diagonal, which must not be read. */
static mlpc_eigenproblem make_problem(spectrum value) {
    const mlpc_eigenproblem problem = {SIZE,
                                       WANTED,
                                       MLPC_NEW(&test_pool, float, (size_t)SIZE *SIZE),
                                       MLPC_NEW(&test_pool, float, (size_t)WANTED *SIZE),
                                       MLPC_NEW(&test_pool, float, WANTED),
                                       1};
    double(*roots)[SIZE] = mlpc_pool_alloc(&test_pool, SIZE, sizeof *roots);
    for (size_t row = 0; row < SIZE; row++) {
        for (size_t vector = 0; vector < SIZE; vector++) {
            roots[row][vector] = sqrt(value(vector)) * basis(vector, row);
        }
        for (size_t column = 0; column < SIZE; column++) {
            double sum = 0;
            for (size_t vector = 0; vector < SIZE; vector++) {
                sum += roots[row][vector] * roots[column][vector];
            }
            problem.matrix[row * SIZE + column] = column <= row ? (float)sum : NAN;
        }
    }
    return problem;
}

static double energy_along(const float *direction, spectrum value) {
    double energy = 0;
    for (size_t vector = 0; vector < SIZE; vector++) {
        double part = 0;
        for (size_t index = 0; index < SIZE; index++) {
            part += direction[index] * basis(vector, index);
        }
        energy += value(vector) * part * part;
    }
    return energy;
}

/* Every leading part must capture what the exact one does, but for a share of what that captures or
 * leaves out. */
static void assert_leading(const mlpc_eigenproblem *found, spectrum value, double share) {
    double trace = 0;
    for (size_t index = 0; index < SIZE; index++) {
        trace += value(index);
    }
    double best = 0;
    double captured = 0;
    for (size_t row = 0; row < found->count; row++) {
        const float *direction = found->vectors + row * SIZE;
        for (size_t other = 0; other <= row; other++) {
            assert_close(mlpc_kernels_reference.dot(direction, found->vectors + other * SIZE, SIZE),
                         row == other, 1e-3);
        }
        const double energy = energy_along(direction, value);
        assert_close(found->values[row], energy, 1e-5 * trace);
        best += value(row);
        captured += energy;
        assert_close(captured, best, share * fmin(best, trace - best) + 1e-5 * trace);
    }
}

static size_t largest_solved;

static bool note_size(float *matrix, float *values, size_t size) {
    largest_solved = size > largest_solved ? size : largest_solved;
    return mlpc_algebra_blas()->eigenvectors(matrix, values, size);
}

static mlpc_eigenproblem solve(mlpc_algebra algebra, spectrum value, uint64_t seed) {
    algebra.eigenvectors = note_size;
    largest_solved = 0;
    mlpc_fitter fitter = make_fitter(1, 1);
    fitter.algebra = &algebra;
    fitter.seed = seed;
    mlpc_eigenproblem problem = make_problem(value);
    assert_ok(mlpc_leading_eigenvectors(&test_pool, &fitter, &problem, &test_error));
    return problem;
}

static void the_energy_is_captured_without_a_full_decomposition(void **state) {
    (void)state;
    static const spectrum spectra[] = {power_law, steep, nearly_flat, rank_five};
    for (size_t trial = 0; trial < 3 * MLPC_COUNT(spectra); trial++) {
        const spectrum value = spectra[trial % MLPC_COUNT(spectra)];
        const mlpc_eigenproblem found = solve(*mlpc_algebra_blas(), value, trial);
        assert_in_range(largest_solved, 1, SIZE / 2);
        assert_in_range(found.count, value == rank_five ? 5 : WANTED, WANTED);
        assert_leading(&found, value, value == nearly_flat ? 0.15 : 0.02);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): its type is mlpc_algebra's
static bool refuse(float *matrix, size_t size) {
    (void)matrix;
    (void)size;
    return false;
}

/* Stretches the basis a little more each time, so the captured energy keeps rising. */
static void divide_badly(float *values, const float *lower, size_t size, size_t columns) {
    static float stretch;
    mlpc_algebra_blas()->divide_left(values, lower, size, columns);
    mlpc_kernels_reference.add_scaled(values, values, stretch += 0.1F, values, size * columns);
}

static void a_failed_iteration_gives_way_to_the_exact_solver(void **state) {
    (void)state;
    mlpc_algebra faulty[] = {*mlpc_algebra_blas(), *mlpc_algebra_blas()};
    faulty[0].cholesky = refuse;
    faulty[1].divide_left = divide_badly;
    for (size_t index = 0; index < MLPC_COUNT(faulty); index++) {
        const mlpc_eigenproblem found = solve(faulty[index], power_law, 0);
        assert_int_equal(largest_solved, SIZE);
        assert_int_equal(found.count, WANTED);
        assert_leading(&found, power_law, 0);
    }
}

static double zero(size_t index) {
    return 0 * (double)index;
}

static double not_finite(size_t index) {
    return index == 3 ? NAN : 1;
}

static void zeros_have_eigenvectors_and_nan_has_none(void **state) {
    (void)state;
    const mlpc_eigenproblem found = solve(*mlpc_algebra_blas(), zero, 0);
    assert_int_equal(found.count, WANTED);
    assert_leading(&found, zero, 0);
    assert_int_equal(solve(*mlpc_algebra_blas(), not_finite, 0).count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_energy_is_captured_without_a_full_decomposition),
        scratch_test(a_failed_iteration_gives_way_to_the_exact_solver),
        scratch_test(zeros_have_eigenvectors_and_nan_has_none),
    };
    return cmocka_run_group_tests_name("eigenvectors", tests, NULL, NULL);
}
