// Where do the waits lead? To roots, to circles, to a path that failed, or out of the trace.
#include <inttypes.h>

#include "analyzers/diagnose/roots.h"
#include "analyzers/diagnose/words.h"
#include "tracer/format/hash.h"

// Ranks' records are not read at one instant, so even a sure circle must last a little.
#define SURE_CIRCLE SECOND

// Roots that make one finding.
struct group {
    enum cause cause;
    GPtrArray *roots;
};

struct hangs {
    struct inquiry *inquiry;
    GPtrArray *graph;
    GPtrArray *groups;
    GPtrArray *stalled; // meetings at which all have arrived
    GPtrArray *doubts;  // ends that prove nothing
    struct finding *last_deadlock;
    uint64_t last_shape; // of its circle
    bool shows_blocked_calls;
};

static int earliest_first(const void *left, const void *right)
{
    return COMPARE((*(struct node *const *)left)->since, (*(struct node *const *)right)->since);
}

static bool is_at_fault(const struct hangs *hangs, const struct node *node)
{
    return node->finding || (node->rank && standing_of(hangs->inquiry, node->rank)->fault);
}

// A rank that is out of step waits for things that nobody owes it.
static void spread_from_waits(struct hangs *hangs)
{
    g_autoptr(GPtrArray) sources = g_ptr_array_new();
    EACH (struct node, node, hangs->graph)
        if (node->waits_for_peers && node->is_lasting && !is_at_fault(hangs, node))
            g_ptr_array_add(sources, node);
    g_ptr_array_sort(sources, earliest_first);
    EACH (struct node, source, sources)
        graph_spread(source);
}

// Equal for circles of the same operations on other communicators.
static uint64_t shape_of(GPtrArray *component)
{
    uint64_t shape = 0;
    EACH (struct node, node, component)
        if (node->kind == NODE_MEETING && node->op)
            shape += hash_mix(hash_mix(0, node->op->operation), node->op->number);
    return shape;
}

// One mistake in the program makes the same circle in every group that runs it.
static void add_deadlock(struct hangs *hangs, GPtrArray *component)
{
    GPtrArray *findings = hangs->inquiry->diagnosis->findings;
    struct finding *last = hangs->last_deadlock;
    if (!last || findings->len < MAX_FINDINGS) {
        struct finding *finding = report_deadlock(hangs->inquiry, component);
        if (last && !last->culprits->len && !finding->culprits->len &&
            shape_of(component) == hangs->last_shape)
            g_ptr_array_remove_index(findings, findings->len - 1);
        else
            hangs->last_deadlock = finding;
        hangs->last_shape = shape_of(component);
    }
    EACH (struct node, node, component)
        node->finding = hangs->last_deadlock;
}

static bool is_sure(const struct node *node, const struct link *link)
{
    bool has_lasted = !node->waits_for_peers || node->until - node->since >= SURE_CIRCLE;
    // A trace that stops early shows only what was true then.
    bool is_current = !node->waits_for_peers || link->to->until - node->until < SHORTEST_STALL ||
                      node->is_lasting;
    return link->strength == LINK_SURE && has_lasted && is_current;
}

// These cannot end, however short of the threshold, and whatever else they wait for.
static void find_sure_circles(struct hangs *hangs)
{
    g_autoptr(GPtrArray) components = graph_components(hangs->graph, is_sure);
    EACH (GPtrArray, component, components) {
        bool is_new = component->len > 1;
        EACH (struct node, node, component)
            is_new &= !is_at_fault(hangs, node);
        if (is_new)
            add_deadlock(hangs, component);
    }
}

static void add_root(struct hangs *hangs, struct node *root)
{
    enum cause cause = root_cause(hangs->inquiry, root);
    if (cause == CAUSE_COUNT) {
        if (root->source && !is_at_fault(hangs, root))
            g_ptr_array_add(hangs->doubts, root);
        return;
    }
    struct group *home = NULL;
    EACH (struct group, group, hangs->groups) {
        const struct node *first = group->roots->pdata[0];
        bool is_alike = first->awaited == root->awaited || cause == CAUSE_LIVE_GRAPH ||
                        first->rank == root->rank || hangs->groups->len >= MAX_FINDINGS;
        if (group->cause == cause && is_alike)
            home = group;
    }
    if (!home) {
        g_ptr_array_add(hangs->groups, home = g_new(struct group, 1));
        *home = (struct group){cause, g_ptr_array_new()};
    }
    g_ptr_array_add(home->roots, root);
}

