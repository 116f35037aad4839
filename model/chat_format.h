/* A chat template as data: chat_template.c recognises one, and chat_format.c follows it. */
#ifndef MLPC_MODEL_CHAT_FORMAT_H
#define MLPC_MODEL_CHAT_FORMAT_H

#include "model/chat_template.h"

typedef struct mlpc_turn_format {
    const char *before_role;
    const char *after_role;
    const char *after_content;
    bool trims_content;
    bool is_prose; /* the role has a capital, and a space follows it unless an image does */
} mlpc_turn_format;

typedef enum mlpc_thought {
    MLPC_THOUGHT_NONE,
    MLPC_THOUGHT_OPENED_BY_MODEL, /* it writes <think> itself */
    MLPC_THOUGHT_OPENED_BY_TEMPLATE
} mlpc_thought;

struct mlpc_chat_template {
    const char *name;
    const mlpc_turn_format *turn;
    const char *bos;            /* or a format's own opening */
    const char *default_system; /* for a conversation that opens without one; may be NULL */
    const char *preface;        /* opens the first turn, which is then the system's; may be NULL */
    bool begins_with_bos;
    bool has_tools; /* which are not rendered: only the three usual roles are */
    mlpc_thought thought;
};

#endif
