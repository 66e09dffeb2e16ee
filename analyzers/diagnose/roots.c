#include "analyzers/diagnose/roots.h"

#include <inttypes.h>

#include "analyzers/diagnose/divergence.h"
#include "analyzers/diagnose/words.h"

// While the job still runs, a shorter wait may yet end.
#define SURE_WHILE_RUNNING (60 * SECOND)

static int64_t last_active(const struct rank *rank)
{
    int64_t time = MAX(rank->last_issued, rank->last_finished);
    EACH (struct member, member, rank->process->members)
        time = MAX(time, member->joining.until);
    return job_time(rank->process, time);
}

// For how long the wait went on while the rank is known to have lived, and not helped.
static bool outlasts(const struct inquiry *inquiry, const struct node *root, int64_t idle_since)
{
    const struct node *wait = root->awaited ?: root->source;
    int64_t until = MIN(wait->until, standing_of(inquiry, root->rank)->known_until);
    return until - MAX(wait->since, idle_since) >= inquiry->threshold;
}

bool root_is_busy(const struct inquiry *inquiry, const struct node *root)
{
    return root->kind == NODE_HOST && root->awaited &&
           last_active(root->rank) - root->awaited->since >= inquiry->threshold &&
           !outlasts(inquiry, root, last_active(root->rank));
}

static bool timed_out(const struct inquiry *inquiry, const struct node *meeting)
{
    EACH (struct node, waiter, meeting->waiters)
        if (standing_of(inquiry, waiter->rank)->gave_up != FOREVER ||
            process_crashed(waiter->rank->process))
            return true;
    return false;
}

// A server's workers wait in a broadcast until its leader has a request for them.
static bool looks_like_a_server(const struct inquiry *inquiry, const struct node *root)
{
    const struct op *op = root->kind == NODE_HOST && root->awaited ? root->awaited->op : NULL;
    int leader = op && op->operation == OPERATION_BROADCAST
                     ? comm_member_index(op->member->comm, op->peer)
                     : -1;
    return leader >= 0 && !timed_out(inquiry, root->awaited) &&
           ((struct member *)op->member->comm->members->pdata[leader])->rank == root->rank;
}

bool root_is_idle(const struct inquiry *inquiry, const struct node *root)
{
    return looks_like_a_server(inquiry, root) && op_channel(root->awaited->op)->has_idled;
}

static enum cause cause_of_absence(const struct inquiry *inquiry, const struct node *root)
{
    if (root_is_idle(inquiry, root))
        return CAUSE_COUNT;
    if (root_is_busy(inquiry, root))
        return timed_out(inquiry, root->awaited) ? CAUSE_BUSY_ELSEWHERE : CAUSE_COUNT;
    if (!root->awaited || !outlasts(inquiry, root, last_active(root->rank)))
        return CAUSE_COUNT;
    return root->awaited->op ? CAUSE_NEVER_ISSUED : CAUSE_NEVER_JOINED;
}

// Once one rank has failed, its peers' leaving is no fault of theirs.
static bool left_of_itself(const struct inquiry *inquiry, const struct node *root)
{
    const struct process *process = root->rank->process,
                         *waiter = root->awaited->longest->rank->process;
    const struct finding *first = inquiry_first_finding(inquiry);
    int64_t outlasted = root->awaited->until - root->since;
    if (saw_peer_fail(process) ||
        standing_of(inquiry, root->rank)->waiting_since < root->since - inquiry->threshold ||
        standing_of(inquiry, root->awaited->longest->rank)->fault ||
        (first && first->time < root->since + ordering_margin(process, waiter)))
        return false;
    return outlasted >= SHORTEST_STALL ||
           (inquiry->first_echo != FOREVER &&
            root->since <=
                MIN(inquiry->first_echo + ordering_margin(process, waiter), inquiry->first_death));
}

// A kernel had good reason to wait until its peers were through.
static int64_t unhindered_since(const struct node *kernel)
{
    int64_t since = kernel->since;
    EACH_LINK (link, kernel) {
        const struct channel *channel = op_channel(link->to->op);
        if (channel->last_finisher)
            since = MAX(since, job_time(channel->last_finisher, channel->last_finish));
    }
    return since;
}

