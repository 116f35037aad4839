/* The teacher's one pass: its mixers' inputs and outputs go into a capture's files, and its
 * likeliest tokens into one more, which is written last. */

#include "base/threads.h"
#include "distill/batches.h"
#include "formats/arrays.h"

#define TARGETS_NAME "targets.safetensors"

typedef struct recording {
    mlpc_network *network;
    mlpc_capture_writer *writer;
    float *inputs; /* host copies */
    float *outputs;
    float *logits;
    int32_t *tokens; /* [rows, top] */
    float *chances;
} recording;

size_t mlpc_teaching_bytes(const mlpc_network *network, size_t rows) {
    return mlpc_layers_count(&network->conversion.layers) *
               mlpc_capture_layer_bytes(rows, network->trainer.teacher->width) +
           rows * network->top * (sizeof(int32_t) + sizeof(float));
}

static mlpc_status record_mixer(void *context, size_t layer, const float *in, const float *out,
                                size_t rows, mlpc_error *error) {
    recording *self = context;
    mlpc_backend *backend = self->network->trainer.backend;
    const size_t width = self->network->trainer.teacher->width;
    backend->download(backend, self->inputs, in, rows * width * sizeof(float));
    backend->download(backend, self->outputs, out, rows * width * sizeof(float));
    for (size_t row = 0; row < rows; row++) {
        const float *output = self->outputs + row * width;
        MLPC_TRY(mlpc_capture_writer_add(self->writer, layer, self->inputs + row * width, output,
                                         backend->kernels->dot(output, output, width), error));
    }
    return MLPC_OK;
}

/* By insertion, which few of the later tokens reach. */
static void keep_likeliest(const float *all, size_t vocabulary, size_t top, int32_t *tokens,
                           float *chances) {
    for (size_t token = 0; token < vocabulary; token++) {
        if (token >= top && !(all[token] > chances[top - 1])) {
            continue;
        }
        size_t place = mlpc_min(token, top - 1);
        for (; place > 0 && chances[place - 1] < all[token]; place--) {
            chances[place] = chances[place - 1];
            tokens[place] = tokens[place - 1];
        }
        chances[place] = all[token];
        tokens[place] = (int32_t)token;
    }
}

typedef struct ranking {
    const recording *self;
    size_t first_row;
} ranking;

static void rank_rows(void *context, mlpc_indices range) {
    const ranking *job = context;
    const recording *self = job->self;
    const mlpc_network *network = self->network;
    const size_t vocabulary = network->trainer.teacher->vocabulary;
    for (size_t row = range.first; row < range.end; row++) {
        float *all = self->logits + row * vocabulary;
        const size_t place = (job->first_row + row) * network->top;
        network->trainer.backend->kernels->softmax(all, 1, vocabulary);
        keep_likeliest(all, vocabulary, network->top, self->tokens + place, self->chances + place);
    }
}

static mlpc_status record_piece(recording *self, mlpc_piece piece, size_t first_row,
                                mlpc_error *error) {
    mlpc_network *network = self->network;
    mlpc_backend *backend = network->trainer.backend;
    const size_t vocabulary = network->trainer.teacher->vocabulary;
    MLPC_TRY(mlpc_network_forward(network, MLPC_TEACHER, piece,
                                  &(mlpc_mixer_watcher){record_mixer, self}, error));
    backend->download(backend, self->logits, network->logits,
                      piece.rows * vocabulary * sizeof(float));
    MLPC_TRY(mlpc_trainer_finish(&network->trainer, error));
    mlpc_parallel_for(backend->threads, piece.rows, rank_rows, &(ranking){self, first_row});
    return mlpc_capture_writer_flush(self->writer, error);
}

typedef struct target_fields {
    mlpc_field items[2];
} target_fields;

static target_fields describe(const mlpc_targets *targets, size_t rows, size_t top) {
    return (target_fields){{MLPC_FIELD_2D("token", MLPC_I32, targets->tokens, rows, top),
                            MLPC_FIELD_2D("chance", MLPC_F32, targets->chances, rows, top)}};
}

