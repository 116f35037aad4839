/* What tests of arithmetic share: the tables to test, and buffers that catch an overrun. */
#ifndef MLPC_TESTS_SUPPORT_KERNELS_H
#define MLPC_TESTS_SUPPORT_KERNELS_H

#include "kernels/kernels.h"
#include "tests/support/support.h"

/* The oracle for the reference itself. */
extern const mlpc_kernels exact_kernels;

/* The reference first, then every table that this CPU runs, then the emulated AVX-512 ones; then
 * NULL. */
const mlpc_kernels *kernels_under_test(size_t index);

static inline bool rounds_to_bf16(const mlpc_kernels *kernels) {
    return kernels->multipliers[MLPC_PANELS_BF16].encode != NULL;
}

/* Zeros in the test's pool, followed at once by a page that faults when read or written. */
void *guarded_bytes(size_t size);
/* Likewise, standard normal values. */
float *guarded_floats(mlpc_random *random, size_t count);

#endif
