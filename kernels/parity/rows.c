/* The cases for a device's operations on rows. */
#include "kernels/parity.h"

/* A pass long enough for a device to replay, three times with new inputs. */
static void norms_and_sums(mlpc_parity_run *run) {
    enum { ROWS = 2, PASSES = 3, STEPS = 4 };
    mlpc_backend *backend = run->backend;
    const size_t width = run->sizes->width;
    const size_t count = ROWS * width;
    const mlpc_norm norms[] = {mlpc_parity_run_norm(run, width, false),
                               mlpc_parity_run_norm(run, width, true)};
    const float *inputs = mlpc_random_floats(&run->pool, &run->random, PASSES * count, 0.5F, 1);
    float *state = mlpc_parity_run_floats(run, 3 * count, 0, 1);
    for (size_t pass = 0; !run->pool.failed && pass < PASSES; pass++) {
        float *normed = state + count;
        float *copy = normed + count;
        backend->upload(backend, state, inputs + pass * count, count * sizeof *state);
        for (size_t step = 0; step < STEPS; step++) {
            backend->normalise(backend, normed, state, &norms[0], ROWS, width);
            backend->copy(backend, copy, normed, count * sizeof *copy);
            backend->normalise(backend, normed, normed, &norms[1], ROWS, width);
            backend->scale(backend, normed, copy, count);
            backend->add(backend, state, normed, count);
        }
        mlpc_parity_run_record(run, state, count);
    }
}

static void moves(mlpc_parity_run *run) {
    mlpc_backend *backend = run->backend;
    const size_t rows = run->sizes->rows;
    const size_t width = run->sizes->width;
    const bool *mask = mlpc_parity_run_mask(run, rows, 3);
    float *all = mlpc_parity_run_floats(run, rows * width, 0, 1);
    float *packed = mlpc_parity_run_floats(run, rows * width, 0, 1);
    for (int wanted = 0; !run->pool.failed && wanted < 2; wanted++) {
        const float count = (float)backend->gather(backend, packed, all, mask, wanted, rows, width);
        backend->scatter(backend, all, packed, mask, !wanted, rows, width);
        mlpc_parity_run_record_host(run, &count, 1);
        mlpc_parity_run_record(run, all, rows * width);
    }
}

const mlpc_parity_case mlpc_row_cases[] = {
    {"norms and sums", norms_and_sums, 0, 1e-4},
    {"gather and scatter", moves, 0, 0},
    {0},
};
