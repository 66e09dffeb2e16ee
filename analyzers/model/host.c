#include "analyzers/model/host.h"

#include <string.h>

#include "analyzers/model/nccl_terms.h"

// A job aborts its communicators one by one, and each can take a while.
#define ABORT_RUN (60 * SECOND)

enum {
    MAX_ERRORS = 32
};

static void free_error(struct error *error)
{
    g_free(error->message);
    g_free(error);
}

struct host *host_new(void)
{
    struct host *host = g_new0(struct host, 1);
    host->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    host->thread_numbers = g_hash_table_new(NULL, NULL);
    host->blocked = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    host->seen_stopped = g_hash_table_new(NULL, NULL);
    host->errors = g_ptr_array_new_with_free_func((GDestroyNotify)free_error);
    return host;
}

void host_free(struct host *host)
{
    g_hash_table_unref(host->threads);
    g_hash_table_unref(host->thread_numbers);
    g_hash_table_unref(host->blocked);
    g_hash_table_unref(host->seen_stopped);
    g_ptr_array_unref(host->errors);
    g_free(host);
}

struct thread *host_thread(struct host *host, int64_t call_id)
{
    void *key = KEY(call_id >> CALL_ID_THREAD_SHIFT);
    struct thread *thread = g_hash_table_lookup(host->threads, key);
    if (!thread)
        g_hash_table_insert(host->threads, key, thread = g_new0(struct thread, 1));
    return thread;
}

static void add_error(struct host *host, struct error error)
{
    if (host->errors->len == MAX_ERRORS)
        g_ptr_array_remove_index(host->errors, MAX_ERRORS / 2);
    struct error *copy = g_new(struct error, 1);
    *copy = error;
    g_ptr_array_add(host->errors, copy);
}

static void enter_creation(struct process *process, const struct record_call *call)
{
    struct member *parent = process_member(process, call->comm);
    struct member *made = process_member(process, call->number);
    if (made)
        made->joining = (struct joining){.since = call->time, .batch = call->batch};
    // A split with no colour makes nothing, and counts all the same.
    if (parent && !made)
        parent->splits++;
    else if (parent && made->record.origin == ORIGIN_SPLIT)
        parent->splits = CLAMP(made->record.occurrence, 0, FOREVER) + 1;
}

void host_enter(struct process *process, const struct thread *thread)
{
    const struct record_call *call = &thread->call;
    enum operation operation = thread->function->operation;
    struct member *member = process_member(process, call->comm);
    if (operation == OPERATION_CREATE)
        enter_creation(process, call);
    if (member && (operation == OPERATION_ABORT || operation == OPERATION_REVOKE)) {
        member->gave_up = member->gave_up ?: call->time;
        if (call->time - process->aborted > ABORT_RUN)
            process->aborted = call->time;
    }
    if (member && (operation == OPERATION_ABORT || operation == OPERATION_DESTROY))
        member->left = call->time;
}

// True if the call, or the group that it ends, was creating a communicator.
static bool end_creations(struct process *process, const struct thread *thread,
                          const struct record_result *result)
{
    const struct record_call *call = &thread->call;
    enum operation operation = thread->function->operation;
    bool any = operation == OPERATION_CREATE;
    if (any ? call->id != call->batch : operation != OPERATION_GROUP_END || call->count != 0)
        return any;
    // The newest are last, and this runs at the end of every group.
    for (unsigned i = process->members->len; i-- > 0;) {
        struct member *member = process->members->pdata[i];
        struct joining *joining = &member->joining;
        if (joining->since && joining->batch != call->batch && joining->until)
            break;
        if (joining->batch != call->batch)
            continue;
        any = true;
        joining->in_background = result->result == RESULT_IN_PROGRESS;
        joining->failed = result_is_failure(result->result);
        joining->until = result->time;
    }
    return any;
}

