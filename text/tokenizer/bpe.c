/* A word is a linked list of symbols, at first one for each byte or character. A heap yields the
 * pair of neighbours whose merge has the lowest rank, the leftmost first. */
#include "text/tokenizer/bpe.h"

#include <stdio.h>
#include <string.h>

#include "base/random.h"

enum { NO_SYMBOL = -1 };

typedef struct merge {
    int32_t left;
    int32_t right;
    int32_t result;
    uint32_t rank; /* from 1; 0 marks an empty slot */
} merge;

typedef struct symbol {
    int32_t id; /* MLPC_NO_TOKEN once it has merged into its left neighbour */
    int32_t previous;
    int32_t next;
} symbol;

struct mlpc_bpe {
    mlpc_vocabulary vocabulary;
    bool is_byte_level;
    int32_t byte_ids[UINT8_MAX + 1]; /* or else those of byte_fallback */
    merge *merges;                   /* a hash table, by pair */
    size_t slot_count;
    int32_t unknown_id; /* stands for what has no token, which is otherwise dropped */
    bool fuse_unknown;
    bool ignore_merges;       /* a word that is a token is taken whole */
    const bool *is_forbidden; /* NULL, or for each id */

    /* Kept from word to word. */
    mlpc_buffer spelling;
    mlpc_buffer workspace;
};

/* The slot that holds a pair, or the empty one where it belongs. */
static merge *find_merge(const mlpc_bpe *bpe, int32_t left, int32_t right) {
    for (size_t probe = mlpc_key_extend((uint64_t)left << 32, (uint32_t)right);; probe++) {
        merge *slot = &bpe->merges[probe & (bpe->slot_count - 1)];
        if (slot->rank == 0 || (slot->left == left && slot->right == right)) {
            return slot;
        }
    }
}

/* Encoding */

typedef struct merger {
    const mlpc_bpe *bpe;
    symbol *symbols;
    uint64_t *heap; /* a merge's rank in the high half, its left symbol in the low half */
    size_t heap_size;
} merger;

static void heap_push(merger *word, uint64_t key) {
    size_t hole = word->heap_size++;
    while (hole > 0 && word->heap[(hole - 1) / 2] > key) {
        word->heap[hole] = word->heap[(hole - 1) / 2];
        hole = (hole - 1) / 2;
    }
    word->heap[hole] = key;
}

