/* fit: turns captures into routers and top-rank predictors. It needs no model. */
#ifndef MLPC_FIT_FIT_H
#define MLPC_FIT_FIT_H

#include "fit/options.h"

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
bool mlpc_fit_restore_layer(const mlpc_journal *journal, size_t layer, mlpc_fit_outline *outline);

/* The flags that `build` also has. */
void mlpc_fit_add_flags(mlpc_command *command, mlpc_fit_options *options);
void mlpc_fit_report(const mlpc_fit_outline *result, mlpc_report report);

#endif
