/* One program holds every fuzz target, and FUZZ_TARGET names the one to run.
 *
 * An input is a name, a line feed, and content. The name is that of a file in the current
 * folder, which tests/fuzz/stage.py fills; the content takes its place for one run. */
#ifndef MLPC_TESTS_FUZZ_H
#define MLPC_TESTS_FUZZ_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "documents/documents.h"

typedef struct fuzz_input {
    const char *name;
    const char *folder; /* the name's first part */
    mlpc_text content;
} fuzz_input;

/* A failure is a refusal, which must have a message. What is accepted must hold up. */
typedef mlpc_status fuzz_target(mlpc_pool *pool, fuzz_input input, mlpc_error *error);

fuzz_target fuzz_documents, fuzz_settings, fuzz_request, fuzz_image, fuzz_tokenizer, fuzz_template,
    fuzz_model, fuzz_cache, fuzz_stages, fuzz_schema;

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition))
_Noreturn void fuzz_fail(const char *condition);

bool fuzz_is_utf8(mlpc_text text);
/* Also touches every byte, for AddressSanitizer to see. */
mlpc_status fuzz_check_document(void *context, const mlpc_document *document, mlpc_error *error);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
