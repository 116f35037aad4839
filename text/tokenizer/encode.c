/* Text passes four stages: added tokens are cut out; the rest is normalized; normalized added
 * tokens are cut out; the rest goes to the pre-tokenizer and BPE. */
#include <string.h>

#include "text/tokenizer/internal.h"

typedef struct encoder {
    const mlpc_tokenizer *tokenizer;
    mlpc_guarded_text whole; /* without sources, nothing is guarded */
    const char *start;       /* of the caller's text, if that is in `whole` */
    mlpc_buffer *ids;
    mlpc_buffer *landmarks;
    mlpc_error *error;
} encoder;

typedef mlpc_status (*stage)(const encoder *job, mlpc_span text);

static bool touches_word(mlpc_span text, mlpc_span match) {
    return mlpc_span_ends_with((mlpc_span){text.begin, match.begin}, mlpc_is_word_character) ||
           mlpc_span_starts_with((mlpc_span){match.end, text.end}, mlpc_is_word_character);
}

static bool is_forged(const encoder *job, const mlpc_added_token *token, mlpc_span match) {
    const mlpc_guarded_text *whole = &job->whole;
    if (whole->sources == NULL || !whole->is_control[token->id]) {
        return false;
    }
    while (match.begin < match.end && whole->sources[match.begin - whole->bytes] == 0) {
        match.begin++;
    }
    return match.begin < match.end;
}

/* The longest that `match` may begin with. It then covers just that. */
static const mlpc_added_token *token_at(const encoder *job, const mlpc_trie *trie,
                                        mlpc_span *match) {
    for (size_t index, size; (size = mlpc_trie_match(trie, *match, &index)) > 0; match->end--) {
        const mlpc_added_token *token = &job->tokenizer->added.items[index];
        match->end = match->begin + size;
        if (!is_forged(job, token, *match)) {
            return token;
        }
    }
    return NULL;
}

/* Moves `match` on to the next added token in `text`, the longest at the leftmost place. */
static const mlpc_added_token *next_token(const encoder *job, const mlpc_trie *trie, mlpc_span text,
                                          mlpc_span *match) {
    for (const char *next = match->end; next < text.end;) {
        *match = (mlpc_span){next, text.end};
        const mlpc_added_token *token = token_at(job, trie, match);
        if (token != NULL && (!token->single_word || !touches_word(text, *match))) {
            return token;
        }
        next = token != NULL ? match->end : next + 1;
    }
    return NULL;
}

static mlpc_status cut_out_tokens(const encoder *job, const mlpc_trie *trie, mlpc_span text,
                                  stage encode_rest) {
    const char *done = text.begin;
    mlpc_span match = {text.begin, text.begin};
    const mlpc_added_token *token;
    while ((token = next_token(job, trie, text, &match)) != NULL) {
        /* A token of white space may lie in what the previous token has stripped. */
        if (done < match.begin) {
            const mlpc_span before = {done, match.begin};
            MLPC_TRY(encode_rest(
                job, token->lstrip ? mlpc_span_trim_end(before, mlpc_is_white_space) : before));
        }
        /* Not after the token, since text that stands first may be given a space. */
        if (job->landmarks != NULL && done <= match.begin) {
            const mlpc_landmark landmark = {(size_t)(match.begin - job->whole.bytes),
                                            job->ids->size / sizeof token->id};
            mlpc_buffer_append(job->landmarks, &landmark, sizeof landmark);
        }
        mlpc_buffer_append(job->ids, &token->id, sizeof token->id);
        const mlpc_span after = {done > match.end ? done : match.end, text.end};
        done = token->rstrip ? mlpc_span_trim_start(after, mlpc_is_white_space).begin : match.end;
    }
    return encode_rest(job, (mlpc_span){done, text.end});
}

static mlpc_status encode_words(const encoder *job, mlpc_span text) {
    return mlpc_pre_tokenizer_encode(job->tokenizer->pre_tokenizer, job->tokenizer->bpe, text,
                                     text.begin == job->start, job->ids, job->error);
}

static mlpc_status encode_normalized(const encoder *job, mlpc_span text) {
    return cut_out_tokens(job, &job->tokenizer->normalized_tokens, text, encode_words);
}

static mlpc_status normalize_and_encode(const encoder *job, mlpc_span text) {
    const mlpc_guarded_text *whole = &job->whole;
    if (job->tokenizer->normalizer.step_count == 0 || text.begin == text.end) {
        return encode_normalized(job, text);
    }
    MLPC_SCOPED_BUFFER normalized = {0};
    MLPC_SCOPED_BUFFER sources = {0};
    mlpc_normalize(&job->tokenizer->normalizer, text,
                   whole->sources != NULL ? whole->sources + (text.begin - whole->bytes) : NULL,
                   &normalized, &sources);
    MLPC_TRY(mlpc_buffer_check(&normalized, job->error));
    if (normalized.size == mlpc_span_size(text) &&
        memcmp(normalized.data, text.begin, normalized.size) == 0) {
        return encode_normalized(job, text);
    }
    const encoder changed = {.tokenizer = job->tokenizer,
                             .whole = {normalized.data, normalized.size,
                                       (const uint16_t *)sources.data, whole->is_control},
                             .start = text.begin == job->start ? normalized.data : NULL,
                             .ids = job->ids,
                             .error = job->error};
    return encode_normalized(&changed, mlpc_span_of_buffer(&normalized));
}

mlpc_status mlpc_tokenizer_encode_guarded(mlpc_tokenizer *tokenizer, const mlpc_guarded_text *text,
                                          mlpc_buffer *ids, mlpc_buffer *landmarks,
                                          mlpc_error *error) {
    const mlpc_span whole = text->size == 0 ? mlpc_span_of_string("")
                                            : (mlpc_span){text->bytes, text->bytes + text->size};
    const size_t valid_size = mlpc_span_valid_size(whole);
    MLPC_FAIL_IF(valid_size != text->size, error, MLPC_ERROR_INPUT,
                 "the text is not valid UTF-8 at byte %zu; convert it to UTF-8", valid_size);
    mlpc_bpe_forbid(tokenizer->bpe, text->is_control);
    const encoder job = {tokenizer, *text, whole.begin, ids, landmarks, error};
    MLPC_TRY(cut_out_tokens(&job, &tokenizer->raw_tokens, whole, normalize_and_encode));
    MLPC_TRY(landmarks != NULL ? mlpc_buffer_check(landmarks, error) : MLPC_OK);
    return mlpc_buffer_check(ids, error);
}

mlpc_status mlpc_tokenizer_encode(mlpc_tokenizer *tokenizer, const char *text, size_t size,
                                  bool add_special, mlpc_buffer *ids, mlpc_error *error) {
    if (add_special) {
        mlpc_buffer_append(ids, tokenizer->opening_ids.data, tokenizer->opening_ids.size);
    }
    MLPC_TRY(mlpc_tokenizer_encode_guarded(tokenizer, &(mlpc_guarded_text){text, .size = size}, ids,
                                           NULL, error));
    if (add_special) {
        mlpc_buffer_append(ids, tokenizer->closing_ids.data, tokenizer->closing_ids.size);
    }
    return mlpc_buffer_check(ids, error);
}
