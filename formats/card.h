/* A cache's README.md: the model card that a hub shows for it. */
#ifndef MLPC_FORMATS_CARD_H
#define MLPC_FORMATS_CARD_H

#include "base/buffer.h"
#include "formats/cache.h"

#define MLPC_CARD_NAME "README.md"

/* A table set, and the cache in which its files lie. */
typedef struct mlpc_card_table {
    const char *cache;
    const char *name;
} mlpc_card_table;

/* What a card says of one or more sets. It holds none of their documents' text, and no local path.
 */
typedef struct mlpc_card mlpc_card;

mlpc_status mlpc_card_describe(mlpc_pool *pool, const mlpc_card_table *tables, size_t count,
                               const mlpc_card **result, mlpc_error *error);

void mlpc_card_render(const mlpc_card *card, mlpc_buffer *text);

/* A text that its user has `edited`, with the card's figures and model in place of those that it
 * still has from an `old` one. That may be NULL, if it is not known. */
void mlpc_card_renew(const mlpc_card *card, const mlpc_card *old, const char *edited,
                     mlpc_buffer *text);

#endif
