/* Preloaded between Laggard and NCCL, it makes NCCL deliver one wrong word to rank 2. SPOIL names
 * the function. */
#include <cuda.h>
#include <dlfcn.h>
#include <nccl.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static ncclResult_t spoil(const char *function, ncclResult_t result, void *output, ncclComm_t comm,
                          CUstream stream)
{
    int rank;
    const char *chosen = getenv("SPOIL");
    if (chosen && strcmp(chosen, function) == 0 && ncclCommUserRank(comm, &rank) == ncclSuccess &&
        rank == 2)
        cuMemcpyDtoDAsync((CUdeviceptr)output + 40, (CUdeviceptr)output + 80, 4, stream);
    return result;
}

#define SPOILT(name, ...)                                                                          \
    spoil(#name, REAL(name)(input, output, count, type, __VA_ARGS__), output, comm, stream)
#define BUFFERS const void *input, void *output, size_t count, ncclDataType_t type

ncclResult_t ncclAllReduce(BUFFERS, ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream)
{
    return SPOILT(ncclAllReduce, reduction, comm, stream);
}

ncclResult_t ncclBroadcast(BUFFERS, int root, ncclComm_t comm, cudaStream_t stream)
{
    return SPOILT(ncclBroadcast, root, comm, stream);
}

ncclResult_t ncclAllGather(BUFFERS, ncclComm_t comm, cudaStream_t stream)
{
    return SPOILT(ncclAllGather, comm, stream);
}

ncclResult_t ncclAlltoAll(BUFFERS, ncclComm_t comm, cudaStream_t stream)
{
    return SPOILT(ncclAlltoAll, comm, stream);
}
