#include "analyzers/model/executions.h"

#include "analyzers/model/aspects.h"
#include "analyzers/model/templates.h"
#include "tracer/format/hash.h"

#define CUPTI_PATIENCE (10 * SECOND)

enum {
    MAX_UNSETTLED = 1 << 16
};

// What one of the job's threads is in the middle of.
struct thread {
    struct record_call call; // id is 0 between calls
    const struct function *function;
    int64_t replay;
    int64_t batch;
};

struct executions {
    struct process *process;
    struct source_reader *reader;
    struct templates templates;
    GQueue unsettled;
    GHashTable *batches;      // eager ones, by id
    GHashTable *kernel_homes; // the batch of each launch and run
    GHashTable *threads;
    GHashTable *asynchronous; // each member's last such batch
    int64_t now;
    int64_t waited;
    int64_t last_blind_replay; // of a capture that is not in the trace
    bool at_end;
    struct batch *settled;
    unsigned handed_out;
};

struct executions *executions_open(struct process *process)
{
    struct executions *executions = g_new0(struct executions, 1);
    executions->process = process;
    executions->reader = source_open(process->source, false);
    templates_init(&executions->templates);
    executions->batches = g_hash_table_new(NULL, NULL);
    executions->kernel_homes = g_hash_table_new(NULL, NULL);
    executions->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    executions->asynchronous = g_hash_table_new(NULL, NULL);
    return executions;
}

void executions_close(struct executions *executions)
{
    source_close(executions->reader);
    templates_clear(&executions->templates);
    g_hash_table_unref(executions->batches);
    g_hash_table_unref(executions->kernel_homes);
    g_hash_table_unref(executions->threads);
    g_hash_table_unref(executions->asynchronous);
    g_free(executions);
}

static struct thread *thread_of(struct executions *executions, int64_t call_id)
{
    void *key = KEY(call_id >> CALL_ID_THREAD_SHIFT);
    struct thread *thread = g_hash_table_lookup(executions->threads, key);
    if (!thread)
        g_hash_table_insert(executions->threads, key, thread = g_new0(struct thread, 1));
    return thread;
}

static struct batch *find_batch(struct executions *executions, int64_t id)
{
    return g_hash_table_lookup(executions->batches, KEY(id));
}

static struct batch *batch_for(struct executions *executions, int64_t id)
{
    struct batch *batch = find_batch(executions, id);
    if (!batch) {
        g_queue_push_tail(&executions->unsettled, batch = batch_new(id));
        g_hash_table_insert(executions->batches, KEY(id), batch);
    }
    return batch;
}

static void *kernel_key(int64_t launch, int64_t run)
{
    return KEY(hash_mix(hash_mix(0, launch), (uint32_t)run));
}

static void index_kernel(struct executions *executions, struct batch *batch, unsigned index)
{
    const struct kernel *kernel = BATCH_KERNEL(batch, index);
    g_hash_table_insert(executions->kernel_homes, kernel_key(kernel->launch.id, kernel->run),
                        batch);
    executions->process->has_kernels = true; // even one that the driver could not name
    executions->process->kernels++;
    executions->process->unexplained_kernels += kernel->launch.batch == 0;
}

static struct kernel *find_kernel(struct executions *executions, int64_t launch, int64_t run)
{
    struct batch *batch = g_hash_table_lookup(executions->kernel_homes, kernel_key(launch, run));
    for (unsigned i = 0; batch && i < batch->kernels->len; i++)
        if (BATCH_KERNEL(batch, i)->launch.id == launch)
            return BATCH_KERNEL(batch, i);
    return NULL;
}

static struct member *member_of(const struct executions *executions, int64_t comm)
{
    return g_hash_table_lookup(executions->process->member_ids, KEY(comm));
}

static void add_operation(struct executions *executions, const struct record_call *call,
                          struct member *member, enum operation operation)
{
    if (!member || !member->comm || call->number <= 0 || call->number >= FOREVER / 2) {
        executions->process->untracked_calls++;
        return;
    }
    if (call->capture) {
        templates_add_call(&executions->templates, call, member, operation);
        return;
    }
    // A job may use a non-blocking communicator again only after its launches are done.
    void *earlier_id = g_hash_table_lookup(executions->asynchronous, member);
    struct batch *earlier = earlier_id ? find_batch(executions, (intptr_t)earlier_id) : NULL;
    if (earlier)
        earlier->asynchronous = false;
    struct batch *batch = batch_for(executions, call->batch);
    batch->open = true;
    batch_add_call(batch, call, member, operation);
    BATCH_OP(batch, batch->ops->len - 1)->waited = executions->waited;
    aspects_describe(BATCH_OP(batch, batch->ops->len - 1));
}

