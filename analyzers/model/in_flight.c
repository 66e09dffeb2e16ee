#include "analyzers/model/in_flight.h"

#include "tracer/format/hash.h"

#define CUPTI_PATIENCE (10 * SECOND)

enum {
    MAX_UNSETTLED = 1 << 16
};

void in_flight_init(struct in_flight *in_flight, struct process *process)
{
    *in_flight = (struct in_flight){.process = process,
                                    .batches = g_hash_table_new(NULL, NULL),
                                    .kernel_homes = g_hash_table_new(NULL, NULL)};
}

void in_flight_clear(struct in_flight *in_flight)
{
    g_queue_clear_full(&in_flight->unsettled, (GDestroyNotify)batch_free);
    g_hash_table_unref(in_flight->batches);
    g_hash_table_unref(in_flight->kernel_homes);
}

struct batch *in_flight_find(const struct in_flight *in_flight, int64_t id)
{
    return g_hash_table_lookup(in_flight->batches, KEY(id));
}

struct batch *in_flight_batch(struct in_flight *in_flight, int64_t id)
{
    struct batch *batch = in_flight_find(in_flight, id);
    if (!batch) {
        g_queue_push_tail(&in_flight->unsettled, batch = batch_new(id));
        g_hash_table_insert(in_flight->batches, KEY(id), batch);
    }
    return batch;
}

static void *kernel_key(int64_t launch, int64_t run)
{
    return KEY(hash_mix(hash_mix(0, launch), (uint32_t)run));
}

static void index_kernel(struct in_flight *in_flight, struct batch *batch, unsigned index)
{
    const struct kernel *kernel = BATCH_KERNEL(batch, index);
    g_hash_table_insert(in_flight->kernel_homes, kernel_key(kernel->launch.id, kernel->run), batch);
    in_flight->process->has_kernels = true; // even one that the driver could not name
    in_flight->process->kernels++;
    in_flight->process->unexplained_kernels += kernel->launch.batch == 0;
}

static struct kernel *find_kernel(const struct in_flight *in_flight, int64_t launch, int64_t run)
{
    struct batch *batch = g_hash_table_lookup(in_flight->kernel_homes, kernel_key(launch, run));
    for (unsigned i = 0; batch && i < batch->kernels->len; i++)
        if (BATCH_KERNEL(batch, i)->launch.id == launch)
            return BATCH_KERNEL(batch, i);
    return NULL;
}

void in_flight_add(struct in_flight *in_flight, struct batch *batch)
{
    for (unsigned i = 0; i < batch->kernels->len; i++)
        index_kernel(in_flight, batch, i);
    g_queue_push_tail(&in_flight->unsettled, batch);
}

void in_flight_on_launch(struct in_flight *in_flight, const struct record_launch *launch)
{
    struct batch *batch = in_flight_find(in_flight, launch->batch);
    if (!batch)
        g_queue_push_tail(&in_flight->unsettled, batch = batch_new(0));
    batch_add_launch(batch, launch);
    index_kernel(in_flight, batch, batch->kernels->len - 1);
}

void in_flight_on_running(struct in_flight *in_flight, const struct record_running *record)
{
    struct kernel *kernel = find_kernel(in_flight, record->launch, record->run);
    if (kernel && kernel->state != OP_FINISHED) {
        kernel->state = OP_RUNNING;
        kernel->since = kernel->began = record->time;
        in_flight->process->saw_running = true;
    }
}

void in_flight_on_kernel(struct in_flight *in_flight, const struct record_kernel *record)
{
    in_flight->process->cupti_kernels += record->clock == GPU_CLOCK_CUPTI;
    in_flight->process->marked_kernels += record->clock == GPU_CLOCK_MARKS;
    struct kernel *kernel = find_kernel(in_flight, record->launch, record->run);
    if (!kernel)
        return;
    if (kernel->state != OP_FINISHED)
        kernel->since = record->time;
    kernel->state = OP_FINISHED;
    if (record->clock > kernel->clock && record->clock <= GPU_CLOCK_CUPTI) {
        kernel->clock = record->clock;
        kernel->start = record->start;
        kernel->end = record->end;
    }
}

static bool is_settled(const struct batch *batch, int64_t now)
{
    for (unsigned i = 0; i < batch->kernels->len; i++) {
        const struct kernel *kernel = BATCH_KERNEL(batch, i);
        bool cupti_due = kernel->launch.clocks & GPU_CLOCK_CUPTI &&
                         kernel->clock != GPU_CLOCK_CUPTI && now - kernel->since < CUPTI_PATIENCE;
        if (kernel->state == OP_QUEUED || kernel->state == OP_RUNNING || cupti_due)
            return false;
    }
    return !batch->open && !batch->asynchronous;
}

bool in_flight_is_ready(const struct in_flight *in_flight, int64_t now)
{
    const GQueue *unsettled = &in_flight->unsettled;
    return unsettled->length >= MAX_UNSETTLED ||
           (unsettled->head && is_settled(unsettled->head->data, now));
}

struct batch *in_flight_take(struct in_flight *in_flight, bool at_end)
{
    struct batch *batch = g_queue_pop_head(&in_flight->unsettled);
    if (!batch)
        return NULL;
    if (in_flight_find(in_flight, batch->id) == batch)
        g_hash_table_remove(in_flight->batches, KEY(batch->id));
    // Before the end, an unfinished batch is one that could not be waited for, not one that hung.
    batch->open &= at_end;
    for (unsigned i = 0; i < batch->kernels->len; i++) {
        struct kernel *kernel = BATCH_KERNEL(batch, i);
        g_hash_table_remove(in_flight->kernel_homes, kernel_key(kernel->launch.id, kernel->run));
        if (!at_end && kernel->state != OP_FINISHED)
            kernel->state = OP_ENQUEUED;
    }
    batch_resolve(batch, ++in_flight->taken);
    return batch;
}
