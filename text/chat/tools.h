/* How a model writes calls of tools. That is learnt from its template, and a template that has no
 * place for tools gets them as text, in the manner of Hermes and Qwen. */
#ifndef MLPC_TEXT_CHAT_TOOLS_H
#define MLPC_TEXT_CHAT_TOOLS_H

#include "text/chat/template.h"

#define MLPC_TOOL_NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

/*     opening NAME middle ARGUMENTS { between NAME middle ARGUMENTS } closing
 *
 * The arguments are a JSON object or, if there is a `key_opening`, any number of
 *
 *     key_opening KEY value_opening VALUE value_closing
 *
 * in which a string stands bare, and any other value is JSON. */
typedef struct mlpc_call_format {
    const char *opening;
    const char *middle;
    const char *between; /* NULL if an answer has only one call */
    const char *closing;
    const char *key_opening;
    const char *value_opening;
    const char *value_closing;
} mlpc_call_format;

const mlpc_call_format *mlpc_chat_call_format(const mlpc_chat_template *chat);

/* The bytes of the opening after which a call is certain, wherever they stand; or 0 if it has no
 * such mark, and can only begin an answer. */
size_t mlpc_call_mark_size(const mlpc_call_format *format);

/* Rewrites the conversation's tools, calls and results as text, if its template needs that. The
 * result borrows from `pool` too. */
mlpc_status mlpc_chat_adapt_tools(mlpc_pool *pool, const mlpc_chat_template *chat,
                                  mlpc_conversation *conversation, mlpc_error *error);

#endif
