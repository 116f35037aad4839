/* Values as text. A string's characters keep their source, even where they are escaped. */
#ifndef MLPC_TEXT_JINJA_PRINT_H
#define MLPC_TEXT_JINJA_PRINT_H

#include "text/jinja/value.h"

/* Python's str and repr. */
jinja_text mlpc_jinja_str(jinja_run *run, jinja_value value);
jinja_text mlpc_jinja_repr(jinja_run *run, jinja_value value);

/* The arguments of json.dumps. */
typedef struct jinja_json_style {
    bool escapes_non_ascii;
    bool sorts_keys;
    bool indents;
    jinja_text indent;
    jinja_text after_item;
    jinja_text after_key;
} jinja_json_style;

jinja_text mlpc_jinja_json(jinja_run *run, jinja_value value, const jinja_json_style *style);

/* For HTML, unless it is markup already. */
jinja_text mlpc_jinja_escape(jinja_run *run, jinja_value value);

/* `pattern % values` and `pattern.format(*values, **keywords)`. */
jinja_text mlpc_jinja_percent(jinja_run *run, jinja_text pattern, jinja_value values);
jinja_text mlpc_jinja_format(jinja_run *run, jinja_text pattern, jinja_list values,
                             const jinja_dict *keywords);

#endif
