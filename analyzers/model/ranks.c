#include "analyzers/model/ranks.h"

#include <string.h>

#include "tracer/format/hash.h"

static int by_rank_in_comm(const void *left, const void *right)
{
    const struct member *const *a = left, *const *b = right;
    return COMPARE((*a)->record.rank, (*b)->record.rank);
}

static int by_number(const void *left, const void *right)
{
    const struct comm *const *a = left, *const *b = right;
    return COMPARE((*a)->number, (*b)->number);
}

// The numbers do not depend on the order in which the communicators came to light.
static void order_comms(struct job *job)
{
    EACH (struct comm, comm, job->comms) {
        comm->number = 0;
        g_ptr_array_sort(comm->members, by_rank_in_comm);
    }
    int number = 0;
    EACH (struct process, process, job->processes)
        EACH (struct member, member, process->members)
            if (member->comm && !member->comm->number)
                member->comm->number = ++number;
    g_ptr_array_sort(job->comms, by_number);
}

static int process_group_of(const struct comm *comm)
{
    const struct member *member = comm->members->pdata[0];
    const struct dump *dump = member->process->source->dump;
    return dump ? ((struct seat *)dump->seats->pdata[member->record.id - 1])->serial : -1;
}

// So that a report on Flight Recorder's dumps agrees with PyTorch's own messages.
static void number_as_process_groups(struct job *job)
{
    EACH (struct comm, comm, job->comms)
        if (process_group_of(comm) < 0)
            return;
    EACH (struct comm, comm, job->comms)
        comm->number = process_group_of(comm);
}

static struct comm *comm_for(struct job *job, GHashTable *by_identity, uint64_t identity)
{
    struct comm *comm = g_hash_table_lookup(by_identity, KEY(identity));
    if (comm)
        return comm;
    comm = g_new0(struct comm, 1);
    comm->members = g_ptr_array_new();
    comm->channels = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(by_identity, KEY(identity), comm);
    g_ptr_array_add(job->comms, comm);
    return comm;
}

// False if a member belongs in a communicator whose operations are being matched without it.
static bool build_comms(struct job *job)
{
    g_autoptr(GHashTable) by_identity = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) seats = g_hash_table_new(NULL, NULL);
    EACH (struct comm, comm, job->comms) {
        EACH (struct member, member, comm->members) {
            g_hash_table_insert(by_identity, KEY(member->identity), comm);
            g_hash_table_add(seats, KEY(hash_mix(member->identity, member->record.rank)));
        }
    }
    EACH (struct process, process, job->processes) {
        EACH (struct member, member, process->members) {
            const struct record_comm *record = &member->record;
            if (member->comm || !member->identity || record->size > MAX_RANKS || record->rank < 0 ||
                record->rank >= record->size ||
                !g_hash_table_add(seats, KEY(hash_mix(member->identity, record->rank))))
                continue;
            struct comm *comm = comm_for(job, by_identity, member->identity);
            if (g_hash_table_size(comm->channels) > 0)
                return false;
            comm->size = MAX(comm->size, record->size);
            member->comm = comm;
            g_ptr_array_add(comm->members, member);
        }
    }
    order_comms(job);
    number_as_process_groups(job);
    return true;
}

static struct rank *rank_at(struct job *job, struct process *process, int64_t device, int lane)
{
    EACH (struct rank, rank, process->ranks)
        if (rank->device == device && rank->lane == lane)
            return rank;
    struct rank *rank = g_new0(struct rank, 1);
    *rank = (struct rank){.number = -1, .process = process, .device = device, .lane = lane};
    g_ptr_array_add(process->ranks, rank);
    g_ptr_array_add(job->ranks, rank);
    return rank;
}

// How many lower ranks of its communicator the member's process has on the same device.
static int lane_of(const struct member *member)
{
    int lane = 0;
    GPtrArray *own = member->process->members, *peers = member->comm->members;
    EACH (struct member, other, own->len < peers->len ? own : peers)
        lane += other->comm == member->comm && other->process == member->process &&
                other->record.device == member->record.device &&
                other->record.rank < member->record.rank;
    return lane;
}

static void find_ranks(struct job *job, struct process *process)
{
    EACH (struct member, member, process->members) {
        // One that never became ready may not know its device.
        bool placeless = member->record.device < 0 && !member->record.ready;
        if (member->parent)
            member->rank = member->parent->rank;
        else if (placeless && process->ranks->len > 0)
            member->rank = process->ranks->pdata[0];
        else
            member->rank =
                rank_at(job, process, member->record.device, member->comm ? lane_of(member) : 0);
    }
    if (process->ranks->len == 0)
        rank_at(job, process, -1, 0);
}

static bool numbers_are_distinct(const struct job *job)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    EACH (struct rank, rank, job->ranks)
        if (rank->number < 0 || !g_hash_table_add(seen, KEY(rank->number)))
            return false;
    return true;
}

static bool number_by_launcher(struct job *job)
{
    EACH (struct rank, rank, job->ranks)
        rank->number = process_launcher_rank(rank->process);
    return numbers_are_distinct(job);
}

static bool number_by_communicator(struct job *job)
{
    EACH (struct comm, comm, job->comms) {
        if (comm->members->len != job->ranks->len || comm->size < job->expected_ranks)
            continue;
        EACH (struct rank, rank, job->ranks)
            rank->number = -1;
        EACH (struct member, member, comm->members)
            member->rank->number = member->record.rank;
        if (numbers_are_distinct(job))
            return true;
    }
    return false;
}

static int by_place(const void *left, const void *right)
{
    const struct rank *a = *(struct rank *const *)left, *b = *(struct rank *const *)right;
    return strcmp(a->process->host, b->process->host)
               ?: COMPARE(a->process->pid, b->process->pid)
               ?: COMPARE(a->device, b->device)
               ?: COMPARE(a->lane, b->lane);
}

static void number_ranks(struct job *job)
{
    job->expected_ranks = job->ranks->len;
    EACH (struct comm, comm, job->comms)
        job->expected_ranks = MAX(job->expected_ranks, comm->size);

    if (number_by_launcher(job)) {
        job->numbering = NUMBERED_BY_LAUNCHER;
    } else if (number_by_communicator(job)) {
        job->numbering = NUMBERED_BY_COMMUNICATOR;
    } else {
        job->numbering = NUMBERED_BY_PLACE;
        g_ptr_array_sort(job->ranks, by_place);
        int number = 0;
        EACH (struct rank, rank, job->ranks)
            rank->number = number++;
    }
    g_ptr_array_sort(job->ranks, rank_compare);
}

bool ranks_extend(struct job *job)
{
    unsigned known = job->ranks->len;
    if (!build_comms(job))
        return false;
    EACH (struct process, process, job->processes)
        find_ranks(job, process);
    number_ranks(job);
    return job->ranks->len == known;
}

void ranks_build(struct job *job)
{
    ranks_extend(job);
}
