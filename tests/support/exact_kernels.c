/* Each kernel as its formula in kernels/kernels.h reads, in double, rounded once at the end. */
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "kernels/low_bit.h"
#include "tests/support/kernels.h"

static double low_bit_weight(const uint8_t *panel, size_t k, size_t column, size_t depth,
                             size_t bits) {
    const uint8_t *bytes = panel + mlpc_low_bit_header_bytes(depth) +
                           k / MLPC_GROUP * bits * MLPC_LINE_BYTES + column * 4 + k % 4;
    const size_t quad = k % MLPC_GROUP / 4;
    size_t spare = 0;
    for (size_t line = 0; line < bits; line++) {
        spare |= (size_t)(bytes[line * MLPC_LINE_BYTES] >> bits) << (line * (8 - bits));
    }
    const size_t level =
        (quad < bits ? bytes[quad * MLPC_LINE_BYTES] : spare >> ((quad - bits) * bits)) %
        ((size_t)1 << bits);
    float scale;
    memcpy(&scale, panel + column * sizeof scale, sizeof scale);
    return (double)scale * (int8_t)panel[MLPC_LINE_BYTES + k / 64 * MLPC_PANEL + column] *
           ((double)level - (double)((size_t)1 << (bits - 1)));
}

static double weight_at(const mlpc_product *product, size_t k, size_t column,
                        mlpc_panel_format format) {
    const void *panel = (const char *)product->panels + column / MLPC_PANEL * product->panel_stride;
    column %= MLPC_PANEL;
    if (format == MLPC_PANELS_INT8) {
        const mlpc_int8_group *group = (const mlpc_int8_group *)panel + k / MLPC_GROUP;
        const int8_t *pair = group->lines[k % MLPC_GROUP / 2][column];
        return (double)pair[k % 2] * mlpc_bf16_widen(group->scales[column]);
    }
    if (format == MLPC_PANELS_LOW_BIT) {
        return low_bit_weight(panel, k, column, product->depth, (size_t)product->bits);
    }
    float weight;
    if (format == MLPC_PANELS_BF16) {
        mlpc_floats_widen(&weight, panel, MLPC_BF16, (k / 2 * MLPC_PANEL + column) * 2 + k % 2, 1);
    } else {
        mlpc_floats_widen(&weight, (const char *)panel + k * product->line_stride,
                          format == MLPC_PANELS_F16 ? MLPC_F16 : MLPC_F32, column, 1);
    }
    return weight;
}

static double input_at(const mlpc_product *product, size_t row, size_t k,
                       mlpc_panel_format format) {
    const float *in = product->in + row * product->in_stride;
    if (format == MLPC_PANELS_LOW_BIT) {
        return (double)((const int8_t *)in)[k] *
               in[mlpc_block_sums_index(product->depth) + mlpc_step_blocks(product->depth)];
    }
    if (format != MLPC_PANELS_INT8) {
        return in[k];
    }
    int16_t value;
    memcpy(&value, (const char *)in + k * sizeof value, sizeof value);
    return (double)value * in[mlpc_encoded_scale_index(product->depth)];
}

static void matmul(const mlpc_product *product, mlpc_panel_format format) {
    for (size_t row = 0; row < product->rows; row++) {
        for (size_t column = 0; column < product->columns; column++) {
            double sum = 0;
            for (size_t k = 0; k < product->depth; k++) {
                sum += input_at(product, row, k, format) * weight_at(product, k, column, format);
            }
            product->out[row * product->out_stride + column] = (float)sum;
        }
    }
}

static void multiply_bf16(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_BF16);
}

static void multiply_int8(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_INT8);
}

static void multiply_f32(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_F32);
}

/* The encoding's error is bounded by the tests of the backend. */
static void encode_int16(float *out, const float *in, size_t depth) {
    mlpc_kernels_reference.multipliers[MLPC_PANELS_INT8].encode(out, in, depth);
}

static void encode_int8(float *out, const float *in, size_t depth) {
    mlpc_kernels_reference.multipliers[MLPC_PANELS_LOW_BIT].encode(out, in, depth);
}

static void multiply_f16(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_F16);
}

static void multiply_low_bit(const mlpc_product *product) {
    matmul(product, MLPC_PANELS_LOW_BIT);
}

