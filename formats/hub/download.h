/* Brings one file from the hub to the disk, whole and checked. */
#ifndef MLPC_FORMATS_HUB_DOWNLOAD_H
#define MLPC_FORMATS_HUB_DOWNLOAD_H

#include "formats/hub/remote.h"

#define MLPC_INCOMPLETE_SUFFIX ".incomplete"

/* The bytes gather under that suffix, where a later call resumes, and become `path` once they match
 * the file's hash. The caller keeps other writers away. The file's `commit` and `exists` are set as
 * the server says; one that is absent is a failure too. */
mlpc_status mlpc_remote_download(mlpc_remote *remote, const char *revision, mlpc_remote_file *file,
                                 const char *path, mlpc_error *error);

#endif
