/* Device memory is one range of addresses, which is unreadable between calls. New memory, and the
 * gap after each allocation, hold NaNs; AddressSanitizer also watches the gaps. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/size.h"
#include "stand_in.h"

enum { ALIGNMENT = 256, MOST_ALLOCATIONS = 1 << 16, MOST_MAPPINGS = 1024 };

typedef struct allocation {
    char *start;
    size_t bytes;
    cudaMemPool_t pool;
} allocation;

struct stand_in_pool {
    size_t allocations;
};

static struct {
    char *start;
    size_t capacity;
    size_t limit; /* on what is held */
    size_t reach; /* of all allocations so far */
    struct sigaction earlier_handler;
} arena;

static allocation held[MOST_ALLOCATIONS]; /* by address */
static size_t held_count;
static allocation mappings[MOST_MAPPINGS];

/* Twice the capacity, so that gaps never cause a refusal. */
static size_t arena_bytes(void) {
    return 2 * arena.capacity + (size_t)2 * ALIGNMENT * MOST_ALLOCATIONS;
}

static bool is_in_arena(const void *address) {
    return (uintptr_t)address - (uintptr_t)arena.start < arena_bytes();
}

static void on_fault(int signal, siginfo_t *details, void *context) {
    (void)context;
    if (is_in_arena(details->si_addr)) {
        stand_in_stop("device memory", "that host code leave it alone");
    }
    sigaction(signal, &arena.earlier_handler, NULL);
}

__attribute__((constructor)) static void make_arena(void) {
    arena.capacity = arena.limit = (size_t)4 << 30;
    arena.start =
        mmap(NULL, arena_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(arena.start != MAP_FAILED);
    const struct sigaction handler = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &handler, &arena.earlier_handler);
}

void stand_in_open_memory(void) {
    REQUIRE(mprotect(arena.start, arena.reach, PROT_READ | PROT_WRITE) == 0);
}

void stand_in_close_memory(void) {
    REQUIRE(mprotect(arena.start, arena.reach, PROT_NONE) == 0);
}

static void fill(void *buffer, int value, size_t bytes) {
    stand_in_open_memory();
    memset(buffer, value, bytes);
    stand_in_close_memory();
}

static int compare_address(const void *address, const void *entry) {
    const allocation *taken = entry;
    const uintptr_t start = (uintptr_t)taken->start;
    return (uintptr_t)address < start ? -1 : (uintptr_t)address > start + taken->bytes;
}

static allocation *find(const void *address) {
    return bsearch(address, held, held_count, sizeof *held, compare_address);
}

bool stand_in_holds(const void *buffer, size_t bytes) {
    const allocation *taken = find(buffer);
    return taken != NULL && bytes <= (size_t)(taken->start + taken->bytes - (const char *)buffer);
}

bool stand_in_holds_matrix(const void *values, long long rows, long long columns, long long pitch,
                           size_t size) {
    return rows > 0 && columns > 0 && pitch >= rows && (uintptr_t)values % size == 0 &&
           stand_in_holds(values, (size_t)((columns - 1) * pitch + rows) * size);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const struct cudaMemPoolProps *properties) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(properties->allocType == cudaMemAllocationTypePinned);
    REQUIRE(properties->location.type == cudaMemLocationTypeDevice && properties->location.id == 0);
    *pool = stand_in_new(sizeof **pool);
    return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute,
                                    void *value) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(pool != NULL && attribute == cudaMemPoolAttrReleaseThreshold && value != NULL);
    return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t kept) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(pool != NULL && kept == 0);
    return cudaSuccess;
}

