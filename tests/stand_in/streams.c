/* Streams, launches and graphs. */
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum { MOST_GRAPH_LAUNCHES = 4096, MOST_BLOCKS_ALONG_Y = 65535 };

struct stand_in_graph {
    size_t count;
    stand_in_launch launches[MOST_GRAPH_LAUNCHES];
};

struct stand_in_executable {
    struct stand_in_graph graph;
};

struct stand_in_stream {
    cudaGraph_t capture;
};

bool stand_in_is_ready(cudaStream_t stream) {
    return stream != NULL && stream->capture == NULL;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(flags == cudaStreamNonBlocking);
    *stream = stand_in_new(sizeof **stream);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    REQUIRE(stand_in_is_ready(stream));
    stand_in_end_uploads(stream, SIZE_MAX);
    MAY_FAIL(cudaErrorUnknown);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    REQUIRE(stand_in_is_ready(stream));
    free(stream);
    return cudaSuccess;
}

/* No size, flag or real number in a job looks like a Linux process's address. */
static bool has_only_device_pointers(const mlpc_cuda_job *job) {
    const void *words[sizeof *job / sizeof(void *)];
    memcpy(words, job, sizeof words);
    for (size_t index = 0; index < sizeof words / sizeof *words; index++) {
        const uintptr_t word = (uintptr_t)words[index];
        if (word >> 40 != 0 && word >> 48 == 0 && !stand_in_holds(words[index], 0) &&
            !stand_in_maps(words[index])) {
            return false;
        }
    }
    return true;
}

/* The spans that a job reads from the tape hold addresses too. */
static bool has_only_device_states(const stand_in_launch *launch) {
    const mlpc_cuda_span *spans = launch->kernel == mlpc_kernel_remember
                                      ? launch->job.attention.spans
                                  : launch->kernel == mlpc_kernel_convolve ? launch->job.delta.spans
                                                                           : NULL;
    bool has = true;
    for (size_t index = 0; spans != NULL && index < launch->grid.x; index++) {
        has &= stand_in_holds(spans[index].state, 1);
    }
    return has;
}

static void run(const stand_in_launch *launches, size_t count) {
    stand_in_open_memory();
    for (const stand_in_launch *launch = launches; launch < launches + count; launch++) {
        REQUIRE(has_only_device_pointers(&launch->job));
        REQUIRE(has_only_device_states(launch));
        stand_in_run(launch);
    }
    stand_in_close_memory();
}

static struct {
    const void *kernel;
    size_t bytes;
} allowances[8];

static size_t *shared_limit_of(const void *kernel, bool adds) {
    static size_t usual = 48 << 10;
    for (size_t index = 0; index < sizeof allowances / sizeof *allowances; index++) {
        if (allowances[index].kernel == kernel || (adds && allowances[index].kernel == NULL)) {
            allowances[index].kernel = kernel;
            return &allowances[index].bytes;
        }
    }
    REQUIRE(!adds);
    return &usual;
}

/* As the kernels are declared. */
static unsigned bound_of(void (*kernel)(mlpc_cuda_job)) {
    if (kernel == mlpc_kernel_recur || kernel == mlpc_kernel_route ||
        kernel == mlpc_kernel_answer) {
        return MLPC_WIDE_THREADS;
    }
    return kernel == mlpc_kernel_multiply || kernel == mlpc_kernel_attend ||
                   kernel == mlpc_kernel_solve_chunk || kernel == mlpc_kernel_recur_chunks
               ? MLPC_BLOCK_THREADS
               : MLPC_MOST_THREADS;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, enum cudaFuncAttribute attribute, int value) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize &&
            value <= STAND_IN_SHARED_BYTES);
    *shared_limit_of(kernel, true) = (size_t)value;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(grid.x >= 1 && grid.x <= INT32_MAX && grid.y >= 1 && grid.y <= MOST_BLOCKS_ALONG_Y);
    REQUIRE(block.x >= 1 && block.x <= MLPC_MOST_THREADS && block.x % MLPC_WARP == 0);
    REQUIRE(block.x <= bound_of((void (*)(mlpc_cuda_job))kernel));
    REQUIRE(grid.z == 1 && block.y == 1 && block.z == 1);
    REQUIRE(shared_bytes <= *shared_limit_of(kernel, false) && stream != NULL);
    const stand_in_launch launch = {(void (*)(mlpc_cuda_job))kernel, grid, block, shared_bytes,
                                    *(const mlpc_cuda_job *)arguments[0]};
    if (stream->capture != NULL) {
        REQUIRE(stream->capture->count < MOST_GRAPH_LAUNCHES);
        stream->capture->launches[stream->capture->count++] = launch;
    } else {
        stand_in_count.launches++;
        run(&launch, 1);
    }
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(stand_in_is_ready(stream) && mode == cudaStreamCaptureModeThreadLocal);
    stream->capture = stand_in_new(sizeof *stream->capture);
    return cudaSuccess;
}

/* It ends the capture even when it fails. */
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    REQUIRE(stream->capture != NULL);
    *graph = stream->capture;
    stream->capture = NULL;
    if (stand_in_fails(__func__)) {
        free(*graph);
        *graph = NULL;
        return cudaErrorUnknown;
    }
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long flags) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(flags == 0);
    *executable = stand_in_new(sizeof **executable);
    (*executable)->graph = *graph;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(executable != NULL && stand_in_is_ready(stream));
    stand_in_count.graph_launches++;
    run(executable->graph.launches, executable->graph.count);
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    free(graph);
    MAY_FAIL(cudaErrorUnknown);
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    free(executable);
    return cudaSuccess;
}
