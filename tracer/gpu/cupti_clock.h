// Kernel times from CUPTI. It serves one client, so Laggard leaves it for good when another comes.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/format/vocabulary.h"

extern atomic_bool cupti_clock_is_on;

// Uses the job's CUPTI. Loads one only if `may_load`. Returns REASON_CHOSEN on success.
enum gpu_clock_reason cupti_clock_start(bool may_load);
// Ties the kernel that this thread launches next to a launch id. 0 ends that.
void cupti_clock_expect(int64_t launch);
// Collects finished buffers. Never forced: that would make CUPTI leak GPU memory from then on.
void cupti_clock_flush(void);
// Takes back every buffer, unsubscribes, and never starts again. True if it was on.
bool cupti_clock_stop(void);
void cupti_clock_forget_after_fork(void);
// True for the activity record of a graph mark, which the job's profiler should not see.
bool cupti_record_is_mark(const void *activity);
