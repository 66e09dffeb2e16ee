// Marks around an eager NCCL kernel: two CUDA events on its stream, which the poller queries.
#pragma once

#include <pthread.h>

#include "tracer/gpu/clock_fit.h"
#include "tracer/gpu/driver.h"

struct event_mark;

// One per context.
struct event_marks {
    pthread_mutex_t lock;        // over the next three, and never held in a driver call
    struct event_mark *spare[2]; // untimed and timed
    struct event_mark *placed;   // newest first
    unsigned count;
    // The rest belongs to the poller.
    struct event_mark *pending; // oldest first
    CUevent origin;
    int64_t origin_time;
    struct clock_fit fit;
    bool failed;
};

// NULL if no mark could be placed.
struct event_mark *event_marks_begin(struct event_marks *marks, CUstream stream, bool timed);
// `launch` is 0 if the launch failed.
void event_marks_end(struct event_marks *marks, struct event_mark *mark, int64_t launch);
void event_marks_poll(struct event_marks *marks);
// For a context that is gone, and took the events with it.
void event_marks_discard(struct event_marks *marks);
