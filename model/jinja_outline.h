/* A Jinja template's outline is the same however the template is spelled: whatever its spacing,
 * white-space control, comments, quotes and loop variable, `a.b` or `a['b']`, and however its
 * output is spread over plain text and sums. Templates with equal outlines render alike. */
#ifndef MLPC_MODEL_JINJA_OUTLINE_H
#define MLPC_MODEL_JINJA_OUTLINE_H

#include "model/tokenizer/unicode.h"

/* In an outline, constant output stands as it is, and all else lies between two of these. */
#define MLPC_JINJA_CODE "\001"

/* Appends the outline of `source`, read with Transformers' settings (trim_blocks, lstrip_blocks).
 * False if it has none, being malformed or beyond what is understood here. */
bool mlpc_jinja_outline(mlpc_span source, mlpc_buffer *outline);

#endif
