#include "tracer/gpu/gpu.h"

#include <stdlib.h>
#include <string.h>

#include "tracer/background.h"
#include "tracer/gpu/cupti_clock.h"
#include "tracer/gpu/event_marks.h"
#include "tracer/gpu/graph_marks.h"
#include "tracer/settings.h"

#define POLL_INTERVAL (5 * MILLISECOND)
#define FLUSH_INTERVAL (250 * MILLISECOND)

enum {
    MAX_CONTEXTS = 32
};

struct gpu_context {
    _Atomic(CUcontext) handle; // set last
    CUdevice device;
    bool is_primary;
    struct event_marks events;
    struct graph_marks graphs;
    struct scans scans;
};

static struct {
    pthread_mutex_t setup;   // over starting, and adding a context
    pthread_mutex_t polling; // over using the contexts from the poller, and removing one
    struct background poller;
    bool started;
    bool said_no_driver;
    bool marks_keep_time;
    struct gpu_context contexts[MAX_CONTEXTS];
} gpu;

#define EACH_CONTEXT(context)                                                                      \
    for (struct gpu_context *context = gpu.contexts; context < gpu.contexts + MAX_CONTEXTS;        \
         context++)

// Re-entrant, since CUPTI or the driver may release a context from inside a call made under it.
static THREAD_LOCAL unsigned polling_depth;

static void lock_polling(void)
{
    if (polling_depth++ == 0)
        pthread_mutex_lock(&gpu.polling);
}

static void unlock_polling(void)
{
    if (--polling_depth == 0)
        pthread_mutex_unlock(&gpu.polling);
}

// Relaxed mode lets this thread call the driver without invalidating anybody's capture.
static CUstreamCaptureMode swap_capture_mode(CUstreamCaptureMode mode)
{
    driver.exchange_capture_mode(&mode);
    return mode;
}

static void poll_contexts(void)
{
    EACH_CONTEXT (context) {
        CUcontext handle = context->handle;
        if (!handle || driver.push_context(handle) != CUDA_SUCCESS)
            continue;
        event_marks_poll(&context->events);
        graph_marks_poll(&context->graphs);
        scans_poll(&context->scans);
        driver.pop_context(&handle);
    }
}

static void poller_main(void)
{
    swap_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED);
    int64_t flushed = clock_nanos();
    for (bool more = true; more;) {
        more = background_sleep(&gpu.poller, POLL_INTERVAL);
        lock_polling();
        poll_contexts();
        if (clock_nanos() - flushed >= FLUSH_INTERVAL) {
            cupti_clock_flush();
            flushed = clock_nanos();
        }
        unlock_polling();
    }
    cupti_clock_stop();
}

static void record_clock(enum gpu_clock clock, enum gpu_clock_reason reason)
{
    JOURNAL_DEFINE(gpu_clock, NULL, .clock = clock, .reason = reason);
}

static enum gpu_clock marks_clock(void)
{
    return gpu.marks_keep_time ? GPU_CLOCK_MARKS : GPU_CLOCK_PROGRESS;
}

static void start(void)
{
    driver_record_versions();
    enum gpu_mode mode = setting_number(SETTING_GPU);
    // A timed event holds up every stream in its hardware queue until the kernel before it ends.
    // Jobs that ask for a single queue do so to overlap NCCL with compute, and would lose that.
    const char *queues = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    gpu.marks_keep_time = mode == GPU_MODE_MARKS || !queues || strtol(queues, NULL, 10) != 1;
    if (mode == GPU_MODE_OFF || !background_start(&gpu.poller, "laggard-gpu", poller_main)) {
        record_clock(GPU_CLOCK_NONE, REASON_CHOSEN);
        return;
    }
    enum gpu_clock_reason reason =
        mode == GPU_MODE_MARKS ? REASON_CHOSEN : cupti_clock_start(mode == GPU_MODE_CUPTI);
    record_clock(cupti_clock_is_on ? GPU_CLOCK_CUPTI : marks_clock(), reason);
    // Registered after CUDA's own exit handlers, so it runs while the driver still answers.
    atexit(gpu_stop);
}

static struct gpu_context *find_context(CUcontext handle)
{
    EACH_CONTEXT (context)
        if (context->handle == handle)
            return context;
    return NULL;
}

// NULL unless the job has made it: Laggard creates no context.
static CUcontext primary_context(CUdevice device)
{
    CUcontext primary = NULL;
    if (!driver_primary_is_gone(device) && driver.primary_retain(&primary, device) == CUDA_SUCCESS)
        driver.primary_release(device);
    return primary;
}

static void add_context(CUdevice device)
{
    CUcontext primary = primary_context(device), handle = primary;
    if (driver_current_device() == device)
        driver.current_context(&handle);
    struct gpu_context *context = handle && !find_context(handle) ? find_context(NULL) : NULL;
    if (!context || driver.push_context(handle) != CUDA_SUCCESS)
        return;
    context->device = device;
    context->is_primary = handle == primary;
    // Loading can wait for running kernels, so it is done before NCCL has any in this context.
    graph_marks_load(&context->graphs);
    if (setting_number(SETTING_PAYLOAD) > 0)
        scans_load(&context->scans);
    context->handle = handle;
    driver.pop_context(&handle);
}

