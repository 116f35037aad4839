/* A fit's later directions in INT4, where the budget is short enough for that to pay. */
#ifndef MLPC_PACK_NARROW_H
#define MLPC_PACK_NARROW_H

#include "pack/core.h"

/* Rounds a row of INT8 to one of INT4 in `out`, which is zeroed, and returns the factor that its
 * scale takes. */
float mlpc_narrow_direction(int8_t *out, const int8_t *row, size_t width);

/* Gives a part predictors that suit packer->usual_budget, which borrow the rest from its own, and
 * runs its tune rows through them. */
mlpc_status mlpc_narrow_and_try(mlpc_pool *pool, const mlpc_packer *packer,
                                const mlpc_fit_part *fitted, mlpc_tried_part *tried,
                                mlpc_error *error);

#endif
