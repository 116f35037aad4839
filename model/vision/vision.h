/* How a model sees: its tower, and its family's way to size an image and to spell it in a prompt.
 */
#ifndef MLPC_MODEL_VISION_VISION_H
#define MLPC_MODEL_VISION_VISION_H

#include "model/architecture.h"
#include "model/vision/tower.h"
#include "text/tokenizer/tokenizer.h"

/* An image is resized step by step. The tower then sees its tiles, if it has any, row by row, and
 * last the whole of it as one more `view`. */
typedef struct mlpc_image_plan {
    mlpc_extent steps[2];
    size_t step_count;
    mlpc_extent tiles; /* how many */
    mlpc_extent view;
} mlpc_image_plan;

typedef struct mlpc_vision mlpc_vision;

struct mlpc_vision {
    mlpc_tower tower;
    mlpc_filter filter;
    int32_t placeholder; /* the token that stands for each embedding */
    bool needs_tokenizer;
    /* NULL, or a phrase that says why it cannot take the image. */
    const char *(*plan)(const mlpc_vision *self, mlpc_extent extent, mlpc_image_settings settings,
                        mlpc_image_plan *plan);
    /* Appends the image's int32_t ids: its placeholders, and the tokens around them. */
    mlpc_status (*spell)(const mlpc_vision *self, const mlpc_image_plan *plan,
                         mlpc_tokenizer *tokenizer, mlpc_buffer *ids, mlpc_error *error);
};

static inline size_t mlpc_view_tokens(const mlpc_vision *vision, const mlpc_image_plan *plan) {
    const size_t side = mlpc_token_side(&vision->tower);
    return plan->view.width / side * (plan->view.height / side);
}

void mlpc_append_placeholders(const mlpc_vision *vision, const mlpc_image_plan *plan,
                              mlpc_buffer *ids);

/* For an architecture's file. */

/* Loads `depth` blocks that are named `prefix` and their number. The tower has its width. */
void mlpc_load_tower_blocks(mlpc_loader *loader, mlpc_tower *tower, const char *prefix,
                            const mlpc_plain_names *names, size_t heads, size_t usual_mlp_width);

/* Has `load` fill in the vision's tower, which stays in BF16 and is no part of what a token reads.
 */
void mlpc_load_tower(mlpc_loader *loader, mlpc_vision *vision,
                     void (*load)(mlpc_loader *loader, mlpc_tower *tower));

/* Makes the image processor's config the loader's, or NULL if the model has none, and reads the
 * filter and the levels. The filter stays as it is unless the config names one. */
void mlpc_loader_enter_processor(mlpc_loader *loader, mlpc_vision *vision);

#endif
