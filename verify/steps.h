/* verify's three forms. */
#ifndef MLPC_VERIFY_STEPS_H
#define MLPC_VERIFY_STEPS_H

#include "formats/corpus.h"
#include "runtime/attach.h"
#include "verify/options.h"

void mlpc_verify_add_failure(mlpc_verify_result *result, const mlpc_error *failure);

/* Hashes every file, and opens every layer of every table set. Damage is added to `result`. */
mlpc_status mlpc_check_cache(mlpc_pool *pool, const char *cache, int threads,
                             const mlpc_progress *progress, mlpc_verify_result *result,
                             mlpc_error *error);

/* The keys of the documents that a table set was built from, in the splits before `end`. */
mlpc_status mlpc_built_keys(mlpc_pool *pool, const char *cache, const char *table, mlpc_split end,
                            mlpc_key_set *keys, mlpc_error *error);

/* Lets the original model answer the documents that are not in `seen`, and feeds the same tokens to
 * `variant` with the table, which may be NULL. */
mlpc_status mlpc_compare(mlpc_pool *pool, const mlpc_table *table, const mlpc_workload *workload,
                         mlpc_generation variant, const mlpc_key_set *seen,
                         const mlpc_progress *progress, mlpc_verify_result *result,
                         mlpc_error *error);

/* Reads what `verify --json` or `build --json` once printed. `compares` is this run's form. */
mlpc_status mlpc_baseline_read(const char *path, bool compares, mlpc_baseline *baseline,
                               mlpc_error *error);
void mlpc_baseline_check(const mlpc_verify_options *options, mlpc_verify_result *result);

#endif
