#ifndef MLPC_BASE_STATUS_H
#define MLPC_BASE_STATUS_H

#define MLPC_VERSION "0.1.0"

/* The values are pinned: new ones are only appended. */
typedef enum mlpc_status {
    MLPC_OK = 0,
    MLPC_ERROR_USAGE = 1,       /* an argument or flag is wrong */
    MLPC_ERROR_INPUT = 2,       /* an input is absent, unsupported or unusable */
    MLPC_ERROR_CORRUPT = 3,     /* a file breaks its format */
    MLPC_ERROR_CHECKSUM = 4,    /* a file does not match its recorded hash */
    MLPC_ERROR_VERSION = 5,     /* a file comes from a newer release or another tool */
    MLPC_ERROR_WRONG_MODEL = 6, /* a table was built for other weights */
    MLPC_ERROR_IO = 7,          /* the disk or the operating system failed */
    MLPC_ERROR_MEMORY = 8,
    MLPC_ERROR_NETWORK = 9,
    MLPC_ERROR_DEVICE = 10 /* there is no usable GPU, or it failed */
} mlpc_status;

/* Owned by the caller and filled by a call that fails. Every call also accepts NULL. */
typedef struct mlpc_error {
    mlpc_status status;
    char message[1024];
} mlpc_error;

#endif
