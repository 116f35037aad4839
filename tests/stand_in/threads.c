/* Runs a kernel's threads, each on a stack of its own.
 *
 * The order is the least kind that CUDA allows: a warp runs all the way to the next barrier before
 * another moves, a lane runs alone to the next shuffle, and every second block does both backwards.
 * Shared memory starts as NaNs. So a missing barrier gives a wrong result every time. */
#include <sys/mman.h>
#include <ucontext.h>

#include "device_code.h"
#include "stand_in.h"

enum { STACK_BYTES = 128 << 10 };

typedef enum stop { FINISHED, AT_BARRIER, AT_SHUFFLE } stop;

typedef struct thread {
    void *context[5]; /* for the compiler's setjmp, since swapcontext costs a system call */
    bool has_stack;
    stop stopped;
    const char *place;
    unsigned shuffles;
    float offers[2]; /* a lane may make its next before its partner has taken this one */
} thread;

dim3 threadIdx;
dim3 blockIdx;
dim3 blockDim;
dim3 gridDim;
_Alignas(16) float mlpc_shared_floats[STAND_IN_SHARED_BYTES / sizeof(float)];

static thread threads[MLPC_MOST_THREADS];
static void *scheduler[5];
static const stand_in_launch *running;

/* AddressSanitizer would take a jump for an unwinding, and forget the stack's guards. */
#define SWITCHES_STACKS __attribute__((noinline, no_sanitize("address")))

SWITCHES_STACKS static void jump_to(void **context) {
    __builtin_longjmp(context, 1);
}

/* Hidden from the compiler, which would keep values in registers that jump_to itself spares. */
static void (*const volatile jump)(void **) = jump_to;

SWITCHES_STACKS static void pause_at(stop stopped, const char *place) {
    thread *self = &threads[threadIdx.x];
    self->stopped = stopped;
    self->place = place;
    if (__builtin_setjmp(self->context) == 0) {
        jump(scheduler);
    }
}

static void serve(void) {
    for (;;) {
        running->kernel(running->job);
        pause_at(FINISHED, NULL);
    }
}

SWITCHES_STACKS static void start(thread *self) {
    static ucontext_t context;
    REQUIRE(getcontext(&context) == 0);
    context.uc_stack.ss_sp =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(context.uc_stack.ss_sp != MAP_FAILED);
    /* Stacks that all began at one offset in a page would fight over the same lines of the cache.
     */
    context.uc_stack.ss_size = STACK_BYTES - (size_t)(self - threads) % MLPC_WARP * 384;
    self->has_stack = true;
    makecontext(&context, serve, 0);
    setcontext(&context);
}

SWITCHES_STACKS static void resume(unsigned index) {
    threadIdx.x = index;
    if (__builtin_setjmp(scheduler) == 0) {
        if (!threads[threadIdx.x].has_stack) {
            start(&threads[threadIdx.x]);
        }
        jump(threads[threadIdx.x].context);
    }
}

void stand_in_barrier(const char *place) {
    pause_at(AT_BARRIER, place);
}

float stand_in_shuffle(unsigned lanes, float value, int distance, const char *place) {
    REQUIRE(lanes == UINT32_MAX && distance > 0 && distance < MLPC_WARP);
    thread *self = &threads[threadIdx.x];
    const unsigned turn = self->shuffles++ % 2;
    self->offers[turn] = value;
    pause_at(AT_SHUFFLE, place);
    return threads[threadIdx.x ^ (unsigned)distance].offers[turn];
}

static stop common_stop(const thread *first, size_t count) {
    for (const thread *other = first; other < first + count; other++) {
        if (other->place != first->place) {
            stand_in_stop(first->place != NULL ? first->place : other->place,
                          "that every thread reach it");
        }
    }
    return first->stopped;
}

static unsigned in_order(unsigned index, unsigned count, bool backwards) {
    return backwards ? count - 1 - index : index;
}

static void run_warp(unsigned first, bool backwards) {
    do {
        for (unsigned lane = 0; lane < MLPC_WARP; lane++) {
            resume(first + in_order(lane, MLPC_WARP, backwards));
        }
    } while (common_stop(threads + first, MLPC_WARP) == AT_SHUFFLE);
}

static void run_block(bool backwards) {
    const unsigned warps = blockDim.x / MLPC_WARP;
    memset(mlpc_shared_floats, STAND_IN_GARBAGE, running->shared_bytes);
    do {
        for (unsigned warp = 0; warp < warps; warp++) {
            run_warp(in_order(warp, warps, backwards) * MLPC_WARP, backwards);
        }
    } while (common_stop(threads, blockDim.x) == AT_BARRIER);
}

void stand_in_run(const stand_in_launch *launch) {
    static unsigned launches;
    static unsigned blocks;
    const bool backwards = launches++ % 2;
    char *unasked = (char *)mlpc_shared_floats + launch->shared_bytes;
    running = launch;
    gridDim = launch->grid;
    blockDim = launch->block;
    ASAN_POISON_MEMORY_REGION(unasked, STAND_IN_SHARED_BYTES - launch->shared_bytes);
    for (unsigned y = 0; y < gridDim.y; y++) {
        for (unsigned x = 0; x < gridDim.x; x++) {
            blockIdx =
                (dim3){in_order(x, gridDim.x, backwards), in_order(y, gridDim.y, backwards), 0};
            run_block(blocks++ % 2);
        }
    }
    ASAN_UNPOISON_MEMORY_REGION(unasked, STAND_IN_SHARED_BYTES - launch->shared_bytes);
}
