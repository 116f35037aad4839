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

/* The warp's operands, where PTX's manual places the fragments of m16n8k16 and m16n8k32. Only one
 * warp is ever between an offer and its sums. */
typedef struct fragments {
    float a[16][32];
    float b[8][32];
} fragments;

/* Each word has `count` values. INT8 products are small enough to be exact in floats. */
static void multiply_fragments(float *sums, const float *a, const float *b, size_t count,
                               const char *place) {
    static fragments turns[2];
    fragments *all = &turns[threads[threadIdx.x].shuffles++ % 2];
    const size_t group = threadIdx.x % MLPC_WARP / 4;
    const size_t member = threadIdx.x % 4;
    for (size_t word = 0; word < 4; word++) {
        for (size_t index = 0; index < count; index++) {
            all->a[group + word % 2 * 8][(word / 2 * 4 + member) * count + index] =
                a[word * count + index];
            all->b[group][(word / 2 * 4 + member) * count + index] = b[word / 2 * count + index];
        }
    }
    pause_at(AT_SHUFFLE, place);
    for (size_t index = 0; index < 4; index++) {
        const float *left = all->a[group + index / 2 * 8];
        const float *right = all->b[2 * member + index % 2];
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t k = 0; k < 8 * count; k++) {
            sum += left[k] * right[k];
        }
        sums[index] += sum;
    }
}

void stand_in_mma_bf16(float *sums, const uint32_t *a, const uint32_t *b, const char *place) {
    float values[12];
    for (size_t index = 0; index < 12; index++) {
        const uint32_t word = index < 8 ? a[index / 2] : b[index / 2 - 4];
        values[index] = mlpc_bf16_widen((mlpc_bf16)(word >> index % 2 * 16));
    }
    multiply_fragments(sums, values, values + 8, 2, place);
}

void stand_in_mma_int8(int32_t *sums, const uint32_t *a, const uint32_t *b, const char *place) {
    float values[24];
    float products[4] = {0};
    for (size_t index = 0; index < 24; index++) {
        const uint32_t word = index < 16 ? a[index / 4] : b[index / 4 - 4];
        values[index] = (int8_t)(word >> index % 4 * 8);
    }
    multiply_fragments(products, values, values + 16, 4, place);
    for (size_t index = 0; index < 4; index++) {
        sums[index] += (int32_t)products[index];
    }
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
