/* The file in which a download gathers: PATH.MACHINE-PROCESS.incomplete. Each process has its own,
 * because locks may not reach the other machines that share a cache, as on Lustre. */
#ifndef MLPC_HUB_PARTIAL_H
#define MLPC_HUB_PARTIAL_H

#include "base/files.h"

mlpc_path mlpc_partial_name(const char *path);

/* Begins this process's file with the most bytes that any earlier download of `path` has got. */
mlpc_status mlpc_partial_inherit(const char *path, mlpc_error *error);

/* Once `path` is whole. Whoever is still at work on one of them will find that out. */
void mlpc_partial_remove_all(const char *path);

#endif