void host_return(struct process *process, const struct thread *thread,
                 const struct record_result *result)
{
    bool creates = end_creations(process, thread, result);
    struct member *member = process_member(process, thread->call.comm);
    if (member && thread->function->operation == OPERATION_DESTROY && result->result == 0)
        member->is_destroyed = true;
    if (result_is_failure(result->result))
        add_error(process->state, (struct error){.time = result->time,
                                                 .result = result->result,
                                                 .where = thread->function->name,
                                                 .member = member,
                                                 .in_creation = creates});
}

static void on_async_error(struct process *process, const struct record_async_error *record)
{
    struct member *member = process_member(process, record->comm);
    bool creates = member && !member->record.ready;
    if (member)
        member->broke = member->broke ?: record->time;
    add_error(process->state, (struct error){.time = record->time,
                                             .result = record->result,
                                             .where = "ncclCommGetAsyncError",
                                             .member = member,
                                             .in_creation = creates});
}

static void on_message(struct host *host, const struct record *record)
{
    struct error *last = host->errors->len ? host->errors->pdata[host->errors->len - 1] : NULL;
    if (last && !last->message && record->text_size)
        last->message = g_strstrip(record_dup_text(record));
}

static void on_blocked(struct host *host, const struct record *record)
{
    g_autofree char *name = record_dup_text(record);
    size_t size = strlen(name) + 1;
    struct blocked_call *blocked = g_malloc(sizeof *blocked + size);
    blocked->record = record->blocked;
    blocked->until = 0;
    blocked->thread = (intptr_t)g_hash_table_lookup(host->thread_numbers, KEY(record->blocked.tid));
    memcpy(blocked->name, name, size);
    g_hash_table_insert(host->blocked, KEY(record->blocked.tid), blocked);
}

// A long one may prove to have been ended by an abort.
static void on_unblocked(struct host *host, const struct record_unblocked *record)
{
    struct blocked_call *blocked = g_hash_table_lookup(host->blocked, KEY(record->tid));
    if (blocked && record->time - blocked->record.since >= SECOND)
        blocked->until = record->time;
    else
        g_hash_table_remove(host->blocked, KEY(record->tid));
}

void host_observe(struct process *process, const struct record *record)
{
    struct host *host = process->state;
    switch (record->type) {
    case RECORD_THREAD:
        g_hash_table_insert(host->thread_numbers, KEY(record->thread.tid),
                            KEY(record->thread.number));
        break;
    case RECORD_BLOCKED:
        on_blocked(host, record);
        break;
    case RECORD_UNBLOCKED:
        on_unblocked(host, &record->unblocked);
        break;
    case RECORD_ASYNC_ERROR:
        on_async_error(process, &record->async_error);
        break;
    case RECORD_MESSAGE:
        on_message(host, record);
        break;
    case RECORD_GPU_ERROR:
        if (!process->gpu_error.time)
            process->gpu_error = (struct error){.time = record->time,
                                                .result = record->gpu_error.result,
                                                .where = "the CUDA driver"};
        break;
    case RECORD_SIGNAL:
        host->signal = host->signal.number ? host->signal : record->signal;
        break;
    case RECORD_STOPPED:
        g_hash_table_insert(host->seen_stopped, KEY(record->stopped.other),
                            KEY(record->stopped.stopped ? record->time : 0));
        break;
    default:
        break;
    }
}

// Work that was issued after the error went through, where the error would have stopped it.
static bool got_over(const struct process *process, const struct error *error)
{
    bool is_local = error->result == RESULT_INVALID_ARGUMENT || !error->member;
    EACH (struct member, member, process->members)
        if (member->last_through > error->time &&
            (is_local || member == error->member || member->record.time > error->time))
            return true;
    return false;
}

void host_conclude(struct process *process, int64_t downfall)
{
    g_autoptr(GPtrArray) calls = table_values(process->state->blocked);
    EACH (struct blocked_call, call, calls)
        if (call->until ? call->until < downfall : process_ended_well(process))
            g_hash_table_remove(process->state->blocked, KEY(call->record.tid));
    EACH (struct error, error, process->state->errors) {
        struct error *first =
            got_over(process, error) ? &process->handled_error : &process->first_error;
        if (!first->time)
            *first = *error;
    }
}
