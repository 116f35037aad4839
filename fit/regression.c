/* Ridge regression on the output directions that carry the most energy. No factorisation is larger
 * than min(rows, width).
 *
 * The primal form, for rows ≥ width. With XᵀX + λI = LLᵀ and W = YᵀXL⁻ᵀ, U holds the leading
 * eigenvectors of WWᵀ, and V = UWL⁻¹. No map of that rank has a lower ridge loss.
 *
 * The dual form, for fewer rows. The full map then all but interpolates Y, so U holds Y's own
 * principal components, found from YYᵀ, and V = UYᵀ(XXᵀ + λI)⁻¹X. */
#include <math.h>

#include "base/size.h"
#include "fit/core.h"

enum { ATTEMPTS = 6 };

typedef struct solver {
    const mlpc_fitter *fitter;
    mlpc_fitting backend;
    mlpc_regression *problem;
    size_t size;
    float *gram;   /* [count, size, size]: of the inputs, and then of the outputs */
    float *factor; /* likewise: L */
    float *values; /* host memory, [count, rank] */
} solver;

static mlpc_batch batch_of(const solver *work, size_t rows, size_t columns) {
    return (mlpc_batch){work->problem->count, rows, columns};
}

static float *new_matrices(mlpc_pool *scratch, const solver *work, size_t rows, size_t columns) {
    return mlpc_fitting_allocate(&work->backend, scratch, work->problem->count * rows * columns,
                                 sizeof(float));
}

/* Factors gram + λI, with a λ ten times larger after each failure. A region that never succeeds
 * loses its rank; if that is all of them, so does the problem. */
static mlpc_status factor_with_ridge(mlpc_pool *scratch, const solver *work, mlpc_error *error) {
    mlpc_regression *problem = work->problem;
    float *ridges = MLPC_NEW(scratch, float, problem->count);
    bool *factored = MLPC_NEW(scratch, bool, problem->count);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    size_t failures = problem->count;
    for (size_t attempt = 0; failures > 0 && attempt < ATTEMPTS; attempt++) {
        for (size_t item = 0; item < problem->count; item++) {
            ridges[item] =
                attempt == 0 ? MLPC_RIDGE : ridges[item] * (factored[item] ? 1.0F : 10.0F);
        }
        work->backend.operations->factor(&work->backend, work->factor,
                                         batch_of(work, work->size, work->size), work->gram, ridges,
                                         factored);
        MLPC_TRY(mlpc_fitting_finish(&work->backend, scratch, error));
        failures = 0;
        for (size_t item = 0; item < problem->count; item++) {
            problem->stiffened[item] |= !factored[item];
            failures += !factored[item];
        }
    }
    for (size_t item = 0; item < problem->count; item++) {
        problem->ranks[item] = factored[item] ? problem->ranks[item] : 0;
    }
    problem->rank = failures < problem->count ? problem->rank : 0;
    return MLPC_OK;
}

/* The grams' leading eigenvectors [count, rank, size]. Those that are only rounding do not count,
 * and get a value of 0. A constant target keeps one, so that its region still answers. */
static mlpc_status find_directions(mlpc_pool *scratch, const solver *work, float *vectors,
                                   mlpc_error *error) {
    mlpc_regression *problem = work->problem;
    mlpc_eigenproblem found = {work->size, problem->rank, work->gram,
                               NULL,       work->values,  problem->count};
    found.vectors = vectors;
    MLPC_TRY(mlpc_leading_eigenvectors(scratch, work->fitter, &found, error));
    for (size_t item = 0; item < problem->count; item++) {
        float *values = work->values + item * problem->rank;
        size_t rank = isfinite(values[0]) ? mlpc_min(problem->ranks[item], found.count) : 0;
        while (rank > 1 && !(values[rank - 1] > MLPC_ROUNDING * values[0])) {
            rank--;
        }
        memset(values + rank, 0, (problem->rank - rank) * sizeof *values);
        problem->ranks[item] = rank;
    }
    /* One region's directions can be cut short where they lie. */
    problem->rank = problem->count == 1 ? problem->ranks[0] : problem->rank;
    return MLPC_OK;
}

