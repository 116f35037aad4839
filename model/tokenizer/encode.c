/* Text passes four stages: added tokens are cut out; the rest is normalized; normalized added
 * tokens are cut out; the rest goes to the pre-tokenizer and BPE. */
#include "model/tokenizer/internal.h"

typedef struct encoder {
    const mlpc_tokenizer *tokenizer;
    mlpc_buffer *ids;
    mlpc_error *error;
} encoder;

typedef mlpc_status (*stage)(const encoder *job, mlpc_span text);

static bool touches_word(mlpc_span text, mlpc_span match) {
    return mlpc_span_ends_with((mlpc_span){text.begin, match.begin}, mlpc_is_word_character) ||
           mlpc_span_starts_with((mlpc_span){match.end, text.end}, mlpc_is_word_character);
}

/* Moves `match` on to the next added token in `text`, the longest at the leftmost place. */
static const mlpc_added_token *next_token(const encoder *job, const mlpc_trie *trie, mlpc_span text,
                                          mlpc_span *match) {
    for (const char *next = match->end; next < text.end;) {
        size_t index;
        const size_t size = mlpc_trie_match(trie, (mlpc_span){next, text.end}, &index);
        if (size == 0) {
            next++;
            continue;
        }
        const mlpc_added_token *token = &job->tokenizer->added.items[index];
        *match = (mlpc_span){next, next + size};
        if (!token->single_word || !touches_word(text, *match)) {
            return token;
        }
        next = match->end;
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
        mlpc_buffer_append(job->ids, &token->id, sizeof token->id);
        const mlpc_span after = {done > match.end ? done : match.end, text.end};
        done = token->rstrip ? mlpc_span_trim_start(after, mlpc_is_white_space).begin : match.end;
    }
    return encode_rest(job, (mlpc_span){done, text.end});
}

static mlpc_status encode_words(const encoder *job, mlpc_span text) {
    return mlpc_pre_tokenizer_encode(job->tokenizer->pre_tokenizer, job->tokenizer->bpe, text,
                                     job->ids, job->error);
}

static mlpc_status encode_normalized(const encoder *job, mlpc_span text) {
    return cut_out_tokens(job, &job->tokenizer->normalized_tokens, text, encode_words);
}

static mlpc_status normalize_and_encode(const encoder *job, mlpc_span text) {
    if (!job->tokenizer->nfc) {
        return encode_normalized(job, text);
    }
    mlpc_buffer normalized = {0};
    mlpc_append_nfc(&normalized, text);
    const mlpc_status status = normalized.failed
                                   ? mlpc_out_of_memory(job->error)
                                   : encode_normalized(job, mlpc_span_of_buffer(&normalized));
    mlpc_buffer_free(&normalized);
    return status;
}

mlpc_status mlpc_tokenizer_encode(mlpc_tokenizer *tokenizer, const char *text, size_t size,
                                  bool add_special, mlpc_buffer *ids, mlpc_error *error) {
    const mlpc_span whole = size == 0 ? mlpc_span_of_string("") : (mlpc_span){text, text + size};
    const size_t valid_size = mlpc_span_valid_size(whole);
    MLPC_FAIL_IF(valid_size != size, error, MLPC_ERROR_INPUT,
                 "the text is not valid UTF-8 at byte %zu; convert it to UTF-8", valid_size);
    if (add_special) {
        mlpc_buffer_append(ids, tokenizer->opening_ids.data, tokenizer->opening_ids.size);
    }
    const encoder job = {tokenizer, ids, error};
    MLPC_TRY(cut_out_tokens(&job, &tokenizer->raw_tokens, whole, normalize_and_encode));
    if (add_special) {
        mlpc_buffer_append(ids, tokenizer->closing_ids.data, tokenizer->closing_ids.size);
    }
    return mlpc_buffer_check(ids, error);
}
