/* The memory and the disk that a job may use, and the refusal of one that needs more. */
#ifndef MLPC_BASE_LIMITS_H
#define MLPC_BASE_LIMITS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* As the user gave them: 0 and NULL leave it to the machine. */
typedef struct mlpc_limits {
    size_t memory;
    size_t scratch;
    const char *scratch_dir;
} mlpc_limits;

/* What a job will take: bounds on its bytes, and an estimate of its time. */
typedef struct mlpc_forecast {
    size_t memory;
    size_t disk;
    double seconds;
} mlpc_forecast;

typedef struct mlpc_allowance {
    size_t bytes;
    const char *flag; /* that set it; NULL if it is all that the machine has */
    const char *path; /* on the disk in question, borrowed; NULL for memory */
} mlpc_allowance;

/* `flag` if it is not 0; else what this process holds and could still get, within its cgroup. */
mlpc_allowance mlpc_memory_allowance(size_t flag);

/* The free space where `path` is or will be, less `reserved` and with `reused`, and at most
 * `flag` unless that is 0. A NULL path is the current folder. */
mlpc_allowance mlpc_disk_allowance(size_t flag, const char *path, size_t reserved, size_t reused);

/* Refuses `job`, such as "fitting a layer", if it needs more. `remedy` is a way to need less. */
mlpc_status mlpc_allowance_check(mlpc_allowance allowance, size_t needed, const char *job,
                                 const char *remedy, mlpc_error *error);

/* A figure to tell the user for `needed`: one that the next run accepts too, though its resident
 * set differs by some pages. */
size_t mlpc_memory_to_ask(size_t needed);

/* What a forecast starts from: the resident set, once freed memory has gone back to the system, and
 * room for the code, stacks and small allocations that work on `threads` will add. */
size_t mlpc_memory_baseline(int threads);

size_t mlpc_memory_resident(void);
size_t mlpc_memory_peak(void);

/* Hands what malloc has kept back to the system, so that it does not add to the next step's peak.
 */
void mlpc_memory_release(void);

/* SIZE_MAX where there is no limit. */
typedef struct mlpc_quota {
    size_t memory;
    size_t processors;
} mlpc_quota;

/* The least limits of the cgroups that the file `groups` names, and of their ancestors. They are
 * mounted at `root`, in version 1 or 2. */
mlpc_quota mlpc_cgroup_quota(const char *root, const char *groups);

static inline mlpc_quota mlpc_own_quota(void) {
    return mlpc_cgroup_quota("/sys/fs/cgroup", "/proc/self/cgroup");
}

#endif
