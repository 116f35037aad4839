/* Reads the user's documents from CSV, TSV, JSON Lines, JSON or plain text, one at a time. */
#ifndef MLPC_FORMATS_DOCUMENTS_H
#define MLPC_FORMATS_DOCUMENTS_H

#include <stdint.h>

#include "base/pool.h"
#include "base/progress.h"

/* Valid UTF-8 that may contain NUL; a NUL also follows it. */
typedef struct mlpc_text {
    const char *bytes;
    size_t size;
} mlpc_text;

typedef struct mlpc_message {
    const char *role; /* "system", "user", "assistant", or whatever else the log says */
    mlpc_text content;
} mlpc_message;

typedef enum mlpc_document_form {
    MLPC_DOCUMENT_TEXT,
    MLPC_DOCUMENT_MESSAGES,
    MLPC_DOCUMENT_TOKENS,
    MLPC_DOCUMENT_UNUSABLE
} mlpc_document_form;

/* Borrowed: valid only during the visit. */
typedef struct mlpc_document {
    const char *path;
    size_t line; /* where it begins, from 1 */
    mlpc_document_form form;
    mlpc_text text;               /* TEXT */
    const mlpc_message *messages; /* MESSAGES */
    size_t message_count;
    const int32_t *tokens; /* TOKENS: not negative, but not yet checked against a vocabulary */
    size_t token_count;
    const char *reason; /* UNUSABLE: a short static phrase, such as "empty text" */
    mlpc_text group;    /* the value of the `group_by` field; empty without one */
} mlpc_document;

typedef struct mlpc_document_fields {
    const char *column;   /* NULL: the first of the usual names that the file has */
    const char *group_by; /* may be NULL */
} mlpc_document_fields;

typedef mlpc_status (*mlpc_document_visitor)(void *context, const mlpc_document *document,
                                             mlpc_error *error);

/* Visits every document in file order; a visitor's failure ends the reading and is returned.
 * The path "-" is standard input. */
mlpc_status mlpc_documents_read(const char *path, const mlpc_document_fields *fields,
                                const mlpc_progress *progress, mlpc_document_visitor visit,
                                void *context, mlpc_error *error);

#endif
