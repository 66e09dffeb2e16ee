#include "analyzers/model/progress.h"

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
    if (op->state == OP_FINISHED)
        return op->member->gave_up && op->since >= op->member->gave_up &&
               (lacks_a_rank || !op->end || op->end >= op->member->gave_up);
    return true;
}

void progress_observe(struct job *job, struct channel *channel, const struct match *match)
{
    bool lacks_a_rank = anyone_never_issued(channel, match);
    for (unsigned i = 0; i < match->ops->len; i++) {
        const struct op *op = MATCH_OP(match, i);
        struct party *party = channel_party(channel, op);
        if (never_completed(op, lacks_a_rank)) {
            if (!party->stuck)
                *(party->stuck = g_new(struct op, 1)) = *op;
        } else if (op->state == OP_FINISHED && !lacks_a_rank) {
            g_clear_pointer(&party->stuck, g_free);
            // The first operation also waits out start-up, which says nothing of the job's pace.
            if (match->number > 1)
                job->longest_wait = MAX(job->longest_wait, op->end - op->start);
        }
    }
}

static void find_stuck_ranks(struct job *job)
{
    EACH (struct channel, channel, job->channels) {
        for (struct party *party = channel->parties; party < channel->parties + channel->traced;
             party++) {
            struct rank *rank = party->member->rank;
            // The record of its completion may be among those lost.
            if (party->stuck && party->stuck->since <= rank->process->coverage.last_loss)
                g_clear_pointer(&party->stuck, g_free);
            if (party->stuck && (!rank->stuck || party->stuck->entered < rank->stuck->entered))
                rank->stuck = party->stuck;
        }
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
}
