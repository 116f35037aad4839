/* A pass's progress, saved when no document is in flight: the answers, and the recorder's state. */
#ifndef MLPC_COLLECT_CHECKPOINT_H
#define MLPC_COLLECT_CHECKPOINT_H

#include "collect/collector.h"

typedef struct mlpc_checkpointer {
    mlpc_collector *collector;
    const mlpc_pass *pass;
    mlpc_recorder *recorder;
    double due;
    bool is_behind; /* documents have been run since the last checkpoint */
} mlpc_checkpointer;

/* Creates the pass's recorder, in `pool`. If its journal has a sound checkpoint, the recorder goes
 * on from that, and the collector gets those documents' transcripts. */
mlpc_status mlpc_checkpointer_begin(mlpc_pool *pool, mlpc_checkpointer *self,
                                    mlpc_recording recording, mlpc_mlp_hook *hook,
                                    mlpc_error *error);

/* Saves if the pass is over, or else seldom enough to take a small share of its time. */
mlpc_status mlpc_checkpointer_save(mlpc_checkpointer *self, bool is_over, mlpc_error *error);

#endif
