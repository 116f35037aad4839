/* What documents, flags, requests and tokenizers agree on about text. */
#ifndef MLPC_BASE_UNICODE_H
#define MLPC_BASE_UNICODE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool mlpc_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* How many of the first bytes are UTF-8. */
size_t mlpc_utf8_size(const char *bytes, size_t size);

/* Unicode's White_Space property. */
bool mlpc_is_white_space(int32_t code_point);

#endif
