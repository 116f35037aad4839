/* Several captures of one model, as one set of documents. */
#ifndef MLPC_FIT_UNION_H
#define MLPC_FIT_UNION_H

#include "base/progress.h"
#include "formats/capture.h"

/* The number of a document that an earlier capture has too. */
#define MLPC_REPEATED UINT32_MAX

typedef struct mlpc_union {
    const mlpc_capture *captures;
    size_t count;
    uint32_t **numbers; /* for each capture, each of its documents' in `corpus` */
    mlpc_corpus corpus;
    mlpc_origin origin; /* with the first capture's prompt settings */
    mlpc_layers layers; /* that all have */
    size_t rows;
} mlpc_union;

/* Puts the shards of each capture in their order, in which they give the rows of the whole. Refuses
 * one that is there twice, and notes if some are missing. */
mlpc_status mlpc_shards_arrange(mlpc_capture *captures, size_t count, const mlpc_progress *progress,
                                mlpc_error *error);

/* It borrows the captures. A document that stands in several keeps its first rows and split, so
 * that none is both fitted and held out. */
mlpc_status mlpc_union_create(mlpc_pool *pool, const mlpc_capture *captures, size_t count,
                              mlpc_union *all, mlpc_error *error);

#endif
