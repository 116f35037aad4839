/* The Jinja that chat templates are written in, set up as Transformers sets it up.
 *
 * A template comes from a download, so it can reach nothing but its variables, and its work is
 * bounded. Every byte of its output says where it came from. */
#ifndef MLPC_TEXT_JINJA_JINJA_H
#define MLPC_TEXT_JINJA_JINJA_H

#include <stdint.h>
#include <time.h>

#include "base/buffer.h"

typedef struct mlpc_jinja_template mlpc_jinja_template;
typedef struct jinja_run jinja_run;
struct jinja_dict;

/* The number that the caller gave to the string that a byte came from. */
typedef uint16_t mlpc_jinja_source;
enum { MLPC_JINJA_TEMPLATE = 0 };

/* `name` is for messages. `pool` owns the result, which threads may share. */
mlpc_status mlpc_jinja_parse(mlpc_pool *pool, const char *name, const char *text, size_t size,
                             const mlpc_jinja_template **result, mlpc_error *error);

typedef struct mlpc_jinja_limits {
    size_t steps;  /* a step is a node of the template, an item of a list or a few bytes of text */
    size_t memory; /* bytes, for all the values that it ever makes */
    size_t output; /* bytes, of the result or of any other string */
} mlpc_jinja_limits;

#define MLPC_JINJA_LIMITS                                                                          \
    ((mlpc_jinja_limits){(size_t)1 << 26, (size_t)512 << 20, (size_t)16 << 20})

typedef struct mlpc_jinja_job {
    /* Puts the template's variables into `variables`, with the functions of value.h. Those may
     * leave it by a long jump, so it must own nothing. */
    void (*define)(jinja_run *run, struct jinja_dict *variables, const void *context);
    const void *context;
    time_t now; /* for strftime_now */
    mlpc_jinja_limits limits;
} mlpc_jinja_job;

typedef enum mlpc_jinja_fault {
    MLPC_JINJA_NO_FAULT,
    MLPC_JINJA_RAISED,      /* it called raise_exception */
    MLPC_JINJA_MISTAKE,     /* Jinja itself would fail */
    MLPC_JINJA_UNSUPPORTED, /* it needs something that we lack */
    MLPC_JINJA_LIMIT
} mlpc_jinja_fault;

/* Start with `{0}`. */
typedef struct mlpc_jinja_output {
    mlpc_buffer text;
    mlpc_buffer sources;    /* an mlpc_jinja_source for each byte */
    mlpc_jinja_fault fault; /* with one, the text is empty */
    size_t line;
    char cause[240]; /* it quotes the template, and never a variable's text */
} mlpc_jinja_output;

/* Replaces `output`. It fails only if the machine's memory is short. */
mlpc_status mlpc_jinja_render(const mlpc_jinja_template *parsed, const mlpc_jinja_job *job,
                              mlpc_jinja_output *output, mlpc_error *error);

void mlpc_jinja_output_free(mlpc_jinja_output *output);

#endif
