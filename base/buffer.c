#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

void *mlpc_buffer_extend(mlpc_buffer *buffer, size_t size) {
    const size_t needed = mlpc_size_add(mlpc_size_add(buffer->size, size), 1);
    if (buffer->failed || needed > PTRDIFF_MAX / 2) {
        buffer->failed = true;
        return NULL;
    }
    if (needed > buffer->capacity) {
        const size_t capacity = mlpc_max(needed, buffer->capacity * 2);
        char *data = realloc(buffer->data, capacity);
        if (data == NULL) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size - size;
}

void mlpc_buffer_append(mlpc_buffer *buffer, const void *bytes, size_t size) {
    void *end = mlpc_buffer_extend(buffer, size);
    if (end != NULL && size > 0) {
        memcpy(end, bytes, size);
    }
}

void mlpc_buffer_format(mlpc_buffer *buffer, const char *format, ...) {
    if (buffer == NULL) {
        return;
    }
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        buffer->failed = true;
        return;
    }
    mlpc_buffer_append(buffer, text, (size_t)length);
    free(text);
}

void mlpc_buffer_truncate(mlpc_buffer *buffer, size_t size) {
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
}

void *mlpc_buffer_finish(mlpc_buffer *buffer, mlpc_pool *pool) {
    if (mlpc_buffer_extend(buffer, 0) == NULL) {
        mlpc_buffer_free(buffer);
    }
    void *bytes = mlpc_pool_adopt(pool, buffer->data, free);
    *buffer = (mlpc_buffer){0};
    return bytes;
}

void mlpc_buffer_free(mlpc_buffer *buffer) {
    free(buffer->data);
    *buffer = (mlpc_buffer){0};
}
