/* What the stand-in NCCL's files share. */
#ifndef STANDIN_NCCL_LIBRARY_H
#define STANDIN_NCCL_LIBRARY_H

#include "tests/standin/nccl/fabric.h"
#include "tests/standin/support.h"
#include "tests/standin/trouble.h"

#include <cuda.h>
#include <nccl.h>

/* nccl.h gives these no prototype in C. */
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

/* Newer than the oldest nccl.h that builds this. */
ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags);
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *id);
ncclResult_t ncclCommGrow(ncclComm_t comm, int size, const ncclUniqueId *id, int rank,
                          ncclComm_t *grown, ncclConfig_t *config);

#define MAX_GROUPED_OPERATIONS 64

/* A rank's end of the fabric. It outlives its communicator, as graphs and queued kernels may. */
struct endpoint {
    struct endpoint *next;
    int rank, size;
    atomic_bool halted;     /* kernels return at once */
    pthread_mutex_t in_use; /* held by the running kernel */
    pthread_cond_t advanced;
    struct fabric *fabric;
    uint64_t rounds;
    _Atomic uint64_t launched; /* kernels outside graphs, which run in this order */
    uint64_t finished;
    atomic_int graph_nodes;
    _Atomic ncclResult_t network_error;
};

struct ncclComm {
    const void *library; /* tells the copies of NCCL in a process apart */
    struct endpoint *endpoint;
    CUdevice device;
    CUcontext context;
    bool blocking;
    atomic_bool aborted, revoked;
    _Atomic ncclResult_t state;
    uint64_t splits;
};

enum kind {
    ALL_REDUCE,
    BROADCAST,
    REDUCE,
    ALL_GATHER,
    REDUCE_SCATTER,
    ALL_TO_ALL,
    SEND,
    RECEIVE,
};

struct operation {
    enum kind kind;
    const void *input;
    void *output;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t reduction;
    int peer; /* or root */
};

/* The parameter of one kernel. */
struct plan {
    struct endpoint *endpoint;
    uint64_t number; /* among its endpoint's launches; 0 in a graph */
    size_t count;
    struct operation operations[MAX_GROUPED_OPERATIONS];
};

/* Work on a communicator that waits for other ranks, and so runs when its group ends. */
struct task {
    struct task *next;
    ncclResult_t (*run)(const struct task *task);
    ncclComm_t comm; /* unready meanwhile */
    ncclComm_t *child;
    bool child_blocking;
    uint64_t name;
    int rank, size;
    struct split_choice choice;
};

extern _Atomic enum trouble library_trouble;
void library_init(void);
ncclResult_t library_fail(ncclResult_t error, const char *message);

ncclComm_t comm_new(CUdevice device, int rank, int size, bool blocking);
void comm_free(ncclComm_t comm);
ncclResult_t comm_check_ready(ncclComm_t comm);

bool device_is_present(void);
CUdevice device_current(void);
CUcontext device_retain(CUdevice device);
ncclResult_t device_copy(ncclComm_t comm, CUstream stream, void *to, const void *from, size_t size);
ncclResult_t device_launch(ncclComm_t comm, CUstream stream, struct plan *plan);

size_t type_size(ncclDataType_t type);
size_t operation_input_bytes(const struct operation *operation, int ranks);
void plan_run(const struct plan *plan);

/* Unlike the public names, these cannot be interposed. */
void group_start(void);
ncclResult_t group_end(void);
/* Outside a group, each is a group of its own. */
ncclResult_t group_add_operation(ncclComm_t comm, CUstream stream, const struct operation *added);
ncclResult_t group_add_task(const struct task *task);
/* Makes the open group, if any, fail with the same error. */
ncclResult_t group_fail(ncclResult_t error);

#endif
