/* The files that make a model, and what to tell someone who has other files instead. */
#ifndef MLPC_FORMATS_CHECKPOINT_CONTENTS_H
#define MLPC_FORMATS_CHECKPOINT_CONTENTS_H

#include "base/files.h"
#include "formats/json.h"

#define MLPC_CONFIG_FILE "config.json"
#define MLPC_WEIGHTS_FILE "model.safetensors"
#define MLPC_INDEX_FILE "model.safetensors.index.json"
#define MLPC_ADAPTER_FILE "adapter_config.json"

#define MLPC_ADAPTER_ADVICE                                                                        \
    "is a LoRA adapter, not a whole model; merge it in Python with "                               \
    "peft.AutoPeftModelForCausalLM.from_pretrained(ADAPTER).merge_and_unload()"                    \
    ".save_pretrained(FOLDER), save the tokenizer there too, and give that folder"
#define MLPC_PICKLE_ADVICE                                                                         \
    "has its weights as PyTorch .bin, not safetensors; convert them in Python with "               \
    "transformers.AutoModelForCausalLM.from_pretrained(MODEL).save_pretrained(FOLDER), save the "  \
    "tokenizer there too, and give that folder"
#define MLPC_GGUF_ADVICE                                                                           \
    "GGUF weights cannot be read; give the model that they were made from, or convert them in "    \
    "Python with transformers.AutoModelForCausalLM.from_pretrained(MODEL, gguf_file=FILE)"         \
    ".save_pretrained(FOLDER) and save the tokenizer there too"

/* Those besides the config and the weights. The list ends with NULL. */
#define MLPC_OPTIONAL_MODEL_FILES                                                                  \
    "generation_config.json", "tokenizer.json", "tokenizer_config.json",                           \
        "special_tokens_map.json", "chat_template.jinja", "chat_template.json",                    \
        "preprocessor_config.json", "processor_config.json", "added_tokens.json"
extern const char *const mlpc_optional_model_files[];

/* The shards that a folder's index names, each once, sorted, in `pool`. `weight_map`, unless it is
 * NULL, gets each tensor's shard. */
mlpc_status mlpc_contents_shards(mlpc_pool *pool, const char *folder, mlpc_names *shards,
                                 const cJSON **weight_map, mlpc_error *error);

/* Succeeds if a folder holds a configuration and every file of the weights. */
mlpc_status mlpc_contents_check(const char *folder, mlpc_error *error);

/* The error for a file given in place of a folder. Never returns MLPC_OK. */
mlpc_status mlpc_contents_refuse_file(const char *path, mlpc_error *error);

#endif
