/* How failures travel: a status is returned, and the caller's mlpc_error holds one line that names
 * the file, the cause and the remedy. */
#ifndef MLPC_BASE_ERROR_H
#define MLPC_BASE_ERROR_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

#define MLPC_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define MLPC_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Names come from strangers' files, and a terminal obeys control characters. This takes the first
 * character of a text that is not empty, and gives it in a form that is safe there and within a
 * JSON string: a control as \u001b, and a byte that is not UTF-8 as U+FFFD. */
typedef struct mlpc_escape {
    size_t taken;
    char text[sizeof "\\u001b"];
} mlpc_escape;
mlpc_escape mlpc_escape_first(const char *text, size_t size);

/* As vsnprintf, with every character in that form. */
void mlpc_format_escaped(char *line, size_t capacity, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

void mlpc_error_set(mlpc_error *error, mlpc_status status, const char *format, ...) MLPC_PRINTF(3);

/* Records "PATH: cannot ACTION: REASON" from errno. A path that is absent or forbidden is the
 * user's input; anything else is the system's failure. Never returns MLPC_OK. */
mlpc_status mlpc_fail_errno(mlpc_error *error, const char *path, const char *action);

/* As against the input's: trying again may succeed. */
static inline bool mlpc_is_system_failure(mlpc_status status) {
    return status == MLPC_ERROR_IO || status == MLPC_ERROR_MEMORY || status == MLPC_ERROR_NETWORK ||
           status == MLPC_ERROR_DEVICE;
}

/* Put text before or after the message that a failed callee left. */
void mlpc_error_prepend(mlpc_error *error, const char *format, ...) MLPC_PRINTF(2);
void mlpc_error_append(mlpc_error *error, const char *format, ...) MLPC_PRINTF(2);

/* Fills `error` and yields `status`. A macro, so that static analysis sees the value. */
#define mlpc_fail(error, status, ...) (mlpc_error_set(error, status, __VA_ARGS__), (status))

#define MLPC_FAIL_IF(condition, error, status, ...)                                                \
    do {                                                                                           \
        if (condition) {                                                                           \
            return mlpc_fail(error, status, __VA_ARGS__);                                          \
        }                                                                                          \
    } while (0)

#define MLPC_TRY(call)                                                                             \
    do {                                                                                           \
        const mlpc_status tried_status = (call);                                                   \
        if (tried_status != MLPC_OK) {                                                             \
            return tried_status;                                                                   \
        }                                                                                          \
    } while (0)

#endif
