#include "base/pool.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

enum { ALIGNMENT = 64 };

struct mlpc_pool_entry {
    struct mlpc_pool_entry *older;
    void *resource;
    void (*release)(void *);
};

void *mlpc_pool_adopt(mlpc_pool *pool, void *resource, void (*release)(void *)) {
    struct mlpc_pool_entry *entry = resource == NULL ? NULL : malloc(sizeof *entry);
    if (entry == NULL) {
        if (resource != NULL) {
            release(resource);
        }
        pool->failed = true;
        return NULL;
    }
    *entry = (struct mlpc_pool_entry){pool->newest, resource, release};
    pool->newest = entry;
    return resource;
}

void *mlpc_pool_alloc(mlpc_pool *pool, size_t count, size_t size) {
    const size_t bytes = mlpc_size_multiply(count, size);
    void *memory = NULL;
    if (bytes > PTRDIFF_MAX || posix_memalign(&memory, ALIGNMENT, mlpc_max(bytes, 1)) != 0) {
        errno = ENOMEM;
        pool->failed = true;
        return NULL;
    }
    memset(memory, 0, bytes);
    return mlpc_pool_adopt(pool, memory, free);
}

char *mlpc_pool_format(mlpc_pool *pool, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return mlpc_pool_adopt(pool, length < 0 ? NULL : text, free);
}

void mlpc_pool_clear(mlpc_pool *pool) {
    struct mlpc_pool_entry *entry = pool->newest;
    *pool = (mlpc_pool){0};
    while (entry != NULL) {
        struct mlpc_pool_entry *older = entry->older;
        entry->release(entry->resource);
        free(entry);
        entry = older;
    }
}

static void clear_child(void *pool) {
    mlpc_pool_clear(pool);
}

mlpc_pool *mlpc_pool_child(mlpc_pool *parent) {
    return mlpc_pool_adopt(parent, MLPC_NEW(parent, mlpc_pool, 1), clear_child);
}
