/* Devices, their primary contexts, and each thread's stack of contexts. */
#include "tests/standin/cuda/driver.h"

#include <stdatomic.h>
#include <stdio.h>

#define DEVICE_COUNT 8

static struct CUctx_st contexts[DEVICE_COUNT];
static atomic_bool initialised;
static _Thread_local CUcontext stack[16];
static _Thread_local size_t depth;

CUcontext context_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

CUdevice context_device(CUcontext context)
{
    return context - contexts;
}

static CUresult check_device(CUdevice device)
{
    if (!initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    return device >= 0 && device < DEVICE_COUNT ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuInit(unsigned flags)
{
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    static _Thread_local char buffer[32];
    snprintf(buffer, sizeof buffer, "stand-in error %d", error);
    *text = error ? buffer : "no error";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return check_device(ordinal);
}

CUresult cuDeviceGetCount(int *count)
{
    *count = DEVICE_COUNT;
    return check_device(0);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    *uuid = (CUuuid){"stand-in device"};
    uuid->bytes[sizeof uuid->bytes - 1] = (char)device;
    return check_device(device);
}

CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device)
{
    snprintf(text, size, "0000:%02X:00.0", 0x10 + device);
    return check_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CUresult result = check_device(device);
    if (result)
        return result;
    *context = &contexts[device];
    pthread_mutex_lock(&driver_lock);
    contexts[device].references++;
    pthread_mutex_unlock(&driver_lock);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    CUresult result = check_device(device);
    if (result)
        return result;
    pthread_mutex_lock(&driver_lock);
    if (contexts[device].references)
        contexts[device].references--;
    else
        result = CUDA_ERROR_INVALID_CONTEXT;
    pthread_mutex_unlock(&driver_lock);
    return result;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    CUresult result = check_device(device);
    if (result)
        return result;
    pthread_mutex_lock(&driver_lock);
    contexts[device].references = 0;
    pthread_mutex_unlock(&driver_lock);
    return streams_drain(&contexts[device], 0);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    CUresult result = check_device(device);
    if (result)
        return result;
    *flags = 0;
    pthread_mutex_lock(&driver_lock);
    *active = contexts[device].references > 0;
    pthread_mutex_unlock(&driver_lock);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = context_current();
    return check_device(0);
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    if (!context || depth == LENGTH(stack))
        return CUDA_ERROR_INVALID_VALUE;
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context)
        *context = context_current();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    if (depth)
        depth--;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context)
{
    if (!context && !(context = context_current()))
        return CUDA_ERROR_INVALID_CONTEXT;
    *device = context_device(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    return cuCtxGetDevice_v2(device, NULL);
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    return streams_drain(context ? context : context_current(), 0);
}

CUresult cuCtxSynchronize(void)
{
    return cuCtxSynchronize_v2(NULL);
}
