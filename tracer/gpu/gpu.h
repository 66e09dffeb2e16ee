// The GPU clock: follows NCCL's kernels with CUPTI and marks, and journals their progress and
// times.
#pragma once

#include <stdint.h>

#include "tracer/gpu/scans.h"

// Gets a device ready, at communicator creation. -1 means that of the current context, if any.
void gpu_prepare(CUdevice device);
// Another client is about to use CUPTI.
void gpu_yield_cupti(void);
void gpu_stop(void);
void gpu_forget_after_fork(void);

struct gpu_launch {
    int64_t id;
    CUstream stream;
    uint32_t capture; // 0 for an eager launch
    // Set by gpu_launch_begin.
    unsigned clocks;
    struct gpu_context *context;
    struct event_mark *mark;
    int slot;
};

void gpu_launch_begin(struct gpu_launch *launch);
void gpu_launch_end(const struct gpu_launch *launch, bool launched);
// False if the scan will not run.
bool gpu_scan(const struct scan *scan);
void gpu_release_capture(uint32_t capture);

// These bracket a driver call that may destroy a context, so that the poller keeps off it.
void gpu_pause(void);
// `destroyed` is a context that is gone; `device` is one whose primary context may be, or -1.
void gpu_resume(CUcontext destroyed, CUdevice device);
