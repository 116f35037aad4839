/* The log-likelihood of each choice of a question, as lm-evaluation-harness takes it. */
#ifndef MLPC_REPORT_EVAL_LIKELIHOOD_H
#define MLPC_REPORT_EVAL_LIKELIHOOD_H

#include "documents/tasks.h"
#include "engine/generate.h"
#include "prompts/encoder.h"

typedef struct mlpc_encoded_question {
    /* Each choice's context and continuation. The latter's tokens count as generated. */
    mlpc_prompt choices[MLPC_MAX_CHOICES];
    size_t context_lengths[MLPC_MAX_CHOICES];
    size_t count;
} mlpc_encoded_question;

/* `path` is for messages. `pool` owns the tokens and the images' embeddings, which are made only if
 * it `sees`. */
mlpc_status mlpc_question_encode(mlpc_pool *pool, mlpc_encoder *chat, const char *path,
                                 const mlpc_question *question, bool sees,
                                 mlpc_encoded_question *encoded, mlpc_error *error);

/* These use the generation's model, session and hook. The first reads what the choices share, from
 * which the second goes on. */
mlpc_status mlpc_question_read(mlpc_pool *pool, const mlpc_generation *generation,
                               const mlpc_encoded_question *question, mlpc_sequence *shared,
                               mlpc_error *error);
mlpc_status mlpc_question_score(const mlpc_generation *generation,
                                const mlpc_encoded_question *question, const mlpc_sequence *shared,
                                double *likelihoods, mlpc_error *error);

#endif
