// What happens on either side of every NCCL call: numbering, grouping and the journal.
#pragma once

#include "interpose/copies.h"
#include "interpose/creation.h"

struct call {
    // From the table. Unset fields are zero.
    ncclComm_t comm;
    cudaStream_t stream;
    const void *send;
    const void *receive; // or a handle given back
    size_t count;
    int datatype;
    int reduction;
    int peer; // or root, split key or flags
    void **output;
    const struct comm_request *request;
    const ncclUniqueId *grow_id;
    const ncclResult_t *polled;
    // From the wrapper.
    const struct nccl_copy *copy;
    enum nccl_function function;
    enum operation operation;
    const void *caller;
};

// False if the call is not the job's, or nothing is being recorded.
bool call_enter(const struct call *call);
ncclResult_t call_return(const struct call *call, ncclResult_t result);
const struct nccl_copy *call_copy_for(const void *caller);

// The batch of the call that this thread is in, or 0. A batch is a lone call, or a whole group.
int64_t call_current_batch(void);
bool call_is_in(enum nccl_function function);
// A fresh id for something that this thread does, or 0 if memory is short.
int64_t call_new_id(void);
// True for a thread that has called NCCL, and is not in such a call now.
bool call_thread_is_between_calls(void);
void calls_forget_after_fork(void);
