/* Continuous batching. A step's rows go first to the slots that decode, then to their drafts, and
 * then to chunks of prompts. No row is ever padding. */
#include "engine/engine.h"

#include "base/size.h"
#include "engine/slot.h"

typedef struct step_plan {
    mlpc_slot *slots[MLPC_MAX_SLOTS];
    mlpc_segment segments[MLPC_MAX_SLOTS];
    size_t count;
    size_t rows;
    size_t logits;
} step_plan;

mlpc_status mlpc_engine_add(mlpc_pool *pool, mlpc_engine *engine, const mlpc_request *request,
                            mlpc_slot *slot, mlpc_error *error) {
    MLPC_FAIL_IF(engine->slot_count == MLPC_MAX_SLOTS, error, MLPC_ERROR_USAGE,
                 "the engine takes %d requests at once", MLPC_MAX_SLOTS);
    *slot = (mlpc_slot){.request = *request, .is_active = true};
    const mlpc_status status = mlpc_slot_open(pool, engine, slot, error);
    if (status == MLPC_OK) {
        engine->slots[engine->slot_count++] = slot;
    } else {
        mlpc_slot_close(slot);
    }
    return status;
}

static void retire_ended(mlpc_engine *engine) {
    size_t kept = 0;
    for (size_t index = 0; index < engine->slot_count; index++) {
        mlpc_slot *slot = engine->slots[index];
        if (mlpc_slot_has_ended(slot)) {
            mlpc_slot_close(slot);
        } else {
            engine->slots[kept++] = slot;
        }
    }
    engine->slot_count = kept;
}

void mlpc_engine_clear(mlpc_engine *engine) {
    while (engine->slot_count > 0) {
        mlpc_slot_close(engine->slots[--engine->slot_count]);
    }
}

static void add_segment(step_plan *plan, mlpc_slot *slot, mlpc_segment segment) {
    if (segment.count > 0) {
        plan->slots[plan->count] = slot;
        plan->segments[plan->count++] = segment;
        plan->rows += segment.count;
        plan->logits += segment.logit_count;
    }
}

/* Each slot keeps a row of logits for itself, and those that decode share the rest. A device rounds
 * a larger block otherwise than it does one row, which could change a token. */
static size_t longest_draft(const mlpc_engine *engine, size_t decoding) {
    const size_t alike = engine->model->backend->skippable_rows;
    const size_t rows = alike > 0 ? alike : MLPC_BATCH_LOGITS;
    return mlpc_min((rows - mlpc_min(rows, engine->slot_count)) / decoding, MLPC_MAX_DRAFT);
}

static void plan_prompts(const mlpc_engine *engine, size_t reading, step_plan *plan) {
    const bool shares = engine->chunk_rows > 0 && engine->slot_count > 1;
    size_t room = mlpc_min(MLPC_BATCH_ROWS - plan->rows, shares ? engine->chunk_rows : SIZE_MAX);
    /* When they share, the newest goes first, so that the oldest gets what the others leave. */
    for (size_t turn = 0; turn < engine->slot_count && room > 0; turn++) {
        mlpc_slot *slot = engine->slots[shares ? engine->slot_count - 1 - turn : turn];
        if (!mlpc_slot_decodes(slot)) {
            const mlpc_segment segment = mlpc_slot_plan_reading(
                engine, slot, shares ? room / reading-- : room, MLPC_BATCH_LOGITS - plan->logits);
            add_segment(plan, slot, segment);
            room -= segment.count;
        }
    }
}

/* Returns whether it only decodes. */
static bool plan_step(const mlpc_engine *engine, step_plan *plan) {
    size_t decoding = 0;
    for (size_t index = 0; index < engine->slot_count; index++) {
        decoding += mlpc_slot_decodes(engine->slots[index]);
    }
    for (size_t index = 0; decoding > 0 && index < engine->slot_count; index++) {
        mlpc_slot *slot = engine->slots[index];
        if (mlpc_slot_decodes(slot)) {
            add_segment(plan, slot,
                        mlpc_slot_plan_decoding(engine, slot, longest_draft(engine, decoding)));
        }
    }
    const size_t decoded_rows = plan->rows;
    plan_prompts(engine, engine->slot_count - decoding, plan);
    return plan->rows == decoded_rows;
}

mlpc_status mlpc_engine_step(mlpc_engine *engine, mlpc_error *error) {
    retire_ended(engine);
    step_plan plan;
    plan.count = plan.rows = plan.logits = 0;
    const bool only_decodes = plan_step(engine, &plan);
    float *logits = NULL;
    const double began = mlpc_seconds();
    const mlpc_status status = plan.count == 0
                                   ? MLPC_OK
                                   : mlpc_forward(engine->session, plan.segments, plan.count,
                                                  engine->hook, &logits, error);
    if (status != MLPC_OK) {
        mlpc_engine_clear(engine);
        return status;
    }
    mlpc_step_cost cost = {.rows = plan.rows, .seconds = mlpc_seconds() - began};
    for (size_t index = 0; index < plan.count; index++) {
        cost.tokens += mlpc_slot_advance(engine, plan.slots[index], &plan.segments[index], logits);
        logits += plan.segments[index].logit_count * engine->model->vocabulary;
    }
    if (engine->proposer != NULL && only_decodes && plan.count > 0) {
        engine->proposer->learn_cost(engine->proposer->context, cost);
    }
    retire_ended(engine);
    return MLPC_OK;
}

mlpc_status mlpc_engine_run(mlpc_engine *engine, mlpc_error *error) {
    const mlpc_engine first = *engine;
    while (engine->slot_count > 0) {
        MLPC_TRY(mlpc_engine_step(engine, error));
    }
    for (size_t index = 0; index < first.slot_count; index++) {
        const mlpc_slot *slot = first.slots[index];
        MLPC_FAIL_IF(slot->status != MLPC_OK, error, slot->status, "%s", slot->failure.message);
    }
    return MLPC_OK;
}
