/* build: the four stages in one go, and what its parts share. */
#ifndef MLPC_PIPELINE_BUILD_H
#define MLPC_PIPELINE_BUILD_H

#include "collect/collect.h"
#include "collect/collector.h"
#include "command/preset.h"
#include "fit/fit.h"
#include "fit/sizing.h"
#include "pack/pack.h"
#include "pack/packing.h"
#include "verify/verify.h"

typedef struct mlpc_build {
    mlpc_collect_options collect;
    mlpc_fit_options fit;
    mlpc_pack_options pack;    /* of the current table */
    mlpc_pack_options *tables; /* a preset may name several */
    size_t table_count;
    size_t current;
    mlpc_verify_options verify;
    const char *keep;
    mlpc_limits limits;
    size_t threads;
    mlpc_path work;
    mlpc_path capture_folder;
    mlpc_path fit_folder;
    mlpc_path table;
    const mlpc_progress *progress;

    bool has_stages;    /* a capture and a fit, for the next table */
    bool has_collected; /* not if the table was finished already, and its capture is gone */
    mlpc_collector collector;
    mlpc_fit_outline fitted;
    mlpc_pack_result packed;
    mlpc_verify_result verified;
} mlpc_build;

/* Sets the defaults, adds the flags of the three stages that make a table, and returns pack's. */
mlpc_flag_range mlpc_build_add_stage_flags(mlpc_command *command, mlpc_build *build);
/* Fills in the options, from the command line and its --config. */
mlpc_status mlpc_build_parse(mlpc_command *command, mlpc_build *build, mlpc_error *error);

typedef struct mlpc_build_size {
    mlpc_fitter fitter; /* with the threads that fit the memory */
    mlpc_fit_shape shape;
    mlpc_forecast forecast; /* its disk is the working files'; without the time */
    size_t table_bytes;
    size_t capture_room; /* of that disk, when in groups */
    bool saves_passes;   /* in groups, that disk has room for checkpoints too */
    bool in_groups;      /* the disk cannot hold a whole capture and fit */
} mlpc_build_size;

/* Is told of each table once it is made and verified. False keeps the stages, for --resume. */
typedef bool (*mlpc_table_listener)(void *context, const mlpc_build *build);

mlpc_status mlpc_build_run(mlpc_pool *pool, mlpc_build *build, mlpc_table_listener on_table,
                           void *context, mlpc_error *error);
/* Refuses what that would for its input and its size. */
mlpc_status mlpc_build_forecast(mlpc_pool *pool, mlpc_build *build, mlpc_build_size *size,
                                mlpc_error *error);

/* Of the capture and the fit that are on the disk, finished or not. */
size_t mlpc_build_stored_bytes(const mlpc_build *build);

/* Bounds on the fit that an open collector will give. */
mlpc_fit_shape mlpc_build_shape(const mlpc_collector *collector);

/* Both take a build whose collector is open and has not run. The first refuses one that does not
 * fit its limits. */
mlpc_status mlpc_build_measure(mlpc_pool *pool, const mlpc_build *build, mlpc_build_size *size,
                               mlpc_error *error);
mlpc_status mlpc_build_time(const mlpc_build *build, mlpc_build_size *size, mlpc_error *error);

#define MLPC_FITTED_SPLITS ((mlpc_splits){MLPC_SPLIT_FIT, MLPC_SPLIT_CERTIFY})
#define MLPC_HELD_OUT_SPLITS ((mlpc_splits){MLPC_SPLIT_CERTIFY, MLPC_SPLIT_COUNT})

/* Does what the four stages would, to the byte, with a few layers at a time in the claimed
 * `capture`. If `pack` needs all the layers at once, their fits wait in `fit`. */
mlpc_status mlpc_build_in_groups(mlpc_pool *claims, mlpc_build *build, const mlpc_build_size *size,
                                 mlpc_packing *packing, mlpc_output *capture, mlpc_output *fit,
                                 mlpc_error *error);

#endif
