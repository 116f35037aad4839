#include "text/tokenizer/vocabulary.h"

#include <string.h>
#include <utf8proc.h>

#include "base/random.h"
#include "base/size.h"

/* Printable Latin-1 bytes stand for themselves. The others are numbered from U+0100 on. */
static const struct byte_range {
    int32_t first_byte;
    int32_t first_character;
    int32_t length;
} alphabet[] = {
    {0x21, 0x21, 94}, {0x00, 0x100, 33}, {0x7F, 0x121, 34},
    {0xA1, 0xA1, 12}, {0xAD, 0x143, 1},  {0xAE, 0xAE, 82},
};

static int32_t character_of_byte(uint8_t byte) {
    const struct byte_range *range = alphabet;
    while (byte < range->first_byte || byte >= range->first_byte + range->length) {
        range++;
    }
    return range->first_character + byte - range->first_byte;
}

static bool byte_of_character(int32_t character, uint8_t *byte) {
    for (size_t index = 0; index < MLPC_COUNT(alphabet); index++) {
        const int32_t offset = character - alphabet[index].first_character;
        if (offset >= 0 && offset < alphabet[index].length) {
            *byte = (uint8_t)(alphabet[index].first_byte + offset);
            return true;
        }
    }
    return false;
}

void mlpc_spell_bytes(mlpc_span bytes, mlpc_buffer *spelling) {
    for (const char *byte = bytes.begin; byte < bytes.end; byte++) {
        uint8_t encoded[4];
        const int32_t character = character_of_byte((uint8_t)*byte);
        mlpc_buffer_append(spelling, encoded, (size_t)utf8proc_encode_char(character, encoded));
    }
}

void mlpc_unspell_bytes(const char *spelling, mlpc_buffer *bytes) {
    const size_t start = bytes->size;
    for (const char *next = spelling; *next != '\0';) {
        int32_t character;
        uint8_t byte;
        const utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)next, -1, &character);
        if (size < 0 || !byte_of_character(character, &byte)) {
            mlpc_buffer_truncate(bytes, start);
            mlpc_buffer_append(bytes, spelling, strlen(spelling));
            return;
        }
        mlpc_buffer_append(bytes, &byte, 1);
        next += size;
    }
}

/* The slot that holds `spelling`, or the empty one where it belongs. */
static int32_t *find_slot(const mlpc_vocabulary *vocabulary, mlpc_span spelling) {
    const size_t size = mlpc_span_size(spelling);
    for (size_t probe = mlpc_key_of_bytes(spelling.begin, size);; probe++) {
        int32_t *slot = &vocabulary->slots[probe & (vocabulary->slot_count - 1)];
        if (*slot == MLPC_NO_TOKEN) {
            return slot;
        }
        const char *held = vocabulary->spellings[*slot];
        if (strncmp(held, spelling.begin, size) == 0 && held[size] == '\0') {
            return slot;
        }
    }
}

int32_t mlpc_vocabulary_find(const mlpc_vocabulary *vocabulary, mlpc_span spelling) {
    return *find_slot(vocabulary, spelling);
}

static mlpc_status count_tokens(const char *path, const cJSON *tokens, mlpc_vocabulary *vocabulary,
                                mlpc_error *error) {
    for (const cJSON *token = tokens->child; token != NULL; token = token->next) {
        size_t id;
        MLPC_FAIL_IF(!mlpc_json_as_size(token, &id) || id > MLPC_MAX_TOKEN_ID, error,
                     MLPC_ERROR_CORRUPT, "%s: the token \"%s\" has no valid id; restore the file",
                     path, token->string);
        vocabulary->id_count = mlpc_max(vocabulary->id_count, id + 1);
        vocabulary->token_count++;
    }
    return MLPC_OK;
}

mlpc_status mlpc_vocabulary_read(mlpc_pool *pool, const char *path, const cJSON *tokens,
                                 mlpc_vocabulary *vocabulary, mlpc_error *error) {
    MLPC_FAIL_IF(!cJSON_IsObject(tokens) || tokens->child == NULL, error, MLPC_ERROR_CORRUPT,
                 "%s: \"vocab\" is missing or empty; restore the file", path);
    *vocabulary = (mlpc_vocabulary){0};
    MLPC_TRY(count_tokens(path, tokens, vocabulary, error));
    vocabulary->slot_count = mlpc_slot_count(vocabulary->token_count);
    vocabulary->spellings = MLPC_NEW(pool, const char *, vocabulary->id_count);
    vocabulary->slots = MLPC_NEW(pool, int32_t, vocabulary->slot_count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < vocabulary->slot_count; index++) {
        vocabulary->slots[index] = MLPC_NO_TOKEN;
    }
    for (const cJSON *token = tokens->child; token != NULL; token = token->next) {
        const int32_t id = token->valueint;
        MLPC_FAIL_IF(vocabulary->spellings[id] != NULL, error, MLPC_ERROR_CORRUPT,
                     "%s: two tokens have the id %d; restore the file", path, id);
        vocabulary->spellings[id] = token->string;
        *find_slot(vocabulary, mlpc_span_of_string(token->string)) = id;
    }
    return MLPC_OK;
}
