// Who holds up an operation that never completed? A rank that is itself waiting is a victim.
#include <inttypes.h>

#include "analyzers/diagnose/failures.h"
#include "analyzers/diagnose/waiting.h"
#include "analyzers/diagnose/words.h"

// While the job still runs, a shorter wait may yet end.
#define SURE_WHILE_RUNNING (60 * SECOND)

enum {
    HANGS_SHOWN = 4
};

// A channel's first operation that never completed.
struct hang {
    const struct channel *channel;
    const struct op *op; // on the rank that waited longest
    int64_t since, until;
    GPtrArray *waiters;
    GPtrArray *absent, *departed, *unstarted; // the ranks at fault
    bool held_by_waiter;
    bool held_by_unknown;
    bool explained;
};

static const struct op *first_stuck(const struct channel *channel)
{
    const struct op *first = NULL;
    for (int i = 0; i < channel->traced; i++) {
        const struct op *op = channel->parties[i].stuck;
        if (op && (!first || op->number < first->number))
            first = op;
    }
    return first;
}

static void find_waiters(struct hang *hang, int64_t number)
{
    // A rank whose kernel is only queued waits too, unless a peer's kernel is waiting for it.
    bool any_started = false;
    for (int i = 0; i < hang->channel->traced; i++) {
        const struct op *op = hang->channel->parties[i].stuck;
        any_started |= op && op->number == number && op->state != OP_QUEUED;
    }
    for (int i = 0; i < hang->channel->traced; i++) {
        const struct op *op = hang->channel->parties[i].stuck;
        if (!op || op->number != number || (any_started && op->state == OP_QUEUED))
            continue;
        g_ptr_array_add(hang->waiters, op->member->rank);
        if (!hang->op || waited_until(op) - waited_since(op) > hang->until - hang->since) {
            hang->op = op;
            hang->since = waited_since(op);
            hang->until = waited_until(op);
        }
    }
}

// For how long the wait went on while this process is known to have lived, and not helped.
static int64_t proven_wait(const struct hang *hang, const struct process *process)
{
    const struct coverage *coverage = &process->coverage;
    int64_t until = coverage->running
                        ? FOREVER
                        : job_time(process, MIN(coverage->complete_until, coverage->alive_until));
    return MIN(hang->until, until) - hang->since;
}

static bool has_departed(const struct hang *hang, const struct member *member)
{
    const struct process *process = member->process;
    int64_t gone = member->left ?: process->end.how == END_EXIT ? process->end.time : 0;
    return gone && !member->gave_up &&
           hang->until - job_time(process, gone) >
               ordering_margin(process, hang->op->member->process);
}

static bool waits_elsewhere(const struct rank *rank, const struct op *here)
{
    return (rank->stuck && rank->stuck != here) || rank->held_since ||
           rank->process->creating_since;
}

static void judge_absence(struct hang *hang, const struct party *party, bool is_long)
{
    struct rank *rank = party->member->rank;
    const struct coverage *coverage = &rank->process->coverage;
    // A loss since its last operation here could be hiding the next.
    if (coverage->last_loss > party->last_entered || coverage->lost[LOSS_DEFINITIONS] ||
        rank->process->untracked_calls) {
        hang->held_by_unknown = true;
        return;
    }
    if (saw_peer_fail(rank->process))
        hang->explained = true;
    else if (!rank->stuck && has_departed(hang, party->member))
        g_ptr_array_add(hang->departed, rank);
    else if (!is_long)
        hang->held_by_unknown = true;
    else if (waits_elsewhere(rank, NULL))
        hang->held_by_waiter = true;
    else
        g_ptr_array_add(hang->absent, rank);
}

static void judge_party(const struct diagnosis *diagnosis, struct hang *hang,
                        const struct party *party)
{
    struct rank *rank = party->member->rank;
    bool is_long = proven_wait(hang, rank->process) >= stall_threshold(diagnosis->job);
    const struct op *own = party->stuck;
    if (diagnosis_blames(diagnosis, rank))
        hang->explained = true;
    else if (party->issued < hang->op->number)
        judge_absence(hang, party, is_long);
    else if (!is_long || rank->process->coverage.last_loss > party->last_entered)
        hang->held_by_unknown = true;
    else if (!own || own->number != hang->op->number || own->state != OP_QUEUED)
        return;
    else if (waits_elsewhere(rank, own))
        hang->held_by_waiter = true;
    else if (hang->op->state != OP_QUEUED)
        g_ptr_array_add(hang->unstarted, rank);
}

static void free_hang(struct hang *hang)
{
    g_ptr_array_unref(hang->waiters);
    g_ptr_array_unref(hang->absent);
    g_ptr_array_unref(hang->departed);
    g_ptr_array_unref(hang->unstarted);
    g_free(hang);
}

static int earliest_first(const void *left, const void *right)
{
    const struct hang *const *a = left, *const *b = right;
    return COMPARE((*a)->since, (*b)->since);
}

static GPtrArray *find_hangs(const struct job *job)
{
    GPtrArray *hangs = g_ptr_array_new_with_free_func((GDestroyNotify)free_hang);
    EACH (struct channel, channel, job->channels) {
        const struct op *first = channel->mismatch ? NULL : first_stuck(channel);
        if (!first)
            continue;
        struct hang *hang = g_new(struct hang, 1);
        *hang = (struct hang){.channel = channel,
                              .waiters = g_ptr_array_new(),
                              .absent = g_ptr_array_new(),
                              .departed = g_ptr_array_new(),
                              .unstarted = g_ptr_array_new(),
                              .held_by_unknown = channel->traced < channel->expected};
        find_waiters(hang, first->number);
        g_ptr_array_add(hangs, hang);
    }
    g_ptr_array_sort(hangs, earliest_first);
    return hangs;
}

