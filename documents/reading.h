/* One call of mlpc_documents_read, as the reader of each format sees it. */
#ifndef MLPC_DOCUMENTS_READING_H
#define MLPC_DOCUMENTS_READING_H

#include "documents/cursor.h"

typedef struct mlpc_reading {
    const char *path;
    mlpc_cursor text; /* at the start of the file */
    bool is_parquet;  /* and `text` has its rows as JSON Lines */
    mlpc_document_fields fields;
    const mlpc_progress *progress;
    mlpc_document_visitor visit;
    void *context;
} mlpc_reading;

/* A document still to be filled in. */
static inline mlpc_document mlpc_reading_document(const mlpc_reading *reading, size_t line) {
    return (mlpc_document){.path = reading->path, .line = line, .text = {"", 0}, .group = {"", 0}};
}

#endif
