/* The cases that compare a device's lookups with the CPU's, and the made-up table that they use. */
#ifndef MLPC_RUNTIME_PARITY_H
#define MLPC_RUNTIME_PARITY_H

#include "formats/cache.h"
#include "kernels/parity.h"

/* They need no backend for the host. */
extern const mlpc_parity_case mlpc_lookup_cases[];

/* Of the sizes' width, regions and highest rank. Near its centres some rows hit and some miss; with
 * a `reach` that is not 0, every coordinate within it is supported. False if memory is short. */
bool mlpc_make_up_part(mlpc_pool *pool, mlpc_random *random, const mlpc_parity_sizes *sizes,
                       float reach, mlpc_table_part *part);

#endif
