/* The cases for a device's Cholesky factors and eigenvectors. */
#include <math.h>

#include "kernels/fitting.h"
#include "kernels/parity.h"

enum { BATCH = 3, PEAKS = 3 };

static mlpc_fitting fitting_of(const mlpc_parity_run *run) {
    return mlpc_fitting_on(run->on_device ? run->backend : NULL, &mlpc_kernels_reference,
                           &mlpc_algebra_reference);
}

/* Symmetric, with eigenvalues that stand well apart. The upper triangles, which must not be read,
 * hold other values. */
static const float *make_matrices(mlpc_parity_run *run, size_t count, size_t size) {
    float *values = mlpc_random_floats(&run->pool, &run->random, count * size * size, 0,
                                       0.3F / sqrtf((float)size));
    for (size_t row = 0; values != NULL && row < count * size; row++) {
        values[row * size + row % size] += 2 + 20 / (float)(1 + (row + 5) % size);
    }
    return mlpc_parity_run_buffer(run, values, count * size * size * sizeof *values);
}

/* The last matrix's ridge makes it indefinite. */
static void cholesky(mlpc_parity_run *run) {
    static const float ridges[BATCH] = {0.5F, 2, -10};
    const mlpc_fitting backend = fitting_of(run);
    const size_t size = run->sizes->rank;
    const mlpc_batch shape = {BATCH - 1, run->sizes->rows, size};
    const float *matrices = make_matrices(run, BATCH, size);
    float *lower = mlpc_parity_run_floats(run, BATCH * size * size, 0, 1);
    float *values = mlpc_parity_run_floats(run, mlpc_batch_floats(shape), 0, 1);
    bool factored[BATCH];
    if (run->pool.failed) {
        return;
    }
    backend.operations->factor(&backend, lower, (mlpc_batch){BATCH, size, size}, matrices, ridges,
                               factored);
    mlpc_parity_run_record_host(run, (float[]){factored[0], factored[1], factored[2]}, BATCH);
    for (mlpc_orientation as = MLPC_AS_IS; as <= MLPC_TRANSPOSED; as++) {
        backend.operations->divide_right(&backend, values, shape, lower, as);
        mlpc_parity_run_record(run, values, mlpc_batch_floats(shape));
    }
}

/* The variant is the number of matrices. A vector's sign is arbitrary, and so is made its largest
 * entry's. */
static void eigenvectors(mlpc_parity_run *run) {
    enum { WANTED = 3 };
    const mlpc_fitting backend = fitting_of(run);
    const mlpc_batch shape = {run->variant, WANTED, run->sizes->rank};
    const float *matrices = make_matrices(run, shape.count, shape.columns);
    float *buffer = mlpc_parity_run_floats(run, mlpc_batch_floats(shape), 0, 1);
    float values[BATCH * WANTED] = {0};
    if (run->pool.failed) {
        return;
    }
    backend.operations->eigenvectors(&backend, &run->pool, buffer, shape, matrices, values);
    mlpc_parity_run_record_host(run, values, shape.count * WANTED);
    float *vector = mlpc_parity_run_fetch(run, buffer, mlpc_batch_floats(shape) * sizeof *buffer);
    for (size_t row = 0; vector != NULL && row < shape.count * WANTED;
         row++, vector += shape.columns) {
        const float highest = vector[mlpc_kernels_reference.argmax(vector, shape.columns)];
        const bool flips = highest < mlpc_floats_magnitude(vector, shape.columns);
        mlpc_kernels_reference.add_scaled(vector, vector, flips ? -2 : 0, vector, shape.columns);
        mlpc_parity_run_record_host(run, vector, shape.columns);
    }
}

/* Matrices that are too large for the reference, and so are built from their answers. Their
 * eigenvectors are the waves of the cosine transform, of which PEAKS stand out. */
typedef enum kind {
    FULL_RANK, /* beneath those is a path's Laplacian, which has the same eigenvectors */
    SINGULAR,  /* there is nothing else, and the last quarter of the rows are zeros */
    ZERO,
} kind;

static float wave(kind of, size_t number, size_t index, size_t size) {
    const double length = (double)(of == SINGULAR ? size - size / 4 : size);
    const double place = (double)index + 0.5;
    return place < length
               ? (float)(sqrt(2 / length) * cos(M_PI * (double)(number + 1) * place / length))
               : 0;
}

static float peak(kind of, size_t number) {
    return of != ZERO && number < PEAKS ? (float)(80 >> number) : 0;
}

static float eigenvalue(kind of, size_t number, size_t size) {
    const double beneath = 2 - 2 * cos(M_PI * (double)(number + 1) / (double)size);
    return peak(of, number) + (of == FULL_RANK ? (float)beneath : 0);
}

