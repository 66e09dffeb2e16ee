#include "analyzers/model/executions.h"

#include "analyzers/model/aspects.h"
#include "analyzers/model/host.h"
#include "analyzers/model/in_flight.h"
#include "analyzers/model/templates.h"

struct executions {
    struct process *process;
    struct source_reader *reader;
    struct templates templates;
    struct in_flight in_flight;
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
    in_flight_init(&executions->in_flight, process);
    executions->asynchronous = g_hash_table_new(NULL, NULL);
    return executions;
}

void executions_close(struct executions *executions)
{
    source_close(executions->reader);
    templates_clear(&executions->templates);
    in_flight_clear(&executions->in_flight);
    g_hash_table_unref(executions->asynchronous);
    g_free(executions);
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
    struct batch *earlier =
        earlier_id ? in_flight_find(&executions->in_flight, (intptr_t)earlier_id) : NULL;
    if (earlier)
        earlier->asynchronous = false;
    struct batch *batch = in_flight_batch(&executions->in_flight, call->batch);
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
    struct member *member = process_member(executions->process, call->comm);
    if (operation_is_matched(function->operation))
        add_operation(executions, call, member, function->operation);
    if (call->capture)
        return;
    struct thread *thread = host_thread(executions->process->state, call->id);
    // The return that closed the thread's last batch may have been lost.
    struct batch *last =
        thread->batch != call->batch ? in_flight_find(&executions->in_flight, thread->batch) : NULL;
    if (last)
        last->open = false;
    *thread = (struct thread){.call = *call, .function = function, .batch = call->batch};
    host_enter(executions->process, thread);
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
    host_return(executions->process, thread, result);
    struct batch *batch = in_flight_find(&executions->in_flight, call->batch);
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
    for (GList *link = executions->in_flight.unsettled.tail; link; link = link->prev) {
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
    struct thread *thread = host_thread(executions->process->state, result->id);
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
    host_thread(executions->process->state, replay->id)->replay = replay->id;
    EACH (struct batch, batch, batches) {
        batch->open = true;
        for (unsigned i = 0; i < batch->ops->len; i++) {
            BATCH_OP(batch, i)->waited = executions->waited;
            aspects_describe(BATCH_OP(batch, i));
        }
        in_flight_add(&executions->in_flight, batch);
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
        in_flight_on_launch(&executions->in_flight, &record->launch);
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
        in_flight_on_running(&executions->in_flight, &record->running);
        break;
    case RECORD_KERNEL:
        in_flight_on_kernel(&executions->in_flight, &record->kernel);
        break;
    case RECORD_WAIT:
        executions->waited +=
            CLAMP(record->time - record->wait.since, 0, FOREVER - executions->waited);
        break;
    case RECORD_RETIRE:
        if (record->retire.scope == SCOPE_CAPTURE)
            templates_retire(&executions->templates, record->retire.id);
        break;
    default:
        host_observe(process, record);
    }
}

static void finish(struct executions *executions)
{
    struct process *process = executions->process;
    executions->at_end = true;
    process->coverage = executions->reader->coverage;
    process->coverage.last_loss = MAX(process->coverage.last_loss, executions->last_blind_replay);
    templates_mark_live(&executions->templates);
    g_autoptr(GPtrArray) threads = table_values(process->state->threads);
    EACH (struct thread, thread, threads)
        if (thread->call.id && thread->function->operation == OPERATION_CREATE)
            process->creating_since = thread->call.time;
}

static struct batch *next_batch(struct executions *executions)
{
    while (!executions->at_end && !in_flight_is_ready(&executions->in_flight, executions->now)) {
        const struct record *record = source_next(executions->reader);
        if (!record && executions->reader->caught_up)
            return NULL;
        aspects_observe(executions->process, executions->reader, record);
        if (record)
            on_record(executions, record);
        else
            finish(executions);
    }
    return in_flight_take(&executions->in_flight, executions->at_end);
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
