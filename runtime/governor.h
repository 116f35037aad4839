/* Pauses lookups in batches of a size at which they take more time than they save. A batch reads an
 * MLP unless all of its rows hit, so a hit saves only its own row's arithmetic. */
#ifndef MLPC_RUNTIME_GOVERNOR_H
#define MLPC_RUNTIME_GOVERNOR_H

#include <stdbool.h>
#include <stddef.h>

/* Sizes go by powers of two. */
enum { MLPC_BATCH_SIZES = 10 };

typedef struct mlpc_batch_account {
    /* Fading sums over recent calls of the MLP, for a line through its rows and seconds. */
    double calls;
    double rows;
    double seconds;
    double row_squares;
    double row_seconds;
    double balance; /* the seconds that lookups have lately saved, less those that they took */
    double paused_until;
} mlpc_batch_account;

/* It starts as zeros. */
typedef struct mlpc_governor {
    mlpc_batch_account accounts[MLPC_BATCH_SIZES];
} mlpc_governor;

/* One layer of a batch, with lookups. */
typedef struct mlpc_timed_call {
    size_t rows;
    size_t mlp_rows; /* those that did not hit */
    double mlp_seconds;
    double other_seconds;
} mlpc_timed_call;

bool mlpc_governor_allows(const mlpc_governor *self, size_t rows, double now);
void mlpc_governor_learn(mlpc_governor *self, mlpc_timed_call call, double now);

#endif
