/* The way to the driver: like the real NCCL's, only through cuGetProcAddress. */
#include "tests/standin/kernel.h"
#include "tests/standin/nccl/library.h"

#include <dlfcn.h>

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit)                                                                                      \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleGetFunction)                                                                         \
    X(cuStreamIsCapturing)                                                                         \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuLaunchKernelEx)

static struct {
#define DECLARE(name) __typeof__(name) *name;
    DRIVER_FUNCTIONS(DECLARE)
} driver;

static void run_kernel(void *const *params, void *globals)
{
    (void)globals;
    plan_run(params[0]);
}

static void hold_endpoint(const void *param, int change)
{
    ((const struct plan *)param)->endpoint->graph_nodes += change;
}

#define KERNEL(name)                                                                               \
    {                                                                                              \
        "ncclDevKernel_" name, run_kernel, {sizeof(struct plan)}, 0                                \
    }

/* A kernel is named after its plan's first operation. */
static const struct kernel kernels[] = {
    [ALL_REDUCE] = KERNEL("AllReduce_Sum_f32_RING_LL"),
    [BROADCAST] = KERNEL("Broadcast_RING_LL"),
    [REDUCE] = KERNEL("Reduce_Sum_f32_RING_LL"),
    [ALL_GATHER] = KERNEL("AllGather_RING_LL"),
    [REDUCE_SCATTER] = KERNEL("ReduceScatter_Sum_f32_RING_LL"),
    [ALL_TO_ALL] = KERNEL("SendRecv"),
    [SEND] = KERNEL("SendRecv"),
    [RECEIVE] = KERNEL("SendRecv"),
    {0},
};

static CUmodule module;
static CUfunction functions[LENGTH(kernels)];

static void open_driver(void)
{
    if (setting_is_on("STANDIN_NO_DRIVER"))
        return;
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(cuGetProcAddress) *find = library ? dlsym(library, "cuGetProcAddress_v2") : NULL;
    if (!find)
        abort();
#define FIND(name)                                                                                 \
    if (find(#name, (void **)&driver.name, 12000, CU_GET_PROC_ADDRESS_DEFAULT, NULL))              \
        abort();
    DRIVER_FUNCTIONS(FIND)

    static const struct native_image image = {NATIVE_IMAGE_MAGIC, kernels, hold_endpoint};
    if (driver.cuInit(0) || driver.cuModuleLoadData(&module, &image))
        abort();
    for (size_t i = 0; kernels[i].name; i++)
        driver.cuModuleGetFunction(&functions[i], module, kernels[i].name);
}

bool device_is_present(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    return module != NULL;
}

CUdevice device_current(void)
{
    CUdevice device;
    return device_is_present() && driver.cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : 0;
}

CUcontext device_retain(CUdevice device)
{
    CUcontext context = NULL;
    if (device_is_present())
        driver.cuDevicePrimaryCtxRetain(&context, device);
    return context;
}

static ncclResult_t leave_context(CUresult result)
{
    CUcontext left;
    driver.cuCtxPopCurrent(&left);
    return result ? library_fail(ncclUnhandledCudaError, "a driver call failed") : ncclSuccess;
}

ncclResult_t device_copy(ncclComm_t comm, CUstream stream, void *to, const void *from, size_t size)
{
    if (!device_is_present()) {
        memmove(to, from, size);
        return ncclSuccess;
    }
    driver.cuCtxPushCurrent(comm->context);
    return leave_context(
        driver.cuMemcpyDtoDAsync((CUdeviceptr)to, (CUdeviceptr)from, size, stream));
}

ncclResult_t device_launch(ncclComm_t comm, CUstream stream, struct plan *plan)
{
    if (!device_is_present()) {
        plan_run(plan);
        return ncclSuccess;
    }
    driver.cuCtxPushCurrent(comm->context);
    CUstreamCaptureStatus capture;
    CUresult result = driver.cuStreamIsCapturing(stream, &capture);
    if (result)
        return leave_context(result);
    if (capture == CU_STREAM_CAPTURE_STATUS_NONE)
        plan->number = plan->endpoint->launched + 1;

    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, .hStream = stream};
    CUfunction function = functions[plan->operations[0].kind];
    result = driver.cuLaunchKernelEx(&config, function, (void *[]){plan}, NULL);
    if (!result && plan->number)
        plan->endpoint->launched = plan->number;
    return leave_context(result);
}
