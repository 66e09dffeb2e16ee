/* Stream capture, and the calls that invalidate it. */
#include "tests/standin/cuda/driver.h"

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static struct capture capture_of(CUstream stream)
{
    pthread_mutex_lock(&driver_lock);
    struct capture capture = stream->capture;
    pthread_mutex_unlock(&driver_lock);
    return capture;
}

bool capture_is_on(CUstream stream)
{
    return capture_of(stream).status != CU_STREAM_CAPTURE_STATUS_NONE;
}

CUresult capture_append(CUstream stream, struct launch *launch)
{
    pthread_mutex_lock(&driver_lock);
    bool active = stream->capture.status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (active)
        graph_append(stream->capture.graph, launch);
    else
        free(launch);
    pthread_mutex_unlock(&driver_lock);
    return active ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

static bool invalidate_locked(struct capture *capture)
{
    if (capture->status == CU_STREAM_CAPTURE_STATUS_NONE)
        return false;
    capture->status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return true;
}

bool capture_forbids_waiting(CUstream stream)
{
    pthread_mutex_lock(&driver_lock);
    bool forbidden = invalidate_locked(&stream->capture);
    pthread_mutex_unlock(&driver_lock);
    return forbidden;
}

static bool restricts_this_thread(const struct capture *capture)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
        capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    return pthread_equal(capture->thread, pthread_self()) ||
           (thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture->mode == thread_mode);
}

bool capture_forbids_unsafe_call(void)
{
    bool forbidden = false;
    pthread_mutex_lock(&driver_lock);
    for (CUstream stream = all_streams; stream; stream = stream->next)
        if (restricts_this_thread(&stream->capture))
            forbidden |= invalidate_locked(&stream->capture);
    pthread_mutex_unlock(&driver_lock);
    return forbidden;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode)
{
    static cuuint64_t last_id;
    CUstream stream = stream_resolve(handle);
    if (!stream || !handle || handle == CU_STREAM_LEGACY)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (capture_is_on(stream))
        return CUDA_ERROR_ILLEGAL_STATE;
    CUgraph graph;
    cuGraphCreate(&graph, 0);
    pthread_mutex_lock(&driver_lock);
    stream->capture =
        (struct capture){CU_STREAM_CAPTURE_STATUS_ACTIVE, mode, pthread_self(), ++last_id, graph};
    pthread_mutex_unlock(&driver_lock);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
    CUstream stream = stream_resolve(handle);
    if (!stream || !capture_is_on(stream))
        return CUDA_ERROR_ILLEGAL_STATE;
    pthread_mutex_lock(&driver_lock);
    struct capture capture = stream->capture;
    stream->capture = (struct capture){0};
    pthread_mutex_unlock(&driver_lock);

    *graph = capture.status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? capture.graph : NULL;
    if (*graph)
        return CUDA_SUCCESS;
    cuGraphDestroy(capture.graph);
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies, size_t *count)
{
    CUstream stream = stream_resolve(handle);
    if (!stream)
        return CUDA_ERROR_INVALID_CONTEXT;
    struct capture capture = capture_of(stream);
    *status = capture.status;
    if (id)
        *id = capture.id;
    if (graph)
        *graph = capture.graph;
    if (dependencies)
        *dependencies = NULL;
    if (count)
        *count = 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies,
                                   const CUgraphEdgeData **edges, size_t *count)
{
    if (edges)
        *edges = NULL;
    return cuStreamGetCaptureInfo_v2(handle, status, id, graph, dependencies, count);
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    return cuStreamGetCaptureInfo_v2(handle, status, NULL, NULL, NULL, NULL);
}
