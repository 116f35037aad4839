#include "formats/saved.h"

#include <string.h>

mlpc_saved mlpc_saved_cut(mlpc_saved *saved, size_t size) {
    if (saved->bytes == NULL || size > saved->size) {
        return *saved = (mlpc_saved){0};
    }
    const mlpc_saved front = {saved->bytes, size};
    *saved = (mlpc_saved){saved->bytes + size, saved->size - size};
    return front;
}

bool mlpc_saved_take(mlpc_saved *saved, void *to, size_t size) {
    const mlpc_saved front = mlpc_saved_cut(saved, size);
    if (front.bytes != NULL) {
        memcpy(to, front.bytes, size);
    }
    return front.bytes != NULL;
}

void mlpc_saved_put_run(mlpc_buffer *state, const void *bytes, size_t size) {
    mlpc_buffer_append(state, &size, sizeof size);
    mlpc_buffer_append(state, bytes, size);
}

size_t mlpc_saved_begin_run(mlpc_buffer *state) {
    mlpc_saved_put_run(state, NULL, 0);
    return state->size;
}

void mlpc_saved_end_run(mlpc_buffer *state, size_t start) {
    const size_t size = state->size - start;
    if (!state->failed) {
        memcpy(state->data + start - sizeof size, &size, sizeof size);
    }
}

mlpc_saved mlpc_saved_cut_run(mlpc_saved *saved) {
    size_t size = 0;
    mlpc_saved_take(saved, &size, sizeof size);
    return mlpc_saved_cut(saved, size);
}
