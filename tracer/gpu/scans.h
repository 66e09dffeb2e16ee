// Runs a payload check's kernels in a job's stream, and journals what they find.
#pragma once

#include "tracer/gpu/device_log.h"

// One buffer of one operation.
struct scan {
    CUstream stream;
    CUdevice device;
    uint32_t capture; // 0 outside a graph
    uint32_t check, period;
    const void *buffer;
    uint64_t slice_bytes;
    uint32_t slices, first_key, first_part;
    bool separate; // each slice is a part of its own
    int datatype;
};

// One per context.
struct scans {
    CUfunction scan, publish; // NULL unless loaded
    struct device_log log;
};

// These work in the current context.
void scans_load(struct scans *scans);
bool scans_place(const struct scans *scans, const struct scan *scan);
void scans_poll(struct scans *scans);
void scans_release_capture(uint32_t capture);
// For a context that is gone.
void scans_discard(struct scans *scans);
