#include "distill/network.h"

/* Of the pure form. A hybrid is so near its teacher that the text's own tokens would lead it away.
 */
#define ENTROPY_WEIGHT 0.1F

/* One config describes all of a model's DeltaNet layers, so new ones are like those it has. Without
 * any, each head of attention becomes a head of its own. */
static mlpc_delta_net choose_shape(const mlpc_model *teacher) {
    for (size_t layer = 0; layer < teacher->layer_count; layer++) {
        const mlpc_matrix *matrix;
        const mlpc_delta_net *net =
            mlpc_delta_net_of(teacher->blocks[layer].mixer, &matrix, &matrix);
        if (net != NULL) {
            return *net;
        }
    }
    const mlpc_attention_shape *heads = &mlpc_attention_of(teacher->blocks->mixer)->shape;
    return (mlpc_delta_net){.key_heads = heads->heads,
                            .value_heads = heads->heads,
                            .key_size = heads->head_size,
                            .value_size = heads->head_size,
                            .taps = MLPC_USUAL_TAPS,
                            .norm.epsilon = teacher->final_norm.epsilon};
}

static mlpc_network_layer create_layer(mlpc_network *self, size_t layer) {
    mlpc_trainer *trainer = &self->trainer;
    const mlpc_conversion *conversion = &self->conversion;
    const mlpc_block *block = &trainer->teacher->blocks[layer];
    const mlpc_attention *attention = mlpc_attention_of(block->mixer);
    const size_t width = trainer->teacher->width;
    mlpc_network_layer result = {
        .mixer = attention != NULL ? (mlpc_unit *)mlpc_attention_unit_create(trainer, attention)
                                   : mlpc_frozen_delta_unit(trainer, block->mixer),
        .mlp = mlpc_mlp_unit(trainer, &block->mlp),
        .before_mixer = mlpc_trainer_rows(trainer, width),
        .before_mlp = mlpc_trainer_rows(trainer, width),
        .mixer_input = mlpc_trainer_rows(trainer, width)};
    if (conversion->layers.has[layer] && conversion->window == 0) {
        result.replacement = mlpc_delta_unit_create(trainer, &self->shape);
    } else if (conversion->layers.has[layer] && result.mixer != NULL) {
        result.hybrid = mlpc_hybrid_unit_create((mlpc_attention_unit *)result.mixer,
                                                MLPC_FIRST_TOKENS, conversion->window);
        result.replacement = (mlpc_unit *)result.hybrid;
    }
    if (layer > 0 && conversion->engram_layers.has[layer - 1]) {
        result.before_engram = mlpc_trainer_rows(trainer, width);
        result.engram = mlpc_engram_unit_create(trainer, &conversion->engram,
                                                conversion->step_tokens + conversion->context,
                                                mlpc_key_extend(conversion->seed, layer));
    }
    return result;
}

mlpc_status mlpc_network_create(mlpc_pool *pool, const mlpc_model *teacher,
                                const mlpc_conversion *conversion, mlpc_network *self,
                                mlpc_error *error) {
    *self = (mlpc_network){.conversion = *conversion,
                           .shape = choose_shape(teacher),
                           .layers = MLPC_NEW(pool, mlpc_network_layer, teacher->layer_count),
                           .head = mlpc_frozen(teacher->head, teacher->vocabulary, teacher->width),
                           .top = mlpc_min(MLPC_TOP_TOKENS, teacher->vocabulary),
                           .host_rows = MLPC_NEW(pool, float, conversion->length * teacher->width)};
    mlpc_trainer *trainer = &self->trainer;
    MLPC_TRY(mlpc_trainer_create(pool, teacher, conversion->length, conversion->context, trainer,
                                 error));
    for (size_t layer = 0; !pool->failed && layer < teacher->layer_count; layer++) {
        self->layers[layer] = create_layer(self, layer);
    }
    self->hidden = mlpc_trainer_rows(trainer, teacher->width);
    self->normed = mlpc_trainer_rows(trainer, teacher->width);
    self->update = mlpc_trainer_rows(trainer, teacher->width);
    self->logits = mlpc_trainer_rows(trainer, teacher->vocabulary);
    self->losses = mlpc_trainer_rows(trainer, 1);
    self->next = (int32_t *)mlpc_trainer_rows(trainer, 1);
    self->top_tokens = (int32_t *)mlpc_trainer_rows(trainer, self->top);
    self->top_chances = mlpc_trainer_rows(trainer, self->top);
    trainer->scratch_floats = mlpc_max(trainer->scratch_floats, conversion->length * self->top);
    trainer->scratch = mlpc_trainer_floats(trainer, trainer->scratch_floats);
    return mlpc_trainer_finish(trainer, error);
}

