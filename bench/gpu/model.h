/* A model with Qwen3.5's layers and random weights. */
#ifndef MLPC_BENCH_GPU_MODEL_H
#define MLPC_BENCH_GPU_MODEL_H

#include "bench/gpu/check.h"
#include "model/model.h"

/* Only its first `embedding.rows` tokens may be fed. */
mlpc_status make_up_model(mlpc_pool *pool, mlpc_backend *device, const check_plan *plan,
                          mlpc_model *model, mlpc_error *error);

#endif
