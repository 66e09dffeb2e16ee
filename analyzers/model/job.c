#include "analyzers/model/job.h"

#include "analyzers/model/aspects.h"
#include "analyzers/model/host.h"
#include "analyzers/model/pace/pace.h"
#include "analyzers/model/twins.h"
#include "tracer/format/launcher.h"

static void free_function(struct function *function)
{
    g_free(function->name);
    g_free(function);
}

static void free_device(struct device *device)
{
    g_free(device->bus_id);
    g_free(device);
}

static void free_member(struct member *member)
{
    g_free(member->offsets);
    g_free(member);
}

static void free_rank(struct rank *rank)
{
    g_clear_pointer(&rank->pending, g_ptr_array_unref);
    for (unsigned i = 0; i < LIKENESS_COUNT; i++)
        g_free(rank->strays[i]);
    g_free(rank);
}

static void free_comm(struct comm *comm)
{
    g_ptr_array_unref(comm->members);
    g_hash_table_unref(comm->channels);
    g_free(comm);
}

static void free_channel(struct channel *channel)
{
    for (struct party *party = channel->parties; party < channel->parties + channel->traced;
         party++) {
        g_clear_pointer(&party->pending, g_array_unref);
        g_free(party->aftermath);
        g_free(party->buffer_uses);
        g_free(party->drift);
    }
    g_free(channel->history);
    g_clear_pointer(&channel->later_mismatches, g_ptr_array_unref);
    g_free(channel->parties);
    if (channel->mismatch)
        g_array_unref(channel->mismatch);
    g_free(channel);
}

static GHashTable *table_by_number(void *free_value)
{
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)free_value);
}

GPtrArray *table_values(GHashTable *table)
{
    GPtrArray *values = g_ptr_array_sized_new(g_hash_table_size(table));
    GHashTableIter each;
    g_hash_table_iter_init(&each, table);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);)
        g_ptr_array_add(values, value);
    return values;
}

struct process *process_new(const struct source *source)
{
    struct process *process = g_new0(struct process, 1);
    process->source = source;
    process->host = g_strdup("unknown host");
    for (unsigned kind = 0; kind < G_N_ELEMENTS(process->facts); kind++)
        process->facts[kind] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    process->functions = table_by_number(free_function);
    process->devices = table_by_number(free_device);
    process->grow_ids = table_by_number(g_free);
    process->member_ids = table_by_number(NULL);
    process->members = g_ptr_array_new_with_free_func((GDestroyNotify)free_member);
    process->ranks = g_ptr_array_new_with_free_func((GDestroyNotify)free_rank);
    process->state = host_new();
    aspects_open(process);
    return process;
}

void process_free(struct process *process)
{
    aspects_close(process);
    host_free(process->state);
    g_free(process->host);
    for (unsigned kind = 0; kind < G_N_ELEMENTS(process->facts); kind++)
        g_hash_table_unref(process->facts[kind]);
    g_hash_table_unref(process->functions);
    g_hash_table_unref(process->devices);
    g_hash_table_unref(process->grow_ids);
    g_hash_table_unref(process->member_ids);
    g_ptr_array_unref(process->members);
    g_ptr_array_unref(process->ranks);
    g_free(process);
}

struct job *job_new(void)
{
    struct job *job = g_new0(struct job, 1);
    job->processes = g_ptr_array_new_with_free_func((GDestroyNotify)process_free);
    job->ranks = g_ptr_array_new();
    job->pace = pace_new();
    job->comms = g_ptr_array_new_with_free_func((GDestroyNotify)free_comm);
    job->channels = g_ptr_array_new_with_free_func((GDestroyNotify)free_channel);
    job->twins = twins_new();
    return job;
}

void job_free(struct job *job)
{
    pace_free(job->pace);
    twins_free(job->twins);
    g_ptr_array_unref(job->channels);
    g_ptr_array_unref(job->comms);
    g_ptr_array_unref(job->ranks);
    g_ptr_array_unref(job->processes);
    g_free(job);
}

int comm_member_index(const struct comm *comm, int64_t rank)
{
    for (int low = 0, high = comm->members->len; low < high;) {
        int middle = (low + high) / 2;
        const struct member *member = comm->members->pdata[middle];
        if (member->record.rank == rank)
            return middle;
        if (member->record.rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

bool job_ended_well(const struct job *job)
{
    EACH (struct process, process, job->processes)
        if (!process_ended_well(process))
            return false;
    return true;
}

int64_t process_launcher_rank(const struct process *process)
{
    const char *variables[] = {LAUNCHER_RANK_VARIABLES};
    for (unsigned i = 0; i < G_N_ELEMENTS(variables); i++) {
        const char *value = g_hash_table_lookup(process->facts[FACT_LAUNCHER], variables[i]);
        gint64 rank;
        if (value && g_ascii_string_to_signed(value, 10, 0, MAX_RANKS - 1, &rank, NULL))
            return rank;
    }
    return -1;
}

int rank_compare(const void *left, const void *right)
{
    const struct rank *const *a = left, *const *b = right;
    return COMPARE((*a)->number, (*b)->number);
}

struct channel *op_channel(const struct op *op)
{
    int own = op->member->record.rank;
    void *key = op->operation == OPERATION_SEND      ? channel_key(own, op->peer)
                : op->operation == OPERATION_RECEIVE ? channel_key(op->peer, own)
                                                     : channel_key(-1, -1);
    return g_hash_table_lookup(op->member->comm->channels, key);
}

struct party *channel_party(struct channel *channel, const struct op *op)
{
    if (channel->source < 0)
        return &channel->parties[comm_member_index(channel->comm, op->member->record.rank)];
    return &channel->parties[op->operation == OPERATION_SEND ? 0 : channel->traced - 1];
}
