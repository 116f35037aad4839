/* A cache's README.md: the model card that a hub shows for it. */
#ifndef MLPC_FORMATS_CARD_H
#define MLPC_FORMATS_CARD_H

#include "formats/cache.h"

#define MLPC_CARD_NAME "README.md"

/* A table set, and the cache in which its files lie. */
typedef struct mlpc_card_table {
    const char *cache;
    const char *name;
} mlpc_card_table;

/* It holds none of the user's text, and no local path. */
mlpc_status mlpc_card_write(const char *folder, const mlpc_card_table *tables, size_t count,
                            mlpc_error *error);

#endif
