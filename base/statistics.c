#include "base/statistics.h"

#include <float.h>
#include <math.h>

#include "base/size.h"

/* lgamma writes a global. */
static double log_factorial(size_t value) {
    int sign;
    return lgamma_r((double)value + 1, &sign);
}

/* For a k below the mean, from which the terms fall. */
static double lower_tail(size_t k, size_t n, double rate, double complement) {
    double term = exp(log_factorial(n) - log_factorial(k) - log_factorial(n - k) +
                      (double)k * log(rate) + (double)(n - k) * log(complement));
    double sum = term;
    for (size_t events = k; events > 0 && term > DBL_EPSILON * sum / 16; events--) {
        term *= (double)events * complement / ((double)(n - events + 1) * rate);
        sum += term;
    }
    return sum;
}

double mlpc_binomial_cdf(size_t k, size_t n, double rate) {
    if (k >= n || rate <= 0) {
        return 1;
    }
    if (rate >= 1) {
        return 0;
    }
    return (double)k < rate * (double)n ? lower_tail(k, n, rate, 1 - rate)
                                        : 1 - lower_tail(n - k - 1, n, 1 - rate, rate);
}

double mlpc_rate_upper_bound(size_t k, size_t n, double delta) {
    enum { HALVINGS = 50 };
    double low = 0;
    double high = 1;
    for (size_t step = 0; step < HALVINGS; step++) {
        const double middle = (low + high) / 2;
        *(mlpc_binomial_cdf(k, n, middle) <= delta ? &high : &low) = middle;
    }
    return high;
}

double mlpc_rate_lower_bound(size_t k, size_t n, double delta) {
    return 1 - mlpc_rate_upper_bound(n - k, n, delta);
}

double mlpc_sign_test(size_t wins, size_t losses) {
    return fmin(1, 2 * mlpc_binomial_cdf(mlpc_min(wins, losses), wins + losses, 0.5));
}
