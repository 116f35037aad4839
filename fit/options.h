/* fit's options. */
#ifndef MLPC_FIT_OPTIONS_H
#define MLPC_FIT_OPTIONS_H

#include "base/output.h"
#include "command/command.h"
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

#endif
