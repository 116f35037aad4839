/* Rows first and then columns, each rounded to bytes, with weights in fixed point. A filter widens
 * as the image shrinks, which keeps it from aliasing. */
#include "model/vision/resize.h"

#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/threads.h"

enum { FRACTION_BITS = 22, HALF = 1 << (FRACTION_BITS - 1) };

/* For each new place along one axis, the old ones that it averages. */
typedef struct windows {
    size_t *firsts;
    size_t *counts;
    int32_t *weights; /* [places, stride] */
    size_t stride;
} windows;

static double sinc(double x) {
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double reach_of(mlpc_filter filter) {
    return filter == MLPC_LANCZOS ? 3 : filter == MLPC_BICUBIC ? 2 : 1;
}

static double weight_at(mlpc_filter filter, double offset) {
    const double x = fabs(offset);
    if (x >= reach_of(filter)) {
        return 0;
    }
    if (filter == MLPC_BICUBIC) {
        return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);
    }
    return filter == MLPC_LANCZOS ? sinc(x) * sinc(x / 3) : 1 - x;
}

static windows find_windows(mlpc_pool *pool, size_t from, size_t to, mlpc_filter filter) {
    const double scale = (double)from / (double)to;
    const double widening = fmax(scale, 1);
    const double reach = reach_of(filter) * widening;
    const size_t stride = 2 * (size_t)ceil(reach) + 1;
    const windows result = {MLPC_NEW(pool, size_t, to), MLPC_NEW(pool, size_t, to),
                            MLPC_NEW(pool, int32_t, to * stride), stride};
    double *weights = MLPC_NEW(pool, double, stride);
    for (size_t place = 0; !pool->failed && place < to; place++) {
        const double centre = ((double)place + 0.5) * scale;
        const size_t first = (size_t)fmax(centre - reach + 0.5, 0);
        const size_t count = mlpc_min((size_t)(centre + reach + 0.5), from) - first;
        double sum = 0;
        for (size_t index = 0; index < count; index++) {
            weights[index] =
                weight_at(filter, ((double)(first + index) - centre + 0.5) * (1 / widening));
            sum += weights[index];
        }
        for (size_t index = 0; index < count; index++) {
            result.weights[place * stride + index] =
                (int32_t)lround(weights[index] / sum * (1 << FRACTION_BITS));
        }
        result.firsts[place] = first;
        result.counts[place] = count;
    }
    return result;
}

static uint8_t to_byte(int32_t sum) {
    const int32_t value = (sum > 0 ? sum : 0) >> FRACTION_BITS;
    return (uint8_t)(value < UINT8_MAX ? value : UINT8_MAX);
}

static void resize_row(uint8_t *out, const uint8_t *in, const windows *across, size_t width) {
    for (size_t x = 0; x < width; x++, out += 3) {
        const int32_t *weights = across->weights + x * across->stride;
        const uint8_t *old = in + 3 * across->firsts[x];
        int32_t red = HALF;
        int32_t green = HALF;
        int32_t blue = HALF;
        for (size_t index = 0; index < across->counts[x]; index++, old += 3) {
            red += old[0] * weights[index];
            green += old[1] * weights[index];
            blue += old[2] * weights[index];
        }
        out[0] = to_byte(red);
        out[1] = to_byte(green);
        out[2] = to_byte(blue);
    }
}

static void mix_rows(uint8_t *out, const uint8_t *in, const windows *down, size_t y,
                     size_t row_bytes) {
    enum { BLOCK = 1024 };
    for (size_t first = 0; first < row_bytes; first += BLOCK) {
        const size_t count = mlpc_min(BLOCK, row_bytes - first);
        int32_t sums[BLOCK] = {0};
        for (size_t row = 0; row < down->counts[y]; row++) {
            const uint8_t *old = in + (down->firsts[y] + row) * row_bytes + first;
            const int32_t weight = down->weights[y * down->stride + row];
#pragma omp simd
            for (size_t index = 0; index < count; index++) {
                sums[index] += old[index] * weight;
            }
        }
#pragma omp simd
        for (size_t index = 0; index < count; index++) {
            out[first + index] = to_byte(sums[index] + HALF);
        }
    }
}

/* One of the two passes. */
typedef struct resizing {
    mlpc_pixels to;
    const mlpc_pixels *from;
    windows taps;
} resizing;

static void resize_across(void *context, mlpc_indices range) {
    const resizing *job = context;
    for (size_t y = range.first; y < range.end; y++) {
        resize_row(job->to.rgb + 3 * y * job->to.width, job->from->rgb + 3 * y * job->from->width,
                   &job->taps, job->to.width);
    }
}

static void resize_down(void *context, mlpc_indices range) {
    const resizing *job = context;
    const size_t row_bytes = 3 * job->to.width;
    for (size_t y = range.first; y < range.end; y++) {
        mix_rows(job->to.rgb + y * row_bytes, job->from->rgb, &job->taps, y, row_bytes);
    }
}

mlpc_status mlpc_resize(mlpc_pool *pool, mlpc_pixels *pixels, mlpc_extent extent,
                        mlpc_filter filter, int threads, mlpc_error *error) {
    const size_t row_bytes = 3 * extent.width;
    if (extent.width != pixels->width) {
        resizing job = {
            {extent.width, pixels->height, mlpc_pool_alloc(pool, pixels->height, row_bytes)},
            pixels,
            find_windows(pool, pixels->width, extent.width, filter)};
        MLPC_TRY(mlpc_pool_check(pool, error));
        mlpc_parallel_for(threads, pixels->height, resize_across, &job);
        *pixels = job.to;
    }
    if (extent.height != pixels->height) {
        resizing job = {
            {extent.width, extent.height, mlpc_pool_alloc(pool, extent.height, row_bytes)},
            pixels,
            find_windows(pool, pixels->height, extent.height, filter)};
        MLPC_TRY(mlpc_pool_check(pool, error));
        mlpc_parallel_for(threads, extent.height, resize_down, &job);
        *pixels = job.to;
    }
    return MLPC_OK;
}
