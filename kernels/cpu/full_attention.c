/* Unmasked attention over an image's patches. A thread lays a head's keys and values out as panels,
 * and passes blocks of queries over them. */
#include <math.h>

#include "kernels/cpu/cpu.h"

enum { QUERY_BLOCK = 24, LEAST_QUERIES = 8 * QUERY_BLOCK };

/* The right operand of a product, and room for the left one's encoded rows. */
typedef struct operand {
    const mlpc_multiplier *multiplier;
    mlpc_panel_format format;
    size_t columns;
    size_t depth;
    float *panels;
    float *encoded;
} operand;

static size_t panel_floats(const operand *right) {
    return mlpc_panel_bytes(right->format, right->depth) / sizeof(float);
}

static size_t operand_floats(const operand *right) {
    return mlpc_divide_up(right->columns, MLPC_PANEL) * panel_floats(right) +
           QUERY_BLOCK * mlpc_encoded_floats(right->depth);
}

static float *place(operand *right, float *memory) {
    right->encoded = memory;
    right->panels = memory + QUERY_BLOCK * mlpc_encoded_floats(right->depth);
    return memory + operand_floats(right);
}

/* B[k][column] is values[k × depth_stride + column × column_stride]. */
static void lay_out(const operand *right, const float *values, size_t depth_stride,
                    size_t column_stride) {
    for (size_t first = 0; first < right->columns; first += MLPC_PANEL) {
        float *panel = right->panels + first / MLPC_PANEL * panel_floats(right);
        mlpc_bf16(*pairs)[MLPC_PANEL][2] = (void *)panel;
        const size_t columns = mlpc_min(MLPC_PANEL, right->columns - first);
        memset(panel, 0, panel_floats(right) * sizeof *panel);
        for (size_t k = 0; k < right->depth; k++) {
            for (size_t column = 0; column < columns; column++) {
                const float value = values[k * depth_stride + (first + column) * column_stride];
                if (right->format == MLPC_PANELS_BF16) {
                    pairs[k / 2][column][k % 2] = mlpc_bf16_round(value);
                } else {
                    panel[k * MLPC_PANEL + column] = value;
                }
            }
        }
    }
}

/* `product` comes with its input, its output and its rows. */
static void matmul(mlpc_product product, const operand *right) {
    if (right->multiplier->encode != NULL) {
        const size_t stride = mlpc_encoded_floats(right->depth);
        for (size_t row = 0; row < product.rows; row++) {
            right->multiplier->encode(right->encoded + row * stride,
                                      product.in + row * product.in_stride, right->depth);
        }
        product.in = right->encoded;
        product.in_stride = stride;
    }
    product.panels = right->panels;
    product.panel_stride = panel_floats(right) * sizeof(float);
    product.line_stride = MLPC_LINE_BYTES;
    product.columns = right->columns;
    product.depth = right->depth;
    right->multiplier->matmul(&product);
}

typedef struct attention_job {
    const mlpc_cpu *cpu;
    float *out;
    const float *qkv;
    const mlpc_attention_shape *shape;
    operand keys; /* these two have no memory yet */
    operand values;
    size_t stride; /* of the scores */
    size_t parts;  /* into which a head's queries are cut */
} attention_job;

static void attend_part(const attention_job *job, size_t head, size_t part, float *scratch) {
    const size_t size = job->shape->head_size;
    const size_t width = job->shape->heads * size;
    const size_t rows = job->keys.columns;
    const float *qkv = job->qkv + head * size;
    operand keys = job->keys;
    operand values = job->values;
    float *scores = place(&values, place(&keys, scratch));
    lay_out(&keys, qkv + width, 1, 3 * width);
    lay_out(&values, qkv + 2 * width, 3 * width, 1);
    const size_t end = rows * (part + 1) / job->parts;
    for (size_t first = rows * part / job->parts; first < end; first += QUERY_BLOCK) {
        const size_t count = mlpc_min(QUERY_BLOCK, end - first);
        matmul((mlpc_product){.out = scores,
                              .out_stride = job->stride,
                              .in = qkv + first * 3 * width,
                              .in_stride = 3 * width,
                              .rows = count},
               &keys);
        for (size_t query = 0; query < count; query++) {
            job->cpu->backend.kernels->softmax(scores + query * job->stride, 1 / sqrtf((float)size),
                                               rows);
        }
        matmul((mlpc_product){.out = job->out + first * width + head * size,
                              .out_stride = width,
                              .in = scores,
                              .in_stride = job->stride,
                              .rows = count},
               &values);
    }
}

static void attend_parts(void *context, mlpc_indices range) {
    const attention_job *job = context;
    for (size_t index = range.first; index < range.end; index++) {
        attend_part(job, index / job->parts, index % job->parts,
                    mlpc_cpu_scratch(job->cpu, range.thread));
    }
}

void mlpc_cpu_attend_all(mlpc_backend *self, float *out, const float *qkv,
                         const mlpc_attention_shape *shape, size_t rows) {
    mlpc_cpu *cpu = (mlpc_cpu *)self;
    const mlpc_kernels *kernels = self->kernels;
    const size_t size = shape->head_size;
    /* BF16 only where it is faster, which is where the other products round their inputs too. */
    const mlpc_panel_format format =
        kernels->multipliers[MLPC_PANELS_BF16].encode != NULL ? MLPC_PANELS_BF16 : MLPC_PANELS_F32;
    operand keys = {&kernels->multipliers[format], format, rows, size, NULL, NULL};
    operand values = {&kernels->multipliers[format], format, size, rows, NULL, NULL};
    const size_t stride = mlpc_round_up(rows, MLPC_PANEL) + MLPC_PANEL; /* not a page's multiple */
    if (!mlpc_cpu_reserve_scratch(cpu, operand_floats(&keys) + operand_floats(&values) +
                                           QUERY_BLOCK * stride)) {
        return;
    }
    /* With more threads than heads, several share a head's queries. */
    const size_t parts = mlpc_min(mlpc_divide_up((size_t)self->threads, shape->heads),
                                  mlpc_divide_up(rows, LEAST_QUERIES));
    mlpc_parallel_for(self->threads, shape->heads * parts, attend_parts,
                      &(attention_job){cpu, out, qkv, shape, keys, values, stride, parts});
}
