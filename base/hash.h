/* SHA-256, as lower-case hexadecimal. */
#ifndef MLPC_BASE_HASH_H
#define MLPC_BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum { MLPC_DIGEST_LENGTH = 64 };

typedef struct mlpc_digest {
    char hex[MLPC_DIGEST_LENGTH + 1];
} mlpc_digest;

/* Every begin needs an end, which releases the hasher and reports any failure in between. */
typedef struct mlpc_hasher {
    struct evp_md_ctx_st *context;
    bool failed;
} mlpc_hasher;

mlpc_hasher mlpc_hasher_begin(void);
mlpc_hasher mlpc_hasher_begin_after(const mlpc_digest *earlier);
void mlpc_hasher_add(mlpc_hasher *hasher, const void *bytes, size_t size);
mlpc_status mlpc_hasher_end(mlpc_hasher *hasher, mlpc_digest *digest, mlpc_error *error);

/* For a value or an array with no padding. */
#define MLPC_HASH_VALUE(hasher, value) mlpc_hasher_add(hasher, &(value), sizeof(value))

mlpc_status mlpc_hash_bytes(const void *bytes, size_t size, mlpc_digest *digest, mlpc_error *error);
mlpc_status mlpc_hash_file(const char *path, mlpc_digest *digest, mlpc_error *error);

/* The name that git gives a file's bytes: a SHA-1, so 40 digits only. */
mlpc_status mlpc_hash_git_blob(const char *path, mlpc_digest *digest, mlpc_error *error);

/* False unless `text` begins with 64 lower-case hexadecimal digits. */
bool mlpc_digest_parse(const char *text, mlpc_digest *digest);
bool mlpc_digest_equal(const mlpc_digest *left, const mlpc_digest *right);

#endif
