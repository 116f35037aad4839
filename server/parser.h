/* Splits an answer's text, as it comes, into reasoning, content and calls. The answer's grammar has
 * kept the calls to their format. */
#ifndef MLPC_SERVER_PARSER_H
#define MLPC_SERVER_PARSER_H

#include "server/events.h"
#include "text/grammar/answer.h"

/* Start with the first three, and zeros. */
typedef struct mlpc_answer_parser {
    const mlpc_answer_rules *rules;
    uint32_t choice;
    mlpc_buffer *events; /* to which it appends */

    mlpc_buffer text; /* to which the caller appends whole characters, and which it frees */
    uint32_t calls;

    int state;
    size_t done; /* of the text */
    bool is_last;
    const cJSON *tool;
    size_t members;
    size_t depth; /* these three follow JSON */
    bool is_quoted;
    bool is_escaped;
} mlpc_answer_parser;

/* Takes what has become certain or, after the last text, all. */
void mlpc_answer_parser_run(mlpc_answer_parser *self, bool is_last);
bool mlpc_answer_parser_is_reasoning(const mlpc_answer_parser *self);

#endif