/* `matrix` is zeroed, and `waves` is scratch [size]. */
static void build_matrix(float *matrix, float *waves, kind of, size_t size) {
    for (size_t number = 0; number < PEAKS; number++) {
        for (size_t index = 0; index < size; index++) {
            waves[index] = wave(of, number, index, size);
        }
        for (float *row = matrix, *own = waves; own < waves + size; row += size, own++) {
            mlpc_kernels_reference.add_scaled(row, row, peak(of, number) * *own, waves, size);
        }
    }
    for (size_t index = 1; of == FULL_RANK && index < size; index++) {
        float *corner = matrix + (index - 1) * (size + 1);
        corner[0] += 1;
        corner[1] -= 1;
        corner[size] -= 1;
        corner[size + 1] += 1;
    }
}

/* Each matrix's eigenvalues, and how much of its wave each eigenvector has; or for a zero matrix,
 * the vectors' lengths. */
static void record_spectra(mlpc_parity_run *run, const mlpc_fitting *backend, const float *matrices,
                           mlpc_batch shape) {
    const size_t size = shape.columns;
    float *buffer = mlpc_parity_run_buffer(run, NULL, mlpc_batch_floats(shape) * sizeof *buffer);
    float values[BATCH * PEAKS] = {0};
    if (run->on_device && !run->pool.failed) {
        backend->operations->eigenvectors(backend, &run->pool, buffer, shape, matrices, values);
    }
    const float *vector =
        mlpc_parity_run_fetch(run, buffer, mlpc_batch_floats(shape) * sizeof *buffer);
    for (size_t row = 0; !run->pool.failed && row < shape.count * PEAKS; row++, vector += size) {
        const kind of = (kind)(row / PEAKS);
        float along = 0;
        for (size_t index = 0; index < size; index++) {
            along +=
                vector[index] * (of == ZERO ? vector[index] : wave(of, row % PEAKS, index, size));
        }
        mlpc_parity_run_record_host(
            run, &(float){run->on_device ? values[row] : eigenvalue(of, row % PEAKS, size)}, 1);
        mlpc_parity_run_record_host(run, &(float){run->on_device ? fabsf(along) : 1}, 1);
    }
}

/* Divides the sum of a wave that stands out and one that does not by each matrix, with a ridge. */
static void record_solves(mlpc_parity_run *run, const mlpc_fitting *backend, const float *matrices,
                          size_t count, size_t size) {
    static const float ridges[BATCH] = {1, 0.5F, 2};
    const mlpc_batch shape = {count, 1, size};
    float *sums = MLPC_NEW(&run->pool, float, count *size);
    for (size_t index = 0; sums != NULL && index < count * size; index++) {
        const kind of = (kind)(index / size);
        for (size_t number = 0; number <= PEAKS; number += PEAKS) {
            sums[index] += wave(of, number, index % size, size) /
                           (run->on_device ? 1 : eigenvalue(of, number, size) + ridges[of]);
        }
    }
    float *values = mlpc_parity_run_buffer(run, sums, count * size * sizeof *sums);
    float *lower = mlpc_parity_run_buffer(run, NULL, count * size * size * sizeof *lower);
    if (run->on_device && !run->pool.failed) {
        bool factored[BATCH];
        backend->operations->factor(backend, lower, (mlpc_batch){count, size, size}, matrices,
                                    ridges, factored);
        backend->operations->divide_right(backend, values, shape, lower, MLPC_TRANSPOSED);
        backend->operations->divide_right(backend, values, shape, lower, MLPC_AS_IS);
    }
    if (!run->pool.failed) {
        mlpc_parity_run_record(run, values, count * size);
    }
}

#define KNOWN(count, size) ((size_t)(size) * (BATCH + 1) + (count))

/* Large ones get no help from the host, whose reference would take hours. */
static void known_answers(mlpc_parity_run *run) {
    enum { LARGE = 256 };
    const size_t count = run->variant % (BATCH + 1);
    const size_t size = run->variant / (BATCH + 1);
    mlpc_fitting backend = fitting_of(run);
    backend.algebra = size < LARGE ? backend.algebra : NULL;
    float *host = MLPC_NEW(&run->pool, float, (count * size + 1) * size);
    for (size_t item = 0; run->on_device && host != NULL && item < count; item++) {
        build_matrix(host + item * size * size, host + count * size * size, (kind)item, size);
    }
    const float *matrices = mlpc_parity_run_buffer(run, host, count * size * size * sizeof *host);
    record_spectra(run, &backend, matrices, (mlpc_batch){count, PEAKS, size});
    record_solves(run, &backend, matrices, count, size);
}

const mlpc_parity_case mlpc_solver_cases[] = {
    {"Cholesky solves", cholesky, 0, 1e-4},
    {"eigenvectors", eigenvectors, 1, 1e-3},
    {"a batch of eigenvectors", eigenvectors, BATCH, 1e-3},
    {"singular and zero matrices", known_answers, KNOWN(BATCH, 24), 1e-3},
    {0},
};

const mlpc_parity_case mlpc_large_solver_cases[] = {
    {"a matrix of 4,096", known_answers, KNOWN(1, 4096), 1e-3},
    {"singular and zero ones of 2,048", known_answers, KNOWN(BATCH, 2048), 1e-3},
    {"singular and zero ones of 4,096", known_answers, KNOWN(BATCH, 4096), 1e-3},
    {0},
};
