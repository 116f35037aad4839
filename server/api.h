/* The paths at which the model's thread is asked. */
#ifndef MLPC_SERVER_API_H
#define MLPC_SERVER_API_H

typedef enum mlpc_api {
    MLPC_API_CHAT,
    MLPC_API_COMPLETIONS,
    MLPC_API_RESPONSES,
    MLPC_API_RELOAD, /* has no body, and asks nothing of the model */
    MLPC_API_COUNT
} mlpc_api;

#endif
