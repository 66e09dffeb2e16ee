// The records that the library would have written, as far as a dump knows them. A dump names no
// stream, so all of a rank's work is put on one.
#include <string.h>

#include "analyzers/model/job.h"
#include "analyzers/model/nccl_terms.h"
#include "analyzers/read/recorder.h"
#include "analyzers/read/transcript.h"
#include "tracer/format/hash.h"

enum {
    INFERRED_FUNCTION = OPERATION_COUNT, // plus the operation
};

struct dump_reader {
    const struct dump *dump;
    struct transcript transcript;
    GArray *batch; // of struct record_call
    unsigned next_entry;
    int64_t last_finish;
    bool has_waiter;
};

static void define(struct transcript *transcript, const struct dump *dump)
{
    int64_t time = dump->set->began;
    // PyTorch's events are marks, though it gives none of their times.
    transcript_introduce(transcript, (struct record_process){.time = time}, UNKNOWN_HOST,
                         dump->rank, GPU_CLOCK_MARKS);
    if (*dump->nccl_version)
        transcript_printf(transcript, RECORD(fact, .time = time, .kind = FACT_VERSION), "nccl=%s",
                          dump->nccl_version);
    transcript_add(transcript, RECORD(kernel_name, .time = time, .id = 1), "unknown");
    for (int operation = OPERATION_ALL_REDUCE; operation < OPERATION_SEND; operation++)
        transcript_add(transcript, RECORD(function, time, INFERRED_FUNCTION + operation, operation),
                       "collective known from counters");
    EACH (struct seat, seat, dump->seats)
        if (!seat->left_out)
            transcript_add(
                transcript,
                RECORD(comm, .time = time, .id = seat->id, .origin = ORIGIN_UNIQUE_ID,
                       .key = hash_mix(dump->set->key, hash_bytes(seat->name, strlen(seat->name))),
                       .rank = seat->rank, .size = seat->size, .device = NO_DEVICE, .ready = true),
                seat->name);
    for (unsigned i = 0; i < dump->lines->len; i++) {
        const struct dump_line *line = dump->lines->pdata[i];
        transcript_add(transcript, RECORD(python_line, time, i + 1, line->number), line->text);
    }
    for (unsigned i = 0; i < dump->sites->len; i++)
        transcript_add(transcript, RECORD(python_site, .time = time, .id = i + 1),
                       dump->sites->pdata[i]);
    if (dump->hides_waits)
        transcript_add(transcript, RECORD(loss, time, LOSS_DEFINITIONS, 1), NULL);
}

static struct record_call call_of(const struct entry *entry)
{
    enum operation operation = entry->operation;
    bool has_peer = entry_is_message(entry) || operation_has_root(operation);
    return (struct record_call){.time = entry->created,
                                .function = operation + (entry->inferred ? INFERRED_FUNCTION : 0),
                                .comm = entry->seat->id,
                                .peer = has_peer ? entry->peer : 0,
                                .number = entry->number,
                                .count = entry->count,
                                .datatype = entry->datatype,
                                .reduction = operation_reduces(operation) ? NOT_RECORDED : 0,
                                .site = entry->site};
}

static void add_progress(struct dump_reader *reader, const struct entry *entry, int64_t batch)
{
    struct transcript *transcript = &reader->transcript;
    if (entry->state == ENTRY_COMPLETED) {
        int64_t time = MAX(entry->finished, entry->created);
        reader->last_finish = MAX(reader->last_finish, time);
        transcript_add(transcript,
                       RECORD(kernel, .time = time, .clock = GPU_CLOCK_PROGRESS, .launch = batch),
                       NULL);
        return;
    }
    if (reader->dump->sees_starts ? entry->state == ENTRY_STARTED : !reader->has_waiter)
        transcript_add(
            transcript,
            RECORD(running, .time = MAX(entry->created, reader->last_finish), .launch = batch),
            NULL);
    reader->has_waiter = true;
}

static void add_batch(struct dump_reader *reader)
{
    const struct dump *dump = reader->dump;
    const struct entry *entry;
    g_array_set_size(reader->batch, 0);
    do {
        struct record_call call = call_of(entry = DUMP_ENTRY(dump, reader->next_entry++));
        g_array_append_val(reader->batch, call);
    } while (entry->joins_next && reader->next_entry < dump->entries->len);
    struct record_launch launch = {
        .time = entry->created, .name = 1, .device = NO_DEVICE, .clocks = GPU_CLOCK_PROGRESS};
    add_progress(reader, entry,
                 transcript_add_batch(&reader->transcript,
                                      (struct record_call *)reader->batch->data, reader->batch->len,
                                      launch, entry->created));
}

struct dump_reader *dump_reader_open(const struct dump *dump, bool definitions_only)
{
    struct dump_reader *reader = g_new(struct dump_reader, 1);
    *reader = (struct dump_reader){.dump = dump,
                                   .batch = g_array_new(false, false, sizeof(struct record_call)),
                                   .next_entry = definitions_only ? dump->entries->len : 0};
    transcript_init(&reader->transcript);
    define(&reader->transcript, dump);
    return reader;
}

const struct record *dump_reader_next(struct dump_reader *reader)
{
    const struct record *record = transcript_next(&reader->transcript);
    if (record || reader->next_entry == reader->dump->entries->len)
        return record;
    add_batch(reader);
    return transcript_next(&reader->transcript);
}

void dump_reader_close(struct dump_reader *reader)
{
    transcript_clear(&reader->transcript);
    g_array_unref(reader->batch);
    g_free(reader);
}
