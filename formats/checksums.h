/* SHA256SUMS, as sha256sum writes it. Paths are relative to its folder. */
#ifndef MLPC_FORMATS_CHECKSUMS_H
#define MLPC_FORMATS_CHECKSUMS_H

#include "base/hash.h"
#include "base/output.h"

#define MLPC_CHECKSUMS_NAME "SHA256SUMS"

typedef struct mlpc_checksum {
    const char *path;
    mlpc_digest digest;
} mlpc_checksum;

typedef struct mlpc_checksums {
    mlpc_checksum *items;
    size_t count;
} mlpc_checksums;

/* Strict, so that any change to the file is a change of meaning or a refusal. */
mlpc_status mlpc_checksums_read(mlpc_pool *pool, const char *folder, mlpc_checksums *checksums,
                                mlpc_error *error);

/* Fails unless `path` is listed and the file in `folder` has the listed hash. */
mlpc_status mlpc_checksums_check(const mlpc_checksums *checksums, const char *folder,
                                 const char *path, mlpc_error *error);

const mlpc_checksum *mlpc_checksums_find(const mlpc_checksums *checksums, const char *path);

/* Lists every file below `folder`, and the entries of `kept` (which may be NULL) for other paths.
 */
mlpc_status mlpc_checksums_write(const char *folder, const mlpc_checksums *kept, int threads,
                                 mlpc_error *error);

/* Adds to the list that an output has staged the old list's lines for the user's own files: those
 * that are not `superseded`. An old list with anything else in it is set aside. */
mlpc_status mlpc_checksums_inherit(const mlpc_output *output, const char *const *superseded,
                                   mlpc_error *error);

#endif
