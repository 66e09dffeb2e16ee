// Was a rank's process stopped while the others waited?
#include "analyzers/diagnose/failures.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/host.h"

// A process's id to the last time at which a neighbour saw it stopped.
static GHashTable *gather_witnesses(const struct job *job)
{
    GHashTable *seen = g_hash_table_new(NULL, NULL);
    EACH (struct process, process, job->processes) {
        GHashTableIter each;
        g_hash_table_iter_init(&each, process->state->seen_stopped);
        for (void *other, *time; g_hash_table_iter_next(&each, &other, &time);)
            if (time &&
                (intptr_t)g_hash_table_lookup(seen, other) < job_time(process, (intptr_t)time))
                g_hash_table_insert(seen, other, KEY(job_time(process, (intptr_t)time)));
    }
    return seen;
}

// One that is woken only to be killed gives a last sign of life, but issues nothing more.
static bool was_seen_stopped(GHashTable *witnesses, const struct process *process)
{
    int64_t time = (intptr_t)g_hash_table_lookup(witnesses, KEY(process->source->process));
    EACH (struct rank, rank, process->ranks)
        if (job_time(process, rank->last_issued) > time + ORDERING_MARGIN)
            return false;
    return time && (process->end.how || last_seen(process) < time + SECOND);
}

void diagnose_stops(struct inquiry *inquiry)
{
    const struct job *job = inquiry->job;
    g_autoptr(GHashTable) witnesses = gather_witnesses(job);
    g_autoptr(GPtrArray) culprits = g_ptr_array_new();
    int64_t latest = INT64_MIN, since = FOREVER;
    EACH (struct process, process, job->processes)
        latest = MAX(latest, last_seen(process) - process->clock_error);
    bool witnessed = true;
    EACH (struct process, process, job->processes) {
        bool seen = was_seen_stopped(witnesses, process);
        // Its heartbeat stands still, yet it holds its spool.
        if (!seen && !(process->coverage.running &&
                       latest - last_seen(process) - process->clock_error >= SHORTEST_STALL))
            continue;
        int64_t time = seen
                           ? (intptr_t)g_hash_table_lookup(witnesses, KEY(process->source->process))
                           : FOREVER;
        time = MIN(time, last_seen(process));
        EACH (struct rank, rank, process->ranks)
            standing_of(inquiry, rank)->is_stopped = true;
        // A debugger is often attached to a victim.
        const struct standing *standing = process_standing(inquiry, process);
        if (standing->fault || standing->waiting_since < time - inquiry->threshold ||
            latest - time < inquiry->threshold)
            continue;
        g_ptr_array_extend(culprits, process->ranks, NULL, NULL);
        since = MIN(since, time);
        witnessed &= seen;
    }
    if (culprits->len == 0 || inquiry->stalled_at == FOREVER || culprits->len == job->ranks->len)
        return;
    const char *who = words_who(culprits);
    struct finding *finding =
        diagnosis_add(inquiry->diagnosis, CAUSE_STOPPED, witnessed ? CERTAIN : LIKELY, since,
                      "%s %s stopped.", who, culprits->len > 1 ? "were" : "was");
    inquiry_blame(inquiry, finding, culprits);
    ADD_LINE(finding->evidence, "%s, and the job went on for %s",
             witnessed ? "another process on its host saw it in state T"
                       : "its process exists, but its heartbeat stood still",
             words_duration(latest - since));
}
