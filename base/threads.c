/* A work-stealing pool for loops that may last only microseconds. Its threads start on first need
 * and live as long as the process.
 *
 * A thread that is preempted in the middle of a range holds up the loop for a time slice, which is
 * hundreds of loops. So a worker that finds itself sharing a processor backs off: it is left out of
 * short loops for a while, and for twice as long each time that it finds the same again. */
#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/resource.h>
#include <time.h>

#include "base/size.h"

enum { MAX_THREADS = 1024, CACHE_LINES = 128 /* processors fetch them in pairs */ };

/* In nanoseconds. */
enum {
    SPIN = 300000, /* outlasts the serial work between two loops of a forward pass */
    WINDOW = 8000000,
    SHORTEST_BACKOFF = 2000000,
    LONGEST_BACKOFF = 256000000,
};

/* The caller invites a worker, and withdraws the invitation if the work runs out first. */
typedef enum worker_state { SPINNING, ASLEEP, INVITED, WORKING, AWAITED } worker_state;

typedef struct member {
    _Alignas(CACHE_LINES) _Atomic worker_state state;
    _Atomic int64_t backs_off_until; /* or 0 */
    _Atomic uint64_t share;          /* the indices that nobody has taken: end << 32 | first */
    size_t thread;                   /* its number in the current loop */
    sem_t invitation;
} member;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps the writers apart */
static struct {
    member members[MAX_THREADS]; /* the first stands for the caller */
    struct {
        mlpc_loop_body body;
        void *context;
        size_t grain;
        size_t team_size;
        int processor; /* the caller's; -1 in a long loop */
        member *team[MAX_THREADS];
    } current;
    _Alignas(CACHE_LINES) atomic_bool is_taken;
    size_t worker_count;
    sem_t finished;
} pool;

static int64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {
    }
}

/* Spins while `state` is `value`. If that lasts, it stores `asleep` there and sleeps. */
static bool slept_while(_Atomic worker_state *state, worker_state value, worker_state asleep,
                        int64_t spin, sem_t *semaphore) {
    enum { PAUSES_PER_CLOCK = 64 };
    int64_t deadline = 0;
    for (unsigned turn = 1; atomic_load(state) == value; turn++) {
        if (turn % PAUSES_PER_CLOCK == 0) {
            const int64_t now = read_clock(CLOCK_MONOTONIC);
            deadline = deadline != 0 ? deadline : now + spin;
            if (now >= deadline) {
                const bool sleeps = atomic_compare_exchange_strong(state, &value, asleep);
                if (sleeps) {
                    wait_for(semaphore);
                }
                return sleeps;
            }
        }
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("yield");
#endif
    }
    return false;
}

/* Half of what is left of a share. Its owner takes from the front, and so reads memory in order. */
static bool take_range(member *owner, bool is_own, mlpc_indices *range) {
    uint64_t share = atomic_load(&owner->share);
    uint64_t rest;
    do {
        const size_t first = (uint32_t)share;
        const size_t end = share >> 32;
        if (first == end) {
            return false;
        }
        const size_t size = mlpc_min(
            mlpc_round_up(mlpc_divide_up(end - first, 2), pool.current.grain), end - first);
        range->first = is_own ? first : end - size;
        range->end = range->first + size;
        rest = is_own ? share + size : share - ((uint64_t)size << 32);
    } while (!atomic_compare_exchange_weak(&owner->share, &share, rest));
    return true;
}

static void run_ranges(size_t thread) {
    mlpc_indices range = {.thread = thread, .is_first = true};
    const size_t team_size = pool.current.team_size;
    for (size_t offset = 0; offset < team_size; offset++) {
        member *owner = pool.current.team[(thread + offset) % team_size];
        for (; take_range(owner, offset == 0, &range); range.is_first = false) {
            pool.current.body(pool.current.context, range);
        }
    }
}

/* A stretch in which a worker did not sleep. */
typedef struct window {
    int64_t began;
    int64_t processor_time;
    long preemptions;
} window;

static window open_window(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return (window){read_clock(CLOCK_MONOTONIC), read_clock(CLOCK_THREAD_CPUTIME_ID),
                    usage.ru_nivcsw};
}

/* Time that is lost with no preemption went to page faults, and would be lost alone too. */
static bool was_contended(window from, window to) {
    const int64_t passed = to.began - from.began;
    return to.preemptions > from.preemptions &&
           4 * (to.processor_time - from.processor_time) < 3 * passed;
}

/* Weak, since only an OpenBLAS that was built on OpenMP brings it. Each thread has its own setting,
 * and without it that OpenBLAS would start a team in every worker. */
void omp_set_num_threads(int count) __attribute__((weak));