static void on_call(struct executions *executions, const struct record_call *call)
{
    const struct function *function =
        g_hash_table_lookup(executions->process->functions, KEY(call->function));
    if (!function)
        return;
    struct member *member = member_of(executions, call->comm);
    if (operation_is_matched(function->operation))
        add_operation(executions, call, member, function->operation);
    if (call->capture)
        return;
    struct thread *thread = thread_of(executions, call->id);
    // The return that closed the thread's last batch may have been lost.
    struct batch *last =
        thread->batch != call->batch ? find_batch(executions, thread->batch) : NULL;
    if (last)
        last->open = false;
    *thread = (struct thread){.call = *call, .function = function, .batch = call->batch};
    bool aborts = function->operation == OPERATION_ABORT;
    if (member && (aborts || function->operation == OPERATION_REVOKE))
        member->gave_up = member->gave_up ?: call->time;
    if (member && (aborts || function->operation == OPERATION_DESTROY))
        member->left = call->time;
}

static void note_error(struct error *first, int64_t time, int64_t result, const char *where)
{
    if (!first->time)
        *first = (struct error){time, result, where};
}

static void close_batch(struct executions *executions, struct batch *batch,
                        const struct record_result *result)
{
    batch->open = false;
    batch->returned = result->time;
    batch->asynchronous = result->result == RESULT_IN_PROGRESS;
    for (unsigned i = 0; batch->asynchronous && i < batch->ops->len; i++)
        g_hash_table_insert(executions->asynchronous, BATCH_OP(batch, i)->member, KEY(batch->id));
}

static void on_call_return(struct executions *executions, struct thread *thread,
                           const struct record_result *result)
{
    const struct record_call *call = &thread->call;
    enum operation operation = thread->function->operation;
    bool failed = result_is_failure(result->result);
    if (failed)
        note_error(&executions->process->first_error, result->time, result->result,
                   thread->function->name);
    struct batch *batch = find_batch(executions, call->batch);
    if (!batch)
        return;
    bool ends_group = (operation == OPERATION_GROUP_END || operation == OPERATION_GROUP_DISCARD) &&
                      call->count == 0;
    unsigned size = batch->ops->len;
    if (ends_group && (failed || operation == OPERATION_GROUP_DISCARD))
        g_array_set_size(batch->ops, 0);
    else if (failed && size > 0 && BATCH_OP(batch, size - 1)->call == call->id)
        g_array_set_size(batch->ops, size - 1);
    if (ends_group || call->id == call->batch)
        close_batch(executions, batch, result);
}

static void on_replay_return(struct executions *executions, const struct record_result *result)
{
    for (GList *link = executions->unsettled.tail; link; link = link->prev) {
        struct batch *batch = link->data;
        if (batch->id != result->id &&
            batch->id >> CALL_ID_THREAD_SHIFT == result->id >> CALL_ID_THREAD_SHIFT)
            break;
        if (batch->id != result->id)
            continue;
        batch->open = false;
        batch->returned = result->time;
        if (result->result != 0) {
            g_array_set_size(batch->ops, 0);
            for (unsigned i = 0; i < batch->kernels->len; i++)
                BATCH_KERNEL(batch, i)->state = OP_ENQUEUED;
        }
    }
}

static void on_return(struct executions *executions, const struct record_result *result)
{
    struct thread *thread = thread_of(executions, result->id);
    if (thread->function && thread->call.id == result->id)
        on_call_return(executions, thread, result);
    else if (thread->replay == result->id)
        on_replay_return(executions, result);
    thread->call.id = thread->replay = 0;
}

static void on_replay(struct executions *executions, const struct record_replay *replay)
{
    g_autoptr(GPtrArray) batches = g_ptr_array_new();
    if (!templates_expand(&executions->templates, replay, batches))
        executions->last_blind_replay = replay->time;
    thread_of(executions, replay->id)->replay = replay->id;
    EACH (struct batch, batch, batches) {
        batch->open = true;
        for (unsigned i = 0; i < batch->ops->len; i++) {
            BATCH_OP(batch, i)->waited = executions->waited;
            aspects_describe(BATCH_OP(batch, i));
        }
        for (unsigned i = 0; i < batch->kernels->len; i++)
            index_kernel(executions, batch, i);
        g_queue_push_tail(&executions->unsettled, batch);
    }
}

static void on_launch(struct executions *executions, const struct record_launch *launch)
{
    struct batch *batch = find_batch(executions, launch->batch);
    if (!batch)
        g_queue_push_tail(&executions->unsettled, batch = batch_new(0));
    batch_add_launch(batch, launch);
    index_kernel(executions, batch, batch->kernels->len - 1);
}

