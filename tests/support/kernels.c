#include "tests/support/kernels.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/size.h"

#ifdef __x86_64__
extern const mlpc_kernels emulated_avx512, emulated_avx512_vnni, emulated_avx512_bf16;
#define EMULATED_TABLES &emulated_avx512, &emulated_avx512_vnni, &emulated_avx512_bf16
#else
#define EMULATED_TABLES NULL
#endif

const mlpc_kernels *kernels_under_test(size_t index) {
    const mlpc_kernels *const tables[] = {&mlpc_kernels_reference,
                                          mlpc_kernels_named("avx2"),
                                          mlpc_kernels_named("avx512"),
                                          mlpc_kernels_named("avx512-vnni"),
                                          mlpc_kernels_named("avx512-bf16"),
                                          mlpc_kernels_named("neon"),
                                          mlpc_kernels_named("neon-dotprod"),
                                          EMULATED_TABLES};
    for (size_t table = 0; table < MLPC_COUNT(tables); table++) {
        if (tables[table] != NULL && index-- == 0) {
            return tables[table];
        }
    }
    return NULL;
}

/* A mapping begins with its own size. */
static void unmap(void *pages) {
    munmap(pages, *(size_t *)pages);
}

void *guarded_bytes(size_t size) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t usable = mlpc_round_up(sizeof(size_t) + size, page);
    void *pages =
        mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED);
    *(size_t *)pages = usable + page;
    assert_non_null(mlpc_pool_adopt(&test_pool, pages, unmap));
    char *guard = (char *)pages + usable;
    assert_int_equal(mprotect(guard, page, PROT_NONE), 0);
    return guard - size;
}

float *guarded_floats(mlpc_random *random, size_t count) {
    const size_t size = count * sizeof(float);
    return memcpy(guarded_bytes(size), random_floats(random, count), size);
}
