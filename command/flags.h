/* Command-line flags, described by a table that also writes --help. A flag's name must be spelled
 * in full, so that adding a flag never breaks a script. */
#ifndef MLPC_COMMAND_FLAGS_H
#define MLPC_COMMAND_FLAGS_H

#include "base/buffer.h"
#include "base/files.h"

typedef enum mlpc_flag_type {
    MLPC_FLAG_SWITCH, /* bool */
    MLPC_FLAG_TEXT,   /* const char *, a path or a name: not empty */
    MLPC_FLAG_PROSE,  /* const char *, in UTF-8 */
    MLPC_FLAG_TEXTS,  /* mlpc_names; may be repeated */
    MLPC_FLAG_WHOLE,  /* size_t */
    MLPC_FLAG_NUMBER, /* double */
    MLPC_FLAG_BYTES,  /* size_t, as mlpc_size_parse reads it */
    MLPC_FLAG_CHOICE  /* int: the index among the choices "a|b" of `argument` */
} mlpc_flag_type;

typedef struct mlpc_flag {
    const char *names;    /* "--seed", "-m, --model", or empty for the positional argument */
    const char *argument; /* its name in the help; NULL for a switch */
    mlpc_flag_type type;
    void *value; /* left as it is unless the flag is given */
    const char *help;
    struct {
        double minimum;
        double maximum;
    } range; /* for WHOLE and NUMBER */
    /* NULL, or what turns a TEXT on the command line into the value, such as by reading a file. */
    mlpc_status (*read)(mlpc_pool *pool, const char *text, const char **value, mlpc_error *error);
} mlpc_flag;

#define MLPC_FLAG(type, names, argument, value, help)                                              \
    MLPC_RANGE_FLAG(type, names, argument, value, 0, 0, help)
#define MLPC_RANGE_FLAG(type, names, argument, value, minimum, maximum, help)                      \
    { names, argument, MLPC_FLAG_##type, value, help, {minimum, maximum}, NULL }

/* `arguments` ends with NULL and outlives the values. `given` is NULL, or gets a mark for each flag
 * that they name. */
mlpc_status mlpc_flags_parse(mlpc_pool *pool, const mlpc_flag *flags, size_t count,
                             char **arguments, bool *given, mlpc_error *error);

/* By its long name, such as "--seed"; or NULL. */
const mlpc_flag *mlpc_flags_find(const mlpc_flag *flags, size_t count, const char *name);
/* For a flag that takes one value. It borrows `text`. */
mlpc_status mlpc_flag_set(const mlpc_flag *flag, const char *text, mlpc_error *error);

void mlpc_flags_describe(const mlpc_flag *flags, size_t count, mlpc_buffer *text);

#endif