/* Returns whether the worker is on the caller's processor, where it could only take turns. */
static bool answer_invitation(member *self) {
    worker_state invited = INVITED;
    if (!atomic_compare_exchange_strong(&self->state, &invited, WORKING)) {
        return false;
    }
    const bool is_in_the_way =
        pool.current.processor >= 0 && pool.current.processor == sched_getcpu();
    if (!is_in_the_way) {
        run_ranges(self->thread);
    }
    if (atomic_exchange(&self->state, SPINNING) == AWAITED) {
        sem_post(&pool.finished);
    }
    return is_in_the_way;
}

static void *work(void *argument) {
    member *self = argument;
    if (omp_set_num_threads != NULL) {
        omp_set_num_threads(1);
    }
    int64_t backoff = SHORTEST_BACKOFF;
    bool is_contended = false;
    for (window awake = open_window();;) {
        if (slept_while(&self->state, SPINNING, ASLEEP, is_contended ? 0 : SPIN,
                        &self->invitation)) {
            awake = open_window();
        }
        is_contended = answer_invitation(self);
        const int64_t now = read_clock(CLOCK_MONOTONIC);
        if (!is_contended && now - awake.began >= WINDOW) {
            const window next = open_window();
            is_contended = was_contended(awake, next);
            backoff = is_contended || backoff == SHORTEST_BACKOFF ? backoff : backoff / 2;
            awake = next;
        }
        if (is_contended) {
            atomic_store(&self->backs_off_until, now + backoff);
            backoff = backoff < LONGEST_BACKOFF ? 2 * backoff : backoff;
        }
    }
    return NULL;
}

/* If the system refuses a thread, the loop makes do with those that there are. */
static void start_workers(size_t count) {
    if (pool.worker_count == 0) {
        sem_init(&pool.finished, 0, 0);
    }
    /* The program's own threads take its signals. Faults stay with the thread that made them. */
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    for (; pool.worker_count < count; pool.worker_count++) {
        member *worker = &pool.members[pool.worker_count + 1];
        sem_init(&worker->invitation, 0, 0);
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, worker) != 0) {
            break;
        }
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static bool is_backing_off(member *worker) {
    int64_t until = atomic_load(&worker->backs_off_until);
    if (until == 0) {
        return false;
    }
    return read_clock(CLOCK_MONOTONIC) < until ||
           !atomic_compare_exchange_strong(&worker->backs_off_until, &until, 0);
}

static size_t form_team(mlpc_loop loop, size_t wanted) {
    const size_t workers = mlpc_min((size_t)loop.threads, MAX_THREADS) - 1;
    if (pool.worker_count < workers) {
        start_workers(workers);
    }
    size_t size = 0;
    for (size_t index = 0; index <= mlpc_min(workers, pool.worker_count) && size < wanted;
         index++) {
        member *candidate = &pool.members[index];
        if (loop.is_long || !is_backing_off(candidate)) {
            candidate->thread = size;
            pool.current.team[size++] = candidate;
        }
    }
    return size;
}

static void run_on_team(size_t count) {
    const size_t size = pool.current.team_size;
    member *const *team = pool.current.team;
    for (size_t thread = 0; thread < size; thread++) {
        const uint64_t end = count * (thread + 1) / size;
        atomic_store_explicit(&team[thread]->share, end << 32 | count * thread / size,
                              memory_order_relaxed);
    }
    for (size_t thread = 1; thread < size; thread++) {
        if (atomic_exchange(&team[thread]->state, INVITED) == ASLEEP) {
            sem_post(&team[thread]->invitation);
        }
    }
    run_ranges(0);
    for (size_t thread = 1; thread < size; thread++) {
        worker_state invited = INVITED;
        if (!atomic_compare_exchange_strong(&team[thread]->state, &invited, SPINNING)) {
            slept_while(&team[thread]->state, WORKING, AWAITED, SPIN, &pool.finished);
        }
    }
}

void mlpc_parallel_loop(mlpc_loop loop, mlpc_loop_body body, void *context) {
    const size_t grain = mlpc_max(loop.grain, 1);
    const size_t wanted = mlpc_min((size_t)loop.threads, mlpc_divide_up(loop.count, grain));
    size_t team_size = 1;
    if (wanted > 1 && !atomic_exchange(&pool.is_taken, true)) {
        team_size = form_team(loop, wanted);
        if (team_size > 1) {
            pool.current.body = body;
            pool.current.context = context;
            pool.current.grain = grain;
            pool.current.team_size = team_size;
            pool.current.processor = loop.is_long ? -1 : sched_getcpu();
            run_on_team(loop.count);
        }
        atomic_store(&pool.is_taken, false);
    }
    if (team_size == 1 && loop.count > 0) {
        body(context, (mlpc_indices){.end = loop.count, .is_first = true});
    }
}
