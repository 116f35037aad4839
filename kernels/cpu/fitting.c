/* Fitting's operations on the host, each on the calling thread. */
#include "kernels/fitting.h"

#include <errno.h>
#include <float.h>
#include <math.h>

#include "base/size.h"

void mlpc_quantise(int8_t *out, float *scales, const float *values, size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row++, values += width, out += width) {
        float largest = 0;
#pragma omp simd reduction(max : largest)
        for (size_t index = 0; index < width; index++) {
            largest = fabsf(values[index]) > largest ? fabsf(values[index]) : largest;
        }
        scales[row] = largest / INT8_MAX;
        const float inverse = scales[row] >= FLT_MIN ? 1 / scales[row] : 0;
#pragma omp simd
        for (size_t index = 0; index < width; index++) {
            const float scaled = values[index] * inverse;
            out[index] = (int8_t)(scaled + copysignf(0.5F, scaled));
        }
    }
}

void mlpc_divide_by_root(float *values, float energy, size_t count) {
    const float scale = energy > 0 ? 1 / sqrtf(energy) : 0;
#pragma omp simd
    for (size_t index = 0; index < count; index++) {
        values[index] *= scale;
    }
}

static void gather(const mlpc_fitting *self, float *out, const mlpc_row_store *store,
                   const uint32_t *picks, size_t count, const float *offset) {
    const size_t width = store->width;
    for (size_t row = 0; row < count; row++, out += width) {
        if (picks[row] == MLPC_NO_ROW) {
            memset(out, 0, width * sizeof *out);
        } else {
            mlpc_floats_widen(out, store->values, MLPC_BF16, picks[row] * width, width);
        }
        if (offset != NULL) {
            self->kernels->add_scaled(out, out, -1, offset, width);
        }
    }
}

static void average(float *mean, const float *values, const float *weights, size_t rows,
                    size_t width) {
    enum { BAND = 1024 };
    for (size_t first = 0; first < width; first += BAND) {
        const size_t count = mlpc_min(BAND, width - first);
        double sums[BAND] = {0};
        double total = 0;
        for (size_t row = 0; row < rows; row++) {
            const double weight = weights[row];
#pragma omp simd
            for (size_t index = 0; index < count; index++) {
                sums[index] += weight * values[row * width + first + index];
            }
            total += weight;
        }
        for (size_t index = 0; index < count; index++) {
            mean[first + index] = (float)(sums[index] / total);
        }
    }
}

static void centre(const mlpc_fitting *self, float *values, mlpc_batch shape, float *means,
                   const float *weights, float unit) {
    (void)self;
    const size_t width = shape.columns;
    for (float *mean = means; mean < means + shape.count * width; mean += width) {
        average(mean, values, weights, shape.rows, width);
        for (size_t row = 0; row < shape.rows; row++, values += width) {
            const float scale = sqrtf(*weights++) / unit;
#pragma omp simd
            for (size_t index = 0; index < width; index++) {
                values[index] = (values[index] - mean[index]) * scale;
            }
        }
    }
}

static void divide_by_roots(const mlpc_fitting *self, float *values, mlpc_batch shape,
                            const float *energies) {
    (void)self;
    for (size_t row = 0; row < shape.count * shape.rows; row++) {
        mlpc_divide_by_root(values + row * shape.columns, energies[row], shape.columns);
    }
}

static void quantise(const mlpc_fitting *self, float *values, mlpc_batch shape, int8_t *out,
                     float *scales) {
    (void)self;
    const size_t width = shape.columns;
    for (size_t row = 0; row < shape.count * shape.rows; row++, values += width, out += width) {
        mlpc_quantise(out, scales + row, values, 1, width);
#pragma omp simd
        for (size_t index = 0; index < width; index++) {
            values[index] = (float)out[index] * scales[row];
        }
    }
}

static void choose(const mlpc_fitting *self, float *scores, mlpc_batch shape, const float *energies,
                   uint32_t *chosen) {
    for (size_t row = 0; row < shape.count * shape.rows; row++, scores += shape.columns) {
        self->kernels->add_scaled(scores, scores, -0.5F, energies, shape.columns);
        chosen[row] = (uint32_t)self->kernels->argmax(scores, shape.columns);
    }
}

static void matmul(const mlpc_fitting *self, float *out, mlpc_batch shape, const float *left,
                   mlpc_orientation left_as, const float *right, mlpc_orientation right_as,
                   size_t depth) {
    for (size_t item = 0; item < shape.count; item++) {
        self->algebra->matmul(out + item * shape.rows * shape.columns, 0, 1,
                              left + item * shape.rows * depth, left_as,
                              right + item * depth * shape.columns, right_as, shape.rows,
                              shape.columns, depth);
    }
}

static void gram(const mlpc_fitting *self, float *out, mlpc_batch shape, float keep,
                 const float *matrix, mlpc_orientation as, size_t depth) {
    const size_t size = shape.rows;
    for (size_t item = 0; item < shape.count; item++) {
        self->algebra->gram(out + item * size * size, keep, matrix + item * size * depth, as, size,
                            depth);
    }
}

static void divide_right(const mlpc_fitting *self, float *values, mlpc_batch shape,
                         const float *lower, mlpc_orientation as) {
    const size_t size = shape.columns;
    for (size_t item = 0; item < shape.count; item++) {
        self->algebra->divide_right(values + item * shape.rows * size, lower + item * size * size,
                                    as, shape.rows, size);
    }
}

static void factor(const mlpc_fitting *self, float *lower, mlpc_batch shape, const float *matrix,
                   const float *ridges, bool *factored) {
    const size_t size = shape.rows;
    memcpy(lower, matrix, mlpc_batch_floats(shape) * sizeof *lower);
    for (size_t item = 0; item < shape.count; item++, lower += size * size) {
        for (size_t index = 0; index < size; index++) {
            lower[index * size + index] += ridges[item];
        }
        factored[item] = self->algebra->cholesky(lower, size);
    }
}

static void eigenvectors(const mlpc_fitting *self, mlpc_pool *scratch, float *vectors,
                         mlpc_batch shape, const float *matrix, float *values) {
    const size_t size = shape.columns;
    float *all_vectors = MLPC_NEW(scratch, float, size *size);
    float *all_values = MLPC_NEW(scratch, float, size);
    for (size_t item = 0; !scratch->failed && item < shape.count; item++) {
        memcpy(all_vectors, matrix + item * size * size, size * size * sizeof *matrix);
        errno = 0;
        const bool solved = self->algebra->eigenvectors(all_vectors, all_values, size);
        scratch->failed |= !solved && errno == ENOMEM;
        memcpy(vectors + item * shape.rows * size, all_vectors, shape.rows * size * sizeof *matrix);
        for (size_t index = 0; index < shape.rows; index++) {
            *values++ = solved ? all_values[index] : NAN;
        }
    }
}

mlpc_fitting mlpc_fitting_on(mlpc_backend *device, const mlpc_kernels *kernels,
                             const mlpc_algebra *algebra) {
    static const mlpc_fit_operations host = {.gather = gather,
                                             .centre = centre,
                                             .divide_by_roots = divide_by_roots,
                                             .quantise = quantise,
                                             .choose = choose,
                                             .matmul = matmul,
                                             .gram = gram,
                                             .divide_right = divide_right,
                                             .factor = factor,
                                             .eigenvectors = eigenvectors};
    return (mlpc_fitting){device != NULL ? device->fitting : &host, kernels, algebra, device};
}
