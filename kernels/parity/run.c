#include "kernels/parity.h"

#include <math.h>

const mlpc_parity_sizes mlpc_parity_small = {
    .width = 150,
    .mlp_width = 44,
    .rows = 37,
    .context = 270,
    .attention = {.heads = 10, .kv_heads = 2, .head_size = 38, .rotary_pairs = 17},
    .delta = {.key_heads = 1, .value_heads = 2, .key_size = 36, .value_size = 35, .taps = 4},
    .regions = 37,
    .rank = 19};

float *mlpc_random_floats(mlpc_pool *pool, mlpc_random *random, size_t count, float mean,
                          float deviation) {
    float *values = MLPC_NEW(pool, float, count);
    for (size_t index = 0; values != NULL && index < count; index++) {
        values[index] = mean + deviation * sqrtf(12) * (float)(mlpc_random_uniform(random) - 0.5);
    }
    return values;
}

void *mlpc_parity_run_buffer(mlpc_parity_run *run, const void *host, size_t bytes) {
    mlpc_backend *backend = run->backend;
    if (run->on_device) {
        return host != NULL ? mlpc_backend_copy_of(backend, &run->pool, host, bytes)
                            : backend->allocate(backend, &run->pool, bytes);
    }
    void *buffer = mlpc_pool_alloc(&run->pool, bytes, 1);
    return buffer != NULL && host != NULL ? memcpy(buffer, host, bytes) : buffer;
}

float *mlpc_parity_run_floats(mlpc_parity_run *run, size_t count, float mean, float deviation) {
    return mlpc_parity_run_buffer(
        run, mlpc_random_floats(&run->pool, &run->random, count, mean, deviation),
        count * sizeof(float));
}

mlpc_norm mlpc_parity_run_norm(mlpc_parity_run *run, size_t width, bool has_biases) {
    mlpc_norm norm = {mlpc_parity_run_floats(run, width, 1, 0.3F), NULL, 0.01F};
    norm.biases = has_biases ? mlpc_parity_run_floats(run, width, 0, 0.3F) : NULL;
    return norm;
}

const bool *mlpc_parity_run_mask(mlpc_parity_run *run, size_t rows, size_t period) {
    bool *mask = MLPC_NEW(&run->pool, bool, rows);
    for (size_t row = 0; mask != NULL && row < rows; row++) {
        mask[row] = row % period == 0;
    }
    return mlpc_parity_run_buffer(run, mask, rows * sizeof *mask);
}

void *mlpc_parity_run_fetch(mlpc_parity_run *run, const void *buffer, size_t bytes) {
    void *host = mlpc_pool_alloc(&run->pool, bytes, 1);
    if (host != NULL && run->on_device) {
        run->backend->download(run->backend, host, buffer, bytes);
    } else if (host != NULL) {
        memcpy(host, buffer, bytes);
    }
    return host;
}

void mlpc_parity_run_record(mlpc_parity_run *run, const float *buffer, size_t count) {
    mlpc_parity_run_record_host(run, mlpc_parity_run_fetch(run, buffer, count * sizeof *buffer),
                                count);
}

/* Each value is followed by the scale at which it is compared. */
void mlpc_parity_run_record_host(mlpc_parity_run *run, const float *values, size_t count) {
    const float largest = values != NULL ? mlpc_floats_magnitude(values, count) : 0;
    for (size_t index = 0; values != NULL && index < count; index++) {
        const float pair[] = {values[index], largest > 0 ? largest : 1};
        mlpc_buffer_append(&run->results, pair, sizeof pair);
    }
}

/* Infinite if a value is not finite, or if nothing was recorded. */
static double difference_of(const mlpc_buffer *actual, const mlpc_buffer *expected) {
    double worst = actual->size == expected->size && actual->size > 0 ? 0 : INFINITY;
    float ours[2];
    float theirs[2];
    for (size_t offset = 0; isfinite(worst) && offset < actual->size; offset += sizeof ours) {
        memcpy(ours, actual->data + offset, sizeof ours);
        memcpy(theirs, expected->data + offset, sizeof theirs);
        const double gap = fabsf(ours[0] - theirs[0]) / theirs[1];
        worst = isfinite(gap) ? fmax(worst, gap) : INFINITY;
    }
    return worst;
}

static mlpc_status run_trial(mlpc_parity_run *run, const mlpc_parity_case *which,
                             mlpc_error *error) {
    which->run(run);
    run->pool.failed |= run->results.failed;
    mlpc_status status = run->backend != NULL ? run->backend->finish(run->backend, error) : MLPC_OK;
    status = status == MLPC_OK ? mlpc_pool_check(&run->pool, error) : status;
    mlpc_pool_clear(&run->pool);
    return status;
}

static mlpc_status measure(const mlpc_parity *parity, const mlpc_parity_case *which,
                           double *difference, mlpc_error *error) {
    mlpc_parity_run host = {
        .backend = parity->host, .sizes = parity->sizes, .variant = which->variant};
    mlpc_parity_run device = host;
    device.backend = parity->device;
    device.on_device = true;
    mlpc_status status = run_trial(&host, which, error);
    status = status == MLPC_OK ? run_trial(&device, which, error) : status;
    *difference = difference_of(&device.results, &host.results);
    mlpc_buffer_free(&host.results);
    mlpc_buffer_free(&device.results);
    return status;
}

mlpc_status mlpc_parity_check(const mlpc_parity *parity, const mlpc_parity_case *cases,
                              mlpc_error *error) {
    mlpc_status status = MLPC_OK;
    for (; cases->name != NULL && (status == MLPC_OK || parity->report != NULL); cases++) {
        double difference;
        MLPC_TRY(measure(parity, cases, &difference, error));
        if (parity->report != NULL) {
            parity->report(cases, difference);
        }
        if (status == MLPC_OK && !(difference <= cases->limit)) {
            status = mlpc_fail(error, MLPC_ERROR_DEVICE,
                               "%s differs from the CPU in \"%s\" by %.2g, where %.2g is allowed",
                               parity->device->name, cases->name, difference, cases->limit);
        }
    }
    return status;
}