enum cause root_cause(const struct inquiry *inquiry, const struct node *root)
{
    if (!root->rank || root->finding || standing_of(inquiry, root->rank)->fault)
        return CAUSE_COUNT;
    if (root->kind == NODE_DEPARTURE)
        return left_of_itself(inquiry, root) ? CAUSE_LEFT_EARLY : CAUSE_COUNT;
    if (!root->source || !root->is_lasting)
        return CAUSE_COUNT;
    switch (root->kind) {
    case NODE_HOST:
        return cause_of_absence(inquiry, root);
    case NODE_CALL:
        return !root->thread                ? CAUSE_COUNT
               : call_waits_for_graph(root) ? CAUSE_LIVE_GRAPH
                                            : CAUSE_STUCK_IN_CALL;
    case NODE_BLOCKED:
        return outlasts(inquiry, root, root->since) ? CAUSE_STUCK_ON_GPU : CAUSE_COUNT;
    case NODE_KERNEL:
        if (!outlasts(inquiry, root, unhindered_since(root)))
            return CAUSE_COUNT;
        return root->waits_for_peers ? CAUSE_LEFT_BEHIND : CAUSE_NEVER_STARTED;
    default:
        return CAUSE_COUNT;
    }
}

// What the summary says that the culprits did, and whether it speaks of their work or their peers'.
static const struct {
    const char *deed;
    bool of_own_work;
    const char *condition;
} deeds[CAUSE_COUNT] = {
    [CAUSE_NEVER_ISSUED] = {"never issued", false, "never-issued"},
    [CAUSE_NEVER_JOINED] = {"never joined", false, "never-issued"},
    [CAUSE_BUSY_ELSEWHERE] = {"kept busy elsewhere, and never issued", false, "busy-elsewhere"},
    [CAUSE_LEFT_EARLY] = {"left without completing", false, "exited"},
    [CAUSE_STUCK_ON_GPU] = {"waited for the GPU, and never issued", false, "blocked"},
    [CAUSE_NEVER_STARTED] = {"issued, but never started,", true, "queued"},
    [CAUSE_LEFT_BEHIND] = {"never finished", true, NULL},
    [CAUSE_STUCK_IN_CALL] = {"never returned from", true, "stuck-in-call"},
    [CAUSE_LIVE_GRAPH] = {"waited for a graph in", true, "stuck-in-call"},
};

static void describe_root(struct finding *finding, const struct node *root)
{
    const struct rank *rank = root->rank;
    const struct process *process = rank->process;
    if (root->kind == NODE_DEPARTURE && process->end.how == END_EXIT) {
        ADD_LINE(finding->evidence,
                 "rank %d exited with status %" PRId64 ", after %" PRId64 " operations",
                 rank->number, process->end.status, rank->operations);
    } else if (root->kind == NODE_DEPARTURE) {
        ADD_LINE(finding->evidence, "rank %d left the communicator after %" PRId64 " operations",
                 rank->number, rank->operations);
    } else if (root->kind == NODE_HOST) {
        ADD_LINE(finding->evidence,
                 "rank %d had issued %" PRId64 " operations, and was alive %s later", rank->number,
                 rank->operations,
                 words_duration(MAX(last_seen(process) - root->awaited->since, 0)));
    } else if (finding->cause == CAUSE_NEVER_STARTED) {
        ADD_LINE(finding->evidence, "on rank %d it is queued behind other work on its stream",
                 rank->number);
    } else {
        ADD_LINE(finding->evidence, "rank %d was in %s for %s, from %s", rank->number,
                 root->thread ? root->thread->function->name : words_node(root),
                 words_duration(root->until - root->since), words_node_site(root));
    }
    if (finding->cause == CAUSE_LEFT_BEHIND)
        ADD_LINE(finding->evidence, "its peers have completed that operation");
    if (finding->cause == CAUSE_LIVE_GRAPH)
        ADD_LINE(finding->evidence, "%s captured the communicator, and was never destroyed",
                 root->member->live_graph > 0
                     ? words_format("graph %" PRId64, root->member->live_graph)
                     : "a graph that never ran");
    if (process->first_error.time)
        ADD_LINE(finding->evidence, "it had got %s", words_error(&process->first_error));
}

static enum confidence confidence_in(enum cause cause, const struct node *root)
{
    const struct node *wait = root->awaited ? root->awaited->longest : root;
    const struct process *process = wait->rank->process;
    if (cause == CAUSE_LEFT_EARLY || cause == CAUSE_LIVE_GRAPH)
        return CERTAIN;
    bool may_yet_end = process->coverage.running && wait->until == last_seen(process) &&
                       wait->until - wait->since < SURE_WHILE_RUNNING;
    return may_yet_end || cause == CAUSE_BUSY_ELSEWHERE ? POSSIBLE : LIKELY;
}

