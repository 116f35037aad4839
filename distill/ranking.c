/* Which heads need their far pairs. The teacher reads a long text, and then its end again and
 * again, each time with one head held to the window. That end is half running text and half codes
 * from far back. */
#include <stdlib.h>

#include "distill/distill.h"

enum { MOST_PROBES = 4, PROBE_ROWS = 128 };

typedef struct probe {
    mlpc_network *network;
    mlpc_recall_writer writer;
    mlpc_window window;
    mlpc_piece end;
    mlpc_distribution teacher;
    mlpc_distribution ablated;
    int32_t *host_until; /* [kv_heads, context] */
    int32_t *until;
} probe;

/* The pure form keeps or converts whole layers. */
static size_t heads_ranked(const mlpc_network *network, size_t layer) {
    const mlpc_hybrid_unit *hybrid = network->layers[layer].hybrid;
    return hybrid != NULL ? hybrid->shape.attention.kv_heads : 1;
}

static void hold_to_window(probe *self, const mlpc_head_effect *head) {
    const mlpc_network *network = self->network;
    const mlpc_conversion *conversion = &network->conversion;
    mlpc_backend *backend = network->trainer.backend;
    mlpc_attention_unit *attention = (mlpc_attention_unit *)network->layers[head->layer].mixer;
    const size_t count = attention->parts->shape.kv_heads * conversion->context;
    const bool is_pure = conversion->window == 0;
    for (size_t index = 0; index < count; index++) {
        const size_t position = index % conversion->context;
        const bool leaves =
            position >= MLPC_FIRST_TOKENS && (is_pure || index / conversion->context == head->head);
        self->host_until[index] =
            leaves ? (int32_t)(position + (is_pure ? MLPC_USUAL_TAPS : conversion->window))
                   : INT32_MAX;
    }
    backend->upload(backend, self->until, self->host_until, count * sizeof(int32_t));
    attention->until = self->until;
}

static mlpc_status try_head(probe *self, mlpc_head_effect *head, double weight, mlpc_error *error) {
    mlpc_network *network = self->network;
    const size_t rows = self->end.rows;
    hold_to_window(self, head);
    mlpc_network_run_again(network, head->layer, rows);
    ((mlpc_attention_unit *)network->layers[head->layer].mixer)->until = NULL;
    MLPC_TRY(mlpc_distribution_fetch(network, rows, &self->ablated, error));
    for (size_t row = 0; row < rows; row++) {
        const double kl = mlpc_distribution_kl(network, &self->teacher, &self->ablated, row);
        *(row < rows / 2 ? &head->kl : &head->recall_kl) += weight * 2 * kl / (double)rows;
    }
    return MLPC_OK;
}

/* The training windows from `first` on, joined. */
static mlpc_status read_probe(probe *self, const mlpc_windows *training, size_t first,
                              mlpc_error *error) {
    mlpc_network *network = self->network;
    mlpc_window *window = &self->window;
    for (size_t done = 0, next = first; done < window->length; next++) {
        const mlpc_window *source = &training->items[next % training->count];
        const size_t count = mlpc_min(source->length, window->length - done);
        memcpy(window->tokens + done, source->tokens, count * sizeof(int32_t));
        done += count;
    }
    MLPC_TRY(mlpc_recall_text_probe(&self->writer, window->tokens, window->length,
                                    self->end.rows / 2, error));
    const mlpc_window start = {window->tokens, self->end.past, 0};
    MLPC_EACH_PIECE(piece, &start, network) {
        MLPC_TRY(mlpc_network_forward(network, MLPC_TEACHER, piece, NULL, error));
    }
    MLPC_TRY(mlpc_network_forward(network, MLPC_TEACHER, self->end, NULL, error));
    return mlpc_distribution_fetch(network, self->end.rows, &self->teacher, error);
}

static size_t count_probes(const mlpc_distillation *job) {
    return mlpc_min(mlpc_divide_up(job->training.rows, job->network.conversion.context),
                    MOST_PROBES);
}

static size_t probe_rows(const mlpc_conversion *conversion) {
    return mlpc_min(mlpc_min(PROBE_ROWS, conversion->length), mlpc_max(conversion->context / 4, 2));
}

