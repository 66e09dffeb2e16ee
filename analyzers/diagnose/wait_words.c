// Phrases for the nodes of the wait-for graph.
#include "analyzers/diagnose/wait_graph.h"
#include "analyzers/diagnose/words.h"

static const char *words_call(const struct node *call)
{
    const struct member *member = call->member;
    const char *name = call->thread ? call->thread->function->name : "the creation";
    if (member && member_joining_until(member)) {
        if (member->parent && member->parent->comm)
            return words_format("%s %s communicator %d", name,
                                call->thread ? "on" : "of a child of",
                                member->parent->comm->number);
        if (member->comm)
            return words_format("%s of communicator %d", name, member->comm->number);
    } else if (member && member->comm) {
        return words_format("%s on communicator %d", name, member->comm->number);
    }
    return name;
}

const char *words_node(const struct node *node)
{
    if (node->op)
        return words_op(node->op);
    if (node->blocked)
        return node->blocked->name;
    return words_call(node->kind == NODE_MEETING ? node->longest : node);
}

const char *words_node_site(const struct node *node)
{
    if (node->op)
        return words_site(node->op);
    if (node->blocked)
        return words_place(node->rank->process, node->blocked->record.caller, 0, false);
    if (node->kind == NODE_MEETING)
        return words_node_site(node->longest);
    const struct record_call *call = node->thread ? &node->thread->call : NULL;
    return call ? words_place(node->rank->process, call->caller, call->site, call->inferred)
                : "a non-blocking call";
}

GPtrArray *meeting_ranks(const struct node *meeting)
{
    GPtrArray *ranks = g_ptr_array_new();
    EACH (struct node, waiter, meeting->waiters)
        g_ptr_array_add(ranks, waiter->rank);
    return ranks;
}

void describe_meeting(struct finding *finding, const struct node *meeting)
{
    g_autoptr(GPtrArray) ranks = meeting_ranks(meeting);
    ADD_LINE(finding->evidence, "%s waited %s in %s", words_ranks(ranks),
             words_duration(meeting->until - meeting->since), words_node(meeting));
    if (!meeting->op || meeting->op->count != NOT_RECORDED || meeting->op->site)
        ADD_LINE(finding->evidence, "%s, from %s",
                 meeting->op ? words_arguments(meeting->op) : "called", words_node_site(meeting));
}
