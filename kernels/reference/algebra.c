/* mlpc_algebra in plain loops, so that a device can be checked where there is no LAPACK. */
#include "kernels/algebra.h"

#include <math.h>
#include <stdlib.h>

static double entry(const float *matrix, mlpc_orientation as, size_t row, size_t column,
                    size_t rows, size_t columns) {
    return as == MLPC_AS_IS ? matrix[row * columns + column] : matrix[column * rows + row];
}

static void matmul(float *out, float keep, float factor, const float *left,
                   mlpc_orientation left_as, const float *right, mlpc_orientation right_as,
                   size_t rows, size_t columns, size_t depth) {
    for (size_t index = 0; index < rows * columns; index++) {
        double sum = 0;
        for (size_t k = 0; k < depth; k++) {
            sum += entry(left, left_as, index / columns, k, rows, depth) *
                   entry(right, right_as, k, index % columns, depth, columns);
        }
        out[index] = (float)(factor * sum + (keep != 0 ? keep * out[index] : 0));
    }
}

static void gram(float *out, float keep, const float *matrix, mlpc_orientation as, size_t size,
                 size_t depth) {
    matmul(out, keep, 1, matrix, as, matrix, as == MLPC_AS_IS ? MLPC_TRANSPOSED : MLPC_AS_IS, size,
           size, depth);
}

static bool cholesky(float *matrix, size_t size) {
    for (size_t row = 0; row < size; row++) {
        for (size_t column = 0; column <= row; column++) {
            double rest = matrix[row * size + column];
            for (size_t k = 0; k < column; k++) {
                rest -= (double)matrix[row * size + k] * matrix[column * size + k];
            }
            if (column == row && !(rest > 0)) {
                return false;
            }
            matrix[row * size + column] =
                (float)(column == row ? sqrt(rest) : rest / matrix[column * size + column]);
        }
    }
    return true;
}

/* Solves op(L) × x = values, whose entries lie `step` apart. */
static void substitute(float *values, size_t step, const float *lower, mlpc_orientation as,
                       size_t size) {
    for (size_t turn = 0; turn < size; turn++) {
        const size_t row = as == MLPC_AS_IS ? turn : size - 1 - turn;
        double rest = values[row * step];
        for (size_t earlier = 0; earlier < turn; earlier++) {
            const size_t known = as == MLPC_AS_IS ? earlier : size - 1 - earlier;
            rest -= entry(lower, as, row, known, size, size) * values[known * step];
        }
        values[row * step] = (float)(rest / lower[row * size + row]);
    }
}

static void divide_left(float *values, const float *lower, size_t size, size_t columns) {
    for (size_t column = 0; column < columns; column++) {
        substitute(values + column, columns, lower, MLPC_AS_IS, size);
    }
}

static void divide_right(float *values, const float *lower, mlpc_orientation as, size_t rows,
                         size_t size) {
    for (size_t row = 0; row < rows; row++) {
        substitute(values + row * size, 1, lower, as == MLPC_AS_IS ? MLPC_TRANSPOSED : MLPC_AS_IS,
                   size);
    }
}

static void turn(double *first, double *second, size_t step, size_t count, double angle) {
    const double cosine = cos(angle);
    const double sine = sin(angle);
    for (size_t index = 0; index < count * step; index += step) {
        const double was = first[index];
        first[index] = cosine * was - sine * second[index];
        second[index] = sine * was + cosine * second[index];
    }
}

/* One of Jacobi's sweeps. Says whether the matrix was already diagonal. */
static bool sweep(double *matrix, double *vectors, size_t size, double negligible) {
    bool settled = true;
    for (size_t p = 0; p < size; p++) {
        for (size_t q = p + 1; q < size; q++) {
            if (!(fabs(matrix[p * size + q]) <= negligible)) {
                const double angle =
                    atan(2 * matrix[p * size + q] / (matrix[q * size + q] - matrix[p * size + p])) /
                    2;
                turn(matrix + p * size, matrix + q * size, 1, size, angle);
                turn(matrix + p, matrix + q, size, size, angle);
                turn(vectors + p * size, vectors + q * size, 1, size, angle);
                settled = false;
            }
        }
    }
    return settled;
}

static bool eigenvectors(float *matrix, float *eigenvalues, size_t size) {
    enum { MOST_SWEEPS = 40 };
    double *work = calloc(2 * size * size, sizeof *work);
    if (work == NULL) {
        return false;
    }
    double *vectors = work + size * size;
    double largest = 0;
    for (size_t row = 0; row < size; row++) {
        vectors[row * size + row] = 1;
        for (size_t column = 0; column <= row; column++) {
            work[row * size + column] = work[column * size + row] = matrix[row * size + column];
            largest = fmax(largest, fabs(work[row * size + column]));
        }
    }
    bool settled = false;
    for (size_t round = 0; round < MOST_SWEEPS && !settled; round++) {
        settled = sweep(work, vectors, size, 1e-12 * largest);
    }
    for (size_t row = 0; row < size; row++) {
        size_t best = 0;
        for (size_t other = 1; other < size; other++) {
            best = work[other * (size + 1)] > work[best * (size + 1)] ? other : best;
        }
        eigenvalues[row] = (float)work[best * (size + 1)];
        work[best * (size + 1)] = -INFINITY;
        for (size_t column = 0; column < size; column++) {
            matrix[row * size + column] = (float)vectors[best * size + column];
        }
    }
    free(work);
    return settled;
}

const mlpc_algebra mlpc_algebra_reference = {.matmul = matmul,
                                             .gram = gram,
                                             .cholesky = cholesky,
                                             .divide_left = divide_left,
                                             .divide_right = divide_right,
                                             .eigenvectors = eigenvectors};
