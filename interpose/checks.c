#include "interpose/checks.h"

#include <stdlib.h>

#include "tracer/format/payload.h"
#include "tracer/gpu/gpu.h"
#include "tracer/journal.h"
#include "tracer/settings.h"

enum {
    MAX_PERIOD = 1 << 20
};

struct check {
    struct scan input, output; // each has no slices if it is not to be scanned
    struct comm *comm;
    int64_t polls_before;
};

static _Atomic uint32_t last_check;

void checks_open(struct checks *checks)
{
    long period = setting_number(SETTING_PAYLOAD);
    checks->period = period < 0 ? 0 : period < MAX_PERIOD ? period : MAX_PERIOD;
}

void checks_close(struct checks *checks)
{
    free(checks->list);
}

void checks_begin_batch(struct checks *checks)
{
    *checks = (struct checks){
        .period = checks->period, .list = checks->list, .capacity = checks->capacity};
}

static struct check *append(struct checks *checks)
{
    if (checks->count == checks->capacity) {
        size_t capacity = 2 * checks->capacity + 8;
        struct check *grown = realloc(checks->list, capacity * sizeof *grown);
        if (!grown)
            return NULL;
        checks->list = grown;
        checks->capacity = capacity;
    }
    return &checks->list[checks->count++];
}

static uint32_t parts_of(const struct scan *scan)
{
    return scan->separate ? scan->slices : scan->slices > 0;
}

static void describe(struct check *check, const struct call *call, struct scan common)
{
    const struct record_comm *place = &check->comm->lineage;
    struct slices slices =
        operation_slices(call->operation, place->size, call->peer == place->rank);
    check->input = check->output = common;
    check->input.buffer = call->send;
    check->input.slices = slices.input;
    check->output.buffer = call->receive;
    check->output.slices = slices.output;
    check->output.first_part = parts_of(&check->input);
    // Scanned as the slice of the output that it becomes, so the inputs' sums add up to the
    // output's.
    if (call->operation == OPERATION_ALL_GATHER || call->operation == OPERATION_GATHER)
        check->input.first_key = place->rank;
}

void checks_add(struct checks *checks, const struct call *call, struct comm *comm,
                const struct record_call *record)
{
    checks->streams_differ |= checks->last_comm == comm && checks->last_stream != call->stream;
    checks->last_comm = comm;
    checks->last_stream = call->stream;
    // A captured check is in every replay, and counts them itself.
    bool is_due = record->capture || payload_is_sampled(record->number, checks->period);
    uint64_t bytes = call->count * datatype_size(call->datatype);
    struct check *check = is_due && bytes && comm->lineage.size > 1 ? append(checks) : NULL;
    if (!check)
        return;
    check->comm = comm;
    struct scan common = {.stream = call->stream,
                          .device = comm->device,
                          .capture = record->capture,
                          .check = ++last_check,
                          .period = record->capture ? checks->period : 1,
                          .slice_bytes = bytes,
                          .separate = operation_deals_slices(call->operation),
                          .datatype = call->datatype};
    describe(check, call, common);
    struct record_check entry = {record->time,
                                 record->capture,
                                 common.check,
                                 record->id,
                                 checks->period,
                                 parts_of(&check->input),
                                 parts_of(&check->output)};
    if (record->capture)
        journal_append_definition(RECORD_CAPTURED_CHECK, &entry, JOURNAL_WORDS(check), NULL);
    else
        journal_append(RECORD_CHECK, &entry, JOURNAL_WORDS(check));
}

static void place(struct scan *scan)
{
    if (scan->slices && (!scan->buffer || !gpu_scan(scan)))
        journal_count_loss(LOSS_CHECKS, 1);
    scan->slices = 0;
}

void checks_before_launch(struct checks *checks)
{
    // NCCL joins a group's streams, so an input may be made on another stream than its own.
    if (checks->streams_differ) {
        journal_count_loss(LOSS_CHECKS, (int64_t)checks->count);
        checks->count = 0;
    }
    for (struct check *check = checks->list; check < checks->list + checks->count; check++) {
        check->polls_before = check->comm->ready_polls;
        place(&check->input);
    }
}

void checks_after_launch(struct checks *checks, ncclResult_t result)
{
    checks->awaits_launch = result == ncclInProgress;
    for (size_t i = 0; result == ncclSuccess && i < checks->count; i++)
        place(&checks->list[i].output);
}

void checks_after_poll(struct checks *checks, struct comm *comm)
{
    // After an earlier poll, on any thread, the job may have gone on to reuse or free the buffer.
    int64_t polls_before = comm->ready_polls++;
    for (size_t i = 0; checks->awaits_launch && i < checks->count; i++)
        if (checks->list[i].comm == comm && checks->list[i].polls_before == polls_before)
            place(&checks->list[i].output);
}
