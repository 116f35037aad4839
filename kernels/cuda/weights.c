/* Puts weight matrices on the GPU, in the layouts of mlpc_cuda_matrix. */
#include "base/random.h"
#include "base/threads.h"
#include "kernels/cuda/gpu.h"
#include "kernels/low_bit.h"

_Static_assert((int)MLPC_SCALE_GROUP == (int)MLPC_GROUP, "INT8 weights are those of the CPU");
_Static_assert((int)MLPC_STEP_GROUP == (int)MLPC_STEP_BLOCK && (int)MLPC_TILE == (int)MLPC_PANEL,
               "a tile of low-bit weights is one of the CPU's panels");

static size_t value_bytes(const mlpc_cuda_matrix *matrix) {
    return matrix->bits / 8;
}

static void convert_row(const mlpc_cuda_matrix *matrix, void *values, mlpc_bf16 *scales,
                        const mlpc_weights *part, size_t row) {
    const size_t depth = matrix->depth;
    if (matrix->scales == NULL) {
        mlpc_floats_round(values, part->values, part->dtype, row * depth, depth);
        return;
    }
    for (size_t done = 0; done < depth; done += MLPC_GROUP) {
        *scales++ = mlpc_quantise_group((int8_t *)values + done, part->values, part->dtype,
                                        row * depth + done, mlpc_min(MLPC_GROUP, depth - done));
    }
}

typedef struct conversion {
    const mlpc_cuda_matrix *matrix;
    char *values;
    mlpc_bf16 *scales;
    const mlpc_weights *part;
    size_t first_row;
} conversion;

static void convert_rows(void *context, mlpc_indices range) {
    const conversion *job = context;
    const size_t stride = job->matrix->stride;
    for (size_t row = range.first; row < range.end; row++) {
        convert_row(job->matrix, job->values + row * stride * value_bytes(job->matrix),
                    job->scales + row * (stride / MLPC_GROUP), job->part, job->first_row + row);
    }
}

/* `first` is the part's place in the matrix. */
static bool upload_part(mlpc_backend *self, const mlpc_cuda_matrix *matrix,
                        const mlpc_weights *part, size_t first) {
    const size_t row_bytes = matrix->stride * value_bytes(matrix);
    const size_t groups = matrix->stride / MLPC_GROUP;
    const size_t slab = mlpc_slab_columns(matrix);
    mlpc_pool pool = {0};
    char *values = mlpc_pool_alloc(&pool, slab, row_bytes);
    mlpc_bf16 *scales = MLPC_NEW(&pool, mlpc_bf16, slab * groups);
    const bool has_room = !pool.failed;
    for (size_t done = 0; has_room && done < part->rows; done += slab) {
        const size_t rows = mlpc_min(slab, part->rows - done);
        mlpc_parallel_for(self->threads, rows, convert_rows,
                          &(conversion){matrix, values, scales, part, done});
        self->upload(self, (char *)matrix->values + (first + done) * row_bytes, values,
                     rows * row_bytes);
        if (matrix->scales != NULL) {
            self->upload(self, (mlpc_bf16 *)matrix->scales + (first + done) * groups, scales,
                         rows * groups * sizeof *scales);
        }
    }
    mlpc_pool_clear(&pool);
    return has_room;
}

/* With its shape and its biases; or NULL. */
static mlpc_matrix *begin_matrix(mlpc_backend *self, const mlpc_weights *parts, size_t part_count,
                                 size_t depth, mlpc_weight_type type) {
    mlpc_pool *pool = ((mlpc_gpu *)self)->pool;
    mlpc_matrix *loaded = MLPC_NEW(pool, mlpc_matrix, 1);
    mlpc_cuda_matrix matrix = {
        .bits = (size_t)mlpc_weight_types[type].bits,
        .depth = depth,
        .stride = mlpc_round_up(depth, mlpc_is_calibrated(type) ? MLPC_STEP_GROUP : MLPC_GROUP)};
    bool has_biases = false;
    for (size_t part = 0; part < part_count; part++) {
        matrix.columns += parts[part].rows;
        has_biases |= parts[part].biases != NULL;
    }
    float *biases = has_biases ? self->allocate(self, pool, matrix.columns * sizeof *biases) : NULL;
    if (pool->failed) {
        return NULL;
    }
    for (size_t part = 0, first = 0; part < part_count; first += parts[part++].rows) {
        if (parts[part].biases != NULL) {
            self->upload(self, biases + first, parts[part].biases,
                         parts[part].rows * sizeof *biases);
        }
    }
    matrix.biases = biases;
    loaded->device = matrix;
    return loaded;
}

