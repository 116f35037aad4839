/* What parsing and rendering share: an arena, limits, and a way out.
 *
 * Nearly any operation can fail, and all that they allocate is in the arena. So a fault is a long
 * jump to the entry point, and no function here returns a status. */
#ifndef MLPC_TEXT_JINJA_RUN_H
#define MLPC_TEXT_JINJA_RUN_H

#include <setjmp.h>

#include "text/jinja/jinja.h"

struct jinja_run {
    mlpc_pool *pool;
    char *spare; /* the rest of the arena's latest block */
    size_t spare_size;
    mlpc_jinja_limits limits;
    size_t steps;
    size_t memory;
    size_t depth;
    size_t line; /* of the template */
    time_t now;
    mlpc_jinja_output *output; /* for a fault */
    jmp_buf exit;
};

/* Calls `work`. Afterwards the output has any fault, and the pool any lack of memory. */
void mlpc_jinja_protect(jinja_run *run, void (*work)(jinja_run *run, void *context), void *context);

_Noreturn void mlpc_jinja_fail(jinja_run *run, mlpc_jinja_fault fault, const char *format, ...)
    MLPC_PRINTF(3);
#define JINJA_MISTAKE(run, ...) mlpc_jinja_fail(run, MLPC_JINJA_MISTAKE, __VA_ARGS__)
#define JINJA_UNSUPPORTED(run, ...) mlpc_jinja_fail(run, MLPC_JINJA_UNSUPPORTED, __VA_ARGS__)

/* Zeroed, and never NULL. */
void *mlpc_jinja_allocate(jinja_run *run, size_t count, size_t size)
    __attribute__((returns_nonnull));
#define JINJA_NEW(run, type, count) ((type *)mlpc_jinja_allocate(run, count, sizeof(type)))

void mlpc_jinja_spend(jinja_run *run, size_t steps);

/* For going through that many bytes of text. */
static inline void mlpc_jinja_spend_on_bytes(jinja_run *run, size_t size) {
    mlpc_jinja_spend(run, 1 + size / 8);
}

/* Around whatever recurses. */
void mlpc_jinja_enter(jinja_run *run);
static inline void mlpc_jinja_leave(jinja_run *run) {
    run->depth--;
}

#endif
