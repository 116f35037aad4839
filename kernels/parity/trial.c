#include "kernels/parity.h"

#include <math.h>

const mlpc_parity_sizes mlpc_parity_small = {
    .width = 150,
    .mlp_width = 44,
    .rows = 11,
    .attention = {.heads = 4, .kv_heads = 2, .head_size = 132, .rotary_pairs = 40},
    .delta = {.key_heads = 1, .value_heads = 2, .key_size = 36, .value_size = 22, .taps = 4},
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

void *mlpc_trial_buffer(mlpc_trial *trial, const void *host, size_t bytes) {
    mlpc_backend *backend = trial->backend;
    if (trial->on_device) {
        return host != NULL ? mlpc_backend_copy_of(backend, &trial->pool, host, bytes)
                            : backend->allocate(backend, &trial->pool, bytes);
    }
    void *buffer = mlpc_pool_alloc(&trial->pool, bytes, 1);
    return buffer != NULL && host != NULL ? memcpy(buffer, host, bytes) : buffer;
}

float *mlpc_trial_floats(mlpc_trial *trial, size_t count, float mean, float deviation) {
    return mlpc_trial_buffer(
        trial, mlpc_random_floats(&trial->pool, &trial->random, count, mean, deviation),
        count * sizeof(float));
}

void *mlpc_trial_fetch(mlpc_trial *trial, const void *buffer, size_t bytes) {
    void *host = mlpc_pool_alloc(&trial->pool, bytes, 1);
    if (host != NULL && trial->on_device) {
        trial->backend->download(trial->backend, host, buffer, bytes);
    } else if (host != NULL) {
        memcpy(host, buffer, bytes);
    }
    return host;
}

void mlpc_trial_record(mlpc_trial *trial, const float *buffer, size_t count) {
    mlpc_trial_record_host(trial, mlpc_trial_fetch(trial, buffer, count * sizeof *buffer), count);
}

/* Each value is followed by the scale at which it is compared. */
void mlpc_trial_record_host(mlpc_trial *trial, const float *values, size_t count) {
    const float largest = values != NULL ? mlpc_floats_magnitude(values, count) : 0;
    for (size_t index = 0; values != NULL && index < count; index++) {
        const float pair[] = {values[index], largest > 0 ? largest : 1};
        mlpc_buffer_append(&trial->results, pair, sizeof pair);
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

static mlpc_status run_trial(mlpc_trial *trial, const mlpc_parity_case *which, mlpc_error *error) {
    which->run(trial);
    trial->pool.failed |= trial->results.failed;
    mlpc_status status =
        trial->backend != NULL ? trial->backend->finish(trial->backend, error) : MLPC_OK;
    status = status == MLPC_OK ? mlpc_pool_check(&trial->pool, error) : status;
    mlpc_pool_clear(&trial->pool);
    return status;
}

static mlpc_status measure(const mlpc_parity *parity, const mlpc_parity_case *which,
                           double *difference, mlpc_error *error) {
    mlpc_trial host = {.backend = parity->host, .sizes = parity->sizes, .variant = which->variant};
    mlpc_trial device = host;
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
