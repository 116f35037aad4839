/* concurrent_lookups CACHE LAYER < ROWS, for ThreadSanitizer.
 * Threads look up the same F32 rows in one table, so that they meet each predictor's first use
 * together, and in tables of their own. Prints the hits if all agree. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/mlp_cache.h"

enum { THREADS = 4, MOST_FLOATS = 1 << 16 };

typedef struct caller {
    const char *cache;
    const mlpc_table *shared; /* NULL to open its own */
    int layer;
    mlpc_status status;
    float outputs[MOST_FLOATS];
    bool hit[MOST_FLOATS];
} caller;

static float inputs[MOST_FLOATS];
static size_t row_count;
static pthread_barrier_t start;

static void *call(void *context) {
    caller *self = context;
    mlpc_table *own = NULL;
    mlpc_workspace *workspace = NULL;
    pthread_barrier_wait(&start);
    if (self->shared == NULL) {
        self->status = mlpc_table_open(self->cache, NULL, NULL, &own, NULL);
    }
    const mlpc_table *table = own != NULL ? own : self->shared;
    if (self->status == MLPC_OK) {
        self->status = mlpc_workspace_create(table, &workspace, NULL);
    }
    if (self->status == MLPC_OK) {
        self->status = mlpc_lookup(table, workspace, self->layer, inputs, NULL, row_count,
                                   self->outputs, self->hit, NULL);
    }
    mlpc_workspace_free(workspace);
    mlpc_table_close(own);
    return NULL;
}

int main(int count, char **arguments) {
    static caller callers[2 * THREADS];
    pthread_t threads[2 * THREADS];
    mlpc_table *table;
    if (count != 3 || mlpc_table_open(arguments[1], NULL, NULL, &table, NULL) != MLPC_OK) {
        return 2;
    }
    const size_t width = mlpc_table_width(table);
    row_count = fread(inputs, width * sizeof(float), MOST_FLOATS / width, stdin);
    pthread_barrier_init(&start, NULL, 2 * THREADS);
    for (int index = 0; index < 2 * THREADS; index++) {
        callers[index].cache = arguments[1];
        callers[index].shared = index < THREADS ? table : NULL;
        callers[index].layer = (int)strtol(arguments[2], NULL, 10);
        if (pthread_create(&threads[index], NULL, call, &callers[index]) != 0) {
            return 3;
        }
    }
    bool agree = true;
    for (int index = 0; index < 2 * THREADS; index++) {
        pthread_join(threads[index], NULL);
        agree &= callers[index].status == MLPC_OK &&
                 memcmp(callers[index].hit, callers->hit, row_count) == 0 &&
                 memcmp(callers[index].outputs, callers->outputs,
                        row_count * width * sizeof(float)) == 0;
    }
    size_t hits = 0;
    for (size_t row = 0; row < row_count; row++) {
        hits += callers->hit[row];
    }
    mlpc_table_close(table);
    printf("%zu\n", hits);
    return agree ? 0 : 1;
}