static uint64_t heap_pop(merger *word) {
    uint64_t *heap = word->heap;
    const uint64_t least = heap[0];
    const uint64_t last = heap[--word->heap_size];
    size_t hole = 0;
    for (size_t child = 1; child < word->heap_size; child = 2 * hole + 1) {
        child += child + 1 < word->heap_size && heap[child + 1] < heap[child];
        if (last <= heap[child]) {
            break;
        }
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = last;
    return least;
}

static bool is_allowed(const mlpc_bpe *bpe, int32_t id) {
    return bpe->is_forbidden == NULL || !bpe->is_forbidden[id];
}

void mlpc_bpe_forbid(mlpc_bpe *bpe, const bool *is_forbidden) {
    bpe->is_forbidden = is_forbidden;
}

/* The merge of a symbol with its right neighbour, or NULL. */
static const merge *merge_at(const merger *word, int32_t position) {
    const symbol *left = &word->symbols[position];
    if (left->id == MLPC_NO_TOKEN || left->next == NO_SYMBOL) {
        return NULL;
    }
    const merge *slot = find_merge(word->bpe, left->id, word->symbols[left->next].id);
    return slot->rank != 0 && is_allowed(word->bpe, slot->result) ? slot : NULL;
}

static void offer(merger *word, int32_t position) {
    const merge *candidate = position == NO_SYMBOL ? NULL : merge_at(word, position);
    if (candidate != NULL) {
        heap_push(word, (uint64_t)candidate->rank << 32 | (uint32_t)position);
    }
}

static void merge_all(merger *word) {
    while (word->heap_size > 0) {
        const uint64_t key = heap_pop(word);
        const int32_t position = (int32_t)(key & UINT32_MAX);
        const merge *best = merge_at(word, position);
        if (best == NULL || best->rank != key >> 32) {
            continue; /* one of the two has merged since it was offered */
        }
        symbol *left = &word->symbols[position];
        symbol *right = &word->symbols[left->next];
        left->id = best->result;
        left->next = right->next;
        right->id = MLPC_NO_TOKEN;
        if (left->next != NO_SYMBOL) {
            word->symbols[left->next].previous = position;
        }
        offer(word, left->previous);
        offer(word, position);
    }
}

static int32_t find_bytes(mlpc_bpe *bpe, mlpc_span bytes) {
    if (!bpe->is_byte_level) {
        const bool has_nul = memchr(bytes.begin, '\0', mlpc_span_size(bytes)) != NULL;
        return has_nul ? MLPC_NO_TOKEN : mlpc_vocabulary_find(&bpe->vocabulary, bytes);
    }
    mlpc_buffer_truncate(&bpe->spelling, 0);
    mlpc_spell_bytes(bytes, &bpe->spelling);
    return mlpc_vocabulary_find(&bpe->vocabulary, mlpc_span_of_buffer(&bpe->spelling));
}

/* The first byte of a text or, for a model of characters, its first character. */
static mlpc_span first_unit(const mlpc_bpe *bpe, mlpc_span text) {
    mlpc_span unit = {text.begin, text.begin + 1};
    while (!bpe->is_byte_level && unit.end < text.end && ((uint8_t)*unit.end & 0xC0) == 0x80) {
        unit.end++;
    }
    return unit;
}

static int32_t find_unit(mlpc_bpe *bpe, mlpc_span unit) {
    if (bpe->is_byte_level) {
        return bpe->byte_ids[(uint8_t)*unit.begin];
    }
    const int32_t id = find_bytes(bpe, unit);
    return id != MLPC_NO_TOKEN && is_allowed(bpe, id) ? id : MLPC_NO_TOKEN;
}

static bool has_bytes(const mlpc_bpe *bpe, mlpc_span unit) {
    while (unit.begin < unit.end && bpe->byte_ids[(uint8_t)*unit.begin] != MLPC_NO_TOKEN) {
        unit.begin++;
    }
    return unit.begin == unit.end;
}

static void link_symbol(symbol *symbols, int32_t *count, int32_t id) {
    if (id != MLPC_NO_TOKEN) {
        symbols[*count] = (symbol){id, *count - 1, *count + 1};
        ++*count;
    }
}

/* As in the tokenizers library, an unknown token waits until the next unit that has a token of its
 * own, and so may come after bytes that followed it. */
static int32_t link_units(mlpc_bpe *bpe, mlpc_span word, symbol *symbols) {
    int32_t count = 0;
    int32_t waiting = MLPC_NO_TOKEN;
    while (word.begin < word.end) {
        const mlpc_span unit = first_unit(bpe, word);
        const int32_t id = find_unit(bpe, unit);
        if (id != MLPC_NO_TOKEN) {
            link_symbol(symbols, &count, waiting);
            link_symbol(symbols, &count, id);
            waiting = MLPC_NO_TOKEN;
        } else if (has_bytes(bpe, unit)) {
            for (const char *byte = unit.begin; byte < unit.end; byte++) {
                link_symbol(symbols, &count, bpe->byte_ids[(uint8_t)*byte]);
            }
        } else {
            link_symbol(symbols, &count, bpe->fuse_unknown ? MLPC_NO_TOKEN : waiting);
            waiting = bpe->unknown_id;
        }
        word.begin = unit.end;
    }
    link_symbol(symbols, &count, waiting);
    if (count > 0) {
        symbols[count - 1].next = NO_SYMBOL;
    }
    return count;
}

static mlpc_status encode_by_merging(mlpc_bpe *bpe, mlpc_span bytes, mlpc_buffer *ids,
                                     mlpc_error *error) {
    /* The heap starts with fewer keys than bytes, and each merge adds at most one to its size. */
    const size_t size = mlpc_span_size(bytes);
    mlpc_buffer_truncate(&bpe->workspace, 0);
    uint64_t *heap =
        mlpc_buffer_extend(&bpe->workspace, size * (2 * sizeof *heap + sizeof(symbol)));
    if (heap == NULL) {
        mlpc_buffer_free(&bpe->workspace); /* so that a shorter word can still succeed */
        return mlpc_out_of_memory(error);
    }
    merger word = {.bpe = bpe, .symbols = (symbol *)(heap + 2 * size), .heap = heap};
    const int32_t count = link_units(bpe, bytes, word.symbols);
    for (int32_t position = 0; position < count; position++) {
        offer(&word, position);
    }
    merge_all(&word);
    for (int32_t position = 0; position < count; position++) {
        if (word.symbols[position].id != MLPC_NO_TOKEN) {
            mlpc_buffer_append(ids, &word.symbols[position].id, sizeof(int32_t));
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_bpe_encode(mlpc_bpe *bpe, mlpc_span word, mlpc_buffer *ids, mlpc_error *error) {
    MLPC_FAIL_IF(mlpc_span_size(word) >= INT32_MAX, error, MLPC_ERROR_INPUT,
                 "the text has a word of 2 GiB or more; split it");
    const int32_t id = bpe->ignore_merges ? find_bytes(bpe, word) : MLPC_NO_TOKEN;
    MLPC_TRY(mlpc_buffer_check(&bpe->spelling, error));
    if (id == MLPC_NO_TOKEN || !is_allowed(bpe, id)) {
        return encode_by_merging(bpe, word, ids, error);
    }
    mlpc_buffer_append(ids, &id, sizeof id);
    return MLPC_OK;
}

/* Reading */

/* A merge is written as "left right" or as ["left", "right"]. */
static bool split_merge(const cJSON *item, mlpc_span *left, mlpc_span *right) {
    if (cJSON_IsString(item)) {
        const char *space = strchr(item->valuestring, ' ');
        if (space == NULL) {
            return false;
        }
        *left = (mlpc_span){item->valuestring, space};
        *right = mlpc_span_of_string(space + 1);
        return true;
    }
    if (cJSON_GetArraySize(item) != 2 || !cJSON_IsString(item->child) ||
        !cJSON_IsString(item->child->next)) {
        return false;
    }
    *left = mlpc_span_of_string(item->child->valuestring);
    *right = mlpc_span_of_string(item->child->next->valuestring);
    return true;
}

static bool add_merge(mlpc_bpe *bpe, const cJSON *item, uint32_t rank) {
    mlpc_span left;
    mlpc_span right;
    if (!split_merge(item, &left, &right)) {
        return false;
    }
    mlpc_buffer_truncate(&bpe->spelling, 0);
    mlpc_buffer_append(&bpe->spelling, left.begin, mlpc_span_size(left));
    mlpc_buffer_append(&bpe->spelling, right.begin, mlpc_span_size(right));
    const merge added = {
        .left = mlpc_vocabulary_find(&bpe->vocabulary, left),
        .right = mlpc_vocabulary_find(&bpe->vocabulary, right),
        .result = mlpc_vocabulary_find(&bpe->vocabulary, mlpc_span_of_buffer(&bpe->spelling)),
        .rank = rank,
    };
    *find_merge(bpe, added.left, added.right) = added;
    return added.left != MLPC_NO_TOKEN && added.right != MLPC_NO_TOKEN &&
           added.result != MLPC_NO_TOKEN;
}

static mlpc_status read_merges(mlpc_pool *pool, const char *path, const cJSON *model, mlpc_bpe *bpe,
                               mlpc_error *error) {
    mlpc_json_reader reader = {path, error, MLPC_OK};
    const cJSON *merges = mlpc_json_array(&reader, model, "merges");
    MLPC_TRY(reader.status);
    bpe->slot_count = mlpc_slot_count((size_t)cJSON_GetArraySize(merges));
    bpe->merges = MLPC_NEW(pool, merge, bpe->slot_count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    uint32_t rank = 1;
    for (const cJSON *item = merges->child; item != NULL; item = item->next, rank++) {
        const bool added = add_merge(bpe, item, rank);
        MLPC_TRY(mlpc_buffer_check(&bpe->spelling, error));
        MLPC_FAIL_IF(!added, error, MLPC_ERROR_CORRUPT,
                     "%s: merge %u does not join two tokens into a third; restore the file", path,
                     rank);
    }
    return MLPC_OK;
}

static bool is_set(const cJSON *option) {
    return cJSON_IsTrue(option) || cJSON_GetNumberValue(option) > 0 ||
           (cJSON_IsString(option) && option->valuestring[0] != '\0');
}

mlpc_status mlpc_bpe_check(const char *path, const cJSON *model, mlpc_error *error) {
    /* The oldest files, GPT-2's among them, give no type. */
    const bool untyped = mlpc_json_get(model, "type") == NULL && mlpc_json_get(model, "merges");
    if (!untyped && strcmp(mlpc_step_type(model), "BPE") != 0) {
        return mlpc_tokenizer_refuse(error, path, "model", mlpc_step_type(model));
    }
    static const char *const options[] = {"dropout", "continuing_subword_prefix",
                                          "end_of_word_suffix"};
    for (size_t index = 0; index < MLPC_COUNT(options); index++) {
        if (is_set(mlpc_json_get(model, options[index]))) {
            return mlpc_tokenizer_refuse(error, path, "BPE option", options[index]);
        }
    }
    return MLPC_OK;
}

static int32_t find_byte(mlpc_bpe *bpe, uint8_t value, bool has_fallback) {
    if (bpe->is_byte_level) {
        const char byte = (char)value;
        return find_bytes(bpe, (mlpc_span){&byte, &byte + 1});
    }
    char spelling[sizeof "<0x00>"];
    snprintf(spelling, sizeof spelling, "<0x%02X>", value);
    return has_fallback ? find_bytes(bpe, mlpc_span_of_string(spelling)) : MLPC_NO_TOKEN;
}

static mlpc_status read_options(const char *path, const cJSON *model, mlpc_bpe *bpe,
                                mlpc_error *error) {
    const bool has_fallback = is_set(mlpc_json_get(model, "byte_fallback"));
    bool has_every_byte = true;
    for (size_t value = 0; value < MLPC_COUNT(bpe->byte_ids); value++) {
        bpe->byte_ids[value] = find_byte(bpe, (uint8_t)value, has_fallback);
        has_every_byte = has_every_byte && bpe->byte_ids[value] != MLPC_NO_TOKEN;
    }
    MLPC_TRY(mlpc_buffer_check(&bpe->spelling, error));
    bpe->ignore_merges = is_set(mlpc_json_get(model, "ignore_merges"));
    bpe->fuse_unknown = is_set(mlpc_json_get(model, "fuse_unk"));
    bpe->unknown_id = MLPC_NO_TOKEN;
    const char *unknown = cJSON_GetStringValue(mlpc_json_get(model, "unk_token"));
    if (unknown != NULL && !has_every_byte) {
        bpe->unknown_id = mlpc_vocabulary_find(&bpe->vocabulary, mlpc_span_of_string(unknown));
        MLPC_FAIL_IF(bpe->unknown_id == MLPC_NO_TOKEN, error, MLPC_ERROR_CORRUPT,
                     "%s: the unk_token \"%s\" is not in the vocabulary; restore the file", path,
                     unknown);
    }
    return MLPC_OK;
}

static void free_buffers(void *resource) {
    mlpc_bpe *bpe = resource;
    mlpc_buffer_free(&bpe->spelling);
    mlpc_buffer_free(&bpe->workspace);
}

mlpc_status mlpc_bpe_read(mlpc_pool *pool, const char *path, const cJSON *model, bool is_byte_level,
                          mlpc_bpe **bpe, mlpc_error *error) {
    if (is_byte_level && is_set(mlpc_json_get(model, "byte_fallback"))) {
        return mlpc_tokenizer_refuse(error, path, "byte-level BPE's option", "byte_fallback");
    }
    *bpe = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_bpe, 1), free_buffers);
    MLPC_TRY(mlpc_pool_check(pool, error));
    (*bpe)->is_byte_level = is_byte_level;
    const cJSON *tokens = mlpc_json_get(model, "vocab");
    MLPC_TRY(mlpc_vocabulary_read(pool, path, tokens, &(*bpe)->vocabulary, error));
    MLPC_TRY(read_merges(pool, path, model, *bpe, error));
    return read_options(path, model, *bpe, error);
}

const mlpc_vocabulary *mlpc_bpe_vocabulary(const mlpc_bpe *bpe) {
    return &bpe->vocabulary;
}
