/* A model and the documents to give it, as every command that runs one describes them. */
#ifndef MLPC_ENGINE_WORKLOAD_H
#define MLPC_ENGINE_WORKLOAD_H

#include <math.h>

#include "command/command.h"
#include "engine/generate.h"
#include "prompts/prompts.h"

#define MLPC_NOT_GIVEN SIZE_MAX

/* For a command whose sampling flags default to its table's. */
#define MLPC_SAMPLING_NOT_GIVEN ((mlpc_sampling){NAN, NAN, MLPC_NOT_GIVEN, NAN, NAN})

enum { MLPC_DEFAULT_NEW_TOKENS = 128 };

typedef struct mlpc_workload_options {
    mlpc_model_options model;
    mlpc_prompt_source source;
    mlpc_prompt_settings settings; /* max_new_tokens may be MLPC_NOT_GIVEN */
    bool chat;                     /* not raw, whatever the table was built with */
    mlpc_sampling sampling;
    size_t batch;
} mlpc_workload_options;

#define MLPC_WORKLOAD_DEFAULTS                                                                     \
    {                                                                                              \
        .settings = {.max_new_tokens = MLPC_NOT_GIVEN}, .sampling = MLPC_SAMPLING_DEFAULTS,        \
        .batch = MLPC_DEFAULT_BATCH                                                                \
    }

void mlpc_add_model_flags(mlpc_command *command, mlpc_model_options *options);
/* Those that say how a message is put to the model. */
void mlpc_add_message_flags(mlpc_command *command, mlpc_prompt_settings *settings);
/* The model's flags, and the documents'. */
void mlpc_add_workload_flags(mlpc_command *command, mlpc_workload_options *options);
void mlpc_add_sampling_flags(mlpc_command *command, mlpc_sampling *sampling);
void mlpc_add_answers_flag(mlpc_command *command, mlpc_prompt_source *source);
/* For commands that work in batches, and so can also keep logged answers. */
void mlpc_add_batch_flags(mlpc_command *command, mlpc_workload_options *options);

typedef struct mlpc_workload {
    mlpc_model *model;
    mlpc_prompt_settings settings;
    mlpc_sampling sampling;
    mlpc_prompts prompts;
    mlpc_generation generation;
} mlpc_workload;

/* Loads the model that the options name or, failing that, the one that `origin` does. With an
 * `origin`, a model with other weights or other arithmetic is refused. */
mlpc_status mlpc_workload_load_model(mlpc_pool *pool, const mlpc_model_options *options,
                                     const mlpc_origin *origin, const mlpc_progress *progress,
                                     mlpc_model **model, mlpc_error *error);

/* The same, and before any weights are downloaded it tries the tokenizer, the chat template and the
 * documents. */
mlpc_status mlpc_workload_load(mlpc_pool *pool, const mlpc_workload_options *options,
                               const mlpc_origin *origin, const mlpc_progress *progress,
                               mlpc_model **model, mlpc_error *error);

/* The options' settings, and for the rest those of `origin`, which may be NULL. */
mlpc_prompt_settings mlpc_workload_settings(const mlpc_workload_options *options,
                                            const mlpc_origin *origin);

/* Loads the model and reads the documents. `origin`, a table's or NULL, supplies what the options
 * leave out. `pool` owns the result. */
mlpc_status mlpc_workload_open(mlpc_pool *pool, const mlpc_workload_options *options,
                               const mlpc_origin *origin, const mlpc_progress *progress,
                               mlpc_workload *workload, mlpc_error *error);

#endif
