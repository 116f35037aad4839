/* The CUDA backend's table, its making and its end, and its row-wise operations. */
#include <stdio.h>

#include "kernels/cuda/gpu.h"
#include "kernels/device.h"

/* BF16 tensor cores begin here. */
enum { LEAST_CAPABILITY = 8 };

/* It takes over a sum that has just been made of its input. */
static void normalise(mlpc_backend *self, float *out, const float *in, const mlpc_norm *norm,
                      size_t rows, size_t width) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    mlpc_rows_job job = {.in = (float *)in,
                         .width = width,
                         .norm = mlpc_cuda_norm_of(norm),
                         .skipped = gpu->skipped_rows};
    job.out = out;
    const mlpc_cuda_job *sum = mlpc_gpu_latest(gpu, mlpc_kernel_add);
    if (sum != NULL && sum->pair.out == in && sum->pair.count == rows * width &&
        job.skipped == NULL) {
        job.update = sum->pair.in;
        mlpc_gpu_drop_latest(gpu);
    }
    MLPC_LAUNCH(gpu, mlpc_kernel_normalise, ((mlpc_grid){rows, 1, mlpc_norm_threads(width), 0}),
                job);
}

static void add(mlpc_backend *self, float *out, const float *in, size_t count) {
    MLPC_LAUNCH((mlpc_gpu *)self, mlpc_kernel_add, mlpc_grid_of_items(count),
                ((mlpc_pair_job){out, in, count}));
}

static void scale(mlpc_backend *self, float *out, const float *in, size_t count) {
    MLPC_LAUNCH((mlpc_gpu *)self, mlpc_kernel_scale, mlpc_grid_of_items(count),
                ((mlpc_pair_job){out, in, count}));
}

static size_t gather(mlpc_backend *self, float *packed, const float *all, const bool *mask,
                     bool wanted, size_t rows, size_t width) {
    MLPC_LAUNCH((mlpc_gpu *)self, mlpc_kernel_move, mlpc_grid_of_rows(rows, width),
                ((mlpc_move_job){packed, all, mask, wanted, true, width}));
    size_t count = 0;
    bool marks[512];
    for (size_t first = 0; first < rows; first += MLPC_COUNT(marks)) {
        const size_t marked = mlpc_min(MLPC_COUNT(marks), rows - first);
        self->download(self, marks, mask + first, marked * sizeof *marks);
        for (size_t row = 0; row < marked; row++) {
            count += marks[row] == wanted;
        }
    }
    return mlpc_gpu_is_well((mlpc_gpu *)self) ? count : 0;
}

static void scatter(mlpc_backend *self, float *all, const float *packed, const bool *mask,
                    bool wanted, size_t rows, size_t width) {
    MLPC_LAUNCH((mlpc_gpu *)self, mlpc_kernel_move, mlpc_grid_of_rows(rows, width),
                ((mlpc_move_job){all, packed, mask, wanted, false, width}));
}

static void end_pass(mlpc_backend *self) {
    mlpc_gpu_end_pass((mlpc_gpu *)self);
}

/* Only a lack of memory is forgotten. After any other failure CUDA's state is unknown. */
static mlpc_status finish(mlpc_backend *self, mlpc_error *error) {
    mlpc_gpu *gpu = (mlpc_gpu *)self;
    if (mlpc_gpu_wait(gpu)) {
        return MLPC_OK;
    }
    const mlpc_status status = gpu->failure.status;
    gpu->failure.status = status == MLPC_ERROR_MEMORY ? MLPC_OK : status;
    return mlpc_fail(error, status, "%s", gpu->failure.message);
}

/* Nobody is left to hear of a failure. */
static void release(void *resource) {
    mlpc_gpu *gpu = resource;
    if (gpu->workspace != NULL) {
        cudaFreeAsync(gpu->workspace, gpu->stream);
    }
    if (gpu->stream != NULL) {
        cudaStreamSynchronize(gpu->stream);
    }
    mlpc_gpu_free_graphs(gpu);
    for (size_t stage = 0; stage < MLPC_STAGES && gpu->copied[stage] != NULL; stage++) {
        cudaEventDestroy(gpu->copied[stage]);
    }
    if (gpu->staging != NULL) {
        cudaFreeHost(gpu->staging);
    }
    if (gpu->solver_settings != NULL) {
        cusolverDnDestroyParams(gpu->solver_settings);
    }
    if (gpu->solver != NULL) {
        cusolverDnDestroy(gpu->solver);
    }
    if (gpu->blas != NULL) {
        cublasDestroy(gpu->blas);
    }
    if (gpu->memory != NULL) {
        cudaMemPoolDestroy(gpu->memory);
    }
    if (gpu->stream != NULL) {
        cudaStreamDestroy(gpu->stream);
    }
}

