/* The loss of each variant of the network, and its KL from the teacher. */
#include "distill/batches.h"

/* Host memory: the logits of a window, which become chances, and the logarithms of those. */
typedef struct metrics {
    float *chances;
    float *logarithms;
} metrics;

/* Adds the window's sums. With no `teacher`, it is the teacher's own. */
static mlpc_status judge_window(mlpc_network *network, mlpc_variant variant,
                                const mlpc_window *window, metrics own, const metrics *teacher,
                                mlpc_judgement *sums, mlpc_error *error) {
    mlpc_backend *backend = network->trainer.backend;
    const size_t size = network->trainer.teacher->vocabulary;
    const size_t bytes = window->length * size * sizeof(float);
    MLPC_TRY(mlpc_network_forward(network, variant, window->tokens, window->length, NULL, error));
    backend->download(backend, own.chances, network->logits, bytes);
    MLPC_TRY(mlpc_trainer_finish(&network->trainer, error));
    memcpy(own.logarithms, own.chances, bytes);
    for (size_t row = 0; row + 1 < window->length; row++) {
        float *logarithms = own.logarithms + row * size;
        const float total = (float)backend->kernels->softmax(own.chances + row * size, 1, size);
#pragma omp simd
        for (size_t token = 0; token < size; token++) {
            logarithms[token] -= total;
        }
        sums->loss -= logarithms[window->tokens[row + 1]];
        if (teacher != NULL) {
            backend->kernels->add_scaled(logarithms, logarithms, -1,
                                         teacher->logarithms + row * size, size);
            sums->kl -= backend->kernels->dot(teacher->chances + row * size, logarithms, size);
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_judge_variants(mlpc_network *network, const mlpc_windows *windows,
                                const mlpc_variant *variants, size_t count,
                                const mlpc_progress *progress, mlpc_judgement *teacher,
                                mlpc_judgement *results, mlpc_error *error) {
    const size_t floats = network->conversion.length * network->trainer.teacher->vocabulary;
    MLPC_SCOPED_POOL pool = {0};
    const metrics theirs = {MLPC_NEW(&pool, float, floats), MLPC_NEW(&pool, float, floats)};
    const metrics ours = {MLPC_NEW(&pool, float, floats), MLPC_NEW(&pool, float, floats)};
    MLPC_TRY(mlpc_pool_check(&pool, error));
    *teacher = (mlpc_judgement){0};
    memset(results, 0, count * sizeof *results);
    for (size_t done = 0; done < windows->count; done++) {
        const mlpc_window *window = &windows->items[done];
        MLPC_TRY(judge_window(network, MLPC_TEACHER, window, theirs, NULL, teacher, error));
        for (size_t index = 0; index < count; index++) {
            MLPC_TRY(judge_window(network, variants[index], window, ours, &theirs, &results[index],
                                  error));
        }
        mlpc_progress_update(progress, "judge", "texts", done + 1, windows->count);
    }
    const double tokens = (double)mlpc_max(windows->rows - windows->count, 1);
    teacher->loss /= tokens;
    for (size_t index = 0; index < count; index++) {
        results[index] = (mlpc_judgement){results[index].loss / tokens, results[index].kl / tokens};
    }
    return MLPC_OK;
}