static mlpc_status measure(mlpc_distillation *job, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_network *network = &job->network;
    const mlpc_model *teacher = network->trainer.teacher;
    const size_t context = network->conversion.context;
    const size_t rows = probe_rows(&network->conversion);
    const size_t pairs =
        context * mlpc_attention_of(teacher->blocks[job->heads->layer].mixer)->shape.kv_heads;
    probe self = {.network = network,
                  .writer = {job->tokenizer,
                             {mlpc_key_extend(network->conversion.seed, context)},
                             teacher->vocabulary},
                  .window = {MLPC_NEW(&pool, int32_t, context), context, 0},
                  .end = {&self.window, context - rows, rows},
                  .teacher = mlpc_distribution_create(&pool, network),
                  .ablated = mlpc_distribution_create(&pool, network),
                  .host_until = MLPC_NEW(&pool, int32_t, pairs),
                  .until =
                      teacher->backend->allocate(teacher->backend, &pool, pairs * sizeof(int32_t))};
    MLPC_TRY(mlpc_pool_check(&pool, error));
    const size_t probes = count_probes(job);
    for (size_t number = 0, done = 0; number < probes; number++) {
        MLPC_TRY(read_probe(&self, &job->training, number * job->training.count / probes, error));
        /* From the last layer down, so that each finds the state before it as the teacher left it.
         */
        for (size_t index = job->head_count; index-- > 0;) {
            MLPC_TRY(try_head(&self, &job->heads[index], 1 / (double)probes, error));
            mlpc_progress_update(job->progress, "rank", "heads", ++done, probes * job->head_count);
        }
    }
    return MLPC_OK;
}

static int by_effect(const void *left, const void *right) {
    const mlpc_head_effect *a = left;
    const mlpc_head_effect *b = right;
    const double difference = b->kl + b->recall_kl - (a->kl + a->recall_kl);
    if (difference < 0 || difference > 0) {
        return difference < 0 ? -1 : 1;
    }
    return a->layer != b->layer ? (a->layer < b->layer ? -1 : 1) : (a->head < b->head ? -1 : 1);
}

static size_t count_heads(const mlpc_network *network) {
    size_t count = 0;
    for (size_t layer = 0; layer < network->trainer.teacher->layer_count; layer++) {
        count += network->conversion.layers.has[layer] ? heads_ranked(network, layer) : 0;
    }
    return count;
}

static size_t share_of(double share, size_t count) {
    return (size_t)(share * (double)count + 1e-6);
}

static size_t count_retrieving(const mlpc_distill_options *options, size_t heads) {
    return options->is_pure || options->retrieval_share == 0
               ? 0
               : mlpc_max(share_of(options->retrieval_share, heads), 1);
}

static bool is_ranked(const mlpc_distill_options *options, size_t heads) {
    return share_of(options->kept_share, heads) + count_retrieving(options, heads) > 0;
}

size_t mlpc_ranking_rows(const mlpc_distillation *job) {
    const mlpc_conversion *conversion = &job->network.conversion;
    const size_t heads = count_heads(&job->network);
    return is_ranked(job->options, heads)
               ? MOST_PROBES * (conversion->context + heads * probe_rows(conversion) * 2 / 3)
               : 0;
}

mlpc_status mlpc_rank_heads(mlpc_pool *pool, mlpc_distillation *job, mlpc_saved saved,
                            mlpc_error *error) {
    const mlpc_network *network = &job->network;
    job->heads = MLPC_NEW(pool, mlpc_head_effect, count_heads(network));
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t layer = 0; layer < network->trainer.teacher->layer_count; layer++) {
        for (size_t head = 0;
             network->conversion.layers.has[layer] && head < heads_ranked(network, layer); head++) {
            job->heads[job->head_count++] = (mlpc_head_effect){.layer = layer, .head = head};
        }
    }
    job->are_heads_ranked = is_ranked(job->options, job->head_count);
    if (saved.size == job->head_count * sizeof *job->heads) {
        memcpy(job->heads, saved.bytes, saved.size);
    } else if (job->are_heads_ranked) {
        MLPC_TRY(measure(job, error));
        qsort(job->heads, job->head_count, sizeof *job->heads, by_effect);
    }
    return MLPC_OK;
}

void mlpc_allot_memory(mlpc_distillation *job) {
    const mlpc_distill_options *options = job->options;
    mlpc_network *network = &job->network;
    const size_t everything = network->trainer.teacher->max_tokens;
    const size_t kept =
        mlpc_min(share_of(options->kept_share, job->head_count), job->head_count - 1);
    const size_t retrieving = count_retrieving(options, job->head_count);
    if (kept == 0 && options->kept_share > 0) {
        mlpc_progress_note(job->progress,
                           "--keep-attention %g of %zu is less than one, so none stays",
                           options->kept_share, job->head_count);
    }
    mlpc_layers converted = {0};
    for (size_t rank = 0; rank < job->head_count; rank++) {
        mlpc_head_effect *head = &job->heads[rank];
        const mlpc_hybrid_unit *hybrid = network->layers[head->layer].hybrid;
        head->stays = rank < kept;
        head->store = head->stays         ? everything
                      : hybrid == NULL    ? 0
                      : rank < retrieving ? mlpc_max(options->retrieval_store, options->store)
                                          : options->store;
        converted.has[head->layer] |= !head->stays;
        if (hybrid != NULL) {
            hybrid->stores[head->head] = head->store;
        }
    }
    network->conversion.layers = converted;
    for (size_t layer = 0; layer < network->trainer.teacher->layer_count; layer++) {
        if (!converted.has[layer]) {
            network->layers[layer].replacement = NULL;
            network->layers[layer].hybrid = NULL;
        }
    }
}