/* Without a driver, CUDA's own message blames an old one. */
static mlpc_status find_device(mlpc_gpu *gpu, int *device, mlpc_error *error) {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    int driver = 0;
    MLPC_FAIL_IF(status != cudaSuccess && cudaDriverGetVersion(&driver) == cudaSuccess &&
                     driver == 0,
                 error, MLPC_ERROR_DEVICE, "no NVIDIA driver is installed");
    MLPC_FAIL_IF(status != cudaSuccess || count == 0, error, MLPC_ERROR_DEVICE,
                 "CUDA finds no usable GPU (%s)",
                 cudaGetErrorString(status != cudaSuccess ? status : cudaErrorNoDevice));
    struct cudaDeviceProp properties;
    if (!MLPC_CUDA(gpu, cudaGetDevice, device) ||
        !MLPC_CUDA(gpu, cudaGetDeviceProperties, &properties, *device)) {
        return mlpc_fail(error, MLPC_ERROR_DEVICE, "%s", gpu->failure.message);
    }
    snprintf(gpu->name, sizeof gpu->name, "%s", properties.name);
    MLPC_FAIL_IF(properties.major < LEAST_CAPABILITY, error, MLPC_ERROR_DEVICE,
                 "%s has compute capability %d.%d, and %d.0 is needed", gpu->name, properties.major,
                 properties.minor, LEAST_CAPABILITY);
    return MLPC_OK;
}

/* The pool keeps what is freed, or every wait would hand it back to the driver. */
static void open_stream(mlpc_gpu *gpu, int device) {
    const struct cudaMemPoolProps properties = {
        .allocType = cudaMemAllocationTypePinned,
        .location = {.type = cudaMemLocationTypeDevice, .id = device}};
    uint64_t kept = UINT64_MAX;
    cudaStream_t stream;
    cudaMemPool_t memory;
    if (MLPC_CUDA(gpu, cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking)) {
        gpu->stream = stream;
    }
    if (MLPC_CUDA(gpu, cudaMemPoolCreate, &memory, &properties)) {
        gpu->memory = memory;
        (void)MLPC_CUDA(gpu, cudaMemPoolSetAttribute, memory, cudaMemPoolAttrReleaseThreshold,
                        &kept);
    }
}

static void open_staging(mlpc_gpu *gpu) {
    void *staging;
    if (MLPC_CUDA(gpu, cudaHostAlloc, &staging, (size_t)MLPC_STAGES * MLPC_STAGE_BYTES,
                  cudaHostAllocDefault)) {
        gpu->staging = staging;
    }
    for (size_t stage = 0; stage < MLPC_STAGES; stage++) {
        cudaEvent_t event;
        if (MLPC_CUDA(gpu, cudaEventCreateWithFlags, &event, cudaEventDisableTiming)) {
            gpu->copied[stage] = event;
        }
    }
}

/* The others share less than the 48 KiB that any kernel may. */
static void allow_shared_memory(mlpc_gpu *gpu) {
    void (*const kernels[])(mlpc_cuda_job) = {mlpc_kernel_encode, mlpc_kernel_attend};
    for (size_t index = 0; index < MLPC_COUNT(kernels); index++) {
        (void)MLPC_CUDA(gpu, cudaFuncSetAttribute, (const void *)kernels[index],
                        cudaFuncAttributeMaxDynamicSharedMemorySize,
                        (MLPC_REDUCTION_FLOATS + MLPC_MOST_SHARED_FLOATS) * sizeof(float));
    }
}

static mlpc_status create(mlpc_pool *pool, const mlpc_kernels *kernels, int threads,
                          mlpc_backend **backend, mlpc_error *error) {
    mlpc_gpu *gpu = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_gpu, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    gpu->pool = pool;
    snprintf(gpu->name, sizeof gpu->name, "the GPU");
    gpu->backend = (mlpc_backend){.name = gpu->name,
                                  .kernels = kernels,
                                  .threads = threads,
                                  .allocate = mlpc_gpu_allocate,
                                  .upload = mlpc_gpu_upload,
                                  .download = mlpc_gpu_download,
                                  .copy = mlpc_gpu_copy,
                                  .normalise = normalise,
                                  .add = add,
                                  .scale = scale,
                                  .gather = gather,
                                  .scatter = scatter,
                                  .measure_bandwidth = mlpc_gpu_measure_bandwidth,
                                  .finish = finish,
                                  .end_pass = end_pass,
                                  .free_bytes = mlpc_gpu_free_bytes,
                                  .allocate_pinned = mlpc_gpu_allocate_pinned,
                                  .lookups = &mlpc_gpu_lookups,
                                  .fitting = &mlpc_gpu_fitting};
    mlpc_gpu_add_weights(&gpu->backend);
    mlpc_gpu_add_products(&gpu->backend);
    mlpc_gpu_add_attention(&gpu->backend);
    mlpc_gpu_add_bounded_attention(&gpu->backend);
    mlpc_gpu_add_delta_net(&gpu->backend);
    int device;
    MLPC_TRY(find_device(gpu, &device, error));
    open_stream(gpu, device);
    open_staging(gpu);
    allow_shared_memory(gpu);
    MLPC_TRY(finish(&gpu->backend, error));
    gpu->device_tape = mlpc_gpu_allocate(&gpu->backend, pool, MLPC_TAPE_BYTES);
    gpu->arrivals = mlpc_gpu_allocate(&gpu->backend, pool, MLPC_ARRIVALS * sizeof *gpu->arrivals);
    MLPC_TRY(finish(&gpu->backend, error));
    *backend = &gpu->backend;
    return mlpc_pool_check(pool, error);
}

__attribute__((visibility("default")))
const mlpc_device_library mlpc_cuda_library = {MLPC_VERSION, sizeof(mlpc_backend), create};
