/* How well a set knows each of some documents: the share of its answer's MLP calls that hit or, if
 * the set's plan has no predictors, of its tokens that the set's n-grams guess. */
#ifndef MLPC_PIPELINE_COVERAGE_H
#define MLPC_PIPELINE_COVERAGE_H

#include "runtime/run_plan.h"

/* With the model of an open workload. It fills `shares` [count]. */
mlpc_status mlpc_measure_coverage(const mlpc_workload *workload, const char *cache,
                                  bool counts_drafts, const mlpc_prompt *prompts, size_t count,
                                  const mlpc_progress *progress, double *shares, mlpc_error *error);

#endif
