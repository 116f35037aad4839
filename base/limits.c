#include "base/limits.h"

#include <ctype.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/files.h"
#include "base/size.h"

enum { KIB = 1 << 10, MIB = 1 << 20, PROCESS_BYTES = 16 * MIB, THREAD_BYTES = 4 * MIB };

/* What follows `label` on the first line that has it; empty if none does. */
static mlpc_path read_after(const char *path, const char *label) {
    FILE *file = fopen(path, "re");
    mlpc_path line;
    const char *found = NULL;
    while (file != NULL && found == NULL && fgets(line.text, sizeof line.text, file) != NULL) {
        found = strstr(line.text, label);
    }
    if (file != NULL) {
        fclose(file);
    }
    found = found == NULL ? "" : found + strlen(label);
    found += strspn(found, " \t");
    return mlpc_path_format("%.*s", (int)strcspn(found, "\n"), found);
}

static size_t read_size(const char *path, const char *label, size_t unit, size_t otherwise) {
    const mlpc_path number = read_after(path, label);
    return isdigit((unsigned char)number.text[0])
               ? mlpc_size_multiply(strtoul(number.text, NULL, 10), unit)
               : otherwise;
}

size_t mlpc_memory_resident(void) {
    return read_size("/proc/self/status", "VmRSS:", KIB, 0);
}

size_t mlpc_memory_peak(void) {
    return read_size("/proc/self/status", "VmHWM:", KIB, 0);
}

void mlpc_memory_release(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

size_t mlpc_memory_baseline(int threads) {
    mlpc_memory_release();
    return mlpc_memory_resident() + PROCESS_BYTES + (size_t)threads * THREAD_BYTES;
}

size_t mlpc_memory_to_ask(size_t needed) {
    return mlpc_round_up(mlpc_size_add(needed, (size_t)2 * MIB), MIB);
}

/* The least that `read` finds in the folders of a group and its ancestors. */
static size_t least_in_groups(const char *root, const char *group,
                              size_t (*read)(const char *folder)) {
    size_t least = SIZE_MAX;
    for (mlpc_path at = mlpc_path_format("%s", group);; at = mlpc_path_parent(at.text)) {
        least = mlpc_min(least, read(mlpc_path_format("%s/%s", root, at.text).text));
        if (strlen(at.text) <= 1) {
            return least;
        }
    }
}

static size_t read_in(const char *folder, const char *file, const char *label) {
    return read_size(mlpc_path_join(folder, file).text, label, 1, SIZE_MAX);
}

static size_t memory_in(const char *folder) {
    return mlpc_min(read_in(folder, "memory.max", ""),
                    read_in(folder, "memory.limit_in_bytes", ""));
}

static size_t processors_in(const char *folder) {
    const size_t quota =
        mlpc_min(read_in(folder, "cpu.max", ""), read_in(folder, "cpu.cfs_quota_us", ""));
    const size_t period =
        mlpc_min(read_in(folder, "cpu.max", " "), read_in(folder, "cpu.cfs_period_us", ""));
    return quota == SIZE_MAX ? SIZE_MAX : mlpc_max(quota / mlpc_max(period, 1), 1);
}

mlpc_quota mlpc_cgroup_quota(const char *root, const char *groups) {
    const mlpc_path unified = read_after(groups, "0::");
    const mlpc_path memory = read_after(groups, ":memory:");
    static const char *const labels[] = {":cpu,cpuacct:", ":cpuacct,cpu:", ":cpu:"};
    mlpc_path processors = {""};
    for (size_t index = 0; index < MLPC_COUNT(labels) && processors.text[0] == '\0'; index++) {
        processors = read_after(groups, labels[index]);
    }
    return (mlpc_quota){
        mlpc_min(least_in_groups(root, unified.text, memory_in),
                 least_in_groups(mlpc_path_join(root, "memory").text, memory.text, memory_in)),
        mlpc_min(
            least_in_groups(root, unified.text, processors_in),
            least_in_groups(mlpc_path_join(root, "cpu").text, processors.text, processors_in))};
}

mlpc_allowance mlpc_memory_allowance(size_t flag) {
    if (flag > 0) {
        return (mlpc_allowance){.bytes = flag, .flag = "--memory"};
    }
    const size_t available = read_size("/proc/meminfo", "MemAvailable:", KIB, SIZE_MAX);
    return (mlpc_allowance){.bytes = mlpc_min(mlpc_size_add(available, mlpc_memory_resident()),
                                              mlpc_own_quota().memory)};
}

mlpc_allowance mlpc_disk_allowance(size_t flag, const char *path, size_t reserved, size_t reused) {
    path = path != NULL ? path : ".";
    struct statvfs disk;
    const bool known = statvfs(mlpc_path_nearest(path).text, &disk) == 0 && disk.f_blocks > 0;
    const size_t free_bytes =
        known ? mlpc_size_add(mlpc_size_multiply(disk.f_bavail, disk.f_frsize), reused) : SIZE_MAX;
    const size_t left = free_bytes - mlpc_min(free_bytes, reserved);
    return flag > 0 && flag <= left ? (mlpc_allowance){flag, "--scratch", path}
                                    : (mlpc_allowance){left, NULL, path};
}

mlpc_status mlpc_allowance_check(mlpc_allowance allowance, size_t needed, const char *job,
                                 const char *remedy, mlpc_error *error) {
    if (needed <= allowance.bytes) {
        return MLPC_OK;
    }
    const bool is_disk = allowance.path != NULL;
    const mlpc_size_text need = mlpc_size_format(needed);
    const mlpc_size_text have = mlpc_size_format(allowance.bytes);
    MLPC_FAIL_IF(allowance.flag != NULL, error, MLPC_ERROR_USAGE,
                 "%s needs %s of %s, but %s is %s; give %s %zuMiB, or %s", job, need.text,
                 is_disk ? "disk" : "memory", allowance.flag, have.text, allowance.flag,
                 mlpc_divide_up(is_disk ? needed : mlpc_memory_to_ask(needed), MIB), remedy);
    MLPC_FAIL_IF(is_disk, error, MLPC_ERROR_IO,
                 "%s: %s needs %s of disk, but %s is free for it; make room, or %s", allowance.path,
                 job, need.text, have.text, remedy);
    return mlpc_fail(error, MLPC_ERROR_MEMORY,
                     "%s needs %s of memory, but %s is available; free some, or %s", job, need.text,
                     have.text, remedy);
}
