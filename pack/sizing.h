/* What packing takes in memory, disk and time, from the shape of a fit alone. */
#ifndef MLPC_PACK_SIZING_H
#define MLPC_PACK_SIZING_H

#include "collect/row_times.h"
#include "fit/sizing.h"
#include "pack/cost.h"
#include "pack/options.h"

/* Each size is a bound for every layer, with its parts together. */
typedef struct mlpc_pack_shape {
    size_t width;
    size_t layer_count;
    size_t parts;
    size_t regions;
    size_t rank;
    size_t tune_rows;
    size_t predictor_bytes; /* of the fit, with its routers */
    size_t documents;
    size_t tokens;
    size_t image_bytes;
} mlpc_pack_shape;

/* That of the fit which `fitter` makes from a capture's shape. */
mlpc_pack_shape mlpc_pack_shape_of(const mlpc_fitter *fitter, const mlpc_fit_shape *shape);

mlpc_pack_shape mlpc_pack_shape_of_fit(const mlpc_fit *fit, const mlpc_layers *layers);

/* Refuses a budget that is too small, or a table set that its disk has no room for. */
mlpc_status mlpc_pack_check_output(const mlpc_pack_options *options, const mlpc_pack_shape *shape,
                                   mlpc_error *error);

/* A bound on the table set with its routers and drafts. */
size_t mlpc_pack_disk_bytes(const mlpc_pack_options *options, const mlpc_pack_shape *shape);
/* With the fitted layer and its tune rows. */
size_t mlpc_pack_memory(const mlpc_pack_options *options, const mlpc_pack_shape *shape);
/* Refuses to hold these layers at once and judge tables of them, if that and `more` bytes would not
 * fit beside the model, which is loaded. */
mlpc_status mlpc_pack_check_judging(const mlpc_pack_options *options, const mlpc_fit *fit,
                                    const mlpc_layers *layers, const mlpc_model *model, size_t more,
                                    mlpc_error *error);

/* What opening the finished table set takes, before any predictor is read. */
size_t mlpc_pack_control_bytes(const mlpc_pack_shape *shape);

/* Of the work on the fit, and of running a model of `layers` layers. */
double mlpc_pack_seconds(const mlpc_pack_options *options, const mlpc_pack_shape *shape,
                         const mlpc_speed *speed);
double mlpc_pack_model_seconds(const mlpc_pack_options *options, const mlpc_pack_shape *shape,
                               mlpc_row_counts corpus, size_t layers, const mlpc_row_times *times);

#endif
