/* A table inside someone else's engine. Here the engine is one SwiGLU MLP.
 *
 *     cc embed.c $(pkg-config --cflags --libs mlpcache) -lm -o embed
 *     ./embed CACHE LAYER MLP_WIDTH WEIGHTS < inputs > outputs
 *
 * WEIGHTS holds that layer's gate, up and down matrices as Transformers stores them. All three
 * files are raw F32, and the inputs are one sequence's rows. */
#include <math.h>
#include <mlp_cache.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH_ROWS = 64 };

typedef struct engine {
    size_t width;
    size_t mlp_width;
    float *weights;
    float *inputs; /* these two are [BATCH_ROWS, width] */
    float *outputs;
} engine;

static void run_mlp(const engine *self, const float *input, float *output) {
    const size_t matrix = self->mlp_width * self->width;
    for (size_t column = 0; column < self->width; column++) {
        output[column] = 0;
    }
    for (size_t unit = 0; unit < self->mlp_width; unit++) {
        float gate = 0;
        float up = 0;
        for (size_t column = 0; column < self->width; column++) {
            gate += self->weights[unit * self->width + column] * input[column];
            up += self->weights[matrix + unit * self->width + column] * input[column];
        }
        const float activation = gate / (1 + expf(-gate)) * up;
        for (size_t column = 0; column < self->width; column++) {
            output[column] +=
                self->weights[2 * matrix + column * self->mlp_width + unit] * activation;
        }
    }
}

/* This is all that an engine changes: ask the table first, and run the MLP on what it leaves. */
static mlpc_status answer_rows(const engine *self, const mlpc_table *table,
                               mlpc_workspace *workspace, int layer, mlpc_error *error) {
    size_t position = 0;
    size_t hits = 0;
    size_t rows;
    while ((rows = fread(self->inputs, self->width * sizeof(float), BATCH_ROWS, stdin)) > 0) {
        mlpc_modality modalities[BATCH_ROWS];
        bool hit[BATCH_ROWS];
        for (size_t row = 0; row < rows; row++, position++) {
            /* No table is fitted on a sequence's first token. */
            modalities[row] = position == 0 ? MLPC_MODALITY_NONE : MLPC_MODALITY_OTHER;
        }
        const mlpc_status status = mlpc_lookup(table, workspace, layer, self->inputs, modalities,
                                               rows, self->outputs, hit, error);
        if (status != MLPC_OK) {
            return status;
        }
        for (size_t row = 0; row < rows; row++) {
            hits += hit[row];
            if (!hit[row]) {
                run_mlp(self, self->inputs + row * self->width, self->outputs + row * self->width);
            }
        }
        if (fwrite(self->outputs, self->width * sizeof(float), rows, stdout) != rows) {
            *error = (mlpc_error){.message = "the outputs cannot be written"};
            return MLPC_ERROR_IO;
        }
    }
    fprintf(stderr, "%zu of %zu rows hit\n", hits, position);
    return MLPC_OK;
}

static bool load(engine *self, const char *path) {
    const size_t count = 3 * self->mlp_width * self->width;
    self->weights = calloc(count, sizeof(float));
    self->inputs = calloc(BATCH_ROWS * self->width, sizeof(float));
    self->outputs = calloc(BATCH_ROWS * self->width, sizeof(float));
    FILE *file = fopen(path, "rb");
    if (file == NULL) {
        return false;
    }
    const bool is_whole = self->weights != NULL && self->inputs != NULL && self->outputs != NULL &&
                          fread(self->weights, sizeof(float), count, file) == count;
    fclose(file);
    return is_whole;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fprintf(stderr, "usage: embed CACHE LAYER MLP_WIDTH WEIGHTS < inputs > outputs\n");
        return EXIT_FAILURE;
    }
    const int layer = (int)strtol(argv[2], NULL, 10);
    engine self = {.mlp_width = strtoul(argv[3], NULL, 10)};
    mlpc_error error = {.message = "the weights cannot be read"};
    mlpc_table *table = NULL;
    mlpc_workspace *workspace = NULL; /* one for each thread */
    bool succeeded = mlpc_table_open(argv[1], NULL, NULL, &table, &error) == MLPC_OK &&
                     mlpc_workspace_create(table, &workspace, &error) == MLPC_OK;
    if (succeeded) {
        self.width = mlpc_table_width(table);
        succeeded =
            load(&self, argv[4]) && answer_rows(&self, table, workspace, layer, &error) == MLPC_OK;
    }
    if (!succeeded) {
        fprintf(stderr, "embed: %s\n", error.message);
    }
    free(self.weights);
    free(self.inputs);
    free(self.outputs);
    mlpc_workspace_free(workspace);
    mlpc_table_close(table);
    return succeeded && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
