/* The leading eigenvectors of a positive semidefinite matrix A, by subspace iteration.
 *
 * A Cholesky factorisation with random pivots gives the first basis. Unlike a Gaussian one it is
 * graded, the large directions first, so F32 can orthonormalise it however fast the eigenvalues
 * fall. The basis is multiplied by A until the energy that it captures settles. If it does not, or
 * the matrix is too small for any of this to pay, the backend finds all the eigenvectors. A device
 * always does: it solves a whole batch in one call, where each pivot would be a trip to the host.
 */
#include <errno.h>
#include <math.h>

#include "base/size.h"
#include "fit/core.h"

enum { SPARE_VECTORS = 16, MAX_ROUNDS = 12 };
/* A round's gain, as a share of the energy that is left out or, if that is less, captured. */
static const double SETTLED = 0.03;

typedef struct iteration {
    const mlpc_fitter *fitter;
    mlpc_eigenproblem *problem;
    size_t vectors;
    float *basis;     /* [vectors, size] */
    float *image;     /* [vectors, size]: basis × A */
    float *small;     /* [vectors, vectors] */
    float *remainder; /* [size]: the diagonal of what the factorisation has left */
    float *values;    /* [vectors] */
    double trace;
    double captured; /* by the wanted vectors */
} iteration;

/* In bands of rows, so that the columns that it writes stay in the cache. */
static void mirror_lower(float *matrix, size_t size) {
    enum { BAND = 16 };
    for (size_t first = 0; first < size; first += BAND) {
        const size_t end = mlpc_min(first + BAND, size);
        for (size_t column = 0; column < end; column++) {
            for (size_t row = mlpc_max(first, column + 1); row < end; row++) {
                matrix[column * size + row] = matrix[row * size + column];
            }
        }
    }
}

/* Stops early if the rest of the matrix is only rounding. */
static void factor_with_random_pivots(iteration *state) {
    const mlpc_kernels *kernels = state->fitter->kernels;
    const mlpc_eigenproblem *problem = state->problem;
    const size_t size = problem->size;
    mlpc_random random = {state->fitter->seed};
    for (size_t done = 0; done < state->vectors; done++) {
        const size_t pivot = mlpc_draw_by_weight(state->remainder, size, &random);
        if (pivot == size) {
            state->vectors = done;
            return;
        }
        float *row = state->basis + done * size;
        memcpy(row, problem->matrix + pivot * size, size * sizeof *row);
        for (const float *earlier = state->basis; earlier < row; earlier += size) {
            kernels->add_scaled(row, row, -earlier[pivot], earlier, size);
        }
        mlpc_divide_by_root(row, state->remainder[pivot], size);
        for (size_t index = 0; index < size; index++) {
            const float left = state->remainder[index] - row[index] * row[index];
            const float rounding = MLPC_ROUNDING * problem->matrix[index * size + index];
            state->remainder[index] = left > rounding ? left : 0;
        }
        state->remainder[pivot] = 0;
        state->captured += done < problem->count ? kernels->dot(row, row, size) : 0;
    }
}

static bool orthonormalise(const iteration *state) {
    const mlpc_algebra *algebra = state->fitter->algebra;
    const size_t size = state->problem->size;
    for (float *row = state->basis; row < state->basis + state->vectors * size; row += size) {
        mlpc_divide_by_root(row, state->fitter->kernels->dot(row, row, size), size);
    }
    algebra->gram(state->small, 0, state->basis, MLPC_AS_IS, state->vectors, size);
    if (!algebra->cholesky(state->small, state->vectors)) {
        return false;
    }
    algebra->divide_left(state->basis, state->small, state->vectors, size);
    return true;
}

