#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { LINE_BYTES = 2048 };

mlpc_escape mlpc_escape_first(const char *text, size_t size) {
    const unsigned char *bytes = (const unsigned char *)text;
    const size_t length = bytes[0] < 0x80 ? 1 : bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    bool is_whole = length <= size && (bytes[0] < 0x80 || (bytes[0] >= 0xC2 && bytes[0] <= 0xF4));
    for (size_t index = 1; is_whole && index < length; index++) {
        is_whole = (bytes[index] & 0xC0) == 0x80;
    }
    if (!is_whole) {
        return (mlpc_escape){1, "\xEF\xBF\xBD"};
    }
    mlpc_escape escape = {length, ""};
    const unsigned char last = bytes[length - 1];
    if (last < ' ' || last == 0x7F || (bytes[0] == 0xC2 && last < 0xA0)) {
        snprintf(escape.text, sizeof escape.text, "\\u%04x", last);
    } else {
        memcpy(escape.text, text, length);
    }
    return escape;
}

void mlpc_format_escaped(char *line, size_t capacity, const char *format, va_list arguments) {
    char plain[LINE_BYTES];
    vsnprintf(plain, sizeof plain, format, arguments);
    const size_t size = strlen(plain);
    size_t used = 0;
    for (size_t done = 0; done < size;) {
        const mlpc_escape escape = mlpc_escape_first(plain + done, size - done);
        const size_t length = strlen(escape.text);
        if (used + length >= capacity) {
            break;
        }
        memcpy(line + used, escape.text, length);
        used += length;
        done += escape.taken;
    }
    line[used] = '\0';
}

void mlpc_error_set(mlpc_error *error, mlpc_status status, const char *format, ...) {
    if (error == NULL) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    mlpc_format_escaped(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
}

mlpc_status mlpc_fail_errno(mlpc_error *error, const char *path, const char *action) {
    const int code = errno;
    mlpc_status status = MLPC_ERROR_IO;
    const char *remedy = "";
    if (code == ENOENT || code == ENOTDIR || code == EISDIR || code == ELOOP ||
        code == ENAMETOOLONG) {
        status = MLPC_ERROR_INPUT;
        remedy = "; check the path";
    } else if (code == EACCES || code == EPERM || code == EROFS) {
        status = MLPC_ERROR_INPUT;
        remedy = "; check its permissions";
    } else if (code == ENOSPC || code == EDQUOT || code == EFBIG) {
        remedy = "; free some space or write to another disk";
    } else if (code == ENOMEM) {
        status = MLPC_ERROR_MEMORY;
        remedy = "; free some memory";
    }
    return mlpc_fail(error, status, "%s: cannot %s: %s%s", path, action, strerror(code), remedy);
}

void mlpc_error_prepend(mlpc_error *error, const char *format, ...) {
    if (error == NULL) {
        return;
    }
    const mlpc_error inner = *error;
    va_list arguments;
    va_start(arguments, format);
    mlpc_format_escaped(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    mlpc_error_append(error, "%s", inner.message);
}

void mlpc_error_append(mlpc_error *error, const char *format, ...) {
    if (error == NULL) {
        return;
    }
    const size_t used = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    mlpc_format_escaped(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
}
