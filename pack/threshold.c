#include "pack/threshold.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* New traffic is never quite like the tune documents, so the aim is this share of the target. */
static const double AIM = 0.8;
/* These many hits with no violation meet any target, even one of 0. */
enum { LEAST_CLEAN_HITS = 25 };
/* When traffic shifts, the sure hits go and those near the threshold stay. So a τ that is free to
 * rise must also hold for this part of the hits, with the highest estimates. A prompt's
 * hits are mostly sure ones, and do not add to its size. */
enum { MARGINAL_PART = 4 };

typedef struct count {
    double hits;
    double violations;
} count;

/* The target must hold on whole documents, and also without their prefix, whose hits are sure and
 * would otherwise cover for the rest. */
typedef struct counts {
    count own;
    count whole;
} counts;

static void add(counts *total, const mlpc_hit *hit, size_t documents, double hits,
                double violations) {
    const double weight = hit->is_shared ? (double)documents : 1;
    total->whole.hits += weight * hits;
    total->whole.violations += weight * violations;
    total->own.hits += hit->is_shared ? 0 : hits;
    total->own.violations += hit->is_shared ? 0 : violations;
}

/* With a margin of one violation and one standard deviation, since the setting is chosen on the
 * very hits that judge it. */
static bool is_within(count seen, double target) {
    const double aim = target * (AIM + (1 - AIM) * target);
    return seen.violations + 1 + sqrt(seen.violations) <= aim * seen.hits ||
           (seen.violations == 0 && seen.hits >= LEAST_CLEAN_HITS) || target >= 1;
}

static bool meets(counts seen, double target) {
    return is_within(seen.whole, target) && (seen.own.hits == 0 || is_within(seen.own, target));
}

static int by_estimate(const void *left, const void *right) {
    const float a = ((const mlpc_hit *)left)->estimate;
    const float b = ((const mlpc_hit *)right)->estimate;
    return (a > b) - (a < b);
}

static int by_falling_error(const void *left, const void *right) {
    const float a = ((const mlpc_hit *)left)->error;
    const float b = ((const mlpc_hit *)right)->error;
    return (a < b) - (a > b);
}

/* Infinite if there are too few hits for any. */
static double least_tau(mlpc_hits hits, double target) {
    qsort(hits.items, hits.count, sizeof *hits.items, by_falling_error);
    counts seen = {0};
    for (size_t index = 0; index < hits.count; index++) {
        add(&seen, &hits.items[index], hits.documents, 1, 0);
    }
    double tau = INFINITY;
    for (size_t index = 0; index < hits.count && meets(seen, target); index++) {
        tau = hits.items[index].error;
        add(&seen, &hits.items[index], hits.documents, 0, 1);
    }
    return meets(seen, target) ? 0 : tau;
}

void mlpc_meet_violation_target(mlpc_hits hits, double target, double highest_tau,
                                mlpc_gate_setting *setting) {
    const mlpc_gate_setting before = *setting;
    qsort(hits.items, hits.count, sizeof *hits.items, by_estimate);
    const size_t marginal = (hits.generated > 0 ? hits.generated : hits.count) / MARGINAL_PART;
    const double for_marginal = least_tau(
        (mlpc_hits){hits.items + hits.count - marginal, marginal, hits.documents, 0}, target);
    /* Rounded up a little, so that the hit which sets it stays within it on any processor. */
    const double needed =
        fmax(least_tau(hits, target), isfinite(for_marginal) ? for_marginal : 0) * 1.001;
    if (isfinite(needed) && needed > before.tau) {
        setting->tau = fmax(fmin(needed, highest_tau), before.tau);
    }
    qsort(hits.items, hits.count, sizeof *hits.items, by_estimate);
    *setting = (mlpc_gate_setting){.tau = setting->tau, .threshold = -FLT_MAX};
    counts seen = {0};
    size_t violations = 0;
    for (size_t index = 0; index < hits.count; index++) {
        const mlpc_hit *hit = &hits.items[index];
        const bool is_last = index + 1 == hits.count;
        violations += hit->error > setting->tau;
        add(&seen, hit, hits.documents, 1, hit->error > setting->tau);
        if ((is_last || hit[1].estimate > hit->estimate) && meets(seen, target)) {
            /* Halfway, since a shared hit must not lie on the edge. */
            setting->threshold = is_last ? before.threshold : (hit->estimate + hit[1].estimate) / 2;
            setting->hits = index + 1;
            setting->violations = violations;
        }
    }
}
