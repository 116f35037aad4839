/* How long work tells its caller where it stands, since libraries never print. Wherever an
 * mlpc_progress is taken, NULL means silence. Call it from one thread at a time. */
#ifndef MLPC_BASE_PROGRESS_H
#define MLPC_BASE_PROGRESS_H

#include <stddef.h>

#include "base/error.h"

typedef struct mlpc_progress {
    void (*update)(void *context, const char *task, const char *unit, size_t done, size_t total);
    void (*note)(void *context, const char *message);
    void *context;
} mlpc_progress;

/* A task begins with its first update and ends when done equals total. The unit is a plural noun;
 * "bytes" is shown as a size. */
void mlpc_progress_update(const mlpc_progress *progress, const char *task, const char *unit,
                          size_t done, size_t total);

/* One line that the user should see: a warning, or a choice made for them. */
void mlpc_progress_note(const mlpc_progress *progress, const char *format, ...) MLPC_PRINTF(2);

/* A steady clock. */
double mlpc_seconds(void);

#endif
