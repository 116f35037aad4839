/* A fit's later directions in INT4, where the budget is short enough for that to pay. */
#ifndef MLPC_PACK_NARROW_H
#define MLPC_PACK_NARROW_H

#include "pack/core.h"

/* Rounds a row of INT8 to one of INT4 in `out`, which is zeroed, and returns the factor that its
 * scale takes. */
float mlpc_narrow_direction(int8_t *out, const int8_t *row, size_t width);

/* Gives `part` predictors that suit packer->usual_budget. They borrow the rest from its own. */
mlpc_status mlpc_narrow_part(mlpc_pool *pool, const mlpc_packer *packer, mlpc_fit_part *part,
                             mlpc_error *error);

#endif
