/* fit: turns captures into routers and top-rank predictors. It needs no model. */
#ifndef MLPC_FIT_FIT_H
#define MLPC_FIT_FIT_H

#include "base/output.h"
#include "formats/command.h"
#include "formats/fit.h"

typedef struct mlpc_fit_options {
    mlpc_names captures;
    const char *layers; /* NULL for all that every capture has */
    size_t regions;     /* these four are as in mlpc_fitter */
    size_t rank;
    size_t budget;
    size_t near_regions[MLPC_PART_COUNT];
    size_t max_rows; /* fit and tune rows together; 0 for all */
    uint64_t seed;
    mlpc_limits limits;
    size_t threads;       /* 0 for all */
    int device;           /* an mlpc_device_choice */
    size_t device_memory; /* 0 for what is free */
    const char *output;
    mlpc_rerun rerun;
} mlpc_fit_options;

#define MLPC_FIT_DEFAULTS                                                                          \
    { 0 }

mlpc_status mlpc_fit_capture(const mlpc_fit_options *options, const mlpc_progress *progress,
                             mlpc_fit_outline *result, mlpc_error *error);

/* Refuses what mlpc_fit_capture would for its input and its size. */
mlpc_status mlpc_fit_forecast(const mlpc_fit_options *options, mlpc_forecast *forecast,
                              mlpc_error *error);

/* Claims the fit that the options name, until `pool` is cleared. */
mlpc_status mlpc_fit_claim(mlpc_pool *pool, const mlpc_fit_options *options, mlpc_output **output,
                           mlpc_error *error);

/* Turns a capture's job into that of its fit. The budget and the layers are left out, since equal
 * fits come from different ones. */
mlpc_status mlpc_fit_job(const mlpc_fit_options *options, mlpc_digest *job, mlpc_error *error);

/* For a `fit` that has its job and its layers. */
mlpc_status mlpc_fit_open_journal(mlpc_pool *pool, const mlpc_fit_options *options,
                                  const mlpc_fit *fit, mlpc_output *output, mlpc_standing standing,
                                  const mlpc_progress *progress, mlpc_journal **journal,
                                  mlpc_error *error);
mlpc_status mlpc_fit_record_layer(mlpc_journal *journal, const mlpc_fit_outline *outline,
                                  size_t layer, mlpc_error *error);
/* Adds it to the outline, if an earlier run has finished it. */
bool mlpc_fit_recall_layer(const mlpc_journal *journal, size_t layer, mlpc_fit_outline *outline);

/* The flags that `build` also has. */
void mlpc_fit_add_flags(mlpc_command *command, mlpc_fit_options *options);
void mlpc_fit_report(const mlpc_fit_outline *result, mlpc_report report);

#endif
