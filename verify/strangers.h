/* Traffic that is foreign to nearly any workload, on which a table should do no harm. */
#ifndef MLPC_VERIFY_STRANGERS_H
#define MLPC_VERIFY_STRANGERS_H

#include "verify/study.h"

/* The most that their states take at once, unless one alone does. */
enum { MLPC_STRANGERS_STATE_BYTES = 64 << 20 };

/* Questions on many subjects, put as `settings` say, with the model's answers. There are none for a
 * model that cannot read text that way. */
mlpc_status mlpc_strangers_ask(mlpc_pool *pool, const mlpc_model *model,
                               const mlpc_prompt_settings *settings, mlpc_passages *passages,
                               mlpc_error *error);

#endif
