/* What /metrics shows. Any thread may call these. */
#ifndef MLPC_SERVER_METRICS_H
#define MLPC_SERVER_METRICS_H

#include "server/instance.h"
#include "server/queue.h"

typedef enum mlpc_result {
    MLPC_RESULT_ANSWERED,
    MLPC_RESULT_ABANDONED,
    MLPC_RESULT_REFUSED,
    MLPC_RESULT_BUSY,
    MLPC_RESULT_FAILED,
    MLPC_RESULT_COUNT
} mlpc_result;

/* What the tables and the drafts have done. */
typedef struct mlpc_cache_work {
    mlpc_counts kinds[MLPC_KIND_COUNT];
    size_t drafted[MLPC_DRAFTERS];
    size_t accepted[MLPC_DRAFTERS];
} mlpc_cache_work;

typedef struct mlpc_metrics {
    pthread_mutex_t lock;
    size_t requests[MLPC_RESULT_COUNT];
    size_t prompt_tokens;
    size_t reused_tokens;
    size_t answer_tokens;
    double seconds;
    size_t reloads;
    mlpc_cache_work work;
    mlpc_cache_work retired; /* of the instances that are closed */
    bool has_drifted;
    atomic_bool has_damage; /* a file that was still to be read has changed; /health shows it */
} mlpc_metrics;

#define MLPC_METRICS_INITIALIZER                                                                   \
    { .lock = PTHREAD_MUTEX_INITIALIZER }

void mlpc_metrics_count_request(mlpc_metrics *metrics, mlpc_result result);
void mlpc_metrics_count_time(mlpc_metrics *metrics, double seconds);
/* Adds one job's work, and takes over the totals of an instance and of the older ones. */
void mlpc_metrics_count_work(mlpc_metrics *metrics, const mlpc_outcome *outcome,
                             const mlpc_instance *newest);
/* For the model's thread, as it closes an instance. */
void mlpc_metrics_retire(mlpc_metrics *metrics, const mlpc_cache_setup *setup);

/* In Prometheus's text format. */
void mlpc_metrics_write(mlpc_metrics *metrics, size_t queue_length, mlpc_buffer *out);

#endif
