#include "analyzers/model/progress.h"

#include "analyzers/model/history.h"
#include "analyzers/model/host.h"
#include "analyzers/model/rough_clocks.h"

// Once one rank aborts, work that was held behind it runs, and then the job ends.
#define DEATH_THROES (10 * SECOND)
// A kernel that ran for less had not been waiting.
#define BRIEF SECOND
#define IDLE (2 * SECOND)

static bool anyone_never_issued(const struct channel *channel, const struct match *match)
{
    for (int i = 0; (int)match->ops->len < channel->traced && i < channel->traced; i++)
        if (channel->parties[i].issued < match->number)
            return true;
    return false;
}

// When the operation's own process stopped waiting for it, or 0. Aborting one communicator also
// frees the streams for the others.
static int64_t time_given_up(const struct op *op)
{
    int64_t cut = member_cut_off(op->member), aborted = op->member->process->aborted;
    return aborted > op->entered && (!cut || aborted < cut) ? aborted : cut;
}

// An abort ends the kernel, not the operation.
static bool was_cut_off(const struct op *op, bool lacks_a_rank)
{
    int64_t cut = time_given_up(op);
    return op->state == OP_FINISHED && cut && op->since >= cut &&
           (lacks_a_rank || !op->end || op->end >= cut);
}

static int64_t running_time(const struct op *op)
{
    return op->end ? op->end - op->start : op->began ? op->since - op->began : 0;
}

// Puts an operation that ended only through an abort back into the state that it was in before.
static void rewind_to_abort(struct op *op, bool lacks_a_rank)
{
    int64_t began = op->start ?: op->began;
    bool had_begun = running_time(op) >= BRIEF;
    op->released = op->since;
    if (was_cut_off(op, lacks_a_rank)) {
        op->released = time_given_up(op);
        had_begun = began ? op->released - began >= BRIEF || began - op->entered < BRIEF
                          : !op->member->process->saw_running;
    }
    op->state = had_begun ? OP_RUNNING : OP_QUEUED;
    op->since = had_begun && began ? began : op->entered;
}

static void keep_pending(struct channel *channel, struct op op, bool lacks_a_rank)
{
    struct party *party = channel_party(channel, &op);
    party->pending = party->pending ?: g_array_new(false, false, sizeof op);
    if (party->pending->len == MAX_PENDING)
        return;
    if (op.state == OP_FINISHED)
        rewind_to_abort(&op, lacks_a_rank);
    op.is_new = channel->source < 0 ? history_is_starting(channel->history, &op) : op.number == 1;
    g_array_append_val(party->pending, op);
}

static void note_finished(struct channel *channel, const struct op *op)
{
    struct party *party = channel_party(channel, op);
    struct process *process = op->member->process;
    struct rank *rank = op->member->rank;
    g_clear_pointer(&party->pending, g_array_unref);
    party->finished = op->number;
    struct span wait = {running_time(op), op->end ?: op->since};
    rank->last_finished = MAX(rank->last_finished, wait.end);
    channel->last_finisher = process;
    channel->last_finish = wait.end;
    if (operation_synchronises(op->operation)) {
        op->member->comm->last_witness = process;
        op->member->comm->last_met = wait.end;
    }
    // The first operation also waits out start-up, which says nothing of the job's pace.
    if (op->number == 1 || wait.length <= process->longest_wait.length)
        return;
    if (wait.end - process->longest_wait.end > DEATH_THROES)
        process->earlier_wait = process->longest_wait;
    process->longest_wait = wait;
}

static void note_issued(struct channel *channel, const struct op *op)
{
    struct member *member = op->member;
    if (op->state != OP_IN_CALL)
        channel->last_launched = op->number;
    member->thread = op->batch >> CALL_ID_THREAD_SHIFT;
    member->rank->threads |= thread_bit(member->thread);
    member->rank->last_issued = MAX(member->rank->last_issued, op->entered);
}

