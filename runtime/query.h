/* The steps of mlpc_lookup, for a caller that shares them among threads. Nothing here allocates. */
#ifndef MLPC_RUNTIME_QUERY_H
#define MLPC_RUNTIME_QUERY_H

#include "runtime/table.h"

/* One row's lookup in one part. */
typedef struct mlpc_query {
    size_t row;
    mlpc_route route;
    bool is_candidate; /* it has passed the screen, so that V is read */
    bool hit;
} mlpc_query;

/* Fills in the queries, which have only their rows of `inputs`. */
void mlpc_queries_route(const mlpc_open_part *part, mlpc_workspace *workspace, const float *inputs,
                        mlpc_query *queries, size_t count);

/* Puts the candidates first, by region, and returns how many they are. */
size_t mlpc_queries_sort(mlpc_query *queries, size_t count);

/* For candidates. It sets `hit`, and writes those rows of `outputs`. Neighbours in one region read
 * its predictor from memory once. */
mlpc_status mlpc_queries_answer(const mlpc_open_part *part, mlpc_workspace *workspace,
                                const float *inputs, float *outputs, mlpc_query *queries,
                                size_t count, mlpc_error *error);

/* How many of its predictor's two matrices the query has read. */
static inline size_t mlpc_query_halves(const mlpc_query *query) {
    return (size_t)query->is_candidate + query->hit;
}

static inline size_t mlpc_query_multiply_adds(const mlpc_open_part *part, const mlpc_query *query) {
    const mlpc_table_part *content = &part->content;
    const size_t rank = query->is_candidate ? content->predictors[query->route.region].rank : 0;
    return mlpc_router_bytes(&content->router) +
           mlpc_query_halves(query) * rank * content->router.width;
}

#endif
