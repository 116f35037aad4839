/* The CPU backend's table, its memory and its row-wise operations. */
#include <omp.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "kernels/cpu/cpu.h"

bool mlpc_cpu_reserve_scratch(mlpc_cpu *cpu, size_t floats) {
    if (floats > cpu->scratch_floats) {
        const size_t roomy = mlpc_round_up(2 * floats, MLPC_PANEL);
        free(cpu->scratch);
        cpu->scratch =
            aligned_alloc(MLPC_LINE_BYTES, roomy * (size_t)cpu->backend.threads * sizeof(float));
        cpu->scratch_floats = cpu->scratch == NULL ? 0 : roomy;
    }
    cpu->out_of_memory |= floats > cpu->scratch_floats;
    return floats <= cpu->scratch_floats;
}

float *mlpc_cpu_scratch(const mlpc_cpu *cpu) {
    return cpu->scratch + cpu->scratch_floats * (size_t)omp_get_thread_num();
}

static void *allocate(mlpc_backend *self, mlpc_pool *pool, size_t bytes) {
    (void)self;
    return mlpc_pool_alloc(pool, bytes, 1);
}

static void copy(mlpc_backend *self, void *to, const void *from, size_t bytes) {
    (void)self;
    memcpy(to, from, bytes);
}

static void normalise_row(const mlpc_kernels *kernels, float *out, const float *in,
                          const mlpc_norm *norm, size_t width) {
    if (norm->biases == NULL) {
        kernels->rms_norm(out, in, norm->weights, norm->epsilon, width);
        return;
    }
    enum { CHAINS = 16 };
    float sums[CHAINS] = {0};
    size_t done = 0;
    for (; done + CHAINS <= width; done += CHAINS) {
#pragma omp simd
        for (size_t chain = 0; chain < CHAINS; chain++) {
            sums[chain] += in[done + chain];
        }
    }
    float sum = 0;
    for (size_t chain = 0; chain < CHAINS; chain++) {
        sum += sums[chain] + (done + chain < width ? in[done + chain] : 0);
    }
    const float mean = sum / (float)width;
#pragma omp simd
    for (size_t index = 0; index < width; index++) {
        out[index] = in[index] - mean;
    }
    kernels->rms_norm(out, out, norm->weights, norm->epsilon, width);
    kernels->add_scaled(out, out, 1, norm->biases, width);
}

static void normalise(mlpc_backend *self, float *out, const float *in, const mlpc_norm *norm,
                      size_t rows, size_t width) {
    if (rows == 1) {
        normalise_row(self->kernels, out, in, norm, width);
        return;
    }
#pragma omp parallel for num_threads(self->threads) if (rows * width >= MLPC_CPU_PARALLEL_FLOATS)
    for (size_t row = 0; row < rows; row++) {
        normalise_row(self->kernels, out + row * width, in + row * width, norm, width);
    }
}

static void scale(mlpc_backend *self, float *out, const float *in, size_t count) {
#pragma omp parallel for simd num_threads(self->threads) if (parallel                              \
                                                             : count >= MLPC_CPU_PARALLEL_FLOATS)
    for (size_t index = 0; index < count; index++) {
        out[index] *= in[index];
    }
}

/* Each thread takes the part that it will normalise next. */
static void add(mlpc_backend *self, float *out, const float *in, size_t count) {
    if (count < MLPC_CPU_PARALLEL_FLOATS) {
        self->kernels->add_scaled(out, out, 1, in, count);
        return;
    }
    const size_t share = mlpc_round_up(mlpc_divide_up(count, (size_t)self->threads), MLPC_PANEL);
#pragma omp parallel for num_threads(self->threads)
    for (size_t first = 0; first < count; first += share) {
        self->kernels->add_scaled(out + first, out + first, 1, in + first,
                                  mlpc_min(share, count - first));
    }
}

typedef struct row_copy {
    float *to;
    const float *from;
    bool packs; /* else it unpacks */
} row_copy;

/* The threads take the wanted rows in turn. Returns how many there were. */
static size_t copy_rows(row_copy job, const bool *mask, bool wanted, size_t rows, size_t width,
                        size_t thread, size_t threads) {
    size_t count = 0;
    for (size_t row = 0; row < rows; row++) {
        if (mask[row] == wanted && count++ % threads == thread) {
            memcpy(job.to + (job.packs ? count - 1 : row) * width,
                   job.from + (job.packs ? row : count - 1) * width, width * sizeof(float));
        }
    }
    return count;
}

static size_t share_copy(const mlpc_backend *self, row_copy job, const bool *mask, bool wanted,
                         size_t rows, size_t width) {
    if (rows * width < MLPC_CPU_PARALLEL_FLOATS) {
        return copy_rows(job, mask, wanted, rows, width, 0, 1);
    }
    size_t count = 0;
#pragma omp parallel num_threads(self->threads) reduction(max : count)
    count = copy_rows(job, mask, wanted, rows, width, (size_t)omp_get_thread_num(),
                      (size_t)omp_get_num_threads());
    return count;
}

static size_t gather(mlpc_backend *self, float *packed, const float *all, const bool *mask,
                     bool wanted, size_t rows, size_t width) {
    return share_copy(self, (row_copy){packed, all, true}, mask, wanted, rows, width);
}

static void scatter(mlpc_backend *self, float *all, const float *packed, const bool *mask,
                    bool wanted, size_t rows, size_t width) {
    share_copy(self, (row_copy){all, packed, false}, mask, wanted, rows, width);
}

static mlpc_status finish(mlpc_backend *self, mlpc_error *error) {
    mlpc_cpu *cpu = (mlpc_cpu *)self;
    const bool failed = cpu->out_of_memory;
    cpu->out_of_memory = false;
    return failed ? mlpc_out_of_memory(error) : MLPC_OK;
}

static void release(void *resource) {
    free(((mlpc_cpu *)resource)->scratch);
}

mlpc_status mlpc_cpu_backend_create(mlpc_pool *pool, const mlpc_kernels *kernels, size_t threads,
                                    mlpc_backend **backend, mlpc_error *error) {
    mlpc_cpu *cpu = mlpc_pool_adopt(pool, MLPC_NEW(pool, mlpc_cpu, 1), release);
    MLPC_TRY(mlpc_pool_check(pool, error));
    cpu->pool = pool;
    cpu->backend = (mlpc_backend){
        .name = "cpu",
        .kernels = kernels,
        .threads = mlpc_thread_count(threads),
        .is_host = true,
        .allocate = allocate,
        .upload = copy,
        .download = copy,
        .copy = copy,
        .load_matrix = mlpc_cpu_load_matrix,
        .multiply = mlpc_cpu_multiply,
        .multiply_gated = mlpc_cpu_multiply_gated,
        .multiply_activated = mlpc_cpu_multiply_activated,
        .normalise = normalise,
        .add = add,
        .scale = scale,
        .gather = gather,
        .scatter = scatter,
        .rotate = mlpc_cpu_rotate,
        .attend_all = mlpc_cpu_attend_all,
        .attend = mlpc_cpu_attend,
        .attention_state_bytes = mlpc_cpu_attention_state_bytes,
        .copy_attention_state = mlpc_cpu_copy_attention_state,
        .recur = mlpc_cpu_recur,
        .measure_bandwidth = mlpc_cpu_measure_bandwidth,
        .finish = finish,
    };
    *backend = &cpu->backend;
    return MLPC_OK;
}
