#include "distill/recall_text.h"

#include "base/size.h"

/* A code is asked for by the tokens that came before it. */
enum { CUE = 4, PASSAGE = 16, SHORTEST_CODE = 4, CODE_LENGTHS = 5, MOST_CODES = 16 };

typedef struct stretch {
    size_t first;
    size_t count;
} stretch;

typedef struct draft {
    mlpc_recall_writer *writer;
    const int32_t *source;
    size_t length;
    size_t read; /* of the source */
    int32_t *tokens;
    size_t written;
    stretch codes[MOST_CODES]; /* with their cues; those that have not come again */
    size_t code_count;
} draft;

static size_t draw(draft *self, size_t bound) {
    return mlpc_random_below(&self->writer->random, mlpc_max(bound, 1));
}

static void put(draft *self, const int32_t *tokens, size_t count) {
    for (size_t index = 0; index < count && self->written < self->length; index++) {
        self->tokens[self->written++] = tokens[index];
    }
}

static void go_on(draft *self, size_t count) {
    count = mlpc_min(count, self->length - self->read);
    put(self, self->source + self->read, count);
    self->read += count;
}

static mlpc_status put_text(draft *self, const char *text, mlpc_error *error) {
    MLPC_SCOPED_BUFFER ids = {0};
    if (self->writer->tokenizer != NULL) {
        MLPC_TRY(
            mlpc_tokenizer_encode(self->writer->tokenizer, text, strlen(text), false, &ids, error));
    }
    const int32_t *tokens = (const int32_t *)ids.data;
    for (size_t index = 0; index < ids.size / sizeof *tokens; index++) {
        put(self, tokens + index, (size_t)tokens[index] < self->writer->vocabulary);
    }
    return mlpc_buffer_check(&ids, error);
}

static mlpc_status put_code(draft *self, mlpc_error *error) {
    static const char *const alphabets[] = {"0123456789", "0123456789ABCDEFGHJKLMNPQRSTUVWXYZ",
                                            "abcdefghijklmnopqrstuvwxyz"};
    const char *alphabet = alphabets[draw(self, MLPC_COUNT(alphabets))];
    const size_t first = self->written - mlpc_min(self->written, CUE);
    char text[SHORTEST_CODE + CODE_LENGTHS + 1] = " ";
    for (size_t left = SHORTEST_CODE + draw(self, CODE_LENGTHS); left > 0; left--) {
        text[left] = alphabet[draw(self, strlen(alphabet))];
        put(self, self->source + draw(self, self->length), self->writer->tokenizer == NULL);
    }
    MLPC_TRY(put_text(self, text, error));
    self->codes[self->code_count++] = (stretch){first, self->written - first};
    return MLPC_OK;
}

static mlpc_status repeat(draft *self, stretch which, mlpc_error *error) {
    MLPC_TRY(put_text(self, "\n", error));
    put(self, self->tokens + which.first, which.count);
    return MLPC_OK;
}

static mlpc_status repeat_code(draft *self, mlpc_error *error) {
    stretch *drawn = &self->codes[draw(self, self->code_count)];
    const stretch code = *drawn;
    *drawn = self->codes[--self->code_count];
    return repeat(self, code, error);
}

static mlpc_status begin(mlpc_pool *pool, draft *self, mlpc_recall_writer *writer, int32_t *tokens,
                         size_t length, mlpc_error *error) {
    int32_t *source = MLPC_NEW(pool, int32_t, length);
    MLPC_TRY(mlpc_pool_check(pool, error));
    memcpy(source, tokens, length * sizeof *tokens);
    *self = (draft){.writer = writer, .source = source, .length = length};
    self->tokens = tokens;
    return MLPC_OK;
}

mlpc_status mlpc_recall_text_mix(mlpc_recall_writer *self, int32_t *tokens, size_t length,
                                 mlpc_error *error) {
    enum { LONGEST_RUN = 90 };
    MLPC_SCOPED_POOL pool = {0};
    draft text;
    MLPC_TRY(begin(&pool, &text, self, tokens, length, error));
    const size_t run = mlpc_min(LONGEST_RUN, length / 4 + 3);
    while (text.written < length) {
        go_on(&text, run / 3 + draw(&text, run - run / 3));
        /* Codes come first, and are asked for later on. */
        const bool asks = draw(&text, length) < text.written || text.code_count == MOST_CODES;
        if (!asks) {
            MLPC_TRY(put_code(&text, error));
        } else if (text.code_count > 0 && draw(&text, 3) > 0) {
            MLPC_TRY(repeat_code(&text, error));
        } else {
            const size_t count = mlpc_min(PASSAGE, text.written);
            MLPC_TRY(repeat(&text, (stretch){draw(&text, text.written - count + 1), count}, error));
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_recall_text_probe(mlpc_recall_writer *self, int32_t *tokens, size_t length,
                                   size_t recalled, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    draft text;
    MLPC_TRY(begin(&pool, &text, self, tokens, length, error));
    const size_t codes = mlpc_min(mlpc_divide_up(recalled, CUE + SHORTEST_CODE), MOST_CODES);
    while (text.code_count < codes) {
        go_on(&text, (length - recalled) / 2 / codes);
        MLPC_TRY(put_code(&text, error));
    }
    go_on(&text, length - recalled - mlpc_min(text.written, length - recalled));
    while (text.code_count > 0) {
        MLPC_TRY(repeat_code(&text, error));
    }
    go_on(&text, length);
    return MLPC_OK;
}
