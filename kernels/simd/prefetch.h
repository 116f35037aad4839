/* Fetches the next band of a matrix while the tiles work on this one. A band's strips of rows share
 * that, so memory is busy all the while and no strip waits for it.
 *
 * It goes through several pages side by side, and into the first-level cache, since only such
 * requests set the processor's own prefetcher going on each page. On Ice Lake that reads a quarter
 * faster than one stream into the second level. */
#ifndef MLPC_KERNELS_SIMD_PREFETCH_H
#define MLPC_KERNELS_SIMD_PREFETCH_H

#include "kernels/kernels.h"
#include "kernels/simd/vector.h"

enum {
    FETCH_PAGE = 4096,
    FETCH_STREAMS = 8,
    FETCH_ROUND = FETCH_STREAMS * MLPC_LINE_BYTES, /* a line of each page */
    FETCH_CHUNK = FETCH_STREAMS * FETCH_PAGE,
};

/* Addresses, as they would be if it went straight through. */
typedef struct prefetcher {
    uintptr_t done;
    uintptr_t wanted;
    size_t step;
} prefetcher;

/* For a product whose bands have these many panels. It has no step yet. */
static inline prefetcher begin_prefetching(const mlpc_product *product, size_t band_panels) {
    const uintptr_t start = (uintptr_t)product->panels + band_panels * product->panel_stride;
    return (prefetcher){start / FETCH_ROUND * FETCH_ROUND, start, 0};
}

/* Spreads the `panels` after a band over the `steps` that its tiles take. */
static inline void pace_prefetching(prefetcher *self, const mlpc_product *product, size_t end_panel,
                                    size_t panels, size_t steps) {
    const size_t readable = mlpc_divide_up(product->columns, MLPC_PANEL) + product->later_panels;
    const size_t bytes =
        mlpc_min(panels, readable - mlpc_min(readable, end_panel)) * product->panel_stride;
    self->step = mlpc_divide_up(bytes, mlpc_max(steps, 1));
}

SPECIALISED void prefetch(prefetcher *self, size_t steps) {
    for (self->wanted += steps * self->step; self->done + FETCH_ROUND < self->wanted;
         self->done += FETCH_ROUND) {
        const uintptr_t within = self->done % FETCH_CHUNK;
        const uintptr_t first = self->done - within + within / FETCH_STREAMS;
        UNROLLED
        for (size_t stream = 0; stream < FETCH_STREAMS; stream++) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside any object
            __builtin_prefetch((const void *)(first + stream * FETCH_PAGE));
        }
    }
}

#endif