static void describe_wait(struct finding *finding, const struct hang *hang)
{
    ADD_LINE(finding->evidence, "%s waited %s in %s", words_ranks(hang->waiters),
             words_duration(hang->until - hang->since), words_op(hang->op));
    ADD_LINE(finding->evidence, "%s, from %s", words_arguments(hang->op), words_site(hang->op));
}

static void describe_culprit(struct finding *finding, const struct hang *hang, enum cause cause)
{
    const struct rank *rank = finding->culprits->pdata[0];
    const struct process *process = rank->process;
    int64_t lived_on = job_time(process, process->coverage.alive_until) - hang->since;
    if (cause == CAUSE_NEVER_STARTED)
        ADD_LINE(finding->evidence, "on rank %d it is queued behind other work on its stream",
                 rank->number);
    else if (process->end.how == END_EXIT && cause == CAUSE_LEFT_EARLY)
        ADD_LINE(finding->evidence,
                 "rank %d exited with status %" PRId64 ", after %" PRId64 " operations",
                 rank->number, process->end.status, rank->operations);
    else if (lived_on > 0)
        ADD_LINE(finding->evidence,
                 "rank %d had issued %" PRId64 " operations, and was alive %s later", rank->number,
                 rank->operations, words_duration(lived_on));
    if (process->first_error.time)
        ADD_LINE(finding->evidence, "%s had given it %s", process->first_error.where,
                 result_name(process->first_error.result));
}

static void blame(struct diagnosis *diagnosis, const struct hang *hang, GPtrArray *culprits,
                  enum cause cause, const char *deed)
{
    if (culprits->len == 0)
        return;
    bool may_yet_end = hang->op->member->process->coverage.running && !hang->op->member->gave_up &&
                       hang->until - hang->since < SURE_WHILE_RUNNING;
    enum confidence confidence = cause == CAUSE_LEFT_EARLY ? CERTAIN
                                 : may_yet_end             ? POSSIBLE
                                                           : LIKELY;
    struct finding *finding = diagnosis_add(diagnosis, cause, confidence, hang->since, "%s %s %s.",
                                            words_who(culprits), deed, words_op(hang->op));
    g_ptr_array_extend(finding->culprits, culprits, NULL, NULL);
    describe_wait(finding, hang);
    describe_culprit(finding, hang, cause);
}

// A job that was stopped partway through a long wait is not known to have been healthy.
static void note_if_cut_short(struct diagnosis *diagnosis, const struct hang *hang)
{
    int64_t wait = hang->until - hang->since;
    if (diagnosis->evidence_is_thin || hang->op->member->process->coverage.running ||
        wait < stall_threshold(diagnosis->job) / 3)
        return;
    diagnosis->evidence_is_thin = true;
    ADD_LINE(diagnosis->notes,
             "%s had waited %s in %s when the trace ends: too short to call a hang.",
             words_ranks(hang->waiters), words_duration(wait), words_op(hang->op));
}

// With no rank at fault, and none unaccounted for, the ranks hold each other up or the path does.
static void explain_without_blame(struct diagnosis *diagnosis, GPtrArray *hangs)
{
    const struct hang *stalled = NULL;
    bool unknown = false;
    g_autoptr(GPtrArray) circular = g_ptr_array_new();
    EACH (struct hang, hang, hangs) {
        if (hang->until - hang->since < stall_threshold(diagnosis->job)) {
            note_if_cut_short(diagnosis, hang);
            continue;
        }
        unknown |= hang->held_by_unknown || hang->explained;
        diagnosis->evidence_is_thin = true;
        if (hang->held_by_waiter)
            g_ptr_array_add(circular, hang);
        else if (!stalled && hang->op->state != OP_QUEUED)
            stalled = hang;
        if (hang->held_by_unknown)
            ADD_LINE(diagnosis->notes, "%s waited %s in %s, and the trace cannot show for whom.",
                     words_ranks(hang->waiters), words_duration(hang->until - hang->since),
                     words_op(hang->op));
    }
    if (unknown)
        return;
    if (stalled) {
        describe_wait(diagnosis_add(diagnosis, CAUSE_NEVER_FINISHED, LIKELY, stalled->since,
                                    "every rank issued %s, and it never finished.",
                                    words_op(stalled->op)),
                      stalled);
    } else if (circular->len > 1) {
        const struct hang *first = circular->pdata[0];
        struct finding *finding =
            diagnosis_add(diagnosis, CAUSE_CIRCULAR_WAIT, LIKELY, first->since,
                          "the ranks are waiting for each other.");
        for (unsigned i = 0; i < MIN(circular->len, HANGS_SHOWN); i++)
            describe_wait(finding, circular->pdata[i]);
    }
}

void diagnose_hangs(struct diagnosis *diagnosis)
{
    g_autoptr(GPtrArray) hangs = find_hangs(diagnosis->job);
    EACH (struct hang, hang, hangs) {
        for (int i = 0; i < hang->channel->traced; i++)
            judge_party(diagnosis, hang, &hang->channel->parties[i]);
        // Once one rank has failed, its peers' leaving or falling silent is no fault of theirs.
        if (hang->explained)
            continue;
        blame(diagnosis, hang, hang->absent, CAUSE_NEVER_ISSUED, "never issued");
        blame(diagnosis, hang, hang->unstarted, CAUSE_NEVER_STARTED, "issued, but never started,");
        if (diagnosis->findings->len == 0)
            blame(diagnosis, hang, hang->departed, CAUSE_LEFT_EARLY, "left without issuing");
    }
    if (diagnosis->findings->len == 0)
        explain_without_blame(diagnosis, hangs);
}
