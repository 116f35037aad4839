/* The format of calls is learnt from the template. One that has no place for tools gets them as
 * text, in the manner of Hermes and Qwen. */
#ifndef MLPC_TEXT_CHAT_TOOLS_H
#define MLPC_TEXT_CHAT_TOOLS_H

#include "text/chat/call_format.h"
#include "text/chat/template.h"

const mlpc_call_format *mlpc_chat_call_format(const mlpc_chat_template *chat);

/* The bytes of the opening after which a call is certain, wherever they stand; or 0 if it has no
 * such mark, and can only begin an answer. */
size_t mlpc_call_mark_size(const mlpc_call_format *format);

/* Rewrites the conversation's tools, calls and results as text, if its template needs that. The
 * result borrows from `pool` too. */
mlpc_status mlpc_chat_adapt_tools(mlpc_pool *pool, const mlpc_chat_template *chat,
                                  mlpc_conversation *conversation, mlpc_error *error);

#endif
