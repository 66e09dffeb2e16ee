#include "analyzers/model/progress.h"

#include "analyzers/model/host.h"

static bool anyone_never_issued(const struct channel *channel, const struct match *match)
{
    for (int i = 0; (int)match->ops->len < channel->traced && i < channel->traced; i++)
        if (channel->parties[i].issued < match->number)
            return true;
    return false;
}

static bool never_completed(const struct op *op, bool lacks_a_rank)
{
    if (op->state == OP_ENQUEUED)
        return lacks_a_rank && op->count != 0;
    // An abort ends the kernel, not the operation.
    int64_t cut = member_cut_off(op->member);
    if (op->state == OP_FINISHED)
        return cut && op->since >= cut && (lacks_a_rank || !op->end || op->end >= cut);
    return true;
}

static void keep_pending(struct party *party, struct op op)
{
    party->pending = party->pending ?: g_array_new(false, false, sizeof op);
    if (op.state == OP_FINISHED) {
        int64_t began = op.start ?: op.began;
        bool had_begun =
            began ? began < member_cut_off(op.member) : !op.member->process->saw_running;
        op.state = had_begun ? OP_RUNNING : OP_QUEUED;
        op.since = had_begun && began ? began : op.entered;
    }
    op.is_new = op.number == 1;
    if (party->pending->len < MAX_PENDING)
        g_array_append_val(party->pending, op);
}

static void note_finished(struct job *job, struct party *party, const struct op *op)
{
    struct rank *rank = op->member->rank;
    g_clear_pointer(&party->pending, g_array_unref);
    party->finished = op->number;
    rank->last_finished = MAX(rank->last_finished, op->end ?: op->since);
    // The first operation also waits out start-up, which says nothing of the job's pace.
    if (op->number > 1)
        job->longest_wait = MAX(job->longest_wait, op->end ? op->end - op->start
                                                           : op->since - (op->began ?: op->since));
}

void progress_observe(struct job *job, struct channel *channel, const struct match *match)
{
    bool lacks_a_rank = anyone_never_issued(channel, match);
    for (unsigned i = 0; i < match->ops->len; i++) {
        const struct op *op = MATCH_OP(match, i);
        struct party *party = channel_party(channel, op);
        struct member *member = op->member;
        member->rank->last_issued = MAX(member->rank->last_issued, op->entered);
        if (op->state != OP_IN_CALL)
            channel->last_launched = match->number;
        member->thread = op->batch >> CALL_ID_THREAD_SHIFT;
        member->rank->threads |= thread_bit(member->thread);
        if (never_completed(op, lacks_a_rank)) {
            keep_pending(party, *op);
            continue;
        }
        member->last_through = MAX(member->last_through, op->entered);
        if (op->state == OP_FINISHED)
            note_finished(job, party, op);
    }
}

static int in_order_of_issue(const void *left, const void *right)
{
    const struct op *const *a = left, *const *b = right;
    return COMPARE((*a)->order, (*b)->order)
               ?: COMPARE((*a)->state, (*b)->state) ?: COMPARE((*a)->call, (*b)->call);
}

static void hand_to_rank(struct party *party)
{
    struct rank *rank = party->member->rank;
    // The record of its completion may be among those lost.
    while (party->pending->len > 0 &&
           g_array_index(party->pending, struct op, 0).since <= rank->process->coverage.last_loss)
        g_array_remove_index(party->pending, 0);
    for (unsigned i = 0; i < party->pending->len; i++)
        g_ptr_array_add(rank->pending, &g_array_index(party->pending, struct op, i));
}

static void find_stuck_ranks(struct job *job)
{
    EACH (struct rank, rank, job->ranks)
        rank->pending = g_ptr_array_new();
    EACH (struct channel, channel, job->channels)
        for (int i = 0; i < channel->traced; i++)
            if (channel->parties[i].pending)
                hand_to_rank(&channel->parties[i]);
    EACH (struct rank, rank, job->ranks) {
        g_ptr_array_sort(rank->pending, in_order_of_issue);
        rank->stuck = rank->pending->len > 0 ? rank->pending->pdata[0] : NULL;
    }
}

// The number of the channel's first operation known to lie behind a wait of some member, or 0.
static int64_t first_held_up(const struct channel *channel)
{
    int64_t first = 0;
    for (const struct party *party = channel->parties; party < channel->parties + channel->traced;
         party++) {
        const struct rank *rank = party->member->rank;
        int64_t since = rank->stuck ? rank->stuck->entered : rank->held_since;
        if (since && party->last_unobserved && party->last_entered > since &&
            (!first || party->issued < first))
            first = party->issued;
    }
    return first;
}

// Without marks, an operation that every rank has issued looks complete even when it is queued
// behind one rank's wait. Its other ranks are waiting too, and may hold up more in turn.
static void find_held_ranks(struct job *job)
{
    for (bool found = true; found;) {
        found = false;
        EACH (struct channel, channel, job->channels) {
            int64_t first = first_held_up(channel);
            for (int i = 0; first && i < channel->traced; i++) {
                const struct party *party = &channel->parties[i];
                struct rank *rank = party->member->rank;
                if (party->last_unobserved && party->issued >= first &&
                    (!rank->held_since || party->last_entered < rank->held_since)) {
                    rank->held_since = party->last_entered;
                    found = true;
                }
            }
        }
    }
}

void progress_conclude(struct job *job)
{
    find_stuck_ranks(job);
    find_held_ranks(job);
    EACH (struct process, process, job->processes)
        host_conclude(process);
}
