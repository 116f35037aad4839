/* The candidates for the next token, and how often each has followed the contexts at hand. */
#ifndef MLPC_ENGINE_SPECULATIVE_EVIDENCE_H
#define MLPC_ENGINE_SPECULATIVE_EVIDENCE_H

#include "formats/drafts.h"

typedef enum mlpc_draft_source {
    MLPC_SOURCE_TABLE,
    MLPC_SOURCE_TEXT, /* the prompt and the answer so far */
    MLPC_SOURCE_COUNT
} mlpc_draft_source;

enum { MLPC_MAX_CANDIDATES = 255 };

typedef struct mlpc_candidate {
    int32_t token;
    bool in_text; /* after any context */
    uint32_t counts[MLPC_SOURCE_COUNT][MLPC_DRAFT_ORDERS];
} mlpc_candidate;

typedef struct mlpc_evidence {
    uint32_t totals[MLPC_SOURCE_COUNT][MLPC_DRAFT_ORDERS];
    mlpc_candidate candidates[MLPC_MAX_CANDIDATES];
    size_t count;
    uint8_t *places; /* [vocabulary], zeroed by the owner: a candidate's index plus 1 */
} mlpc_evidence;

void mlpc_evidence_clear(mlpc_evidence *evidence);

/* Both look at the tokens before `position`. */
void mlpc_evidence_add_table(mlpc_evidence *evidence, const mlpc_drafts *table,
                             const int32_t *tokens, size_t position);
/* Add the text last, since it also marks which candidates occur in it. */
void mlpc_evidence_add_text(mlpc_evidence *evidence, const int32_t *tokens, size_t position);

#endif