static double transformed(const double *values, size_t size, size_t index) {
    double sum = 0;
    for (size_t k = 0; k < size; k++) {
        sum += __builtin_parityl(k & index) ? -values[k] : values[k];
    }
    return sum;
}

static void hadamard(float *out, const float *in, const float *factors, size_t depth) {
    const size_t size = mlpc_hadamard_size(depth);
    const size_t rest = depth - size;
    double *first = MLPC_NEW(&test_pool, double, 2 * depth);
    double *second = first + depth;
    for (size_t k = 0; k < depth; k++) {
        first[k] = (double)in[k] * factors[k];
    }
    for (size_t k = 0; k < depth; k++) {
        second[k] = (k < size ? transformed(first, size, k) : first[k]) * factors[depth + k];
    }
    for (size_t k = 0; k < depth; k++) {
        out[k] =
            (float)(rest > 0 && k >= rest ? transformed(second + rest, size, k - rest) : second[k]);
    }
}

static size_t find(const float *values, float least, size_t count) {
    size_t first = count;
    for (size_t index = count; index-- > 0;) {
        first = values[index] >= least ? index : first;
    }
    return first;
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

static int int4_at(const int8_t *matrix, size_t row, size_t column, size_t width) {
    const uint8_t byte =
        (uint8_t)matrix[(row * ((width + 31) / 32) + column / 32) * 16 + column % 16];
    const int bits = column % 32 < 16 ? byte % 16 : byte / 16;
    return bits < 8 ? bits : bits - 16;
}

static void project_i4(float *out, const int8_t *matrix, const float *scales, const float *in,
                       size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row++) {
        double sum = 0;
        for (size_t column = 0; column < width; column++) {
            sum += (double)in[column] * int4_at(matrix, row, column, width);
        }
        out[row] = (float)(scales[row] * sum);
    }
}

static void expand_i4(float *out, const int8_t *matrix, const float *scales, const float *in,
                      size_t rows, size_t width) {
    for (size_t column = 0; column < width; column++) {
        double sum = out[column];
        for (size_t row = 0; row < rows; row++) {
            sum += (double)scales[row] * in[row] * int4_at(matrix, row, column, width);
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

static void activate(float *values, mlpc_activation activation, size_t count) {
    for (size_t index = 0; index < count; index++) {
        const double x = values[index];
        const double results[] = {
            [MLPC_SILU] = x / (1 + exp(-x)),
            [MLPC_SIGMOID] = 1 / (1 + exp(-x)),
            [MLPC_GELU] = x / 2 * (1 + erf(x / sqrt(2))),
            [MLPC_GELU_TANH] = x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))),
        };
        values[index] = (float)results[activation];
    }
}

static void delta_step(const mlpc_delta_step *step) {
    for (size_t column = 0; column < step->value_size; column++) {
        float *state = step->state + column;
        double surprise = step->value[column];
        double out = 0;
        for (size_t row = 0; row < step->key_size; row++) {
            surprise -= (double)step->decay * state[row * step->value_size] * step->key[row];
        }
        for (size_t row = 0; row < step->key_size; row++, state += step->value_size) {
            const double next =
                (double)step->decay * *state + surprise * step->rate * step->key[row];
            out += next * step->query[row];
            *state = (float)next;
        }
        step->out[column] = (float)out;
        step->value[column] = (float)surprise;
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
    .multipliers = {[MLPC_PANELS_BF16] = {NULL, multiply_bf16},
                    [MLPC_PANELS_INT8] = {encode_int16, multiply_int8},
                    [MLPC_PANELS_F32] = {NULL, multiply_f32},
                    [MLPC_PANELS_F16] = {NULL, multiply_f16},
                    [MLPC_PANELS_LOW_BIT] = {encode_int8, multiply_low_bit}},
    .hadamard = hadamard,
    .round_f16 = mlpc_floats_round_f16,
    .find = find,
    .project_i8 = project_i8,
    .expand_i8 = expand_i8,
    .project_i4 = project_i4,
    .expand_i4 = expand_i4,
    .dot = dot,
    .squared_distance = squared_distance,
    .add_scaled = add_scaled,
    .argmax = argmax,
    .rms_norm = rms_norm,
    .swiglu = swiglu,
    .activate = activate,
    .delta_step = delta_step,
    .softmax = softmax,
};
