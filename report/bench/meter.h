/* Times a model as it answers, and says where the time goes. It stands in the MLP hook and sees
 * each token, so the engine itself holds no clock. */
#ifndef MLPC_REPORT_BENCH_METER_H
#define MLPC_REPORT_BENCH_METER_H

#include "engine/generate.h"
#include "runtime/attach.h"

typedef enum mlpc_phase { MLPC_PREFILL, MLPC_DECODE, MLPC_PHASE_COUNT } mlpc_phase;

typedef enum mlpc_lap {
    MLPC_LAP_ATTENTION, /* with its projections */
    MLPC_LAP_MLP,
    MLPC_LAP_ROUTER,
    MLPC_LAP_PREDICTOR,
    MLPC_LAP_HEAD,   /* with sampling */
    MLPC_LAP_DRAFTS, /* proposing them */
    MLPC_LAP_COUNT
} mlpc_lap;

typedef struct mlpc_timing {
    size_t tokens;
    double seconds;
    double part_seconds[MLPC_LAP_COUNT];
    double bytes; /* of weights, tables and sequences' state that had to be read */
} mlpc_timing;

void mlpc_timing_add(mlpc_timing *sum, const mlpc_timing *more);

typedef struct mlpc_meter mlpc_meter;

/* `table` and `proposer` may be NULL. All are borrowed. Calls and hits are counted in `tally`. */
mlpc_status mlpc_meter_create(mlpc_pool *pool, const mlpc_generation *generation,
                              mlpc_attach_options lookups, const mlpc_proposer *proposer,
                              mlpc_tally *tally, mlpc_meter **meter, mlpc_error *error);

/* Answers the prompts as one batch, and adds to readings [MLPC_PHASE_COUNT]. A forward pass is
 * prefill if it reads any prompt's token, so decoding leaves out each answer's first token. */
mlpc_status mlpc_meter_answer(mlpc_pool *pool, mlpc_meter *meter, const mlpc_prompt *prompts,
                              size_t count, mlpc_transcript *transcripts, mlpc_timing *timings,
                              mlpc_error *error);

#endif
