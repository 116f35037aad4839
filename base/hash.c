#include "base/hash.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

static mlpc_hasher begin_with(const EVP_MD *algorithm) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    return (mlpc_hasher){context, context == NULL || !EVP_DigestInit(context, algorithm)};
}

mlpc_hasher mlpc_hasher_begin(void) {
    return begin_with(EVP_sha256());
}

void mlpc_hasher_add(mlpc_hasher *hasher, const void *bytes, size_t size) {
    hasher->failed = hasher->failed || !EVP_DigestUpdate(hasher->context, bytes, size);
}

mlpc_status mlpc_hasher_end(mlpc_hasher *hasher, mlpc_digest *digest, mlpc_error *error) {
    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    const bool failed = hasher->failed || !EVP_DigestFinal_ex(hasher->context, bytes, &size);
    EVP_MD_CTX_free(hasher->context);
    hasher->context = NULL;
    MLPC_FAIL_IF(failed, error, MLPC_ERROR_MEMORY, "out of memory for a hash; free some");
    for (size_t index = 0; index < size; index++) {
        snprintf(digest->hex + 2 * index, 3, "%02x", bytes[index]);
    }
    return MLPC_OK;
}

mlpc_status mlpc_hash_bytes(const void *bytes, size_t size, mlpc_digest *digest,
                            mlpc_error *error) {
    mlpc_hasher hasher = mlpc_hasher_begin();
    mlpc_hasher_add(&hasher, bytes, size);
    return mlpc_hasher_end(&hasher, digest, error);
}

static void add_block(void *hasher, const void *bytes, size_t size) {
    mlpc_hasher_add(hasher, bytes, size);
}

static mlpc_status end_with_file(mlpc_hasher *hasher, const char *path, mlpc_digest *digest,
                                 mlpc_error *error) {
    const mlpc_status status = mlpc_file_stream(path, add_block, hasher, error);
    MLPC_TRY(mlpc_hasher_end(hasher, digest, error));
    return status;
}

mlpc_status mlpc_hash_file(const char *path, mlpc_digest *digest, mlpc_error *error) {
    mlpc_hasher hasher = mlpc_hasher_begin();
    return end_with_file(&hasher, path, digest, error);
}

mlpc_status mlpc_hash_git_blob(const char *path, mlpc_digest *digest, mlpc_error *error) {
    int descriptor;
    size_t size;
    MLPC_TRY(mlpc_file_open(path, &descriptor, &size, error));
    close(descriptor);
    char header[32];
    const int length = snprintf(header, sizeof header, "blob %zu", size);
    mlpc_hasher hasher = begin_with(EVP_sha1());
    mlpc_hasher_add(&hasher, header, (size_t)length + 1); /* with its NUL */
    return end_with_file(&hasher, path, digest, error);
}

mlpc_hasher mlpc_hasher_begin_after(const mlpc_digest *earlier) {
    mlpc_hasher hasher = mlpc_hasher_begin();
    mlpc_hasher_add(&hasher, earlier->hex, strlen(earlier->hex));
    return hasher;
}

bool mlpc_digest_parse(const char *text, mlpc_digest *digest) {
    if (strspn(text, "0123456789abcdef") < MLPC_DIGEST_LENGTH) {
        return false;
    }
    memcpy(digest->hex, text, MLPC_DIGEST_LENGTH);
    digest->hex[MLPC_DIGEST_LENGTH] = '\0';
    return true;
}

bool mlpc_digest_equal(const mlpc_digest *left, const mlpc_digest *right) {
    return strcmp(left->hex, right->hex) == 0;
}
