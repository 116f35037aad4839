/* Which names may become part of a path in the cache. They come from users and from servers. */
#ifndef MLPC_FORMATS_HUB_NAMES_H
#define MLPC_FORMATS_HUB_NAMES_H

#include <stdbool.h>

enum { MLPC_COMMIT_LENGTH = 40 };

typedef struct mlpc_commit {
    char hex[MLPC_COMMIT_LENGTH + 1];
} mlpc_commit;

/* False unless `text` is exactly 40 lower-case hexadecimal digits. */
bool mlpc_commit_parse(const char *text, mlpc_commit *commit);

/* NAME or OWNER/NAME, by the hub's rules. */
bool mlpc_hub_is_repository(const char *text);

/* A revision or a file's name: it may hold slashes, but stays inside its folder. */
bool mlpc_hub_is_relative(const char *text);

/* A git blob's SHA-1 or an LFS file's SHA-256. */
bool mlpc_hub_is_etag(const char *text);

#endif