// A rank that has fallen out of step with like operations shows it only when they run out.
static void describe_divergence(const struct inquiry *inquiry, struct finding *finding,
                                const struct node *meeting, const struct rank *rank)
{
    if (!meeting || !meeting->op ||
        divergence_describe_drift(finding, op_channel(meeting->op), rank))
        return;
    EACH (struct member, member, rank->process->members) {
        const struct stray *stray = divergence_stray(inquiry->job, member);
        if (member->comm == meeting->op->member->comm && member->rank == rank && stray &&
            stray->twins > 1 && stray->own.number > 1)
            divergence_describe_stray(finding, stray);
    }
}

// When most members agree that there is nothing more to do, it is the few who wait that differ.
static struct finding *report_extra(struct inquiry *inquiry, const struct node *meeting,
                                    GPtrArray *departed)
{
    g_autoptr(GPtrArray) waiting = meeting_ranks(meeting);
    const char *who = words_who(waiting);
    struct finding *finding =
        diagnosis_add(inquiry->diagnosis, CAUSE_EXTRA, LIKELY, meeting->since,
                      "%s issued an extra operation, %s.", who, words_node(meeting));
    inquiry_blame(inquiry, finding, waiting);
    describe_meeting(finding, meeting);
    ADD_LINE(finding->evidence, "%s had finished and left", words_ranks(departed));
    describe_divergence(inquiry, finding, meeting, waiting->pdata[0]);
    return finding;
}

static bool are_most_of(const struct node *meeting, GPtrArray *roots)
{
    int count = 0;
    EACH (struct node, root, roots)
        count += root->awaited == meeting;
    return meeting && meeting->op && 2 * count > meeting->size;
}

// What most ranks did is the program's way, and no fault of theirs.
static bool is_common(const struct inquiry *inquiry, enum cause cause, const struct node *root,
                      GPtrArray *ranks)
{
    unsigned count = ranks->len;
    // Ranks whose traces stop short may have done the same.
    EACH (struct rank, rank, inquiry->job->ranks)
        count += cause == CAUSE_LIVE_GRAPH && !rank->process->end.how &&
                 last_seen(rank->process) < root->since + inquiry->threshold;
    return cause != CAUSE_NEVER_JOINED && count > root->rank->process->ranks->len &&
           2 * count > inquiry->job->ranks->len;
}

struct finding *roots_report(struct inquiry *inquiry, enum cause cause, GPtrArray *roots)
{
    const struct node *root = roots->pdata[0], *meeting = root->awaited;
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    EACH (struct node, each, roots) {
        g_ptr_array_add(ranks, each->rank);
        bool has_gone = cause != CAUSE_LEFT_EARLY || each->rank->process->end.how == END_EXIT;
        standing_of(inquiry, each->rank)->condition =
            has_gone ? deeds[cause].condition : "never-issued";
    }
    const char *who = words_who(ranks);
    bool are_most = are_most_of(meeting, roots);
    if (are_most && cause == CAUSE_LEFT_EARLY)
        return report_extra(inquiry, meeting, ranks);
    const struct node *subject = deeds[cause].of_own_work || !meeting ? root : meeting;
    int64_t time = root->kind == NODE_HOST ? meeting->since : root->since;
    struct finding *finding =
        diagnosis_add(inquiry->diagnosis, cause, confidence_in(cause, root), time, "%s %s %s.", who,
                      deeds[cause].deed, words_node(subject));
    inquiry_blame(inquiry, finding, ranks);
    if ((are_most && cause != CAUSE_NEVER_STARTED) || is_common(inquiry, cause, root, ranks))
        g_ptr_array_set_size(finding->culprits, 0);
    if (meeting)
        describe_meeting(finding, meeting);
    describe_root(finding, root);
    if (!deeds[cause].of_own_work)
        describe_divergence(inquiry, finding, meeting, root->rank);
    if (looks_like_a_server(inquiry, root)) {
        finding->confidence = POSSIBLE;
        ADD_LINE(finding->evidence, "a server that is waiting for a request looks the same");
    }
    return finding;
}
