/* Brings one file from the hub to the disk, whole and checked. */
#ifndef MLPC_HUB_DOWNLOAD_H
#define MLPC_HUB_DOWNLOAD_H

#include "hub/remote.h"

/* The bytes gather in a partial file, from which a later call resumes if the file has a hash, and
 * become `path` once they match that. The file's `commit` and `exists` are set as the server says;
 * one that is absent is a failure too. */
mlpc_status mlpc_remote_download(mlpc_remote *remote, const char *revision, mlpc_remote_file *file,
                                 const char *path, mlpc_error *error);

#endif
