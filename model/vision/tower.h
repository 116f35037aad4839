/* A vision Transformer: patches in, and one embedding out for each square block of them. */
#ifndef MLPC_MODEL_VISION_TOWER_H
#define MLPC_MODEL_VISION_TOWER_H

#include "model/model.h"
#include "model/vision/resize.h"

typedef struct mlpc_tower {
    size_t width;
    size_t patch;  /* the pixels along a patch's side */
    size_t frames; /* a tower that also takes video sees a still image this many times */
    size_t merge;  /* the patches along a block's side */
    float levels[3][UINT8_MAX + 1]; /* what each channel's bytes stand for */
    const mlpc_matrix *patch_embedding;
    const float *positions; /* host memory, [side, side, width]; stretched to an image's grid */
    size_t side;
    mlpc_rotary rotary;
    mlpc_block *blocks;
    size_t depth;
    mlpc_norm final_norm;
    mlpc_mlp projector; /* of a block's patches, joined; with no `up`, it is `down` alone */
} mlpc_tower;

/* The pixels along the side of one token. */
static inline size_t mlpc_token_side(const mlpc_tower *tower) {
    return tower->patch * tower->merge;
}

/* A part of an image, whose sides are whole tokens. */
typedef struct mlpc_crop {
    const mlpc_pixels *pixels;
    size_t left;
    size_t top;
    mlpc_extent extent;
} mlpc_crop;

/* Writes host memory [tokens, the model's width], row by row of the tokens' grid. */
mlpc_status mlpc_tower_run(const mlpc_model *model, const mlpc_tower *tower, const mlpc_crop *crop,
                           float *embeddings, mlpc_error *error);
size_t mlpc_tower_bytes(const mlpc_model *model, const mlpc_tower *tower, mlpc_extent extent);

#endif
