// The records that the library would have written, as far as a dump knows them. A dump names no
// stream, so all of a rank's work is put on one.
#include <string.h>

#include "analyzers/model/job.h"
#include "analyzers/model/nccl_terms.h"
#include "analyzers/read/recorder.h"
#include "tracer/format/hash.h"

enum {
    NO_DEVICE = -1,
    INFERRED_FUNCTION = OPERATION_COUNT, // plus the operation
};

struct dump_reader {
    const struct dump *dump;
    GArray *ready; // of struct record
    unsigned handed_out;
    GStringChunk *texts;
    unsigned next_entry;
    int64_t last_id;
    int64_t last_finish;
    bool has_waiter;
};

static void add(struct dump_reader *reader, struct record record, const char *text)
{
    record.text = text;
    record.text_size = text ? MIN(strlen(text), RECORD_MAX_TEXT) : 0;
    g_array_append_val(reader->ready, record);
}

static const char *keep(struct dump_reader *reader, char *text)
{
    const char *kept = g_string_chunk_insert(reader->texts, text);
    g_free(text);
    return kept;
}

static void define(struct dump_reader *reader)
{
    const struct dump *dump = reader->dump;
    int64_t time = dump->set->began;
    add(reader, RECORD(process, .time = time, .spooled = true), "unknown host");
    add(reader, RECORD(fact, .time = time, .kind = FACT_LAUNCHER),
        keep(reader, g_strdup_printf("RANK=%d", dump->rank)));
    if (*dump->nccl_version)
        add(reader, RECORD(fact, .time = time, .kind = FACT_VERSION),
            keep(reader, g_strconcat("nccl=", dump->nccl_version, NULL)));
    // PyTorch's events are marks, though it gives none of their times.
    add(reader, RECORD(gpu_clock, .time = time, .clock = GPU_CLOCK_MARKS), NULL);
    add(reader, RECORD(kernel_name, .time = time, .id = 1), "unknown");
    for (int operation = OPERATION_ALL_REDUCE; operation <= OPERATION_GROUP_END; operation++) {
        add(reader, RECORD(function, time, operation, operation), operation_name(operation));
        if (operation < OPERATION_SEND)
            add(reader, RECORD(function, time, INFERRED_FUNCTION + operation, operation),
                "collective known from counters");
    }
    EACH (struct seat, seat, dump->seats)
        if (!seat->left_out)
            add(reader,
                RECORD(comm, .time = time, .id = seat->id, .origin = ORIGIN_UNIQUE_ID,
                       .key = hash_mix(dump->set->key, hash_bytes(seat->name, strlen(seat->name))),
                       .rank = seat->rank, .size = seat->size, .device = NO_DEVICE, .ready = true),
                seat->name);
    for (unsigned i = 0; i < dump->lines->len; i++) {
        const struct dump_line *line = dump->lines->pdata[i];
        add(reader, RECORD(python_line, time, i + 1, line->number), line->text);
    }
    for (unsigned i = 0; i < dump->sites->len; i++)
        add(reader, RECORD(python_site, .time = time, .id = i + 1), dump->sites->pdata[i]);
    if (dump->hides_waits)
        add(reader, RECORD(loss, time, LOSS_DEFINITIONS, 1), NULL);
}

static void add_call(struct dump_reader *reader, const struct entry *entry, int64_t id,
                     int64_t batch)
{
    enum operation operation = entry->operation;
    bool has_peer = entry_is_message(entry) || operation_has_root(operation);
    add(reader,
        RECORD(call, .time = entry->created, .id = id, .batch = batch,
               .function = operation + (entry->inferred ? INFERRED_FUNCTION : 0),
               .comm = entry->seat->id, .peer = has_peer ? entry->peer : 0, .number = entry->number,
               .count = entry->count, .datatype = entry->datatype,
               .reduction = operation_reduces(operation) ? NOT_RECORDED : 0, .site = entry->site),
        NULL);
}

static void add_kernel(struct dump_reader *reader, const struct entry *entry, int64_t batch)
{
    add(reader,
        RECORD(launch, .time = entry->created, .id = batch, .batch = batch, .name = 1,
               .device = NO_DEVICE, .clocks = GPU_CLOCK_PROGRESS),
        NULL);
    add(reader, RECORD(result, .time = entry->created, .id = reader->last_id), NULL);
    if (entry->state == ENTRY_COMPLETED) {
        int64_t time = MAX(entry->finished, entry->created);
        reader->last_finish = MAX(reader->last_finish, time);
        add(reader, RECORD(kernel, .time = time, .clock = GPU_CLOCK_PROGRESS, .launch = batch),
            NULL);
        return;
    }
    if (reader->dump->sees_starts ? entry->state == ENTRY_STARTED : !reader->has_waiter)
        add(reader,
            RECORD(running, .time = MAX(entry->created, reader->last_finish), .launch = batch),
            NULL);
    reader->has_waiter = true;
}

static void add_batch(struct dump_reader *reader)
{
    const struct dump *dump = reader->dump;
    const struct entry *entry = DUMP_ENTRY(dump, reader->next_entry++);
    int64_t batch = ++reader->last_id;
    if (!entry->joins_next) {
        add_call(reader, entry, batch, batch);
        add_kernel(reader, entry, batch);
        return;
    }
    struct record group = RECORD(call, .time = entry->created, .id = batch, .batch = batch,
                                 .function = OPERATION_GROUP_START);
    add(reader, group, NULL);
    add(reader, RECORD(result, .time = entry->created, .id = batch), NULL);
    for (;; entry = DUMP_ENTRY(dump, reader->next_entry++)) {
        int64_t id = ++reader->last_id;
        add_call(reader, entry, id, batch);
        add(reader, RECORD(result, .time = entry->created, .id = id), NULL);
        if (!entry->joins_next || reader->next_entry == dump->entries->len)
            break;
    }
    group.time = entry->created;
    group.call.id = ++reader->last_id;
    group.call.function = OPERATION_GROUP_END;
    add(reader, group, NULL);
    add_kernel(reader, entry, batch);
}

struct dump_reader *dump_reader_open(const struct dump *dump, bool definitions_only)
{
    struct dump_reader *reader = g_new(struct dump_reader, 1);
    *reader = (struct dump_reader){.dump = dump,
                                   .ready = g_array_new(false, false, sizeof(struct record)),
                                   .texts = g_string_chunk_new(1),
                                   .last_id = INT64_C(1) << CALL_ID_THREAD_SHIFT,
                                   .next_entry = definitions_only ? dump->entries->len : 0};
    define(reader);
    return reader;
}

const struct record *dump_reader_next(struct dump_reader *reader)
{
    if (reader->handed_out == reader->ready->len) {
        if (reader->next_entry == reader->dump->entries->len)
            return NULL;
        g_array_set_size(reader->ready, reader->handed_out = 0);
        add_batch(reader);
    }
    return &g_array_index(reader->ready, struct record, reader->handed_out++);
}

void dump_reader_close(struct dump_reader *reader)
{
    g_array_unref(reader->ready);
    g_string_chunk_free(reader->texts);
    g_free(reader);
}
