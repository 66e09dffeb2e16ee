#include "interpose/calls.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "interpose/captures.h"
#include "interpose/checks.h"
#include "interpose/errors.h"
#include "interpose/launches.h"
#include "interpose/lifecycle.h"
#include "interpose/memory.h"
#include "tracer/background.h"
#include "tracer/session.h"
#include "tracer/sites.h"

struct calling_thread {
    int64_t last_id;
    unsigned group_depth;
    int64_t batch;
    // The call under way.
    const struct nccl_copy *copy;
    enum nccl_function function;
    int64_t id;
    struct comm *comm;
    size_t taken_before;
    // Counters that the open batch has advanced, to put back if NCCL runs none of it.
    op_counter **taken;
    size_t taken_count;
    size_t taken_capacity;
    struct checks checks;
    struct site_cache sites;
};

static THREAD_LOCAL struct calling_thread *self;
static pthread_key_t thread_exit;
static bool has_thread_exit;
static _Atomic int64_t thread_count;

static void free_thread(void *unused)
{
    (void)unused;
    if (self) {
        free(self->taken);
        checks_close(&self->checks);
    }
    free(self);
    self = NULL;
}

static void create_thread_exit(void)
{
    has_thread_exit = pthread_key_create(&thread_exit, free_thread) == 0;
}

static bool have_self(void)
{
    if (__builtin_expect(self != NULL, 1))
        return true;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_thread_exit);
    if (!(self = calloc(1, sizeof *self)))
        return false;
    if (has_thread_exit)
        pthread_setspecific(thread_exit, self);
    checks_open(&self->checks);
    int64_t number = thread_count++ % (1 << 22) + 1;
    self->last_id = number << CALL_ID_THREAD_SHIFT;
    JOURNAL_EVENT(thread, .number = number, .tid = syscall(SYS_gettid));
    memory_publish();
    return true;
}

static int64_t take_number(op_counter *counter)
{
    if (!counter)
        return 0;
    if (self->taken_count == self->taken_capacity) {
        size_t capacity = 2 * self->taken_capacity + 64;
        op_counter **grown = realloc(self->taken, capacity * sizeof *grown);
        if (!grown)
            return ++*counter;
        self->taken = grown;
        self->taken_capacity = capacity;
    }
    self->taken[self->taken_count++] = counter;
    return atomic_fetch_add_explicit(counter, 1, memory_order_relaxed) + 1;
}

static void give_back_numbers(size_t keep)
{
    while (self->taken_count > keep)
        --*self->taken[--self->taken_count];
}

static void number_operation(const struct call *call, struct record_call *record)
{
    struct comm *comm = self->comm;
    if (!comm->ready)
        creation_complete(comm);
    if (comm->nonblocking)
        launches_expect(call->stream, comm->device, self->batch);
    int64_t channel = operation_channel(call->operation, call->peer);
    op_counter *counter = comm_counter(comm, channel);
    struct stream_capture capturing;
    if (counter && driver_is_capturing(call->stream, &capturing))
        counter = captures_counter(&capturing, comm, channel, &record->capture);
    record->number = take_number(counter);
    if (self->checks.period && record->number)
        checks_add(&self->checks, call, comm, record);
}

static bool launches_checks(const struct call *call)
{
    return self->checks.count && self->group_depth == 0 &&
           call->operation != OPERATION_GROUP_DISCARD;
}

static void record_entry(const struct call *call)
{
    self->id = ++self->last_id;
    if (self->group_depth == 0) {
        self->batch = self->id;
        self->taken_count = 0;
        if (self->checks.period)
            checks_begin_batch(&self->checks);
    }
    self->taken_before = self->taken_count;
    // Every field is named: clearing the struct first would cost a tenth of the wrapper.
    struct record_call record = {
        .time = clock_ticks(),
        .capture = 0,
        .number = 0,
        .site = 0,
        .inferred = 0,
        .id = self->id,
        .batch = self->batch,
        .function = call->function,
        .comm = self->comm ? self->comm->id : 0,
        .peer = call->peer,
        .count = (int64_t)call->count,
        .datatype = call->datatype,
        .reduction = call->reduction,
        .send = (intptr_t)call->send,
        .receive = (intptr_t)call->receive,
        .stream = (intptr_t)call->stream,
        .caller = (intptr_t)call->caller,
    };
    switch (call->operation) {
    case OPERATION_GROUP_START:
        record.count = self->group_depth++;
        break;
    case OPERATION_GROUP_END:
    case OPERATION_GROUP_DISCARD:
        record.count = self->group_depth -= self->group_depth > 0;
        break;
    case OPERATION_DESTROY:
    case OPERATION_ABORT:
        // Before the call, since another thread may be given the same address during it.
        comms_unbind(self->comm);
        break;
    default:
        if (call->request)
            record.number = creation_begin(call->request, self->comm, call->copy, self->batch);
        else if (self->comm && operation_is_matched(call->operation))
            number_operation(call, &record);
    }
    sites_assign(&self->sites, &record);
    if (record.capture)
        journal_append_definition(RECORD_CAPTURED_CALL, &record, JOURNAL_WORDS(call), NULL);
    else
        journal_append(RECORD_CALL, &record, JOURNAL_WORDS(call));
    if (launches_checks(call))
        checks_before_launch(&self->checks);
}