static void on_kernel(struct executions *executions, const struct record_kernel *record)
{
    executions->process->cupti_kernels += record->clock == GPU_CLOCK_CUPTI;
    executions->process->marked_kernels += record->clock == GPU_CLOCK_MARKS;
    struct kernel *kernel = find_kernel(executions, record->launch, record->run);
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

static void on_running(struct executions *executions, const struct record_running *record)
{
    struct kernel *kernel = find_kernel(executions, record->launch, record->run);
    if (kernel && kernel->state != OP_FINISHED) {
        kernel->state = OP_RUNNING;
        kernel->since = record->time;
    }
}

static void on_record(struct executions *executions, const struct record *record)
{
    struct process *process = executions->process;
    executions->now = MAX(executions->now, record->time);
    switch (record->type) {
    case RECORD_CALL:
    case RECORD_CAPTURED_CALL:
        on_call(executions, &record->call);
        break;
    case RECORD_RETURN:
        on_return(executions, &record->result);
        break;
    case RECORD_LAUNCH:
        on_launch(executions, &record->launch);
        break;
    case RECORD_CAPTURED_LAUNCH:
        templates_add_launch(&executions->templates, &record->launch);
        break;
    case RECORD_REPLAY_SPAN:
        templates_add_span(&executions->templates, &record->replay_span);
        break;
    case RECORD_REPLAY:
        on_replay(executions, &record->replay);
        break;
    case RECORD_RUNNING:
        on_running(executions, &record->running);
        break;
    case RECORD_KERNEL:
        on_kernel(executions, &record->kernel);
        break;
    case RECORD_WAIT:
        executions->waited +=
            CLAMP(record->time - record->wait.since, 0, FOREVER - executions->waited);
        break;
    case RECORD_RETIRE:
        if (record->retire.scope == SCOPE_CAPTURE)
            templates_retire(&executions->templates, record->retire.id);
        break;
    case RECORD_ASYNC_ERROR:
        note_error(&process->first_error, record->time, record->async_error.result,
                   "ncclCommGetAsyncError");
        break;
    case RECORD_GPU_ERROR:
        note_error(&process->gpu_error, record->time, record->gpu_error.result, "the CUDA driver");
        break;
    default:
        break;
    }
}

static bool is_settled(const struct executions *executions, const struct batch *batch)
{
    for (unsigned i = 0; i < batch->kernels->len; i++) {
        const struct kernel *kernel = BATCH_KERNEL(batch, i);
        bool cupti_due = kernel->launch.clocks & GPU_CLOCK_CUPTI &&
                         kernel->clock != GPU_CLOCK_CUPTI &&
                         executions->now - kernel->since < CUPTI_PATIENCE;
        if (kernel->state == OP_QUEUED || kernel->state == OP_RUNNING || cupti_due)
            return false;
    }
    return !batch->open && !batch->asynchronous;
}

static void finish(struct executions *executions)
{
    struct process *process = executions->process;
    executions->at_end = true;
    process->coverage = executions->reader->coverage;
    process->coverage.last_loss = MAX(process->coverage.last_loss, executions->last_blind_replay);
    GHashTableIter each;
    g_hash_table_iter_init(&each, executions->threads);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct thread *thread = value;
        if (thread->call.id && thread->function->operation == OPERATION_CREATE)
            process->creating_since = thread->call.time;
    }
}

static struct batch *next_batch(struct executions *executions)
{
    GQueue *unsettled = &executions->unsettled;
    while (!executions->at_end && unsettled->length < MAX_UNSETTLED &&
           !(unsettled->head && is_settled(executions, unsettled->head->data))) {
        const struct record *record = source_next(executions->reader);
        if (!record && executions->reader->caught_up)
            return NULL;
        aspects_observe(executions->process, executions->reader, record);
        if (record)
            on_record(executions, record);
        else
            finish(executions);
    }
    struct batch *batch = g_queue_pop_head(unsettled);
    if (!batch)
        return NULL;
    if (find_batch(executions, batch->id) == batch)
        g_hash_table_remove(executions->batches, KEY(batch->id));
    // Before the end, an unfinished batch is one that could not be waited for, not one that hung.
    batch->open &= executions->at_end;
    for (unsigned i = 0; i < batch->kernels->len; i++) {
        struct kernel *kernel = BATCH_KERNEL(batch, i);
        g_hash_table_remove(executions->kernel_homes, kernel_key(kernel->launch.id, kernel->run));
        if (!executions->at_end && kernel->state != OP_FINISHED)
            kernel->state = OP_ENQUEUED;
    }
    batch_resolve(batch);
    return batch;
}

struct source_reader *executions_reader(const struct executions *executions)
{
    return executions->reader;
}

bool executions_next(struct executions *executions, struct op *op)
{
    while (!executions->settled || executions->handed_out == executions->settled->ops->len) {
        g_clear_pointer(&executions->settled, batch_free);
        executions->handed_out = 0;
        if (!(executions->settled = next_batch(executions)))
            return false;
    }
    *op = *BATCH_OP(executions->settled, executions->handed_out++);
    return true;
}