/* Stricter than CUDA, since what outlives its pool would outlive its backend. */
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
    REQUIRE(pool->allocations == 0);
    if (arena.limit == arena.capacity) {
        arena.limit = stand_in_setting("STAND_IN_MEMORY", arena.capacity - 1);
        stand_in_count.peak_bytes = 0;
    }
    free(pool);
    return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void **buffer, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(bytes > 0 && pool != NULL && stand_in_is_ready(stream) &&
            held_count < MOST_ALLOCATIONS);
    if (bytes > arena.limit - stand_in_count.held_bytes) {
        stand_in_count.refusals++;
        return cudaErrorMemoryAllocation;
    }
    const size_t span = mlpc_round_up(bytes, ALIGNMENT) + ALIGNMENT;
    char *start = arena.start;
    size_t index = 0;
    for (; index < held_count && start + span > held[index].start; index++) {
        start = held[index].start + mlpc_round_up(held[index].bytes, ALIGNMENT) + ALIGNMENT;
    }
    REQUIRE(is_in_arena(start + span));
    memmove(held + index + 1, held + index, (held_count++ - index) * sizeof *held);
    held[index] = (allocation){start, bytes, pool};
    pool->allocations++;
    arena.reach = mlpc_max(arena.reach, (size_t)(start + span - arena.start));
    stand_in_count.held_bytes += bytes;
    stand_in_count.peak_bytes = mlpc_max(stand_in_count.peak_bytes, stand_in_count.held_bytes);
    ASAN_UNPOISON_MEMORY_REGION(start, span);
    fill(start, STAND_IN_GARBAGE, span);
    ASAN_POISON_MEMORY_REGION(start + bytes, span - bytes);
    *buffer = start;
    return cudaSuccess;
}

cudaError_t cudaFreeAsync(void *buffer, cudaStream_t stream) {
    allocation *taken = find(buffer);
    REQUIRE(taken != NULL && taken->start == buffer && stand_in_is_ready(stream));
    ASAN_POISON_MEMORY_REGION(buffer, taken->bytes);
    stand_in_count.held_bytes -= taken->bytes;
    taken->pool->allocations--;
    memmove(taken, taken + 1, (size_t)(held + --held_count - taken) * sizeof *held);
    MAY_FAIL(cudaErrorUnknown);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *buffer, int value, size_t bytes, cudaStream_t stream) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(stand_in_holds(buffer, bytes) && stand_in_is_ready(stream));
    fill(buffer, value, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    MAY_FAIL(cudaErrorUnknown);
    const bool uploads = kind == cudaMemcpyHostToDevice;
    REQUIRE(stand_in_holds(uploads ? to : from, bytes) && !is_in_arena(uploads ? from : to));
    REQUIRE(stand_in_is_ready(stream));
    if (uploads) {
        stand_in_begin_upload(from, bytes, stream);
    } else if (!stand_in_maps(to)) {
        stand_in_end_uploads(stream, SIZE_MAX); /* a download to pageable memory waits */
    }
    stand_in_count.uploaded_bytes += uploads ? bytes : 0;
    stand_in_count.downloads += !uploads;
    stand_in_open_memory();
    memcpy(to, from, bytes);
    stand_in_close_memory();
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    MAY_FAIL(cudaErrorUnknown);
    *available = arena.limit - stand_in_count.held_bytes;
    *total = arena.capacity;
    return cudaSuccess;
}

static allocation *mapping_at(const void *start) {
    allocation *mapping = mappings;
    while (mapping->start != start) {
        mapping++;
        REQUIRE(mapping < mappings + MOST_MAPPINGS);
    }
    return mapping;
}

bool stand_in_maps(const void *address) {
    bool found = false;
    for (size_t index = 0; !found && index < MOST_MAPPINGS; index++) {
        found = compare_address(address, &mappings[index]) == 0;
    }
    return found;
}

cudaError_t cudaHostAlloc(void **host, size_t bytes, unsigned flags) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(bytes > 0 && (flags == cudaHostAllocMapped || flags == cudaHostAllocDefault));
    const size_t mapped = flags == cudaHostAllocMapped ? bytes : 0;
    *host = memset(stand_in_new(bytes), STAND_IN_GARBAGE, mapped);
    *mapping_at(NULL) = (allocation){*host, bytes, NULL};
    stand_in_count.mapped_bytes += mapped;
    return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void **device, void *host, unsigned flags) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(flags == 0);
    *device = mapping_at(host)->start;
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *host) {
    REQUIRE(!stand_in_is_uploading(host, mapping_at(host)->bytes));
    *mapping_at(host) = (allocation){0};
    free(host);
    MAY_FAIL(cudaErrorUnknown);
    return cudaSuccess;
}
