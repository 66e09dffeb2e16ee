// The ledger of the process's GPU memory. It is kept from the first allocation, since the trace
// only opens at the first NCCL call. `caller` is whoever called the driver.
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/format/vocabulary.h"

void memory_allocated(CUdeviceptr address, size_t size, enum memory_kind kind, const void *caller);
void memory_created(CUmemGenericAllocationHandle handle, bool shareable);
void memory_mapped(CUdeviceptr address, size_t size, CUmemGenericAllocationHandle handle,
                   const void *caller);
// Taken before a free, since another thread may be given the address before the free returns.
int64_t memory_serial(void);
// A size of 0 means whatever allocation is at the address.
void memory_freed(CUdeviceptr address, size_t size, int64_t serial, const void *caller);
// A context is gone, with its allocations. The device is -1 if it is not known.
void memory_context_ended(CUdevice device);

// The driver calls by which NCCL registers a buffer. It gives no other sign of doing so.
void memory_looked_up(CUdeviceptr address, const void *caller);
void memory_shared(enum share_kind how, CUdeviceptr address, size_t size,
                   CUmemGenericAllocationHandle handle, const void *caller);

// Journals what was allocated before the trace opened. Only the first call does anything.
void memory_publish(void);
void memory_forget_after_fork(void);
