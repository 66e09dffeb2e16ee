#include "analyzers/model/matching.h"

#include "analyzers/model/aspects.h"
#include "analyzers/model/clocks.h"
#include "analyzers/model/history.h"
#include "analyzers/model/nccl_terms.h"
#include "analyzers/model/pace/pace.h"
#include "analyzers/model/progress.h"
#include "analyzers/model/rough_clocks.h"
#include "analyzers/model/twins.h"
#include "tracer/format/hash.h"

bool matching_agree(const struct op *a, const struct op *b)
{
    bool messages = a->operation >= OPERATION_SEND && b->operation >= OPERATION_SEND;
    if (!messages && (a->operation != b->operation || a->peer != b->peer))
        return false;
    // What is only copied is copied as bytes, whatever type each rank gives it.
    if (!operation_reduces(a->operation))
        return op_bytes(a) == op_bytes(b);
    // A user's reduction has a different handle on every rank.
    return a->count == b->count && a->datatype == b->datatype &&
           MIN(a->reduction, FIRST_USER_REDUCTION) == MIN(b->reduction, FIRST_USER_REDUCTION);
}

uint32_t matching_signature(const struct op *op)
{
    uint64_t hash = op->operation >= OPERATION_SEND ? 0 : hash_mix(op->operation, op->peer);
    if (operation_reduces(op->operation))
        hash = hash_mix(hash_mix(hash, op->datatype), MIN(op->reduction, FIRST_USER_REDUCTION));
    return (uint32_t)hash_mix(hash, op_bytes(op)) | 1;
}

static void add_party(struct channel *channel, int index)
{
    if (index >= 0)
        channel->parties[channel->traced++].member = channel->comm->members->pdata[index];
}

static struct channel *channel_for(struct job *job, const struct op *op)
{
    struct comm *comm = op->member->comm;
    int own = op->member->record.rank, source = -1, destination = -1;
    if (op->operation == OPERATION_SEND || op->operation == OPERATION_RECEIVE) {
        if (op->peer < 0 || op->peer >= comm->size)
            return NULL;
        source = op->operation == OPERATION_SEND ? own : op->peer;
        destination = op->operation == OPERATION_SEND ? op->peer : own;
    }
    void *key = channel_key(source, destination);
    struct channel *channel = g_hash_table_lookup(comm->channels, key);
    if (channel)
        return channel;
    channel = g_new0(struct channel, 1);
    *channel = (struct channel){.comm = comm, .source = source, .destination = destination};
    channel->expected = source < 0 ? comm->size : 2;
    channel->parties = g_new0(struct party, source < 0 ? comm->members->len : 2);
    for (unsigned i = 0; source < 0 && i < comm->members->len; i++)
        add_party(channel, i);
    if (source >= 0) {
        add_party(channel, comm_member_index(comm, source));
        add_party(channel, comm_member_index(comm, destination));
    }
    g_hash_table_insert(comm->channels, key, channel);
    g_ptr_array_add(job->channels, channel);
    return channel;
}

static void close_first(struct job *job, struct channel *channel)
{
    struct match *match = g_queue_pop_head(&channel->open);
    channel->closed = match->number;
    bool agreed = true;
    for (unsigned i = 0; i < match->ops->len; i++) {
        agreed &= matching_agree(MATCH_OP(match, 0), MATCH_OP(match, i));
        MATCH_OP(match, i)->member->process->unmatched--;
    }
    bool ran_freely = progress_observe(channel, match);
    if (agreed && !channel->mismatch) {
        aspects_compare(match);
        pace_observe_match(job->pace, channel, match);
    }
    if (!agreed)
        channel->last_mismatch = match->number;
    if (!agreed && !channel->mismatch)
        channel->mismatch = g_array_ref(match->ops);
    history_observe(channel, match);
    if (ran_freely && !channel->mismatch && operation_synchronises(MATCH_OP(match, 0)->operation) &&
        (int)match->ops->len == channel->traced)
        clocks_observe(channel->comm, match->ops);
    g_array_unref(match->ops);
    g_free(match);
}

// A rank issues a channel's operations in order, so its next one lies after its last.
static struct match *match_for(struct channel *channel, struct party *party, int64_t number)
{
    GList *before = party->issued > channel->closed ? party->last_match : NULL;
    GList *link = before ? before->next : channel->open.head;
    while (link && ((struct match *)link->data)->number < number)
        link = link->next;
    if (!link || ((struct match *)link->data)->number != number) {
        struct match *match = g_new(struct match, 1);
        *match = (struct match){number, g_array_new(false, false, sizeof(struct op))};
        g_queue_insert_before(&channel->open, link, match);
        link = link ? link->prev : channel->open.tail;
    }
    party->last_match = link;
    return link->data;
}

void matching_deliver(struct job *job, struct op *op)
{
    struct channel *channel = channel_for(job, op);
    struct party *party = channel ? channel_party(channel, op) : NULL;
    if (!party || op->number <= party->issued || op->number <= channel->closed)
        return;
    pace_observe_op(job->pace, op);
    twins_observe(job->twins, op);
    struct match *match = match_for(channel, party, op->number);
    g_array_append_val(match->ops, *op);
    // By number rather than one by one, so that lost records do not lower the count.
    struct rank *rank = op->member->rank;
    rank->operations = MIN(rank->operations + (op->number - party->issued), FOREVER);
    party->issued = op->number;
    party->last_entered = op->entered;
    party->last_unobserved = op->state == OP_ENQUEUED;
    op->member->process->unmatched++;
    bool is_whole = (int)match->ops->len == channel->traced;
    while (is_whole && channel->closed < op->number)
        close_first(job, channel);
}

bool matching_close_abandoned(struct job *job)
{
    bool closed_any = false;
    EACH (struct channel, channel, job->channels) {
        int64_t reached = INT64_MAX;
        for (int i = 0; channel->open.head && i < channel->traced; i++)
            if (!channel->parties[i].member->process->exhausted)
                reached = MIN(reached, channel->parties[i].issued);
        while (channel->open.head &&
               ((struct match *)channel->open.head->data)->number <= reached) {
            close_first(job, channel);
            closed_any = true;
        }
    }
    return closed_any;
}

void matching_conclude(struct job *job)
{
    matching_close_abandoned(job);
    progress_conclude(job);
    job->sizes_vary = twins_conclude(job->twins);
    pace_conclude(job->pace);
    clocks_align(job);
    rough_clocks_align(job);
}
