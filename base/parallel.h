/* Independent jobs on the thread pool, with errors. */
#ifndef MLPC_BASE_PARALLEL_H
#define MLPC_BASE_PARALLEL_H

#include "base/pool.h"
#include "base/threads.h"

/* `requested`, or for 0 the processors that this process may use. */
int mlpc_thread_count(size_t requested);

/* `scratch` is empty at the start of each job and cleared after it. */
typedef mlpc_status (*mlpc_job)(void *context, size_t index, mlpc_pool *scratch, mlpc_error *error);

/* Runs jobs 0 to count - 1 in any order. If some fail, the lowest one's failure is returned, so the
 * message does not depend on the threads. */
mlpc_status mlpc_parallel(int threads, size_t count, mlpc_job job, void *context,
                          mlpc_error *error);

#endif
