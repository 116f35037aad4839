/* The queue of launches, its tape, and its graphs.
 *
 * What changes from token to token, such as a position or a sequence's address, is on the tape. So
 * a graph is found by the bytes of its launches, and none ever has to be invalidated. */
#include <stdlib.h>

#include "kernels/cuda/gpu.h"

/* Fewer launches would not repay a graph's making. */
enum { LEAST_GRAPH_LAUNCHES = 16 };

size_t mlpc_threads_for(size_t count) {
    const size_t warps = mlpc_divide_up(count, (size_t)4 * MLPC_WARP);
    return mlpc_min(mlpc_max(warps, 1) * MLPC_WARP, MLPC_MOST_THREADS);
}

mlpc_grid mlpc_grid_of_rows(size_t rows, size_t width) {
    return (mlpc_grid){rows, 1, mlpc_threads_for(width), 0};
}

mlpc_grid mlpc_grid_of_items(size_t count) {
    enum { THREADS = 256, MOST_BLOCKS = 4096 };
    const size_t threads = mlpc_min(mlpc_threads_for(count), THREADS);
    return (mlpc_grid){mlpc_min(mlpc_divide_up(count, 2 * threads), MOST_BLOCKS), 1, threads, 0};
}

mlpc_launch mlpc_launch_of(void (*kernel)(mlpc_cuda_job), mlpc_grid grid, const void *job,
                           size_t bytes) {
    mlpc_launch launch;
    memset(&launch, 0, sizeof launch);
    launch.kernel = kernel;
    launch.grid = grid;
    memcpy(&launch.job, job, bytes);
    return launch;
}

cudaError_t mlpc_launch_on(const mlpc_launch *launch, cudaStream_t stream) {
    const mlpc_grid *grid = &launch->grid;
    void *arguments[] = {(void *)&launch->job};
    if (grid->x == 0 || grid->y == 0) {
        return cudaSuccess;
    }
    return cudaLaunchKernel((const void *)launch->kernel,
                            (dim3){(unsigned)grid->x, (unsigned)grid->y, 1},
                            (dim3){(unsigned)grid->threads, 1, 1}, arguments,
                            (MLPC_REDUCTION_FLOATS + grid->shared_floats) * sizeof(float), stream);
}

void mlpc_gpu_enqueue(mlpc_gpu *gpu, mlpc_launch launch) {
    if (gpu->queued == MLPC_QUEUE_LAUNCHES) {
        mlpc_gpu_flush(gpu);
    }
    gpu->queue[gpu->queued++] = launch;
}

const mlpc_cuda_job *mlpc_gpu_latest(const mlpc_gpu *gpu, void (*kernel)(mlpc_cuda_job)) {
    return gpu->queued > 0 && gpu->queue[gpu->queued - 1].kernel == kernel
               ? &gpu->queue[gpu->queued - 1].job
               : NULL;
}

void *mlpc_gpu_tape(mlpc_gpu *gpu, size_t bytes, const void **device) {
    if (bytes > MLPC_TAPE_BYTES) {
        mlpc_gpu_fail(gpu, MLPC_ERROR_USAGE, "a batch is too large for the GPU's queue");
        return NULL;
    }
    /* A full queue must not part the bytes from the launches that read them. */
    if (bytes > MLPC_TAPE_BYTES - gpu->taped ||
        gpu->queued + MLPC_TAPE_READERS > MLPC_QUEUE_LAUNCHES) {
        mlpc_gpu_flush(gpu);
    }
    void *host = gpu->tape + gpu->taped;
    *device = gpu->device_tape + gpu->taped;
    gpu->taped += mlpc_round_up(bytes, MLPC_TAPE_ALIGNMENT);
    return host;
}

static void send_tape(mlpc_gpu *gpu) {
    mlpc_gpu_send(gpu, gpu->device_tape, gpu->tape, gpu->taped);
    gpu->taped = 0;
}

static void send_launches(mlpc_gpu *gpu) {
    for (size_t index = 0; index < gpu->queued && mlpc_gpu_is_well(gpu); index++) {
        mlpc_gpu_check(gpu, mlpc_launch_on(&gpu->queue[index], gpu->stream), "cudaLaunchKernel");
    }
}

bool mlpc_gpu_flush(mlpc_gpu *gpu) {
    send_tape(gpu);
    send_launches(gpu);
    gpu->interrupted |= gpu->queued > 0;
    gpu->queued = 0;
    return mlpc_gpu_is_well(gpu);
}

static void free_graph(mlpc_gpu *gpu, mlpc_graph *graph) {
    if (graph->executable != NULL) {
        mlpc_gpu_check(gpu, cudaGraphExecDestroy(graph->executable), "cudaGraphExecDestroy");
    }
    free(graph->launches);
    *graph = (mlpc_graph){0};
}

void mlpc_gpu_free_graphs(mlpc_gpu *gpu) {
    for (size_t index = 0; index < MLPC_GRAPHS; index++) {
        free_graph(gpu, &gpu->graphs[index]);
    }
}

/* If the queue is new, it takes the place of the one longest unused, and NULL is returned. */
static mlpc_graph *recognise_queue(mlpc_gpu *gpu) {
    const size_t bytes = gpu->queued * sizeof(mlpc_launch);
    mlpc_graph *oldest = gpu->graphs;
    for (mlpc_graph *graph = gpu->graphs; graph < gpu->graphs + MLPC_GRAPHS; graph++) {
        if (graph->count == gpu->queued && memcmp(graph->launches, gpu->queue, bytes) == 0) {
            graph->last_use = ++gpu->graph_uses;
            return graph;
        }
        oldest = graph->last_use < oldest->last_use ? graph : oldest;
    }
    free_graph(gpu, oldest);
    mlpc_launch *copy = malloc(bytes);
    if (copy != NULL) {
        *oldest =
            (mlpc_graph){memcpy(copy, gpu->queue, bytes), gpu->queued, ++gpu->graph_uses, NULL};
    }
    return NULL;
}

static void capture_queue(mlpc_gpu *gpu, cudaGraphExec_t *executable) {
    if (!MLPC_CUDA(gpu, cudaStreamBeginCapture, gpu->stream, cudaStreamCaptureModeThreadLocal)) {
        return;
    }
    send_launches(gpu);
    cudaGraph_t graph;
    if (mlpc_gpu_check(gpu, cudaStreamEndCapture(gpu->stream, &graph), "cudaStreamEndCapture")) {
        (void)MLPC_CUDA(gpu, cudaGraphInstantiate, executable, graph, 0);
        mlpc_gpu_check(gpu, cudaGraphDestroy(graph), "cudaGraphDestroy");
    }
}

bool mlpc_gpu_end_pass(mlpc_gpu *gpu) {
    const bool may_repeat = !gpu->interrupted && gpu->queued >= LEAST_GRAPH_LAUNCHES;
    mlpc_graph *graph = may_repeat ? recognise_queue(gpu) : NULL;
    if (graph != NULL) {
        send_tape(gpu);
        if (graph->executable == NULL) {
            capture_queue(gpu, &graph->executable);
        }
        (void)MLPC_CUDA(gpu, cudaGraphLaunch, graph->executable, gpu->stream);
        gpu->queued = 0;
    }
    mlpc_gpu_flush(gpu);
    gpu->interrupted = false;
    return mlpc_gpu_is_well(gpu);
}

bool mlpc_gpu_wait(mlpc_gpu *gpu) {
    return mlpc_gpu_end_pass(gpu) && MLPC_CUDA(gpu, cudaStreamSynchronize, gpu->stream);
}
