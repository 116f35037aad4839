/* Cuts a template into tokens, with trim_blocks and lstrip_blocks on. */
#ifndef MLPC_TEXT_JINJA_LEXER_H
#define MLPC_TEXT_JINJA_LEXER_H

#include "text/jinja/value.h"

typedef enum jinja_token_kind {
    JINJA_TOKEN_END,
    JINJA_TOKEN_DATA,   /* text outside the tags */
    JINJA_TOKEN_SYMBOL, /* an operator or a tag's end; or "{{" and "{%" */
    JINJA_TOKEN_NAME,
    JINJA_TOKEN_CONSTANT /* a string or a number */
} jinja_token_kind;

typedef struct jinja_token {
    jinja_token_kind kind;
    size_t line;
    const char *spelling; /* of a symbol or a name; otherwise a description, with spaces */
    jinja_value value;
    const struct jinja_token *next; /* the end's is itself */
} jinja_token;

/* The first token. The tokens borrow nothing from `source`. */
const jinja_token *mlpc_jinja_tokenize(jinja_run *run, jinja_text source);

#endif
