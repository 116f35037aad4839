/* The candidates for the next token, and how often each has followed the contexts at hand. */
#ifndef MLPC_RUNTIME_DRAFTER_EVIDENCE_H
#define MLPC_RUNTIME_DRAFTER_EVIDENCE_H

#include "formats/drafts.h"
#include "model/generate.h"

/* Where n-grams are counted. A model copies from its prompt and repeats itself at other rates. */
typedef enum mlpc_witness {
    MLPC_WITNESS_TABLE,
    MLPC_WITNESS_PROMPT,
    MLPC_WITNESS_ANSWER,
    MLPC_WITNESS_COUNT
} mlpc_witness;

enum { MLPC_MAX_CANDIDATES = 255 };

typedef struct mlpc_candidate {
    int32_t token;
    bool occurs[MLPC_WITNESS_COUNT]; /* anywhere in that text; never set for the table */
    uint32_t counts[MLPC_WITNESS_COUNT][MLPC_DRAFT_ORDERS];
} mlpc_candidate;

typedef struct mlpc_evidence {
    uint32_t totals[MLPC_WITNESS_COUNT][MLPC_DRAFT_ORDERS];
    mlpc_candidate candidates[MLPC_MAX_CANDIDATES];
    size_t count;
    uint8_t *places; /* [vocabulary], zeroed by the owner: a candidate's index plus 1 */
} mlpc_evidence;

void mlpc_evidence_clear(mlpc_evidence *evidence);

/* Both look at the tokens before `position`. Those past the transcript's length are a draft. */
void mlpc_evidence_add_table(mlpc_evidence *evidence, const mlpc_drafts *table,
                             const int32_t *tokens, size_t position);
/* Add the text last, since it also marks which candidates occur in it. */
void mlpc_evidence_add_text(mlpc_evidence *evidence, const mlpc_transcript *transcript,
                            size_t position);

#endif
