/* Text on any subject, which the model writes itself, so that no corpus has to come with us. */
#ifndef MLPC_QUANTISE_GENERAL_TEXT_H
#define MLPC_QUANTISE_GENERAL_TEXT_H

#include "verify/evaluator.h"

/* About these many tokens, sampled at temperature 1 after one random token each. */
mlpc_status mlpc_general_text_write(mlpc_pool *pool, const mlpc_model *model, size_t tokens,
                                    const mlpc_progress *progress, mlpc_passages *passages,
                                    mlpc_error *error);

#endif
