// Enough of an RCCL to be known by its use of HIP, under a file name that does not say so.
#include <nccl.h>

int hipGetDeviceCount(int *count);

int hipGetDeviceCount(int *count)
{
    return *count = 0;
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = 22809;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    *id = (ncclUniqueId){0};
    return ncclSuccess;
}
