/* Draws the rows to store under --max-rows. The model must read all of a document before a row, so
 * rows come from whole documents, taken evenly from a random start. Only if that would leave too
 * few documents is each one thinned. */
#ifndef MLPC_COLLECT_DRAW_H
#define MLPC_COLLECT_DRAW_H

#include "collect/plan.h"
#include "formats/capture.h"

/* A document that may be run, and the rows that it gives: `count` of the `span` positions from
 * `first` on, or fewer if its answer ends early. */
typedef struct mlpc_take {
    size_t first;
    size_t span;
    size_t count;
    uint64_t key;
    uint32_t copies;
    mlpc_split split;
} mlpc_take;

bool mlpc_take_has(const mlpc_take *take, size_t position);
/* Its rows, once the model has read this many of its tokens. */
size_t mlpc_take_rows(const mlpc_take *take, size_t read);

/* One split's part of a draw. */
typedef struct mlpc_share {
    size_t next; /* its documents that have not been admitted */
    size_t end;
    size_t available; /* a bound on the rows of all its documents, drawn or not */
    size_t quota;     /* a bound on its rows */
    size_t rows;      /* that its admitted documents gave; the caller adds them */
} mlpc_share;

typedef struct mlpc_draw {
    size_t count;
    mlpc_prompt *prompts; /* by split; each is cut off after its last row */
    mlpc_take *takes;
    mlpc_share shares[MLPC_SPLIT_COUNT];
    size_t distinct; /* documents, drawn or not */
    bool is_capped;  /* the documents could have given more rows */
} mlpc_draw;

typedef struct mlpc_draw_rule {
    size_t max_rows;
    size_t least_documents; /* rows of one document are alike, so they are spread over this many */
    uint64_t seed;
} mlpc_draw_rule;

/* `pool` owns the result, which has its own copy of the tokens. */
mlpc_status mlpc_draw_create(mlpc_pool *pool, const mlpc_prompt *prompts, size_t count,
                             mlpc_draw_rule rule, mlpc_draw *draw, mlpc_error *error);

/* Keeps one stretch of each split's documents, and as much of its quota, and sets the shard's key.
 * The shards in their order then have the draw's. Returns the copies that went to other shards. */
size_t mlpc_draw_narrow(mlpc_draw *draw, mlpc_shard *shard);

/* Lists the share's next documents: as many as fit its quota even if each answer is as long as it
 * may be. Shorter answers leave room for another round. Returns how many; 0 ends the share. */
size_t mlpc_share_admit(mlpc_share *share, const mlpc_take *takes, size_t *documents);

#endif
