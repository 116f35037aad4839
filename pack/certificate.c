#include "pack/certificate.h"

#include <math.h>

#include "base/random.h"
#include "base/statistics.h"

size_t mlpc_draw_call(uint64_t document_key, size_t calls) {
    /* The key has chosen the split already, so it is mixed again. */
    mlpc_random random = {document_key};
    return mlpc_random_below(&random, calls);
}

double mlpc_shift_at(size_t step) {
    return ((double)step - (MLPC_SHIFT_STEPS - 1)) / 4;
}

mlpc_status mlpc_walk_steps(const mlpc_walk *walk, mlpc_walk_end *end, mlpc_error *error) {
    *end = (mlpc_walk_end){0};
    for (size_t step = walk->first_step; step < MLPC_SHIFT_STEPS; step++) {
        mlpc_draws draws;
        MLPC_TRY(walk->draw(walk->context, step, &draws, error));
        const bool passes =
            mlpc_binomial_cdf(draws.violations, draws.hits, walk->alpha) <= walk->delta;
        if (passes || step == walk->first_step) {
            *end = (mlpc_walk_end){passes, step, draws};
        }
        if (!passes) {
            break;
        }
    }
    return MLPC_OK;
}

size_t mlpc_hits_to_certify(double rate, double alpha, double delta) {
    enum { MOST_HITS = 100000000, FINENESS = 4096 };
    for (size_t hits = 1; rate < alpha && hits < MOST_HITS; hits += 1 + hits / FINENESS) {
        if (mlpc_binomial_cdf((size_t)ceil(rate * (double)hits), hits, alpha) <= delta) {
            return hits;
        }
    }
    return 0;
}
