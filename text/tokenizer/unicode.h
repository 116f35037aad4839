/* The Unicode that tokenizers and chat templates need, on utf8proc. */
#ifndef MLPC_TEXT_TOKENIZER_UNICODE_H
#define MLPC_TEXT_TOKENIZER_UNICODE_H

#include <stdint.h>

#include "base/buffer.h"
#include "base/unicode.h"

/* The bytes from `begin` up to `end`. */
typedef struct mlpc_span {
    const char *begin;
    const char *end;
} mlpc_span;

static inline size_t mlpc_span_size(mlpc_span span) {
    return (size_t)(span.end - span.begin);
}

mlpc_span mlpc_span_of_string(const char *string);
mlpc_span mlpc_span_of_buffer(const mlpc_buffer *buffer);

/* The code points that match at one end of a span. An invalid byte reads as U+FFFD. */
typedef bool (*mlpc_character_class)(int32_t code_point);
bool mlpc_span_starts_with(mlpc_span span, mlpc_character_class belongs);
bool mlpc_span_ends_with(mlpc_span span, mlpc_character_class belongs);
mlpc_span mlpc_span_trim_start(mlpc_span span, mlpc_character_class belongs);
mlpc_span mlpc_span_trim_end(mlpc_span span, mlpc_character_class belongs);

bool mlpc_is_python_space(int32_t code_point);   /* what Python's str.strip removes */
bool mlpc_is_word_character(int32_t code_point); /* \w, as Unicode defines it */

/* The number of bytes before the first that is not part of valid UTF-8. */
size_t mlpc_span_valid_size(mlpc_span span);

/* Appends the NFC form of valid `text`. */
void mlpc_append_nfc(mlpc_buffer *output, mlpc_span text);

#endif
