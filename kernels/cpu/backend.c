/* The CPU backend's table, its memory and its row-wise operations. */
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

/* The operands of an operation on each row, or on each value. */
typedef struct row_job {
    const mlpc_kernels *kernels;
    float *out;
    const float *in;
    size_t width;
    const mlpc_norm *norm;
} row_job;

static void normalise_rows(void *context, mlpc_indices range) {
    const row_job *job = context;
    for (size_t row = range.first; row < range.end; row++) {
        normalise_row(job->kernels, job->out + row * job->width, job->in + row * job->width,
                      job->norm, job->width);
    }
}

static void normalise(mlpc_backend *self, float *out, const float *in, const mlpc_norm *norm,
                      size_t rows, size_t width) {
    mlpc_parallel_for(mlpc_cpu_threads_for(self, rows * width), rows, normalise_rows,
                      &(row_job){self->kernels, out, in, width, norm});
}

enum { VALUE_GRAIN = 2048 };

static void for_values(mlpc_backend *self, mlpc_loop_body body, float *out, const float *in,
                       size_t count) {
    const mlpc_loop loop = {mlpc_cpu_threads_for(self, count), count, .grain = VALUE_GRAIN};
    mlpc_parallel_loop(loop, body, &(row_job){.kernels = self->kernels, .out = out, .in = in});
}

static void scale_values(void *context, mlpc_indices range) {
    const row_job *job = context;
#pragma omp simd
    for (size_t index = range.first; index < range.end; index++) {
        job->out[index] *= job->in[index];
    }
}

static void scale(mlpc_backend *self, float *out, const float *in, size_t count) {
    for_values(self, scale_values, out, in, count);
}

static void add_values(void *context, mlpc_indices range) {
    const row_job *job = context;
    float *out = job->out + range.first;
    job->kernels->add_scaled(out, out, 1, job->in + range.first, range.end - range.first);
}

static void add(mlpc_backend *self, float *out, const float *in, size_t count) {
    for_values(self, add_values, out, in, count);
}

typedef struct row_copy {
    float *to;
    const float *from;
    const bool *mask;
    size_t width;
    bool wanted;
    bool packs; /* else it unpacks */
} row_copy;

static size_t count_wanted(const row_copy *job, size_t rows) {
    size_t count = 0;
    for (size_t row = 0; row < rows; row++) {
        count += job->mask[row] == job->wanted;
    }
    return count;
}

static void copy_rows(void *context, mlpc_indices range) {
    const row_copy *job = context;
    for (size_t row = range.first, packed = count_wanted(job, row); row < range.end; row++) {
        if (job->mask[row] == job->wanted) {
            memcpy(job->to + (job->packs ? packed : row) * job->width,
                   job->from + (job->packs ? row : packed) * job->width,
                   job->width * sizeof(float));
            packed++;
        }
    }
}

static size_t gather(mlpc_backend *self, float *packed, const float *all, const bool *mask,
                     bool wanted, size_t rows, size_t width) {
    row_copy *job = &(row_copy){packed, all, mask, width, wanted, true};
    mlpc_parallel_for(mlpc_cpu_threads_for(self, rows * width), rows, copy_rows, job);
    return count_wanted(job, rows);
}

static void scatter(mlpc_backend *self, float *all, const float *packed, const bool *mask,
                    bool wanted, size_t rows, size_t width) {
    mlpc_parallel_for(mlpc_cpu_threads_for(self, rows * width), rows, copy_rows,
                      &(row_copy){all, packed, mask, width, wanted, false});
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
        .matmul = mlpc_cpu_matmul,
        .matmul_gated = mlpc_cpu_matmul_gated,
        .matmul_activated = mlpc_cpu_matmul_activated,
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
        .attend_bounded = mlpc_cpu_attend_bounded,
        .restore_pairs = mlpc_cpu_restore_pairs,
        .recur = mlpc_cpu_recur,
        .measure_bandwidth = mlpc_cpu_measure_bandwidth,
        .finish = finish,
        .load_calibrated = mlpc_cpu_load_calibrated,
        .refine = mlpc_cpu_refine,
    };
    *backend = &cpu->backend;
    return MLPC_OK;
}