static void *allocate_weights(mlpc_backend *self, size_t bytes) {
    self->matrix_bytes += bytes;
    return self->allocate(self, ((mlpc_gpu *)self)->pool, bytes);
}

static const mlpc_matrix *load_matrix(mlpc_backend *self, const mlpc_weights *parts,
                                      size_t part_count, size_t depth, mlpc_weight_type type) {
    mlpc_pool *pool = ((mlpc_gpu *)self)->pool;
    mlpc_matrix *loaded = begin_matrix(self, parts, part_count, depth, type);
    if (loaded == NULL) {
        return NULL;
    }
    mlpc_cuda_matrix *matrix = &loaded->device;
    const size_t count = matrix->columns * matrix->stride;
    if (type == MLPC_WEIGHTS_INT8) {
        matrix->scales = allocate_weights(self, count / MLPC_GROUP * sizeof(mlpc_bf16));
    }
    matrix->values = allocate_weights(self, count * value_bytes(matrix));
    for (size_t part = 0, first = 0; !pool->failed && part < part_count;
         first += parts[part++].rows) {
        pool->failed = !upload_part(self, matrix, &parts[part], first);
    }
    return pool->failed ? NULL : loaded;
}

/* Each column's four levels from `k` on, as the top bits of signed bytes. */
static void read_quads(uint32_t *quads, const uint8_t *lines, size_t k, int bits) {
    const uint8_t *group = lines + k / MLPC_GROUP * (size_t)bits * MLPC_LINE_BYTES;
    for (size_t column = 0; column < MLPC_TILE; column++) {
        quads[column] = 0x80808080U;
    }
    for (int line = 0; line < bits; line++) {
        const mlpc_piece piece = mlpc_piece_of((int)(k % MLPC_GROUP / MLPC_QUAD), line, bits);
        uint32_t words[MLPC_TILE];
        memcpy(words, group + (size_t)line * MLPC_LINE_BYTES, sizeof words);
        for (size_t column = 0; piece.mask != 0 && column < MLPC_TILE; column++) {
            quads[column] ^= (words[column] >> piece.shift & piece.mask * 0x01010101U)
                             << (8 - bits);
        }
    }
}

/* `words` is zeroed. */
static void repack_group(uint32_t *words, const uint8_t *lines, size_t first, int bits) {
    for (size_t k = 0; k < MLPC_STEP_GROUP; k += MLPC_QUAD) {
        uint32_t quads[MLPC_TILE];
        read_quads(quads, lines, first + k, bits);
        for (size_t column = 0; column < MLPC_TILE; column++) {
            const size_t lane = column % 8 * 4 + k / 16;
            const size_t quad = k % 16 / 2 + column / 8;
            words[4 * lane + quad / 2] |= (quads[column] & 0xf0f0f0f0U) >> (quad % 2 * 4);
            for (size_t plane = 4; plane < (size_t)bits; plane++) {
                words[plane * MLPC_WARP + lane] |= (quads[column] >> (7 - plane) & 0x01010101U)
                                                   << quad;
            }
        }
    }
}

/* Host memory, for some tiles. */
typedef struct repacking {
    const mlpc_cuda_matrix *matrix;
    const uint8_t *panels;
    uint32_t *words;
    int8_t *steps;
    float *scales;
} repacking;

static size_t tile_words(const mlpc_cuda_matrix *matrix) {
    return matrix->stride / MLPC_STEP_GROUP * matrix->bits * MLPC_WARP;
}

static size_t tile_steps(const mlpc_cuda_matrix *matrix) {
    return matrix->stride / MLPC_STEP_GROUP * MLPC_TILE;
}

