/* A communicator's state, and the ways to end it. */
#include "tests/standin/nccl/library.h"

#include <unistd.h>

/* Keeps them reachable for leak checkers. Its address also identifies this copy of NCCL. */
static struct endpoint *_Atomic all_endpoints;

ncclComm_t comm_new(CUdevice device, int rank, int size, bool blocking)
{
    struct endpoint *endpoint = allocate(sizeof *endpoint);
    endpoint->rank = rank;
    endpoint->size = size;
    pthread_mutex_init(&endpoint->in_use, NULL);
    pthread_cond_init(&endpoint->advanced, NULL);
    endpoint->next = atomic_exchange(&all_endpoints, endpoint);

    ncclComm_t comm = allocate(sizeof *comm);
    comm->library = &all_endpoints;
    comm->endpoint = endpoint;
    comm->device = device;
    comm->context = device_retain(device);
    comm->blocking = blocking;
    return comm;
}

void comm_free(ncclComm_t comm)
{
    struct endpoint *endpoint = comm->endpoint;
    endpoint->halted = true;
    pthread_mutex_lock(&endpoint->in_use);
    if (endpoint->fabric)
        fabric_leave(endpoint->fabric, endpoint->size);
    endpoint->fabric = NULL;
    pthread_mutex_unlock(&endpoint->in_use);
    free(comm);
}

static ncclResult_t check_handle(ncclComm_t comm)
{
    if (!comm || comm->library != &all_endpoints)
        return library_fail(ncclInvalidArgument, "not a communicator of this library");
    return ncclSuccess;
}

ncclResult_t comm_check_ready(ncclComm_t comm)
{
    ncclResult_t result = check_handle(comm);
    if (result)
        return result;
    result = comm->state;
    if (result == ncclInProgress || (!result && !comm->endpoint->fabric))
        return library_fail(ncclInvalidArgument, "the communicator is not ready");
    return result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    ncclResult_t result = check_handle(comm);
    if (!result)
        *state = comm->endpoint->network_error ?: comm->state;
    return result;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
    ncclResult_t result = comm_check_ready(comm);
    if (!result)
        *count = comm->endpoint->size;
    return result;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    ncclResult_t result = comm_check_ready(comm);
    if (!result)
        *rank = comm->endpoint->rank;
    return result;
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device)
{
    ncclResult_t result = comm_check_ready(comm);
    if (!result)
        *device = comm->device;
    return result;
}

static ncclResult_t await_kernels(const struct task *task)
{
    struct endpoint *endpoint = task->comm->endpoint;
    pthread_mutex_lock(&endpoint->in_use);
    while (endpoint->finished < endpoint->launched)
        pthread_cond_wait(&endpoint->advanced, &endpoint->in_use);
    pthread_mutex_unlock(&endpoint->in_use);
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    ncclResult_t result = comm_check_ready(comm);
    if (result)
        return result;
    if (comm->revoked)
        return library_fail(ncclInvalidArgument, "the communicator was revoked");
    return group_add_task(&(struct task){.run = await_kernels, .comm = comm});
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags)
{
    ncclResult_t result = flags ? ncclInvalidArgument : comm_check_ready(comm);
    if (result)
        return result;
    comm->revoked = true;
    comm->endpoint->halted = true;
    return group_add_task(&(struct task){.run = await_kernels, .comm = comm});
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    ncclResult_t result = comm_check_ready(comm);
    if (result)
        return result;
    await_kernels(&(struct task){.comm = comm});
    while (comm->endpoint->graph_nodes && setting_is_on("STANDIN_NCCL_AWAITS_GRAPHS"))
        usleep(10000);
    comm_free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    ncclResult_t result = check_handle(comm);
    if (result)
        return result;
    comm->aborted = true;
    comm->endpoint->halted = true;
    while (comm->state == ncclInProgress)
        usleep(1000);
    comm_free(comm);
    return ncclSuccess;
}
