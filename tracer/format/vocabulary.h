// The values that record fields take. They are on disk, so each list only grows at its end.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// O(CONSTANT, name). Several functions can share an operation.
// clang-format off
#define OPERATION_TABLE(O) \
    O(OTHER, "call") O(ALL_REDUCE, "all-reduce") O(ALL_GATHER, "all-gather") \
    O(REDUCE_SCATTER, "reduce-scatter") O(ALL_TO_ALL, "all-to-all") O(BROADCAST, "broadcast") \
    O(REDUCE, "reduce") O(GATHER, "gather") O(SCATTER, "scatter") O(SEND, "send") \
    O(RECEIVE, "receive") O(GROUP_START, "group start") O(GROUP_END, "group end") \
    O(GROUP_DISCARD, "simulated group end") O(CREATE, "creation") O(DESTROY, "destroy") \
    O(ABORT, "abort") O(REVOKE, "revoke") O(REGISTER, "registration") \
    O(DEREGISTER, "deregistration") O(ONE_SIDED, "one-sided transfer")
// clang-format on

#define OPERATION_CONSTANT(constant, name) OPERATION_##constant,
enum operation {
    OPERATION_TABLE(OPERATION_CONSTANT) OPERATION_COUNT
};

// Collectives, sends and receives: the calls that are numbered and matched across ranks.
static inline bool operation_is_matched(enum operation operation)
{
    return operation >= OPERATION_ALL_REDUCE && operation <= OPERATION_RECEIVE;
}

// No member can finish these before the last one has started.
static inline bool operation_synchronises(enum operation operation)
{
    return operation >= OPERATION_ALL_REDUCE && operation <= OPERATION_ALL_TO_ALL;
}

// A rank numbers its operations per channel: one for collectives, and two for each peer.
enum {
    CHANNEL_COLLECTIVE = 0
};

static inline int64_t operation_channel(enum operation operation, int32_t peer)
{
    if (operation == OPERATION_SEND || operation == OPERATION_RECEIVE)
        return 2 * (int64_t)peer + (operation == OPERATION_SEND ? 1 : 2);
    return CHANNEL_COLLECTIVE;
}

// A call id is the thread's number above the thread's count of calls.
enum {
    CALL_ID_THREAD_SHIFT = 40
};

// NCCL's result codes: 0 is success, and 7 says that a non-blocking call is under way.
enum {
    RESULT_IN_PROGRESS = 7
};

static inline bool result_is_failure(int64_t result)
{
    return result != 0 && result != RESULT_IN_PROGRESS;
}

enum fact_kind {
    FACT_VERSION,
    FACT_LAUNCHER,
    FACT_SETTING,
    FACT_HOST, // architecture, rdma-adapters, rdma-open, and shm-free after an error
    FACT_KIND_COUNT,
};

enum setting_source {
    SOURCE_ENVIRONMENT,
    SOURCE_FILE,
    SOURCE_LAGGARD,
    SOURCE_JOB, // changed after launch
};

enum comm_origin {
    ORIGIN_UNIQUE_ID, // key: hash of the id
    ORIGIN_LOCAL,     // ncclCommInitAll; key: the process
    ORIGIN_SPLIT,     // key: colour
    ORIGIN_SHRINK,    // key: hash of the excluded ranks
    ORIGIN_GROW,
    ORIGIN_JOIN, // a new rank's side of a grow; key: hash of the id
};

// Bits, since a launch lists all the clocks that follow it.
enum gpu_clock {
    GPU_CLOCK_NONE = 0,
    GPU_CLOCK_PROGRESS = 1, // marks that only say "finished"
    GPU_CLOCK_MARKS = 2,
    GPU_CLOCK_CUPTI = 4,
};

enum gpu_clock_reason {
    REASON_CHOSEN,
    REASON_NO_DRIVER,
    REASON_NO_CUPTI,
    REASON_CUPTI_TAKEN,
};

enum loss_cause {
    LOSS_RING,        // records overwritten before they were drained
    LOSS_DISK,        // records that could not be written
    LOSS_GPU_TIMES,   // kernels without a mark or a CUPTI record
    LOSS_DEFINITIONS, // communicators, captures or definitions past a limit
    LOSS_MAPPINGS,    // allocations past the limit of the ledger
    LOSS_CHECKS,      // payload checks that could not be run or read
    LOSS_CAUSE_COUNT,
};

// What a blocking driver call cannot return without.
enum blocked_on {
    BLOCKED_ON_STREAM,
    BLOCKED_ON_EVENT,
    BLOCKED_ON_DEVICE, // all work in the context
};

enum memory_kind {
    MEMORY_PLAIN, // cuMemAlloc, which is behind cudaMalloc
    MEMORY_MANAGED,
    MEMORY_HOST,
    MEMORY_MAPPED,    // cuMemMap, of memory that other processes cannot import
    MEMORY_SHAREABLE, // cuMemMap, of memory that they can
};

enum share_kind {
    SHARE_WITH_PEER, // by handle, or by the address of a plain allocation
    SHARE_WITH_MULTICAST,
    SHARE_WITH_ADAPTER,
};

enum graph_change {
    GRAPH_CAPTURED,
    GRAPH_CLONED,
    GRAPH_NESTED,
    GRAPH_INSTANTIATED,
    GRAPH_UPDATED,
    GRAPH_DESTROYED,
};

enum end_kind {
    END_EXIT = 1,
    END_VANISHED, // killed by a signal, or replaced by exec
};

// The bits of a task's roles.
enum task_role {
    ROLE_MAIN = 1,
    ROLE_CALLS_NCCL = 2,
    ROLE_CALLED_LAST = 4, // it issued the process's last operation
    ROLE_HOLDS_GIL = 8,
    ROLE_SIGNALLED = 16,
};

// In a task's addresses, this comes before an instruction's own. The others are return addresses.
#define EXACT_ADDRESS_MARK '='
