// The CUDA driver functions that Laggard itself calls, taken from the job's loaded driver.
#pragma once

#include <cuda.h>
#include <stdatomic.h>
#include <stdbool.h>

// D(member, exported name, required, parameters). Versioned names pin the ABI across CUDA 12
// and 13.
// clang-format off
#define DRIVER_TABLE(D) \
    D(version, "cuDriverGetVersion", true, (int *)) \
    D(device_uuid, "cuDeviceGetUuid_v2", true, (CUuuid *, CUdevice)) \
    D(device_bus_id, "cuDeviceGetPCIBusId", true, (char *, int, CUdevice)) \
    D(device_attribute, "cuDeviceGetAttribute", false, (int *, int, CUdevice)) \
    D(primary_state, "cuDevicePrimaryCtxGetState", true, (CUdevice, unsigned *, int *)) \
    D(primary_retain, "cuDevicePrimaryCtxRetain", true, (CUcontext *, CUdevice)) \
    D(primary_release, "cuDevicePrimaryCtxRelease_v2", true, (CUdevice)) \
    D(current_context, "cuCtxGetCurrent", true, (CUcontext *)) \
    D(current_device, "cuCtxGetDevice", true, (CUdevice *)) \
    D(push_context, "cuCtxPushCurrent_v2", true, (CUcontext)) \
    D(pop_context, "cuCtxPopCurrent_v2", true, (CUcontext *)) \
    D(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode", true, (CUstreamCaptureMode *)) \
    D(capture_info, "cuStreamGetCaptureInfo_v2", true, \
      (CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *, const CUgraphNode **, size_t *)) \
    D(event_create, "cuEventCreate", true, (CUevent *, unsigned)) \
    D(event_record, "cuEventRecord", true, (CUevent, CUstream)) \
    D(event_query, "cuEventQuery", true, (CUevent)) \
    D(event_elapsed, "cuEventElapsedTime", true, (float *, CUevent, CUevent)) \
    D(host_register, "cuMemHostRegister_v2", true, (void *, size_t, unsigned)) \
    D(host_pointer, "cuMemHostGetDevicePointer_v2", true, (CUdeviceptr *, void *, unsigned)) \
    D(module_load, "cuModuleLoadData", true, (CUmodule *, const void *)) \
    D(module_function, "cuModuleGetFunction", true, (CUfunction *, CUmodule, const char *)) \
    D(launch, "cuLaunchKernel", true, \
      (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, \
       void **, void **)) \
    D(function_name, "cuFuncGetName", false, (const char **, CUfunction)) \
    D(kernel_name, "cuKernelGetName", false, (const char **, void *)) \
    D(find_in_clone, "cuGraphNodeFindInClone", false, (CUgraphNode *, CUgraphNode, CUgraph))
// clang-format on

#define DRIVER_MEMBER(member, name, required, parameters) CUresult(*member) parameters;
struct driver {
    DRIVER_TABLE(DRIVER_MEMBER)
};

extern struct driver driver;
extern atomic_bool driver_is_bound;

// Never loads a driver: false until the job has.
bool driver_bind(void);
void driver_record_versions(void);
// Once for each GPU.
void driver_record_device(CUdevice device);
void driver_forget_after_fork(void);
// -1 with no context.
CUdevice driver_current_device(void);
bool driver_primary_is_gone(CUdevice device);

struct stream_capture {
    cuuint64_t id;
    CUgraph graph;
};

bool driver_is_capturing(CUstream stream, struct stream_capture *capture);
