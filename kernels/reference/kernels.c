/* The plain version of every kernel: the oracle for the others, and the path for any processor. */
#include "kernels/kernels.h"

#include <math.h>
#include <stdbool.h>

#include "base/dtype.h"
#include "base/size.h"
#include "formats/directions.h"
#include "kernels/reference/low_bit.h"
#include "kernels/reference/sparse.h"

static void read_weights(float *weights, const mlpc_product *product, size_t panel, size_t k,
                         mlpc_dtype dtype) {
    const bool is_bf16 = dtype == MLPC_BF16;
    const char *line = (const char *)product->panels + panel * product->panel_stride +
                       (is_bf16 ? k / 2 * MLPC_LINE_BYTES : k * product->line_stride);
    if (!is_bf16) {
        mlpc_floats_widen(weights, line, dtype, 0, MLPC_PANEL);
        return;
    }
    mlpc_bf16 pairs[MLPC_PANEL][2];
    memcpy(pairs, line, sizeof pairs);
    for (size_t column = 0; column < MLPC_PANEL; column++) {
        weights[column] = mlpc_bf16_widen(pairs[column][k % 2]);
    }
}

static void multiply_block(const mlpc_product *product, size_t first_row, size_t rows, size_t panel,
                           float (*sums)[MLPC_PANEL], mlpc_dtype dtype) {
    for (size_t k = 0; k < product->depth; k++) {
        float weights[MLPC_PANEL];
        read_weights(weights, product, panel, k, dtype);
        for (size_t row = 0; row < rows; row++) {
            const float input = product->in[(first_row + row) * product->in_stride + k];
            for (size_t column = 0; column < MLPC_PANEL; column++) {
                sums[row][column] += input * weights[column];
            }
        }
    }
}

static void matmul(const mlpc_product *product, mlpc_dtype dtype) {
    enum { BLOCK_ROWS = 16 };
    for (size_t column = 0; column < product->columns; column += MLPC_PANEL) {
        const size_t columns = mlpc_min(MLPC_PANEL, product->columns - column);
        for (size_t first = 0; first < product->rows; first += BLOCK_ROWS) {
            const size_t rows = mlpc_min(BLOCK_ROWS, product->rows - first);
            float sums[BLOCK_ROWS][MLPC_PANEL] = {{0}};
            multiply_block(product, first, rows, column / MLPC_PANEL, sums, dtype);
            for (size_t row = 0; row < rows; row++) {
                memcpy(product->out + (first + row) * product->out_stride + column, sums[row],
                       columns * sizeof(float));
            }
        }
    }
}

static void multiply_bf16(const mlpc_product *product) {
    matmul(product, MLPC_BF16);
}

static void multiply_f32(const mlpc_product *product) {
    matmul(product, MLPC_F32);
}

static void multiply_f16(const mlpc_product *product) {
    matmul(product, MLPC_F16);
}

static void encode_int16(float *out, const float *in, size_t depth) {
    const float largest = mlpc_floats_magnitude(in, depth);
    const bool encodes = isfinite(largest) && largest >= MLPC_SMALLEST_ENCODED;
    for (size_t k = 0; k < 2 * mlpc_encoded_scale_index(depth); k++) {
        const int16_t value =
            (int16_t)(encodes && k < depth ? lrintf(in[k] * (INT16_MAX / largest)) : 0);
        memcpy((char *)out + k * sizeof value, &value, sizeof value);
    }
    out[mlpc_encoded_scale_index(depth)] = isfinite(largest) ? largest / INT16_MAX : NAN;
}

static void add_int8_group(float *sums, const mlpc_int8_group *group, const float *encoded) {
    int16_t in[MLPC_GROUP / 2][2];
    memcpy(in, encoded, sizeof in);
    int32_t whole[MLPC_PANEL] = {0};
    for (size_t line = 0; line < MLPC_GROUP / 2; line++) {
        for (size_t column = 0; column < MLPC_PANEL; column++) {
            whole[column] += in[line][0] * group->lines[line][column][0] +
                             in[line][1] * group->lines[line][column][1];
        }
    }
    for (size_t column = 0; column < MLPC_PANEL; column++) {
        sums[column] += (float)whole[column] * mlpc_bf16_widen(group->scales[column]);
    }
}

static void multiply_int8(const mlpc_product *product) {
    for (size_t first = 0; first < product->columns; first += MLPC_PANEL) {
        const mlpc_int8_group *groups = (const void *)((const char *)product->panels +
                                                       first / MLPC_PANEL * product->panel_stride);
        for (size_t row = 0; row < product->rows; row++) {
            const float *in = product->in + row * product->in_stride;
            float sums[MLPC_PANEL] = {0};
            for (size_t k = 0; k < product->depth; k += MLPC_GROUP) {
                add_int8_group(sums, &groups[k / MLPC_GROUP], in + k / 2);
            }
            for (size_t column = 0; column < mlpc_min(MLPC_PANEL, product->columns - first);
                 column++) {
                product->out[row * product->out_stride + first + column] =
                    sums[column] * in[mlpc_encoded_scale_index(product->depth)];
            }
        }
    }
}

