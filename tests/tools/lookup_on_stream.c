/* lookup_on_stream CACHE LAYER < ROWS
 * As lookup_rows, but as a caller with a GPU would: with its own buffers and stream, and the lookup
 * captured in a graph. CUDA's calls are those of the stand-in that MLP_CACHE_CUDA_LIBRARY names.
 * The table may take TABLE_BYTES of the device. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/mlp_cache.h"
#include "tests/stand_in/cuda_runtime_api.h"

enum { BLOCK_ROWS = 50, MAX_WIDTH = 64, EXIT_DRIVER_FAILED = 100 };

static void *library;
static mlpc_error error;

static void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s: %s\n", what, error.message);
        exit(EXIT_DRIVER_FAILED);
    }
}

#define CUDA(call, ...)                                                                            \
    require(((__typeof__(call) *)dlsym(library, #call))(__VA_ARGS__) == cudaSuccess, #call)
#define OURS(call, ...) require(call(__VA_ARGS__, &error) == MLPC_OK, #call)

typedef struct block {
    float inputs[BLOCK_ROWS * MAX_WIDTH];
    float outputs[BLOCK_ROWS * MAX_WIDTH];
    bool hit[BLOCK_ROWS];
} block;

static void look_up_all(cudaGraphExec_t lookup, cudaStream_t stream, block *buffers, size_t width) {
    while (!feof(stdin) && !ferror(stdin)) {
        block rows = {0};
        const size_t count = fread(rows.inputs, width * sizeof(float), BLOCK_ROWS, stdin);
        CUDA(cudaMemcpyAsync, buffers, &rows, sizeof rows, cudaMemcpyHostToDevice, stream);
        CUDA(cudaGraphLaunch, lookup, stream);
        CUDA(cudaMemcpyAsync, &rows, buffers, sizeof rows, cudaMemcpyDeviceToHost, stream);
        for (size_t row = 0; row < count; row++) {
            require(fwrite(&(float){rows.hit[row] ? 1.0F : 0.0F}, sizeof(float), 1, stdout) == 1 &&
                        fwrite(rows.outputs + row * width, sizeof(float), width, stdout) == width,
                    "fwrite");
        }
    }
}

static void serve(const mlpc_cuda_table *copy, int layer, size_t width) {
    const struct cudaMemPoolProps properties = {cudaMemAllocationTypePinned,
                                                {cudaMemLocationTypeDevice, 0}};
    cudaStream_t stream;
    cudaMemPool_t pool;
    void *memory;
    cudaGraph_t graph;
    cudaGraphExec_t lookup;
    CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    CUDA(cudaMemPoolCreate, &pool, &properties);
    const size_t bytes = mlpc_cuda_workspace_bytes(copy, BLOCK_ROWS);
    CUDA(cudaMallocFromPoolAsync, &memory, sizeof(block) + bytes, pool, stream);
    block *buffers = memory;
    require(mlpc_cuda_lookup(copy, buffers + 1, 0, layer, buffers->inputs, NULL, BLOCK_ROWS,
                             buffers->outputs, buffers->hit, stream, NULL) == MLPC_ERROR_USAGE,
            "refusing a short workspace");
    CUDA(cudaStreamBeginCapture, stream, cudaStreamCaptureModeThreadLocal);
    OURS(mlpc_cuda_lookup, copy, buffers + 1, bytes, layer, buffers->inputs, NULL, BLOCK_ROWS,
         buffers->outputs, buffers->hit, stream);
    CUDA(cudaStreamEndCapture, stream, &graph);
    CUDA(cudaGraphInstantiate, &lookup, graph, 0);
    look_up_all(lookup, stream, buffers, width);
    CUDA(cudaGraphExecDestroy, lookup);
    CUDA(cudaGraphDestroy, graph);
    CUDA(cudaFreeAsync, memory, stream);
    CUDA(cudaMemPoolDestroy, pool);
    CUDA(cudaStreamDestroy, stream);
}

int main(int count, char **arguments) {
    const char *path = getenv("MLP_CACHE_CUDA_LIBRARY");
    const char *bytes = getenv("TABLE_BYTES");
    library = dlopen(path, RTLD_NOW);
    require(count == 3 && path != NULL && library != NULL && bytes != NULL,
            "usage: lookup_on_stream CACHE LAYER < ROWS");
    mlpc_table *table;
    mlpc_cuda_table *copy;
    OURS(mlpc_table_open, arguments[1], NULL, NULL, &table);
    require(mlpc_table_width(table) <= MAX_WIDTH, "the table is too wide");
    OURS(mlpc_cuda_table_create, table, strtoull(bytes, NULL, 10), &copy);
    fprintf(stderr, "%zu\n", mlpc_cuda_table_host_bytes(copy));
    serve(copy, (int)strtol(arguments[2], NULL, 10), mlpc_table_width(table));
    mlpc_cuda_table_free(copy);
    mlpc_table_close(table);
    return fflush(stdout) == 0 ? 0 : EXIT_DRIVER_FAILED;
}
