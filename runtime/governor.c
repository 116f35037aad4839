#include "runtime/governor.h"

#include <math.h>

static const double FADE = 0.995;
/* Lookups pause once they have lost these many seconds, and for so much longer that trying them
 * again costs about a hundredth. */
static const double LARGEST_LOSS = 0.04;
static const double PAUSE = 100 * LARGEST_LOSS;
/* Until the rows have varied, half of an MLP's time is taken to be arithmetic. That belief counts
 * as this much variance. */
static const double USUAL_ARITHMETIC = 0.5;
static const double PRIOR_VARIANCE = 0.1;

static size_t size_of(size_t rows) {
    size_t size = 0;
    while (size + 1 < MLPC_BATCH_SIZES && rows > (size_t)1 << size) {
        size++;
    }
    return size;
}

bool mlpc_governor_allows(const mlpc_governor *self, size_t rows, double now) {
    return now >= self->accounts[size_of(rows)].paused_until;
}

static void add_mlp_call(mlpc_batch_account *account, double rows, double seconds) {
    account->calls = FADE * account->calls + 1;
    account->rows = FADE * account->rows + rows;
    account->seconds = FADE * account->seconds + seconds;
    account->row_squares = FADE * account->row_squares + rows * rows;
    account->row_seconds = FADE * account->row_seconds + rows * seconds;
}

/* What the MLP would take for these many rows. */
static double estimate(const mlpc_batch_account *account, size_t rows) {
    const double mean_rows = account->rows / account->calls;
    const double mean_seconds = account->seconds / account->calls;
    const double variance = account->row_squares / account->calls - mean_rows * mean_rows;
    const double covariance = account->row_seconds / account->calls - mean_rows * mean_seconds;
    const double steepest = mean_seconds / mean_rows;
    const double slope =
        (covariance + PRIOR_VARIANCE * USUAL_ARITHMETIC * steepest) / (variance + PRIOR_VARIANCE);
    return rows > 0 ? mean_seconds + fmin(fmax(slope, 0), steepest) * ((double)rows - mean_rows)
                    : 0;
}

void mlpc_governor_learn(mlpc_governor *self, mlpc_timed_call call, double now) {
    mlpc_batch_account *account = &self->accounts[size_of(call.rows)];
    if (call.mlp_rows > 0) {
        add_mlp_call(account, (double)call.mlp_rows, call.mlp_seconds);
    }
    if (account->calls == 0) {
        return;
    }
    /* The cap keeps one stall of the machine, or a predictor's first reading, from deciding. */
    const double plain = estimate(account, call.rows);
    const double gain =
        plain - estimate(account, call.mlp_rows) - fmin(call.other_seconds, 3 * plain);
    account->balance = fmin(account->balance + gain, LARGEST_LOSS);
    if (account->balance < -LARGEST_LOSS) {
        account->balance = 0;
        account->paused_until = now + PAUSE;
    }
}
