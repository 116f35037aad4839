/* Chooses each matrix's type: the fewest bytes that keep the KL within two limits. */
#ifndef MLPC_QUANTISE_MIX_H
#define MLPC_QUANTISE_MIX_H

#include "quantise/calibrate.h"
#include "runtime/table.h"

typedef struct mlpc_kl_pair {
    double workload;
    double general;
} mlpc_kl_pair;

typedef struct mlpc_mix_search mlpc_mix_search;

/* Measures what each matrix's errors cost. `text` is other text than the weights were calibrated
 * on. The model is as for mlpc_variant_create, but is itself whenever these calls return. */
mlpc_status mlpc_mix_search_begin(mlpc_pool *pool, const mlpc_model *model, const mlpc_plan *plan,
                                  mlpc_text_mix text, bool scores_all, mlpc_kl_pair limits,
                                  const mlpc_progress *progress, mlpc_mix_search **search,
                                  mlpc_error *error);

/* Sets the bits of `plan`, a copy of the search's, and the KLs of its summary. They are above the
 * limits only if `table`, which may be NULL, alone puts them there. */
mlpc_status mlpc_mix_find(mlpc_mix_search *search, const mlpc_table *table, mlpc_plan *plan,
                          bool *is_within, mlpc_error *error);

/* How many rows the search is expected to feed the model, for these many in its text. */
double mlpc_mix_search_rows(double text_rows);

#endif
