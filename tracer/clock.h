// The process's clock: monotonic, and equal to the wall clock at the moment tracing starts.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tracer/format/spool_file.h"

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

extern bool clock_has_counter;

void clock_start(void);
int64_t clock_nanos(void);
void clock_read_pair(struct clock_pair *pair);

static inline int64_t clock_ticks(void)
{
    if (!clock_has_counter)
        return clock_nanos();
#if defined(__x86_64__)
    return (int64_t)__builtin_ia32_rdtsc();
#else
    int64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}
