/* What the files beside tokenizer.json say about it, read as Transformers 5 reads them. */
#ifndef MLPC_TEXT_TOKENIZER_CONFIG_H
#define MLPC_TEXT_TOKENIZER_CONFIG_H

#include "base/files.h"
#include "formats/json.h"

/* Some of Transformers' tokenizer classes bring their own normalizer and word pattern. We follow
 * tokenizer.json, which the model was trained with, and take no more than this from the class. */
typedef struct mlpc_tokenizer_class {
    const char *name;
    bool obeys_prefix_option;    /* add_prefix_space */
    const char *default_keys[4]; /* the named tokens that are <|endoftext|> unless set */
} mlpc_tokenizer_class;

typedef struct mlpc_tokenizer_config {
    mlpc_path path;    /* of tokenizer_config.json */
    const cJSON *root; /* its content, with every named token, wherever that is given */
    const mlpc_tokenizer_class *class;
    bool is_class_inferred;     /* from config.json, against tokenizer_config.json or without it */
    bool has_own_code;          /* a class that only the model's repository has */
    bool has_processor;         /* the model also sees */
    mlpc_path legacy_path;      /* of added_tokens.json */
    const cJSON *legacy_tokens; /* its ids by spelling, where Transformers reads them; or NULL */
} mlpc_tokenizer_config;

/* `pool` owns the tree. Absent files are no failure. */
mlpc_status mlpc_tokenizer_config_read(mlpc_pool *pool, const char *folder,
                                       mlpc_tokenizer_config *config, mlpc_error *error);

/* Like mlpc_json_read, but an absent file gives an empty object. */
mlpc_status mlpc_tokenizer_read_optional(mlpc_pool *pool, const char *path, cJSON **root,
                                         mlpc_error *error);

/* The text of a token that is given as a string or as an object, or NULL. */
const char *mlpc_token_content(const cJSON *token);

/* Such as "eos_token" or "image_token". */
bool mlpc_key_names_token(const char *key);

/* The "type" of one of tokenizer.json's steps, or "none". */
const char *mlpc_step_type(const cJSON *step);

/* A member of a step that is to become part of the text. It must be UTF-8, and not empty. */
mlpc_status mlpc_step_text(const char *path, const cJSON *object, const char *key,
                           const char **text, mlpc_error *error);

/* A "Replace" of one string with another, of which neither is empty. */
mlpc_status mlpc_replace_step_read(const char *path, const cJSON *step, const char **pattern,
                                   const char **content, mlpc_error *error);

/* A "Metaspace" writes a mark for each space, and may put one before the text. */
typedef struct mlpc_metaspace {
    const char *replacement; /* not empty */
    enum { MLPC_PREPEND_ALWAYS, MLPC_PREPEND_FIRST, MLPC_PREPEND_NEVER } scheme;
    bool splits; /* before each mark */
} mlpc_metaspace;

mlpc_status mlpc_metaspace_read(const char *path, const cJSON *step, mlpc_metaspace *metaspace,
                                mlpc_error *error);

/* Fails with "PATH: the KIND "NAME" is not supported", and the remedy. */
#define mlpc_tokenizer_refuse(error, path, kind, name)                                             \
    mlpc_fail(error, MLPC_ERROR_INPUT,                                                             \
              "%s: the %s \"%s\" is not supported; choose a model with a plain byte-level or "     \
              "SentencePiece-style BPE tokenizer",                                                 \
              path, kind, name)

#endif