static mlpc_status record(mlpc_network *network, const mlpc_windows *sets[2],
                          const mlpc_capture *capture, const mlpc_progress *progress,
                          mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    const mlpc_model *teacher = network->trainer.teacher;
    const size_t length = network->conversion.length;
    const size_t rows = capture->rows.count;
    recording self = {.network = network,
                      .inputs = MLPC_NEW(&pool, float, length * teacher->width),
                      .outputs = MLPC_NEW(&pool, float, length * teacher->width),
                      .logits = MLPC_NEW(&pool, float, length * teacher->vocabulary),
                      .tokens = MLPC_NEW(&pool, int32_t, rows * network->top),
                      .chances = MLPC_NEW(&pool, float, rows * network->top)};
    MLPC_TRY(mlpc_path_remove(capture->folder, error));
    MLPC_TRY(mlpc_folder_create(capture->folder, error));
    MLPC_TRY(mlpc_allowance_check(mlpc_disk_allowance(0, capture->folder, 0, 0),
                                  mlpc_teaching_bytes(network, rows), "recording the teacher",
                                  "give fewer --steps or a lower --limit", error));
    MLPC_TRY(mlpc_capture_writer_create(&pool, capture, length, teacher->backend->threads, NULL,
                                        &self.writer, error));
    for (size_t set = 0, done = 0; set < 2; set++) {
        for (size_t index = 0; index < sets[set]->count; index++) {
            MLPC_EACH_PIECE(piece, &sets[set]->items[index], network) {
                MLPC_TRY(record_piece(&self, piece, done, error));
                done += piece.rows;
                mlpc_progress_update(progress, "teacher", "tokens", done, rows);
            }
        }
    }
    MLPC_TRY(mlpc_capture_writer_finish(self.writer, error));
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        MLPC_TRY(capture->layers.has[layer]
                     ? mlpc_path_sync(mlpc_capture_layer_path(capture->folder, layer).text, error)
                     : MLPC_OK);
    }
    const mlpc_targets targets = {self.tokens, self.chances};
    const target_fields fields = describe(&targets, rows, network->top);
    return mlpc_safetensors_write(mlpc_path_join(capture->folder, TARGETS_NAME).text, fields.items,
                                  MLPC_COUNT(fields.items), error);
}

static mlpc_status open_targets(mlpc_pool *pool, const mlpc_network *network,
                                mlpc_teaching *teaching, mlpc_error *error) {
    const size_t rows = teaching->capture.rows.count;
    const target_fields fields = describe(&teaching->targets, rows, network->top);
    mlpc_arrays arrays;
    MLPC_TRY(mlpc_safetensors_open(
        pool, mlpc_path_join(teaching->capture.folder, TARGETS_NAME).text, &arrays, error));
    MLPC_TRY(mlpc_fields_bind(&arrays, fields.items, MLPC_COUNT(fields.items), error));
    for (size_t index = 0; index < rows * network->top; index++) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): mlpc_fields_bind has set it
        MLPC_FAIL_IF((size_t)teaching->targets.tokens[index] >=
                         network->trainer.teacher->vocabulary,
                     error, MLPC_ERROR_CORRUPT, "%s: is damaged; delete it", arrays.path);
    }
    return MLPC_OK;
}

mlpc_status mlpc_teaching_open(mlpc_pool *pool, mlpc_network *network, const mlpc_windows *sets[2],
                               const char *folder, const mlpc_progress *progress,
                               mlpc_teaching *teaching, mlpc_error *error) {
    /* The rows count as one document, in the order in which they are recorded. */
    const size_t rows = sets[0]->rows + sets[1]->rows;
    uint32_t *positions = MLPC_NEW(pool, uint32_t, rows);
    *teaching = (mlpc_teaching){.capture = {.folder = folder,
                                            .origin = mlpc_model_origin(network->trainer.teacher),
                                            .layers = network->conversion.layers,
                                            .rows = {rows, MLPC_NEW(pool, uint32_t, rows),
                                                     positions, MLPC_NEW(pool, uint8_t, rows)}}};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t row = 0; row < rows; row++) {
        positions[row] = (uint32_t)row;
    }
    if (!mlpc_folder_has(folder, TARGETS_NAME)) {
        MLPC_TRY(record(network, sets, &teaching->capture, progress, error));
    }
    MLPC_TRY(mlpc_capture_select(pool, &teaching->capture, &(bool){true}, 0, &teaching->selection,
                                 error));
    return open_targets(pool, network, teaching, error);
}
