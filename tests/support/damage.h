/* Damages a small file in every simple way, for its reader to refuse or survive. */
#ifndef MLPC_TESTS_SUPPORT_DAMAGE_H
#define MLPC_TESTS_SUPPORT_DAMAGE_H

#include "tests/support/support.h"

typedef struct damage {
    size_t size;   /* of the whole file */
    size_t offset; /* of the changed byte, or of the first one cut off */
    bool is_cut;
} damage;

/* Calls `try_reading` once for each length that the file can be cut to, and for each byte with its
 * lowest bit, its case bit and all its bits flipped. The test's pool is cleared after each call. */
void for_each_damage(const char *path, void (*try_reading)(const damage *done));

#endif
