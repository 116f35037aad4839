/* What an architecture's file is given in order to fill in an mlpc_model. */
#ifndef MLPC_MODEL_ARCHITECTURE_H
#define MLPC_MODEL_ARCHITECTURE_H

#include "base/buffer.h"
#include "formats/checkpoint.h"
#include "formats/json.h"
#include "model/model.h"

#define MLPC_NO_LAYER SIZE_MAX
#define MLPC_USUAL_HEAD "lm_head.weight"

/* The loader keeps its first failure in reader.status, after which its calls do nothing. So an
 * architecture reads as a list of its parts. */
typedef struct mlpc_loader {
    mlpc_pool *pool;
    mlpc_model *model;
    const cJSON *config;     /* config.json, or the member that describes the part being loaded */
    const cJSON *conversion; /* a converted model's config.json, whose base_config is the above */
    mlpc_json_reader reader; /* for config.json */
    mlpc_checkpoint *checkpoint; /* NULL for an outline, whose weights are not there yet */
    size_t matrix_values;        /* that were asked for */
    mlpc_buffer arithmetic;
    mlpc_buffer matrices; /* of mlpc_named_matrix */
    size_t layer;         /* of the decoder, that is being loaded; or MLPC_NO_LAYER */
    bool is_in_tower;
    const char *note; /* for the user, once the model has loaded; may be NULL */
    size_t mlp_bytes; /* of the latest block's */
    /* How the part that is being loaded is stored. */
    struct mlpc_storage {
        char prefix[64]; /* of its tensors' names */
        float norm_epsilon;
        float norm_offset;  /* added to its norms' weights */
        bool has_biases;    /* in its matrices and its norms, which are then LayerNorms */
        bool is_transposed; /* its matrices are [in, out] */
    } storage;
} mlpc_loader;

/* Goes on with the member `key` of `root` as the config. */
void mlpc_loader_enter(mlpc_loader *loader, const cJSON *root, const char *key);

/* Refuses the config unless `key` is absent, null or written as `supported`, such as "false". */
void mlpc_loader_require(mlpc_loader *loader, const cJSON *object, const char *key,
                         const char *supported);

enum {
    MLPC_MAX_HEADS = 1024,
    MLPC_MAX_HEAD_SIZE = 1024,
    MLPC_MAX_MLP_WIDTH = 1 << 20,
    MLPC_MAX_VOCABULARY = 1 << 24
};

/* A member of the config, from 1 to `maximum`. A `usual` value of 0 makes it required. */
size_t mlpc_loader_size(mlpc_loader *loader, const char *key, size_t usual, size_t maximum);
/* A positive member of any object. */
double mlpc_loader_number(mlpc_loader *loader, const cJSON *object, const char *key, double usual);
bool mlpc_loader_switch(mlpc_loader *loader, const cJSON *object, const char *key, bool usual);

/* A setting that changes the arithmetic and no tensor's shape, or that would if it had another
 * value than the one we support. The name is Transformers' own. */
double mlpc_loader_record(mlpc_loader *loader, const char *name, double value);
void mlpc_loader_record_word(mlpc_loader *loader, const char *name, const char *word);
/* All the numbers in a part of the config. */
void mlpc_loader_record_numbers(mlpc_loader *loader, const char *name, const cJSON *item);
/* mlpc_loader_size and mlpc_loader_number, for such a member of the loader's config. */
size_t mlpc_loader_recorded_size(mlpc_loader *loader, const char *key, size_t usual,
                                 size_t maximum);
float mlpc_loader_epsilon(mlpc_loader *loader, const char *key, double usual);

/* Whether nothing has failed so far; and whether there are weights to work on, too. */
bool mlpc_loader_is_working(mlpc_loader *loader);
bool mlpc_loader_has_weights(mlpc_loader *loader);
/* False in an outline. */
bool mlpc_loader_has_tensor(const mlpc_loader *loader, const char *name);
void mlpc_loader_set_prefix(mlpc_loader *loader, const char *format, ...) MLPC_PRINTF(2);

