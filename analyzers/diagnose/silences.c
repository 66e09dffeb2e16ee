// Did some traces just stop, as the job stopped? That is how a host's crash looks, and also how any
// failure looks once its records are lost, so it takes more to blame a rank.
#include <string.h>

#include "analyzers/diagnose/failures.h"
#include "analyzers/diagnose/words.h"

// A frame is written at least every second.
#define UNWRITTEN (1250 * MILLISECOND)

static bool lacks_end(const struct process *process)
{
    return !process->end.how && !process->coverage.running;
}

// A collective that its peers finished later shows that only the trace stopped.
static bool lived_on(const struct process *process)
{
    EACH (struct member, member, process->members) {
        const struct comm *comm = member->comm;
        if (comm && comm->last_witness &&
            job_time(comm->last_witness, comm->last_met) > last_seen(process) + UNWRITTEN)
            return true;
    }
    return false;
}

// Where traces are not salvaged, none has an end, and each goes on for as long as its process.
static bool ends_are_not_kept(const struct inquiry *inquiry, const struct process *silent)
{
    const struct job *job = inquiry->job;
    unsigned going_on = 0;
    EACH (struct process, process, job->processes) {
        if (process->end.how == END_VANISHED)
            return false;
        going_on += lacks_end(process) &&
                    inquiry_outlived(inquiry, process, silent, last_seen(silent)) > SHORTEST_STALL;
    }
    return 2 * going_on >= job->processes->len;
}

// A rank that has failed is followed by others, whom its launcher kills.
static bool follows_a_failure(const struct inquiry *inquiry, const struct process *process)
{
    EACH (struct finding, finding, inquiry->diagnosis->findings)
        if (finding->time < last_seen(process) + UNWRITTEN &&
            (finding_is(finding, "error") || finding_is(finding, "crash")))
            return true;
    return process_standing(inquiry, process)->fault;
}

// The process whose trace stopped first, if the job failed from then on; else NULL.
static const struct process *first_silent(const struct inquiry *inquiry)
{
    const struct process *first = NULL;
    bool has_failed = inquiry->stalled_at != FOREVER;
    EACH (struct process, process, inquiry->job->processes) {
        has_failed |= saw_peer_fail(process);
        if (lacks_end(process) && !process->source->dump && !lived_on(process) &&
            (!first || last_seen(process) < last_seen(first)))
            first = process;
    }
    bool leads =
        first && last_seen(first) <= inquiry->stalled_at && !follows_a_failure(inquiry, first);
    return has_failed && leads ? first : NULL;
}

static void report(struct inquiry *inquiry, const struct process *first, GPtrArray *silent,
                   bool is_proven)
{
    int64_t outlived = 0;
    EACH (struct process, process, inquiry->job->processes)
        outlived = MAX(outlived, inquiry_outlived(inquiry, process, first, last_seen(first)));
    if (outlived < SHORTEST_STALL)
        return;
    const char *who = words_who(silent);
    struct finding *finding =
        diagnosis_add(inquiry->diagnosis, CAUSE_FELL_SILENT, is_proven ? LIKELY : POSSIBLE,
                      last_seen(first), "%s%s fell silent as the job stopped.", who,
                      silent->len == 1 ? "" : words_format(", on host %s,", first->host));
    inquiry_blame(inquiry, finding, silent);
    EACH (struct rank, rank, inquiry->job->ranks)
        if (standing_of(inquiry, rank)->waiting_since != FOREVER &&
            !standing_of(inquiry, rank)->fault)
            g_ptr_array_add(finding->victims, rank);
    ADD_LINE(finding->evidence, "the other traces go on for %s", words_duration(outlived));
    if (is_proven)
        return;
    g_ptr_array_set_size(finding->culprits, 0);
    ADD_LINE(finding->evidence, "the host went down, or the records of some other failure were "
                                "lost with it; so no rank is blamed");
}

void diagnose_silences(struct inquiry *inquiry)
{
    const struct process *first = first_silent(inquiry);
    if (!first)
        return;
    g_autoptr(GPtrArray) silent = g_ptr_array_new();
    bool is_its_host = true;
    EACH (struct process, process, inquiry->job->processes) {
        bool went_too = last_seen(process) - last_seen(first) <= UNWRITTEN;
        if (went_too && process->end.how)
            return;
        if (went_too)
            g_ptr_array_extend(silent, process->ranks, NULL, NULL);
        is_its_host &= went_too == (strcmp(process->host, first->host) == 0);
    }
    bool is_proven = silent->len == first->ranks->len && ends_are_not_kept(inquiry, first) &&
                     process_standing(inquiry, first)->waiting_since == FOREVER;
    if (is_proven || (is_its_host && inquiry->diagnosis->findings->len == 0))
        report(inquiry, first, silent, is_proven);
}
