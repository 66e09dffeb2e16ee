// Payload checks: chooses the operations, and scans their buffers on either side of NCCL's launch.
#pragma once

#include "interpose/calls.h"

// One thread's checks for the batch that it has open.
struct checks {
    uint32_t period; // 0 if there are to be none
    struct check *list;
    size_t count, capacity;
    struct comm *last_comm;
    cudaStream_t last_stream;
    bool streams_differ;
    bool awaits_launch;
};

void checks_open(struct checks *checks);
void checks_close(struct checks *checks);
void checks_begin_batch(struct checks *checks);
// For a numbered call, before it is journalled.
void checks_add(struct checks *checks, const struct call *call, struct comm *comm,
                const struct record_call *record);
// On either side of the call that makes NCCL launch the batch.
void checks_before_launch(struct checks *checks);
void checks_after_launch(struct checks *checks, ncclResult_t result);
// A poll has said that a non-blocking communicator's launches are done.
void checks_after_poll(struct checks *checks, struct comm *comm);