static void project_i8(float *out, const int8_t *matrix, const float *scales, const float *in,
                       size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row++) {
        float sum = 0;
        for (size_t index = 0; index < width; index++) {
            sum += (float)matrix[row * width + index] * in[index];
        }
        out[row] = scales[row] * sum;
    }
}

static void expand_i8(float *out, const int8_t *matrix, const float *scales, const float *in,
                      size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row++) {
        const float factor = scales[row] * in[row];
        for (size_t index = 0; index < width; index++) {
            out[index] += factor * (float)matrix[row * width + index];
        }
    }
}

static void project_i4(float *out, const int8_t *matrix, const float *scales, const float *in,
                       size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row++, matrix += mlpc_int4_row_bytes(width)) {
        float sum = 0;
        for (size_t index = 0; index < width; index++) {
            sum += (float)mlpc_int4_at(matrix, index) * in[index];
        }
        out[row] = scales[row] * sum;
    }
}

static void expand_i4(float *out, const int8_t *matrix, const float *scales, const float *in,
                      size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row++, matrix += mlpc_int4_row_bytes(width)) {
        const float factor = scales[row] * in[row];
        for (size_t index = 0; index < width; index++) {
            out[index] += factor * (float)mlpc_int4_at(matrix, index);
        }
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
        const double difference = left[index] - right[index];
        sum += difference * difference;
    }
    return (float)sum;
}

static void add_scaled(float *out, const float *left, float factor, const float *right,
                       size_t count) {
    for (size_t index = 0; index < count; index++) {
        out[index] = left[index] + factor * right[index];
    }
}

static size_t argmax(const float *values, size_t count) {
    size_t best = 0;
    float largest = -INFINITY;
    for (size_t index = 0; index < count; index++) {
        if (values[index] > largest) {
            largest = values[index];
            best = index;
        }
    }
    return best;
}

static size_t find(const float *values, float least, size_t count) {
    size_t index = 0;
    while (index < count && !(values[index] >= least)) {
        index++;
    }
    return index;
}

static void rms_norm(float *out, const float *in, const float *weights, float epsilon,
                     size_t count) {
    const float scale = 1 / sqrtf(dot(in, in, count) / (float)count + epsilon);
    for (size_t index = 0; index < count; index++) {
        out[index] = in[index] * scale * weights[index];
    }
}

static void swiglu(float *gate, const float *up, size_t count) {
    for (size_t index = 0; index < count; index++) {
        gate[index] = gate[index] / (1 + expf(-gate[index])) * up[index];
    }
}

static float activated(float x, mlpc_activation activation) {
    switch (activation) {
    case MLPC_SILU:
        return x / (1 + expf(-x));
    case MLPC_SIGMOID:
        return 1 / (1 + expf(-x));
    case MLPC_GELU:
        return 0.5F * x * erfcf(-x * (float)M_SQRT1_2);
    default:
        return x / (1 + expf(-2 * sqrtf((float)M_2_PI) * (x + 0.044715F * x * x * x)));
    }
}

static void activate(float *values, mlpc_activation activation, size_t count) {
    for (size_t index = 0; index < count; index++) {
        values[index] = activated(values[index], activation);
    }
}

static void delta_step(const mlpc_delta_step *step) {
    const size_t stride = step->value_size;
    for (size_t column = 0; column < stride; column++) {
        float *state = step->state + column;
        float recalled = 0;
        for (size_t row = 0; row < step->key_size; row++) {
            recalled += step->key[row] * state[row * stride];
        }
        step->value[column] -= step->decay * recalled;
        const float change = step->rate * step->value[column];
        float sum = 0;
        for (size_t row = 0; row < step->key_size; row++) {
            state[row * stride] = step->decay * state[row * stride] + step->key[row] * change;
            sum += step->query[row] * state[row * stride];
        }
        step->out[column] = sum;
    }
}

static double softmax(float *values, float scale, size_t count) {
    const float largest = values[argmax(values, count)];
    double sum = 0;
    for (size_t index = 0; index < count; index++) {
        values[index] = expf((values[index] - largest) * scale);
        sum += values[index];
    }
    for (size_t index = 0; index < count; index++) {
        values[index] = (float)(values[index] / sum);
    }
    return (double)largest * scale + log(sum);
}

const mlpc_kernels mlpc_kernels_reference = {
    .name = "scalar",
    .multipliers = {[MLPC_PANELS_BF16] = {NULL, multiply_bf16, multiply_sparse_bf16},
                    [MLPC_PANELS_INT8] = {encode_int16, multiply_int8, multiply_sparse_int8},
                    [MLPC_PANELS_F32] = {NULL, multiply_f32},
                    [MLPC_PANELS_F16] = {NULL, multiply_f16},
                    [MLPC_PANELS_LOW_BIT] = {encode_int8, multiply_low_bit}},
    .hadamard = hadamard,
    .project_i8 = project_i8,
    .expand_i8 = expand_i8,
    .project_i4 = project_i4,
    .expand_i4 = expand_i4,
    .round_f16 = mlpc_floats_round_f16,
    .dot = dot,
    .squared_distance = squared_distance,
    .add_scaled = add_scaled,
    .argmax = argmax,
    .find = find,
    .rms_norm = rms_norm,
    .swiglu = swiglu,
    .activate = activate,
    .delta_step = delta_step,
    .softmax = softmax,
};
