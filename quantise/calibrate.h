/* Makes a model's calibrated weights. The model reads the documents one layer at a time, so only
 * one layer's moments are ever held. */
#ifndef MLPC_QUANTISE_CALIBRATE_H
#define MLPC_QUANTISE_CALIBRATE_H

#include "verify/evaluator.h"

/* Calibration moves the error to where its text does not look. General text keeps that small. */
typedef struct mlpc_text_mix {
    mlpc_passages workload;
    mlpc_passages general;
} mlpc_text_mix;

/* Lists the matrices of a BF16 model on the CPU in `plan`, and writes each at every stored width
 * into the plan's folder. `pool` owns the list. */
mlpc_status mlpc_quantise_model(mlpc_pool *pool, const mlpc_model *model, mlpc_text_mix text,
                                const mlpc_progress *progress, mlpc_plan *plan, mlpc_error *error);

#endif
