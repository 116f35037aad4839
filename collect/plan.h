/* The distinct documents in order, with their splits and shared prefixes. draw.h samples them. */
#ifndef MLPC_COLLECT_PLAN_H
#define MLPC_COLLECT_PLAN_H

#include "formats/corpus.h"
#include "prompts/prompts.h"

/* The distinct documents, by split and then in file order. */
typedef struct mlpc_row_plan {
    size_t count;
    mlpc_prompt *prompts;
    uint8_t *splits;
    uint32_t *copies;
    /* The leading tokens that an earlier document also begins with. Their rows are the same, and
     * are stored for that one alone; so no held-out row is also a fit row. */
    size_t *shared;
} mlpc_row_plan;

mlpc_status mlpc_row_plan_create(mlpc_pool *pool, const mlpc_prompt *prompts, size_t count,
                                 mlpc_row_plan *plan, mlpc_error *error);

mlpc_split mlpc_split_of(const mlpc_prompt *prompt);
/* By their tokens; 0 for copies. */
int mlpc_compare_prompts(const mlpc_prompt *left, const mlpc_prompt *right);

#endif
