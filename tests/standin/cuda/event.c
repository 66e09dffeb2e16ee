/* Events. Each recording is a stamp of its own, since waiters keep the one they saw. */
#include "tests/standin/cuda/driver.h"

struct stamp {
    unsigned references;
    uint64_t time_ns; /* 0 until the stream reaches it */
};

struct CUevent_st {
    CUcontext context;
    unsigned flags;
    bool captured;
    struct stamp *latest;
};

static void release_locked(struct stamp *stamp)
{
    if (stamp && --stamp->references == 0)
        free(stamp);
}

static struct stamp *hold_latest(CUevent event)
{
    pthread_mutex_lock(&driver_lock);
    struct stamp *stamp = event->latest;
    if (stamp)
        stamp->references++;
    pthread_mutex_unlock(&driver_lock);
    return stamp;
}

static void await_and_release(struct stamp *stamp)
{
    pthread_mutex_lock(&driver_lock);
    while (stamp && !stamp->time_ns)
        pthread_cond_wait(&driver_progress, &driver_lock);
    release_locked(stamp);
    pthread_mutex_unlock(&driver_lock);
}

static void run_record(void *const *params, void *globals)
{
    (void)globals;
    struct stamp *stamp = *(struct stamp **)params[0];
    pthread_mutex_lock(&driver_lock);
    stamp->time_ns = gpu_time_ns();
    if (stamp->references > 1)
        pthread_cond_broadcast(&driver_progress);
    release_locked(stamp);
    pthread_mutex_unlock(&driver_lock);
}

static void run_wait(void *const *params, void *globals)
{
    (void)globals;
    await_and_release(*(struct stamp **)params[0]);
}

static void submit(CUstream stream, const struct kernel *kernel, struct stamp *stamp)
{
    stream_submit(stream, launch_new(&(struct CUfunc_st){.kernel = kernel}, (void *[]){&stamp}));
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    if (!context_current())
        return CUDA_ERROR_INVALID_CONTEXT;
    *event = allocate(sizeof **event);
    (*event)->context = context_current();
    (*event)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    pthread_mutex_lock(&driver_lock);
    release_locked(event->latest);
    pthread_mutex_unlock(&driver_lock);
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle)
{
    static const struct kernel record = {.run = run_record, .param_sizes = {sizeof(void *)}};
    CUstream stream = stream_resolve(handle);
    if (!stream)
        return CUDA_ERROR_INVALID_CONTEXT;
    struct stamp *stamp = NULL;
    if (!capture_is_on(stream))
        stamp = duplicate(&(struct stamp){.references = 2}, sizeof *stamp);

    pthread_mutex_lock(&driver_lock);
    release_locked(event->latest);
    event->latest = stamp;
    event->captured = !stamp;
    pthread_mutex_unlock(&driver_lock);
    if (stamp)
        submit(stream, &record, stamp);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags)
{
    (void)flags;
    static const struct kernel wait = {.run = run_wait, .param_sizes = {sizeof(void *)}};
    CUstream stream = stream_resolve(handle);
    if (!stream)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!capture_is_on(stream))
        submit(stream, &wait, hold_latest(event));
    return CUDA_SUCCESS;
}

/* Gives time 0 for an event that was never recorded. */
static CUresult read_time(CUevent event, uint64_t *time_ns)
{
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&driver_lock);
    *time_ns = event->latest ? event->latest->time_ns : 0;
    if (event->captured)
        result = CUDA_ERROR_CAPTURED_EVENT;
    else if (event->latest && !*time_ns)
        result = CUDA_ERROR_NOT_READY;
    pthread_mutex_unlock(&driver_lock);
    return result;
}

CUresult cuEventQuery(CUevent event)
{
    uint64_t time_ns;
    if (capture_forbids_unsafe_call())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return event->context->error ?: read_time(event, &time_ns);
}

CUresult cuEventSynchronize(CUevent event)
{
    CUresult result = cuEventQuery(event);
    if (result != CUDA_ERROR_NOT_READY)
        return result;
    await_and_release(hold_latest(event));
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end)
{
    uint64_t start_ns, end_ns;
    CUresult result;
    if ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING)
        return CUDA_ERROR_INVALID_HANDLE;
    if ((result = read_time(start, &start_ns)) || (result = read_time(end, &end_ns)))
        return result;
    if (!start_ns || !end_ns)
        return CUDA_ERROR_INVALID_HANDLE;
    *ms = (int64_t)(end_ns - start_ns) / 1e6;
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime_v2(float *ms, CUevent start, CUevent end)
{
    return cuEventElapsedTime(ms, start, end);
}
