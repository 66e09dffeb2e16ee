// Builds the wait-for graph between ranks: who keeps an operation or a creation from completing?
#include "analyzers/diagnose/waits.h"
#include "tracer/format/hash.h"

enum {
    // A channel that has agreed for this many operations has got over its mismatch.
    MISMATCH_REACH = 3,
    // Each goes through the whole job.
    MAX_SEAT_SEARCHES = 64,
};

static void attend(struct waits *waits, struct node *node, uint64_t key, const struct op *op,
                   enum strength strength)
{
    struct node *meeting = g_hash_table_lookup(waits->meetings, KEY(key));
    if (!meeting) {
        meeting = graph_add(waits->graph, NODE_MEETING, NULL);
        g_hash_table_insert(waits->meetings, KEY(key), meeting);
    }
    if (!meeting->longest || node->until - node->since > meeting->until - meeting->since) {
        meeting->longest = node;
        meeting->since = node->since;
        meeting->until = node->until;
        meeting->op = op;
    }
    graph_link(node, meeting, strength);
}

static const struct op *pending_op(const struct party *party, int64_t number)
{
    for (unsigned i = 0; party->pending && i < party->pending->len; i++)
        if (g_array_index(party->pending, struct op, i).number == number)
            return &g_array_index(party->pending, struct op, i);
    return NULL;
}

// Once a peer has launched it, the connections are made, and a call has no more to ask of anyone.
static bool is_late_in_call(const struct op *op)
{
    return op->state == OP_IN_CALL && op_channel(op)->last_launched >= op->number;
}

void meetings_attend(struct waits *waits, struct node *node, const struct op *op,
                     enum strength strength)
{
    const struct channel *channel = op_channel(op);
    if (!is_late_in_call(op))
        attend(waits, node, hash_mix(hash_mix(0, (uintptr_t)channel), op->number), op, strength);
}

static bool is_creation(const struct node *call)
{
    return call->member && member_joining_until(call->member);
}

// The member of the parent, if the call is a split; else NULL.
static struct member *split_parent(const struct node *call)
{
    if (is_creation(call))
        return call->member->record.origin == ORIGIN_SPLIT ? call->member->parent : NULL;
    return call->thread->function->operation == OPERATION_CREATE ? call->member : NULL;
}

bool meeting_creates(const struct node *meeting)
{
    return !meeting->op && (is_creation(meeting->longest) || split_parent(meeting->longest));
}

static int64_t split_number(const struct node *call)
{
    return is_creation(call) ? CLAMP(call->member->record.occurrence, 0, FOREVER) + 1
                             : call->member->splits;
}

// Calls other than creations in which NCCL can wait for the other members.
static bool needs_all(const struct function *function)
{
    static const char *const names[] = {"ncclCommFinalize", "ncclCommWindowRegister",
                                        "ncclCommSuspend", "ncclCommResume", NULL};
    return function->operation == OPERATION_DESTROY || g_strv_contains(names, function->name);
}

void meetings_attend_call(struct waits *waits, struct node *call)
{
    const struct member *parent = split_parent(call);
    const struct comm *comm = parent ? parent->comm : call->member ? call->member->comm : NULL;
    uint64_t key = hash_mix(0, (uintptr_t)comm);
    if (!comm && is_creation(call))
        graph_link(call, waits_unknown(waits, NULL), LINK_SEEN);
    else if (comm && parent)
        attend(waits, call, hash_mix(key, split_number(call)), NULL, LINK_SURE);
    else if (comm && is_creation(call))
        attend(waits, call, key, NULL, LINK_SURE);
    else if (comm && needs_all(call->thread->function) && !call_waits_for_graph(call))
        attend(waits, call, hash_mix(~key, g_str_hash(call->thread->function->name)), NULL,
               LINK_GUESSED);
}

// A loss since its last operation could be hiding the next.
static bool may_have_lost(const struct process *process, int64_t since)
{
    return process->coverage.last_loss > since || process->coverage.lost[LOSS_DEFINITIONS] ||
           process->untracked_calls;
}

// When it left the communicator or the job, or FOREVER.
static int64_t time_of_leaving(const struct waits *waits, const struct member *member)
{
    const struct process *process = member->process;
    int64_t gone = member->gave_up ?: member->left ?: process->end.how == END_EXIT ? process->end.time : 0;
    return MIN(gone ? job_time(process, gone) : FOREVER,
               standing_of(waits->inquiry, member->rank)->gave_up);
}

// False unless the rank left before the wait had grown long. One that is only destroying
// the communicator may still be waiting for its own work.
static bool link_if_departed(struct waits *waits, struct node *meeting, const struct member *member)
{
    int64_t gone = time_of_leaving(waits, member);
    const struct standing *standing = standing_of(waits->inquiry, member->rank);
    if (gone - waits->inquiry->threshold >= meeting->since ||
        (member->rank->stuck &&
         (standing->waiting_since != FOREVER ||
          (standing->gave_up == FOREVER && member->process->end.how != END_EXIT))))
        return false;
    struct node *departure = graph_add(waits->graph, NODE_DEPARTURE, member->rank);
    departure->since = gone;
    departure->awaited = meeting;
    graph_link(meeting, departure, LINK_SEEN);
    return true;
}

