// Describes a circle of waits, and looks for an odd one out in it.
#include "analyzers/diagnose/divergence.h"
#include "analyzers/diagnose/wait_graph.h"
#include "analyzers/diagnose/words.h"

enum {
    STEPS_SHOWN = 8
};

// The shortest way round from `start`, within its component.
static GPtrArray *find_circle(struct node *start)
{
    g_autoptr(GHashTable) came_from = g_hash_table_new(NULL, NULL);
    GQueue reached = G_QUEUE_INIT;
    for (struct node *node = start; node; node = g_queue_pop_head(&reached)) {
        EACH_LINK (link, node) {
            if (link->to->component != start->component || link->strength == LINK_ALONGSIDE ||
                g_hash_table_contains(came_from, link->to))
                continue;
            g_hash_table_insert(came_from, link->to, node);
            g_queue_push_tail(&reached, link->to);
        }
    }
    GPtrArray *backwards = g_ptr_array_new();
    for (struct node *node = g_hash_table_lookup(came_from, start); node && node != start;
         node = g_hash_table_lookup(came_from, node))
        g_ptr_array_add(backwards, node);
    g_ptr_array_add(backwards, start);
    return backwards;
}

// Why the next rank round the circle does not come: a blocking call if there is one on the way.
static void describe_reason(struct finding *finding, GPtrArray *backwards, unsigned meeting)
{
    const struct node *first = NULL, *last = NULL, *blocked = NULL;
    for (unsigned i = meeting; i-- > 0 && ((struct node *)backwards->pdata[i])->rank;) {
        last = backwards->pdata[i];
        first = first ?: last;
        blocked = last->kind == NODE_BLOCKED ? last : blocked;
    }
    if (!first)
        return;
    const char *reason = blocked ? words_format("is blocked in %s, from %s, behind",
                                                words_node(blocked), words_node_site(blocked))
                         : first->kind == NODE_KERNEL ? "has it queued behind"
                                                      : "has not issued it, and waits in";
    ADD_LINE(finding->evidence, "  for rank %d, which %s %s", first->rank->number, reason,
             words_node(last));
}

static void describe_circle(struct finding *finding, struct node *start)
{
    g_autoptr(GPtrArray) backwards = find_circle(start);
    unsigned meetings = 0;
    for (unsigned i = backwards->len; i-- > 0;) {
        const struct node *node = backwards->pdata[i];
        if (node->kind != NODE_MEETING || meetings++ >= STEPS_SHOWN)
            continue;
        g_autoptr(GPtrArray) ranks = meeting_ranks(node);
        ADD_LINE(finding->evidence, "%s waited %s in %s, from %s", words_ranks(ranks),
                 words_duration(node->until - node->since), words_node(node),
                 words_node_site(node));
        describe_reason(finding, backwards, i);
    }
    if (meetings > STEPS_SHOWN)
        ADD_LINE(finding->evidence, "and so on, through %u more", meetings - STEPS_SHOWN);
}

// The ranks that wait in the meeting and also hold up another in the circle.
static GPtrArray *camp_of(const struct node *meeting)
{
    GPtrArray *camp = g_ptr_array_new();
    EACH (struct node, waiter, meeting->waiters)
        if (waiter->component == meeting->component)
            g_ptr_array_add(camp, waiter->rank);
    words_ranks(camp);
    return camp;
}

// Whether the rank has just done, on a communicator of its own, what `op` does on another.
static bool has_just_done(const struct rank *rank, const struct op *op)
{
    struct op like = *op;
    like.member = process_member(rank->process, op->member->record.id);
    if (op->operation >= OPERATION_SEND || !like.member || !like.member->comm ||
        !op_channel(&like) || channel_party(op_channel(&like), &like)->finished != op->number)
        return false;
    EACH (struct member, member, rank->process->members)
        if (member->last_through > like.member->last_through)
            return false;
    return true;
}

// True if ranks outside the circle came to `second` straight from the like of `first`.
static bool is_the_usual_order(const struct node *first, const struct node *second)
{
    EACH (struct node, waiter, second->waiters)
        if (first->op && waiter->component != second->component &&
            has_just_done(waiter->rank, first->op))
            return true;
    return false;
}

// Where two camps took two operations in opposite orders, the smaller is out of line.
static void find_smaller_camp(GPtrArray *meetings, GPtrArray *odd)
{
    g_autoptr(GPtrArray) first = camp_of(meetings->pdata[0]);
    g_autoptr(GPtrArray) second = camp_of(meetings->pdata[1]);
    int order = COMPARE(first->len, second->len)
                    ?: is_the_usual_order(meetings->pdata[0], meetings->pdata[1]) -
                           is_the_usual_order(meetings->pdata[1], meetings->pdata[0]);
    if (order)
        g_ptr_array_extend(odd, order < 0 ? first : second, NULL, NULL);
}

