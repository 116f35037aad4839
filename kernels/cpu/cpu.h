/* The CPU backend's parts: it spreads the kernels of one instruction set over the threads. */
#ifndef MLPC_KERNELS_CPU_CPU_H
#define MLPC_KERNELS_CPU_CPU_H

#include "base/threads.h"
#include "kernels/backend.h"

/* Is shown the input [rows, depth] of each product. `up` is NULL unless the product is gated. */
typedef struct mlpc_input_observer {
    void (*see)(void *context, const mlpc_matrix *matrix, const mlpc_matrix *up, const float *in,
                size_t rows);
    void *context;
} mlpc_input_observer;

typedef struct mlpc_cpu {
    mlpc_backend backend; /* first, so that a backend is also its mlpc_cpu */
    mlpc_pool *pool;
    char *arena; /* the unused end of the newest run of huge pages */
    size_t arena_left;
    float *scratch; /* [threads, scratch_floats]; grows with the context */
    size_t scratch_floats;
    bool out_of_memory;
    mlpc_input_observer observer; /* may be unset */
} mlpc_cpu;

struct mlpc_matrix {
    const mlpc_weight_traits *type;
    const char *panels;
    size_t panel_bytes;
    size_t columns;
    size_t depth;
    float *biases;        /* [columns], or NULL */
    const float *factors; /* NULL unless it is calibrated */
    uint64_t encoding;    /* the same in matrices that read the same encoded rows */
};

/* One with the shape and the biases of `like`, which borrows `weights`. */
mlpc_matrix mlpc_cpu_calibrated_matrix(const mlpc_matrix *like, const mlpc_calibrated *weights);

/* The weights [depth] of one column of a BF16 matrix. */
void mlpc_cpu_read_column(mlpc_bf16 *out, const mlpc_matrix *matrix, size_t column);

/* The threads for a light pass over these many floats: on few, others cost more than they save. */
static inline int mlpc_cpu_threads_for(const mlpc_backend *backend, size_t floats) {
    return floats >= 1 << 14 ? backend->threads : 1;
}

/* On huge pages where the system has them; release with free. NULL if memory is short. */
void *mlpc_cpu_allocate_huge(size_t bytes);

/* Gives each thread at least these many floats. A failure is also left for `finish` to report. */
bool mlpc_cpu_reserve_scratch(mlpc_cpu *cpu, size_t floats);

static inline float *mlpc_cpu_scratch(const mlpc_cpu *cpu, size_t thread) {
    return cpu->scratch + cpu->scratch_floats * thread;
}

const mlpc_matrix *mlpc_cpu_load_matrix(mlpc_backend *self, const mlpc_weights *parts,
                                        size_t part_count, size_t depth, mlpc_weight_type type);
const mlpc_matrix *mlpc_cpu_load_calibrated(mlpc_backend *self, const mlpc_weights *parts,
                                            size_t part_count, size_t depth,
                                            const mlpc_calibrated *weights);

void mlpc_cpu_matmul(mlpc_backend *self, float *out, const float *in, const mlpc_matrix *matrix,
                     size_t rows);
void mlpc_cpu_matmul_gated(mlpc_backend *self, float *out, float *scratch, const float *in,
                           const mlpc_matrix *gate, const mlpc_matrix *up,
                           mlpc_activation activation, size_t rows);
void mlpc_cpu_matmul_activated(mlpc_backend *self, float *out, const float *in,
                               const mlpc_matrix *matrix, mlpc_activation activation, size_t rows);
void mlpc_cpu_refine(mlpc_backend *self, float *out, const float *in, const mlpc_matrix *matrix,
                     const float *margins, bool are_relative, size_t rows);

double mlpc_cpu_measure_bandwidth(mlpc_backend *self);

void mlpc_cpu_rotate(mlpc_backend *self, float *qkv, const mlpc_norm *norms, const float *rotations,
                     const mlpc_attention_shape *shape, size_t rows);
void mlpc_cpu_attend(mlpc_backend *self, float *out, const float *qkv,
                     const mlpc_attention_shape *shape, const mlpc_row_span *spans,
                     size_t span_count);
void mlpc_cpu_attend_all(mlpc_backend *self, float *out, const float *qkv,
                         const mlpc_attention_shape *shape, size_t rows);
size_t mlpc_cpu_attention_state_bytes(const mlpc_attention_shape *shape, size_t capacity);
void mlpc_cpu_copy_attention_state(mlpc_backend *self, const mlpc_attention_shape *shape,
                                   const mlpc_row_span *to, const mlpc_row_span *from);

void mlpc_cpu_attend_bounded(mlpc_backend *self, const mlpc_bounded_shape *shape,
                             const mlpc_bounded_call *call);
void mlpc_cpu_restore_pairs(mlpc_backend *self, const mlpc_bounded_shape *shape,
                            const mlpc_row_span *kept);

void mlpc_cpu_recur(mlpc_backend *self, float *out, float *scratch, const float *in,
                    const mlpc_delta_net *net, const mlpc_row_span *spans, size_t span_count);

#endif
