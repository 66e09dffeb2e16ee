// Picks NCCL's kernels out of all driver launches, and ties each to the calls that caused it.
#pragma once

#include "tracer/gpu/gpu.h"

// The id is 0 for a kernel that is not NCCL's.
struct gpu_launch launches_begin(CUfunction function, CUstream stream);
void launches_end(const struct gpu_launch *launch, CUresult result);
// A non-blocking communicator will launch this batch from a thread of its own.
void launches_expect(CUstream stream, CUdevice device, int64_t batch);
void launches_forget_after_fork(void);