// Takes the members that wait in the circle's operations, and those that are waited for.
static const struct member *find_stray(const struct job *job, GPtrArray *meetings)
{
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    EACH (struct node, meeting, meetings) {
        EACH (struct node, waiter, meeting->waiters)
            if (waiter->component == meeting->component && waiter->op)
                g_ptr_array_add(members, waiter->op->member);
        EACH_LINK (link, meeting)
            if (link->to->component == meeting->component && meeting->op)
                EACH (struct member, member, link->to->rank->process->members)
                    if (member->rank == link->to->rank && member->comm == meeting->op->member->comm)
                        g_ptr_array_add(members, member);
    }
    return divergence_odd_one(job, members);
}

static bool is_plain_synchronisation(const struct blocked_call *call)
{
    return g_str_has_suffix(call->name, "Synchronize") ||
           call->record.waits_for != BLOCKED_ON_DEVICE;
}

// A single thread that waits for its own operation would hang without the wait too.
static bool closes_the_circle(const struct node *node)
{
    EACH_LINK (link, node)
        if (node->kind == NODE_BLOCKED && link->to->component == node->component && link->to->op &&
            (link->to->op->batch >> CALL_ID_THREAD_SHIFT != node->blocked->thread ||
             !is_plain_synchronisation(node->blocked)))
            return true;
    return false;
}

// Gives the first, and adds the ranks of all.
static const struct node *find_blocking_calls(GPtrArray *component, GPtrArray *ranks)
{
    const struct node *first = NULL;
    EACH (struct node, node, component) {
        if (!closes_the_circle(node))
            continue;
        first = first ?: node;
        g_ptr_array_add(ranks, node->rank);
    }
    return first;
}

static bool are_all_messages(GPtrArray *meetings)
{
    EACH (struct node, meeting, meetings)
        if (!meeting->op || meeting->op->operation < OPERATION_SEND)
            return false;
    return true;
}

static int earliest_first(const void *left, const void *right)
{
    return COMPARE((*(struct node *const *)left)->since, (*(struct node *const *)right)->since);
}

// Ranks that pass a creation by go on to wait for those that are in it. NULL for any other circle.
static struct finding *report_unjoined(struct inquiry *inquiry, GPtrArray *meetings)
{
    struct node *creation = NULL;
    EACH (struct node, meeting, meetings)
        if (!creation && meeting_creates(meeting))
            creation = meeting;
    if (!creation)
        return NULL;
    g_autoptr(GPtrArray) absent = g_ptr_array_new();
    EACH_LINK (link, creation)
        if (link->to->component == creation->component)
            g_ptr_array_add(absent, link->to->rank);
    const char *who = words_who(absent);
    struct finding *finding =
        diagnosis_add(inquiry->diagnosis, CAUSE_NEVER_JOINED, LIKELY, creation->since,
                      "%s never joined %s, and went on.", who, words_node(creation));
    inquiry_blame(inquiry, finding, absent);
    describe_circle(finding, creation);
    return finding;
}

struct finding *report_deadlock(struct inquiry *inquiry, GPtrArray *component)
{
    g_autoptr(GPtrArray) meetings = g_ptr_array_new();
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    EACH (struct node, node, component)
        g_ptr_array_add(node->rank ? ranks : meetings, node->rank ?: (void *)node);
    g_ptr_array_sort(meetings, earliest_first);
    struct node *first = meetings->pdata[0];
    g_autoptr(GPtrArray) blockers = g_ptr_array_new();
    const struct node *blocked = find_blocking_calls(component, blockers);
    const struct member *stray = find_stray(inquiry->job, meetings);
    struct finding *unjoined = report_unjoined(inquiry, meetings);
    if (unjoined)
        return unjoined;
    g_autoptr(GPtrArray) odd = g_ptr_array_new();
    if (stray)
        g_ptr_array_add(odd, stray->rank);
    else if (blockers->len == 1 && !is_plain_synchronisation(blocked->blocked))
        g_ptr_array_add(odd, blocked->rank);
    else if (meetings->len == 2)
        find_smaller_camp(meetings, odd);
    const char *whose = odd->len ? words_format("%s %s out of order, so ", words_who(odd),
                                                odd->len > 1 ? "are" : "is")
                                 : "";
    struct finding *finding = diagnosis_add(
        inquiry->diagnosis, blocked ? CAUSE_BLOCKING_CALL : CAUSE_CIRCULAR_WAIT, LIKELY,
        first->since, "%s%s wait for each other in a cycle%s%s.", whose, words_ranks(ranks),
        blocked ? ", through " : "", blocked ? words_node(blocked) : "");
    describe_circle(finding, first);
    if (stray)
        divergence_describe_stray(finding, divergence_stray(inquiry->job, stray));
    if (!blocked && !are_all_messages(meetings))
        ADD_LINE(finding->evidence, "each communicator alone looks right");
    if (!blocked && are_all_messages(meetings)) {
        g_free(finding->action);
        finding->action = g_strdup("Put each rank's sends and receives in one group, between "
                                   "ncclGroupStart and ncclGroupEnd, so that they run together.");
    }
    inquiry_blame(inquiry, finding, odd);
    return finding;
}
