/* How long collecting will take, from a second or so of the same work on this machine. */
#ifndef MLPC_COLLECT_ROW_TIMES_H
#define MLPC_COLLECT_ROW_TIMES_H

#include "collect/collector.h"

/* Seconds for each row. */
typedef struct mlpc_row_times {
    double read;  /* through one layer, among a prompt's */
    double write; /* through one layer, among a batch's answers */
    double head;
    double see; /* through the vision tower, for each of an image's tokens */
} mlpc_row_times;

mlpc_status mlpc_row_times_measure(const mlpc_collector *collector, mlpc_row_times *times,
                                   mlpc_error *error);
/* The same for any documents. It uses up the generation's session. */
mlpc_status mlpc_row_times_of(mlpc_pool *pool, mlpc_generation generation,
                              const mlpc_prompts *documents, mlpc_row_times *times,
                              mlpc_error *error);

/* The rows that go through the model if every answer is as long as it may be. */
typedef struct mlpc_fed_rows {
    size_t documents;
    size_t read;
    size_t written;
    size_t seen;   /* image tokens, which are among those read */
    size_t logged; /* answers' tokens, likewise */
} mlpc_fed_rows;

mlpc_fed_rows mlpc_count_fed_rows(const mlpc_collector *collector, mlpc_splits splits);

/* Of the pass that writes all the answers. */
double mlpc_row_times_seconds(const mlpc_collector *collector, const mlpc_row_times *times);

#endif
