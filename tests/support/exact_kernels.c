/* Each kernel as its formula in kernels/kernels.h reads, in double, rounded once at the end. */
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "tests/support/kernels.h"

static double weight_at(const mlpc_product *product, size_t k, size_t column, size_t per_line) {
    const char *line = (const char *)product->panels + column / MLPC_PANEL * product->panel_stride +
                       k / per_line * product->line_stride;
    float weight;
    mlpc_floats_widen(&weight, line, per_line == 2 ? MLPC_BF16 : MLPC_F32,
                      column % MLPC_PANEL * per_line + k % per_line, 1);
    return weight;
}

static void multiply(const mlpc_product *product, size_t per_line) {
    for (size_t row = 0; row < product->rows; row++) {
        for (size_t column = 0; column < product->columns; column++) {
            double sum = 0;
            for (size_t k = 0; k < product->depth; k++) {
                sum += product->in[row * product->in_stride + k] *
                       weight_at(product, k, column, per_line);
            }
            product->out[row * product->out_stride + column] = (float)sum;
        }
    }
}

static void multiply_bf16(const mlpc_product *product) {
    multiply(product, 2);
}

static void multiply_f32(const mlpc_product *product) {
    multiply(product, 1);
}

static void project_i8(float *out, const int8_t *matrix, const float *scales, const float *in,
                       size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row++) {
        double sum = 0;
        for (size_t column = 0; column < width; column++) {
            sum += (double)in[column] * matrix[row * width + column];
        }
        out[row] = (float)(scales[row] * sum);
    }
}

static void expand_i8(float *out, const int8_t *matrix, const float *scales, const float *in,
                      size_t rows, size_t width) {
    for (size_t column = 0; column < width; column++) {
        double sum = out[column];
        for (size_t row = 0; row < rows; row++) {
            sum += (double)scales[row] * in[row] * matrix[row * width + column];
        }
        out[column] = (float)sum;
    }
}

static float dot(const float *left, const float *right, size_t count) {
    double sum = 0;
    for (size_t index = 0; index < count; index++) {
        sum += (double)left[index] * right[index];
    }
    return (float)sum;
}

static float squared_distance(const float *left, const float *right, size_t count) {
    double sum = 0;
    for (size_t index = 0; index < count; index++) {
        sum += pow((double)left[index] - right[index], 2);
    }
    return (float)sum;
}

static void add_scaled(float *out, const float *left, float factor, const float *right,
                       size_t count) {
    for (size_t index = 0; index < count; index++) {
        out[index] = (float)(left[index] + (double)factor * right[index]);
    }
}

static size_t argmax(const float *values, size_t count) {
    float largest = -INFINITY;
    for (size_t index = 0; index < count; index++) {
        largest = fmaxf(largest, values[index]);
    }
    size_t index = 0;
    while (largest > -INFINITY && values[index] != largest) {
        index++;
    }
    return index;
}

static void rms_norm(float *out, const float *in, const float *weights, float epsilon,
                     size_t count) {
    const double root = sqrt(dot(in, in, count) / (double)count + epsilon);
    for (size_t index = 0; index < count; index++) {
        out[index] = (float)(in[index] / root * weights[index]);
    }
}

static void swiglu(float *gate, const float *up, size_t count) {
    for (size_t index = 0; index < count; index++) {
        const double value = gate[index];
        gate[index] = (float)(value / (1 + exp(-value)) * up[index]);
    }
}

static double softmax(float *values, float scale, size_t count) {
    const double largest = values[argmax(values, count)];
    double sum = 0;
    for (size_t index = 0; index < count; index++) {
        sum += exp((values[index] - largest) * scale);
    }
    for (size_t index = 0; index < count; index++) {
        values[index] = (float)(exp((values[index] - largest) * scale) / sum);
    }
    return largest * scale + log(sum);
}

const mlpc_kernels exact_kernels = {
    .name = "double",
    .multiply_bf16 = multiply_bf16,
    .multiply_f32 = multiply_f32,
    .project_i8 = project_i8,
    .expand_i8 = expand_i8,
    .dot = dot,
    .squared_distance = squared_distance,
    .add_scaled = add_scaled,
    .argmax = argmax,
    .rms_norm = rms_norm,
    .swiglu = swiglu,
    .softmax = softmax,
};
