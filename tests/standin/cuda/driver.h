/* What the stand-in driver's files share. */
#ifndef STANDIN_CUDA_DRIVER_H
#define STANDIN_CUDA_DRIVER_H

#include "tests/standin/kernel.h"
#include "tests/standin/observer.h"
#include "tests/standin/support.h"

#include <cuda.h>

/* Each release of cuda.h declares only some of the versions that a driver exports. */
#undef cuEventElapsedTime
#undef cuStreamGetCaptureInfo_v2
#undef cuStreamGetCaptureInfo_v3
CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context);
CUresult cuCtxSynchronize_v2(CUcontext context);
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end);
CUresult cuEventElapsedTime_v2(float *ms, CUevent start, CUevent end);
CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies, size_t *count);
CUresult cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies,
                                   const CUgraphEdgeData **edges, size_t *count);

struct CUctx_st {
    CUstream null_stream;
    unsigned references;
    _Atomic CUresult error; /* sticky */
};

struct CUfunc_st {
    const struct kernel *kernel;
    void *globals;
    CUcontext context; /* NULL if it runs in any */
    graph_hold *hold;
};

/* One run of a function, with a copy of its parameters. A kernel with no name is not observed. */
struct launch {
    struct launch *next;
    struct CUfunc_st function;
    void *token;
    bool ends_item; /* a replay is many launches, but one of a stream's pending items */
    size_t size;
    _Alignas(8) unsigned char params[];
};

struct capture {
    CUstreamCaptureStatus status;
    CUstreamCaptureMode mode;
    pthread_t thread;
    cuuint64_t id;
    CUgraph graph;
};

struct CUstream_st {
    CUstream next;
    CUcontext context;
    uint32_t id;
    unsigned flags;
    pthread_cond_t has_work;
    struct launch *queue, **queue_end;
    unsigned pending;
    bool destroyed;
    struct capture capture;
};

/* One lock guards all contexts, streams, events and captures. */
extern pthread_mutex_t driver_lock;
extern pthread_cond_t driver_progress;
extern CUstream all_streams;

extern const struct kernel ptx_kernels[];
uint64_t gpu_time_ns(void);

CUcontext context_current(void);
CUdevice context_device(CUcontext context);

/* NULL for a default stream when no context is current. */
CUstream stream_resolve(CUstream handle);
void stream_submit(CUstream stream, struct launch *list);
/* Waits for the context's streams, but for those that have one of the flags. */
CUresult streams_drain(CUcontext context, unsigned skipped_flags);

struct launch *launch_new(const struct CUfunc_st *function, void *const *params);
void launch_run(struct launch *launch);
void launch_submit(CUstream stream, struct launch *list, uint32_t correlation, uint32_t graph);
/* Captures the launch if the stream is capturing, and submits it if not. */
CUresult launch_issue(CUstream stream, struct launch *launch, uint32_t correlation);
uint32_t correlation_next(void);

bool capture_is_on(CUstream stream);
CUresult capture_append(CUstream stream, struct launch *launch);
/* Each invalidates the captures that forbid the call in progress, and says if there were any. */
bool capture_forbids_waiting(CUstream stream);
bool capture_forbids_unsafe_call(void);

void graph_append(CUgraph graph, struct launch *launch);

#endif
