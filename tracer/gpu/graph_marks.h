// Marks around a captured NCCL kernel: a one-thread kernel before and after it, which logs the
// GPU's clock to host memory on every replay. Events cannot do this: each replay overwrites them.
#pragma once

#include "tracer/gpu/clock_fit.h"
#include "tracer/gpu/device_log.h"

#define GRAPH_MARK_KERNEL "laggard_mark"

enum {
    GRAPH_MARKS_OPEN = 64
};

// One per context.
struct graph_marks {
    CUfunction kernel; // NULL if it could not be loaded
    struct device_log log;
    // The rest belongs to the poller.
    struct clock_fit fit;
    unsigned open_count;
    struct open_mark {
        uint32_t launch, run;
        int64_t start;
        bool reported;
    } open[GRAPH_MARKS_OPEN];
};

// Loads the kernel into the current context.
void graph_marks_load(struct graph_marks *marks);
// A slot counts one captured launch's runs on the GPU. Returns -1 if none is free.
int graph_marks_claim_slot(uint32_t capture);
void graph_marks_release_slots(uint32_t capture);
bool graph_marks_place(const struct graph_marks *marks, CUstream stream, uint32_t launch,
                       uint32_t slot, uint32_t is_end);
void graph_marks_poll(struct graph_marks *marks);
// For a context that is gone.
void graph_marks_discard(struct graph_marks *marks);
