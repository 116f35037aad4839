/* pack's options and its result. */
#ifndef MLPC_PACK_OPTIONS_H
#define MLPC_PACK_OPTIONS_H

#include <math.h>

#include "command/command.h"
#include "formats/drafts.h"
#include "formats/fit.h"
#include "model/model.h"
#include "pack/ngrams.h"

typedef enum mlpc_partial_choice {
    MLPC_PARTIAL_AUTO,
    MLPC_PARTIAL_ON,
    MLPC_PARTIAL_OFF
} mlpc_partial_choice;

typedef struct mlpc_pack_options {
    mlpc_names fits;
    const char *layers;    /* NULL for all of the fit's */
    const char *table;     /* NULL names it after the budget */
    double tau;            /* NaN for the default; with `max_kl`, a cap */
    double max_kl;         /* NaN for the default or, with `tau`, for no search */
    bool is_default_kl;    /* neither was given, so a search that cannot be made is no failure */
    double max_foreign_kl; /* NaN for the default */
    double plan_kl; /* with `fastest`, the two limits as they were given. The table gets a share */
    double plan_foreign_kl;
    double violation_target;
    int partial;         /* an mlpc_partial_choice */
    size_t budget;       /* for each layer; 0 for the default */
    size_t total_budget; /* 0 for none */
    double alpha;        /* NaN to certify the table as it is */
    double delta;
    bool no_certificate;
    bool fastest;
    mlpc_model_options model; /* for the search and the certificate; by default the fit's */
    bool no_drafts;
    size_t draft_documents; /* the fewest that must have written an n-gram */
    size_t memory;          /* 0 for what is available */
    size_t threads;         /* 0 for all */
    const char *output;
    mlpc_rerun rerun;
} mlpc_pack_options;

#define MLPC_DEFAULT_KL 0.01
/* Where the default KL cannot be measured. */
#define MLPC_FALLBACK_TAU 0.001

#define MLPC_PACK_DEFAULTS                                                                         \
    {                                                                                              \
        .tau = NAN, .max_kl = NAN, .max_foreign_kl = NAN, .violation_target = 0.05, .alpha = NAN,  \
        .delta = 0.05, .draft_documents = MLPC_DRAFT_DOCUMENTS                                     \
    }

/* Refuses flags that contradict each other, and fills in the quality and the budget. The functions
 * below take options that have been through it. */
mlpc_status mlpc_pack_settle(mlpc_pack_options *options, mlpc_error *error);

/* If so, the layers cannot be packed one by one as they are fitted. */
static inline bool mlpc_pack_needs_all_layers(const mlpc_pack_options *options) {
    return !isnan(options->max_kl) || options->total_budget > 0 ||
           options->partial == MLPC_PARTIAL_ON;
}

/* A table set as its config and manifests describe it. */
typedef struct mlpc_pack_result {
    mlpc_path table;
    mlpc_table_config config; /* of its strings, only the certificate's still stands */
    mlpc_layers layers;       /* those to report */
    mlpc_manifest manifests[MLPC_MAX_LAYERS];
    mlpc_drafts_manifest drafts; /* with no entries if there are none */
    mlpc_plan_summary plan;      /* if the config has one */
    mlpc_path shortfall;         /* a target that was not met, and what would help; or empty */
    mlpc_path lack;              /* holds the certificate's, unless that is a constant */
} mlpc_pack_result;

/* Reads a stored table set's description, in `pool`. */
mlpc_status mlpc_pack_result_read(mlpc_pool *pool, const char *cache, const char *table,
                                  mlpc_pack_result *result, mlpc_error *error);

/* The name that the table set gets. */
mlpc_path mlpc_pack_table_name(const mlpc_pack_options *options);

#endif
