/* The loss of each variant of the network, and its KL from the teacher. */
#include "base/threads.h"
#include "distill/batches.h"

mlpc_distribution mlpc_distribution_create(mlpc_pool *pool, const mlpc_network *network) {
    const size_t floats = network->conversion.length * network->trainer.teacher->vocabulary;
    return (mlpc_distribution){MLPC_NEW(pool, float, floats), MLPC_NEW(pool, float, floats)};
}

typedef struct normalising {
    const mlpc_model *teacher;
    const mlpc_distribution *of;
} normalising;

static void normalise_rows(void *context, mlpc_indices range) {
    const normalising *job = context;
    const size_t size = job->teacher->vocabulary;
    for (size_t row = range.first; row < range.end; row++) {
        float *chances = job->of->chances + row * size;
        float *logarithms = memcpy(job->of->logarithms + row * size, chances, size * sizeof(float));
        const float total = (float)job->teacher->backend->kernels->softmax(chances, 1, size);
#pragma omp simd
        for (size_t token = 0; token < size; token++) {
            logarithms[token] -= total;
        }
    }
}

mlpc_status mlpc_distribution_fetch(mlpc_network *network, size_t rows, const mlpc_distribution *to,
                                    mlpc_error *error) {
    const mlpc_model *teacher = network->trainer.teacher;
    mlpc_backend *backend = teacher->backend;
    backend->download(backend, to->chances, network->logits,
                      rows * teacher->vocabulary * sizeof(float));
    MLPC_TRY(mlpc_trainer_finish(&network->trainer, error));
    mlpc_parallel_for(backend->threads, rows, normalise_rows, &(normalising){teacher, to});
    return MLPC_OK;
}

double mlpc_distribution_kl(const mlpc_network *network, const mlpc_distribution *teacher,
                            const mlpc_distribution *other, size_t row) {
    const mlpc_kernels *kernels = network->trainer.backend->kernels;
    const size_t size = network->trainer.teacher->vocabulary;
    float *differences = other->chances + row * size;
    kernels->add_scaled(differences, teacher->logarithms + row * size, -1,
                        other->logarithms + row * size, size);
    return kernels->dot(teacher->chances + row * size, differences, size);
}

/* The variants share the state that goes from piece to piece, so each reads a whole window in turn.
 * The teacher's logits are made again from its last states. */
typedef struct judging {
    mlpc_network *network;
    float *states; /* the backend's [context, width] */
    mlpc_distribution teacher;
    mlpc_distribution own;
} judging;

static mlpc_status judge_piece(judging *self, mlpc_variant variant, mlpc_piece piece,
                               mlpc_judgement *sums, mlpc_error *error) {
    mlpc_network *network = self->network;
    const mlpc_model *teacher = network->trainer.teacher;
    float *states = self->states + piece.past * teacher->width;
    MLPC_TRY(mlpc_network_forward(network, variant, piece, NULL, error));
    MLPC_TRY(mlpc_distribution_fetch(network, piece.rows, &self->own, error));
    if (variant == MLPC_TEACHER) {
        teacher->backend->copy(teacher->backend, states, network->normed,
                               piece.rows * teacher->width * sizeof(float));
    } else {
        mlpc_linear_forward(&network->trainer, &network->head, network->logits, states, piece.rows);
        MLPC_TRY(mlpc_distribution_fetch(network, piece.rows, &self->teacher, error));
    }
    for (size_t row = 0; row < piece.rows && piece.past + row + 1 < piece.window->length; row++) {
        const size_t next = (size_t)piece.window->tokens[piece.past + row + 1];
        sums->loss -= self->own.logarithms[row * teacher->vocabulary + next];
        if (variant != MLPC_TEACHER) {
            sums->kl += mlpc_distribution_kl(network, &self->teacher, &self->own, row);
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_judge_variants(mlpc_network *network, const mlpc_windows *windows,
                                const mlpc_variant *variants, size_t count,
                                const mlpc_progress *progress, mlpc_judgement *teacher,
                                mlpc_judgement *results, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_backend *backend = network->trainer.backend;
    const size_t floats = network->conversion.context * network->trainer.teacher->width;
    judging self = {network, backend->allocate(backend, &pool, floats * sizeof(float)),
                    mlpc_distribution_create(&pool, network),
                    mlpc_distribution_create(&pool, network)};
    MLPC_TRY(mlpc_pool_check(&pool, error));
    *teacher = (mlpc_judgement){0};
    memset(results, 0, count * sizeof *results);
    for (size_t done = 0; done < windows->count; done++) {
        for (size_t turn = 0; turn <= count; turn++) {
            MLPC_EACH_PIECE(piece, &windows->items[done], network) {
                MLPC_TRY(judge_piece(&self, turn > 0 ? variants[turn - 1] : MLPC_TEACHER, piece,
                                     turn > 0 ? &results[turn - 1] : teacher, error));
            }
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
