#ifndef MLPC_KERNELS_ACTIVATION_H
#define MLPC_KERNELS_ACTIVATION_H

typedef enum mlpc_activation {
    MLPC_SILU,
    MLPC_SIGMOID,
    MLPC_GELU,     /* with erf */
    MLPC_GELU_TANH /* the usual approximation */
} mlpc_activation;

#endif
