/* Device memory, which is host memory, and pinned memory. */
#include "tests/standin/cuda/driver.h"

static CUresult check_unsafe_call(void)
{
    if (!context_current())
        return CUDA_ERROR_INVALID_CONTEXT;
    return capture_forbids_unsafe_call() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t size)
{
    CUresult result = size ? check_unsafe_call() : CUDA_ERROR_INVALID_VALUE;
    if (result)
        return result;
    *pointer = (CUdeviceptr)calloc(1, size);
    return *pointer ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree_v2(CUdeviceptr pointer)
{
    CUresult result = check_unsafe_call();
    if (!result && !(result = cuCtxSynchronize()))
        free((void *)pointer);
    return result;
}

CUresult cuMemAllocHost_v2(void **pointer, size_t size)
{
    return cuMemAlloc_v2((CUdeviceptr *)pointer, size);
}

CUresult cuMemFreeHost(void *pointer)
{
    return cuMemFree_v2((CUdeviceptr)pointer);
}

static CUresult copy_on_null_stream(void *to, const void *from, size_t size)
{
    CUresult result = streams_drain(context_current(), CU_STREAM_NON_BLOCKING);
    if (!result)
        memcpy(to, from, size);
    return result;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
    return copy_on_null_stream((void *)to, from, size);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
    return copy_on_null_stream(to, (const void *)from, size);
}

static void run_copy(void *const *params, void *globals)
{
    (void)globals;
    memmove(*(void **)params[0], *(void **)params[1], *(size_t *)params[2]);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle)
{
    static const struct kernel copy = {.run = run_copy,
                                       .param_sizes = {sizeof to, sizeof from, sizeof size}};
    CUstream stream = stream_resolve(handle);
    if (!stream)
        return CUDA_ERROR_INVALID_CONTEXT;
    void *params[] = {&to, &from, &size};
    return launch_issue(stream, launch_new(&(struct CUfunc_st){.kernel = &copy}, params), 0);
}

CUresult cuMemHostRegister_v2(void *memory, size_t size, unsigned flags)
{
    (void)flags;
    return memory && size ? check_unsafe_call() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostUnregister(void *memory)
{
    CUresult result = memory ? check_unsafe_call() : CUDA_ERROR_INVALID_VALUE;
    return result ? result : cuCtxSynchronize();
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *pointer, void *memory, unsigned flags)
{
    (void)flags;
    *pointer = (CUdeviceptr)memory;
    return context_current() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}
