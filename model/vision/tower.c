/* Patches are taken block by block. Attention does not mind their order, and joining a block's is
 * then only another way to read the same rows. */
#include "model/vision/tower.h"

#include <float.h>
#include <math.h>

#include "base/size.h"

/* The MLP's activations for these many rows stay in the cache. */
enum { MLP_ROWS = 240 };

typedef struct pass {
    const mlpc_tower *tower;
    mlpc_backend *backend;
    size_t rows;
    /* The backend's buffers, [rows, width] but for the last two. */
    float *hidden;
    float *normed;
    float *update;
    float *scratch;
    float *rotations;
} pass;

static size_t patch_floats(const mlpc_tower *tower) {
    return 3 * tower->frames * tower->patch * tower->patch;
}

static size_t count_patches(const mlpc_tower *tower, mlpc_extent extent) {
    return extent.width / tower->patch * (extent.height / tower->patch);
}

static size_t scratch_floats(const mlpc_model *model, const mlpc_tower *tower, size_t rows) {
    const size_t tokens = rows / (tower->merge * tower->merge);
    return mlpc_max(
        mlpc_max(rows * mlpc_max(tower->blocks->mixer->scratch_floats, patch_floats(tower)),
                 MLP_ROWS * tower->blocks->mlp.width),
        tokens * (tower->projector.width + model->width));
}

size_t mlpc_tower_bytes(const mlpc_model *model, const mlpc_tower *tower, mlpc_extent extent) {
    enum { THREAD_FLOATS = 1024 }; /* attention's, for each patch */
    const size_t rows = count_patches(tower, extent);
    const size_t row_floats = 4 * (tower->width + tower->rotary.pairs) + patch_floats(tower) +
                              THREAD_FLOATS * (size_t)model->backend->threads;
    return (rows * row_floats + scratch_floats(model, tower, rows)) * sizeof(float);
}

static void read_patch(float *out, const mlpc_tower *tower, const mlpc_crop *crop,
                       const size_t *place) {
    const size_t side = tower->patch;
    const size_t stride = 3 * crop->pixels->width;
    const uint8_t *corner = crop->pixels->rgb + (crop->top + place[MLPC_AXIS_ROW] * side) * stride +
                            3 * (crop->left + place[MLPC_AXIS_COLUMN] * side);
    for (size_t plane = 0; plane < 3 * tower->frames; plane++) {
        const size_t channel = plane / tower->frames;
        for (size_t y = 0; y < side; y++) {
            for (size_t x = 0; x < side; x++) {
                *out++ = tower->levels[channel][corner[y * stride + 3 * x + channel]];
            }
        }
    }
}

/* Bilinear, with the table's corners on the grid's. `out` is zeroed. */
static void read_position(float *out, const pass *work, mlpc_extent grid, const size_t *place) {
    const mlpc_tower *tower = work->tower;
    const size_t last = tower->side - 1;
    const double y = (double)(place[MLPC_AXIS_ROW] * last) / (double)mlpc_max(grid.height - 1, 1);
    const double x = (double)(place[MLPC_AXIS_COLUMN] * last) / (double)mlpc_max(grid.width - 1, 1);
    for (size_t row = (size_t)y; row <= mlpc_min((size_t)y + 1, last); row++) {
        for (size_t column = (size_t)x; column <= mlpc_min((size_t)x + 1, last); column++) {
            const double weight = (1 - fabs(y - (double)row)) * (1 - fabs(x - (double)column));
            work->backend->kernels->add_scaled(
                out, out, (float)weight,
                tower->positions + (row * tower->side + column) * tower->width, tower->width);
        }
    }
}

