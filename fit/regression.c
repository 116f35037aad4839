/* Ridge regression, cut to the output directions that carry the most predicted energy.
 *
 * The primal form, for rows ≥ width:     C = (XᵀX + λI)⁻¹ XᵀY,   M = XᵀX + 30 Σ
 * The dual form, with G = XXᵀ, for less: C = (G + λI)⁻¹ Y,       M = G² + 30 XΣXᵀ
 * In both, with M = LLᵀ, U holds the top right singular vectors of LᵀC. Then V is UCᵀ, or UCᵀX. So
 * no factorisation is larger than min(rows, width). */
#include <math.h>

#include "base/size.h"
#include "fit/core.h"

/* Relative to the largest: below it, an eigenvalue is F32's rounding. */
static const float NOISE = 1e-6F;
enum { ATTEMPTS = 6 };

typedef struct solver {
    const mlpc_algebra *algebra;
    const mlpc_kernels *kernels;
    mlpc_regression *problem;
    bool is_dual;
    size_t size;
    float *gram;         /* [size, size] */
    float *factor;       /* [size, size] */
    float *coefficients; /* [size, width]: C */
    float *weighted;     /* [size, width]: LᵀC */
    float *eigenvalues;  /* [size] */
} solver;

/* Factors matrix + ridge × I, with a ridge ten times larger after each failure. Returns the number
 * of failures, or ATTEMPTS if it never succeeded. */
static size_t factor_with_ridge(const solver *work, const float *matrix, float ridge) {
    const size_t size = work->size;
    size_t attempt = 0;
    for (; attempt < ATTEMPTS; attempt++) {
        memcpy(work->factor, matrix, size * size * sizeof *matrix);
        for (size_t index = 0; index < size; index++) {
            work->factor[index * size + index] += ridge;
        }
        if (work->algebra->cholesky(work->factor, size)) {
            break;
        }
        ridge *= 10;
    }
    return attempt;
}

static bool solve_ridge(const solver *work) {
    const mlpc_algebra *algebra = work->algebra;
    mlpc_regression *problem = work->problem;
    const size_t width = problem->width;
    if (work->is_dual) {
        algebra->gram(work->gram, 0, problem->x, MLPC_AS_IS, work->size, width);
        memcpy(work->coefficients, problem->y, work->size * width * sizeof(float));
    } else {
        algebra->gram(work->gram, 0, problem->x, MLPC_TRANSPOSED, width, problem->rows);
        algebra->multiply(work->coefficients, 0, 1, problem->x, MLPC_TRANSPOSED, problem->y,
                          MLPC_AS_IS, width, width, problem->rows);
    }
    const size_t failures = factor_with_ridge(work, work->gram, MLPC_RIDGE);
    problem->stiffened = failures > 0;
    if (failures == ATTEMPTS) {
        return false;
    }
    algebra->divide_triangular(work->coefficients, work->factor, MLPC_AS_IS, work->size, width);
    algebra->divide_triangular(work->coefficients, work->factor, MLPC_TRANSPOSED, work->size,
                               width);
    return true;
}

/* Replaces `gram` by M. */
static void form_metric(const solver *work) {
    const mlpc_algebra *algebra = work->algebra;
    const mlpc_regression *problem = work->problem;
    const size_t size = work->size;
    const size_t width = problem->width;
    if (!work->is_dual) {
        work->kernels->add_scaled(work->gram, work->gram, MLPC_POOLED_ROWS, problem->pooled,
                                  size * size);
        return;
    }
    for (size_t row = 0; row < size; row++) {
        for (size_t column = 0; column <= row; column++) {
            work->factor[row * size + column] = work->gram[row * size + column];
            work->factor[column * size + row] = work->gram[row * size + column];
        }
    }
    algebra->multiply(work->weighted, 0, 1, problem->x, MLPC_AS_IS, problem->pooled, MLPC_AS_IS,
                      size, width, width);
    algebra->multiply(work->gram, 0, MLPC_POOLED_ROWS, work->weighted, MLPC_AS_IS, problem->x,
                      MLPC_TRANSPOSED, size, size, width);
    algebra->gram(work->gram, 1, work->factor, MLPC_AS_IS, size, size);
}

static bool weigh_coefficients(const solver *work) {
    form_metric(work);
    /* M is singular, at least along the rows' mean. */
    float largest = MLPC_RIDGE * MLPC_RIDGE;
    for (size_t index = 0; index < work->size; index++) {
        largest = fmaxf(largest, work->gram[index * work->size + index]);
    }
    if (factor_with_ridge(work, work->gram, NOISE * largest) == ATTEMPTS) {
        return false;
    }
    const size_t width = work->problem->width;
    memcpy(work->weighted, work->coefficients, work->size * width * sizeof(float));
    work->algebra->multiply_triangular(work->weighted, work->factor, work->size, width);
    return true;
}

static bool find_outputs(const solver *work) {
    mlpc_regression *problem = work->problem;
    const size_t width = problem->width;
    work->algebra->gram(work->gram, 0, work->weighted, MLPC_AS_IS, work->size, width);
    if (!work->algebra->eigenvectors(work->gram, work->eigenvalues, work->size) ||
        !isfinite(work->eigenvalues[0])) {
        return false;
    }
    /* A constant target keeps one direction, of zeros, so that its region still answers. */
    size_t rank = 1;
    while (rank < mlpc_min(problem->rank, work->size) &&
           work->eigenvalues[rank] > NOISE * work->eigenvalues[0]) {
        rank++;
    }
    problem->rank = rank;
    work->algebra->multiply(problem->u, 0, 1, work->gram, MLPC_AS_IS, work->weighted, MLPC_AS_IS,
                            rank, width, work->size);
    for (float *u = problem->u; u < problem->u + rank * width; u += width) {
        const float energy = work->kernels->dot(u, u, width);
        const float scale = energy > 0 ? 1 / sqrtf(energy) : 0;
        for (size_t index = 0; index < width; index++) {
            u[index] *= scale;
        }
    }
    return true;
}

static void find_inputs(const solver *work) {
    const mlpc_regression *problem = work->problem;
    work->algebra->multiply(work->is_dual ? work->factor : problem->v, 0, 1, problem->u, MLPC_AS_IS,
                            work->coefficients, MLPC_TRANSPOSED, problem->rank, work->size,
                            problem->width);
    if (work->is_dual) {
        work->algebra->multiply(problem->v, 0, 1, work->factor, MLPC_AS_IS, problem->x, MLPC_AS_IS,
                                problem->rank, problem->width, work->size);
    }
}

mlpc_status mlpc_regress(mlpc_pool *scratch, const mlpc_fitter *fitter, mlpc_regression *regression,
                         mlpc_error *error) {
    const size_t size = mlpc_min(regression->rows, regression->width);
    const solver work = {.algebra = fitter->algebra,
                         .kernels = fitter->kernels,
                         .problem = regression,
                         .is_dual = regression->rows < regression->width,
                         .size = size,
                         .gram = MLPC_NEW(scratch, float, size *size),
                         .factor = MLPC_NEW(scratch, float, size *size),
                         .coefficients = MLPC_NEW(scratch, float, size * regression->width),
                         .weighted = MLPC_NEW(scratch, float, size * regression->width),
                         .eigenvalues = MLPC_NEW(scratch, float, size)};
    MLPC_TRY(mlpc_pool_check(scratch, error));
    if (solve_ridge(&work) && weigh_coefficients(&work) && find_outputs(&work)) {
        find_inputs(&work);
    } else {
        regression->rank = 0;
    }
    return MLPC_OK;
}
