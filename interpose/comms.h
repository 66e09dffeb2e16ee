// The communicators of this process, by handle, with their operation counters.
#pragma once

#include <nccl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/format/record.h"

typedef _Atomic int64_t op_counter;

// Slots are reused but never freed, so a thread that races with a destroy still reads a comm.
struct comm {
    _Atomic int64_t id; // local to the process; 0 in a free slot
    _Atomic(ncclComm_t) handle;
    const struct nccl_copy *copy;
    struct record_comm lineage;
    atomic_bool ready; // rank, size and device are known
    bool nonblocking;
    bool has_descendants;
    int device;
    int64_t channel_count;
    op_counter *counters;
    int64_t splits;
    int64_t grows;
    _Atomic ncclResult_t last_error;
    _Atomic int64_t ready_polls; // counted only for payload checks
    // While NCCL has yet to hand it over.
    ncclComm_t *destination;
    int64_t batch;
    struct comm *next_unborn;
};

// NULL, and counted as a loss, when there are too many.
struct comm *comms_allocate(void);
void comms_bind(struct comm *comm, ncclComm_t handle);
struct comm *comms_find(ncclComm_t handle);
// These two accept NULL.
void comms_unbind(struct comm *comm);
void comms_release(struct comm *comm);
void comms_forget_after_fork(void);

// NULL for a peer that is out of range.
static inline op_counter *comm_counter(struct comm *comm, int64_t channel)
{
    bool valid = comm->ready && channel >= 0 && channel < comm->channel_count;
    return valid ? &comm->counters[channel] : NULL;
}
