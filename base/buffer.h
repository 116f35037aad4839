/* A growing run of bytes, for text or for an array of unknown length. Start with `{0}`. */
#ifndef MLPC_BASE_BUFFER_H
#define MLPC_BASE_BUFFER_H

#include "base/pool.h"

typedef struct mlpc_buffer {
    char *data; /* NULL until the first append; then followed by a NUL that `size` leaves out */
    size_t size;
    size_t capacity;
    bool failed; /* an append has failed, and later ones do nothing: check once, at the end */
} mlpc_buffer;

/* Adds `size` bytes, not initialised, and returns them, or NULL. Earlier bytes may move. */
void *mlpc_buffer_extend(mlpc_buffer *buffer, size_t size);
void mlpc_buffer_append(mlpc_buffer *buffer, const void *bytes, size_t size);
/* A NULL buffer takes nothing. */
void mlpc_buffer_format(mlpc_buffer *buffer, const char *format, ...) MLPC_PRINTF(2);

/* Keeps the first `size` bytes and the memory. */
void mlpc_buffer_truncate(mlpc_buffer *buffer, size_t size);

/* Hands the bytes to `pool` and empties the buffer. If an append had failed, the result is NULL
 * and the pool is marked failed. */
void *mlpc_buffer_finish(mlpc_buffer *buffer, mlpc_pool *pool);

void mlpc_buffer_free(mlpc_buffer *buffer);

/* The type of a local buffer that is freed when its block is left, though not by longjmp. */
#define MLPC_SCOPED_BUFFER __attribute__((cleanup(mlpc_buffer_free))) mlpc_buffer

static inline mlpc_status mlpc_buffer_check(const mlpc_buffer *buffer, mlpc_error *error) {
    return buffer->failed ? mlpc_out_of_memory(error) : MLPC_OK;
}

#endif
