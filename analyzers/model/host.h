// What a process's threads are in the middle of, and what has gone wrong for it.
#pragma once

#include "analyzers/model/job.h"

// One of the job's threads that call NCCL.
struct thread {
    struct record_call call; // id is 0 between calls
    const struct function *function;
    int64_t replay;
    int64_t batch;
};

// A thread's last slow driver call.
struct blocked_call {
    struct record_blocked record;
    int64_t thread; // its number in call ids, or 0 if it never called NCCL
    int64_t until;  // when it returned, or 0
    char name[];
};

struct host {
    GHashTable *threads;         // by number
    GHashTable *thread_numbers;  // by tid
    GHashTable *blocked;         // by tid
    GHashTable *seen_stopped;    // another process's id, to when this one saw it stopped
    GPtrArray *errors;           // the first and the latest few, oldest first
    struct record_signal signal; // number is 0 if there was none
};

struct host *host_new(void);
void host_free(struct host *host);
struct thread *host_thread(struct host *host, int64_t call_id);
// `thread` has just entered its call, or is just returning from it.
void host_enter(struct process *process, const struct thread *thread);
void host_return(struct process *process, const struct thread *thread,
                 const struct record_result *result);
// Any record that is not about calls or kernels.
void host_observe(struct process *process, const struct record *record);
// Once its operations are matched: sorts the errors into those it got over, and the first other.
// Of the blocking calls, keeps those that had not returned by `downfall`.
void host_conclude(struct process *process, int64_t downfall);

static inline struct member *process_member(const struct process *process, int64_t comm)
{
    return g_hash_table_lookup(process->member_ids, KEY(comm));
}

// Until when the member waited to be created, in vain; 0 if it was created.
static inline int64_t member_joining_until(const struct member *member)
{
    const struct joining *joining = &member->joining;
    if (!joining->since || member->record.ready ||
        (joining->until && !joining->failed && !joining->in_background))
        return 0;
    const struct coverage *coverage = &member->process->coverage;
    return joining->failed ? joining->until
                           : member_cut_off(member) ?: MIN(coverage->alive_until, coverage->complete_until);
}
