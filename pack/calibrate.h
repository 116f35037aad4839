/* Gates are fitted on the inputs of the original model, but a layer of the cached one also gets the
 * earlier layers' errors. Calibration sets each gate on those, with all layers on. */
#ifndef MLPC_PACK_CALIBRATE_H
#define MLPC_PACK_CALIBRATE_H

#include "formats/corpus.h"
#include "runtime/attach.h"

/* It reads tune documents until it has both, or all. */
enum { MLPC_CALIBRATION_POSITIONS = 16000, MLPC_CALIBRATION_DOCUMENTS = 64 };

/* Starts from each part's tuning, and sets its threshold, and its record's τ and counts. A τ may
 * rise as far as `highest_tau`, which costs no hits. */
mlpc_status mlpc_calibrate(const mlpc_model *model, mlpc_table *table, const mlpc_corpus *corpus,
                           double highest_tau, const mlpc_progress *progress, mlpc_error *error);

#endif