// A meeting that peers have completed holds nobody up.
static bool is_binding(const struct node *node, const struct link *link)
{
    bool is_over = link->to->kind == NODE_MEETING && !link->to->links->len;
    return node->is_lasting && !node->finding && !is_over;
}

static bool only_guessed_to_wait(const struct node *node)
{
    EACH_LINK (link, node)
        if (link->strength != LINK_GUESSED)
            return false;
    return true;
}

// A circle may close only because one rank is assumed to wait for its own work. If it is stuck in
// a call, or idle while its peers are seen to block, then it is a root.
static struct node *find_suspect(const struct hangs *hangs, GPtrArray *component)
{
    struct node *suspect = NULL;
    bool has_other_ranks = false;
    EACH (struct node, node, component) {
        if ((node->kind != NODE_CALL && node->kind != NODE_HOST) || !only_guessed_to_wait(node))
            continue;
        if (suspect && suspect->rank != node->rank)
            return NULL;
        suspect = node;
    }
    EACH (struct node, node, component)
        has_other_ranks |= suspect && node->rank && node->rank != suspect->rank;
    return has_other_ranks && (suspect->kind == NODE_CALL || hangs->shows_blocked_calls) ? suspect
                                                                                         : NULL;
}

static bool all_have_arrived(GPtrArray *component)
{
    EACH (struct node, node, component)
        EACH_LINK (link, node)
            if (node->kind == NODE_MEETING && link->strength != LINK_ALONGSIDE)
                return false;
    return true;
}

// A call that is alone at its meeting, which the other members have passed, is stuck by itself.
static void add_stalled(struct hangs *hangs, GPtrArray *component)
{
    EACH (struct node, node, component) {
        if (node->kind != NODE_MEETING)
            continue;
        if (!node->op && node->longest->thread && 2 * (int)node->waiters->len <= node->size)
            EACH (struct node, call, node->waiters)
                add_root(hangs, call);
        else
            g_ptr_array_add(hangs->stalled, node);
    }
}

static void judge_end(struct hangs *hangs, GPtrArray *component)
{
    struct node *node = component->pdata[0];
    if (component->len == 1) {
        if (node->rank || node->kind == NODE_UNKNOWN)
            add_root(hangs, node);
        return;
    }
    EACH (struct node, each, component)
        if (!each->source || is_at_fault(hangs, each))
            return;
    struct node *suspect = find_suspect(hangs, component);
    if (all_have_arrived(component))
        add_stalled(hangs, component);
    else if (suspect)
        add_root(hangs, suspect);
    else
        add_deadlock(hangs, component);
}

// A circle is one even if its meetings also lack a rank of which nothing is known.
static bool is_an_end(const struct inquiry *inquiry, GPtrArray *component)
{
    bool is_circle = component->len > 1 && !all_have_arrived(component);
    EACH (struct node, node, component)
        EACH_LINK (link, node) {
            bool is_unknown = link->to->kind == NODE_UNKNOWN ||
                              (link->to->rank && !link->to->finding &&
                               standing_of(inquiry, link->to->rank)->known_until - node->since <
                                   inquiry->threshold);
            if (is_binding(node, link) && link->to->component != component &&
                !(is_circle && node->kind == NODE_MEETING && is_unknown))
                return false;
        }
    return true;
}

static bool has_lasting_wait(const struct node *host)
{
    EACH_LINK (link, host)
        if (link->to->is_lasting && link->to->until - link->to->since >= SHORTEST_STALL)
            return true;
    return false;
}

static void find_ends(struct hangs *hangs)
{
    // A busy rank always has something in flight, which is not what it is held by.
    EACH (struct node, node, hangs->graph)
        if (root_is_busy(hangs->inquiry, node) && !has_lasting_wait(node))
            g_array_set_size(node->links, 0);
    g_autoptr(GPtrArray) components = graph_components(hangs->graph, is_binding);
    EACH (GPtrArray, component, components)
        if (is_an_end(hangs->inquiry, component))
            judge_end(hangs, component);
}

