/* Certifies a table on the `certify` documents, with the cache on. */
#ifndef MLPC_PACK_CERTIFY_H
#define MLPC_PACK_CERTIFY_H

#include "formats/corpus.h"
#include "runtime/attach.h"

typedef struct mlpc_claim {
    double alpha; /* NaN to report the least that the table meets as it is */
    double delta;
} mlpc_claim;

/* Sets the certificate and the gate_shift of the table's config. If `claim` cannot be met,
 * `shortfall` says what would help, and is otherwise empty. */
mlpc_status mlpc_certify(mlpc_pool *pool, const mlpc_model *model, mlpc_table *table,
                         const mlpc_corpus *corpus, mlpc_claim claim, const mlpc_progress *progress,
                         mlpc_path *shortfall, mlpc_error *error);

#endif