bool progress_observe(struct channel *channel, const struct match *match)
{
    bool lacks_a_rank = anyone_never_issued(channel, match), aborted = false;
    for (unsigned i = 0; i < match->ops->len; i++)
        aborted |= was_cut_off(MATCH_OP(match, i), lacks_a_rank);
    unsigned finished = 0;
    for (unsigned i = 0; i < match->ops->len; i++) {
        const struct op *op = MATCH_OP(match, i);
        note_issued(channel, op);
        bool was_released =
            aborted && (was_cut_off(op, lacks_a_rank) || op->since - op->entered >= DEATH_THROES);
        if (op->state == OP_ENQUEUED ? lacks_a_rank && op->count != 0
                                     : op->state != OP_FINISHED || was_released) {
            keep_pending(channel, *op, lacks_a_rank);
            continue;
        }
        op->member->last_through = MAX(op->member->last_through, op->entered);
        if (op->state == OP_FINISHED)
            note_finished(channel, op);
        channel->has_idled |=
            op->operation == OPERATION_BROADCAST && op->number > 1 && running_time(op) >= IDLE;
        finished += op->state == OP_FINISHED && op->has_own_kernel;
    }
    if (finished == match->ops->len && finished > 1 &&
        operation_synchronises(MATCH_OP(match, 0)->operation))
        rough_clocks_observe(match->ops);
    return !aborted;
}

// Whether it aborted, and issued nothing afterwards.
static bool ended_in_abort(const struct process *process)
{
    EACH (struct rank, rank, process->ranks)
        if (rank->last_issued - process->aborted > DEATH_THROES)
            return false;
    return process->aborted && !process_ended_well(process);
}

// A wait that ended as the job was going down is not one that it recovered from.
static void conclude_waits(struct job *job)
{
    bool any_aborted = false;
    EACH (struct process, process, job->processes)
        any_aborted |= ended_in_abort(process);
    EACH (struct process, process, job->processes) {
        int64_t downfall = FOREVER;
        if (any_aborted && !process_ended_well(process))
            downfall = process->coverage.alive_until - DEATH_THROES;
        if (ended_in_abort(process))
            downfall = MIN(downfall, process->aborted);
        bool was_last =
            process->longest_wait.end >= downfall && process->longest_wait.length >= DEATH_THROES;
        process->last_wait = was_last ? process->longest_wait : (struct span){0};
        job->longest_wait = MAX(job->longest_wait,
                                (was_last ? process->earlier_wait : process->longest_wait).length);
        host_conclude(process, downfall);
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
    for (unsigned i = 0; i < party->pending->len; i++) {
        struct op *op = &g_array_index(party->pending, struct op, i);
        op->released = op->released ?: time_given_up(op);
        // Its turn came only once the streams were freed.
        if (op->state == OP_RUNNING && op->released && op->since >= op->released) {
            op->state = OP_QUEUED;
            op->since = op->entered;
        }
        g_ptr_array_add(rank->pending, op);
    }
}

// Marks are read every few milliseconds, so a process can end before its last ones are.
static void drop_unread(struct channel *channel, bool ended_well)
{
    int64_t all_issued = FOREVER;
    for (int i = 0; i < channel->traced; i++)
        all_issued = MIN(all_issued, channel->parties[i].issued);
    for (struct party *party = channel->parties; party < channel->parties + channel->traced;
         party++) {
        bool were_run = party->member->is_destroyed || (ended_well && !party->member->gave_up);
        if (were_run && party->issued <= all_issued)
            g_clear_pointer(&party->pending, g_array_unref);
    }
}

static void find_stuck_ranks(struct job *job)
{
    bool ended_well = job_ended_well(job);
    EACH (struct rank, rank, job->ranks)
        rank->pending = g_ptr_array_new();
    EACH (struct channel, channel, job->channels) {
        drop_unread(channel, ended_well);
        for (int i = 0; i < channel->traced; i++)
            if (channel->parties[i].pending)
                hand_to_rank(&channel->parties[i]);
    }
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
    conclude_waits(job);
    find_stuck_ranks(job);
    find_held_ranks(job);
}
