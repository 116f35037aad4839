/* Preloaded into a program, it spoils one of its calls. FAULT is "KIND NUMBER ACTION":
 *
 *   KIND    write, sync, rename, create, remove, file (any of those) or allocation
 *   NUMBER  counts the calls of that kind from 1. An allocation counts only if it is the program's
 *           or cJSON's, and the first from its call stack. With 0, the count is printed at the end
 *   ACTION  fail, full (that call and every later one fails) or kill
 */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unwind.h>

#include "base/random.h"

#pragma GCC visibility push(default)

enum { MOST_STACKS = 1 << 16, MOST_RANGES = 4 };

static struct {
    char kind[16];
    char action[16];
    size_t number;
    atomic_size_t calls;
    atomic_uint_fast64_t stacks[MOST_STACKS];
    uintptr_t code[MOST_RANGES][2];
    size_t range_count;
} fault;

#define REAL(name)                                                                                 \
    static __typeof__(name) *real;                                                                 \
    if (real == NULL) {                                                                            \
        *(void **)&real = dlsym(RTLD_NEXT, #name);                                                 \
    }

static int note_code(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    (void)context;
    const bool is_ours = object->dlpi_name[0] == '\0' || strstr(object->dlpi_name, "cjson") != NULL;
    for (size_t index = 0; is_ours && index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        if ((segment->p_flags & PF_X) != 0 && fault.range_count < MOST_RANGES) {
            uintptr_t *range = fault.code[fault.range_count++];
            range[0] = object->dlpi_addr + segment->p_vaddr;
            range[1] = range[0] + segment->p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void begin(void) {
    const char *text = getenv("FAULT");
    if (text == NULL) {
        return;
    }
    const size_t length = strcspn(text, " ");
    char *end;
    fault.number = strtoull(text + length, &end, 10);
    snprintf(fault.action, sizeof fault.action, "%s", end + strspn(end, " "));
    snprintf(fault.kind, sizeof fault.kind, "%.*s", (int)length, text);
    dl_iterate_phdr(note_code, NULL);
}

__attribute__((destructor)) static void end(void) {
    if (fault.number == 0) {
        dprintf(STDERR_FILENO, "calls: %zu\n", atomic_load(&fault.calls));
    }
}

static bool is_due(int cause) {
    const size_t call = atomic_fetch_add(&fault.calls, 1) + 1;
    if (call != fault.number &&
        !(fault.number > 0 && call > fault.number && strcmp(fault.action, "full") == 0)) {
        return false;
    }
    if (strcmp(fault.action, "kill") == 0) {
        raise(SIGKILL);
    }
    errno = cause;
    return true;
}

static bool spoils(const char *kind) {
    return (strcmp(fault.kind, kind) == 0 || strcmp(fault.kind, "file") == 0) && is_due(ENOSPC);
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *context) {
    uint64_t *key = context;
    *key = mlpc_key_extend(*key, _Unwind_GetIP(frame));
    return _URC_NO_REASON;
}

/* Not by backtrace, which loads a library in a way that LeakSanitizer takes for a leak. */
static bool has_new_stack(void) {
    uint64_t key = 0;
    _Unwind_Backtrace(add_frame, &key);
    for (size_t slot = key % MOST_STACKS;; slot = (slot + 1) % MOST_STACKS) {
        uint_fast64_t held = 0;
        if (atomic_compare_exchange_strong(&fault.stacks[slot], &held, key) || held == key) {
            return held == 0;
        }
    }
}

static bool spoils_allocation(const void *caller) {
    for (size_t range = 0; range < fault.range_count; range++) {
        if ((uintptr_t)caller >= fault.code[range][0] && (uintptr_t)caller < fault.code[range][1]) {
            return strcmp(fault.kind, "allocation") == 0 && has_new_stack() && is_due(ENOMEM);
        }
    }
    return false;
}

#define SPOILS_ALLOCATION spoils_allocation(__builtin_return_address(0))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved

void *malloc(size_t size) {
    REAL(malloc)
    return SPOILS_ALLOCATION ? NULL : real(size);
}

void *realloc(void *memory, size_t size) {
    REAL(realloc)
    return SPOILS_ALLOCATION ? NULL : real(memory, size);
}

int posix_memalign(void **memory, size_t alignment, size_t size) {
    REAL(posix_memalign)
    return SPOILS_ALLOCATION ? ENOMEM : real(memory, alignment, size);
}

int vasprintf(char **text, const char *format, va_list arguments) {
    REAL(vasprintf)
    return SPOILS_ALLOCATION ? -1 : real(text, format, arguments);
}

/* Of a run of writes to one stream, which the C library joins anyway, only the first counts. */
static _Thread_local FILE *last_stream;

size_t fwrite(const void *items, size_t size, size_t count, FILE *stream) {
    REAL(fwrite)
    if (stream != stdout && stream != stderr && stream != last_stream) {
        last_stream = stream;
        if (spoils("write")) {
            return 0;
        }
    }
    return real(items, size, count, stream);
}

int fclose(FILE *stream) {
    REAL(fclose)
    last_stream = NULL;
    const bool has_unwritten = __fpending(stream) > 0;
    if (has_unwritten && spoils("write")) {
        __fpurge(stream);
        real(stream);
        errno = ENOSPC;
        return EOF;
    }
    return real(stream);
}

int fflush(FILE *stream) {
    REAL(fflush)
    return stream != stdout && stream != stderr && spoils("write") ? EOF : real(stream);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset) {
    REAL(pwrite)
    return spoils("write") ? -1 : real(descriptor, bytes, size, offset);
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t size, off64_t offset) {
    return pwrite(descriptor, bytes, size, offset);
}

/* No machine fails here, so nothing need reach the disk. */
int fsync(int descriptor) {
    (void)descriptor;
    return spoils("sync") ? -1 : 0;
}

int rename(const char *from, const char *to) {
    REAL(rename)
    return spoils("rename") ? -1 : real(from, to);
}

/* Under FAULT_NFS, names cannot be exchanged nor files locked. */
int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
    REAL(renameat2)
    if (getenv("FAULT_NFS") != NULL) {
        errno = EINVAL;
        return -1;
    }
    return spoils("rename") ? -1 : real(from_folder, from, to_folder, to, flags);
}

int flock(int descriptor, int operation) {
    REAL(flock)
    if (getenv("FAULT_NFS") != NULL) {
        errno = ENOLCK;
        return -1;
    }
    return real(descriptor, operation);
}

int mkdir(const char *path, mode_t mode) {
    REAL(mkdir)
    return access(path, F_OK) != 0 && spoils("create") ? -1 : real(path, mode);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    REAL(linkat)
    return spoils("create") ? -1 : real(from_folder, from, to_folder, to, flags);
}

FILE *fopen(const char *path, const char *mode) {
    REAL(fopen)
    return mode[0] == 'w' && spoils("create") ? NULL : real(path, mode);
}

int remove(const char *path) {
    REAL(remove)
    return spoils("remove") ? -1 : real(path);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#pragma GCC visibility pop