// `known_since` is when the rank was last seen at this kind of meeting.
static void link_to_absent(struct waits *waits, struct node *meeting, struct member *member,
                           int64_t known_since, enum strength strength)
{
    struct rank *rank = member->rank;
    if (waits_fault(waits, rank)) {
        graph_link(meeting, waits_fault(waits, rank), LINK_SEEN);
    } else if (may_have_lost(rank->process, known_since)) {
        graph_link(meeting, waits_unknown(waits, rank), LINK_SEEN);
    } else if (!link_if_departed(waits, meeting, member)) {
        waits_link_to_host(waits, meeting, member, strength);
    }
}

// For a rank that has done its part: its data may not have left it when it went down.
static void link_if_down(struct waits *waits, struct node *meeting, struct member *member)
{
    const struct standing *standing = standing_of(waits->inquiry, member->rank);
    // A kernel that never started has not lacked data.
    bool has_started = !meeting->op || meeting->op->state != OP_QUEUED;
    if (waits_fault(waits, member->rank))
        graph_link(meeting, waits_fault(waits, member->rank), LINK_SEEN);
    else if (has_started && standing->known_until - meeting->since < SHORTEST_STALL &&
             time_of_leaving(waits, member) > standing->known_until + ORDERING_MARGIN)
        graph_link(meeting, waits_unknown(waits, member->rank), LINK_GUESSED);
}

static void link_alongside(struct node *meeting)
{
    if (meeting->links->len == 0)
        EACH (struct node, waiter, meeting->waiters)
            graph_link(meeting, waiter, LINK_ALONGSIDE);
}

static void link_to_party(struct waits *waits, struct node *meeting, const struct party *party)
{
    int64_t number = meeting->op->number;
    struct member *member = party->member;
    // The others can finish without some of their members.
    enum strength strength = operation_has_root(meeting->op->operation) ? LINK_SEEN : LINK_SURE;
    const struct op *op = pending_op(party, number);
    struct node *carrier = op ? g_hash_table_lookup(waits->carriers, op) : NULL;
    bool has_arrived = carrier && carrier->waits_for_peers && !is_late_in_call(op);
    bool is_behind = member->rank->held_since ||
                     (member->rank->stuck && member->rank->stuck->entered < party->last_entered);
    if (op && !waits_fault(waits, member->rank) && link_if_departed(waits, meeting, member))
        return;
    bool is_through = has_arrived || party->finished >= number || waits_fault(waits, member->rank);
    if (party->issued < number || (op && !carrier))
        link_to_absent(waits, meeting, member, party->last_entered, strength);
    else if (!is_through && carrier)
        graph_link(meeting, carrier, strength);
    else if (!is_through && may_have_lost(member->process, party->last_entered))
        graph_link(meeting, waits_unknown(waits, member->rank), LINK_SEEN);
    else if (!is_through && is_behind)
        waits_link_to_host(waits, meeting, member, LINK_GUESSED);
    else
        link_if_down(waits, meeting, member);
}

// True if some rank has finished it, and none could have before all had sent their share. A link
// that fails partway leaves several unfinished, but so does a dump, which shows no starts.
static bool is_over(const struct channel *channel, const struct node *meeting)
{
    const struct op *op = meeting->op;
    int most_left = op->member->process->source->dump ? channel->expected / 2 : 1;
    for (int i = 0; (int)meeting->waiters->len <= most_left && i < channel->traced; i++)
        if (channel->parties[i].finished >= op->number)
            return operation_synchronises(op->operation) || op->operation == OPERATION_SEND;
    return false;
}

static struct finding *mismatch_behind(const struct waits *waits, const struct channel *channel,
                                       int64_t number)
{
    struct finding *finding = g_hash_table_lookup(waits->inquiry->mismatches, channel);
    if (!finding || number < g_array_index(channel->mismatch, struct op, 0).number)
        return NULL;
    bool is_shifted = finding->cause == CAUSE_SKIPPED || finding->cause == CAUSE_EXTRA;
    return is_shifted || number - channel->last_mismatch < MISMATCH_REACH ? finding : NULL;
}

static void link_operation(struct waits *waits, struct node *meeting)
{
    const struct channel *channel = op_channel(meeting->op);
    meeting->size = channel->expected;
    struct finding *mismatch = mismatch_behind(waits, channel, meeting->op->number);
    if (mismatch) {
        struct node *fault = graph_add(waits->graph, NODE_FAULT, NULL);
        fault->finding = mismatch;
        graph_link(meeting, fault, LINK_SEEN);
    }
    // A rank that has not even come to the mismatch has some other reason.
    if (mismatch && meeting->op->number > g_array_index(channel->mismatch, struct op, 0).number)
        return;
    bool over = !mismatch && is_over(channel, meeting);
    for (int i = 0; i < channel->traced; i++) {
        if (over)
            link_if_down(waits, meeting, channel->parties[i].member);
        else
            link_to_party(waits, meeting, &channel->parties[i]);
    }
    // A rank with no trace may have died partway through, but dumps go missing for many reasons.
    bool needs_nobody =
        over && (meeting->op->state == OP_QUEUED || meeting->op->member->process->source->dump);
    if (channel->traced < channel->expected && !needs_nobody)
        graph_link(meeting, waits_unknown(waits, NULL), LINK_SEEN);
    if (!over)
        link_alongside(meeting);
}

