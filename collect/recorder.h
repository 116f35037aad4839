/* The MLP hook that streams a model's calls into a capture. */
#ifndef MLPC_COLLECT_RECORDER_H
#define MLPC_COLLECT_RECORDER_H

#include "collect/plan.h"
#include "formats/capture.h"
#include "model/forward.h"

typedef struct mlpc_recorder mlpc_recorder;

/* Creates the layers' files in the capture's folder. A row's tag is its document in `plan`. */
mlpc_status mlpc_recorder_create(mlpc_pool *pool, const mlpc_capture *capture,
                                 const mlpc_plan *plan, mlpc_recorder **result, mlpc_mlp_hook *hook,
                                 mlpc_error *error);

/* Closes the files and says which rows they hold. */
mlpc_status mlpc_recorder_finish(mlpc_recorder *recorder, mlpc_pool *pool, mlpc_capture_rows *rows,
                                 mlpc_error *error);

#endif
