/* grow: builds a table again, from its own documents and the new ones that it missed, and puts that
 * in its place if it does better on the most recent ones. */
#ifndef MLPC_PIPELINE_GROW_H
#define MLPC_PIPELINE_GROW_H

#include "pipeline/build.h"

typedef struct mlpc_grow_options {
    const char *cache;
    size_t recent;
    bool forgets;
    const char *server;  /* may be NULL */
    const char *api_key; /* likewise */
    mlpc_build build;    /* its --limit is the most new documents to look at */
    double max_kl;
} mlpc_grow_options;

/* Fills in the options, from the command line and for the rest from the cache. */
mlpc_status mlpc_grow_parse(mlpc_command *command, mlpc_grow_options *options, mlpc_error *error);

/* Of one table, on the recent documents. */
typedef struct mlpc_grow_trial {
    double coverage;
    double kl;
    double kl_standard_error;
} mlpc_grow_trial;

typedef enum mlpc_grow_outcome {
    MLPC_GROW_UNNEEDED, /* nothing was built */
    MLPC_GROW_NO_BETTER,
    MLPC_GROW_PAST_KL,
    MLPC_GROW_REPLACED
} mlpc_grow_outcome;

typedef struct mlpc_grow_result {
    mlpc_grow_outcome outcome;
    size_t kept; /* documents */
    size_t added;
    size_t recent;
    bool counts_drafts; /* for its coverage, since the set's plan has no predictors */
    mlpc_grow_trial before;
    mlpc_grow_trial after;
    mlpc_path spare; /* has the table that is not in use */
} mlpc_grow_result;

mlpc_status mlpc_grow(mlpc_pool *pool, mlpc_grow_options *options, mlpc_grow_result *result,
                      mlpc_error *error);

#endif
