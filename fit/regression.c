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
    mlpc_regression *problem;
    size_t size;
    float *gram;   /* [size, size]: of the inputs, and then of the outputs */
    float *factor; /* [size, size]: L */
    float *values; /* [rank] */
} solver;

/* Factors gram + λI, with a λ ten times larger after each failure. */
static bool factor_with_ridge(const solver *work) {
    const size_t size = work->size;
    float ridge = MLPC_RIDGE;
    for (size_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        memcpy(work->factor, work->gram, size * size * sizeof(float));
        for (size_t index = 0; index < size; index++) {
            work->factor[index * size + index] += ridge;
        }
        if (work->fitter->algebra->cholesky(work->factor, size)) {
            return true;
        }
        work->problem->stiffened = true;
        ridge *= 10;
    }
    return false;
}

/* The gram's leading eigenvectors [rank, size], without those that are only rounding. A constant
 * target keeps one, so that its region still answers. */
static mlpc_status find_directions(mlpc_pool *scratch, const solver *work, float *vectors,
                                   mlpc_error *error) {
    mlpc_eigenproblem found = {work->size, work->problem->rank, work->gram, NULL, work->values};
    found.vectors = vectors;
    MLPC_TRY(mlpc_leading_eigenvectors(scratch, work->fitter, &found, error));
    while (found.count > 1 && !(found.values[found.count - 1] > MLPC_ROUNDING * found.values[0])) {
        found.count--;
    }
    work->problem->rank = found.count;
    return MLPC_OK;
}

static mlpc_status solve_primal(mlpc_pool *scratch, const solver *work, mlpc_error *error) {
    const mlpc_algebra *algebra = work->fitter->algebra;
    const mlpc_regression *problem = work->problem;
    const size_t width = problem->width;
    float *whitened = MLPC_NEW(scratch, float, width *width);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    algebra->multiply(whitened, 0, 1, problem->y, MLPC_TRANSPOSED, problem->x, MLPC_AS_IS, width,
                      width, problem->rows);
    algebra->divide_right(whitened, work->factor, MLPC_TRANSPOSED, width, width);
    algebra->gram(work->gram, 0, whitened, MLPC_AS_IS, width, width);
    MLPC_TRY(find_directions(scratch, work, problem->u, error));
    algebra->multiply(problem->v, 0, 1, problem->u, MLPC_AS_IS, whitened, MLPC_AS_IS, problem->rank,
                      width, width);
    algebra->divide_right(problem->v, work->factor, MLPC_AS_IS, problem->rank, width);
    return MLPC_OK;
}

static mlpc_status solve_dual(mlpc_pool *scratch, const solver *work, mlpc_error *error) {
    const mlpc_algebra *algebra = work->fitter->algebra;
    const mlpc_regression *problem = work->problem;
    const size_t rows = problem->rows;
    const size_t width = problem->width;
    /* U and V as combinations of the rows of Y and X. */
    float *of_y = MLPC_NEW(scratch, float, problem->rank *rows);
    float *of_x = MLPC_NEW(scratch, float, problem->rank *rows);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    algebra->gram(work->gram, 0, problem->y, MLPC_AS_IS, rows, width);
    MLPC_TRY(find_directions(scratch, work, of_y, error));
    const size_t rank = problem->rank;
    for (size_t direction = 0; direction < rank; direction++) {
        mlpc_divide_by_root(of_y + direction * rows, work->values[direction], rows);
    }
    algebra->multiply(of_x, 0, 1, of_y, MLPC_AS_IS, work->gram, MLPC_AS_IS, rank, rows, rows);
    algebra->divide_right(of_x, work->factor, MLPC_TRANSPOSED, rank, rows);
    algebra->divide_right(of_x, work->factor, MLPC_AS_IS, rank, rows);
    algebra->multiply(problem->u, 0, 1, of_y, MLPC_AS_IS, problem->y, MLPC_AS_IS, rank, width,
                      rows);
    algebra->multiply(problem->v, 0, 1, of_x, MLPC_AS_IS, problem->x, MLPC_AS_IS, rank, width,
                      rows);
    return MLPC_OK;
}

mlpc_status mlpc_regress(mlpc_pool *scratch, const mlpc_fitter *fitter, mlpc_regression *regression,
                         mlpc_error *error) {
    const bool is_dual = regression->rows < regression->width;
    const size_t size = mlpc_min(regression->rows, regression->width);
    regression->rank = mlpc_min(regression->rank, size);
    const solver work = {.fitter = fitter,
                         .problem = regression,
                         .size = size,
                         .gram = MLPC_NEW(scratch, float, size *size),
                         .factor = MLPC_NEW(scratch, float, size *size),
                         .values = MLPC_NEW(scratch, float, regression->rank)};
    MLPC_TRY(mlpc_pool_check(scratch, error));
    fitter->algebra->gram(work.gram, 0, regression->x, is_dual ? MLPC_AS_IS : MLPC_TRANSPOSED, size,
                          mlpc_max(regression->rows, regression->width));
    if (!factor_with_ridge(&work)) {
        regression->rank = 0;
        return MLPC_OK;
    }
    return is_dual ? solve_dual(scratch, &work, error) : solve_primal(scratch, &work, error);
}
