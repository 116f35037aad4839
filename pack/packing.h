/* A table set in the making: its layers may come in any order, from a fit or from memory. */
#ifndef MLPC_PACK_PACKING_H
#define MLPC_PACK_PACKING_H

#include "pack/core.h"
#include "pack/destination.h"
#include "pack/options.h"

/* Why a table has no certificate. */
#define MLPC_MODEL_WAS_ABSENT "the model was not on this machine; pack with -m and --force"
#define MLPC_MODEL_FAILED "the model could not be run when it was packed"

typedef struct mlpc_packing {
    const mlpc_pack_options *options;
    const mlpc_fit *fit; /* for mlpc_packing_open_journal; NULL if it is yet to be made */
    mlpc_packer packer;
    mlpc_destination destination;
    mlpc_table_config *config; /* the result's */
    const mlpc_progress *progress;
    mlpc_pack_result *result;
    mlpc_digest job;
    mlpc_journal *journal; /* NULL if the set is finished already */
    mlpc_pool *model_pool;
    mlpc_model *model;          /* from the search until the set is finished; or NULL */
    mlpc_layer_outline *fitted; /* by layer, of those that the journal has */
    mlpc_layers recorded;
} mlpc_packing;

/* The packer that the options describe. */
mlpc_status mlpc_packer_create(const mlpc_pack_options *options, mlpc_packer *packer,
                               mlpc_error *error);

/* Claims the cache until `pool` is cleared, and borrows
 * `options` and `result`, which it fills. */
mlpc_status mlpc_packing_begin(mlpc_pool *pool, const mlpc_pack_options *options,
                               const mlpc_progress *progress, mlpc_pack_result *result,
                               mlpc_packing *packing, mlpc_error *error);

/* The next step, once the fit's job and the layers are known. If the cache has that very set, it
 * fills the result and leaves no journal. */
mlpc_status mlpc_packing_open_journal(mlpc_pool *pool, mlpc_packing *packing,
                                      const mlpc_digest *fit_job, const mlpc_layers *layers,
                                      mlpc_error *error);

/* The rest of mlpc_pack, for a packing with a journal. */
mlpc_status mlpc_packing_run(mlpc_packing *packing, mlpc_error *error);

/* Tells the user the most that the set can take. */
void mlpc_packing_announce(const mlpc_packing *packing, size_t layer_count);

mlpc_status mlpc_packing_add(mlpc_pool *scratch, mlpc_packing *packing, size_t layer,
                             const mlpc_fit_layer *fitted, const mlpc_fit_outline *outline,
                             mlpc_error *error);
/* Adds a layer that an earlier run packed, if there is one. It must be of the same fit if the
 * outline has that layer; otherwise the outline gets it. */
bool mlpc_packing_restore(mlpc_packing *packing, size_t layer, mlpc_fit_outline *outline);
/* For a layer whose files are written, and whose `fitted` is set. */
mlpc_status mlpc_packing_record(mlpc_packing *packing, size_t layer, mlpc_error *error);

/* Sets packing->model, if it is not yet. Unless the user `demands` it, the model is worth neither a
 * download nor a failure; then it stays NULL, and the certificate's lack says why. */
mlpc_status mlpc_packing_load_model(mlpc_packing *packing, const mlpc_origin *origin, bool demands,
                                    mlpc_error *error);

/* The same, for a model that has failed with `status`. The note names what is `lost`. */
#define MLPC_MODEL_RUNS "calibration and no certificate"
mlpc_status mlpc_packing_forgo_model(mlpc_packing *packing, bool demands, const char *lost,
                                     mlpc_status status, const mlpc_error *failure,
                                     mlpc_error *error);

/* Adds these layers of a fit together, for options that need all of them at once. */
mlpc_status mlpc_packing_add_all(mlpc_packing *packing, const mlpc_fit *fit,
                                 const mlpc_layers *layers, mlpc_error *error);

/* Calibrates and certifies the set, writes the files that belong to all of it, and puts it in the
 * cache. */
mlpc_status mlpc_packing_finish(mlpc_pool *scratch, mlpc_packing *packing,
                                const mlpc_origin *origin, const mlpc_corpus *corpus,
                                mlpc_error *error);

#endif
