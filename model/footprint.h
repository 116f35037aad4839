/* The memory that loading a model takes, checked before it is taken. */
#ifndef MLPC_MODEL_FOOTPRINT_H
#define MLPC_MODEL_FOOTPRINT_H

#include "formats/checkpoint.h"
#include "model/forward.h"

/* For a model that has its backend, its location and its allowance, and no weights yet. */
mlpc_status mlpc_footprint_check_load(const mlpc_model *model, const mlpc_checkpoint *checkpoint,
                                      mlpc_error *error);

/* The same for one whose weights are yet to be downloaded, from a lower bound on its matrices. */
mlpc_status mlpc_footprint_check_outline(const mlpc_model *model, size_t values, mlpc_error *error);

/* Refuses a `job` that needs more than the device has free. */
mlpc_status mlpc_footprint_check_device(mlpc_backend *device, size_t needed, const char *job,
                                        const char *remedy, mlpc_error *error);

/* What is kept of a device's free memory for the active sequences, and so not given to a table.
 */
size_t mlpc_device_reserve(mlpc_backend *device);

size_t mlpc_session_bytes(size_t vocabulary, size_t width);

#endif
