// Did a rank die while the job ran on? Launchers kill the survivors, so only the first deaths
// count.
#include <inttypes.h>

#include "analyzers/diagnose/failures.h"
#include "analyzers/diagnose/waiting.h"
#include "analyzers/diagnose/words.h"

static int64_t last_seen(const struct process *process)
{
    return job_time(process, process->coverage.alive_until);
}

// A process that had left all its communicators was done, and may simply have called exec.
static bool died(const struct process *process)
{
    if (!process->end.how || (process->end.how == END_EXIT && process->end.status == 0))
        return false;
    EACH (struct member, member, process->members)
        if (!member->left || member->gave_up)
            return true;
    return false;
}

// It timed out, or saw a peer fail, and its death only followed.
static bool was_victim(const struct job *job, const struct process *process)
{
    EACH (struct rank, rank, process->ranks)
        if (rank->stuck &&
            (rank->stuck->member->gave_up ||
             waited_until(rank->stuck) - waited_since(rank->stuck) >= stall_threshold(job)))
            return true;
    return saw_peer_fail(process) ||
           (process->creating_since &&
            process->coverage.alive_until - process->creating_since >= stall_threshold(job));
}

static void add_evidence(struct finding *finding, const struct process *dead, GPtrArray *survivors,
                         int64_t outlived)
{
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    const struct op *first = NULL;
    EACH (struct rank, rank, survivors) {
        if (!rank->stuck)
            continue;
        g_ptr_array_add(waiting, rank);
        if (!first || waited_since(rank->stuck) < waited_since(first))
            first = rank->stuck;
    }
    const struct rank *own = dead->ranks->pdata[0];
    ADD_LINE(finding->evidence, "pid %" PRId64 " had issued %" PRId64 " operations%s", dead->pid,
             own->operations, dead->end.how == END_VANISHED ? ", and ran no exit handler" : "");
    if (dead->first_error.time)
        ADD_LINE(finding->evidence, "%s had given it %s", dead->first_error.where,
                 result_name(dead->first_error.result));
    ADD_LINE(finding->evidence, "%s outlived it, by up to %s", words_ranks(survivors),
             words_duration(MAX(outlived, 0)));
    if (first)
        ADD_LINE(finding->evidence, "%s waited, first in %s", words_ranks(waiting),
                 words_op(first));
}

static void report(struct diagnosis *diagnosis, const struct process *dead, GPtrArray *culprits,
                   GPtrArray *survivors)
{
    int64_t outlived = INT64_MIN;
    EACH (struct rank, rank, survivors)
        outlived = MAX(outlived, last_seen(rank->process) - last_seen(dead));
    enum confidence confidence = outlived >= stall_threshold(diagnosis->job) ? CERTAIN : LIKELY;
    const char *who = words_who(culprits);
    struct finding *finding =
        dead->end.how == END_VANISHED
            ? diagnosis_add(diagnosis, CAUSE_KILLED, confidence, last_seen(dead),
                            "%s died first, without exiting: killed, or crashed.", who)
            : diagnosis_add(diagnosis, CAUSE_FAILED_EXIT, confidence, last_seen(dead),
                            "%s exited first, with status %" PRId64 ".", who, dead->end.status);
    g_ptr_array_extend(finding->culprits, culprits, NULL, NULL);
    add_evidence(finding, dead, survivors, outlived);
}

void diagnose_deaths(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->job;
    const struct process *first = NULL, *first_culprit = NULL;
    EACH (struct process, process, job->processes)
        if (died(process) && (!first || last_seen(process) < last_seen(first)))
            first = process;
    // After a mismatch, whoever dies first is as likely a victim as not.
    if (!first || diagnosis->findings->len > 0)
        return;

    g_autoptr(GPtrArray) culprits = g_ptr_array_new();
    g_autoptr(GPtrArray) survivors = g_ptr_array_new();
    unsigned dead_processes = 0;
    EACH (struct process, process, job->processes) {
        bool outlived = last_seen(process) - last_seen(first) > ordering_margin(first, process);
        if (outlived || saw_peer_fail(process)) {
            g_ptr_array_extend(survivors, process->ranks, NULL, NULL);
        } else if (died(process) && !was_victim(job, process)) {
            g_ptr_array_extend(culprits, process->ranks, NULL, NULL);
            dead_processes++;
            first_culprit = first_culprit ?: process;
        }
    }
    // When half the job goes at once, it was cancelled.
    bool few = dead_processes == 1 || 2 * culprits->len < job->ranks->len;
    if (first_culprit && few && survivors->len > 0)
        report(diagnosis, first_culprit, culprits, survivors);
}
