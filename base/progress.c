#include "base/progress.h"

#include <stdarg.h>
#include <time.h>

void mlpc_progress_update(const mlpc_progress *progress, const char *task, const char *unit,
                          size_t done, size_t total) {
    if (progress != NULL && progress->update != NULL) {
        progress->update(progress->context, task, unit, done, total);
    }
}

void mlpc_progress_note(const mlpc_progress *progress, const char *format, ...) {
    if (progress == NULL || progress->note == NULL) {
        return;
    }
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    mlpc_format_escaped(message, sizeof message, format, arguments);
    va_end(arguments);
    progress->note(progress->context, message);
}

double mlpc_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
