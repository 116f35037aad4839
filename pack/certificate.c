/* A test by betting (Waudby-Smith and Ramdas). If more than alpha of the hits violate, then
 * violations - alpha × hits has a positive mean over documents, so a wealth that is staked against
 * it shrinks on average. By Markov's inequality it reaches 1 / delta with a chance of at most
 * delta.
 */
#include "pack/certificate.h"

#include <math.h>

#include "base/size.h"

/* The wealth is divided among these stakes, each a share of the highest that can never lose all.
 * A high one does best where documents are alike, as they nearly always are. */
static const struct {
    double stake;
    double wealth;
} BETS[] = {{0.99, 0.88}, {0.5, 0.04}, {0.25, 0.04}, {0.1, 0.04}};

enum { HALVINGS = 40 };

static double p_value(mlpc_held_out documents, double scale, double alpha) {
    if (alpha >= 1) {
        return 0;
    }
    double wealth = 0;
    for (size_t bet = 0; bet < MLPC_COUNT(BETS); bet++) {
        double growth = 0;
        for (size_t index = 0; index < documents.count; index++) {
            const mlpc_document_shares *shares = &documents.items[index];
            growth +=
                log1p(BETS[bet].stake * (alpha * shares->hits - shares->violations) / (1 - alpha));
        }
        wealth += BETS[bet].wealth * exp(scale * growth);
    }
    return fmin(1 / wealth, 1);
}

double mlpc_violation_p_value(mlpc_held_out documents, double alpha) {
    return p_value(documents, 1, alpha);
}

double mlpc_violation_bound(mlpc_held_out documents, double scale, double delta) {
    double low = 0;
    double high = 1;
    for (size_t step = 0; step < HALVINGS; step++) {
        const double middle = (low + high) / 2;
        *(p_value(documents, scale, middle) <= delta ? &high : &low) = middle;
    }
    return high;
}

double mlpc_scale_to_certify(mlpc_held_out documents, double alpha, double delta) {
    double low = 1e-9;
    double high = 1e9;
    if (p_value(documents, high, alpha) > delta) {
        return INFINITY;
    }
    for (size_t step = 0; step < HALVINGS; step++) {
        const double middle = sqrt(low * high);
        *(p_value(documents, middle, alpha) <= delta ? &high : &low) = middle;
    }
    return high;
}

double mlpc_shift_at(size_t step) {
    return ((double)step - (MLPC_SHIFT_STEPS - 1)) / 4;
}

mlpc_status mlpc_walk_steps(const mlpc_walk *walk, mlpc_walk_end *end, mlpc_error *error) {
    *end = (mlpc_walk_end){0};
    for (size_t step = walk->first_step; step < MLPC_SHIFT_STEPS; step++) {
        mlpc_held_out documents;
        MLPC_TRY(walk->measure(walk->context, step, &documents, error));
        const bool passes = mlpc_violation_p_value(documents, walk->alpha) <= walk->delta;
        if (passes || step == walk->first_step) {
            *end = (mlpc_walk_end){passes, step, documents};
        }
        if (!passes) {
            break;
        }
    }
    return MLPC_OK;
}
