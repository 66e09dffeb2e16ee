// Builds the wait-for graph within each rank: over its streams, its calls and its blocked threads.
#include "analyzers/diagnose/waits.h"

// A job that is still starting has no pace to be judged by. This is PyTorch's default timeout.
#define START_UP_PATIENCE (600 * SECOND)

enum {
    MAX_STREAMS = 32
};

struct rank_nodes *nodes_of(const struct waits *waits, const struct rank *rank)
{
    return g_hash_table_lookup(waits->by_rank, rank);
}

struct node *waits_fault(struct waits *waits, struct rank *rank)
{
    struct rank_nodes *nodes = nodes_of(waits, rank);
    struct finding *fault = standing_of(waits->inquiry, rank)->fault;
    if (fault && !nodes->fault)
        (nodes->fault = graph_add(waits->graph, NODE_FAULT, rank))->finding = fault;
    return nodes->fault;
}

struct node *waits_unknown(struct waits *waits, struct rank *rank)
{
    struct node **unknown = rank ? &nodes_of(waits, rank)->unknown : &waits->untraced;
    return *unknown = *unknown ?: graph_add(waits->graph, NODE_UNKNOWN, rank);
}

static void set_span(const struct waits *waits, struct node *node, int64_t since, int64_t until,
                     bool is_first)
{
    bool is_starting = is_first && !node->rank->process->end.how &&
                       until == last_seen(node->rank->process) &&
                       node->rank->process->coverage.running;
    node->since = since;
    node->until = until;
    node->is_lasting =
        until - since >= (is_starting ? START_UP_PATIENCE : waits->inquiry->threshold);
}

static void link_to_tails(struct waits *waits, struct node *from, struct rank *rank,
                          enum strength strength)
{
    EACH (struct node, tail, nodes_of(waits, rank)->tails)
        graph_link(from, tail, strength);
}

// NCCL runs a communicator's kernels in order, whatever their streams.
static bool surely_follows(const struct op *op, const struct op *before)
{
    bool other_branch = op->graph && op->batch == before->batch && op->stream != before->stream;
    return op->member == before->member || (op->queue == before->queue && !other_branch);
}

// A stream that is idle may be waiting for an event on any of the others.
static void queue_up(struct waits *waits, struct node *kernel)
{
    GPtrArray *tails = nodes_of(waits, kernel->rank)->tails;
    bool is_placed = kernel->op->state == OP_RUNNING;
    for (unsigned i = tails->len; i-- > 0;) {
        struct node *tail = tails->pdata[i];
        if (kernel->op->state == OP_RUNNING || !surely_follows(kernel->op, tail->op))
            continue;
        graph_link(kernel, tail, kernel->op->state == OP_QUEUED ? LINK_SURE : LINK_SEEN);
        is_placed = true;
        if (tail->op->queue == kernel->op->queue)
            g_ptr_array_remove_index(tails, i);
    }
    if (!is_placed)
        link_to_tails(waits, kernel, kernel->rank, LINK_GUESSED);
    if (tails->len == MAX_STREAMS)
        g_ptr_array_remove_index(tails, MAX_STREAMS / 2);
    g_ptr_array_add(tails, kernel);
}

static struct node *add_kernel(struct waits *waits, const struct op *op)
{
    struct rank *rank = op->member->rank;
    struct node *kernel = graph_add(waits->graph, NODE_KERNEL, rank);
    kernel->op = op;
    queue_up(waits, kernel);
    bool is_next = op->state == OP_QUEUED && kernel->links->len == 0;
    kernel->waits_for_peers = op->state != OP_QUEUED || (is_next && !waits->sees_starts);
    int64_t since = waited_since(op);
    // Its turn came no earlier than the end of what went before.
    if (is_next)
        since = MAX(since, job_time(rank->process, rank->last_finished));
    set_span(waits, kernel, since, waited_until(op), op->is_new);
    kernel->is_lasting |= op->state == OP_QUEUED && !is_next;
    return kernel;
}

static struct node *add_call(struct waits *waits, struct rank *rank, int64_t since, int64_t until,
                             bool is_first)
{
    struct node *call = graph_add(waits->graph, NODE_CALL, rank);
    call->waits_for_peers = true;
    set_span(waits, call, job_time(rank->process, since), until, is_first);
    g_ptr_array_add(nodes_of(waits, rank)->calls, call);
    return call;
}

// The thread that is inside the batch's last call, or NULL.
static const struct thread *thread_in(const struct process *process, int64_t batch)
{
    const struct thread *thread =
        g_hash_table_lookup(process->state->threads, KEY(batch >> CALL_ID_THREAD_SHIFT));
    return thread && thread->call.id && thread->call.batch == batch ? thread : NULL;
}

