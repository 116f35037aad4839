/* A document as the model reads it, and where documents come from. */
#ifndef MLPC_PROMPTS_PROMPT_H
#define MLPC_PROMPTS_PROMPT_H

#include "documents/documents.h"
#include "model/vision/images.h"

typedef struct mlpc_prompt {
    const int32_t *tokens;
    const uint8_t *kinds; /* an mlpc_kind for each token; a logged answer's are generated */
    mlpc_images images;
    size_t length;
    size_t max_new_tokens; /* 0 if the document is only read */
    uint64_t key;          /* of the tokens before the last answer, so that copies share it */
    uint64_t group;        /* the key of the --group-by field if there is one, else `key` */
    const char *path;
    size_t line;
} mlpc_prompt;

typedef enum mlpc_answers {
    MLPC_ANSWERS_AUTO,    /* KEEP where the log says that this model wrote them, else GENERATE */
    MLPC_ANSWERS_KEEP,    /* logged answers are read, and only missing ones are written */
    MLPC_ANSWERS_GENERATE /* the model writes the last answer again */
} mlpc_answers;

/* A document for a tokenizer that is not ours, and what that made of it. */
typedef struct mlpc_rendering {
    const mlpc_message *turns; /* one without a role is running text */
    size_t turn_count;
    const mlpc_chat_extras *extras;
    bool wants_answer;
    bool thinking;

    const int32_t
        *tokens; /* the renderer's, until its next call; NULL if it refuses the document */
    const uint8_t *kinds;
    size_t length;
} mlpc_rendering;

/* False ends the reading. */
typedef bool (*mlpc_renderer)(mlpc_rendering *rendering);

typedef struct mlpc_prompt_source {
    mlpc_names files;
    /* It is asked of each image in a folder among the files. With none, or with `images`, it is
     * also the first document. May be NULL. */
    const char *question;
    mlpc_names images;
    const char *column;
    const char *group_by;
    const char *encoding;
    const struct mlpc_key_set
        *only;         /* if not NULL, the keys of the documents to take; without a limit */
    size_t limit;      /* 0 for all */
    size_t max_tokens; /* of a document with its answer; 0 for the model's limit */
    uint64_t seed;
    int answers;          /* an mlpc_answers */
    bool continue_raw;    /* the model also continues running text */
    mlpc_renderer render; /* NULL for our own tokenizer and templates */
} mlpc_prompt_source;

#endif
