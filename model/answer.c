/* A row's logits do not depend on its batch, and a draw depends only on the seed and the text
 * before it. So a drafted token is accepted exactly when the sampler gives it, under any settings,
 * and every token of the answer is the sampler's own. */
#include "model/answer.h"

#include "base/size.h"

_Static_assert((int)MLPC_MAX_DRAFT < (int)MLPC_BATCH_LOGITS, "every row of a block gets logits");
_Static_assert(MLPC_MAX_DRAFT + 1 + MLPC_MAX_ORDER + MLPC_MAX_ENGRAM_TAPS <= MLPC_ENGRAM_RING,
               "a draft leaves in a ring what the next row needs");

typedef struct writer {
    const mlpc_generation *generation;
    const mlpc_drafter *drafter;
    mlpc_transcript *transcript;
    mlpc_sequence sequence;
    mlpc_pool *sequence_pool;
    mlpc_images images;
    bool finished;
} writer;

static mlpc_status feed(writer *self, size_t count, size_t logit_count, float **logits,
                        mlpc_error *error) {
    const mlpc_segment segment = {.sequence = &self->sequence,
                                  .tokens = self->transcript->tokens + self->sequence.length,
                                  .kinds = self->transcript->kinds + self->sequence.length,
                                  .images = self->images,
                                  .count = count,
                                  .logit_count = logit_count};
    return mlpc_forward(self->generation->session, &segment, 1, self->generation->hook, logits,
                        error);
}

static bool is_finished(writer *self) {
    const mlpc_generation *generation = self->generation;
    self->finished = self->finished ||
                     (generation->wants_end != NULL && generation->wants_end(generation->context));
    return self->finished;
}

/* Reads the prompt up to `end`, and offers that state to the recall. The whole prompt's logits give
 * the first token. */
static mlpc_status read_prompt(mlpc_pool *pool, writer *self, size_t end, mlpc_error *error) {
    const mlpc_generation *generation = self->generation;
    mlpc_transcript *transcript = self->transcript;
    while (self->sequence.length < end && !is_finished(self)) {
        const size_t done = self->sequence.length;
        const size_t count = mlpc_min(end - done, MLPC_BATCH_ROWS);
        const bool writes = done + count == transcript->length;
        float *logits;
        MLPC_TRY(mlpc_images_embed(pool, generation->model, transcript->kinds, done, done + count,
                                   &self->images, error));
        MLPC_TRY(feed(self, count, writes, &logits, error));
        self->finished = writes && mlpc_transcript_write(transcript, generation, logits);
        if (done + count == end) {
            mlpc_recall_keep(generation->recall, transcript->tokens, &self->sequence);
        }
    }
    return MLPC_OK;
}

/* Writes a token from each row in turn, for as long as that token is the next row's input. */
static size_t accept(writer *self, float *logits, size_t drafted) {
    mlpc_transcript *transcript = self->transcript;
    for (size_t row = 0;; row++, logits += self->generation->model->vocabulary) {
        const size_t position = transcript->length;
        const int32_t guess = transcript->tokens[position];
        self->finished = mlpc_transcript_write(transcript, self->generation, logits);
        if (is_finished(self) || row == drafted || transcript->tokens[position] != guess) {
            return row;
        }
    }
}

/* A device rounds a larger block otherwise than it does one row, which could change a token. */
static size_t longest_draft(const mlpc_backend *backend) {
    const size_t rows = backend->skippable_rows;
    return rows > 0 ? mlpc_min(rows - 1, MLPC_MAX_DRAFT) : MLPC_MAX_DRAFT;
}

static mlpc_status write_block(writer *self, mlpc_error *error) {
    const mlpc_drafter *drafter = self->drafter;
    mlpc_transcript *transcript = self->transcript;
    /* An answer's last token is never fed to the model. */
    const size_t limit = mlpc_min(transcript->capacity - transcript->length - 1,
                                  longest_draft(self->generation->model->backend));
    const size_t drafted = drafter->propose(drafter->context, transcript, limit);
    memset(transcript->kinds + transcript->length, MLPC_KIND_GENERATED, drafted);

    float *logits;
    const double began = mlpc_seconds();
    MLPC_TRY(feed(self, drafted + 1, drafted + 1, &logits, error));
    const double seconds = mlpc_seconds() - began;
    const size_t accepted = accept(self, logits, drafted);
    mlpc_sequence_forget(self->generation->session, &self->sequence, drafted - accepted);
    drafter->learn(drafter->context, transcript, (mlpc_checked_draft){drafted, accepted, seconds});
    return MLPC_OK;
}

