/* The captures' fit and tune rows, and a layer's part fitted from them. */
#ifndef MLPC_FIT_SOURCE_H
#define MLPC_FIT_SOURCE_H

#include "fit/options.h"
#include "fit/sizing.h"
#include "fit/union.h"

/* One split's rows: a selection from each capture, whose documents are numbered as in the union. */
typedef struct mlpc_split_rows {
    mlpc_selection *selections;
    size_t count; /* of rows */
} mlpc_split_rows;

typedef struct mlpc_fit_source {
    mlpc_union all;
    mlpc_part part_count;
    mlpc_split_rows fit_rows[MLPC_PART_COUNT];
    mlpc_split_rows tune_rows[MLPC_PART_COUNT];
    size_t unused_image_rows; /* too few for a Vision part */
} mlpc_fit_source;

/* The fitter that the options describe. */
mlpc_status mlpc_fitter_create(mlpc_pool *pool, const mlpc_fit_options *options,
                               const mlpc_progress *progress, mlpc_fitter *fitter,
                               mlpc_error *error);

/* Selects at most `max_rows` in all, or every row for 0, and refuses too few. */
mlpc_status mlpc_fit_source_select(mlpc_pool *pool, const mlpc_capture *captures, size_t count,
                                   size_t max_rows, mlpc_fit_source *source, mlpc_error *error);

mlpc_fit_shape mlpc_fit_source_shape(const mlpc_fit_source *source, size_t layer_count);

/* Keeps Other's fit rows of the first document, and of those whose number `stride` divides. For one
 * capture. */
void mlpc_fit_source_keep_every(mlpc_fit_source *source, size_t stride);

/* Warns if the rows are too few to pay. */
void mlpc_fit_source_advise(const mlpc_fit_source *source, const mlpc_progress *progress);

/* Fills `content`, in `pool`, and what `outline` says of that part. */
mlpc_status mlpc_fit_source_part(mlpc_pool *pool, const mlpc_fit_source *source,
                                 const mlpc_fitter *fitter, size_t layer, mlpc_part part,
                                 mlpc_fit_part *content, mlpc_fit_outline *outline,
                                 mlpc_error *error);

#endif
