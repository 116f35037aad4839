#include "runtime/familiarity.h"

#include "base/size.h"

enum { UNASKED, MISSED, HIT };
/* The rest of a ring is for drafts that are rejected. */
enum { WINDOW = MLPC_RECENT_MARKS / 2 };

/* A sequence is familiar down to this share of the usual hits. It starts with these many of both,
 * so a table that seldom hits takes long to doubt it. */
static const float ENOUGH = 0.7F;
static const float PRIOR_HITS = 2;

void mlpc_familiarity_begin(mlpc_familiarity *self, size_t row_count) {
    memset(self->hits, 0, row_count * sizeof *self->hits);
    memset(self->usual_hits, 0, row_count * sizeof *self->usual_hits);
}

void mlpc_familiarity_add(mlpc_familiarity *self, const mlpc_table *table,
                          const mlpc_mlp_call *call, const bool *hit) {
    const mlpc_open_part *part = mlpc_table_part_at(table, call->layer, MLPC_OTHER);
    if (part == NULL) {
        return;
    }
    const mlpc_part_record *record = &part->content.record;
    const float usual_rate = (float)mlpc_ratio(record->tune_hits, mlpc_max(record->tune_rows, 1));
    for (size_t index = 0; index < call->row_count; index++) {
        const mlpc_row *row = &call->rows[index];
        const bool is_asked =
            mlpc_table_anchors_serve(table, row->kind) &&
            mlpc_modality_at(table, row->position, row->kind) != MLPC_MODALITY_NONE;
        *mlpc_row_mark(row, call->layer, 0) = !is_asked ? UNASKED : hit[index] ? HIT : MISSED;
        size_t counts[HIT + 1] = {0};
        for (size_t back = 0; is_asked && back < WINDOW && back <= row->position; back++) {
            counts[*mlpc_row_mark(row, call->layer, back)]++;
        }
        self->hits[index] += (float)counts[HIT];
        self->usual_hits[index] += usual_rate * (float)(counts[HIT] + counts[MISSED]);
    }
}

float mlpc_familiarity_of(const mlpc_familiarity *self, size_t row) {
    const float share =
        (self->hits[row] + PRIOR_HITS) / (self->usual_hits[row] + PRIOR_HITS) / ENOUGH;
    return share < 1 ? share * share : 1;
}
