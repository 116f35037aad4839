/* One of the user's documents. */
#ifndef MLPC_DOCUMENTS_DOCUMENT_H
#define MLPC_DOCUMENTS_DOCUMENT_H

#include <stdint.h>
#include <string.h>

#include "base/files.h"
#include "base/progress.h"
#include "formats/image.h"

/* Valid UTF-8 that may contain NUL; a NUL also follows it. */
typedef struct mlpc_text {
    const char *bytes;
    size_t size;
} mlpc_text;

/* The one exception: in a document, this byte stands where each of its images does. */
#define MLPC_IMAGE_MARK '\xFD'

typedef struct mlpc_message {
    const char *role; /* "system", "user", "assistant" or "tool", however the log spells it */
    mlpc_text content;
    mlpc_text reasoning;         /* where a log keeps it apart; or its bytes are NULL */
    const struct cJSON *details; /* its tool_calls, or the call that it answers; or NULL */
} mlpc_message;

/* What a chat template is given besides the messages. Each may be NULL. */
typedef struct mlpc_chat_extras {
    const struct cJSON *tools;
    const struct cJSON *variables; /* an object, which wins over all others but the messages */
} mlpc_chat_extras;

static inline bool mlpc_has_role(const mlpc_message *message, const char *role) {
    return strcmp(message->role, role) == 0;
}

typedef enum mlpc_document_form {
    MLPC_DOCUMENT_TEXT,
    MLPC_DOCUMENT_MESSAGES,
    MLPC_DOCUMENT_TOKENS,
    MLPC_DOCUMENT_UNUSABLE
} mlpc_document_form;

/* Borrowed: valid only during the visit. */
typedef struct mlpc_document {
    const char *path;
    size_t line; /* where it begins, from 1; 0 if it is not from a file */
    mlpc_document_form form;
    mlpc_text text;               /* TEXT */
    const mlpc_message *messages; /* MESSAGES */
    size_t message_count;
    mlpc_chat_extras extras;
    bool continues;        /* MESSAGES: the model is to go on with the last answer */
    const int32_t *tokens; /* TOKENS: not negative, but not yet checked against a vocabulary */
    size_t token_count;
    const mlpc_image_file *images; /* of any usable form; with TOKENS, nothing marks them */
    size_t image_count;
    const char *reason; /* UNUSABLE: a short phrase, such as "empty text" */
    mlpc_text group;    /* the value of the `group_by` field; empty without one */
    const char *author; /* MESSAGES: the model that wrote the answers, if the log says; or NULL */
    bool is_cut;        /* MESSAGES: the log says that the last answer stopped at a length limit */
} mlpc_document;

static inline void mlpc_document_set_unusable(mlpc_document *document, const char *reason) {
    document->form = MLPC_DOCUMENT_UNUSABLE;
    document->reason = reason;
}

typedef struct mlpc_document_fields {
    const char *column;   /* NULL: the first of the usual names that the file has */
    const char *group_by; /* may be NULL */
    const char *encoding; /* as iconv names it, of a file with no byte-order mark; NULL: UTF-8 */
} mlpc_document_fields;

/* Refuses a name that iconv does not know. NULL passes. */
mlpc_status mlpc_encoding_check(const char *encoding, mlpc_error *error);

typedef mlpc_status (*mlpc_document_visitor)(void *context, const mlpc_document *document,
                                             mlpc_error *error);

#endif