void gpu_prepare(CUdevice device)
{
    bool have_driver = driver_bind();
    if (device < 0 && (device = driver_current_device()) < 0)
        return;
    pthread_mutex_lock(&gpu.setup);
    if (have_driver) {
        CUstreamCaptureMode mode = swap_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED);
        if (!gpu.started)
            start();
        gpu.started = true;
        driver_record_device(device);
        if (gpu.poller.running)
            add_context(device);
        swap_capture_mode(mode);
    } else if (!gpu.said_no_driver) {
        gpu.said_no_driver = true;
        record_clock(GPU_CLOCK_NONE, REASON_NO_DRIVER);
    }
    pthread_mutex_unlock(&gpu.setup);
}

void gpu_yield_cupti(void)
{
    thread_depth++;
    if (cupti_clock_stop())
        record_clock(marks_clock(), REASON_CUPTI_TAKEN);
    thread_depth--;
}

void gpu_stop(void)
{
    background_stop(&gpu.poller, SECOND);
}

void gpu_forget_after_fork(void)
{
    if (gpu.started || gpu.said_no_driver)
        memset(&gpu, 0, sizeof gpu);
    cupti_clock_forget_after_fork();
    driver_forget_after_fork();
}

static void begin_captured(struct gpu_launch *launch)
{
    const struct graph_marks *marks = &launch->context->graphs;
    launch->slot = marks->kernel ? graph_marks_claim_slot(launch->capture) : -1;
    if (launch->slot >= 0 && graph_marks_place(marks, launch->stream, launch->id, launch->slot, 0))
        launch->clocks = GPU_CLOCK_MARKS;
}

static void begin_eager(struct gpu_launch *launch)
{
    bool with_cupti = cupti_clock_is_on;
    enum gpu_clock clock = with_cupti ? GPU_CLOCK_PROGRESS : marks_clock();
    launch->mark =
        event_marks_begin(&launch->context->events, launch->stream, clock == GPU_CLOCK_MARKS);
    launch->clocks = (launch->mark ? clock : 0) | (with_cupti ? GPU_CLOCK_CUPTI : 0);
    cupti_clock_expect(with_cupti ? launch->id : 0);
}

void gpu_launch_begin(struct gpu_launch *launch)
{
    CUcontext handle = NULL;
    if (!gpu.poller.running || driver.current_context(&handle) != CUDA_SUCCESS || !handle)
        return;
    launch->context = find_context(handle);
    if (launch->context)
        (launch->capture ? begin_captured : begin_eager)(launch);
    if (!launch->clocks)
        journal_count_loss(LOSS_GPU_TIMES, 1);
}

void gpu_launch_end(const struct gpu_launch *launch, bool launched)
{
    cupti_clock_expect(0);
    if (launch->mark)
        event_marks_end(&launch->context->events, launch->mark, launched ? launch->id : 0);
    else if (launch->capture && launch->clocks)
        graph_marks_place(&launch->context->graphs, launch->stream, launch->id, launch->slot, 1);
}

// One thread may call NCCL for several devices, whichever context is current.
static struct gpu_context *context_of(CUdevice device)
{
    CUcontext current = NULL;
    if (driver_current_device() == device && driver.current_context(&current) == CUDA_SUCCESS)
        return find_context(current);
    EACH_CONTEXT (context)
        if (context->handle && context->is_primary && context->device == device)
            return context;
    return NULL;
}

bool gpu_scan(const struct scan *scan)
{
    struct gpu_context *context = gpu.poller.running ? context_of(scan->device) : NULL;
    CUcontext handle = context ? context->handle : NULL;
    if (!handle || driver.push_context(handle) != CUDA_SUCCESS)
        return false;
    bool placed = scans_place(&context->scans, scan);
    driver.pop_context(&handle);
    return placed;
}

void gpu_release_capture(uint32_t capture)
{
    scans_release_capture(capture);
    graph_marks_release_slots(capture);
}

void gpu_pause(void)
{
    lock_polling();
    if (polling_depth > 1 || !gpu.poller.running)
        return;
    CUstreamCaptureMode mode = swap_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED);
    poll_contexts();
    swap_capture_mode(mode);
}

void gpu_resume(CUcontext destroyed, CUdevice device)
{
    EACH_CONTEXT (context) {
        if (!context->handle)
            continue;
        bool was_primary_there = context->is_primary && context->device == device;
        if (context->handle == destroyed || (was_primary_there && !primary_context(device))) {
            event_marks_discard(&context->events);
            graph_marks_discard(&context->graphs);
            scans_discard(&context->scans);
            context->handle = NULL;
        }
    }
    unlock_polling();
}
