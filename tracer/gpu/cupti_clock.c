#include "tracer/gpu/cupti_clock.h"

#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tracer/format/hash.h"
#include "tracer/gpu/graph_marks.h"
#include "tracer/journal.h"
#include "tracer/loader.h"

enum {
    BUFFER_BYTES = 256 << 10,
    MAX_BUFFERS = 16,
    TIE_SETS = 2048,
    TIE_WAYS = 8,
};

// Versions 5 to 11 of the record agree on every field read here.
typedef CUpti_ActivityKernel9 kernel_activity;

// clang-format off
#define CUPTI_TABLE(C) \
    C(cuptiSubscribe) C(cuptiUnsubscribe) C(cuptiEnableCallback) C(cuptiGetTimestamp) \
    C(cuptiGetVersion) C(cuptiActivityRegisterCallbacks) C(cuptiActivityEnable) \
    C(cuptiActivityDisable) C(cuptiActivityFlushAll) C(cuptiActivityGetNextRecord)
// clang-format on

#define MEMBER(name) __typeof__(name) *name;
static struct cupti_functions {
    CUPTI_TABLE(MEMBER)
} cupti;

atomic_bool cupti_clock_is_on;
static THREAD_LOCAL int64_t expected_launch;

static struct {
    pthread_mutex_t control; // over starting, flushing and stopping
    bool stopped;
    CUpti_SubscriberHandle subscriber;
    atomic_int buffers_out;
    pthread_mutex_t ties_lock;
    struct tie {
        uint32_t correlation;
        int64_t launch;
    } (*ties)[TIE_WAYS];
} state;

static struct tie *tie_set(uint32_t correlation)
{
    return state.ties[hash_mix(0, correlation) % TIE_SETS];
}

static void CUPTIAPI on_launch(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId function,
                               const void *data)
{
    (void)user, (void)function;
    const CUpti_CallbackData *call = data;
    if (!expected_launch || domain != CUPTI_CB_DOMAIN_DRIVER_API ||
        call->callbackSite != CUPTI_API_ENTER)
        return;
    pthread_mutex_lock(&state.ties_lock);
    struct tie *set = tie_set(call->correlationId);
    struct tie *oldest = set;
    for (struct tie *tie = set; tie < set + TIE_WAYS; tie++)
        oldest = tie->launch < oldest->launch ? tie : oldest;
    if (oldest->launch)
        journal_count_loss(LOSS_GPU_TIMES, 1);
    *oldest = (struct tie){call->correlationId, expected_launch};
    pthread_mutex_unlock(&state.ties_lock);
}

static int64_t untie(uint32_t correlation)
{
    int64_t launch = 0;
    pthread_mutex_lock(&state.ties_lock);
    struct tie *set = tie_set(correlation);
    for (struct tie *tie = set; tie < set + TIE_WAYS && !launch; tie++) {
        if (tie->correlation == correlation) {
            launch = tie->launch;
            tie->launch = 0;
        }
    }
    pthread_mutex_unlock(&state.ties_lock);
    return launch;
}

// With no buffer CUPTI drops records, which is what bounds memory during a stall.
static void CUPTIAPI lend_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = state.buffers_out < MAX_BUFFERS ? malloc(BUFFER_BYTES) : NULL;
    *size = *buffer ? BUFFER_BYTES : 0;
    *max_records = 0;
    state.buffers_out += *buffer != NULL;
}