static mlpc_status write_token(writer *self, mlpc_error *error) {
    float *logits;
    MLPC_TRY(feed(self, 1, 1, &logits, error));
    self->finished = mlpc_transcript_write(self->transcript, self->generation, logits);
    return MLPC_OK;
}

/* Replaces the sequence by one of another capacity that has read what `start` has, if anything. */
static mlpc_status move_sequence(mlpc_pool *pool, writer *self, size_t capacity,
                                 const mlpc_sequence *start, mlpc_error *error) {
    mlpc_pool *own = mlpc_pool_child(pool);
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_sequence moved;
    MLPC_TRY(mlpc_sequence_create(own, self->generation->model, capacity, start, &moved, error));
    if (self->sequence_pool != NULL) {
        mlpc_pool_clear(self->sequence_pool);
    }
    self->sequence_pool = own;
    self->sequence = moved;
    return MLPC_OK;
}

/* Leaves room for the next block and a token after it, or else lowers the answer's limit. */
static mlpc_status make_room(mlpc_pool *pool, writer *self, mlpc_error *error) {
    enum { LEAST_STEP = 2 * (MLPC_MAX_DRAFT + 1) };
    const mlpc_generation *generation = self->generation;
    mlpc_transcript *transcript = self->transcript;
    const size_t held = self->sequence.capacity;
    if (held == transcript->capacity || held > transcript->length + MLPC_MAX_DRAFT + 1) {
        return MLPC_OK;
    }
    for (size_t step = mlpc_max(held / 2, MLPC_FIRST_ANSWER_TOKENS); step >= LEAST_STEP;
         step /= 2) {
        const size_t wanted = mlpc_min(held + step, transcript->capacity);
        if (generation->may_grow == NULL || generation->may_grow(generation->context, wanted)) {
            return move_sequence(pool, self, wanted, &self->sequence, error);
        }
    }
    transcript->capacity = held;
    return MLPC_OK;
}

static mlpc_status write_answer(mlpc_pool *pool, writer *self, mlpc_error *error) {
    const mlpc_model *model = self->generation->model;
    mlpc_transcript *transcript = self->transcript;
    const mlpc_recollection known =
        mlpc_recall_find(self->generation->recall, transcript->tokens, transcript->length);
    transcript->recalled = known.start.length;
    MLPC_TRY(move_sequence(
        pool, self, mlpc_min(transcript->capacity, transcript->length + MLPC_FIRST_ANSWER_TOKENS),
        known.start.length > 0 ? &known.start : NULL, error));
    MLPC_TRY(read_prompt(pool, self, known.branch, error));
    MLPC_TRY(read_prompt(pool, self, transcript->length, error));
    while (!is_finished(self)) {
        MLPC_TRY(make_room(pool, self, error));
        if (self->drafter != NULL && self->sequence.undo == NULL) {
            MLPC_TRY(mlpc_sequence_allow_undo(self->sequence_pool, model, MLPC_MAX_DRAFT + 1,
                                              &self->sequence, error));
        }
        MLPC_TRY(self->drafter != NULL ? write_block(self, error) : write_token(self, error));
    }
    self->transcript->read = self->sequence.length;
    return MLPC_OK;
}

mlpc_status mlpc_answer(mlpc_pool *pool, const mlpc_generation *generation,
                        const mlpc_drafter *drafter, const mlpc_prompt *prompt,
                        mlpc_transcript *transcript, mlpc_error *error) {
    if (prompt->max_new_tokens == 0) {
        return mlpc_generate(pool, generation, prompt, 1, transcript, error);
    }
    MLPC_TRY(mlpc_transcript_begin(pool, prompt, transcript, error));
    writer self = {.generation = generation,
                   .drafter = drafter,
                   .transcript = transcript,
                   .images = prompt->images};
    mlpc_pool scratch = {0};
    const mlpc_status status = write_answer(&scratch, &self, error);
    mlpc_pool_clear(&scratch);
    return status;
}
