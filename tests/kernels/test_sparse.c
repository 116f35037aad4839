/* A product with a sparse row must have the bits of the dense one, whose own tests give it its
 * meaning. That keeps a partial hit the same alone and in a batch. */
#include "kernels/cpu/sparse.h"
#include "tests/support/kernels.h"

static void check_product(const mlpc_kernels *kernels, mlpc_weight_type type, mlpc_random *random) {
    const size_t columns = 1 + mlpc_random_below(random, 300);
    const size_t depth = 1 + mlpc_random_below(random, 90);
    const size_t count = 1 + mlpc_random_below(random, 2);
    const double density = mlpc_random_uniform(random) * 1.4 - 0.2;
    mlpc_backend *host;
    assert_ok(mlpc_cpu_backend_create(&test_pool, kernels, 1 + mlpc_random_below(random, 5), &host,
                                      &test_error));
    float *in = guarded_floats(random, depth);
    for (size_t k = 0; k < depth; k++) {
        in[k] = mlpc_random_uniform(random) < density ? in[k] : 0;
    }
    float *dense = guarded_floats(random, count * columns);
    float *sparse = guarded_floats(random, count * columns);
    const mlpc_sparse_matrix *copies[2];
    for (size_t index = 0; index < count; index++) {
        const mlpc_weights weights = {random_floats(random, columns * depth), MLPC_F32, columns,
                                      depth % 2 ? random_floats(random, columns) : NULL};
        const mlpc_matrix *matrix = host->load_matrix(host, &weights, 1, depth, type);
        host->matmul(host, dense + index * columns, in, matrix, 1);
        copies[index] = mlpc_sparse_matrix_create(&test_pool, host, matrix, count);
        assert_non_null(copies[index]);
    }
    mlpc_sparse_matmul(host, sparse, in, copies, count);
    assert_ok(host->finish(host, &test_error));
    for (size_t column = 0; column < count * columns; column++) {
        assert_close(sparse[column], dense[column], 0);
    }
    mlpc_pool_clear(&test_pool);
}

static void a_sparse_row_gives_what_the_dense_product_does(void **state) {
    (void)state;
    for (size_t table = 0; kernels_under_test(table) != NULL; table++) {
        for (mlpc_weight_type type = 0; type < MLPC_FIRST_CALIBRATED; type++) {
            mlpc_random random = {type};
            for (size_t trial = 0; trial < 20; trial++) {
                check_product(kernels_under_test(table), type, &random);
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_sparse_row_gives_what_the_dense_product_does),
    };
    return cmocka_run_group_tests_name("sparse", tests, NULL, NULL);
}
