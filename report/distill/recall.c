/* Several codes share a text, which is read once. They follow some of it, so that no model has them
 * among its first tokens. */
#include "report/distill/recall.h"

#include <math.h>

enum { OPENING = 64 };

/* They are unlike each other, since a small model confuses sentences that differ in one word. */
static const char *const CUES[MLPC_CODES_OF_A_TEXT] = {
    "\nThe secret code is", "\nMy passport number:",     "\nThe safe opens with",
    "\nYour ticket is No.", "\nCall extension",          "\nThe invoice has the ID",
    "\nOur postcode reads", "\nThe parcel was labelled", "\nUse the PIN",
    "\nHer badge shows"};

typedef struct trial {
    const mlpc_distillation *done;
    size_t distance;
    size_t first; /* of the text's codes */
    size_t count;
    mlpc_buffer ids;
} trial;

static size_t length_of(const trial *self) {
    return self->ids.size / sizeof(int32_t);
}

static mlpc_status put_text(trial *self, const char *text, mlpc_error *error) {
    MLPC_TRY(
        mlpc_tokenizer_encode(self->done->tokenizer, text, strlen(text), false, &self->ids, error));
    return mlpc_buffer_check(&self->ids, error);
}

/* `answer` is where its code begins. */
static mlpc_status put_sentence(trial *self, size_t index, size_t *answer, mlpc_error *error) {
    const size_t code = 10000 + mlpc_key_extend(self->distance << 16, self->first + index) % 90000;
    MLPC_TRY(put_text(self, CUES[index], error));
    *answer = length_of(self);
    return put_text(self, mlpc_path_format(" %zu", code).text, error);
}

/* From a place that differs for each text, and round again if there is too little. */
static void put_filler(trial *self, size_t skipped, size_t count) {
    const mlpc_windows *filler = &self->done->held_out;
    size_t row = (self->first * filler->rows / MLPC_RECALL_CODES + skipped) % filler->rows;
    const mlpc_window *window = filler->items;
    for (; count > 0; count--, row = (row + 1) % filler->rows) {
        while (row < window->first_row || row >= window->first_row + window->length) {
            window = &filler->items[(size_t)(window - filler->items + 1) % filler->count];
        }
        mlpc_buffer_append(&self->ids, &window->tokens[row - window->first_row], sizeof(int32_t));
    }
}

/* With as many codes as leave room for the filler and for a question. */
static mlpc_status write_text(trial *self, mlpc_error *error) {
    const size_t context = self->done->workload.model->max_tokens;
    size_t longest = 0;
    self->ids.size = 0;
    put_filler(self, 0, OPENING);
    for (self->count = 0;
         self->count < mlpc_min(MLPC_CODES_OF_A_TEXT, MLPC_RECALL_CODES - self->first);
         self->count++) {
        const size_t before = length_of(self);
        MLPC_TRY(put_sentence(self, self->count, &(size_t){0}, error));
        MLPC_TRY(put_text(self, ".", error));
        longest = mlpc_max(longest, length_of(self) - before);
        if (length_of(self) + self->distance + 2 * longest > context) {
            self->ids.size = before * sizeof(int32_t);
            break;
        }
    }
    MLPC_TRY(put_text(self, "\n", error));
    put_filler(self, OPENING, self->distance);
    return mlpc_buffer_check(&self->ids, error);
}

typedef struct answer {
    const mlpc_model *model;
    const int32_t *tokens;
    bool is_right;
} answer;

static void check_tokens(void *context, size_t position, size_t count, float *logits) {
    answer *self = context;
    const size_t vocabulary = self->model->vocabulary;
    for (size_t row = 0; row < count; row++) {
        self->is_right &=
            self->model->backend->kernels->argmax(logits + row * vocabulary, vocabulary) ==
            (size_t)self->tokens[position + row + 1];
    }
}

static mlpc_prompt prompt_of(mlpc_pool *pool, const trial *self, size_t length) {
    return (mlpc_prompt){.tokens = (const int32_t *)self->ids.data,
                         .kinds = MLPC_NEW(pool, uint8_t, length),
                         .length = length};
}

static mlpc_status ask_all(trial *self, const mlpc_generation *side, double *share,
                           mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    const size_t length = length_of(self);
    const mlpc_prompt text = prompt_of(&pool, self, length);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    mlpc_sequence read;
    MLPC_TRY(mlpc_read_prefix(&pool, side, &text, length, &read, error));
    for (size_t index = 0; index < self->count; index++) {
        size_t first;
        MLPC_TRY(put_sentence(self, index, &first, error));
        answer given = {side->model, (const int32_t *)self->ids.data, true};
        const mlpc_request request = {.prompt = prompt_of(&pool, self, length_of(self) - 1),
                                      .start = &read,
                                      .first_scored = first - 1,
                                      .context = &given,
                                      .on_logits = check_tokens};
        MLPC_TRY(mlpc_pool_check(&pool, error));
        MLPC_TRY(mlpc_run_requests(side, &request, 1, error));
        *share += given.is_right;
        self->ids.size = length * sizeof(int32_t);
    }
    return MLPC_OK;
}

static mlpc_status try_all(trial *self, const mlpc_generation *sides, double *shares,
                           mlpc_error *error) {
    const mlpc_path task = mlpc_path_format("recall at %zu", self->distance);
    for (; self->first < MLPC_RECALL_CODES; self->first += self->count) {
        MLPC_TRY(write_text(self, error));
        if (self->count == 0) {
            shares[0] = shares[1] = NAN;
            return MLPC_OK;
        }
        for (size_t side = 0; side < 2; side++) {
            MLPC_TRY(ask_all(self, &sides[side], &shares[side], error));
        }
        mlpc_progress_update(self->done->progress, task.text, "codes", self->first + self->count,
                             MLPC_RECALL_CODES);
    }
    return MLPC_OK;
}

mlpc_status mlpc_recall_try(const mlpc_distillation *done, const mlpc_generation *sides,
                            size_t distance, double *shares, mlpc_error *error) {
    trial self = {.done = done, .distance = distance};
    shares[0] = shares[1] = 0;
    const mlpc_status status = try_all(&self, sides, shares, error);
    mlpc_buffer_free(&self.ids);
    shares[0] /= MLPC_RECALL_CODES;
    shares[1] /= MLPC_RECALL_CODES;
    return status;
}