static mlpc_status embed_patches(mlpc_pool *pool, const pass *work, const mlpc_crop *crop,
                                 mlpc_error *error) {
    const mlpc_tower *tower = work->tower;
    const size_t merge = tower->merge;
    const size_t angles = 2 * tower->rotary.pairs;
    const mlpc_extent grid = {crop->extent.width / tower->patch,
                              crop->extent.height / tower->patch};
    float *patches = MLPC_NEW(pool, float, work->rows *patch_floats(tower));
    float *positions = MLPC_NEW(pool, float, work->rows * tower->width);
    float *rotations = MLPC_NEW(pool, float, work->rows *angles);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t row = 0; row < work->rows; row++) {
        const size_t block = row / (merge * merge);
        const size_t place[MLPC_AXES] = {
            [MLPC_AXIS_ROW] = block / (grid.width / merge) * merge + row / merge % merge,
            [MLPC_AXIS_COLUMN] = block % (grid.width / merge) * merge + row % merge};
        read_patch(patches + row * patch_floats(tower), tower, crop, place);
        read_position(positions + row * tower->width, work, grid, place);
        mlpc_rotary_angles(rotations + row * angles, &tower->rotary, place);
    }
    mlpc_backend *backend = work->backend;
    backend->upload(backend, work->scratch, patches,
                    work->rows * patch_floats(tower) * sizeof(float));
    backend->upload(backend, work->hidden, positions, work->rows * tower->width * sizeof(float));
    backend->upload(backend, work->rotations, rotations, work->rows * angles * sizeof(float));
    backend->matmul(backend, work->update, work->scratch, tower->patch_embedding, work->rows);
    backend->add(backend, work->hidden, work->update, work->rows * tower->width);
    return MLPC_OK;
}

static void run_block(const pass *work, const mlpc_block *block) {
    mlpc_backend *backend = work->backend;
    const size_t width = work->tower->width;
    backend->normalise(backend, work->normed, work->hidden, &block->mixer_norm, work->rows, width);
    block->mixer->apply(block->mixer, &(mlpc_mixer_call){.out = work->update,
                                                         .in = work->normed,
                                                         .scratch = work->scratch,
                                                         .rotations = work->rotations,
                                                         .rows = work->rows});
    for (size_t first = 0; first < work->rows; first += MLP_ROWS) {
        const size_t rows = mlpc_min(MLP_ROWS, work->rows - first);
        float *hidden = work->hidden + first * width;
        backend->add(backend, hidden, work->update + first * width, rows * width);
        backend->normalise(backend, work->normed, hidden, &block->mlp_norm, rows, width);
        mlpc_mlp_apply(backend, &block->mlp, work->normed, work->normed, work->scratch, rows);
        backend->add(backend, hidden, work->normed, rows * width);
    }
}

static mlpc_status run(mlpc_pool *pool, const mlpc_model *model, const mlpc_tower *tower,
                       const mlpc_crop *crop, float *embeddings, mlpc_error *error) {
    mlpc_backend *backend = model->backend;
    const size_t rows = count_patches(tower, crop->extent);
    const size_t bytes = rows * tower->width * sizeof(float);
    const pass work = {
        tower,
        backend,
        rows,
        backend->allocate(backend, pool, bytes),
        backend->allocate(backend, pool, bytes),
        backend->allocate(backend, pool, bytes),
        backend->allocate(backend, pool, scratch_floats(model, tower, rows) * sizeof(float)),
        backend->allocate(backend, pool, rows * 2 * tower->rotary.pairs * sizeof(float))};
    MLPC_TRY(embed_patches(pool, &work, crop, error));
    for (size_t layer = 0; layer < tower->depth; layer++) {
        run_block(&work, &tower->blocks[layer]);
    }
    backend->normalise(backend, work.normed, work.hidden, &tower->final_norm, rows, tower->width);
    const size_t tokens = rows / (tower->merge * tower->merge);
    const size_t count = tokens * model->width;
    if (tower->projector.up != NULL) {
        mlpc_mlp_apply(backend, &tower->projector, work.scratch, work.normed, work.scratch + count,
                       tokens);
    } else {
        backend->matmul(backend, work.scratch, work.normed, tower->projector.down, tokens);
    }
    backend->download(backend, embeddings, work.scratch, count * sizeof(float));
    MLPC_TRY(backend->finish(backend, error));
    MLPC_FAIL_IF(mlpc_floats_find_beyond(embeddings, count, FLT_MAX) < count, error,
                 MLPC_ERROR_INPUT,
                 "%s: its vision tower's activations overflow; use an undamaged copy of the model",
                 model->location.name.text);
    return MLPC_OK;
}

mlpc_status mlpc_tower_run(const mlpc_model *model, const mlpc_tower *tower, const mlpc_crop *crop,
                           float *embeddings, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = run(&pool, model, tower, crop, embeddings, error);
    mlpc_pool_clear(&pool);
    return status;
}
