/* C equivalents of the project's PTX kernels. To add one, write it and give it a row. */
#include "tests/standin/cuda/driver.h"

#include <errno.h>
#include <stdatomic.h>

/* Far from every host clock, so that code which confuses them fails. */
#define GPU_CLOCK_OFFSET_NS (987654321 * NS_PER_S)

#define MARK_LOG_ENTRIES 32768
#define MARK_SLOTS 65536

uint64_t gpu_time_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC) + GPU_CLOCK_OFFSET_NS;
}

static void job_compute(void *const *params, void *globals)
{
    (void)globals;
    const uint64_t *duration_ns = *(const uint64_t **)params[0];
    uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + *duration_ns;
    struct timespec end = {.tv_sec = end_ns / NS_PER_S, .tv_nsec = end_ns % NS_PER_S};
    while (*duration_ns && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR)
        continue;
}

struct mark_globals {
    _Atomic uint32_t cursor;
    struct mark_run {
        _Atomic uint32_t launch, count;
    } runs[MARK_SLOTS];
};

static void laggard_mark(void *const *params, void *globals)
{
    struct mark_globals *state = globals;
    _Atomic uint64_t *log = *(_Atomic uint64_t **)params[0];
    uint32_t launch = *(uint32_t *)params[1];
    struct mark_run *run = &state->runs[*(uint32_t *)params[2]];
    uint32_t is_end = *(uint32_t *)params[3];

    if (!is_end) {
        if (atomic_exchange(&run->launch, launch) != launch)
            run->count = 0;
        run->count++;
    }
    uint32_t number = state->cursor++;
    _Atomic uint64_t *entry = log + 4 * (number % MARK_LOG_ENTRIES);
    atomic_store_explicit(&entry[0], gpu_time_ns(), memory_order_relaxed);
    atomic_store_explicit(&entry[1], (uint64_t)launch << 32 | is_end, memory_order_relaxed);
    atomic_store_explicit(&entry[2], run->count, memory_order_relaxed);
    atomic_store_explicit(&entry[3], (uint64_t)number + 1, memory_order_release);
}

const struct kernel ptx_kernels[] = {
    {"job_compute", job_compute, {8}, 0},
    {"laggard_mark", laggard_mark, {8, 4, 4, 4}, sizeof(struct mark_globals)},
    {0},
};
