/* Traffic that is foreign to nearly any workload, on which a table should do no harm. */
#ifndef MLPC_VERIFY_OUT_OF_DOMAIN_H
#define MLPC_VERIFY_OUT_OF_DOMAIN_H

#include "verify/evaluator.h"

enum { MLPC_OUT_OF_DOMAIN_QUESTIONS = 40, MLPC_OUT_OF_DOMAIN_ANSWER_TOKENS = 40 };

/* Up to `most` questions on many subjects, put as `settings` say, with the model's answers. There
 * are none for a model that cannot read text that way. */
mlpc_status mlpc_out_of_domain_ask(mlpc_pool *pool, const mlpc_model *model,
                                   const mlpc_origin *origin, size_t most, mlpc_passages *passages,
                                   mlpc_error *error);

#endif
