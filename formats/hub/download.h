/* Brings one file from the hub to the disk, whole and checked. */
#ifndef MLPC_FORMATS_HUB_DOWNLOAD_H
#define MLPC_FORMATS_HUB_DOWNLOAD_H

#include "formats/hub/remote.h"

/* The bytes gather in PATH.incomplete, where a later call resumes, and become `path` once they
 * match the file's hash. The caller keeps other writers away. */
mlpc_status mlpc_remote_download(mlpc_remote *remote, const mlpc_remote_file *file,
                                 const char *path, mlpc_error *error);

#endif