/* Tensors are named after the prefix. One of more than two axes counts as a matrix of its rows. */

/* NAME.weight, where it lies in the file, and NAME.bias if `has_biases`. */
mlpc_weights mlpc_loader_weights(mlpc_loader *loader, const char *name, size_t rows, size_t columns,
                                 bool has_biases);
/* Copies weights that are read for as long as the model runs out of their file, which may be
 * overwritten meanwhile. */
void mlpc_loader_keep(mlpc_loader *loader, mlpc_weights *weights, size_t columns);
/* Host memory, or NULL. `columns` is 0 for a vector. */
float *mlpc_loader_floats(mlpc_loader *loader, const char *name, size_t rows, size_t columns);
/* A backend buffer with these values, if there are any. */
const float *mlpc_loader_upload(mlpc_loader *loader, const float *values, size_t count);

/* These follow the storage. */
mlpc_norm mlpc_loader_scaled_norm(mlpc_loader *loader, const char *name, size_t count,
                                  float factor);
mlpc_norm mlpc_loader_norm(mlpc_loader *loader, const char *name, size_t count);
const mlpc_matrix *mlpc_loader_matrix(mlpc_loader *loader, const char *name, size_t rows,
                                      size_t columns);
/* `name` is the stack's in a plan, after its layer. Plans are stored, so it never changes. */
const mlpc_matrix *mlpc_loader_stack(mlpc_loader *loader, const char *name,
                                     const mlpc_weights *parts, size_t part_count, size_t columns);
/* Sets the head, and its shortlist. */
void mlpc_loader_head(mlpc_loader *loader, mlpc_weights head);

/* The backend has its own copy, so the file's pages need not stay resident too. */
static inline void mlpc_weights_evict(mlpc_weights weights, size_t columns) {
    mlpc_mapping_evict(weights.values,
                       weights.rows * columns * mlpc_dtype_describe(weights.dtype).size);
}

/* Sets the embedding, NAME.weight. Returns the head: the tensor `head`, unless they are tied. */
mlpc_weights mlpc_loader_ends(mlpc_loader *loader, const char *name, const char *head,
                              bool is_tied);

/* The names in a block of LayerNorms, attention and a GELU MLP, as GPT-2 and vision towers have. */
typedef struct mlpc_plain_names {
    const char *mixer_norm;
    const char *qkv[3]; /* or one that stacks them */
    const char *output;
    const char *mlp_norm;
    const char *up;
    const char *down;
} mlpc_plain_names;

mlpc_block mlpc_load_plain_block(mlpc_loader *loader, const mlpc_plain_names *names,
                                 mlpc_attention_shape shape, mlpc_mlp mlp);
/* The GELU that the config's `key` names. */
mlpc_activation mlpc_loader_gelu(mlpc_loader *loader, const char *key);

mlpc_status mlpc_load_stop_tokens(const mlpc_loader *loader, mlpc_error *error);

/* After the rest of a converted model. */
void mlpc_load_engrams(mlpc_loader *loader);

/* One for each model_type. */
void mlpc_llama_load(mlpc_loader *loader);
void mlpc_mistral_load(mlpc_loader *loader);
void mlpc_phi3_load(mlpc_loader *loader);
void mlpc_gemma3_text_load(mlpc_loader *loader);
void mlpc_gemma3_load(mlpc_loader *loader);
void mlpc_qwen2_load(mlpc_loader *loader);
void mlpc_qwen3_load(mlpc_loader *loader);
void mlpc_qwen35_text_load(mlpc_loader *loader);
void mlpc_qwen35_load(mlpc_loader *loader);
void mlpc_gpt2_load(mlpc_loader *loader);
void mlpc_smolvlm_load(mlpc_loader *loader);

#endif
