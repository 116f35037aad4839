#include "runtime/anchored_mlp.h"

/* Beside the anchors, a batch has a row of zeros, which gives the biases, and a row of mixed
 * signs, which gives the neurons' gain. */
enum { BLOCK_ROWS = MLPC_BATCH_ROWS - 2 };

mlpc_anchored_mlp mlpc_anchored_mlp_outline(const mlpc_model *model, const mlpc_table *table,
                                            size_t layer) {
    const mlpc_open_part *open = mlpc_table_anchored_at(table, layer);
    const mlpc_mlp *mlp = &model->blocks[layer].mlp;
    mlpc_anchored_mlp self = {.mlp = mlp};
    if (mlp->gate != NULL) {
        self.matrices[self.input_matrices++] = mlp->gate;
    }
    self.matrices[self.input_matrices++] = mlp->up;
    self.matrices[self.input_matrices] = mlp->down;
    bool can = open != NULL && model->backend->is_host;
    for (size_t index = 0; can && index <= self.input_matrices; index++) {
        can = mlpc_sparse_matrix_bytes(self.matrices[index]) > 0;
    }
    self.part = can ? &open->content : NULL;
    return self;
}

static size_t hidden_count(const mlpc_anchored_mlp *self) {
    return self->input_matrices * self->mlp->width;
}

size_t mlpc_anchored_mlp_bytes(const mlpc_anchored_mlp *self) {
    if (self->part == NULL) {
        return 0;
    }
    const mlpc_router *router = &self->part->router;
    return (router->region_count + 2) *
           (hidden_count(self) * sizeof *self->hidden + router->width * sizeof(float));
}

size_t mlpc_anchored_mlp_copy_bytes(const mlpc_anchored_mlp *self) {
    size_t bytes = 0;
    for (size_t index = 0; self->part != NULL && index <= self->input_matrices; index++) {
        bytes += mlpc_sparse_matrix_bytes(self->matrices[index]);
    }
    return bytes;
}

void mlpc_anchor_hidden(float *out, const mlpc_anchored_mlp *self, size_t region) {
    mlpc_floats_widen(out, self->hidden, MLPC_BF16, region * hidden_count(self),
                      hidden_count(self));
}

void mlpc_anchor_activate(const mlpc_kernels *kernels, const mlpc_anchored_mlp *self,
                          float *hidden) {
    kernels->add_scaled(hidden, hidden, 1, self->biases, hidden_count(self));
    mlpc_mlp_activate(kernels, self->mlp, hidden, self->mlp->width);
}

float mlpc_anchor_neuron_gain(const mlpc_kernels *kernels, const mlpc_anchored_mlp *self,
                              size_t region) {
    const mlpc_norm *norm = &self->mlp->output_norm;
    if (norm->weights == NULL) {
        return self->neuron_gain;
    }
    const size_t width = self->part->router.width;
    const float *output = self->outputs + region * width;
    return self->neuron_gain / (kernels->dot(output, output, width) / (float)width + norm->epsilon);
}

/* Of `count` regions from `first` on. */
static void fill_hidden(mlpc_anchored_mlp *self, mlpc_backend *host, size_t first, size_t count,
                        float *scratch) {
    const size_t width = self->part->router.width;
    const size_t neurons = self->mlp->width;
    float *hidden = scratch + MLPC_BATCH_ROWS * width;
    const float *biases = hidden + count * neurons;
    mlpc_floats_widen(scratch, self->part->anchors.inputs, MLPC_BF16, first * width, count * width);
    memset(scratch + count * width, 0, width * sizeof *scratch);
    for (size_t matrix = 0; matrix < self->input_matrices; matrix++) {
        host->matmul(host, hidden, scratch, self->matrices[matrix], count + 1);
        memcpy(self->biases + matrix * neurons, biases, neurons * sizeof *biases);
        for (size_t index = 0; index < count; index++) {
            float *row = hidden + index * neurons;
            host->kernels->add_scaled(row, row, -1, biases, neurons);
            mlpc_floats_round(self->hidden + (first + index) * hidden_count(self) +
                                  matrix * neurons,
                              row, MLPC_F32, 0, neurons);
        }
    }
}

/* From the hidden values as they were rounded, since the differences will be from those. */
static void fill_outputs(mlpc_anchored_mlp *self, mlpc_backend *host, size_t first, size_t count,
                         float *scratch) {
    const mlpc_kernels *kernels = host->kernels;
    const size_t width = self->part->router.width;
    const size_t neurons = self->mlp->width;
    float *hidden = scratch + MLPC_BATCH_ROWS * width;
    for (size_t index = 0; index < count; index++) {
        mlpc_anchor_hidden(hidden + index * neurons, self, first + index);
        mlpc_anchor_activate(kernels, self, hidden + index * neurons);
    }
    for (size_t neuron = 0; neuron < neurons; neuron++) {
        hidden[count * neurons + neuron] = __builtin_parityl(neuron) ? -1 : 1;
        hidden[(count + 1) * neurons + neuron] = 0;
    }
    host->matmul(host, scratch, hidden, self->mlp->down, count + 2);
    const float *biases = scratch + (count + 1) * width;
    for (size_t index = 0; index < count; index++) {
        kernels->add_scaled(self->outputs + (first + index) * width, scratch + index * width, -1,
                            biases, width);
    }
    if (self->mlp->output_norm.weights != NULL) {
        host->scale(host, scratch + count * width, self->mlp->output_norm.weights, width);
        host->scale(host, scratch + (count + 1) * width, self->mlp->output_norm.weights, width);
    }
    self->neuron_gain =
        kernels->squared_distance(scratch + count * width, biases, width) / (float)neurons;
}

void mlpc_anchored_mlp_fill(mlpc_pool *pool, mlpc_anchored_mlp *self, mlpc_backend *host,
                            float *scratch) {
    const size_t regions = self->part->router.region_count;
    self->hidden = MLPC_NEW(pool, mlpc_bf16, regions * hidden_count(self));
    self->outputs = MLPC_NEW(pool, float, regions * self->part->router.width);
    self->biases = MLPC_NEW(pool, float, hidden_count(self));
    for (size_t first = 0; !pool->failed && first < regions; first += BLOCK_ROWS) {
        const size_t count = mlpc_min(BLOCK_ROWS, regions - first);
        fill_hidden(self, host, first, count, scratch);
        fill_outputs(self, host, first, count, scratch);
    }
}

void mlpc_anchored_mlp_copy(mlpc_pool *pool, mlpc_anchored_mlp *self, const mlpc_backend *host) {
    for (size_t index = 0; index <= self->input_matrices; index++) {
        self->sparse[index] =
            mlpc_sparse_matrix_create(pool, host, self->matrices[index],
                                      index < self->input_matrices ? self->input_matrices : 1);
    }
}
