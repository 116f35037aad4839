/* How a layer's regions are shared out. The host fits one on each thread. A device takes them by
 * size, in batches that fill its memory, and keeps the layer's rows if it has room for them too. */
#include <stdlib.h>

#include "base/size.h"
#include "fit/core.h"

/* A larger batch would not keep a GPU any busier. */
#define MOST_BATCH_BYTES ((size_t)4 << 30)
/* A region is padded by no more than one row in these many. */
enum { PADDING_SHARE = 8 };

size_t mlpc_device_room(const mlpc_fitter *fitter) {
    const size_t available = fitter->device->free_bytes(fitter->device);
    return fitter->device_memory > 0 ? mlpc_min(available, fitter->device_memory) : available;
}

mlpc_status mlpc_hold_rows(mlpc_pool *pool, const mlpc_fitter *fitter, const mlpc_samples *samples,
                           mlpc_held_rows *rows, mlpc_error *error) {
    const mlpc_fitting backend = mlpc_fitting_of(fitter);
    const size_t bytes = samples->count * samples->width * sizeof(mlpc_bf16);
    *rows = (mlpc_held_rows){
        {samples->inputs, samples->width, false}, {samples->outputs, samples->width, false}, 0};
    if (fitter->device == NULL) {
        return MLPC_OK;
    }
    size_t room = mlpc_device_room(fitter);
    if (2 * bytes <= room / 2) {
        rows->inputs.values = mlpc_fitting_share(&backend, pool, samples->inputs, bytes);
        rows->outputs.values = mlpc_fitting_share(&backend, pool, samples->outputs, bytes);
        rows->inputs.on_device = rows->outputs.on_device = true;
        room -= 2 * bytes;
    }
    /* The other half is left to the solver's workspace. */
    rows->batch_bytes = mlpc_min(room / 2, MOST_BATCH_BYTES);
    return mlpc_fitting_finish(&backend, pool, error);
}

static int larger_first(const void *left, const void *right) {
    const mlpc_region *first = *(const mlpc_region *const *)left;
    const mlpc_region *second = *(const mlpc_region *const *)right;
    if (first->member_count != second->member_count) {
        return first->member_count > second->member_count ? -1 : 1;
    }
    return first < second ? -1 : 1;
}

/* How many of the sorted regions go with the first. All must take the same form of regression. */
static size_t batch_length(const mlpc_fitter *fitter, const mlpc_region_batch *rest) {
    const size_t width = rest->rows.inputs.width;
    const size_t rows = mlpc_region_rows(fitter, rest->regions[0]);
    const size_t floats =
        mlpc_region_floats(rows, mlpc_region_rank(fitter, rest->regions[0]), width);
    const size_t most = mlpc_min(rest->count, rest->rows.batch_bytes / (floats * sizeof(float)));
    const size_t least_rows = mlpc_max(rows - rows / PADDING_SHARE, rows >= width ? width : 0);
    size_t length = 1;
    while (length < most && mlpc_region_rows(fitter, rest->regions[length]) >= least_rows) {
        length++;
    }
    return length;
}

static mlpc_status fit_on_device(const mlpc_fitter *fitter, mlpc_region_batch rest,
                                 mlpc_error *error) {
    while (rest.count > 0) {
        mlpc_region_batch batch = rest;
        batch.count = batch_length(fitter, &rest);
        mlpc_pool scratch = {0};
        const mlpc_status status = mlpc_fit_batch(&scratch, fitter, &batch, error);
        mlpc_pool_clear(&scratch);
        if (status == MLPC_ERROR_MEMORY && batch.count > 1) {
            rest.rows.batch_bytes /= 2;
            fitter->device->finish(fitter->device, NULL);
            continue;
        }
        MLPC_TRY(status);
        rest.regions += batch.count;
        rest.count -= batch.count;
    }
    return MLPC_OK;
}

typedef struct sharing {
    const mlpc_fitter *fitter;
    mlpc_region_batch all;
} sharing;

static mlpc_status fit_one(void *context, size_t index, mlpc_pool *scratch, mlpc_error *error) {
    const sharing *work = context;
    mlpc_region_batch batch = work->all;
    batch.regions += index;
    batch.count = 1;
    return mlpc_fit_batch(scratch, work->fitter, &batch, error);
}

mlpc_status mlpc_fit_regions(const mlpc_fitter *fitter, mlpc_region_batch all, mlpc_error *error) {
    qsort(all.regions, all.count, sizeof(mlpc_region *), larger_first);
    for (size_t index = 0; index < all.count; index++) {
        const mlpc_region *region = all.regions[index];
        *region->predictor = (mlpc_predictor){.width = region->samples->width,
                                              .wide_rank = region->samples->width,
                                              .rows = region->member_count};
    }
    while (all.count > 0 && mlpc_region_rank(fitter, all.regions[all.count - 1]) == 0) {
        all.count--;
    }
    return fitter->device != NULL
               ? fit_on_device(fitter, all, error)
               : mlpc_parallel(fitter->threads, all.count, fit_one, &(sharing){fitter, all}, error);
}
