/* A prompt's images: from a file to tokens, and from there to embeddings. */
#ifndef MLPC_MODEL_VISION_IMAGES_H
#define MLPC_MODEL_VISION_IMAGES_H

#include "formats/image.h"
#include "model/model.h"
#include "text/tokenizer/tokenizer.h"

bool mlpc_images_need_tokenizer(const mlpc_model *model);
/* For a model that reads images. Fills in an image that has its file and its settings, and appends
 * its tokens to `ids`. The tokenizer may be NULL unless the model needs it. */
mlpc_status mlpc_image_read(const mlpc_model *model, mlpc_tokenizer *tokenizer, mlpc_image *image,
                            mlpc_buffer *ids, mlpc_error *error);

/* The id that Transformers gives a token: for an image's, the model's placeholder. */
int32_t mlpc_public_token(const mlpc_model *model, int32_t token);

/* Replaces `images` with a copy, in `pool`, in which those have their embeddings that own any of
 * the tokens from `first` up to `end`. `kinds` is the whole sequence's. */
mlpc_status mlpc_images_embed(mlpc_pool *pool, const mlpc_model *model, const uint8_t *kinds,
                              size_t first, size_t end, mlpc_images *images, mlpc_error *error);

/* What that keeps, and what it takes meanwhile. */
size_t mlpc_images_bytes(mlpc_images images, size_t width);
size_t mlpc_images_working_bytes(mlpc_images images);

/* A copy that borrows nothing but embeddings. The caller checks the pool. */
mlpc_images mlpc_images_copy(mlpc_pool *pool, mlpc_images images);

#endif
