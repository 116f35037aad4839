#include "fit/sizing.h"

#include "base/size.h"
#include "formats/capture.h"

/* The same shape with `rows` of the `whole` that --max-rows counts. */
static mlpc_fit_shape cap_shape(mlpc_fit_shape shape, size_t rows, size_t whole) {
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        shape.fit_rows[part] = shape.fit_rows[part] * rows / whole;
    }
    shape.tune_rows = shape.tune_rows * rows / whole;
    return shape;
}

/* One part is fitted at a time, beside the results of those before it. */
mlpc_fit_totals mlpc_fit_totals_of(const mlpc_fitter *fitter, const mlpc_fit_shape *shape) {
    mlpc_fit_totals totals = {0};
    for (mlpc_part part = 0; part < MLPC_PART_COUNT && shape->fit_rows[part] > 0; part++) {
        const mlpc_fitter own = mlpc_fitter_of(fitter, part);
        const size_t rows = shape->fit_rows[part];
        const mlpc_fit_plan plan = mlpc_plan_fit(&own, rows, shape->width);
        totals.parts++;
        totals.regions += plan.regions;
        totals.rank = mlpc_max(totals.rank, plan.rank);
        totals.peak_bytes = mlpc_max(
            totals.peak_bytes, totals.result_bytes + mlpc_fit_peak_bytes(&own, rows, shape->width));
        totals.result_bytes += mlpc_fit_result_bytes(&own, rows, shape->width);
        totals.flops += mlpc_fit_flops(&own, rows, shape->width);
    }
    return totals;
}

/* A part's fit rows go before its tune rows come, and writing the result copies it. */
static size_t layer_memory(const mlpc_fitter *fitter, const mlpc_fit_shape *shape) {
    const mlpc_fit_totals totals = mlpc_fit_totals_of(fitter, shape);
    const size_t images = shape->fit_rows[MLPC_VISION];
    const size_t held_rows =
        mlpc_max(shape->fit_rows[MLPC_OTHER], images > 0 ? images + shape->tune_rows : 0);
    const size_t fitting = mlpc_capture_read_memory(held_rows, shape->width, fitter->threads);
    const size_t writing =
        mlpc_capture_read_memory(shape->tune_rows, shape->width, fitter->threads) +
        totals.result_bytes;
    /* The embeddings are mapped, and copied as they are written. */
    return mlpc_max(totals.peak_bytes + mlpc_max(fitting, writing), 2 * shape->image_bytes);
}

static size_t most_rows(const mlpc_fitter *fitter, const mlpc_fit_shape *shape, size_t whole,
                        size_t room) {
    size_t rows = whole;
    for (mlpc_fit_shape fewer = *shape; rows > 0 && layer_memory(fitter, &fewer) > room;) {
        rows -= mlpc_divide_up(rows, 16);
        fewer = cap_shape(*shape, rows, whole);
    }
    return rows;
}

mlpc_status mlpc_fit_limit(mlpc_fitter *fitter, const mlpc_fit_shape *shape, size_t whole,
                           size_t held, mlpc_allowance memory, size_t *peak, mlpc_error *error) {
    while (fitter->threads > 1 && held + layer_memory(fitter, shape) > memory.bytes) {
        fitter->threads--;
    }
    *peak = held + layer_memory(fitter, shape);
    const size_t room = memory.bytes - mlpc_min(memory.bytes, mlpc_memory_to_ask(held));
    const size_t rows = most_rows(fitter, shape, whole, room);
    const mlpc_path remedy = rows > 0 ? mlpc_path_format("give --max-rows %zu", rows)
                                      : mlpc_path_format("need less with a low --max-rows");
    return mlpc_allowance_check(memory, *peak, "fitting a layer", remedy.text, error);
}

static size_t layer_bytes(const mlpc_fitter *fitter, const mlpc_fit_shape *shape) {
    return mlpc_fit_totals_of(fitter, shape).result_bytes +
           mlpc_samples_bytes(shape->tune_rows, shape->width) +
           shape->tune_rows * (sizeof(uint32_t) + 1);
}

size_t mlpc_fit_disk_bytes(const mlpc_fitter *fitter, const mlpc_fit_shape *shape) {
    enum { HEADER_BYTES = 32 << 10 };
    return shape->layer_count * (layer_bytes(fitter, shape) + HEADER_BYTES) +
           mlpc_corpus_bytes(shape->documents, shape->tokens) + shape->image_bytes + HEADER_BYTES;
}

/* Decoding a byte of a capture, or writing a byte of a fit, takes about as long as hashing two. */
double mlpc_fit_seconds(const mlpc_fitter *fitter, const mlpc_fit_shape *shape,
                        const mlpc_speed *speed) {
    const double arithmetic = mlpc_fit_totals_of(fitter, shape).flops / speed->flops;
    const size_t read = mlpc_samples_bytes(shape->capture_rows, shape->width);
    const double reading = 2 * (double)read / speed->hashed_bytes;
    const double writing = 2 * (double)layer_bytes(fitter, shape) / speed->hashed_bytes;
    return (double)shape->layer_count * ((arithmetic + reading) / fitter->threads + writing);
}