static void link_split(struct waits *waits, struct node *meeting, const struct comm *comm)
{
    EACH (struct member, member, comm->members) {
        if (member->splits < split_number(meeting->longest))
            link_to_absent(waits, meeting, member, 0, LINK_SURE);
        else
            link_if_down(waits, meeting, member);
    }
}

// The ways to tell whose an empty seat is, from the surest.
enum clue {
    CLUE_WHOLE_JOB,
    CLUE_IDLE,  // it waits for nothing
    CLUE_FEWER, // it has made fewer communicators than those that wait
    CLUE_COUNT,
};

static GPtrArray *find_unseated(const struct waits *waits, const struct node *meeting,
                                GHashTable *seated, enum clue clue)
{
    GPtrArray *ranks = g_ptr_array_new();
    EACH (struct rank, rank, waits->inquiry->job->ranks) {
        const struct standing *standing = standing_of(waits->inquiry, rank);
        bool fits = clue == CLUE_IDLE    ? standing->fault || standing->waiting_since == FOREVER
                    : clue == CLUE_FEWER ? rank->process->members->len <
                                               meeting->longest->rank->process->members->len
                                         : true;
        if (fits && !g_hash_table_contains(seated, rank))
            g_ptr_array_add(ranks, rank);
    }
    return ranks;
}

// A seat has no name until it is taken, so a clue must fit exactly as many ranks as are missing.
static void link_empty_seats(struct waits *waits, struct node *meeting, const struct comm *comm)
{
    const struct job *job = waits->inquiry->job;
    g_autoptr(GHashTable) seated = g_hash_table_new(NULL, NULL);
    EACH (struct member, member, comm->members)
        g_hash_table_add(seated, member->rank);
    bool is_whole_job = comm->size == job->expected_ranks,
         all_traced = (int)job->ranks->len == job->expected_ranks;
    bool may_search = waits->seat_searches++ < MAX_SEAT_SEARCHES && (all_traced || is_whole_job);
    for (enum clue clue = !is_whole_job; may_search && clue < CLUE_COUNT; clue++) {
        g_autoptr(GPtrArray) absent = find_unseated(waits, meeting, seated, clue);
        if (!is_whole_job && absent->len != comm->size - comm->members->len)
            continue;
        EACH (struct rank, rank, absent) {
            // It stands in for the member that the rank never made.
            struct member stand_in = {.process = rank->process, .rank = rank};
            link_to_absent(waits, meeting, &stand_in, 0, LINK_SEEN);
        }
        if (all_traced)
            return;
        break;
    }
    graph_link(meeting, waits_unknown(waits, NULL), LINK_SEEN);
}

static void link_creation(struct waits *waits, struct node *meeting, const struct comm *comm)
{

    EACH (struct member, member, comm->members)
        link_if_down(waits, meeting, member);
    if ((int)comm->members->len < comm->size)
        link_empty_seats(waits, meeting, comm);
}

// Not every version of NCCL waits in these, so a few ranks in one prove nothing of the rest.
static void link_other_call(struct waits *waits, struct node *meeting, const struct comm *comm)
{
    g_autoptr(GHashTable) present = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) absent = g_ptr_array_new();
    EACH (struct node, call, meeting->waiters)
        g_hash_table_add(present, call->member);
    EACH (struct member, member, comm->members) {
        if (waits_fault(waits, member->rank) ||
            (!g_hash_table_contains(present, member) && time_of_leaving(waits, member) == FOREVER))
            g_ptr_array_add(absent, member);
    }
    int arrived = (int)(comm->members->len - absent->len);
    EACH (struct member, member, absent) {
        if (2 * arrived >= comm->size || member->rank->stuck ||
            standing_of(waits->inquiry, member->rank)->fault ||
            standing_of(waits->inquiry, member->rank)->waiting_since != FOREVER)
            link_to_absent(waits, meeting, member, 0, LINK_GUESSED);
        else
            graph_link(meeting, waits_unknown(waits, member->rank), LINK_GUESSED);
    }
}

void meetings_link(struct waits *waits, struct node *meeting)
{
    if (meeting->op) {
        link_operation(waits, meeting);
        return;
    }
    const struct node *call = meeting->longest;
    const struct member *parent = split_parent(call);
    const struct comm *comm = parent ? parent->comm : call->member->comm;
    meeting->size = comm->size;
    if (parent)
        link_split(waits, meeting, comm);
    else if (is_creation(call))
        link_creation(waits, meeting, comm);
    else
        link_other_call(waits, meeting, comm);
    if ((parent || !is_creation(call)) && (int)comm->members->len < comm->size)
        graph_link(meeting, waits_unknown(waits, NULL), LINK_SEEN);
    link_alongside(meeting);
}