bool call_enter(const struct call *call)
{
    if (thread_depth || copy_holds(call->copy, call->caller))
        return false;
    int saved_errno = errno;
    thread_depth++;
    if (!session_is_recording() || call->operation == OPERATION_CREATE)
        lifecycle_use_nccl(call->copy, call->operation == OPERATION_CREATE);
    bool recorded = session_is_recording() && have_self();
    if (recorded) {
        self->copy = call->copy;
        self->function = call->function;
        self->comm = call->comm ? comms_find(call->comm) ?: creation_claim(call->comm) : NULL;
        // Jobs poll in tight loops, so only a change is recorded.
        if (!call->polled)
            record_entry(call);
    } else {
        thread_depth--;
    }
    errno = saved_errno;
    return recorded;
}

static void note_poll(struct comm *comm, ncclResult_t state)
{
    if (state == ncclSuccess) {
        if (self->checks.period)
            checks_after_poll(&self->checks, comm);
        creation_bind_children(comm);
        if (!comm->ready)
            creation_complete(comm);
    } else if (result_is_failure(state) && atomic_exchange(&comm->last_error, state) != state) {
        JOURNAL_EVENT(async_error, .comm = comm->id, .result = state);
        errors_note(self->copy, comm->id, state, !comm->ready);
    }
}

static void record_return(const struct call *call, ncclResult_t result)
{
    bool failed = result_is_failure(result);
    JOURNAL_EVENT(result, .id = self->id, .result = result,
                  .output = call->output && !failed ? (intptr_t)*call->output : 0);
    if (launches_checks(call))
        checks_after_launch(&self->checks, result);
    bool ends_group = self->group_depth == 0 && (call->operation == OPERATION_GROUP_END ||
                                                 call->operation == OPERATION_GROUP_DISCARD);
    if (failed)
        errors_note(call->copy, self->comm ? self->comm->id : 0, result,
                    call->operation == OPERATION_CREATE || ends_group);
    if (ends_group && (failed || call->operation == OPERATION_GROUP_DISCARD))
        give_back_numbers(0);
    else if (failed)
        give_back_numbers(self->taken_before);

    if (ends_group || call->request)
        creation_returned(self->batch, result, self->group_depth > 0);
    else if (call->grow_id && self->comm && !failed)
        creation_note_grow_id(self->comm, call->grow_id);
    else if (call->operation == OPERATION_DESTROY || call->operation == OPERATION_ABORT)
        comms_release(self->comm);
}

ncclResult_t call_return(const struct call *call, ncclResult_t result)
{
    int saved_errno = errno;
    if (!call->polled)
        record_return(call, result);
    else if (self->comm && result == ncclSuccess)
        note_poll(self->comm, *call->polled);
    self->copy = NULL;
    thread_depth--;
    errno = saved_errno;
    return result;
}

const struct nccl_copy *call_copy_for(const void *caller)
{
    return self && self->copy ? self->copy : copies_for_caller(caller);
}

int64_t call_current_batch(void)
{
    return self && self->copy ? self->batch : 0;
}

bool call_is_in(enum nccl_function function)
{
    return self && self->copy && self->function == function;
}

int64_t call_new_id(void)
{
    return have_self() ? ++self->last_id : 0;
}

bool call_thread_is_between_calls(void)
{
    return self && thread_depth == 0;
}

void calls_forget_after_fork(void)
{
    free_thread(NULL);
    memory_forget_after_fork();
}
