/* A parsed template. */
#ifndef MLPC_TEXT_JINJA_SYNTAX_H
#define MLPC_TEXT_JINJA_SYNTAX_H

#include "text/jinja/value.h"

/* Each with the members that it uses. A list of nodes is linked by `next`. */
typedef enum jinja_node_kind {
    JINJA_NODE_CONSTANT,  /* value */
    JINJA_NODE_NAME,      /* name */
    JINJA_NODE_LIST,      /* [items] */
    JINJA_NODE_TUPLE,     /* (items) */
    JINJA_NODE_DICT,      /* {items}: keys and values in turn */
    JINJA_NODE_ATTRIBUTE, /* left.name */
    JINJA_NODE_ITEM,      /* left[right] */
    JINJA_NODE_SLICE,     /* left[items], which are three */
    JINJA_NODE_CALL,      /* left(items) */
    JINJA_NODE_KEYWORD,   /* name=left, among arguments; the name may also be "*" or "**" */
    JINJA_NODE_FILTER,    /* left | name(items) */
    JINJA_NODE_TEST,      /* left is name(items) */
    JINJA_NODE_NOT,       /* not left */
    JINJA_NODE_SIGN,      /* name left */
    JINJA_NODE_AND,       /* left and right */
    JINJA_NODE_OR,        /* left or right */
    JINJA_NODE_OPERATOR,  /* left name right */
    JINJA_NODE_COMPARE,   /* left, then for each of the items: name right */
    JINJA_NODE_CHOICE,    /* left if condition else right */

    JINJA_NODE_OUTPUT, /* {{ right }} */
    JINJA_NODE_IF,     /* if condition: body, else: otherwise */
    JINJA_NODE_FOR,    /* for left in right if condition: body, else: otherwise */
    JINJA_NODE_SET,    /* set left = right */
    JINJA_NODE_BLOCK,  /* the text of body, as an expression */
    JINJA_NODE_MACRO,  /* name(items): body, as an expression; the items are keywords */
    JINJA_NODE_WITH,   /* with items: body; the items are sets */
    JINJA_NODE_BREAK,
    JINJA_NODE_CONTINUE
} jinja_node_kind;

typedef struct jinja_node {
    jinja_node_kind kind;
    size_t line;
    const char *name;
    jinja_value value;
    const struct jinja_function *function; /* of a filter or a test; NULL if there is none */
    unsigned implied;                      /* of a macro: the names below that it reads */
    const struct jinja_node *left;
    const struct jinja_node *right;
    const struct jinja_node *condition;
    const struct jinja_node *items;
    const struct jinja_node *body;
    const struct jinja_node *otherwise;
    const struct jinja_node *next;
} jinja_node;

enum { JINJA_READS_VARARGS = 1, JINJA_READS_KWARGS = 2, JINJA_READS_CALLER = 4 };

struct mlpc_jinja_template {
    const jinja_node *body;
    /* The names that the top level sets before it reads them. Until then they hide any variable,
     * even from macros and loops. */
    jinja_list hidden;
};

#endif
