/* Allocation and registration. A registration's handle is its buffer, and changes nothing. */
#include "tests/standin/nccl/library.h"

ncclResult_t ncclMemAlloc(void **memory, size_t size)
{
    if (!memory)
        return ncclInvalidArgument;
    return posix_memalign(memory, NCCL_WIN_REQUIRED_ALIGNMENT, size) ? ncclSystemError
                                                                     : ncclSuccess;
}

ncclResult_t ncclMemFree(void *memory)
{
    free(memory);
    return ncclSuccess;
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void *buffer, size_t size, void **handle)
{
    ncclResult_t result = handle && size ? comm_check_ready(comm) : ncclInvalidArgument;
    if (!result)
        *handle = buffer;
    return result;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle)
{
    (void)handle;
    return comm_check_ready(comm);
}

struct registration {
    ncclComm_t comm;
    void *buffer, *handle;
    size_t size;
    ncclResult_t result;
};

static void *register_buffer(void *argument)
{
    struct registration *job = argument;
    job->result = ncclCommRegister(job->comm, job->buffer, job->size, &job->handle);
    return NULL;
}

/* An interposer sees the inner call on a thread where it saw no outer one. */
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t size,
                                    ncclWindow_t *window, int flags)
{
    (void)flags;
    if (!window)
        return ncclInvalidArgument;
    struct registration job = {.comm = comm, .buffer = buffer, .size = size};
    pthread_join(spawn(register_buffer, &job), NULL);
    *window = job.handle;
    return job.result;
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window)
{
    (void)window;
    return comm_check_ready(comm);
}