/* Keeps the state in `kept`, and adds a unit's output to it. With a norm, the unit reads `normed`.
 */
static void add_unit(mlpc_network *self, mlpc_unit *unit, float *kept, const mlpc_norm *norm,
                     float *normed, size_t rows) {
    mlpc_backend *backend = self->trainer.backend;
    const size_t width = self->trainer.teacher->width;
    backend->copy(backend, kept, self->hidden, rows * width * sizeof(float));
    if (norm != NULL) {
        backend->normalise(backend, normed, kept, norm, rows, width);
    }
    unit->forward(unit, self->update, norm != NULL ? normed : kept, rows);
    backend->add(backend, self->hidden, self->update, rows * width);
}

static void run_mixer(mlpc_network *self, size_t layer, mlpc_unit *mixer, size_t rows) {
    mlpc_network_layer *own = &self->layers[layer];
    add_unit(self, mixer, own->before_mixer, &self->trainer.teacher->blocks[layer].mixer_norm,
             own->mixer_input, rows);
}

static void run_mlp(mlpc_network *self, size_t layer, size_t rows) {
    mlpc_network_layer *own = &self->layers[layer];
    add_unit(self, own->mlp, own->before_mlp, &self->trainer.teacher->blocks[layer].mlp_norm,
             self->normed, rows);
}

static void run_head(mlpc_network *self, size_t rows) {
    const mlpc_model *teacher = self->trainer.teacher;
    teacher->backend->normalise(teacher->backend, self->normed, self->hidden, &teacher->final_norm,
                                rows, teacher->width);
    mlpc_linear_forward(&self->trainer, &self->head, self->logits, self->normed, rows);
}

mlpc_status mlpc_network_forward(mlpc_network *self, mlpc_variant variant, mlpc_piece piece,
                                 const mlpc_mixer_watcher *watcher, mlpc_error *error) {
    const mlpc_model *teacher = self->trainer.teacher;
    mlpc_backend *backend = self->trainer.backend;
    const int32_t *tokens = piece.window->tokens;
    const size_t width = teacher->width;
    const size_t rows = piece.rows;
    self->trainer.past = piece.past;
    for (size_t row = 0; row < rows; row++) {
        mlpc_floats_widen(self->host_rows + row * width, teacher->embedding.values,
                          teacher->embedding.dtype, (size_t)tokens[piece.past + row] * width,
                          width);
    }
    backend->upload(backend, self->hidden, self->host_rows, rows * width * sizeof(float));
    for (size_t layer = 0; layer < teacher->layer_count; layer++) {
        mlpc_network_layer *own = &self->layers[layer];
        const bool is_replaced = own->replacement != NULL && variant != MLPC_TEACHER;
        if (own->engram != NULL && variant == MLPC_STUDENT) {
            own->engram->tokens = tokens;
            add_unit(self, &own->engram->unit, own->before_engram, NULL, NULL, rows);
        }
        if (!is_replaced || variant != MLPC_ZEROED) {
            run_mixer(self, layer, is_replaced ? own->replacement : own->mixer, rows);
        }
        if (watcher != NULL && own->replacement != NULL) {
            MLPC_TRY(
                watcher->see(watcher->context, layer, own->mixer_input, self->update, rows, error));
        }
        run_mlp(self, layer, rows);
    }
    run_head(self, rows);
    return MLPC_OK;
}

void mlpc_network_run_again(mlpc_network *self, size_t layer, size_t rows) {
    const mlpc_model *teacher = self->trainer.teacher;
    teacher->backend->copy(teacher->backend, self->hidden, self->layers[layer].before_mixer,
                           rows * teacher->width * sizeof(float));
    for (; layer < teacher->layer_count; layer++) {
        run_mixer(self, layer, self->layers[layer].mixer, rows);
        run_mlp(self, layer, rows);
    }
    run_head(self, rows);
}

void mlpc_network_upload(mlpc_network *self, float *buffer, const mlpc_bf16 *recorded,
                         mlpc_piece piece) {
    mlpc_backend *backend = self->trainer.backend;
    const size_t width = self->trainer.teacher->width;
    mlpc_floats_widen(self->host_rows, recorded, MLPC_BF16,
                      (piece.window->first_row + piece.past) * width, piece.rows * width);
    backend->upload(backend, buffer, self->host_rows, piece.rows * width * sizeof(float));
}

