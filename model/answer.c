/* A row's logits do not depend on its batch, and a draw depends only on the seed and the text
 * before it. So a drafted token is accepted exactly when the sampler gives it, under any settings,
 * and every token of the answer is the sampler's own. */
#include "model/answer.h"

#include "base/size.h"

_Static_assert((int)MLPC_MAX_DRAFT < (int)MLPC_BATCH_LOGITS, "every row of a block gets logits");

typedef struct writer {
    const mlpc_generation *generation;
    const mlpc_drafter *drafter;
    mlpc_transcript *transcript;
    mlpc_sequence sequence;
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

static mlpc_status write_first_token(writer *self, mlpc_error *error) {
    float *logits;
    size_t unread = self->transcript->length;
    for (; unread > MLPC_BATCH_ROWS; unread -= MLPC_BATCH_ROWS) {
        MLPC_TRY(feed(self, MLPC_BATCH_ROWS, 0, &logits, error));
    }
    MLPC_TRY(feed(self, unread, 1, &logits, error));
    self->finished = mlpc_transcript_write(self->transcript, self->generation, logits);
    return MLPC_OK;
}

/* Writes a token from each row in turn, for as long as that token is the next row's input. */
static size_t accept(writer *self, float *logits, size_t drafted) {
    mlpc_transcript *transcript = self->transcript;
    for (size_t row = 0;; row++, logits += self->generation->model->vocabulary) {
        const size_t position = transcript->length;
        const int32_t guess = transcript->tokens[position];
        self->finished = mlpc_transcript_write(transcript, self->generation, logits);
        if (self->finished || row == drafted || transcript->tokens[position] != guess) {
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

static mlpc_status write_answer(mlpc_pool *pool, writer *self, mlpc_error *error) {
    MLPC_TRY(mlpc_sequence_create(pool, self->generation->model, self->transcript->capacity, NULL,
                                  &self->sequence, error));
    const mlpc_model *model = self->generation->model;
    MLPC_TRY(mlpc_images_embed(pool, model, self->transcript->kinds, 0, self->transcript->length,
                               &self->images, error));
    MLPC_TRY(write_first_token(self, error));
    MLPC_TRY(mlpc_sequence_allow_undo(pool, model, MLPC_MAX_DRAFT + 1, &self->sequence, error));
    while (!self->finished) {
        MLPC_TRY(write_block(self, error));
    }
    self->transcript->read = self->sequence.length;
    return MLPC_OK;
}

mlpc_status mlpc_answer(mlpc_pool *pool, const mlpc_generation *generation,
                        const mlpc_drafter *drafter, const mlpc_prompt *prompt,
                        mlpc_transcript *transcript, mlpc_error *error) {
    if (drafter == NULL || prompt->max_new_tokens == 0) {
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
