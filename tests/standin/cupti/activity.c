/* Kernel records: placed in the client's buffer at launch, and given their times at the end. */
#include "tests/standin/cupti/activity.h"
#include "tests/standin/support.h"

#include <stdatomic.h>

typedef CUpti_ActivityKernel9 kernel_record;

struct buffer {
    struct buffer *next;
    kernel_record *records; /* NULL once the client has them back */
    size_t size, used, unfinished;
};

struct token {
    struct buffer *buffer;
    size_t index;
};

/* Taken before `lock`, so that a flush ends only after deliveries on other threads. */
static pthread_mutex_t delivery_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static struct buffer *buffers; /* oldest first */
static atomic_bool enabled;
static atomic_size_t dropped;

static bool is_full(const struct buffer *buffer)
{
    return (buffer->used + 1) * sizeof(kernel_record) > buffer->size;
}

static struct buffer *buffer_with_room(void)
{
    struct buffer **link = &buffers;
    for (; *link; link = &(*link)->next)
        if (!is_full(*link))
            return *link;

    uint8_t *memory = NULL;
    size_t size = 0, max_records = 0;
    if (request)
        request(&memory, &size, &max_records);
    if (!memory || size < sizeof(kernel_record))
        return NULL;
    *link = duplicate(&(struct buffer){.records = (void *)memory, .size = size}, sizeof **link);
    return *link;
}

enum delivery {
    FULL_AND_FINISHED,
    FINISHED,
    ALL,
};

static bool deliver_one(enum delivery which)
{
    pthread_mutex_lock(&lock);
    struct buffer **link = &buffers;
    while (*link && which != ALL && ((*link)->unfinished || (which != FINISHED && !is_full(*link))))
        link = &(*link)->next;
    struct buffer *buffer = *link, taken = {0};
    if (buffer) {
        taken = *buffer;
        *link = buffer->next;
        buffer->records = NULL;
        if (!buffer->unfinished)
            free(buffer);
    }
    CUpti_BuffersCallbackCompleteFunc callback = complete;
    pthread_mutex_unlock(&lock);

    if (taken.records)
        callback(NULL, 0, (uint8_t *)taken.records, taken.size, taken.used * sizeof(kernel_record));
    return taken.records != NULL;
}

static void deliver(enum delivery which)
{
    pthread_mutex_lock(&delivery_lock);
    while (deliver_one(which))
        continue;
    pthread_mutex_unlock(&delivery_lock);
}

void *activity_kernel_queued(const struct queued_kernel *kernel)
{
    if (!enabled)
        return NULL;
    struct token *token = NULL;
    pthread_mutex_lock(&lock);
    struct buffer *buffer = buffer_with_room();
    if (buffer) {
        token = duplicate(&(struct token){buffer, buffer->used}, sizeof *token);
        buffer->unfinished++;
        buffer->records[buffer->used++] = (kernel_record){
            .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            .name = kernel->name,
            .correlationId = kernel->correlation,
            .graphId = kernel->graph,
            .deviceId = kernel->device,
            .contextId = kernel->device + 1,
            .streamId = kernel->stream,
        };
    } else {
        dropped++;
    }
    pthread_mutex_unlock(&lock);
    return token;
}

void activity_kernel_finished(void *token, uint64_t start_ns, uint64_t end_ns)
{
    struct token place = *(struct token *)token;
    struct buffer *buffer = place.buffer;
    free(token);

    pthread_mutex_lock(&lock);
    bool was_last = --buffer->unfinished == 0;
    bool is_due = was_last && is_full(buffer);
    if (buffer->records) {
        buffer->records[place.index].start = start_ns;
        buffer->records[place.index].end = end_ns;
    } else if (was_last) {
        free(buffer);
    }
    pthread_mutex_unlock(&lock);
    if (is_due)
        deliver(FULL_AND_FINISHED);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                           CUpti_BuffersCallbackCompleteFunc on_complete)
{
    if (!on_request || !on_complete)
        return CUPTI_ERROR_INVALID_PARAMETER;
    pthread_mutex_lock(&lock);
    request = on_request;
    complete = on_complete;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        enabled = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        enabled = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    deliver(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED ? ALL : FINISHED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_size, CUpti_Activity **record)
{
    size_t offset = *record ? (uint8_t *)*record - buffer + sizeof(kernel_record) : 0;
    if (offset + sizeof(kernel_record) > valid_size)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)(buffer + offset);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
    (void)context;
    (void)stream;
    *count = atomic_exchange(&dropped, 0);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *time_ns)
{
    *time_ns = clock_ns(CLOCK_REALTIME);
    return CUPTI_SUCCESS;
}
