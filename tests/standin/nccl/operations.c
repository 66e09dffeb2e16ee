/* Collectives, sends and receives: check the arguments and join the group. */
#include "tests/standin/nccl/registration.h"

static ncclResult_t check(ncclComm_t comm, const struct operation *operation)
{
    ncclResult_t result = comm_check_ready(comm);
    if (result)
        return result;
    enum kind kind = operation->kind;
    int size = comm->endpoint->size;
    bool reduces = kind == ALL_REDUCE || kind == REDUCE || kind == REDUCE_SCATTER;
    if (comm->revoked)
        return library_fail(ncclInvalidUsage, "the communicator was revoked");
    if (!type_size(operation->type))
        return library_fail(ncclInvalidArgument, "invalid type");
    if (operation->peer < 0 || operation->peer >= size)
        return library_fail(ncclInvalidArgument, "invalid root or peer");
    if ((unsigned)operation->reduction >= ncclNumOps)
        return library_fail(ncclInvalidArgument, "invalid reduction");
    if (reduces && operation->type != ncclFloat32 && operation->type != ncclInt32)
        return library_fail(ncclInvalidArgument, "the stand-in reduces only float32 and int32");
    if (operation->count > MAX_MESSAGE_BYTES ||
        operation_input_bytes(operation, size) > MAX_MESSAGE_BYTES)
        return library_fail(ncclInvalidArgument, "too large for the stand-in");
    return ncclSuccess;
}

static ncclResult_t enqueue(ncclComm_t comm, cudaStream_t stream, struct operation operation)
{
    ncclResult_t result = check(comm, &operation);
    if (result)
        return group_fail(result);
    registration_apply(comm, stream, &operation);
    return group_add_operation(comm, stream, &operation);
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(comm, stream,
                   (struct operation){ALL_REDUCE, input, output, count, type, reduction, 0});
}

ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(comm, stream,
                   (struct operation){BROADCAST, input, output, count, type, ncclSum, root});
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream)
{
    return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                        ncclRedOp_t reduction, int root, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(comm, stream,
                   (struct operation){REDUCE, input, output, count, type, reduction, root});
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(comm, stream,
                   (struct operation){ALL_GATHER, input, output, count, type, ncclSum, 0});
}

ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(comm, stream,
                   (struct operation){REDUCE_SCATTER, input, output, count, type, reduction, 0});
}

ncclResult_t ncclAlltoAll(const void *input, void *output, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(comm, stream,
                   (struct operation){ALL_TO_ALL, input, output, count, type, ncclSum, 0});
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return enqueue(comm, stream, (struct operation){SEND, input, NULL, count, type, ncclSum, peer});
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return enqueue(comm, stream,
                   (struct operation){RECEIVE, NULL, output, count, type, ncclSum, peer});
}
