/* Whether a model can quote a code that it has read. */
#ifndef MLPC_REPORT_DISTILL_RECALL_H
#define MLPC_REPORT_DISTILL_RECALL_H

#include "distill/distill.h"

enum { MLPC_RECALL_CODES = 100, MLPC_CODES_OF_A_TEXT = 10 };

/* Plants codes in held-out text, at least `distance` tokens before they are asked for, and gives
 * the share that each of the two sides repeats whole. NaN if the context is too short. */
mlpc_status mlpc_recall_try(const mlpc_distillation *done, const mlpc_generation *sides,
                            size_t distance, double *shares, mlpc_error *error);

#endif