static bool has_settled(iteration *state) {
    const size_t size = state->problem->size;
    double captured = 0;
    for (size_t row = 0; row < mlpc_min(state->problem->count, state->vectors); row++) {
        captured +=
            state->fitter->kernels->dot(state->basis + row * size, state->image + row * size, size);
    }
    const double gain = fabs(captured - state->captured);
    state->captured = captured;
    return gain <= SETTLED * fmin(captured, state->trace - captured) + MLPC_ROUNDING * state->trace;
}

/* Rayleigh and Ritz: the eigenvectors of A within the basis. */
static bool extract(const iteration *state) {
    const mlpc_algebra *algebra = state->fitter->algebra;
    mlpc_eigenproblem *problem = state->problem;
    algebra->matmul(state->small, 0, 1, state->image, MLPC_AS_IS, state->basis, MLPC_TRANSPOSED,
                    state->vectors, state->vectors, problem->size);
    if (!algebra->eigenvectors(state->small, state->values, state->vectors)) {
        return false;
    }
    problem->count = mlpc_min(problem->count, state->vectors);
    memcpy(problem->values, state->values, problem->count * sizeof(float));
    algebra->matmul(problem->vectors, 0, 1, state->small, MLPC_AS_IS, state->basis, MLPC_AS_IS,
                    problem->count, problem->size, state->vectors);
    return true;
}

static bool iterate(iteration *state) {
    const mlpc_eigenproblem *problem = state->problem;
    const size_t size = problem->size;
    for (size_t index = 0; index < size; index++) {
        state->remainder[index] = problem->matrix[index * size + index];
        state->trace += state->remainder[index];
    }
    if (!isfinite(state->trace) || state->trace <= 0) {
        return false;
    }
    factor_with_random_pivots(state);
    for (size_t round = 0; round < MAX_ROUNDS && orthonormalise(state); round++) {
        state->fitter->algebra->matmul(state->image, 0, 1, state->basis, MLPC_AS_IS,
                                       problem->matrix, MLPC_AS_IS, state->vectors, size, size);
        if (has_settled(state)) {
            return extract(state);
        }
        float *const next = state->image;
        state->image = state->basis;
        state->basis = next;
    }
    return false;
}

static mlpc_status solve_exactly(mlpc_pool *scratch, const mlpc_fitter *fitter,
                                 mlpc_eigenproblem *problem, mlpc_error *error) {
    const mlpc_fitting backend = mlpc_fitting_of(fitter);
    const mlpc_batch shape = {problem->matrices, problem->count, problem->size};
    backend.operations->eigenvectors(&backend, scratch, problem->vectors, shape, problem->matrix,
                                     problem->values);
    if (problem->matrices == 1 && !isfinite(problem->values[0])) {
        problem->count = 0;
    }
    return mlpc_fitting_finish(&backend, scratch, error);
}

mlpc_status mlpc_leading_eigenvectors(mlpc_pool *scratch, const mlpc_fitter *fitter,
                                      mlpc_eigenproblem *problem, mlpc_error *error) {
    const size_t size = problem->size;
    const size_t vectors = problem->count + SPARE_VECTORS;
    if (fitter->device != NULL) {
        return solve_exactly(scratch, fitter, problem, error);
    }
    mirror_lower(problem->matrix, size);
    if (2 * size >= 3 * vectors) {
        iteration state = {.fitter = fitter,
                           .problem = problem,
                           .vectors = vectors,
                           .basis = MLPC_NEW(scratch, float, vectors *size),
                           .image = MLPC_NEW(scratch, float, vectors *size),
                           .small = MLPC_NEW(scratch, float, vectors *vectors),
                           .remainder = MLPC_NEW(scratch, float, size),
                           .values = MLPC_NEW(scratch, float, vectors)};
        MLPC_TRY(mlpc_pool_check(scratch, error));
        errno = 0;
        if (iterate(&state)) {
            return MLPC_OK;
        }
        MLPC_TRY(errno == ENOMEM ? mlpc_out_of_memory(error) : MLPC_OK);
    }
    return solve_exactly(scratch, fitter, problem, error);
}
