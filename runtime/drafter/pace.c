#include "runtime/drafter/pace.h"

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
static double row_share(const mlpc_pace *pace) {
    if (pace->seconds <= 0) {
        return USUAL_SHARE;
    }
    const double usual = USUAL_SHARE * pace->seconds / (1 + USUAL_SHARE * pace->drafted);
    const double weight = USUAL_WEIGHT + 8 / (double)pace->blocks;
    const double slope = (pace->covariance + weight * usual) / (pace->variance + weight);
    const double step = pace->seconds - slope * pace->drafted;
    return slope >= step ? 1 : fmax(slope / step, LEAST_SHARE);
}

void mlpc_pace_learn(mlpc_pace *pace, mlpc_checked_draft checked) {
    const double drafted = (double)checked.drafted;
    double seconds = checked.seconds;
    if (pace->seconds > 0) {
        const double share = row_share(pace);
        seconds = fmin(seconds, SLOWEST * pace->seconds * (1 + share * drafted) /
                                    (1 + share * pace->drafted));
    }
    const double rate = 1 / (double)mlpc_min(++pace->blocks, REMEMBERED_BLOCKS);
    const double longer = drafted - pace->drafted;
    const double slower = seconds - pace->seconds;
    pace->drafted += rate * longer;
    pace->seconds += rate * slower;
    pace->accepted += rate * ((double)checked.accepted - pace->accepted);
    pace->variance = (1 - rate) * (pace->variance + rate * longer * longer);
    pace->covariance = (1 - rate) * (pace->covariance + rate * longer * slower);
}

/* The row's time would otherwise go to later blocks, and write tokens at their mean rate. */
double mlpc_pace_break_even(const mlpc_pace *pace) {
    const double share = row_share(pace);
    return share * (1 + pace->accepted) / (1 + share * pace->drafted);
}