static mlpc_status solve_primal(mlpc_pool *scratch, const solver *work, mlpc_error *error) {
    const mlpc_fitting *backend = &work->backend;
    const mlpc_fit_operations *run = backend->operations;
    const mlpc_regression *problem = work->problem;
    const size_t width = problem->width;
    const mlpc_batch square = batch_of(work, width, width);
    float *whitened = new_matrices(scratch, work, width, width);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    run->matmul(backend, whitened, square, problem->y, MLPC_TRANSPOSED, problem->x, MLPC_AS_IS,
                problem->rows);
    run->divide_right(backend, whitened, square, work->factor, MLPC_TRANSPOSED);
    run->gram(backend, work->gram, square, 0, whitened, MLPC_AS_IS, width);
    MLPC_TRY(find_directions(scratch, work, problem->u, error));
    const mlpc_batch directions = batch_of(work, problem->rank, width);
    run->matmul(backend, problem->v, directions, problem->u, MLPC_AS_IS, whitened, MLPC_AS_IS,
                width);
    run->divide_right(backend, problem->v, directions, work->factor, MLPC_AS_IS);
    return MLPC_OK;
}

static mlpc_status solve_dual(mlpc_pool *scratch, const solver *work, mlpc_error *error) {
    const mlpc_fitting *backend = &work->backend;
    const mlpc_fit_operations *run = backend->operations;
    const mlpc_regression *problem = work->problem;
    const size_t rows = problem->rows;
    /* U and V as combinations of the rows of Y and X. */
    float *of_y = new_matrices(scratch, work, problem->rank, rows);
    float *of_x = new_matrices(scratch, work, problem->rank, rows);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    run->gram(backend, work->gram, batch_of(work, rows, rows), 0, problem->y, MLPC_AS_IS,
              problem->width);
    MLPC_TRY(find_directions(scratch, work, of_y, error));
    const mlpc_batch combinations = batch_of(work, problem->rank, rows);
    const mlpc_batch directions = batch_of(work, problem->rank, problem->width);
    const float *energies = mlpc_fitting_share(backend, scratch, work->values,
                                               problem->count * problem->rank * sizeof *energies);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    run->divide_by_roots(backend, of_y, combinations, energies);
    run->matmul(backend, of_x, combinations, of_y, MLPC_AS_IS, work->gram, MLPC_AS_IS, rows);
    run->divide_right(backend, of_x, combinations, work->factor, MLPC_TRANSPOSED);
    run->divide_right(backend, of_x, combinations, work->factor, MLPC_AS_IS);
    run->matmul(backend, problem->u, directions, of_y, MLPC_AS_IS, problem->y, MLPC_AS_IS, rows);
    run->matmul(backend, problem->v, directions, of_x, MLPC_AS_IS, problem->x, MLPC_AS_IS, rows);
    return MLPC_OK;
}

mlpc_status mlpc_regress(mlpc_pool *scratch, const mlpc_fitter *fitter, mlpc_regression *regression,
                         mlpc_error *error) {
    const bool is_dual = regression->rows < regression->width;
    const size_t size = mlpc_min(regression->rows, regression->width);
    regression->rank = mlpc_min(regression->rank, size);
    solver work = {.fitter = fitter,
                   .backend = mlpc_fitting_of(fitter),
                   .problem = regression,
                   .size = size,
                   .values = MLPC_NEW(scratch, float, regression->count * regression->rank)};
    work.gram = new_matrices(scratch, &work, size, size);
    work.factor = new_matrices(scratch, &work, size, size);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    work.backend.operations->gram(&work.backend, work.gram, batch_of(&work, size, size), 0,
                                  regression->x, is_dual ? MLPC_AS_IS : MLPC_TRANSPOSED,
                                  mlpc_max(regression->rows, regression->width));
    MLPC_TRY(factor_with_ridge(scratch, &work, error));
    if (regression->rank == 0) {
        return MLPC_OK;
    }
    return is_dual ? solve_dual(scratch, &work, error) : solve_primal(scratch, &work, error);
}
