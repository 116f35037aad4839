/* Reads the user's documents from CSV, TSV, JSON, Parquet or plain text, one at a time. */
#ifndef MLPC_DOCUMENTS_DOCUMENTS_H
#define MLPC_DOCUMENTS_DOCUMENTS_H

#include "documents/document.h"

/* Visits every document in file order; a visitor's failure ends the reading and is returned.
 * The path "-" is standard input, and one that begins with "hf://" is of a dataset on the hub. */
mlpc_status mlpc_documents_read(const char *path, const mlpc_document_fields *fields,
                                const mlpc_progress *progress, mlpc_document_visitor visit,
                                void *context, mlpc_error *error);

#define MLPC_QUESTION_PATH "--question"

/* Visits one document: `question`, about these images. */
mlpc_status mlpc_question_visit(const char *question, mlpc_names images,
                                mlpc_document_visitor visit, void *context, mlpc_error *error);

/* Whether `path` is a folder, or is named as an image. If so, the second visits a document for each
 * image there or below, in the order of their paths. */
bool mlpc_path_holds_images(const char *path);
mlpc_status mlpc_image_folder_read(const char *path, const char *question,
                                   const mlpc_progress *progress, mlpc_document_visitor visit,
                                   void *context, mlpc_error *error);

#endif
