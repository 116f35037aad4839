/* Compares training's operations on a device with the host's. */
#ifndef MLPC_DISTILL_PARITY_H
#define MLPC_DISTILL_PARITY_H

#include "kernels/parity.h"

/* They need the host's backend. */
extern const mlpc_parity_case mlpc_training_cases[];

#endif
