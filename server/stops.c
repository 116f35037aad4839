#include "server/stops.h"

#include "base/size.h"

/* A special token's mark is its id in octal, in bytes that UTF-8 never uses. */
enum { MARK_LEAD = 0xC0, MARK_ZERO = 0xF5, MARK_DIGITS = 11 };

typedef struct token_mark {
    unsigned char bytes[1 + MARK_DIGITS];
} token_mark;

static token_mark mark_of(int32_t token) {
    token_mark mark = {{MARK_LEAD}};
    for (size_t digit = 0; digit < MARK_DIGITS; digit++) {
        mark.bytes[1 + digit] = (unsigned char)(MARK_ZERO + ((uint32_t)token >> 3 * digit & 7));
    }
    return mark;
}

/* Returns whether any of the tokens is special. */
static bool spell_with_marks(const mlpc_tokenizer *tokenizer, const mlpc_buffer *ids,
                             mlpc_buffer *text) {
    mlpc_detokenizer detokenizer = {.tokenizer = tokenizer};
    bool has_mark = false;
    for (size_t index = 0; index < ids->size / sizeof(int32_t); index++) {
        const int32_t token = ((const int32_t *)ids->data)[index];
        const size_t before = text->size + detokenizer.pending_size;
        mlpc_detokenizer_push(&detokenizer, token, text);
        if (text->size + detokenizer.pending_size == before) {
            const token_mark mark = mark_of(token);
            mlpc_buffer_append(text, &mark, sizeof mark);
            has_mark = true;
        }
    }
    return has_mark;
}

mlpc_status mlpc_stop_matcher_open(mlpc_pool *pool, mlpc_tokenizer *tokenizer,
                                   const mlpc_api_request *request, mlpc_stop_matcher *self,
                                   mlpc_error *error) {
    *self = (mlpc_stop_matcher){
        .detokenizer = {tokenizer, .is_at_start = request->api != MLPC_API_COMPLETIONS &&
                                                  !request->documents->continues}};
    for (const mlpc_text *stop = request->stops; stop < request->stops + request->stop_count;
         stop++) {
        self->stops[self->stop_count++] = *stop;
        MLPC_SCOPED_BUFFER ids = {0};
        MLPC_TRY(mlpc_tokenizer_encode(tokenizer, stop->bytes, stop->size, false, &ids, error));
        mlpc_buffer marked = {0};
        const bool has_mark = spell_with_marks(tokenizer, &ids, &marked);
        const size_t size = marked.size;
        self->stops[self->stop_count] = (mlpc_text){mlpc_buffer_finish(&marked, pool), size};
        self->stop_count += has_mark;
    }
    return mlpc_pool_check(pool, error);
}

/* How much of what is held comes before any stop string, whole or begun. */
static size_t find_stop(mlpc_stop_matcher *self) {
    const mlpc_buffer *held = &self->held;
    size_t certain = held->size;
    for (size_t start = 0; start < held->size; start++) {
        const size_t rest = held->size - start;
        for (const mlpc_text *stop = self->stops; stop < self->stops + self->stop_count; stop++) {
            if (memcmp(held->data + start, stop->bytes, mlpc_min(stop->size, rest)) != 0) {
                continue;
            }
            if (stop->size <= rest) {
                self->has_matched = true;
                return start;
            }
            certain = mlpc_min(certain, start);
        }
    }
    return certain;
}

static void release(mlpc_stop_matcher *self, size_t size, mlpc_buffer *text) {
    mlpc_buffer *held = &self->held;
    text->failed |= held->failed;
    for (size_t index = 0; index < size; index++) {
        const unsigned char byte = (unsigned char)held->data[index];
        mlpc_buffer_append(text, &byte, byte != MARK_LEAD && byte < MARK_ZERO);
    }
    if (size > 0) {
        memmove(held->data, held->data + size, held->size - size);
        mlpc_buffer_truncate(held, held->size - size);
    }
}

void mlpc_stop_matcher_push(mlpc_stop_matcher *self, int32_t token, const char *spelling,
                            mlpc_buffer *text) {
    const token_mark mark = mark_of(token);
    bool is_marked = false;
    for (const mlpc_text *stop = self->stops; stop < self->stops + self->stop_count; stop++) {
        is_marked |= memmem(stop->bytes, stop->size, &mark, sizeof mark) != NULL;
    }
    if (spelling != NULL) {
        mlpc_detokenizer_finish(&self->detokenizer, &self->held);
        mlpc_buffer_append(&self->held, spelling, strlen(spelling));
        self->detokenizer.is_at_start = false;
    } else if (is_marked) {
        mlpc_detokenizer_finish(&self->detokenizer, &self->held);
        mlpc_buffer_append(&self->held, &mark, sizeof mark);
    } else {
        mlpc_detokenizer_push(&self->detokenizer, token, &self->held);
    }
    release(self, find_stop(self), text);
}

void mlpc_stop_matcher_finish(mlpc_stop_matcher *self, mlpc_buffer *text) {
    if (!self->has_matched) {
        mlpc_detokenizer_finish(&self->detokenizer, &self->held);
        release(self, self->held.size, text);
    }
}
