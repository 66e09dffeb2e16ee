#include "interpose/launches.h"

#include <pthread.h>
#include <string.h>

#include "interpose/calls.h"
#include "interpose/captures.h"
#include "interpose/lifecycle.h"
#include "tracer/background.h"
#include "tracer/format/hash.h"
#include "tracer/session.h"

enum {
    CACHE_SIZE = 4096,
    NAME_BITS = 12,
    MAX_NAMES = 1024,
    NOT_NCCL = 0,
    UNNAMED = MAX_NAMES + 1,
    EXPECTED_STREAMS = 64,
};

static struct {
    pthread_mutex_t lock;
    _Atomic int64_t last_id;
    _Atomic uint32_t last_captured_id;
    unsigned name_count;
    uint64_t names[MAX_NAMES];
    struct expected {
        CUstream stream;
        CUdevice device;
        int64_t batch;
        uint64_t age;
    } expected[EXPECTED_STREAMS];
    uint64_t expected_count;
    // Every kernel of the job passes here, so each function is asked its name once.
    _Atomic uint64_t cache[CACHE_SIZE]; // function above name id
} launches;

static bool is_nccl_name(const char *name)
{
    return strstr(name, "ncclDevKernel_") || strstr(name, "ncclKernel_") ||
           strstr(name, "ncclSymDevKernel_") || strstr(name, "ncclSymkDevKernel_");
}

static unsigned intern_name(const char *name)
{
    uint64_t hash = hash_bytes(name, strlen(name));
    pthread_mutex_lock(&launches.lock);
    unsigned index = 0;
    while (index < launches.name_count && launches.names[index] != hash)
        index++;
    if (index == launches.name_count && index < MAX_NAMES) {
        launches.names[launches.name_count++] = hash;
        JOURNAL_DEFINE(kernel_name, name, .id = index + 1);
    }
    pthread_mutex_unlock(&launches.lock);
    return index + 1;
}

static unsigned ask_name(CUfunction function, bool in_call)
{
    if (!driver_bind())
        return NOT_NCCL;
    // The runtime launches either kind of handle. Drivers before CUDA 12.3 name neither.
    const char *name = NULL;
    if ((!driver.function_name || driver.function_name(&name, function) != CUDA_SUCCESS) &&
        (!driver.kernel_name || driver.kernel_name(&name, function) != CUDA_SUCCESS))
        return in_call ? UNNAMED : NOT_NCCL;
    if (!is_nccl_name(name))
        return NOT_NCCL;
    if (!session_is_recording())
        lifecycle_use_nccl(NULL, true);
    if (!session_is_recording())
        return NOT_NCCL;
    // A statically linked NCCL has had no communicator creation at which to do this.
    gpu_prepare(-1);
    return intern_name(name);
}

static unsigned name_of(CUfunction function, bool in_call)
{
    uint64_t key = (uint64_t)(uintptr_t)function << NAME_BITS;
    _Atomic uint64_t *slot = &launches.cache[hash_mix(0, key) % CACHE_SIZE];
    uint64_t name = atomic_load_explicit(slot, memory_order_acquire) ^ key;
    // An unloaded kernel's handle can come back as one of NCCL's.
    if (name >> NAME_BITS || (in_call && name == NOT_NCCL)) {
        thread_depth++;
        name = ask_name(function, in_call);
        thread_depth--;
        *slot = key | name;
    }
    return name;
}

static struct expected *expected_on(CUstream stream, CUdevice device)
{
    for (struct expected *entry = launches.expected; entry < launches.expected + EXPECTED_STREAMS;
         entry++)
        if (entry->batch && entry->stream == stream && entry->device == device)
            return entry;
    return NULL;
}

void launches_expect(CUstream stream, CUdevice device, int64_t batch)
{
    pthread_mutex_lock(&launches.lock);
    struct expected *entry = expected_on(stream, device);
    if (!entry) {
        entry = launches.expected;
        for (unsigned i = 1; i < EXPECTED_STREAMS; i++)
            entry = launches.expected[i].age < entry->age ? &launches.expected[i] : entry;
    }
    *entry = (struct expected){stream, device, batch, ++launches.expected_count};
    pthread_mutex_unlock(&launches.lock);
}

static int64_t batch_expected_on(CUstream stream, CUdevice device)
{
    pthread_mutex_lock(&launches.lock);
    const struct expected *entry = expected_on(stream, device);
    int64_t batch = entry ? entry->batch : 0;
    pthread_mutex_unlock(&launches.lock);
    return batch;
}

struct gpu_launch launches_begin(CUfunction function, CUstream stream)
{
    struct gpu_launch launch = {.stream = stream};
    int64_t batch = call_current_batch();
    unsigned name = lifecycle_may_record() ? name_of(function, batch != 0) : NOT_NCCL;
    if (name == NOT_NCCL || !session_is_recording())
        return launch;
    if (!batch)
        journal_prefer_small_ring();

    struct stream_capture capturing;
    if (driver_is_capturing(stream, &capturing))
        launch.capture = captures_current(&capturing);
    // NCCL first reads NCCL_GRAPH_REGISTER in a capture, so the job may have changed it since.
    if (launch.capture && !launches.last_captured_id)
        lifecycle_review_settings();
    // Marks carry 32 bits of a captured launch's id.
    launch.id = launch.capture ? ++launches.last_captured_id : ++launches.last_id;
    CUdevice device = driver_current_device();
    struct record_launch record = {.time = clock_ticks(),
                                   .capture = launch.capture,
                                   .id = launch.id,
                                   .batch = batch ?: batch_expected_on(stream, device),
                                   .name = name == UNNAMED ? 0 : name,
                                   .stream = (intptr_t)stream,
                                   .device = device};
    gpu_launch_begin(&launch);
    record.clocks = launch.clocks;
    if (launch.capture)
        journal_append_definition(RECORD_CAPTURED_LAUNCH, &record, JOURNAL_WORDS(launch), NULL);
    else
        journal_append(RECORD_LAUNCH, &record, JOURNAL_WORDS(launch));
    return launch;
}

void launches_end(const struct gpu_launch *launch, CUresult result)
{
    if (launch->id)
        gpu_launch_end(launch, result == CUDA_SUCCESS);
}

void launches_forget_after_fork(void)
{
    memset(&launches, 0, sizeof launches);
}
