/* The parts of a layer, each with its way back. A unit keeps what its last forward pass made, and
 * one backward pass spoils that. Those that are made give NULL if memory is short. */
#ifndef MLPC_DISTILL_UNITS_H
#define MLPC_DISTILL_UNITS_H

#include "base/random.h"
#include "distill/trainer.h"

enum { MLPC_UNIT_PARAMETERS = 7, MLPC_USUAL_TAPS = 4 };

typedef struct mlpc_unit mlpc_unit;

/* All arrays are [rows, width]. */
struct mlpc_unit {
    mlpc_trainer *trainer;
    void (*forward)(mlpc_unit *self, float *out, const float *in, size_t rows);
    /* `d_in` may be NULL for a replacement, if only its gradients are wanted. */
    void (*backward)(mlpc_unit *self, float *d_in, const float *d_out, const float *in,
                     size_t rows);
    mlpc_parameter parameters[MLPC_UNIT_PARAMETERS];
    size_t parameter_count;
};

/* These stand for parts of the teacher, and have no parameters. */
mlpc_unit *mlpc_mlp_unit(mlpc_trainer *trainer, const mlpc_mlp *mlp);
mlpc_unit *mlpc_frozen_delta_unit(mlpc_trainer *trainer, const mlpc_mixer *mixer);

/* A Gated DeltaNet layer that learns. Its parameters are laid out as in mlpc_delta_net. */
enum {
    MLPC_DELTA_INPUT,
    MLPC_DELTA_OUTPUT,
    MLPC_DELTA_FILTERS,
    MLPC_DELTA_LOG_DECAYS,
    MLPC_DELTA_STEP_BIASES,
    MLPC_DELTA_NORM, /* does not learn, since the output's columns do the same */
    MLPC_DELTA_PARAMETERS
};

typedef struct mlpc_delta_unit {
    mlpc_unit unit; /* first, so that a unit is also its DeltaNet */
    mlpc_delta_net net;
    mlpc_linear input;
    mlpc_linear output;
    mlpc_carried_rows projected;
    float *sums; /* of the convolution, and then its activations */
    float *convolved;
    float *mixed;
    float *errors; /* [rows, value_heads]: those of recall, squared; may be NULL */
    float *kept;
    float *first_state;
    const float *last_state;
} mlpc_delta_unit;

/* All its parameters are zeros. Of `shape`, only the sizes and the norm's epsilon count. */
mlpc_unit *mlpc_delta_unit_create(mlpc_trainer *trainer, const mlpc_delta_net *shape);

/* The same, as far as `mixed`: it has no output's matrix. */
void mlpc_delta_unit_init(mlpc_delta_unit *self, mlpc_trainer *trainer,
                          const mlpc_delta_net *shape);
void mlpc_delta_mix(mlpc_delta_unit *self, const float *in, size_t rows);
void mlpc_delta_mix_back(mlpc_delta_unit *self, float *d_in, float *d_mixed, const float *in,
                         size_t rows);

/* An Engram module. Its tables stay on the host, in BF16, and only the rows that were read learn.
 */
enum { MLPC_ENGRAM_KEY, MLPC_ENGRAM_VALUE, MLPC_ENGRAM_OUTPUT, MLPC_ENGRAM_FILTERS };

typedef struct mlpc_engram_unit {
    mlpc_unit unit; /* first, so that a unit is also its module */
    mlpc_engram_tables tables;
    mlpc_random random;
    mlpc_bf16 *rows;
    float *row_squares;    /* a running mean of each row's squared gradient */
    const int32_t *tokens; /* of the window at hand; the caller's */

    /* The rows that were read since the last update, in order, with their gradients. */
    size_t reads;
    uint32_t *numbers;
    float *gradients;
    size_t *order;

    float *host_read;
    mlpc_linear linears[MLPC_ENGRAM_FILTERS];
    float *read;
    float *keys;
    float *values;
    mlpc_carried_rows gated;
    float *convolved;
} mlpc_engram_unit;

/* It adds nothing until it has learnt. An update must come at least every `most_tokens`. */
mlpc_engram_unit *mlpc_engram_unit_create(mlpc_trainer *trainer, const mlpc_engram_shape *shape,
                                          size_t most_tokens, uint64_t seed);
/* Draws the tables' first values. */
void mlpc_engram_fill(mlpc_engram_unit *self);

/* Sums the gradients of each row, and returns the sum of their squares. */
double mlpc_engram_gather(mlpc_engram_unit *self);
/* After that, moves those rows. */
void mlpc_engram_update(mlpc_engram_unit *self, float rate, float clipping);

/* Whether there are enough primes for each table to have its own. */
bool mlpc_engram_choose_moduli(mlpc_engram_tables *tables);

#endif
