/* Rows wait in a buffer, and are then added by one product for each tile of the lower triangle. So
 * the threads share no sum, and the result does not depend on them. */
#include "quantise/moments.h"

#include <math.h>
#include <stdlib.h>

#include "base/threads.h"

enum { BUFFER_ROWS = 768, TILE = 192, TILE_FLOATS = TILE * TILE };

/* An attention sink's activations are thousands of times the others', and would leave no room for
 * them. A row counts as if its energy were at most this many times the median. */
static const float LARGEST_ENERGY = 16;

struct mlpc_input_moments {
    const mlpc_kernels *kernels;
    const mlpc_algebra *algebra;
    int threads;
    size_t depth;
    size_t bands;  /* of TILE inputs, the last padded with zeros */
    float *tiles;  /* [bands × (bands + 1) / 2, TILE, TILE], row by row */
    float *buffer; /* [bands, BUFFER_ROWS, TILE] */
    size_t count;
    float median; /* energy, in the latest full buffer */
    float weights[BUFFER_ROWS];
    float energies[BUFFER_ROWS];
};

static size_t count_tiles(size_t bands) {
    return bands * (bands + 1) / 2;
}

size_t mlpc_input_moments_bytes(size_t depth) {
    const size_t bands = mlpc_divide_up(depth, TILE);
    return (count_tiles(bands) * TILE_FLOATS + bands * BUFFER_ROWS * TILE) * sizeof(float);
}

mlpc_input_moments *mlpc_input_moments_create(mlpc_pool *pool, const mlpc_kernels *kernels,
                                              const mlpc_algebra *algebra, int threads,
                                              size_t depth) {
    mlpc_input_moments *self = MLPC_NEW(pool, mlpc_input_moments, 1);
    const size_t bands = mlpc_divide_up(depth, TILE);
    if (self != NULL) {
        *self =
            (mlpc_input_moments){kernels,
                                 algebra,
                                 threads,
                                 depth,
                                 bands,
                                 .tiles = MLPC_NEW(pool, float, count_tiles(bands) * TILE_FLOATS),
                                 .buffer = MLPC_NEW(pool, float, bands *BUFFER_ROWS *TILE)};
    }
    return pool->failed ? NULL : self;
}

static float *band_of(const mlpc_input_moments *self, size_t band) {
    return self->buffer + band * BUFFER_ROWS * TILE;
}

static void scale_bands(void *context, mlpc_indices range) {
    const mlpc_input_moments *self = context;
    for (size_t band = range.first; band < range.end; band++) {
        float *values = band_of(self, band);
        for (size_t row = 0; row < self->count; row++, values += TILE) {
            const float factor = sqrtf(self->weights[row]);
#pragma omp simd
            for (size_t index = 0; index < TILE; index++) {
                values[index] *= factor;
            }
        }
    }
}

static void add_to_tiles(void *context, mlpc_indices range) {
    const mlpc_input_moments *self = context;
    for (size_t index = range.first, down = 0; index < range.end; index++) {
        while (count_tiles(down + 1) <= index) {
            down++;
        }
        const size_t across = index - count_tiles(down);
        float *tile = self->tiles + index * TILE_FLOATS;
        if (across == down) {
            self->algebra->gram(tile, 1, band_of(self, down), MLPC_TRANSPOSED, TILE, self->count);
        } else {
            self->algebra->matmul(tile, 1, 1, band_of(self, down), MLPC_TRANSPOSED,
                                  band_of(self, across), MLPC_AS_IS, TILE, TILE, self->count);
        }
    }
}

static int ascending(const void *left, const void *right) {
    const float a = *(const float *)left;
    const float b = *(const float *)right;
    return (a > b) - (a < b);
}

static void flush(mlpc_input_moments *self) {
    if (self->count == 0) {
        return;
    }
    if (self->count == BUFFER_ROWS || self->median == 0) {
        float sorted[BUFFER_ROWS];
        memcpy(sorted, self->energies, sizeof sorted);
        qsort(sorted, self->count, sizeof *sorted, ascending);
        self->median = sorted[self->count / 2];
    }
    for (size_t row = 0; row < self->count; row++) {
        if (self->energies[row] > LARGEST_ENERGY * self->median) {
            self->weights[row] *= LARGEST_ENERGY * self->median / self->energies[row];
        }
    }
    mlpc_parallel_for(self->threads, self->bands, scale_bands, self);
    mlpc_parallel_loop((mlpc_loop){self->threads, count_tiles(self->bands), .is_long = true},
                       add_to_tiles, self);
    self->count = 0;
}

void mlpc_input_moments_add(mlpc_input_moments *self, const float *row, float weight) {
    for (size_t first = 0; first < self->depth; first += TILE) {
        memcpy(band_of(self, first / TILE) + self->count * TILE, row + first,
               mlpc_min(TILE, self->depth - first) * sizeof *row);
    }
    self->weights[self->count] = weight;
    self->energies[self->count] = self->kernels->dot(row, row, self->depth);
    if (++self->count == BUFFER_ROWS) {
        flush(self);
    }
}

void mlpc_input_moments_finish(mlpc_input_moments *self, float *out) {
    const size_t depth = self->depth;
    const float *tile = self->tiles;
    flush(self);
    for (size_t top = 0; top < depth; top += TILE) {
        for (size_t left = 0; left <= top; left += TILE, tile += TILE_FLOATS) {
            for (size_t row = top; row < mlpc_min(top + TILE, depth); row++) {
                for (size_t column = left; column < mlpc_min(left + TILE, row + 1); column++) {
                    out[row * depth + column] = out[column * depth + row] =
                        tile[(row - top) * TILE + column - left];
                }
            }
        }
    }
}
