#include "engine/token_texts.h"

#include <stdlib.h>

#include "base/size.h"
#include "text/chat/tools.h"

static bool marks_structure(const mlpc_chat_template *template, const char *spelling) {
    const mlpc_call_format *calls = mlpc_chat_call_format(template);
    const char *const texts[] = {
        calls->opening,       calls->middle,          calls->between,
        calls->closing,       calls->key_opening,     calls->value_opening,
        calls->value_closing, MLPC_REASONING_OPENING, MLPC_REASONING_CLOSING};
    bool marks = false;
    for (size_t index = 0; index < MLPC_COUNT(texts); index++) {
        marks |= texts[index] != NULL && strstr(texts[index], spelling) != NULL;
    }
    return marks;
}

static mlpc_status spell_all(mlpc_pool *pool, const mlpc_chat_tokenizer *chat,
                             mlpc_token_texts *self, mlpc_error *error) {
    mlpc_buffer all = {0};
    mlpc_buffer_append(&all, "", 1);
    for (size_t token = 0; token < self->count; token++) {
        const size_t before = all.size;
        mlpc_token_bytes(chat->tokenizer, (int32_t)token, &all);
        self->texts[token].size = all.size - before;
        mlpc_buffer_append(&all, "", 1);
    }
    const char *next = mlpc_buffer_finish(&all, pool);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (mlpc_text *text = self->texts; text < self->texts + self->count; text++) {
        text->bytes = ++next;
        next += text->size;
    }
    const mlpc_added_tokens added = mlpc_tokenizer_added(chat->tokenizer);
    for (const mlpc_added_token *token = added.items; token < added.items + added.count; token++) {
        if ((size_t)token->id < self->count && token->special && !self->is_stop[token->id] &&
            marks_structure(chat->template, token->content)) {
            self->is_marker[token->id] = true;
            self->texts[token->id] = (mlpc_text){token->content, strlen(token->content)};
        }
    }
    return MLPC_OK;
}

static int alphabetical(const void *left, const void *right) {
    const mlpc_sorted_token *a = left;
    const mlpc_sorted_token *b = right;
    const int order = memcmp(a->bytes, b->bytes, mlpc_min(a->size, b->size));
    return order != 0 ? order : a->size - b->size;
}

/* Of tokens with the same bytes, the later is the one that texts get: the others are fallbacks. */
static int alphabetical_then_latest(const void *left, const void *right) {
    const int order = alphabetical(left, right);
    return order != 0 ? order
                      : ((const mlpc_sorted_token *)right)->token -
                            ((const mlpc_sorted_token *)left)->token;
}

mlpc_status mlpc_token_texts_create(mlpc_pool *pool, const mlpc_model *model,
                                    const mlpc_chat_tokenizer *chat, mlpc_token_texts *self,
                                    mlpc_error *error) {
    const size_t count = model->vocabulary;
    *self = (mlpc_token_texts){count,
                               MLPC_NEW(pool, mlpc_text, count),
                               MLPC_NEW(pool, bool, count),
                               MLPC_NEW(pool, bool, count),
                               MLPC_NEW(pool, mlpc_sorted_token, count),
                               0};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t token = 0; token < count; token++) {
        self->is_stop[token] = mlpc_model_stops_at(model, (int32_t)token);
    }
    MLPC_TRY(spell_all(pool, chat, self, error));
    for (size_t token = 0; token < count; token++) {
        const mlpc_text text = self->texts[token];
        if (text.size > 0 && text.size <= MLPC_MAX_TOKEN_BYTES && !self->is_stop[token]) {
            self->sorted[self->sorted_count++] =
                (mlpc_sorted_token){text.bytes, (int32_t)token, (uint16_t)text.size, 0};
        }
    }
    qsort(self->sorted, self->sorted_count, sizeof *self->sorted, alphabetical_then_latest);
    for (mlpc_sorted_token *own = self->sorted + 1; own < self->sorted + self->sorted_count;
         own++) {
        while (own->shared < mlpc_min(own->size, own[-1].size) &&
               own->bytes[own->shared] == own[-1].bytes[own->shared]) {
            own->shared++;
        }
    }
    return MLPC_OK;
}

int32_t mlpc_token_texts_longest(const mlpc_token_texts *self, mlpc_text text) {
    for (size_t size = mlpc_min(text.size, MLPC_MAX_TOKEN_BYTES); size > 0; size--) {
        const mlpc_sorted_token wanted = {text.bytes, .size = (uint16_t)size};
        const mlpc_sorted_token *found =
            bsearch(&wanted, self->sorted, self->sorted_count, sizeof wanted, alphabetical);
        if (found != NULL) {
            while (found->shared == size && found[-1].size == size) {
                found--;
            }
            return found->token;
        }
    }
    return -1;
}
