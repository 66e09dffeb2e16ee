#include "tracer/blocking.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer/journal.h"

#define SLOW (100 * MILLISECOND)

enum {
    MAX_BLOCKED = 64
};

enum {
    FREE = 0,
    BEING_FILLED = -1,
};

struct blocking_call {
    _Alignas(64) _Atomic int64_t since; // in ticks; it also tells one call from the next
    _Atomic(const char *) function;
    _Atomic int64_t tid, waits_for, stream, device, caller;
};

static struct {
    struct blocking_call calls[MAX_BLOCKED];
    // The poller's view of each call.
    struct sighting {
        int64_t since;
        int64_t first_seen;
        int64_t reported_tid;
    } sightings[MAX_BLOCKED];
} blocking;

static THREAD_LOCAL int64_t own_tid;

#define PUT(field, value) atomic_store_explicit(&call->field, value, memory_order_release)

struct blocking_call *blocking_begin(const char *function, enum blocked_on waits_for,
                                     const void *stream, int device, const void *caller)
{
    own_tid = own_tid ?: syscall(SYS_gettid);
    for (unsigned tried = 0; tried < MAX_BLOCKED; tried++) {
        struct blocking_call *call = &blocking.calls[(own_tid + tried) % MAX_BLOCKED];
        int64_t expected = FREE;
        if (!atomic_compare_exchange_strong(&call->since, &expected, BEING_FILLED))
            continue;
        PUT(function, function);
        PUT(tid, own_tid);
        PUT(waits_for, waits_for);
        PUT(stream, (intptr_t)stream);
        PUT(device, device);
        PUT(caller, (intptr_t)caller);
        PUT(since, clock_ticks());
        return call;
    }
    return NULL;
}

void blocking_end(struct blocking_call *call)
{
    if (call)
        PUT(since, FREE);
}

static void report(const struct blocking_call *call, struct sighting *seen)
{
    const char *function = call->function;
    struct record_blocked record = {clock_ticks(), call->tid,    seen->since, call->waits_for,
                                    call->stream,  call->device, call->caller};
    if (call->since != seen->since)
        return;
    seen->reported_tid = record.tid;
    journal_append_definition(RECORD_BLOCKED, &record, JOURNAL_WORDS(blocked), function);
}

void blocking_poll(void)
{
    int64_t now = clock_nanos();
    for (unsigned i = 0; i < MAX_BLOCKED; i++) {
        struct sighting *seen = &blocking.sightings[i];
        int64_t since = blocking.calls[i].since;
        if (since != seen->since) {
            if (seen->reported_tid)
                JOURNAL_DEFINE(unblocked, NULL, .tid = seen->reported_tid);
            *seen = (struct sighting){.since = since, .first_seen = now};
        } else if (since > 0 && !seen->reported_tid && now - seen->first_seen >= SLOW) {
            report(&blocking.calls[i], seen);
        }
    }
}

void blocking_forget_after_fork(void)
{
    memset(&blocking, 0, sizeof blocking);
    own_tid = 0;
}
