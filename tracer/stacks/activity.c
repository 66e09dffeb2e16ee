#include "tracer/stacks/activity.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MAX_CALLERS = 256
};

static struct {
    _Atomic int64_t last_progress;
    _Atomic int64_t last_issuer; // a thread's number
    struct {
        _Atomic int64_t number, tid;
    } callers[MAX_CALLERS];
} activity;

static void note_progress(const struct record *record, int64_t issuing_call)
{
    if (record->time > activity.last_progress)
        atomic_store_explicit(&activity.last_progress, record->time, memory_order_relaxed);
    if (issuing_call)
        atomic_store_explicit(&activity.last_issuer, issuing_call >> CALL_ID_THREAD_SHIFT,
                              memory_order_relaxed);
}

void activity_observe(const struct record *record)
{
    switch (record->type) {
    case RECORD_THREAD:
        activity.callers[record->thread.number % MAX_CALLERS].tid = record->thread.tid;
        activity.callers[record->thread.number % MAX_CALLERS].number = record->thread.number;
        break;
    case RECORD_CALL:
    case RECORD_CAPTURED_CALL:
        // A watchdog's abort has no number, and does not make its thread the one to look at.
        note_progress(record, record->call.number || !activity.last_issuer ? record->call.id : 0);
        break;
    case RECORD_REPLAY:
        note_progress(record, record->replay.id);
        break;
    case RECORD_RETURN:
    case RECORD_LAUNCH:
    case RECORD_KERNEL:
        note_progress(record, 0);
        break;
    default:
        break;
    }
}

int64_t activity_last_progress(void)
{
    return activity.last_progress;
}

unsigned activity_roles(pid_t tid)
{
    unsigned roles = 0;
    for (unsigned i = 0; i < MAX_CALLERS; i++)
        if (activity.callers[i].tid == tid)
            roles |= ROLE_CALLS_NCCL |
                     (activity.callers[i].number == activity.last_issuer ? ROLE_CALLED_LAST : 0);
    return roles;
}

void activity_forget_after_fork(void)
{
    memset(&activity, 0, sizeof activity);
}
