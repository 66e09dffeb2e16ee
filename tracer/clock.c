#include "tracer/clock.h"

#include <string.h>
#include <time.h>

#include "tracer/small_file.h"

bool clock_has_counter;
static int64_t wall_offset;

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

void clock_start(void)
{
    wall_offset = read_clock(CLOCK_REALTIME) - read_clock(CLOCK_MONOTONIC);
    // The kernel drops a counter from this list if it drifts or differs between cores.
    char sources[256];
    small_file_read("/sys/devices/system/clocksource/clocksource0/available_clocksource", sources,
                    sizeof sources);
    clock_has_counter = strstr(sources, "tsc ") || strstr(sources, "arch_sys_counter ");
}

int64_t clock_nanos(void)
{
    return read_clock(CLOCK_MONOTONIC) + wall_offset;
}

void clock_read_pair(struct clock_pair *pair)
{
    // Being preempted between the two reads would skew the pair, so keep the tightest of three.
    int64_t tightest = INT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        int64_t before = clock_ticks();
        int64_t nanos = clock_nanos();
        int64_t spread = clock_ticks() - before;
        if (spread < tightest) {
            tightest = spread;
            pair->ticks = before + spread / 2;
            pair->nanos = nanos;
        }
    }
}
