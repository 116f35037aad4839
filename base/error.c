#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void mlpc_error_set(mlpc_error *error, mlpc_status status, const char *format, ...) {
    if (error == NULL) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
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
    vsnprintf(error->message, sizeof error->message, format, arguments);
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
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
}
