/* Streams: a bounded queue and a worker thread each. */
#include "tests/standin/cuda/driver.h"

#include <sys/prctl.h>

#define MAX_PENDING 1024

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t driver_progress = PTHREAD_COND_INITIALIZER;
CUstream all_streams;

static void run_first(CUstream stream)
{
    struct launch *launch = stream->queue;
    bool ends_item = launch->ends_item;
    stream->queue = launch->next;
    if (!stream->queue)
        stream->queue_end = &stream->queue;

    pthread_mutex_unlock(&driver_lock);
    launch_run(launch);
    free(launch);
    pthread_mutex_lock(&driver_lock);

    if (ends_item && (stream->pending-- == MAX_PENDING || stream->pending == 0))
        pthread_cond_broadcast(&driver_progress);
}

static void *work(void *argument)
{
    CUstream stream = argument;
    prctl(PR_SET_NAME, "standin-stream");
    prctl(PR_SET_TIMERSLACK, 1UL);

    pthread_mutex_lock(&driver_lock);
    while (stream->queue || !stream->destroyed) {
        if (stream->queue)
            run_first(stream);
        else
            pthread_cond_wait(&stream->has_work, &driver_lock);
    }
    CUstream *link = &all_streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    pthread_mutex_unlock(&driver_lock);

    pthread_cond_destroy(&stream->has_work);
    free(stream);
    return NULL;
}

static CUstream stream_new_locked(CUcontext context, unsigned flags)
{
    static uint32_t last_id;
    CUstream stream = allocate(sizeof *stream);
    stream->next = all_streams;
    stream->context = context;
    stream->id = ++last_id;
    stream->flags = flags;
    stream->queue_end = &stream->queue;
    pthread_cond_init(&stream->has_work, NULL);
    all_streams = stream;
    pthread_detach(spawn(work, stream));
    return stream;
}

CUstream stream_resolve(CUstream handle)
{
    if (handle && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD)
        return handle;
    CUcontext context = context_current();
    if (!context)
        return NULL;
    pthread_mutex_lock(&driver_lock);
    if (!context->null_stream)
        context->null_stream = stream_new_locked(context, CU_STREAM_DEFAULT);
    pthread_mutex_unlock(&driver_lock);
    return context->null_stream;
}

void stream_submit(CUstream stream, struct launch *list)
{
    struct launch *last = list;
    while (last->next)
        last = last->next;
    last->ends_item = true;

    pthread_mutex_lock(&driver_lock);
    while (stream->pending == MAX_PENDING)
        pthread_cond_wait(&driver_progress, &driver_lock);
    stream->pending++;
    *stream->queue_end = list;
    stream->queue_end = &last->next;
    pthread_mutex_unlock(&driver_lock);
    pthread_cond_signal(&stream->has_work);
}

static bool any_busy(CUcontext context, unsigned skipped_flags)
{
    for (CUstream stream = all_streams; stream; stream = stream->next)
        if (stream->context == context && stream->pending && !(stream->flags & skipped_flags))
            return true;
    return false;
}

CUresult streams_drain(CUcontext context, unsigned skipped_flags)
{
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    pthread_mutex_lock(&driver_lock);
    while (any_busy(context, skipped_flags) && !context->error)
        pthread_cond_wait(&driver_progress, &driver_lock);
    pthread_mutex_unlock(&driver_lock);
    return context->error;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    CUcontext context = context_current();
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    pthread_mutex_lock(&driver_lock);
    *stream = stream_new_locked(context, flags);
    pthread_mutex_unlock(&driver_lock);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    if (!stream || stream_resolve(stream) != stream)
        return CUDA_ERROR_INVALID_HANDLE;
    pthread_mutex_lock(&driver_lock);
    stream->destroyed = true;
    pthread_cond_signal(&stream->has_work);
    pthread_mutex_unlock(&driver_lock);
    return CUDA_SUCCESS;
}

static CUresult check_idle(CUstream handle, bool wait)
{
    CUstream stream = stream_resolve(handle);
    if (!stream)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (capture_forbids_waiting(stream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    pthread_mutex_lock(&driver_lock);
    while (wait && stream->pending && !stream->context->error)
        pthread_cond_wait(&driver_progress, &driver_lock);
    CUresult result = stream->pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
    pthread_mutex_unlock(&driver_lock);
    return stream->context->error ?: result;
}

CUresult cuStreamSynchronize(CUstream handle)
{
    return check_idle(handle, true);
}

CUresult cuStreamQuery(CUstream handle)
{
    return check_idle(handle, false);
}
