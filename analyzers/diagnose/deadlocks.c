// Describes a circle of waits, and looks for an odd one out in it.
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

static void describe_step(struct finding *finding, const struct node *node)
{
    int rank = node->rank ? node->rank->number : 0;
    if (node->kind == NODE_MEETING) {
        g_autoptr(GPtrArray) ranks = meeting_ranks(node);
        ADD_LINE(finding->evidence, "%s waited %s in %s, from %s", words_ranks(ranks),
                 words_duration(node->until - node->since), words_node(node),
                 words_node_site(node));
    } else if (node->kind == NODE_BLOCKED) {
        ADD_LINE(finding->evidence, "  for rank %d, which is blocked in %s, from %s", rank,
                 words_node(node), words_node_site(node));
    } else if (node->kind == NODE_HOST) {
        ADD_LINE(finding->evidence, "  for rank %d, which has not issued it", rank);
    } else if (node->kind == NODE_KERNEL && !node->waits_for_peers) {
        ADD_LINE(finding->evidence, "  for rank %d, where it is queued behind the next", rank);
    } else {
        ADD_LINE(finding->evidence, "  for rank %d, which is held in the next", rank);
    }
}

// Each meeting, and the first thing on the way from it to the next that says why.
static void describe_circle(struct finding *finding, struct node *start)
{
    g_autoptr(GPtrArray) backwards = find_circle(start);
    unsigned meetings = 0;
    for (unsigned i = backwards->len; i-- > 0;) {
        const struct node *node = backwards->pdata[i], *reason = NULL;
        if (node->kind != NODE_MEETING || meetings++ >= STEPS_SHOWN)
            continue;
        describe_step(finding, node);
        for (unsigned j = i; j-- > 0 && ((struct node *)backwards->pdata[j])->rank;)
            if (!reason || ((struct node *)backwards->pdata[j])->kind == NODE_BLOCKED)
                reason = backwards->pdata[j];
        if (reason)
            describe_step(finding, reason);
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

// Where two camps took two operations in opposite orders, the smaller is out of line.
static GPtrArray *find_odd_ones(GPtrArray *meetings)
{
    if (meetings->len != 2)
        return g_ptr_array_new();
    g_autoptr(GPtrArray) first = camp_of(meetings->pdata[0]);
    g_autoptr(GPtrArray) second = camp_of(meetings->pdata[1]);
    if (first->len == second->len)
        return g_ptr_array_new();
    return g_ptr_array_ref(first->len < second->len ? first : second);
}

static bool is_plain_synchronisation(const struct blocked_call *call)
{
    return g_str_has_suffix(call->name, "Synchronize") ||
           call->record.waits_for != BLOCKED_ON_DEVICE;
}

// A single thread that waits for its own operation would hang without the wait too.
static const struct node *find_blocking_call(GPtrArray *component)
{
    EACH (struct node, node, component) {
        if (node->kind != NODE_BLOCKED)
            continue;
        EACH_LINK (link, node) {
            const struct op *op = link->to->op;
            if (link->to->component == component && op &&
                (op->batch >> CALL_ID_THREAD_SHIFT != node->blocked->thread ||
                 !is_plain_synchronisation(node->blocked)))
                return node;
        }
    }
    return NULL;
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

struct finding *report_deadlock(struct inquiry *inquiry, GPtrArray *component)
{
    g_autoptr(GPtrArray) meetings = g_ptr_array_new();
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    EACH (struct node, node, component)
        g_ptr_array_add(node->rank ? ranks : meetings, node->rank ?: (void *)node);
    g_ptr_array_sort(meetings, earliest_first);
    struct node *first = meetings->pdata[0];
    const struct node *blocked = find_blocking_call(component);
    g_autoptr(GPtrArray) odd = find_odd_ones(meetings);
    const char *who = words_ranks(ranks);
    struct finding *finding =
        blocked ? diagnosis_add(inquiry->diagnosis, CAUSE_BLOCKING_CALL, LIKELY, first->since,
                                "%s wait for each other in a cycle, through %s.", who,
                                words_node(blocked))
                : diagnosis_add(inquiry->diagnosis, CAUSE_CIRCULAR_WAIT, LIKELY, first->since,
                                "%s wait for each other in a cycle.", who);
    describe_circle(finding, first);
    if (odd->len > 0)
        ADD_LINE(finding->evidence, "%s took these in a different order from the rest",
                 words_who(odd));
    else if (!blocked && !are_all_messages(meetings))
        ADD_LINE(finding->evidence, "each communicator alone is in order");
    if (!blocked && are_all_messages(meetings)) {
        g_free(finding->action);
        finding->action = g_strdup("Put each rank's sends and receives in one group, between "
                                   "ncclGroupStart and ncclGroupEnd, so that they run together.");
    }
    inquiry_blame(inquiry, finding, odd);
    return finding;
}
