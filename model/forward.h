/* The forward pass: any rows of any sequences in one batch, with one hook around each MLP. */
#ifndef MLPC_MODEL_FORWARD_H
#define MLPC_MODEL_FORWARD_H

#include "formats/image.h"
#include "model/sequence.h"

/* The most rows in a batch, and the most of those that get logits. */
enum { MLPC_BATCH_ROWS = 288, MLPC_BATCH_LOGITS = 96 };

/* The buffers of a forward pass. One serves one thread. */
typedef struct mlpc_session mlpc_session;

mlpc_status mlpc_session_create(mlpc_pool *pool, const mlpc_model *model, mlpc_session **result,
                                mlpc_error *error);

/* The layers from `first` up to `end`, as a model whose layer 0 is `first`. It borrows the rest. */
static inline mlpc_model mlpc_model_slice(const mlpc_model *model, size_t first, size_t end) {
    mlpc_model slice = *model;
    slice.blocks += first;
    slice.layer_count = end - first;
    slice.vision = first == 0 ? model->vision : NULL;
    return slice;
}

/* Stands in for the layers before a slice: it fills host memory [rows, width] with the states that
 * the batch's rows had after them. */
typedef struct mlpc_state_source {
    mlpc_status (*read)(void *context, float *states, size_t rows, mlpc_error *error);
    void *context;
} mlpc_state_source;

/* Has the session run a slice of the model that it was created for. It borrows the slice and
 * `source`, which is NULL to start from the embeddings. */
void mlpc_session_narrow(mlpc_session *session, const mlpc_model *slice,
                         const mlpc_state_source *source);

/* Forgets the last `count` tokens, which the latest pass fed. */
void mlpc_sequence_forget(mlpc_session *session, mlpc_sequence *sequence, size_t count);

/* The next tokens of one sequence. */
typedef struct mlpc_segment {
    mlpc_sequence *sequence;
    const int32_t *tokens;
    const uint8_t *kinds; /* an mlpc_kind for each token */
    mlpc_images images;   /* all of the sequence's; those that it reaches have their embeddings */
    size_t count;
    size_t logit_count; /* the last these many tokens get logits */
    bool is_greedy;     /* and only each one's largest matters */
    size_t tag;         /* the caller's, passed on to the hook */
} mlpc_segment;

typedef struct mlpc_row {
    size_t tag;
    size_t position;
    mlpc_kind kind;
    const mlpc_sequence *sequence; /* NULL if the pass is not ours */
} mlpc_row;

/* In one layer, of the position that lies `back` before the row's. */
static inline uint8_t *mlpc_row_mark(const mlpc_row *row, size_t layer, size_t back) {
    const size_t count = row->sequence->mark_count;
    return row->sequence->marks + layer * count + (row->position - back) % count;
}

/* One layer's MLP over a batch. The buffers are the backend's, each [row_count, width]. */
typedef struct mlpc_mlp_call {
    mlpc_session *session;
    mlpc_backend *backend;
    size_t layer;
    size_t width;
    size_t row_count;
    const mlpc_row *rows; /* host memory */
    const float *inputs;
    const float *residual; /* what the outputs will be added to */
    float *outputs;
} mlpc_mlp_call;

/* Runs the real MLP and writes `outputs`. Rows that `hit`, a backend buffer or NULL, marks are left
 * untouched and cost nothing; if it marks all, no weight is read. */
void mlpc_mlp_compute(const mlpc_mlp_call *call, float *outputs, const bool *hit);

/* Stands in for each MLP: it must fill call->outputs, by mlpc_mlp_compute or otherwise. */
typedef struct mlpc_mlp_hook {
    mlpc_status (*run)(void *context, const mlpc_mlp_call *call, mlpc_error *error);
    void *context;
    void (*end_pass)(void *context); /* may be NULL. By then a device has been waited for */
} mlpc_mlp_hook;

/* Feeds the segments, each of another sequence. `hook` may be NULL. `logits` is then host memory,
 * [Σ logit_count, vocabulary], which the caller may change and which lasts until the next call. */
mlpc_status mlpc_forward(mlpc_session *session, const mlpc_segment *segments, size_t segment_count,
                         const mlpc_mlp_hook *hook, float **logits, mlpc_error *error);

#endif
