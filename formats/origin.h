/* The model and the prompts that an artifact was made from. */
#ifndef MLPC_FORMATS_ORIGIN_H
#define MLPC_FORMATS_ORIGIN_H

#include "base/files.h"
#include "base/hash.h"
#include "base/layers.h"

/* Limits that keep products of sizes far from overflow. */
enum { MLPC_MAX_WIDTH = 1 << 16, MLPC_MAX_TOKENS = 1 << 24 };

/* What a token position is. Stored in captures: only append. */
typedef enum mlpc_kind {
    MLPC_KIND_PROMPT = 0,
    MLPC_KIND_GENERATED = 1, /* the model wrote its input token */
    MLPC_KIND_IMAGE = 2,
    MLPC_KIND_COUNT
} mlpc_kind;

typedef enum mlpc_splitting {
    MLPC_SPLITTING_MODEL,
    MLPC_SPLITTING_ON,
    MLPC_SPLITTING_OFF
} mlpc_splitting;

/* Where images are prepared otherwise than the model's processor says. */
typedef struct mlpc_image_settings {
    int splitting;     /* an mlpc_splitting */
    size_t max_pixels; /* or 0 */
} mlpc_image_settings;

/* How documents become prompts. */
typedef struct mlpc_prompt_settings {
    const char *system;        /* may be NULL */
    const char *chat_template; /* NULL: recognise the model's own */
    size_t max_new_tokens;
    bool raw;
    bool thinking;
    mlpc_image_settings images;
} mlpc_prompt_settings;

/* How answers are written. */
typedef struct mlpc_sampling {
    double temperature;        /* 0 takes the likeliest token */
    double top_p;              /* 1 keeps all */
    size_t top_k;              /* 0 keeps all */
    double repetition_penalty; /* 1 changes nothing */
    double min_p;              /* of the likeliest token's probability; 0 keeps all */
} mlpc_sampling;

#define MLPC_SAMPLING_DEFAULTS                                                                     \
    { .top_p = 1, .repetition_penalty = 1 }

typedef struct mlpc_origin {
    const char *model;       /* a hub name or an absolute path */
    const char *revision;    /* NULL for a folder */
    mlpc_digest fingerprint; /* of the weights */
    const char *arithmetic;  /* the config's part in it, as "NAME=VALUE ..."; NULL in older files */
    size_t width;
    size_t layer_count;
    size_t mlp_weights; /* of one layer, and so its multiply-adds for a row; 0 if not known */
    mlpc_prompt_settings settings;
    mlpc_sampling sampling;
    mlpc_digest data_hash; /* of the documents' tokens */
    mlpc_digest job;       /* of the input and the flags of each stage so far; may be empty */
    /* What a fit was made from, and its highest rank. A capture has neither, and older files may
     * not. */
    mlpc_digest capture_job;
    size_t fit_rank;
} mlpc_origin;

/* The value of a setting, which ends at a space. NULL if there is none. */
const char *mlpc_arithmetic_find(const char *arithmetic, const char *name, size_t length);

/* Whether a setting that both have differs; `difference` is then "NAME is ACTUAL, not BUILT".
 * Either may be NULL. */
bool mlpc_arithmetic_differs(const char *built, const char *actual, mlpc_path *difference);

/* Refuses `actual`, which is at `path`, unless it has the weights and the arithmetic that a cache
 * was `built` for. */
mlpc_status mlpc_origin_check_model(const mlpc_origin *built, const mlpc_origin *actual,
                                    const char *path, mlpc_error *error);
/* The part of that which needs no weights. */
mlpc_status mlpc_origin_check_arithmetic(const mlpc_origin *built, const char *arithmetic,
                                         const char *path, mlpc_error *error);

#endif
