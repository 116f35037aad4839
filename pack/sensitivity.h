/* How much KL a unit of error costs in each layer. */
#ifndef MLPC_PACK_SENSITIVITY_H
#define MLPC_PACK_SENSITIVITY_H

#include "pack/workshop.h"
#include "verify/jury.h"

/* Fills `sensitivities`, one for each of the workshop's slots, from about `documents` readings of
 * the jury's. Sets `used` to the readings that it took. */
mlpc_status mlpc_measure_sensitivities(const mlpc_workshop *workshop, const mlpc_jury *jury,
                                       size_t documents, const mlpc_progress *progress,
                                       double *sensitivities, size_t *used, mlpc_error *error);

#endif
