/* What the parsers of statements and of expressions share. The grammar is Jinja 3.1's. */
#ifndef MLPC_TEXT_JINJA_PARSER_H
#define MLPC_TEXT_JINJA_PARSER_H

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

typedef struct jinja_parser {
    jinja_run *run;
    const jinja_token *token;
    size_t scopes;   /* how many lie around this place, besides the top level's */
    size_t branches; /* and how many `if`s */
    bool is_in_loop;
    unsigned implied;  /* as in a macro's node, so far */
    jinja_dict met;    /* the top level's names so far */
    jinja_list hidden; /* as in a template */
} jinja_parser;

/* Builds a list of nodes. Start with `{0}`. */
typedef struct jinja_chain {
    const jinja_node *first;
    jinja_node *last;
} jinja_chain;

static inline void mlpc_jinja_link(jinja_chain *chain, jinja_node *node) {
    *(chain->last != NULL ? &chain->last->next : &chain->first) = node;
    chain->last = node;
}

jinja_node *mlpc_jinja_node(jinja_parser *in, jinja_node_kind kind, const jinja_node *left);

/* Of a symbol or a name. */
static inline bool mlpc_jinja_sees(const jinja_parser *in, const char *spelling) {
    return strcmp(in->token->spelling, spelling) == 0;
}

bool mlpc_jinja_accept(jinja_parser *in, const char *spelling);
void mlpc_jinja_expect(jinja_parser *in, const char *spelling);
const char *mlpc_jinja_expect_name(jinja_parser *in);
_Noreturn void mlpc_jinja_unexpected(const jinja_parser *in, const char *wanted);

jinja_node *mlpc_jinja_parse_expression(jinja_parser *in);
/* An expression that an `if` ends. */
jinja_node *mlpc_jinja_parse_or(jinja_parser *in);
/* One item, or several as a tuple. */
jinja_node *mlpc_jinja_parse_tuple(jinja_parser *in, jinja_node *(*parse_item)(jinja_parser *in));
/* After the first "|". */
jinja_node *mlpc_jinja_parse_filters(jinja_parser *in, const jinja_node *operand);

#endif
