// When a stall is worth a snapshot: soon after it begins, then ever less often. A job that idles
// between requests stalls all day, so snapshots also draw on an allowance.
#pragma once

#include "tracer/clock.h"

#define STALL_FIRST_SNAPSHOT SECOND
#define STALL_REFILL (60 * SECOND)

enum {
    STALL_BACKOFF = 4,
    STALL_BURST = 16,
};

struct stall_schedule {
    int64_t progress; // any value that changes with progress
    int64_t began;
    int64_t patience;
    int64_t spent_until;
};

static inline bool stall_snapshot_is_due(struct stall_schedule *schedule, int64_t progress,
                                         int64_t now)
{
    if (progress != schedule->progress || !schedule->patience) {
        schedule->progress = progress;
        schedule->began = now;
        schedule->patience = STALL_FIRST_SNAPSHOT;
    }
    if (now - schedule->began < schedule->patience ||
        schedule->spent_until - now > (STALL_BURST - 1) * STALL_REFILL)
        return false;
    schedule->spent_until =
        (schedule->spent_until > now ? schedule->spent_until : now) + STALL_REFILL;
    schedule->patience = (now - schedule->began) * STALL_BACKOFF;
    return true;
}
