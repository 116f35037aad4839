/* How long collecting will take, from a second or so of the same work on this machine. */
#ifndef MLPC_COLLECT_PACE_H
#define MLPC_COLLECT_PACE_H

#include "collect/collector.h"

/* Seconds for each row. */
typedef struct mlpc_pace {
    double read;  /* through one layer, among a prompt's */
    double write; /* through one layer, among a batch's answers */
    double head;
    double see; /* through the vision tower, for each of an image's tokens */
} mlpc_pace;

mlpc_status mlpc_pace_measure(const mlpc_collector *collector, mlpc_pace *pace, mlpc_error *error);

/* The rows that go through the model if every answer is as long as it may be. */
typedef struct mlpc_fed_rows {
    size_t read;
    size_t written;
    size_t seen; /* image tokens, which are among those read */
} mlpc_fed_rows;

mlpc_fed_rows mlpc_count_fed_rows(const mlpc_collector *collector, mlpc_splits splits);

/* Of the pass that writes all the answers. */
double mlpc_pace_seconds(const mlpc_collector *collector, const mlpc_pace *pace);

#endif
