#include "analyzers/model/survey.h"

#include <inttypes.h>
#include <stdio.h>

#include "analyzers/model/aspects.h"

static void add_function(struct process *process, const struct record *record, const char *name)
{
    struct function *function = g_new(struct function, 1);
    uint64_t operation = record->function.operation;
    *function = (struct function){g_strdup(name),
                                  operation < OPERATION_COUNT ? operation : OPERATION_OTHER};
    g_hash_table_insert(process->functions, KEY(record->function.id), function);
}

static void add_device(struct process *process, const struct record *record, const char *bus_id)
{
    struct device *device = g_new(struct device, 1);
    uint64_t high = record->device.uuid_high, low = record->device.uuid_low;
    snprintf(device->uuid, sizeof device->uuid,
             "GPU-%08" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%012" PRIx64, high >> 32,
             high >> 16 & 0xffff, high & 0xffff, low >> 48, low & 0xffffffffffff);
    device->bus_id = g_strdup(bus_id);
    device->mps = record->device.mps;
    g_hash_table_insert(process->devices, KEY(record->device.ordinal), device);
}

static void add_member(struct process *process, const struct record_comm *record)
{
    struct member *member = g_hash_table_lookup(process->member_ids, KEY(record->id));
    if (!member) {
        member = g_new0(struct member, 1);
        member->process = process;
        member->parent = g_hash_table_lookup(process->member_ids, KEY(record->parent));
        member->record = *record;
        g_hash_table_insert(process->member_ids, KEY(record->id), member);
        g_ptr_array_add(process->members, member);
    }
    // A member that has its seat in a communicator cannot move.
    if (record->ready && !(member->comm && member->record.rank != record->rank)) {
        int64_t asked = member->record.time;
        member->record = *record;
        member->record.time = asked;
    }
}

static void add_grow_id(struct process *process, const struct record_grow_id *record)
{
    struct record_grow_id *copy = g_new(struct record_grow_id, 1);
    *copy = *record;
    g_hash_table_insert(process->grow_ids, KEY(record->key), copy);
}

static void define(struct process *process, const struct record *record)
{
    g_autofree char *text = record_dup_text(record);
    aspects_define(process, record);
    switch (record->type) {
    case RECORD_PROCESS:
        g_free(process->host);
        process->host = g_steal_pointer(&text);
        process->pid = record->process.pid;
        process->boot = record->process.boot;
        process->spooled = record->process.spooled;
        process->started = record->time;
        break;
    case RECORD_FUNCTION:
        add_function(process, record, text);
        break;
    case RECORD_DEVICE:
        add_device(process, record, text);
        break;
    case RECORD_COMM:
        add_member(process, &record->comm);
        break;
    case RECORD_GROW_ID:
        add_grow_id(process, &record->grow_id);
        break;
    case RECORD_GPU_CLOCK:
        if (record->time >= process->gpu_clock.time)
            process->gpu_clock = record->gpu_clock;
        break;
    case RECORD_KERNEL_NAME:
        process->has_kernels = true;
        break;
    case RECORD_END:
        process->end = record->end;
        break;
    default:
        break;
    }
}

bool survey_continue(struct process *process, struct source_reader *reader)
{
    bool regroups = false;
    for (const struct record *record; (record = source_next(reader));) {
        process->started = process->started ?: record->time;
        regroups |= record->type == RECORD_COMM || record->type == RECORD_GROW_ID ||
                    record->type == RECORD_PROCESS || record->type == RECORD_KERNEL_NAME;
        if (record_layout(record->type)->scope != SCOPE_EVENT)
            define(process, record);
    }
    if (!process->exhausted)
        process->coverage = reader->coverage;
    return regroups;
}

struct process *survey_process(const struct source *source)
{
    struct process *process = process_new(source);
    struct source_reader *reader = source_open(source, true);
    survey_continue(process, reader);
    source_close(reader);
    return process;
}
