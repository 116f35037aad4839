/* What a table's certificate says to a run. Not part of libmlpcache. */
#ifndef MLPC_RUNTIME_CERTIFICATE_H
#define MLPC_RUNTIME_CERTIFICATE_H

#include "model/model.h"
#include "runtime/table.h"

/* What a certificate promises, or why there is none, as a sentence. */
mlpc_path mlpc_certificate_sentence(const mlpc_certificate *certificate);

/* Whether the table has a certificate that holds for these layers and weights. Notes a void one. */
bool mlpc_certificate_applies(const mlpc_table *table, const mlpc_model *model,
                              const mlpc_progress *progress);

bool mlpc_has_certified_layers(const mlpc_table *table);

#endif
