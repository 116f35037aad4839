#include "engine/speculative/row_cost.h"

#include <math.h>

#include "base/size.h"

enum { REMEMBERED_BLOCKS = 128 };

/* The share where blocks of one length say nothing, and that guess's weight as a variance. Without
 * it, a share once overestimated would end all drafting, and so never be measured again. */
static const double USUAL_SHARE = 0.08;
static const double USUAL_WEIGHT = 0.05;
static const double LEAST_SHARE = 0.02;
/* A block that took longer than this many times its estimate was probably interrupted. */
static const double SLOWEST = 1.3;

/* The least-squares line through the blocks, as its slope over its value at no draft. */
static double row_share(const mlpc_row_cost *costs) {
    if (costs->seconds <= 0) {
        return USUAL_SHARE;
    }
    const double usual = USUAL_SHARE * costs->seconds / (1 + USUAL_SHARE * costs->drafted);
    const double weight = USUAL_WEIGHT + 8 / (double)costs->blocks;
    const double slope = (costs->covariance + weight * usual) / (costs->variance + weight);
    const double step = costs->seconds - slope * costs->drafted;
    return slope >= step ? 1 : fmax(slope / step, LEAST_SHARE);
}

void mlpc_row_cost_learn(mlpc_row_cost *costs, mlpc_step_cost step) {
    /* Another request's row costs what a drafted one does, and always gives a token. */
    const double drafted = (double)step.rows - 1;
    double seconds = step.seconds;
    if (costs->seconds > 0) {
        const double share = row_share(costs);
        seconds = fmin(seconds, SLOWEST * costs->seconds * (1 + share * drafted) /
                                    (1 + share * costs->drafted));
    }
    const double rate = 1 / (double)mlpc_min(++costs->blocks, REMEMBERED_BLOCKS);
    const double longer = drafted - costs->drafted;
    const double slower = seconds - costs->seconds;
    costs->drafted += rate * longer;
    costs->seconds += rate * slower;
    costs->accepted += rate * ((double)step.tokens - 1 - costs->accepted);
    costs->variance = (1 - rate) * (costs->variance + rate * longer * longer);
    costs->covariance = (1 - rate) * (costs->covariance + rate * longer * slower);
}

/* The row's time would otherwise go to later blocks, and write tokens at their mean rate. */
double mlpc_row_cost_break_even(const mlpc_row_cost *costs) {
    const double share = row_share(costs);
    return share * (1 + costs->accepted) / (1 + share * costs->drafted);
}
