/* The cases for what fitting asks of a device. */
#include "kernels/fitting.h"

#include "kernels/parity.h"

enum { BATCH = 3 };

static mlpc_fitting fitting_of(const mlpc_parity_run *run) {
    return mlpc_fitting_on(run->on_device ? run->backend : NULL, &mlpc_kernels_reference,
                           &mlpc_algebra_reference);
}

static mlpc_batch shape_of(const mlpc_parity_run *run) {
    return (mlpc_batch){BATCH, run->sizes->rows, run->sizes->width};
}

/* The variant says whether a device holds the rows. */
static void gather(mlpc_parity_run *run) {
    static const uint32_t picks[] = {4, 0, MLPC_NO_ROW, 4, 2};
    const mlpc_fitting backend = fitting_of(run);
    const size_t width = run->sizes->width;
    const size_t count = MLPC_COUNT(picks) * width;
    const float *wide = mlpc_random_floats(&run->pool, &run->random, count, 0, 1);
    mlpc_bf16 *values = MLPC_NEW(&run->pool, mlpc_bf16, count);
    const float *offset = mlpc_parity_run_floats(run, width, 0, 1);
    float *out = mlpc_parity_run_floats(run, count, 0, 1);
    if (run->pool.failed) {
        return;
    }
    mlpc_floats_round(values, wide, MLPC_F32, 0, count);
    const mlpc_row_store store = {
        run->variant ? mlpc_parity_run_buffer(run, values, count * sizeof *values) : values, width,
        run->variant};
    for (int turn = 0; !run->pool.failed && turn < 2; turn++) {
        backend.operations->gather(&backend, out, &store, picks, MLPC_COUNT(picks),
                                   turn ? offset : NULL);
        mlpc_parity_run_record(run, out, count);
    }
}

static void weigh(mlpc_parity_run *run) {
    const mlpc_fitting backend = fitting_of(run);
    const mlpc_batch shape = shape_of(run);
    float *values = mlpc_parity_run_floats(run, mlpc_batch_floats(shape), 2, 1);
    float *means = mlpc_parity_run_floats(run, BATCH * shape.columns, 0, 1);
    const float *weights = mlpc_parity_run_floats(run, BATCH * shape.rows, 1, 0.5F);
    const float *energies = mlpc_parity_run_floats(run, BATCH * shape.rows, 1, 1);
    if (!run->pool.failed) {
        backend.operations->centre(&backend, values, shape, means, weights, 3);
        mlpc_parity_run_record(run, means, BATCH * shape.columns);
        mlpc_parity_run_record(run, values, mlpc_batch_floats(shape));
        backend.operations->divide_by_roots(&backend, values, shape, energies);
        mlpc_parity_run_record(run, values, mlpc_batch_floats(shape));
    }
}

static void quantise(mlpc_parity_run *run) {
    const mlpc_fitting backend = fitting_of(run);
    const mlpc_batch shape = shape_of(run);
    const size_t count = mlpc_batch_floats(shape);
    float *values = mlpc_parity_run_floats(run, count, 0, 1);
    float *scales = mlpc_parity_run_floats(run, BATCH * shape.rows, 0, 1);
    int8_t *integers = mlpc_parity_run_buffer(run, NULL, count);
    float *wide = MLPC_NEW(&run->pool, float, count);
    if (run->pool.failed) {
        return;
    }
    backend.operations->quantise(&backend, values, shape, integers, scales);
    const int8_t *fetched = mlpc_parity_run_fetch(run, integers, count);
    for (size_t index = 0; fetched != NULL && index < count; index++) {
        wide[index] = fetched[index];
    }
    mlpc_parity_run_record_host(run, wide, count);
    mlpc_parity_run_record(run, values, count);
    mlpc_parity_run_record(run, scales, BATCH * shape.rows);
}

static void choose(mlpc_parity_run *run) {
    const mlpc_fitting backend = fitting_of(run);
    const mlpc_batch shape = shape_of(run);
    const size_t rows = BATCH * shape.rows;
    float *scores = mlpc_parity_run_floats(run, mlpc_batch_floats(shape), 0, 1);
    const float *energies = mlpc_parity_run_floats(run, shape.columns, 2, 1);
    uint32_t *chosen = mlpc_parity_run_buffer(run, NULL, rows * sizeof *chosen);
    if (run->pool.failed) {
        return;
    }
    backend.operations->choose(&backend, scores, shape, energies, chosen);
    const uint32_t *fetched = mlpc_parity_run_fetch(run, chosen, rows * sizeof *chosen);
    for (size_t row = 0; fetched != NULL && row < rows; row++) {
        mlpc_parity_run_record_host(run, &(float){(float)fetched[row]}, 1);
    }
}

/* Its limit also catches TF32, which errs by about 1e-3. The variant rounds the sizes up, since
 * cuBLAS may keep odd ones from the tensor cores. */
static void products(mlpc_parity_run *run) {
    const mlpc_fitting backend = fitting_of(run);
    const mlpc_batch shape = {BATCH, mlpc_round_up(run->sizes->rows, run->variant),
                              mlpc_round_up(run->sizes->rank, run->variant)};
    const mlpc_batch square = {BATCH, shape.rows, shape.rows};
    const size_t depth = mlpc_round_up(run->sizes->width, run->variant);
    const float *left = mlpc_parity_run_floats(run, BATCH * shape.rows * depth, 0, 1);
    const float *right = mlpc_parity_run_floats(run, BATCH * shape.columns * depth, 0, 1);
    float *out = mlpc_parity_run_floats(run, mlpc_batch_floats(shape), 0, 1);
    float *gram = mlpc_parity_run_floats(run, mlpc_batch_floats(square), 0, 1);
    for (unsigned turn = 0; !run->pool.failed && turn < 4; turn++) {
        backend.operations->matmul(&backend, out, shape, left, turn % 2, right, turn / 2, depth);
        mlpc_parity_run_record(run, out, mlpc_batch_floats(shape));
        if (turn < 2) {
            backend.operations->gram(&backend, gram, square, (float)turn, left, turn, depth);
            mlpc_parity_run_record(run, gram, mlpc_batch_floats(square));
        }
    }
}

const mlpc_parity_case mlpc_fitting_cases[] = {
    {"rows that are streamed", gather, false, 0}, {"rows that are held", gather, true, 0},
    {"centring and weighing", weigh, 0, 1e-5},    {"quantising", quantise, 0, 0.01},
    {"nearest centroids", choose, 0, 0},          {"F32 products", products, 1, 5e-5},
    {"aligned F32 products", products, 32, 5e-5}, {0},
};
