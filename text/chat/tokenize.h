/* Conversations as tokens. Only the template's own text makes control tokens: in a message, the
 * spelling of one is ordinary text. */
#ifndef MLPC_TEXT_CHAT_TOKENIZE_H
#define MLPC_TEXT_CHAT_TOKENIZE_H

#include "text/chat/template.h"
#include "text/tokenizer/tokenizer.h"

typedef struct mlpc_chat_tokenizer {
    const mlpc_chat_template *template;
    mlpc_tokenizer *tokenizer;
    const bool *is_control;  /* for each of the tokenizer's ids */
    int32_t end_of_turn;     /* or -1 */
    const char *image_token; /* the placeholder's spelling, or NULL */
} mlpc_chat_tokenizer;

/* `placeholder` is the id that stands for an image, or -1. `pool` owns the result's memory. */
mlpc_status mlpc_chat_tokenizer_create(mlpc_pool *pool, const mlpc_chat_template *template,
                                       mlpc_tokenizer *tokenizer, int32_t placeholder,
                                       mlpc_chat_tokenizer *result, mlpc_error *error);

/* Appends the int32_t ids of a rendered conversation, and its answers as mlpc_answer_span of
 * tokens. `ids` starts empty. */
mlpc_status mlpc_chat_tokenize(const mlpc_chat_tokenizer *chat, const mlpc_chat_text *text,
                               mlpc_buffer *ids, mlpc_buffer *answers, mlpc_error *error);

#endif
