/* One slot's part in a step. For engine.c. */
#ifndef MLPC_ENGINE_SLOT_H
#define MLPC_ENGINE_SLOT_H

#include "engine/request.h"

mlpc_status mlpc_slot_open(mlpc_pool *pool, const mlpc_engine *engine, mlpc_slot *slot,
                           mlpc_error *error);
void mlpc_slot_close(mlpc_slot *slot);

static inline bool mlpc_slot_decodes(const mlpc_slot *slot) {
    return slot->sequence.length >= slot->request.prompt.length;
}

bool mlpc_slot_has_ended(mlpc_slot *slot);

/* These give the slot's next rows. A failure ends the request, and gives none. */
mlpc_segment mlpc_slot_plan_decoding(const mlpc_engine *engine, mlpc_slot *slot,
                                     size_t longest_draft);
mlpc_segment mlpc_slot_plan_reading(const mlpc_engine *engine, mlpc_slot *slot, size_t rows,
                                    size_t logits);

/* Takes the logits of its segment, and returns how many tokens it wrote. */
size_t mlpc_slot_advance(const mlpc_engine *engine, mlpc_slot *slot, const mlpc_segment *segment,
                         float *logits);

#endif