// NULL for a group that was never ended, whose operations NCCL has yet to look at.
static struct node *add_carrier(struct waits *waits, const struct op *op)
{
    if (op->state != OP_IN_CALL)
        return add_kernel(waits, op);
    const struct thread *thread = thread_in(op->member->process, op->batch);
    if (!thread)
        return NULL;
    struct node *call =
        add_call(waits, op->member->rank, thread->call.time, waited_until(op), op->is_new);
    call->op = op;
    call->thread = thread;
    g_hash_table_insert(waits->carriers, (void *)thread, call);
    return call;
}

static void add_operations(struct waits *waits, struct rank *rank)
{
    struct node *node = NULL;
    EACH (struct op, op, rank->pending) {
        if (!node || node->op->order != op->order || node->op->state != op->state)
            node = add_carrier(waits, op);
        if (!node)
            continue;
        g_hash_table_insert(waits->carriers, op, node);
        // A call waits for peers only while it connects to them.
        enum strength strength = op->state == OP_IN_CALL
                                     ? op->number == 1 ? LINK_SURE : LINK_GUESSED
                                 : op->state == OP_RUNNING ? LINK_SURE
                                                           : LINK_SEEN;
        if (node->waits_for_peers)
            meetings_attend(waits, node, op, strength);
    }
}

static void add_creations(struct waits *waits, const struct process *process)
{
    EACH (struct member, member, process->members) {
        int64_t until = member_joining_until(member);
        const struct thread *thread = thread_in(process, member->joining.batch);
        if (!until || (!thread && !member->joining.until) ||
            member->joining.since <= process->coverage.last_loss ||
            member->rank->last_issued > until)
            continue;
        struct node *call =
            add_call(waits, member->rank, member->joining.since, job_time(process, until), true);
        call->member = member;
        call->thread = thread;
        g_hash_table_insert(waits->carriers, member, call);
        if (thread)
            g_hash_table_insert(waits->carriers, (void *)thread, call);
        meetings_attend_call(waits, call);
    }
}

// An abort comes after the failure, and so does all that follows it, unless the job simply ends so.
static bool is_aftermath(const struct waits *waits, const struct process *process,
                         const struct thread *thread)
{
    const struct standing *standing = process_standing(waits->inquiry, process);
    const struct rank *rank = process->ranks->pdata[0];
    return job_time(process, thread->call.time) >= standing->gave_up &&
           (rank->stuck || process->first_error.time ||
            standing->waiting_since < standing->gave_up);
}

static void add_other_calls(struct waits *waits, const struct process *process)
{
    g_autoptr(GPtrArray) threads = table_values(process->state->threads);
    EACH (struct thread, thread, threads) {
        if (!thread->call.id || thread->call.time <= process->coverage.last_loss ||
            g_hash_table_contains(waits->carriers, thread) || is_aftermath(waits, process, thread))
            continue;
        struct member *member = process_member(process, thread->call.comm);
        struct node *call =
            add_call(waits, member ? member->rank : process->ranks->pdata[0], thread->call.time,
                     last_seen(process), !operation_is_matched(thread->function->operation));
        call->member = member;
        call->thread = thread;
        g_hash_table_insert(waits->carriers, thread, call);
        meetings_attend_call(waits, call);
    }
}

// Kernels without marks may be what it waits for.
static bool sees_all_kernels(const struct rank *rank)
{
    const struct process *process = rank->process;
    return process->gpu_clock.clock != GPU_CLOCK_NONE && rank->last_finished >= rank->last_issued &&
           !process->coverage.lost[LOSS_GPU_TIMES] && !process->unexplained_kernels;
}

static void add_blocked(struct waits *waits, struct rank *rank, const struct blocked_call *call)
{
    const struct process *process = rank->process;
    const struct record_blocked *record = &call->record;
    struct node *node = graph_add(waits->graph, NODE_BLOCKED, rank);
    node->blocked = call;
    set_span(waits, node, job_time(process, record->since),
             call->until ? job_time(process, call->until) : last_seen(process), false);
    g_ptr_array_add(nodes_of(waits, rank)->calls, node);
    EACH (struct node, tail, nodes_of(waits, rank)->tails) {
        bool covers = record->waits_for == BLOCKED_ON_DEVICE ||
                      (record->waits_for == BLOCKED_ON_STREAM && record->stream == tail->op->queue);
        graph_link(node, tail, covers && tail->op->entered < record->since ? LINK_SURE : LINK_SEEN);
    }
    node->is_lasting |= node->links->len > 0 && node->until - node->since >= SECOND;
    if (node->links->len == 0 && !sees_all_kernels(rank))
        graph_link(node, waits_unknown(waits, rank), LINK_GUESSED);
}

