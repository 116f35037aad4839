/* What the files beside tokenizer.json say about it, read as Transformers 5 reads them. */
#ifndef MLPC_MODEL_TOKENIZER_CONFIG_H
#define MLPC_MODEL_TOKENIZER_CONFIG_H

#include "base/files.h"
#include "formats/json.h"

/* Most of Transformers' tokenizer classes take only the vocabulary, the merges and the
 * post-processor from tokenizer.json, and bring the other steps themselves. */
typedef struct mlpc_tokenizer_class {
    const char *name;
    const char *word_pattern; /* NULL: tokenizer.json holds as it is written */
    bool nfc;
    bool prefixes_words;         /* add_prefix_space acts on each word, not on the whole text */
    bool resets_named_tokens;    /* they become special and lose their other flags */
    const char *default_keys[4]; /* the named tokens that are <|endoftext|> unless set */
} mlpc_tokenizer_class;

typedef struct mlpc_tokenizer_config {
    mlpc_path path;    /* of tokenizer_config.json */
    const cJSON *root; /* its content, with special_tokens_map.json and the class's defaults */
    const mlpc_tokenizer_class *class;
    bool is_class_inferred; /* from config.json, against tokenizer_config.json or without it */
} mlpc_tokenizer_config;

/* `pool` owns the tree. Absent files are no failure. */
mlpc_status mlpc_tokenizer_config_read(mlpc_pool *pool, const char *folder,
                                       mlpc_tokenizer_config *config, mlpc_error *error);

/* Like mlpc_json_read, but an absent file gives an empty object. */
mlpc_status mlpc_tokenizer_read_optional(mlpc_pool *pool, const char *path, cJSON **root,
                                         mlpc_error *error);

/* The text of a token that is given as a string or as an object, or NULL. */
const char *mlpc_token_content(const cJSON *token);

/* The "type" of one of tokenizer.json's steps, or "none". */
const char *mlpc_step_type(const cJSON *step);

/* Fails with "PATH: the KIND "NAME" is not supported", and the remedy. */
#define mlpc_tokenizer_refuse(error, path, kind, name)                                             \
    mlpc_fail(error, MLPC_ERROR_INPUT,                                                             \
              "%s: the %s \"%s\" is not supported; choose a model with a plain byte-level BPE "    \
              "tokenizer",                                                                         \
              path, kind, name)

/* How GPT-2, and every ByteLevel pre-tokenizer, finds words. */
#define MLPC_GPT2_WORD_PATTERN                                                                     \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

#endif
