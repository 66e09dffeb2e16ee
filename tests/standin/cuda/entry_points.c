/* cuGetProcAddress. */
#include "tests/standin/cuda/driver.h"

#define ENTRY(name, suffix, since)                                                                 \
    {                                                                                              \
#name, since, (void *)name##suffix                                                         \
    }

/* The versions of one function go newest first. */
static const struct entry_point {
    const char *name;
    int since;
    void *address;
} entry_points[] = {
    ENTRY(cuInit, , 2000),
    ENTRY(cuDriverGetVersion, , 2020),
    ENTRY(cuGetErrorString, , 6000),
    ENTRY(cuGetProcAddress, _v2, 12000),
    ENTRY(cuDeviceGet, , 2000),
    ENTRY(cuDeviceGetCount, , 2000),
    ENTRY(cuDeviceGetUuid, _v2, 11040),
    ENTRY(cuDeviceGetPCIBusId, , 4010),
    ENTRY(cuDevicePrimaryCtxRetain, , 7000),
    ENTRY(cuDevicePrimaryCtxRelease, _v2, 11000),
    ENTRY(cuDevicePrimaryCtxReset, _v2, 11000),
    ENTRY(cuDevicePrimaryCtxGetState, , 7000),
    ENTRY(cuCtxGetCurrent, , 4000),
    ENTRY(cuCtxSetCurrent, , 4000),
    ENTRY(cuCtxPushCurrent, _v2, 4000),
    ENTRY(cuCtxPopCurrent, _v2, 4000),
    ENTRY(cuCtxGetDevice, _v2, 13000),
    ENTRY(cuCtxGetDevice, , 2000),
    ENTRY(cuCtxSynchronize, _v2, 13000),
    ENTRY(cuCtxSynchronize, , 2000),
    ENTRY(cuStreamCreate, , 2000),
    ENTRY(cuStreamDestroy, _v2, 4000),
    ENTRY(cuStreamSynchronize, , 2000),
    ENTRY(cuStreamQuery, , 2000),
    ENTRY(cuStreamWaitEvent, , 3020),
    ENTRY(cuEventCreate, , 2000),
    ENTRY(cuEventRecord, , 2000),
    ENTRY(cuEventQuery, , 2000),
    ENTRY(cuEventSynchronize, , 2000),
    ENTRY(cuEventElapsedTime, _v2, 12080),
    ENTRY(cuEventElapsedTime, , 2000),
    ENTRY(cuEventDestroy, _v2, 4000),
    ENTRY(cuMemAlloc, _v2, 3020),
    ENTRY(cuMemFree, _v2, 3020),
    ENTRY(cuMemAllocHost, _v2, 3020),
    ENTRY(cuMemFreeHost, , 2000),
    ENTRY(cuMemGetAddressRange, _v2, 3020),
    ENTRY(cuMemAddressReserve, , 10020),
    ENTRY(cuMemCreate, , 10020),
    ENTRY(cuMemRelease, , 10020),
    ENTRY(cuMemMap, , 10020),
    ENTRY(cuMemUnmap, , 10020),
    ENTRY(cuMemSetAccess, , 10020),
    ENTRY(cuMemRetainAllocationHandle, , 11000),
    ENTRY(cuMemExportToShareableHandle, , 10020),
    ENTRY(cuMemcpyHtoD, _v2, 3020),
    ENTRY(cuMemcpyDtoH, _v2, 3020),
    ENTRY(cuMemcpyDtoDAsync, _v2, 3020),
    ENTRY(cuMemHostRegister, _v2, 6050),
    ENTRY(cuMemHostUnregister, , 4000),
    ENTRY(cuMemHostGetDevicePointer, _v2, 3020),
    ENTRY(cuModuleLoadData, , 2000),
    ENTRY(cuModuleGetFunction, , 2000),
    ENTRY(cuModuleUnload, , 2000),
    ENTRY(cuFuncGetName, , 12030),
    ENTRY(cuLaunchKernel, , 4000),
    ENTRY(cuLaunchKernelEx, , 11060),
    ENTRY(cuThreadExchangeStreamCaptureMode, , 10010),
    ENTRY(cuStreamBeginCapture, _v2, 10010),
    ENTRY(cuStreamEndCapture, , 10000),
    ENTRY(cuStreamIsCapturing, , 10000),
    ENTRY(cuStreamGetCaptureInfo, _v3, 12030),
    ENTRY(cuStreamGetCaptureInfo, _v2, 11030),
    ENTRY(cuGraphCreate, , 10000),
    ENTRY(cuGraphClone, , 10000),
    ENTRY(cuGraphDestroy, , 10000),
    ENTRY(cuGraphAddChildGraphNode, , 10000),
    ENTRY(cuGraphInstantiateWithFlags, , 11040),
    ENTRY(cuGraphExecUpdate, _v2, 12000),
    ENTRY(cuGraphExecChildGraphNodeSetParams, , 11010),
    ENTRY(cuGraphExecDestroy, , 10000),
    ENTRY(cuGraphLaunch, , 10000),
};

CUresult cuGetProcAddress_v2(const char *name, void **address, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status)
{
    (void)flags;
    CUdriverProcAddressQueryResult outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    *address = NULL;
    for (size_t i = 0; i < LENGTH(entry_points) && !*address; i++) {
        if (strcmp(entry_points[i].name, name) != 0)
            continue;
        outcome = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (version >= entry_points[i].since)
            *address = entry_points[i].address;
    }
    if (status)
        *status = *address ? CU_GET_PROC_ADDRESS_SUCCESS : outcome;
    return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
