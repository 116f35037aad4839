#include "text/jinja/run.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "base/unicode.h"

enum { BLOCK_BYTES = 32 << 10, MAX_DEPTH = 500 };

void mlpc_jinja_protect(jinja_run *run, void (*work)(jinja_run *run, void *context),
                        void *context) {
    if (setjmp(run->exit) == 0) {
        work(run, context);
    }
}

void mlpc_jinja_fail(jinja_run *run, mlpc_jinja_fault fault, const char *format, ...) {
    mlpc_jinja_output *output = run->output;
    va_list arguments;
    va_start(arguments, format);
    const int size = vsnprintf(output->cause, sizeof output->cause, format, arguments);
    va_end(arguments);
    output->cause[mlpc_utf8_size(output->cause, mlpc_min((size_t)size, sizeof output->cause - 1))] =
        '\0';
    if (fault == MLPC_JINJA_UNSUPPORTED) {
        const size_t used = strlen(output->cause);
        snprintf(output->cause + used, sizeof output->cause - used, " is not supported");
    }
    output->fault = fault;
    output->line = run->line;
    longjmp(run->exit, 1);
}

static char *take_block(jinja_run *run, size_t size) {
    run->memory = mlpc_size_add(run->memory, size);
    if (run->memory > run->limits.memory) {
        mlpc_jinja_fail(run, MLPC_JINJA_LIMIT, "it needs more than %s of memory",
                        mlpc_size_format(run->limits.memory).text);
    }
    char *block = mlpc_pool_alloc(run->pool, size, 1);
    if (block == NULL) {
        longjmp(run->exit, 1);
    }
    return block;
}

void *mlpc_jinja_allocate(jinja_run *run, size_t count, size_t size) {
    size = mlpc_round_up(mlpc_max(mlpc_size_multiply(count, size), 1), sizeof(void *));
#ifdef __SANITIZE_ADDRESS__
    const bool stands_alone = run->memory < (size_t)8 * BLOCK_BYTES; /* so that overruns show */
#else
    const bool stands_alone = false;
#endif
    if (stands_alone || size > BLOCK_BYTES / 4) {
        return take_block(run, size);
    }
    if (size > run->spare_size) {
        run->spare = take_block(run, BLOCK_BYTES);
        run->spare_size = BLOCK_BYTES;
    }
    run->spare_size -= size;
    return run->spare + run->spare_size;
}

void mlpc_jinja_spend(jinja_run *run, size_t steps) {
    run->steps = mlpc_size_add(run->steps, steps);
    if (run->steps > run->limits.steps) {
        mlpc_jinja_fail(run, MLPC_JINJA_LIMIT, "it takes more than %zu steps", run->limits.steps);
    }
}

void mlpc_jinja_enter(jinja_run *run) {
    mlpc_jinja_spend(run, 1);
    if (++run->depth > MAX_DEPTH) {
        mlpc_jinja_fail(run, MLPC_JINJA_LIMIT, "it nests more than %d deep", MAX_DEPTH);
    }
}
