/* How much KL a unit of error costs in each layer. */
#ifndef MLPC_PACK_SENSITIVITY_H
#define MLPC_PACK_SENSITIVITY_H

#include "pack/table_builder.h"
#include "verify/eval_set.h"

/* Fills `sensitivities`, one for each of the table builder's slots, from about `documents` readings
 * of the evaluation set's. Sets `used` to the readings that it took. */
mlpc_status mlpc_measure_sensitivities(const mlpc_table_builder *builder,
                                       const mlpc_eval_set *eval_set, size_t documents,
                                       const mlpc_progress *progress, double *sensitivities,
                                       size_t *used, mlpc_error *error);

#endif