/* Going back, `update` holds the state's gradient, and `normed` that of a unit's input. */
static void add_norm_back(mlpc_network *self, const mlpc_norm *norm, const float *state,
                          size_t rows) {
    const mlpc_norm_step step = {self->update, self->normed, state, norm->weights, norm->epsilon};
    MLPC_RUN(&self->trainer, NORM_BACK, rows, self->trainer.teacher->width, norm, step);
}

static size_t first_learning_layer(const mlpc_network *self) {
    size_t layer = 0;
    while (self->layers[layer].engram == NULL && self->layers[layer].replacement == NULL) {
        layer++;
    }
    return layer;
}

static void go_back(mlpc_network *self, size_t rows) {
    const mlpc_model *teacher = self->trainer.teacher;
    mlpc_backend *backend = self->trainer.backend;
    const size_t count = rows * teacher->width;
    memset(self->host_rows, 0, count * sizeof(float));
    backend->upload(backend, self->update, self->host_rows, count * sizeof(float));
    mlpc_linear_backward(&self->trainer, &self->head, self->normed, self->logits, NULL, rows);
    add_norm_back(self, &teacher->final_norm, self->hidden, rows);
    for (size_t layer = teacher->layer_count, first = first_learning_layer(self);
         layer-- > first;) {
        const mlpc_block *block = &teacher->blocks[layer];
        const mlpc_network_layer *own = &self->layers[layer];
        mlpc_unit *mixer = own->replacement != NULL ? own->replacement : own->mixer;
        own->mlp->backward(own->mlp, self->normed, self->update, NULL, rows);
        add_norm_back(self, &block->mlp_norm, own->before_mlp, rows);
        mixer->backward(mixer, self->normed, self->update, own->mixer_input, rows);
        add_norm_back(self, &block->mixer_norm, own->before_mixer, rows);
        if (own->engram != NULL) {
            mlpc_unit *engram = &own->engram->unit;
            engram->backward(engram, self->normed, self->update, own->before_engram, rows);
            backend->add(backend, self->update, self->normed, count);
        }
    }
}

mlpc_status mlpc_network_sum_losses(mlpc_network *self, size_t rows, double *sum,
                                    mlpc_error *error) {
    mlpc_backend *backend = self->trainer.backend;
    backend->download(backend, self->host_rows, self->losses, rows * sizeof(float));
    MLPC_TRY(mlpc_trainer_finish(&self->trainer, error));
    *sum = 0;
    for (size_t row = 0; row < rows; row++) {
        *sum += self->host_rows[row];
    }
    return MLPC_OK;
}

mlpc_status mlpc_network_learn(mlpc_network *self, mlpc_piece piece, mlpc_targets targets,
                               float weight, double *loss, mlpc_error *error) {
    mlpc_trainer *trainer = &self->trainer;
    mlpc_backend *backend = trainer->backend;
    const size_t rows = piece.rows;
    const size_t followed = mlpc_min(rows, piece.window->length - piece.past - 1);
    const size_t place = (piece.window->first_row + piece.past) * self->top;
    MLPC_TRY(mlpc_network_forward(self, MLPC_STUDENT, piece, NULL, error));
    backend->upload(backend, self->next + rows - 1, &(int32_t){-1}, sizeof(int32_t));
    if (followed > 0) {
        backend->upload(backend, self->next, piece.window->tokens + piece.past + 1,
                        followed * sizeof(int32_t));
    }
    backend->upload(backend, self->top_tokens, targets.tokens + place,
                    rows * self->top * sizeof(int32_t));
    backend->upload(backend, self->top_chances, targets.chances + place,
                    rows * self->top * sizeof(float));
    const float entropy_weight = self->conversion.window == 0 ? ENTROPY_WEIGHT : 0;
    const mlpc_divergence_step step = {self->logits,     self->top_tokens, self->top_chances,
                                       trainer->scratch, self->next,       self->losses,
                                       self->top,        entropy_weight,   weight};
    MLPC_RUN(trainer, DIVERGENCE, rows, trainer->teacher->vocabulary, divergence, step);
    go_back(self, rows);
    double sum;
    MLPC_TRY(mlpc_network_sum_losses(self, rows, &sum, error));
    *loss += weight * sum;
    return MLPC_OK;
}

size_t mlpc_network_learners(const mlpc_network *self, mlpc_unit **units) {
    size_t count = 0;
    for (size_t layer = 0; layer < self->trainer.teacher->layer_count; layer++) {
        if (self->layers[layer].engram != NULL) {
            units[count++] = &self->layers[layer].engram->unit;
        }
        if (self->layers[layer].replacement != NULL) {
            units[count++] = self->layers[layer].replacement;
        }
    }
    return count;
}
