/* Exact binomial tests and bounds. Counts are integers throughout: a rate times n may round up. */
#ifndef MLPC_BASE_STATISTICS_H
#define MLPC_BASE_STATISTICS_H

#include <stddef.h>

/* The chance of at most k events in n trials. */
double mlpc_binomial_cdf(size_t k, size_t n, double rate);

/* Clopper and Pearson's one-sided bounds on the rate, each wrong with a chance of at most delta. */
double mlpc_rate_upper_bound(size_t k, size_t n, double delta);
double mlpc_rate_lower_bound(size_t k, size_t n, double delta);

/* The two-sided p-value of wins and losses being equally likely: McNemar's exact test. */
double mlpc_sign_test(size_t wins, size_t losses);

#endif
