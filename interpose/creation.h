// A communicator's birth: its lineage, from which the analyzers work out one identity across
// ranks, and the wait for a handle that NCCL may deliver later and from another thread.
#pragma once

#include "interpose/comms.h"

struct comm_request {
    enum comm_origin origin;
    ncclComm_t *destination;
    const ncclConfig_t *config;
    const ncclUniqueId *id;
    int size;
    int rank;
    int colour;
    const int *list; // devices, or excluded ranks
    int list_size;
};

// Returns the local id of the (first) communicator asked for, or 0.
int64_t creation_begin(const struct comm_request *request, struct comm *parent,
                       const struct nccl_copy *copy, int64_t batch);
// The call that asked has returned, or its group has ended.
void creation_returned(int64_t batch, ncclResult_t result, bool in_group);
// The parent was seen idle, so its non-blocking children have their handles.
void creation_bind_children(const struct comm *parent);
// The job has used an unknown handle, which may be one that was awaited.
struct comm *creation_claim(ncclComm_t handle);
// Learns rank, size and device, if NCCL is ready to tell.
void creation_complete(struct comm *comm);
void creation_note_grow_id(struct comm *parent, const ncclUniqueId *id);
void creation_forget_after_fork(void);
