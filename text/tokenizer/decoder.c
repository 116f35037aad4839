#include "text/tokenizer/decoder.h"

#include <stdlib.h>

/* As SentencePiece spells a byte: <0x0A>. */
static bool parse_byte(const char *spelling, char *byte) {
    if (!mlpc_starts_with(spelling, "<0x") || strspn(spelling + 3, "0123456789ABCDEFabcdef") != 2 ||
        strcmp(spelling + 5, ">") != 0) {
        return false;
    }
    *byte = (char)strtoul(spelling + 3, NULL, 16);
    return true;
}

static void append_replaced(const char *spelling, const char *pattern, const char *content,
                            mlpc_buffer *bytes) {
    const char *found;
    while (pattern != NULL && (found = strstr(spelling, pattern)) != NULL) {
        mlpc_buffer_append(bytes, spelling, (size_t)(found - spelling));
        mlpc_buffer_append(bytes, content, strlen(content));
        spelling = found + strlen(pattern);
    }
    mlpc_buffer_append(bytes, spelling, strlen(spelling));
}

void mlpc_token_decode(const mlpc_token_decoder *decoder, const char *spelling, bool is_first,
                       mlpc_buffer *bytes) {
    const size_t start = bytes->size;
    char byte;
    if (decoder->is_byte_level) {
        mlpc_unspell_bytes(spelling, bytes);
    } else if (decoder->has_byte_fallback && parse_byte(spelling, &byte)) {
        mlpc_buffer_append(bytes, &byte, 1);
    } else {
        append_replaced(spelling, decoder->pattern,
                        is_first && decoder->drops_pattern ? "" : decoder->content, bytes);
    }
    if (is_first && decoder->strips_space && bytes->size > start && bytes->data[start] == ' ') {
        memmove(bytes->data + start, bytes->data + start + 1, bytes->size - start - 1);
        mlpc_buffer_truncate(bytes, bytes->size - 1);
    }
}

/* Only in this order does a token's text not depend on its neighbours. */
typedef enum stage { BEGUN, REPLACED, BYTES_PARSED, FUSED, STRIPPED } stage;

typedef struct builder {
    const char *path;
    mlpc_error *error;
    mlpc_token_decoder *decoder;
    stage reached;
} builder;

static mlpc_status advance(builder *build, const char *type, stage earliest, stage next) {
    if (build->reached < earliest || build->reached >= next) {
        return mlpc_tokenizer_refuse(build->error, build->path, "place of the decoder", type);
    }
    build->reached = next;
    return MLPC_OK;
}

static mlpc_status read_strip(const builder *build, const cJSON *description) {
    mlpc_json_reader reader = {build->path, build->error, MLPC_OK};
    const char *content = mlpc_json_string(&reader, description, "content");
    const size_t start = mlpc_json_size(&reader, description, "start", 0, UINT32_MAX);
    const size_t stop = mlpc_json_size(&reader, description, "stop", 0, UINT32_MAX);
    MLPC_TRY(reader.status);
    if (strcmp(content, " ") != 0 || start > 1 || stop > 0) {
        return mlpc_tokenizer_refuse(build->error, build->path,
                                     "removal of more than one leading space by the decoder",
                                     "Strip");
    }
    build->decoder->strips_space = start == 1;
    return MLPC_OK;
}

static mlpc_status read_step(builder *build, const cJSON *description) {
    mlpc_token_decoder *decoder = build->decoder;
    const char *type = mlpc_step_type(description);
    if (strcmp(type, "Sequence") == 0) {
        const cJSON *member;
        const cJSON *members = mlpc_json_get(description, "decoders");
        cJSON_ArrayForEach(member, members) {
            MLPC_TRY(read_step(build, member));
        }
        return MLPC_OK;
    }
    if (strcmp(type, "Replace") == 0) {
        MLPC_TRY(advance(build, type, BEGUN, REPLACED));
        return mlpc_replace_step_read(build->path, description, &decoder->pattern,
                                      &decoder->content, build->error);
    }
    if (strcmp(type, "Metaspace") == 0) {
        mlpc_metaspace metaspace;
        MLPC_TRY(advance(build, type, BEGUN, REPLACED));
        MLPC_TRY(mlpc_metaspace_read(build->path, description, &metaspace, build->error));
        *decoder = (mlpc_token_decoder){.pattern = metaspace.replacement,
                                        .content = " ",
                                        .drops_pattern = metaspace.scheme != MLPC_PREPEND_NEVER};
        return MLPC_OK;
    }
    if (strcmp(type, "ByteFallback") == 0) {
        decoder->has_byte_fallback = true;
        return advance(build, type, BEGUN, BYTES_PARSED);
    }
    if (strcmp(type, "Fuse") == 0) {
        return advance(build, type, BEGUN, FUSED);
    }
    if (strcmp(type, "Strip") == 0) {
        MLPC_TRY(advance(build, type, FUSED, decoder->drops_pattern ? FUSED : STRIPPED));
        return read_strip(build, description);
    }
    return mlpc_tokenizer_refuse(build->error, build->path, "decoder", type);
}

mlpc_status mlpc_token_decoder_read(const char *path, const cJSON *description,
                                    mlpc_token_decoder *decoder, mlpc_error *error) {
    *decoder = (mlpc_token_decoder){.is_byte_level =
                                        strcmp(mlpc_step_type(description), "ByteLevel") == 0};
    return decoder->is_byte_level ? MLPC_OK
                                  : read_step(&(builder){path, error, decoder, BEGUN}, description);
}
