/* A GPU on the host, for just the calls that the backend makes. A call that breaks a documented
 * rule ends the process with status 70. It serves one thread, and does all work at once. But an
 * upload counts as under way until the host has waited for it, and its source must stay as it was.
 *
 * STAND_IN_MEMORY      the device's bytes, of 4 GiB, once the self-check's backend has ended
 * STAND_IN_MOST_BATCH  cuSOLVER runs out of memory for more Cholesky factors than these
 * STAND_IN_CAPABILITY  its major number (default 9); 0 for a driver without a GPU
 * STAND_IN_TF32        1 has aligned F32 products round their inputs, as NVIDIA_TF32_OVERRIDE=1
 *                      does; 2 also those that are pedantic
 * STAND_IN_SINGULAR    a singular matrix's eigenvectors fail: 1 the call, 2 its info, 3 with NaNs
 * STAND_IN_FAILING     the name of a call that fails
 * STAND_IN_SUCCESSES   how often it succeeds before that (default 0)
 * STAND_IN_REPORT      a file that gets the counts below at exit, in JSON */
#ifndef MLPC_TESTS_STAND_IN_H
#define MLPC_TESTS_STAND_IN_H

#include <sanitizer/asan_interface.h>

#include "base/error.h"
#include "cuda_runtime_api.h"
#include "kernels/cuda/jobs.h"

enum { STAND_IN_BROKEN_RULE = 70, STAND_IN_SHARED_BYTES = 99 << 10, STAND_IN_GARBAGE = 0xff };

/* device.c */

typedef struct stand_in_counts {
    size_t launches; /* one by one */
    size_t graph_launches;
    size_t downloads;
    size_t uploaded_bytes;
    size_t held_bytes;
    size_t peak_bytes;
    size_t mapped_bytes; /* that were ever taken */
    size_t refusals;     /* of allocations */
} stand_in_counts;

extern stand_in_counts stand_in_count;

_Noreturn void stand_in_stop(const char *where, const char *rule);
#define REQUIRE(rule) ((rule) ? (void)0 : stand_in_stop(__func__, #rule))

size_t stand_in_setting(const char *name, size_t usual);
void *stand_in_new(size_t bytes);

/* Every call begins with this, and does nothing if it is the one to fail. */
bool stand_in_fails(const char *call);
#define MAY_FAIL(status)                                                                           \
    do {                                                                                           \
        if (stand_in_fails(__func__)) {                                                            \
            return status;                                                                         \
        }                                                                                          \
    } while (0)

/* memory.c */

/* Whether the bytes lie within one allocation of the device's. */
bool stand_in_holds(const void *buffer, size_t bytes);
/* Likewise for column-major values [rows, columns] of `size` bytes, which it checks the pitch of.
 */
bool stand_in_holds_matrix(const void *values, long long rows, long long columns, long long pitch,
                           size_t size);
bool stand_in_maps(const void *address);
/* Host code that touches device memory while it is closed ends the process. */
void stand_in_open_memory(void);
void stand_in_close_memory(void);

/* streams.c */

/* Ours, and not capturing. The default stream would not wait for the backend's. */
bool stand_in_is_ready(cudaStream_t stream);

/* uploads.c */

void stand_in_begin_upload(const void *source, size_t bytes, cudaStream_t stream);
/* Those of the stream, up to this number. */
void stand_in_end_uploads(cudaStream_t stream, size_t number);
bool stand_in_is_uploading(const void *start, size_t bytes);

/* threads.c */

typedef struct stand_in_launch {
    void (*kernel)(mlpc_cuda_job);
    dim3 grid;
    dim3 block;
    size_t shared_bytes;
    mlpc_cuda_job job;
} stand_in_launch;

void stand_in_run(const stand_in_launch *launch);

#endif
