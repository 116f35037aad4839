/* The images that a document names, or holds as data: URLs. */
#ifndef MLPC_DOCUMENTS_IMAGES_H
#define MLPC_DOCUMENTS_IMAGES_H

#include <cJSON.h>

#include "documents/document.h"

/* The functions that return a string give NULL, or why the document cannot be used. It borrows from
 * `pool`, which the caller checks. */

/* Adds one image after those that the document has. A path is relative to the document's file. */
const char *mlpc_document_add_image(mlpc_pool *pool, const char *reference,
                                    mlpc_document *document);

/* Likewise, for a reference or a list of them. */
const char *mlpc_document_add_images(mlpc_pool *pool, const cJSON *value, mlpc_document *document);

/* Marks the images that its text does not yet: where it has "<image>" for each, or else before its
 * first question. With a `reason` from the functions above, it makes the document unusable. */
mlpc_status mlpc_document_finish_images(mlpc_pool *pool, const char *reason,
                                        mlpc_document *document, mlpc_error *error);

/* A string, or one that an object has under a usual key; or NULL. */
const char *mlpc_image_reference(const cJSON *value);

/* The record's member "image" or "images", if it has any content. */
const cJSON *mlpc_record_images(const cJSON *record);

#endif
