/* A pool owns memory and other resources that end together, so that a function may return at any
 * point and one mlpc_pool_clear releases all that it took. Start with `mlpc_pool pool = {0}`.
 * A pool belongs to one thread at a time. */
#ifndef MLPC_BASE_POOL_H
#define MLPC_BASE_POOL_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

typedef struct mlpc_pool {
    struct mlpc_pool_entry *newest;
    bool failed; /* an allocation has failed: take several, then call mlpc_pool_check once */
    bool failed_on_device; /* and one that did was of a GPU's memory */
} mlpc_pool;

/* Zeroed and aligned to 64 bytes. NULL if memory is short or count × size overflows. */
void *mlpc_pool_alloc(mlpc_pool *pool, size_t count, size_t size);
#define MLPC_NEW(pool, type, count) ((type *)mlpc_pool_alloc(pool, count, sizeof(type)))

/* A string in the pool, or NULL. */
char *mlpc_pool_format(mlpc_pool *pool, const char *format, ...) MLPC_PRINTF(2);

/* Has the pool call release(resource) when it is cleared, and returns `resource`. If `resource` is
 * NULL or cannot be recorded, it is released at once, the pool is marked failed and NULL returned.
 */
void *mlpc_pool_adopt(mlpc_pool *pool, void *resource, void (*release)(void *));

/* A pool that may be cleared early, and is cleared with `parent` at the latest. NULL as above. */
mlpc_pool *mlpc_pool_child(mlpc_pool *parent);

/* Releases everything, newest first. The pool may be used again, and may itself lie in memory
 * that it owns. */
void mlpc_pool_clear(mlpc_pool *pool);

/* The type of a local pool that is cleared when its block is left, though not by longjmp. */
#define MLPC_SCOPED_POOL __attribute__((cleanup(mlpc_pool_clear))) mlpc_pool

static inline mlpc_status mlpc_out_of_memory(mlpc_error *error) {
    return mlpc_fail(error, MLPC_ERROR_MEMORY, "out of memory; free some, or give a smaller job");
}

#define MLPC_DEVICE_MEMORY_MESSAGE                                                                 \
    "out of GPU memory; free some, or give a smaller job or --device cpu"

static inline mlpc_status mlpc_pool_check(const mlpc_pool *pool, mlpc_error *error) {
    MLPC_FAIL_IF(pool->failed_on_device, error, MLPC_ERROR_MEMORY, MLPC_DEVICE_MEMORY_MESSAGE);
    return pool->failed ? mlpc_out_of_memory(error) : MLPC_OK;
}

#endif
