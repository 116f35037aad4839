/* How fast the threads can read memory, which bounds the speed of decoding. */
#include <math.h>
#include <omp.h>
#include <stdlib.h>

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

double mlpc_cpu_measure_bandwidth(mlpc_backend *self) {
    const size_t bytes = mlpc_min(mlpc_max(self->matrix_bytes, SMALLEST_BUFFER), LARGEST_BUFFER);
    uint64_t *words = mlpc_cpu_allocate_huge(bytes);
    if (words == NULL) {
        return NAN;
    }
    const size_t shares = (size_t)self->threads;
    const size_t count = bytes / sizeof *words / shares;
#pragma omp parallel for num_threads(self->threads)
    for (size_t share = 0; share < shares; share++) {
        memset(words + share * count, 1, count * sizeof *words);
    }
    double shortest = INFINITY;
    for (size_t pass = 0; pass < PASSES * MLPC_COUNT(STREAMS); pass++) {
        const double began = omp_get_wtime();
#pragma omp parallel for num_threads(self->threads)
        for (size_t share = 0; share < shares; share++) {
            read_streams(words + share * count, count, STREAMS[pass % MLPC_COUNT(STREAMS)]);
        }
        shortest = fmin(shortest, omp_get_wtime() - began);
    }
    free(words);
    return (double)bytes / shortest;
}
