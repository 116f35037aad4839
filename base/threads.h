/* The process's thread pool. A loop never waits for a thread that has not begun: the others take
 * over its indices. */
#ifndef MLPC_BASE_THREADS_H
#define MLPC_BASE_THREADS_H

#include <stdbool.h>
#include <stddef.h>

/* Consecutive indices of a loop. */
typedef struct mlpc_indices {
    size_t first;
    size_t end;
    size_t thread; /* below the loop's `threads`; no two ranges with one number run at once */
    bool is_first; /* of this thread's in the loop */
} mlpc_indices;

typedef void (*mlpc_loop_body)(void *context, mlpc_indices range);

typedef struct mlpc_loop {
    int threads;  /* at most these many, the caller among them */
    size_t count; /* below 2^32 */
    size_t grain; /* ranges are multiples of this where they can be; 0 means 1 */
    bool is_long; /* so long that even a thread which shares its processor is of use */
} mlpc_loop;

/* Calls `body` on ranges that cover 0 to count - 1 once. Each thread begins with an even share, in
 * rising order. A loop within another, or beside one, runs on its caller alone. */
void mlpc_parallel_loop(mlpc_loop loop, mlpc_loop_body body, void *context);

static inline void mlpc_parallel_for(int threads, size_t count, mlpc_loop_body body,
                                     void *context) {
    mlpc_parallel_loop((mlpc_loop){.threads = threads, .count = count}, body, context);
}

#endif