static void repack_tiles(void *context, mlpc_indices range) {
    const repacking *job = context;
    const mlpc_cuda_matrix *matrix = job->matrix;
    const int bits = (int)matrix->bits;
    for (size_t tile = range.first; tile < range.end; tile++) {
        const uint8_t *panel = job->panels + tile * mlpc_low_bit_panel_bytes(matrix->depth, bits);
        float *scales = memcpy(job->scales + tile * MLPC_TILE, panel, MLPC_TILE * sizeof *scales);
        for (size_t column = 0; column < MLPC_TILE; column++) {
            scales[column] /= (float)(1 << (8 - bits));
        }
        memcpy(job->steps + tile * tile_steps(matrix), panel + MLPC_LINE_BYTES, tile_steps(matrix));
        uint32_t *words =
            memset(job->words + tile * tile_words(matrix), 0, tile_words(matrix) * sizeof *words);
        for (size_t k = 0; k < matrix->stride; k += MLPC_STEP_GROUP) {
            repack_group(words, panel + mlpc_low_bit_header_bytes(matrix->depth), k, bits);
            words += matrix->bits * MLPC_WARP;
        }
    }
}

static bool upload_tiles(mlpc_backend *self, const mlpc_cuda_matrix *matrix,
                         const uint8_t *panels) {
    MLPC_SCOPED_POOL pool = {0};
    const size_t tiles = mlpc_divide_up(matrix->columns, MLPC_TILE);
    const size_t slab = mlpc_divide_up(mlpc_slab_columns(matrix), MLPC_TILE);
    repacking job = {.matrix = matrix,
                     .words = MLPC_NEW(&pool, uint32_t, slab * tile_words(matrix)),
                     .steps = MLPC_NEW(&pool, int8_t, slab * tile_steps(matrix)),
                     .scales = MLPC_NEW(&pool, float, slab *MLPC_TILE)};
    for (size_t done = 0; !pool.failed && done < tiles; done += slab) {
        const size_t count = mlpc_min(slab, tiles - done);
        job.panels = panels + done * mlpc_low_bit_panel_bytes(matrix->depth, (int)matrix->bits);
        mlpc_parallel_for(self->threads, count, repack_tiles, &job);
        self->upload(self, (uint32_t *)matrix->values + done * tile_words(matrix), job.words,
                     count * tile_words(matrix) * sizeof *job.words);
        self->upload(self, (int8_t *)matrix->steps + done * tile_steps(matrix), job.steps,
                     count * tile_steps(matrix));
        self->upload(self, (float *)matrix->scales + done * MLPC_TILE, job.scales,
                     count * MLPC_TILE * sizeof *job.scales);
    }
    return !pool.failed;
}

static const mlpc_matrix *load_calibrated(mlpc_backend *self, const mlpc_weights *parts,
                                          size_t part_count, size_t depth,
                                          const mlpc_calibrated *weights) {
    mlpc_pool *pool = ((mlpc_gpu *)self)->pool;
    mlpc_matrix *loaded = begin_matrix(self, parts, part_count, depth, weights->type);
    if (loaded == NULL) {
        return NULL;
    }
    mlpc_cuda_matrix *matrix = &loaded->device;
    const size_t tiles = mlpc_divide_up(matrix->columns, MLPC_TILE);
    const size_t factor_bytes = 2 * depth * sizeof *weights->factors;
    matrix->values = allocate_weights(self, tiles * tile_words(matrix) * sizeof(uint32_t));
    matrix->steps = allocate_weights(self, tiles * tile_steps(matrix));
    matrix->scales = allocate_weights(self, tiles * MLPC_TILE * sizeof(float));
    loaded->factors = mlpc_backend_copy_of(self, pool, weights->factors, factor_bytes);
    loaded->encoding = mlpc_key_of_bytes(weights->factors, factor_bytes) | 1;
    pool->failed = pool->failed || !upload_tiles(self, matrix, weights->panels);
    return pool->failed ? NULL : loaded;
}

void mlpc_gpu_add_weights(mlpc_backend *backend) {
    backend->load_matrix = load_matrix;
    backend->load_calibrated = load_calibrated;
}
