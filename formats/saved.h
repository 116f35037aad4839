/* State that a process saves for a later one of the same release: its own bytes, in a buffer. */
#ifndef MLPC_FORMATS_SAVED_H
#define MLPC_FORMATS_SAVED_H

#include "base/buffer.h"

/* Saved bytes, read from the front. */
typedef struct mlpc_saved {
    const char *bytes; /* NULL if there are none, or more were asked for than there were */
    size_t size;
} mlpc_saved;

mlpc_saved mlpc_saved_cut(mlpc_saved *saved, size_t size);
/* Leaves `to` as it is if they are too few. */
bool mlpc_saved_take(mlpc_saved *saved, void *to, size_t size);

/* A run of bytes with its length before it. */
void mlpc_saved_put_run(mlpc_buffer *state, const void *bytes, size_t size);
/* The same, for all that is appended between the two calls. */
size_t mlpc_saved_begin_run(mlpc_buffer *state);
void mlpc_saved_end_run(mlpc_buffer *state, size_t start);
mlpc_saved mlpc_saved_cut_run(mlpc_saved *saved);

#endif
