/* mlpc_algebra on OpenBLAS and LAPACKE. LAPACK is called column-major, where our lower triangle is
 * its upper one, since LAPACKE would copy a row-major matrix. Sizes are widths and blocks of rows,
 * far below 2^31. */
#include <cblas.h>
#include <lapacke.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "kernels/algebra.h"

enum { BUFFER_BYTES = 129 << 20 };

static enum CBLAS_TRANSPOSE transpose(mlpc_orientation as) {
    return as == MLPC_TRANSPOSED ? CblasTrans : CblasNoTrans;
}

static void matmul(float *out, float keep, float factor, const float *left,
                   mlpc_orientation left_as, const float *right, mlpc_orientation right_as,
                   size_t rows, size_t columns, size_t depth) {
    cblas_sgemm(CblasRowMajor, transpose(left_as), transpose(right_as), (int)rows, (int)columns,
                (int)depth, factor, left, (int)(left_as == MLPC_AS_IS ? depth : rows), right,
                (int)(right_as == MLPC_AS_IS ? columns : depth), keep, out, (int)columns);
}

static void gram(float *out, float keep, const float *matrix, mlpc_orientation as, size_t size,
                 size_t depth) {
    cblas_ssyrk(CblasRowMajor, CblasLower, transpose(as), (int)size, (int)depth, 1, matrix,
                (int)(as == MLPC_AS_IS ? depth : size), keep, out, (int)size);
}

static bool cholesky(float *matrix, size_t size) {
    return LAPACKE_spotrf(LAPACK_COL_MAJOR, 'U', (int)size, matrix, (int)size) == 0;
}

static void divide_left(float *values, const float *lower, size_t size, size_t columns) {
    cblas_strsm(CblasRowMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, (int)size,
                (int)columns, 1, lower, (int)size, values, (int)columns);
}

static void divide_right(float *values, const float *lower, mlpc_orientation as, size_t rows,
                         size_t size) {
    cblas_strsm(CblasRowMajor, CblasRight, CblasLower, transpose(as), CblasNonUnit, (int)rows,
                (int)size, 1, lower, (int)size, values, (int)size);
}

static bool eigenvectors(float *matrix, float *eigenvalues, size_t size) {
    /* The documented sizes. A workspace query answers in a float, which is too coarse for them. */
    const size_t float_count = 1 + 6 * size + 2 * size * size + 64 * size;
    const size_t integer_count = 3 + 5 * size;
    float *floats = malloc(float_count * sizeof *floats);
    lapack_int *integers = malloc(integer_count * sizeof *integers);
    const bool solved =
        floats != NULL && integers != NULL &&
        LAPACKE_ssyevd_work(LAPACK_COL_MAJOR, 'V', 'U', (int)size, matrix, (int)size, eigenvalues,
                            floats, (int)float_count, integers, (int)integer_count) == 0;
    free(floats);
    free(integers);
    for (size_t low = 0, high = size - 1; solved && low < high; low++, high--) {
        cblas_sswap(1, eigenvalues + low, 1, eigenvalues + high, 1);
        cblas_sswap((int)size, matrix + low * size, 1, matrix + high * size, 1);
    }
    return solved;
}

static bool solve_f64(double *values, double *matrix, size_t size) {
    return LAPACKE_dposv(LAPACK_COL_MAJOR, 'U', (int)size, 1, matrix, (int)size, values,
                         (int)size) == 0;
}

/* What an OpenBLAS that is built for several processors runs as it is loaded and unloaded. */
void gotoblas_dynamic_init(void) __attribute__((weak));
void gotoblas_dynamic_quit(void) __attribute__((weak));

/* OpenBLAS's name for the widest kernels that this processor runs; NULL if it has no AVX2. */
static const char *widest_kernels(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq")) {
        return "SkylakeX";
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return "Haswell";
    }
#endif
    return NULL;
}

/* OpenBLAS goes by a processor's model, and gives one that is newer than itself SSE3 kernels, which
 * are several times slower. Only the environment can name others. A user's own choice stands. */
static void replace_fallback_kernels(void) {
    static const char VARIABLE[] = "OPENBLAS_CORETYPE";
    const char *chosen = openblas_get_corename();
    const char *widest = widest_kernels();
    if ((strcasecmp(chosen, "Prescott") == 0 || strcasecmp(chosen, "Barcelona") == 0) &&
        widest != NULL && gotoblas_dynamic_init != NULL && gotoblas_dynamic_quit != NULL &&
        getenv(VARIABLE) == NULL && setenv(VARIABLE, widest, 0) == 0) {
        gotoblas_dynamic_quit();
        gotoblas_dynamic_init();
        unsetenv(VARIABLE);
    }
}

static int most_callers(int wanted) {
    static const char LABEL[] = "MAX_THREADS=";
    const char *stated = strstr(openblas_get_config(), LABEL);
    const long most = stated != NULL ? strtol(stated + strlen(LABEL), NULL, 10) : 0;
    return most > 0 && most < wanted ? (int)most : wanted;
}

/* OpenBLAS's own, which keep a buffer mapped once it has been used. */
void *blas_memory_alloc(int position) __attribute__((weak));
void blas_memory_free(void *buffer) __attribute__((weak));

/* Has OpenBLAS map the buffers from `next` up to `count` now, while it is known that they fit. */
static bool map_buffers(int next, int count) {
    static int mapped;
    if (next == count) {
        return true;
    }
    if (next == mapped) {
        void *room = mmap(NULL, BUFFER_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (room == MAP_FAILED) {
            return false;
        }
        munmap(room, BUFFER_BYTES);
        mapped++;
    }
    void *buffer = blas_memory_alloc(0);
    const bool fits = map_buffers(next + 1, count);
    blas_memory_free(buffer);
    return fits;
}

mlpc_status mlpc_blas_admit(int wanted, int *threads, mlpc_error *error) {
    *threads = most_callers(wanted);
    struct rlimit space;
    const bool is_tight = getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY;
    MLPC_FAIL_IF(is_tight && blas_memory_alloc != NULL && blas_memory_free != NULL &&
                     !map_buffers(0, *threads),
                 error, MLPC_ERROR_MEMORY,
                 "`ulimit -v` leaves too little memory for OpenBLAS, which maps 128 MiB a thread; "
                 "raise it, or give fewer --threads");
    return MLPC_OK;
}

const mlpc_algebra *mlpc_algebra_blas(void) {
    static const mlpc_algebra algebra = {
        .matmul = matmul,
        .gram = gram,
        .cholesky = cholesky,
        .divide_left = divide_left,
        .divide_right = divide_right,
        .eigenvectors = eigenvectors,
        .solve_f64 = solve_f64,
    };
    replace_fallback_kernels();
    openblas_set_num_threads(1);
    return &algebra;
}
