/* The texts that a conversion learns from and is judged on, and what the teacher makes of them. */
#ifndef MLPC_DISTILL_BATCHES_H
#define MLPC_DISTILL_BATCHES_H

#include "distill/network.h"
#include "engine/workload.h"
#include "formats/capture.h"

typedef struct mlpc_windows {
    mlpc_window *items;
    size_t count;
    size_t rows;
} mlpc_windows;

enum { MLPC_MOST_HELD_OUT_TOKENS = 6144 };

/* Leaves each text once, in an order that the seed draws, and refuses too few. */
mlpc_status mlpc_texts_draw(mlpc_prompts *prompts, uint64_t seed, bool trains,
                            const mlpc_progress *progress, mlpc_error *error);

/* Cuts those into windows of at most `length`. The model first writes the answers that they lack.
 * `held_out` gets whole groups, for about a twentieth of the tokens; `training`, which may be NULL,
 * gets the others, up to `most_tokens`. */
mlpc_status mlpc_windows_cut(mlpc_pool *pool, const mlpc_generation *generation,
                             const mlpc_prompts *prompts, size_t length, size_t most_tokens,
                             mlpc_windows *training, mlpc_windows *held_out, mlpc_error *error);

/* Joins a set's texts and cuts them again, since an exact memory drops nothing of a short one. */
mlpc_status mlpc_windows_pack(mlpc_pool *pool, mlpc_windows *windows, size_t length,
                              mlpc_error *error);

/* A set as one run of a journal's state. */
void mlpc_windows_save(const mlpc_windows *windows, mlpc_buffer *state);
mlpc_status mlpc_windows_restore(mlpc_pool *pool, mlpc_saved run, mlpc_windows *windows,
                                 mlpc_error *error);

/* Goes through a set again and again, in a new order each time. */
typedef struct mlpc_shuffle {
    const mlpc_windows *windows;
    uint64_t seed;
    size_t drawn;
    size_t *order;
    size_t round;    /* that `order` is of, from 1 */
    mlpc_piece next; /* has no rows between windows */
} mlpc_shuffle;

/* Lists a step's pieces, in room for as many as step_tokens + context. Returns their rows. Steps
 * often end with a window, since a checkpoint does not hold what is carried within one. */
size_t mlpc_shuffle_next(mlpc_shuffle *self, const mlpc_conversion *conversion, mlpc_piece *pieces,
                         size_t *count);

/* For every row of the training windows, and then of the held-out ones. */
typedef struct mlpc_teaching {
    mlpc_capture capture; /* of the mixers that are to be replaced */
    mlpc_selection selection;
    mlpc_targets targets;
} mlpc_teaching;

/* Runs the teacher once, into `folder`, unless that has all its files already. */
mlpc_status mlpc_teaching_open(mlpc_pool *pool, mlpc_network *network, const mlpc_windows *sets[2],
                               const char *folder, const mlpc_progress *progress,
                               mlpc_teaching *teaching, mlpc_error *error);

size_t mlpc_teaching_bytes(const mlpc_network *network, size_t rows);

/* Host memory [length, vocabulary]. */
typedef struct mlpc_distribution {
    float *chances;
    float *logarithms;
} mlpc_distribution;

mlpc_distribution mlpc_distribution_create(mlpc_pool *pool, const mlpc_network *network);
/* Of the network's logits. */
mlpc_status mlpc_distribution_fetch(mlpc_network *network, size_t rows, const mlpc_distribution *to,
                                    mlpc_error *error);
/* It spoils that row of the other's chances. */
double mlpc_distribution_kl(const mlpc_network *network, const mlpc_distribution *teacher,
                            const mlpc_distribution *other, size_t row);

/* Means over a set's tokens, in nats. KL is from the teacher, over the whole vocabulary. */
typedef struct mlpc_judgement {
    double loss;
    double kl;
} mlpc_judgement;

/* Fills a judgement for each variant, and one for the teacher. */
mlpc_status mlpc_judge_variants(mlpc_network *network, const mlpc_windows *windows,
                                const mlpc_variant *variants, size_t count,
                                const mlpc_progress *progress, mlpc_judgement *teacher,
                                mlpc_judgement *results, mlpc_error *error);

#endif
