/* How fast the threads can read memory, which bounds the speed of decoding. */
#include <math.h>
#include <stdlib.h>

#include "base/progress.h"
#include "kernels/cpu/cpu.h"

enum { SMALLEST_BUFFER = 1 << 20, LARGEST_BUFFER = 1 << 30, PASSES = 3 };

/* Processors differ in how many streams a core needs in order to keep memory busy. */
static const size_t STREAMS[] = {1, 2, 4, 8};

static void read_streams(const uint64_t *words, size_t count, size_t streams) {
    const size_t length = count / streams;
    uint64_t seen = 0;
    for (size_t index = 0; index < length; index += MLPC_LINE_BYTES / sizeof *words) {
        for (size_t stream = 0; stream < streams; stream++) {
            seen |= words[stream * length + index];
        }
    }
    __asm__ volatile("" : : "r"(seen));
}

typedef struct sweep {
    uint64_t *words;
    size_t count; /* in a share */
    size_t streams;
} sweep;

static void fill_shares(void *context, mlpc_indices range) {
    const sweep *job = context;
    memset(job->words + range.first * job->count, 1,
           (range.end - range.first) * job->count * sizeof *job->words);
}

static void read_shares(void *context, mlpc_indices range) {
    const sweep *job = context;
    for (size_t share = range.first; share < range.end; share++) {
        read_streams(job->words + share * job->count, job->count, job->streams);
    }
}

double mlpc_cpu_measure_bandwidth(mlpc_backend *self) {
    const size_t bytes = mlpc_min(mlpc_max(self->matrix_bytes, SMALLEST_BUFFER), LARGEST_BUFFER);
    uint64_t *words = mlpc_cpu_allocate_huge(bytes);
    if (words == NULL) {
        return NAN;
    }
    const size_t shares = (size_t)self->threads;
    sweep job = {.words = words, .count = bytes / sizeof *words / shares};
    mlpc_parallel_for(self->threads, shares, fill_shares, &job);
    double shortest = INFINITY;
    for (size_t pass = 0; pass < PASSES * MLPC_COUNT(STREAMS); pass++) {
        job.streams = STREAMS[pass % MLPC_COUNT(STREAMS)];
        const double began = mlpc_seconds();
        mlpc_parallel_for(self->threads, shares, read_shares, &job);
        shortest = fmin(shortest, mlpc_seconds() - began);
    }
    free(words);
    return (double)bytes / shortest;
}
