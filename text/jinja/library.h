/* All that a template can do with values: operators, and tables of functions. */
#ifndef MLPC_TEXT_JINJA_LIBRARY_H
#define MLPC_TEXT_JINJA_LIBRARY_H

#include "text/jinja/print.h"

/* Those of a call. A function that names its parameters gets one value for each, and no keywords.
 */
typedef struct jinja_arguments {
    jinja_list values;
    jinja_dict keywords;
    const struct jinja_function *function;
} jinja_arguments;

typedef struct jinja_function {
    const char *name;
    /* `self` is what is filtered or tested, or a method's object. NULL: Python has it, and we
     * don't. */
    jinja_value (*call)(jinja_run *run, jinja_value self, const jinja_arguments *given);
    /* Such as "old new count?", where "?" marks those that may be absent; or "*" for any. */
    const char *parameters;
    int option; /* for a `call` that serves several */
} jinja_function;

/* A table ends with a row that has no name. These return NULL if there is no such function. */
const jinja_function *mlpc_jinja_function_called(const jinja_function *table, jinja_text name);
const jinja_function *mlpc_jinja_filter_called(jinja_text name);
const jinja_function *mlpc_jinja_test_called(jinja_text name);

extern const jinja_function mlpc_jinja_filters[], mlpc_jinja_list_filters[], mlpc_jinja_tests[],
    mlpc_jinja_globals[], mlpc_jinja_string_methods[], mlpc_jinja_list_methods[],
    mlpc_jinja_dict_methods[], mlpc_jinja_loop_methods[];

jinja_value mlpc_jinja_call(jinja_run *run, const jinja_function *function, jinja_value self,
                            const jinja_arguments *given);

/* Such as "+", "~", "<=" or "not in". */
jinja_value mlpc_jinja_operate(jinja_run *run, const char *symbol, jinja_value left,
                               jinja_value right);

/* `value.name` prefers a method to an item, and `value[key]` an item. */
jinja_value mlpc_jinja_attribute(jinja_run *run, jinja_value value, const char *name);
jinja_value mlpc_jinja_item(jinja_run *run, jinja_value value, jinja_value key);
/* `bounds` are the start, the stop and the step. */
jinja_value mlpc_jinja_slice(jinja_run *run, jinja_value value, const jinja_value *bounds);

jinja_text mlpc_jinja_join(jinja_run *run, jinja_list items, jinja_text separator);

#endif
