/* A broken character gives one U+FFFD for its longest valid beginning, as Unicode recommends. */
#include "text/tokenizer/internal.h"

static void append_replacement(mlpc_buffer *text) {
    static const char replacement[] = "\xEF\xBF\xBD";
    mlpc_buffer_append(text, replacement, sizeof replacement - 1);
}

/* 0 if no character begins with this byte. */
static size_t character_size(unsigned char first) {
    if (first < 0x80) {
        return 1;
    }
    if (first < 0xC2 || first > 0xF4) {
        return 0;
    }
    return first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
}

/* The second byte also rules out overlong forms, surrogates and values past U+10FFFF. */
static bool continues(const mlpc_detokenizer *detokenizer, unsigned char byte) {
    const unsigned first = detokenizer->pending_size == 1 ? detokenizer->pending[0] : 0;
    const unsigned lowest = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    const unsigned highest = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    return byte >= lowest && byte <= highest;
}

static void push_byte(mlpc_detokenizer *detokenizer, unsigned char byte, mlpc_buffer *text) {
    if (detokenizer->pending_size > 0 && !continues(detokenizer, byte)) {
        mlpc_detokenizer_finish(detokenizer, text);
    }
    detokenizer->pending[detokenizer->pending_size++] = byte;
    const size_t size = character_size(detokenizer->pending[0]);
    if (size == 0) {
        mlpc_detokenizer_finish(detokenizer, text);
    } else if (size == detokenizer->pending_size) {
        mlpc_buffer_append(text, detokenizer->pending, size);
        detokenizer->pending_size = 0;
    }
}

static const char *spelling_of(const mlpc_tokenizer *tokenizer, int32_t id) {
    return id >= 0 && (size_t)id < tokenizer->id_count ? tokenizer->spellings[id] : NULL;
}

void mlpc_token_bytes(const mlpc_tokenizer *tokenizer, int32_t id, mlpc_buffer *bytes) {
    const char *spelling = spelling_of(tokenizer, id);
    if (spelling != NULL) {
        mlpc_token_decode(&tokenizer->decoder, spelling, false, bytes);
    }
}

void mlpc_detokenizer_push(mlpc_detokenizer *detokenizer, int32_t id, mlpc_buffer *text) {
    const char *spelling = spelling_of(detokenizer->tokenizer, id);
    if (spelling == NULL) {
        return;
    }
    MLPC_SCOPED_BUFFER bytes = {0};
    mlpc_token_decode(&detokenizer->tokenizer->decoder, spelling, detokenizer->is_at_start, &bytes);
    detokenizer->is_at_start = false;
    for (size_t index = 0; index < bytes.size; index++) {
        push_byte(detokenizer, (unsigned char)bytes.data[index], text);
    }
    text->failed = text->failed || bytes.failed;
}

void mlpc_detokenizer_finish(mlpc_detokenizer *detokenizer, mlpc_buffer *text) {
    if (detokenizer->pending_size > 0) {
        append_replacement(text);
        detokenizer->pending_size = 0;
    }
}
