/* cuBLAS, on the host's BLAS. */
#include <cblas.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "cublas_v2.h"
#include "stand_in.h"

struct stand_in_blas {
    cudaStream_t stream;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    MAY_FAIL(CUBLAS_STATUS_EXECUTION_FAILED);
    *handle = stand_in_new(sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    MAY_FAIL(CUBLAS_STATUS_EXECUTION_FAILED);
    handle->stream = stream;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    MAY_FAIL(CUBLAS_STATUS_EXECUTION_FAILED);
    REQUIRE(handle != NULL && mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
    (void)status;
    return "a planted failure";
}

static CBLAS_TRANSPOSE orientation_of(cublasOperation_t as) {
    return as == CUBLAS_OP_T ? CblasTrans : CblasNoTrans;
}

/* As it is stored. */
typedef struct matrix {
    const void *values;
    mlpc_dtype dtype;
    cublasOperation_t as;
    int rows;
    int columns;
    int pitch;
} matrix;

static matrix operand(const void *values, mlpc_dtype dtype, cublasOperation_t as, int rows,
                      int columns, int pitch) {
    const bool turns = as == CUBLAS_OP_T;
    const matrix made = {values, dtype, as, turns ? columns : rows, turns ? rows : columns, pitch};
    REQUIRE(stand_in_holds_matrix(values, made.rows, made.columns, pitch,
                                  mlpc_dtype_describe(dtype).size));
    return made;
}

static float *dense_copy(matrix of, bool rounds) {
    enum { TF32_DROPS = 13 };
    const size_t rows = (size_t)of.rows;
    const size_t count = rows * (size_t)of.columns;
    float *copy = stand_in_new(count * sizeof *copy);
    for (size_t column = 0; column < (size_t)of.columns; column++) {
        mlpc_floats_widen(copy + column * rows, of.values, of.dtype, column * (size_t)of.pitch,
                          rows);
    }
    for (size_t left = rounds ? count : 0; left > 0; left--) {
        uint32_t bits;
        memcpy(&bits, copy + left - 1, sizeof bits);
        bits = (bits + (1U << (TF32_DROPS - 1))) >> TF32_DROPS << TF32_DROPS;
        memcpy(copy + left - 1, &bits, sizeof bits);
    }
    return copy;
}

static void matmul(matrix c, float alpha, matrix a, matrix b, int depth, float beta, bool rounds) {
    REQUIRE(c.values != a.values && c.values != b.values);
    float *left = dense_copy(a, rounds);
    float *right = dense_copy(b, rounds);
    cblas_sgemm(CblasColMajor, orientation_of(a.as), orientation_of(b.as), c.rows, c.columns, depth,
                alpha, left, a.rows, right, b.rows, beta, (float *)c.values, c.pitch);
    free(left);
    free(right);
}

/* NOLINTBEGIN(readability-function-size): the parameters are cuBLAS's */

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_as, cublasOperation_t b_as, int m, int n, int k,
    const void *alpha, const void *a, cudaDataType a_type, int lda, long long a_step, const void *b,
    cudaDataType b_type, int ldb, long long b_step, const void *beta, void *c, cudaDataType c_type,
    int ldc, long long c_step, int count, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    MAY_FAIL(CUBLAS_STATUS_EXECUTION_FAILED);
    REQUIRE(stand_in_is_ready(handle->stream) && count > 0 && algorithm == CUBLAS_GEMM_DEFAULT);
    REQUIRE(a_type == b_type && c_type == CUDA_R_32F);
    REQUIRE(count == 1 || (a_step > 0 && b_step > 0));
    /* The outputs do not overlap: they follow one another, or lie side by side. */
    REQUIRE(count == 1 || c_step >= (long long)ldc * n || (c_step >= m && c_step * count <= ldc));
    const mlpc_dtype dtype = a_type == CUDA_R_16BF ? MLPC_BF16 : MLPC_F32;
    const long long size = (long long)mlpc_dtype_describe(dtype).size;
    const bool suits_tensor_cores = ((uintptr_t)a | (uintptr_t)b) % 16 == 0 &&
                                    (lda | ldb | k | a_step | b_step) * size % 16 == 0;
    REQUIRE(dtype == MLPC_F32 || (suits_tensor_cores && compute == CUBLAS_COMPUTE_32F));
    const bool rounds = suits_tensor_cores && stand_in_setting("STAND_IN_TF32", 0) >
                                                  (compute == CUBLAS_COMPUTE_32F_PEDANTIC);
    const float factors[] = {*(const float *)alpha, *(const float *)beta};
    stand_in_open_memory();
    for (long long item = 0; item < count; item++) {
        matmul(operand((float *)c + item * c_step, MLPC_F32, CUBLAS_OP_N, m, n, ldc), factors[0],
               operand((const char *)a + item * a_step * size, dtype, a_as, m, k, lda),
               operand((const char *)b + item * b_step * size, dtype, b_as, k, n, ldb), k,
               factors[1], rounds);
    }
    stand_in_close_memory();
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasStrsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill,
                           cublasOperation_t a_as, cublasDiagType_t diagonal, int m, int n,
                           const float *alpha, const float *a, int lda, float *b, int ldb) {
    MAY_FAIL(CUBLAS_STATUS_EXECUTION_FAILED);
    REQUIRE(stand_in_is_ready(handle->stream) && side == CUBLAS_SIDE_LEFT &&
            diagonal == CUBLAS_DIAG_NON_UNIT);
    REQUIRE(stand_in_holds_matrix(a, m, m, lda, sizeof *a) &&
            stand_in_holds_matrix(b, m, n, ldb, sizeof *b));
    const float factor = *alpha;
    stand_in_open_memory();
    cblas_strsm(CblasColMajor, CblasLeft, fill == CUBLAS_FILL_MODE_UPPER ? CblasUpper : CblasLower,
                orientation_of(a_as), CblasNonUnit, m, n, factor, a, lda, b, ldb);
    stand_in_close_memory();
    return CUBLAS_STATUS_SUCCESS;
}

/* NOLINTEND(readability-function-size) */
