/* What the environment says about the hub, read as huggingface_hub reads it. A variable that is
 * empty counts as unset. */
#ifndef MLPC_HUB_SETTINGS_H
#define MLPC_HUB_SETTINGS_H

#include "base/files.h"

typedef struct mlpc_hub_settings {
    mlpc_path cache;
    mlpc_path endpoint; /* no slash at the end */
    mlpc_path token_file;
    const char *certificates;       /* a file, or NULL for the system's */
    const char *certificate_folder; /* likewise */
    long query_seconds;             /* the most that a HEAD request may take */
    long stall_seconds;             /* the longest silence during a download */
    bool offline;
} mlpc_hub_settings;

mlpc_status mlpc_hub_settings_read(mlpc_hub_settings *settings, mlpc_error *error);

/* The user's access token, in `pool`, or NULL if there is none. It must reach no message. */
mlpc_status mlpc_hub_token_read(mlpc_pool *pool, const mlpc_hub_settings *settings,
                                const char **token, mlpc_error *error);

#endif
