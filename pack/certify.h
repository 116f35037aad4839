/* Certifies a table on the held-out documents, with the cache on. */
#ifndef MLPC_PACK_CERTIFY_H
#define MLPC_PACK_CERTIFY_H

#include "formats/corpus.h"
#include "runtime/attach.h"

/* More would lower the bound by a few tenths of a point at most, unless --alpha asks for that. */
enum { MLPC_CERTIFIED_DOCUMENTS = 2000 };

typedef struct mlpc_claim {
    double alpha; /* NaN to report the least that the table meets as it is */
    double delta;
    double violation_target;
} mlpc_claim;

typedef struct mlpc_certify_result {
    mlpc_path shortfall; /* what would help, if the claim's alpha cannot be met; or empty */
    mlpc_path lack;      /* the certificate points to it */
} mlpc_certify_result;

/* Sets the certificate and the gate_shift of the table's config. */
mlpc_status mlpc_certify(mlpc_pool *pool, const mlpc_model *model, mlpc_table *table,
                         const mlpc_corpus *corpus, mlpc_claim claim, const mlpc_progress *progress,
                         mlpc_certify_result *result, mlpc_error *error);

#endif
