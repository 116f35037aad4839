#include "engine/speculative/evidence.h"

#include <string.h>

void mlpc_evidence_clear(mlpc_evidence *evidence) {
    for (size_t index = 0; index < evidence->count; index++) {
        evidence->places[evidence->candidates[index].token] = 0;
    }
    evidence->count = 0;
    memset(evidence->totals, 0, sizeof evidence->totals);
}

/* NULL for a token that is none. */
static mlpc_candidate *find(mlpc_evidence *evidence, int32_t token) {
    const size_t place = token >= 0 ? evidence->places[token] : 0;
    return place > 0 ? &evidence->candidates[place - 1] : NULL;
}

/* Short contexts are many and say little, so they may fill only half of the places. */
static void add(mlpc_evidence *evidence, mlpc_draft_source source, size_t order, int32_t token,
                uint32_t count) {
    const size_t room = order < 2 ? MLPC_MAX_CANDIDATES / 2 : MLPC_MAX_CANDIDATES;
    if (evidence->places[token] == 0 && evidence->count < room) {
        evidence->candidates[evidence->count++] = (mlpc_candidate){.token = token};
        evidence->places[token] = (uint8_t)evidence->count;
    }
    mlpc_candidate *candidate = find(evidence, token);
    if (candidate != NULL) {
        candidate->counts[source][order] += count;
    }
}

void mlpc_evidence_add_table(mlpc_evidence *evidence, const mlpc_drafts *table,
                             const int32_t *tokens, size_t position) {
    for (size_t order = 0; order < MLPC_DRAFT_ORDERS && mlpc_draft_orders[order] <= position;
         order++) {
        const uint64_t context = mlpc_context_key(tokens + position, mlpc_draft_orders[order]);
        size_t first;
        const size_t count = mlpc_drafts_find(table, context, &first);
        for (size_t entry = first; entry < first + count; entry++) {
            add(evidence, MLPC_SOURCE_TABLE, order, table->tokens[entry], table->counts[entry]);
            evidence->totals[MLPC_SOURCE_TABLE][order] = table->totals[entry];
        }
    }
}

/* How many of the orders have the same context at both positions. */
static size_t shared_orders(const int32_t *tokens, size_t earlier, size_t position) {
    size_t length = 0;
    size_t orders = 0;
    while (orders < MLPC_DRAFT_ORDERS && length < earlier &&
           tokens[earlier - length - 1] == tokens[position - length - 1]) {
        orders += ++length == mlpc_draft_orders[orders];
    }
    return orders;
}

/* A scan needs no index to keep or to rewind, and costs far less than attention over the same text.
 */
void mlpc_evidence_add_text(mlpc_evidence *evidence, const int32_t *tokens, size_t position) {
    for (size_t earlier = position; earlier-- > 0;) {
        /* The model cannot write an image's tokens. */
        for (size_t order = tokens[earlier] < 0 ? 0 : shared_orders(tokens, earlier, position);
             order-- > 0;) {
            add(evidence, MLPC_SOURCE_TEXT, order, tokens[earlier], 1);
            evidence->totals[MLPC_SOURCE_TEXT][order]++;
        }
    }
    for (size_t earlier = 0; earlier < position; earlier++) {
        mlpc_candidate *candidate = find(evidence, tokens[earlier]);
        if (candidate != NULL) {
            candidate->in_text = true;
        }
    }
}
