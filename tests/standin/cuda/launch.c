/* Kernel launches, and what the observer is told about them. */
#include "tests/standin/cuda/driver.h"

#include <stdatomic.h>

static const struct observer *_Atomic current_observer;

void standin_observe(const struct observer *observer)
{
    current_observer = observer;
}

uint32_t correlation_next(void)
{
    static _Atomic uint32_t last;
    return ++last;
}

/* Finds where each parameter goes, and returns how many there are. */
static size_t lay_out(const struct kernel *kernel, size_t offsets[KERNEL_MAX_PARAMS + 1])
{
    size_t count = 0;
    offsets[0] = 0;
    for (; count < KERNEL_MAX_PARAMS && kernel->param_sizes[count]; count++)
        offsets[count + 1] = offsets[count] + (kernel->param_sizes[count] + 7) / 8 * 8;
    return count;
}

struct launch *launch_new(const struct CUfunc_st *function, void *const *params)
{
    size_t offsets[KERNEL_MAX_PARAMS + 1];
    size_t count = lay_out(function->kernel, offsets);
    size_t size = sizeof(struct launch) + offsets[count];
    struct launch *launch = allocate(size);
    launch->function = *function;
    launch->size = size;
    for (size_t i = 0; i < count; i++)
        memcpy(launch->params + offsets[i], params[i], function->kernel->param_sizes[i]);
    return launch;
}

void launch_run(struct launch *launch)
{
    size_t offsets[KERNEL_MAX_PARAMS + 1];
    void *params[KERNEL_MAX_PARAMS];
    size_t count = lay_out(launch->function.kernel, offsets);
    for (size_t i = 0; i < count; i++)
        params[i] = launch->params + offsets[i];

    uint64_t start_ns = clock_ns(CLOCK_REALTIME);
    launch->function.kernel->run(params, launch->function.globals);
    const struct observer *observer = current_observer;
    if (launch->token)
        observer->kernel_finished(launch->token, start_ns, clock_ns(CLOCK_REALTIME));
}

void launch_submit(CUstream stream, struct launch *list, uint32_t correlation, uint32_t graph)
{
    const struct observer *observer = current_observer;
    struct queued_kernel queued = {.correlation = correlation,
                                   .graph = graph,
                                   .device = context_device(stream->context),
                                   .stream = stream->id};
    for (struct launch *launch = list; observer && launch; launch = launch->next)
        if ((queued.name = launch->function.kernel->name))
            launch->token = observer->kernel_queued(&queued);
    if (list)
        stream_submit(stream, list);
}

CUresult launch_issue(CUstream stream, struct launch *launch, uint32_t correlation)
{
    if (capture_is_on(stream))
        return capture_append(stream, launch);
    launch_submit(stream, launch, correlation, 0);
    return CUDA_SUCCESS;
}

static CUresult launch_observed(CUpti_CallbackId id, const char *api, const void *arguments,
                                CUfunction function, CUstream handle, void **params)
{
    CUstream stream = stream_resolve(handle);
    if (!stream)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!function || (function->context && function->context != stream->context))
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->context->error)
        return stream->context->error;

    const struct observer *observer = current_observer;
    CUresult result = CUDA_SUCCESS;
    uint64_t scratch = 0;
    CUpti_CallbackData call = {.callbackSite = CUPTI_API_ENTER,
                               .functionName = api,
                               .functionParams = arguments,
                               .functionReturnValue = &result,
                               .symbolName = function->kernel->name,
                               .context = stream->context,
                               .correlationData = &scratch,
                               .correlationId = correlation_next()};
    if (observer)
        observer->driver_call(id, &call);
    result = launch_issue(stream, launch_new(function, params), call.correlationId);
    call.callbackSite = CUPTI_API_EXIT;
    if (observer)
        observer->driver_call(id, &call);
    return result;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **params, void **extra)
{
    cuLaunchKernel_params arguments = {function, grid_x,       grid_y, grid_z, block_x, block_y,
                                       block_z,  shared_bytes, stream, params, extra};
    return launch_observed(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, __func__, &arguments, function,
                           stream, params);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **params,
                          void **extra)
{
    cuLaunchKernelEx_params arguments = {config, function, params, extra};
    return launch_observed(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, __func__, &arguments, function,
                           config->hStream, params);
}