static void add_host_side(struct waits *waits, const struct process *process)
{
    add_creations(waits, process);
    add_other_calls(waits, process);
    // Any call can wait for room in a queue, or for a lock that waiting work holds.
    EACH (struct rank, rank, process->ranks)
        EACH (struct node, call, nodes_of(waits, rank)->calls)
            link_to_tails(waits, call, rank, LINK_GUESSED);
    g_autoptr(GPtrArray) calls = table_values(process->state->blocked);
    EACH (struct blocked_call, call, calls)
        EACH (struct rank, rank, process->ranks)
            if (call->record.time > process->coverage.last_loss &&
                (process->ranks->len == 1 || rank->device == call->record.device))
                add_blocked(waits, rank, call);
}

static int64_t thread_of(const struct node *call)
{
    return call->blocked  ? call->blocked->thread
           : call->thread ? call->thread->call.id >> CALL_ID_THREAD_SHIFT
                          : 0;
}

// A host that is seen in no call may still be polling for work that it has issued.
static struct node *add_host(struct waits *waits, struct rank *rank)
{
    struct node *host = graph_add(waits->graph, NODE_HOST, rank);
    EACH (struct rank, other, rank->process->ranks)
        EACH (struct node, call, nodes_of(waits, other)->calls)
            if (other == rank || rank->threads & thread_bit(thread_of(call)))
                graph_link(host, call, thread_of(call) || call->blocked ? LINK_SEEN : LINK_GUESSED);
    bool is_blocked = false;
    EACH_LINK (link, host)
        is_blocked |= link->to->kind == NODE_BLOCKED && link->to->rank == rank;
    EACH (struct rank, other, rank->process->ranks)
        if (other == rank ? !is_blocked : rank->threads & other->threads)
            link_to_tails(waits, host, other, LINK_GUESSED);
    if (rank->held_since && host->links->len == 0)
        graph_link(host, waits_unknown(waits, rank), LINK_GUESSED);
    return host;
}

void waits_link_to_host(struct waits *waits, struct node *from, struct member *member,
                        enum strength strength)
{
    struct rank_nodes *nodes = nodes_of(waits, member->rank);
    EACH (struct node, call, nodes->calls) {
        if (member->thread && thread_of(call) == member->thread) {
            graph_link(from, call, strength);
            return;
        }
    }
    nodes->host = nodes->host ?: add_host(waits, member->rank);
    graph_link(from, nodes->host, strength);
}

static void free_nodes(struct rank_nodes *nodes)
{
    g_ptr_array_unref(nodes->tails);
    g_ptr_array_unref(nodes->calls);
    g_free(nodes);
}

GPtrArray *waits_build(const struct inquiry *inquiry)
{
    const struct job *job = inquiry->job;
    g_autoptr(GHashTable) by_rank =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)free_nodes);
    g_autoptr(GHashTable) carriers = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) meetings = g_hash_table_new(NULL, NULL);
    struct waits waits = {inquiry, graph_new(), by_rank, carriers, meetings, NULL, 0, false};
    EACH (struct rank, rank, job->ranks) {
        struct rank_nodes *nodes = g_new(struct rank_nodes, 1);
        *nodes = (struct rank_nodes){.tails = g_ptr_array_new(), .calls = g_ptr_array_new()};
        g_hash_table_insert(by_rank, rank, nodes);
        waits.sees_starts |=
            rank->process->saw_running || rank->process->gpu_clock.clock >= GPU_CLOCK_MARKS;
    }
    EACH (struct rank, rank, job->ranks)
        add_operations(&waits, rank);
    EACH (struct process, process, job->processes)
        add_host_side(&waits, process);
    for (unsigned i = 0; i < waits.graph->len; i++)
        if (((struct node *)waits.graph->pdata[i])->kind == NODE_MEETING)
            meetings_link(&waits, waits.graph->pdata[i]);
    return waits.graph;
}

bool call_waits_for_graph(const struct node *call)
{
    const struct function *function = call->thread ? call->thread->function : NULL;
    return function && call->member && call->member->live_graph &&
           (function->operation == OPERATION_DESTROY || function->operation == OPERATION_ABORT ||
            g_str_equal(function->name, "ncclCommFinalize"));
}
