// An NCCL that does nothing, so that what remains is the cost of the wrapper.
#include <nccl.h>

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank)
{
    (void)size, (void)id, (void)rank;
    static char only;
    *comm = (ncclComm_t)&only;
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    (void)send, (void)receive, (void)count, (void)type, (void)op, (void)comm, (void)stream;
    return ncclSuccess;
}

// As in NCCL, the profiling name reaches the function past any interposer.
__typeof__(ncclAllReduce) pncclAllReduce __attribute__((alias("ncclAllReduce")));
