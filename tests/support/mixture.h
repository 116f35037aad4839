/* Made-up MLP calls with a known answer: clusters far apart, each with its own affine map of low
 * rank. */
#ifndef MLPC_TESTS_SUPPORT_MIXTURE_H
#define MLPC_TESTS_SUPPORT_MIXTURE_H

#include "fit/core.h"
#include "tests/support/support.h"

typedef struct mixture {
    size_t width;
    size_t clusters; /* row r lies in cluster r % clusters */
    size_t rank;
    float noise; /* the deviation of each output, whose signal has one of about 1 */
} mixture;

/* Rows that a test may change before it rounds them to samples. */
typedef struct calls {
    size_t count;
    size_t width;
    float *inputs;
    float *outputs;
} calls;

/* The maps depend on the mixture alone, and the rows on the seed. All is in the test's pool. */
calls draw_calls(const mixture *source, size_t count, uint64_t seed);
/* The residual is taken to be a fraction of the input, at right angles to the output. */
mlpc_samples as_samples(calls rows);

/* On one thread. */
mlpc_fitter make_fitter(size_t regions, size_t rank);
mlpc_fit_part fit_calls(const mlpc_fitter *fitter, calls rows, mlpc_fit_summary *summary);

/* One sample under the predictor of its region, which is NULL if the region has none. */
typedef struct prediction {
    mlpc_route route;
    const mlpc_predictor *predictor;
    bool supported;
    float features[MLPC_GATE_FEATURES];
    const float *output;
    double error; /* relative to the state's energy; infinite without a predictor */
} prediction;

prediction predict(const mlpc_router *router, const mlpc_predictor *predictors,
                   const mlpc_samples *samples, size_t row);

#endif