// Then the error says more than the stall does.
static bool any_saw_an_error(const struct hangs *hangs)
{
    EACH (struct node, meeting, hangs->stalled) {
        const struct member *own = meeting->op ? meeting->op->member : meeting->longest->member;
        GPtrArray *members = own->comm ? own->comm->members : own->process->members;
        EACH (struct member, member, members)
            if (member->process->first_error.time)
                return true;
    }
    return false;
}

static void report_stalled(struct hangs *hangs)
{
    if (hangs->stalled->len == 0 || any_saw_an_error(hangs))
        return;
    g_ptr_array_sort(hangs->stalled, earliest_first);
    const struct node *first = hangs->stalled->pdata[0];
    struct finding *finding =
        diagnosis_add(hangs->inquiry->diagnosis, CAUSE_NEVER_FINISHED, LIKELY, first->since,
                      "every rank %s %s, and it never finished.", first->op ? "issued" : "entered",
                      words_node(first));
    describe_meeting(finding, first);
    if (first->op && first->op->number == 1)
        ADD_LINE(finding->evidence,
                 "it is the very first between these ranks: this path never worked");
    else if (first->op)
        ADD_LINE(finding->evidence, "the path had carried %" PRId64 " before it",
                 first->op->number - 1);
    if (hangs->stalled->len > 1)
        ADD_LINE(finding->evidence, "%u more stalled in the same way", hangs->stalled->len - 1);
    EACH (struct node, meeting, hangs->stalled)
        meeting->finding = finding;
}

static void free_group(struct group *group)
{
    g_ptr_array_unref(group->roots);
    g_free(group);
}

static void report_roots(struct hangs *hangs)
{
    EACH (struct group, group, hangs->groups) {
        // A rank can be at the end of several waits.
        struct finding *finding = NULL;
        g_autoptr(GPtrArray) fresh = g_ptr_array_new();
        EACH (struct node, root, group->roots)
            if (!(root->finding = standing_of(hangs->inquiry, root->rank)->fault))
                g_ptr_array_add(fresh, root);
        if (fresh->len > 0)
            finding = roots_report(hangs->inquiry, group->cause, fresh);
        EACH (struct node, root, fresh)
            root->finding = finding;
    }
}

// Ranks that a failure took down before their waits could show why are the first finding's.
static void find_victims(const struct hangs *hangs)
{
    const struct finding *first = inquiry_first_finding(hangs->inquiry);
    EACH (struct finding, finding, hangs->inquiry->diagnosis->findings) {
        g_autoptr(GPtrArray) roots = g_ptr_array_new();
        EACH (struct node, node, hangs->graph)
            if (node->finding == finding)
                g_ptr_array_add(roots, node);
        const struct node *awaited = NULL;
        EACH (struct node, root, roots)
            EACH (struct node, waiter, root->waiters)
                if (root->kind == NODE_FAULT && (!awaited || waiter->since < awaited->since))
                    awaited = waiter;
        if (awaited && !finding_is(finding, "mismatch"))
            describe_meeting(finding, awaited);
        EACH (struct node, doubt, hangs->doubts)
            if (finding == first && doubt->rank && doubt->rank->process->end.how)
                g_ptr_array_add(roots, doubt);
        graph_find_victims(roots, finding->victims);
    }
}

void diagnose_hangs(struct inquiry *inquiry)
{
    g_autoptr(GPtrArray) graph = waits_build(inquiry);
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)free_group);
    g_autoptr(GPtrArray) stalled = g_ptr_array_new();
    g_autoptr(GPtrArray) doubts = g_ptr_array_new();
    struct hangs hangs = {inquiry, graph, groups, stalled, doubts, NULL, 0, false};
    EACH (struct node, node, graph)
        hangs.shows_blocked_calls |= node->kind == NODE_BLOCKED;
    find_sure_circles(&hangs);
    spread_from_waits(&hangs);
    find_ends(&hangs);
    report_roots(&hangs);
    report_stalled(&hangs);
    find_victims(&hangs);
    note_doubts(inquiry, doubts);
    note_if_cut_short(inquiry, graph);
}
