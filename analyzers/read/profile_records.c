// The records that the library would have written during a profile's window. A graph's kernels are
// given as calls made at its launch.
#include <string.h>

#include "analyzers/model/nccl_terms.h"
#include "analyzers/read/profile.h"
#include "tracer/format/hash.h"

struct profile_reader {
    const struct profile *profile;
    struct transcript transcript;
    GHashTable *numbers; // the last, by communicator and channel
    GArray *batch;
    unsigned next_kernel, next_call;
};

static int64_t unix_time(const struct profile *profile, int64_t time)
{
    return MIN(time, FOREVER - 1 - profile->base) + profile->base;
}

static void define(struct transcript *transcript, const struct profile *profile)
{
    const struct profile_set *set = profile->set;
    int64_t time = CLAMP(set->began, 1, FOREVER - 1);
    transcript_introduce(transcript, (struct record_process){.time = time, .pid = profile->pid},
                         profile->host ?: UNKNOWN_HOST, profile->rank, GPU_CLOCK_CUPTI);
    if (profile->nccl_version)
        transcript_printf(transcript, RECORD(fact, .time = time, .kind = FACT_VERSION), "nccl=%s",
                          profile->nccl_version);
    for (unsigned i = 0; i < profile->names->len; i++)
        transcript_add(transcript, RECORD(kernel_name, time, i + 1), profile->names->pdata[i]);
    struct record comm =
        RECORD(comm, .time = time, .id = 1, .key = set->key, .rank = profile->rank,
               .size = profile->world_size, .device = profile->device, .ready = true);
    transcript_add(transcript, comm, "all ranks");
    EACH (struct profile_group, group, profile->groups) {
        comm.comm.id = group->id;
        comm.comm.key = hash_mix(hash_mix(set->key, group->key), set->matched ? 0 : profile->rank);
        comm.comm.rank = group->rank;
        comm.comm.size = group->size;
        if (group->has_calls)
            transcript_add(transcript, comm, group->name);
    }
}

static void add_call(struct profile_reader *reader, const struct profile_call *call)
{
    const struct profile *profile = reader->profile;
    enum operation operation = call->operation;
    void *channel = KEY(operation_channel(operation, call->peer) << 16 | call->group->id);
    int64_t number = (intptr_t)g_hash_table_lookup(reader->numbers, channel) + 1;
    g_hash_table_insert(reader->numbers, channel, KEY(number));
    struct record_call record = {.time = unix_time(profile, call->begin),
                                 .function = operation,
                                 .comm = call->group->id,
                                 .peer = operation_has_root(operation) ? NOT_RECORDED : call->peer,
                                 .number = number,
                                 .count = call->count,
                                 .datatype = call->count < 0 ? NOT_RECORDED : call->datatype,
                                 .reduction = operation_reduces(operation) ? NOT_RECORDED : 0,
                                 .stream = PROFILE_KERNEL(profile, call->kernel)->stream};
    g_array_append_val(reader->batch, record);
}

static void add_kernel(struct profile_reader *reader, unsigned index)
{
    const struct profile *profile = reader->profile;
    const struct profile_kernel *kernel = PROFILE_KERNEL(profile, index);
    struct transcript *transcript = &reader->transcript;
    g_array_set_size(reader->batch, 0);
    for (; reader->next_call < profile->calls->len &&
           PROFILE_CALL(profile, reader->next_call)->kernel <= index;
         reader->next_call++)
        if (PROFILE_CALL(profile, reader->next_call)->kernel == index)
            add_call(reader, PROFILE_CALL(profile, reader->next_call));
    int64_t woke = unix_time(profile, kernel->waited_until);
    if (kernel->waited && index > profile->first)
        transcript_add(transcript, RECORD(wait, woke, MAX(woke - kernel->waited, 0)), NULL);
    struct record_launch launch = {.time = unix_time(profile, kernel->launched),
                                   .name = kernel->name,
                                   .stream = kernel->stream,
                                   .device = profile->device,
                                   .clocks = GPU_CLOCK_CUPTI};
    int64_t id =
        transcript_add_batch(transcript, (struct record_call *)reader->batch->data,
                             reader->batch->len, launch, unix_time(profile, kernel->returned));
    int64_t end = unix_time(profile, kernel->end);
    transcript_add(transcript,
                   RECORD(kernel, .time = end, .clock = GPU_CLOCK_CUPTI, .launch = id,
                          .start = unix_time(profile, kernel->start), .end = end),
                   NULL);
}

struct profile_reader *profile_reader_open(const struct profile *profile, bool definitions_only)
{
    struct profile_reader *reader = g_new(struct profile_reader, 1);
    *reader =
        (struct profile_reader){.profile = profile,
                                .numbers = g_hash_table_new(NULL, NULL),
                                .batch = g_array_new(false, false, sizeof(struct record_call)),
                                .next_kernel = definitions_only ? profile->beyond : profile->first};
    transcript_init(&reader->transcript);
    define(&reader->transcript, profile);
    return reader;
}

const struct record *profile_reader_next(struct profile_reader *reader)
{
    const struct record *record = transcript_next(&reader->transcript);
    if (record || reader->next_kernel == reader->profile->beyond)
        return record;
    add_kernel(reader, reader->next_kernel++);
    return transcript_next(&reader->transcript);
}

void profile_reader_close(struct profile_reader *reader)
{
    transcript_clear(&reader->transcript);
    g_hash_table_unref(reader->numbers);
    g_array_unref(reader->batch);
    g_free(reader);
}