static void CUPTIAPI read_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                 size_t valid_size)
{
    (void)context, (void)stream, (void)size;
    if (!buffer)
        return;
    journal_prefer_small_ring();
    uint64_t cupti_now = 0;
    cupti.cuptiGetTimestamp(&cupti_now);
    int64_t offset = clock_nanos() - (int64_t)cupti_now;
    CUpti_Activity *activity = NULL;
    while (cupti.cuptiActivityGetNextRecord(buffer, valid_size, &activity) == CUPTI_SUCCESS) {
        if (activity->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            continue;
        const kernel_activity *kernel = (const void *)activity;
        int64_t launch = kernel->graphId ? 0 : untie(kernel->correlationId);
        if (launch && kernel->start && kernel->end >= kernel->start)
            JOURNAL_EVENT(kernel, .clock = GPU_CLOCK_CUPTI, .launch = launch,
                          .start = (int64_t)kernel->start + offset,
                          .end = (int64_t)kernel->end + offset);
    }
    free(buffer);
    state.buffers_out--;
}

static void *open_cupti(bool may_load)
{
    void *library = loader_open_loaded("libcupti");
    int version = 0;
    if (library || !may_load || driver.version(&version) != CUDA_SUCCESS)
        return library;
    if (version >= 13000)
        library = dlopen("libcupti.so.13", RTLD_LAZY);
    return library ?: dlopen("libcupti.so.12", RTLD_LAZY);
}

static bool bind_cupti(bool may_load)
{
    void *library = open_cupti(may_load);
    bool complete = library;
#define BIND(name) complete = complete && (cupti.name = loader_lookup(library, #name));
    CUPTI_TABLE(BIND)
    dlerror();
    return complete;
}

static bool subscribe(void)
{
    // Only a subscriber learns a launch's correlation id without tracing every driver call.
    if (cupti.cuptiSubscribe(&state.subscriber, on_launch, NULL) != CUPTI_SUCCESS)
        return false;
    if (cupti.cuptiEnableCallback(1, state.subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                                  CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) == CUPTI_SUCCESS &&
        cupti.cuptiEnableCallback(1, state.subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                                  CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx) == CUPTI_SUCCESS &&
        cupti.cuptiActivityRegisterCallbacks(lend_buffer, read_buffer) == CUPTI_SUCCESS &&
        cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS)
        return true;
    cupti.cuptiUnsubscribe(state.subscriber);
    return false;
}

enum gpu_clock_reason cupti_clock_start(bool may_load)
{
    // Nsight and similar tools are injected by the driver, and bring a CUPTI of their own.
    if (getenv("CUDA_INJECTION64_PATH"))
        return REASON_CUPTI_TAKEN;
    if (!bind_cupti(may_load))
        return REASON_NO_CUPTI;
    pthread_mutex_lock(&state.control);
    cupti_clock_is_on =
        !state.stopped && (state.ties = calloc(TIE_SETS, sizeof *state.ties)) && subscribe();
    uint32_t version;
    if (cupti_clock_is_on && cupti.cuptiGetVersion(&version) == CUPTI_SUCCESS)
        journal_fact(FACT_VERSION, SOURCE_LAGGARD, "cupti=%u", version);
    pthread_mutex_unlock(&state.control);
    return cupti_clock_is_on ? REASON_CHOSEN : REASON_CUPTI_TAKEN;
}

void cupti_clock_expect(int64_t launch)
{
    expected_launch = launch;
}

void cupti_clock_flush(void)
{
    pthread_mutex_lock(&state.control);
    if (cupti_clock_is_on)
        cupti.cuptiActivityFlushAll(0);
    pthread_mutex_unlock(&state.control);
}

bool cupti_clock_stop(void)
{
    pthread_mutex_lock(&state.control);
    state.stopped = true;
    bool was_on = atomic_exchange(&cupti_clock_is_on, false);
    if (was_on) {
        cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
        cupti.cuptiActivityFlushAll(0);
        // A buffer left out would be handed to the next client, which does not know it.
        if (state.buffers_out > 0)
            cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        cupti.cuptiUnsubscribe(state.subscriber);
    }
    pthread_mutex_unlock(&state.control);
    return was_on;
}

void cupti_clock_forget_after_fork(void)
{
    bool used = state.stopped || cupti_clock_is_on;
    memset(&state, 0, sizeof state);
    state.stopped = used;
    cupti_clock_is_on = false;
}

bool cupti_record_is_mark(const void *activity)
{
    const kernel_activity *kernel = activity;
    return (kernel->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ||
            kernel->kind == CUPTI_ACTIVITY_KIND_KERNEL) &&
           kernel->name && strcmp(kernel->name, GRAPH_MARK_KERNEL) == 0;
}
