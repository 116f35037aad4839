/* One key-value head of attention on the CPU, for whoever keeps its pairs in another way. */
#ifndef MLPC_KERNELS_CPU_ATTENTION_H
#define MLPC_KERNELS_CPU_ATTENTION_H

#include "kernels/cpu/cpu.h"

enum { MLPC_QUERY_BLOCK = 8 }; /* tokens whose queries share one pass over the keys */

typedef struct mlpc_head_state {
    char *keys;   /* [capacity / 16, head_size, 16] */
    char *values; /* [capacity, head_size] */
} mlpc_head_state;

/* `key` is the head's in a row of attention's input. */
void mlpc_cpu_put_pair(const mlpc_kernels *kernels, const mlpc_attention_shape *shape,
                       mlpc_head_state state, size_t slot, const float *key);

/* Up to MLPC_QUERY_BLOCK rows, which see the slots up to their positions. */
typedef struct mlpc_head_block {
    mlpc_row_span block;
    size_t kv_head;
    mlpc_head_state state;
} mlpc_head_block;

size_t mlpc_cpu_head_scratch_floats(const mlpc_attention_shape *shape, size_t slots);
/* On the calling thread. */
void mlpc_cpu_attend_head(const mlpc_cpu *cpu, float *out, const float *qkv,
                          const mlpc_attention_shape *shape, const mlpc_head_block *head,
                          float *scratch);

#endif
