// Writes what the tracer would have recorded: one segment a rank, on its host's clock.
#include <stdio.h>

#include "tests/slowdowns/simulator/simulator.h"
#include "tracer/format/frame.h"

#define EPOCH 1700000000000000000
#define FRAME_SPAN 2000000000
#define MARK_POLL 0.005
#define CUPTI_FLUSH 0.25

enum {
    CLOCK_DICE = 1 << 23,
    NCCL_BFLOAT16 = 9,
};

// Records come from several threads, so they are put in order of time before they are written.
struct entry {
    double time;
    enum {
        ISSUED,
        WAITED,
        MARKED,
        FLUSHED,
    } what;
    int index;
};

struct recorder {
    const struct plan *plan;
    const struct rank *rank;
    struct frame_encoder *encoder;
    FILE *file;
    uint64_t process, sequence;
    int64_t latest, calls, comms[ROLES];
    double offset, drift, gpu_offset;
};

static int64_t nanos(const struct recorder *recorder, double time)
{
    return EPOCH + (int64_t)((time * (1 + recorder->drift) + recorder->offset) * 1e9);
}

static void cut_frame(struct recorder *recorder)
{
    static uint8_t frame[FRAME_MAX_SIZE];
    struct frame_header *header = &recorder->encoder->header;
    header->process = recorder->process;
    header->sequence = recorder->sequence++;
    header->complete_until = recorder->latest;
    fwrite(frame, 1, frame_encoder_finish(recorder->encoder, frame), recorder->file);
}

static void put(struct recorder *recorder, struct record *record, double time, const char *text)
{
    const struct frame_encoder *encoder = recorder->encoder;
    int64_t now = nanos(recorder, time);
    record->time = MAX(now, recorder->latest);
    record->text = text;
    record->text_size = text ? strlen(text) : 0;
    if (encoder->header.record_count &&
        (record->time - encoder->header.first_time > FRAME_SPAN || frame_encoder_is_full(encoder)))
        cut_frame(recorder);
    recorder->latest = record->time;
    frame_encoder_add(recorder->encoder, record);
}

#define PUT(name, time, text, ...) put(recorder, &RECORD(name, __VA_ARGS__), time, text)

static void put_definitions(struct recorder *recorder)
{
    static const char *const functions[OPERATION_COUNT] = {
        [OPERATION_ALL_REDUCE] = "ncclAllReduce",
        [OPERATION_ALL_GATHER] = "ncclAllGather",
        [OPERATION_REDUCE_SCATTER] = "ncclReduceScatter",
        [OPERATION_BROADCAST] = "ncclBroadcast",
        [OPERATION_SEND] = "ncclSend",
        [OPERATION_RECEIVE] = "ncclRecv",
        [OPERATION_GROUP_START] = "ncclGroupStart",
        [OPERATION_GROUP_END] = "ncclGroupEnd",
    };
    const struct plan *plan = recorder->plan;
    int id = recorder->rank->id, host = host_of(plan, id), device = id % plan->per_host;
    char text[32];
    snprintf(text, sizeof text, "node%d", host);
    PUT(process, 0, text, .pid = 100 + device, .boot = 1 + host, .spooled = 1);
    snprintf(text, sizeof text, "RANK=%d", id);
    PUT(fact, 0, text, .kind = FACT_LAUNCHER);
    PUT(fact, 0, "SLURM_JOB_ID=1", .kind = FACT_LAUNCHER);
    for (int operation = 0; operation < OPERATION_COUNT; operation++)
        if (functions[operation])
            PUT(function, 0, functions[operation], .id = operation, .operation = operation);
    PUT(thread, 0, NULL, .number = 1, .tid = 100 + device);
    PUT(gpu_clock, 0, NULL, .clock = plan->uses_cupti ? GPU_CLOCK_CUPTI : GPU_CLOCK_MARKS);
    snprintf(text, sizeof text, "0000:%02x:00.0", device);
    PUT(device, 0, text, .ordinal = device, .uuid_high = 1, .uuid_low = 1 + id);
    for (int role = WORLD, count = 0; role < ROLES; role++) {
        int place = recorder->rank->place[role], first = id - place * plan->stride[role];
        if (role_size(plan, role) == 1)
            continue;
        recorder->comms[role] = ++count;
        struct dice key = dice_for(plan->seed, role, first);
        for (int ready = 0; ready < 2; ready++)
            PUT(comm, 0.2 * role + 0.1 * ready, NULL, .id = count, .key = (int64_t)key.state,
                .rank = place, .size = role_size(plan, role), .device = device, .ready = ready);
    }
}

static int64_t next_call(struct recorder *recorder)
{
    return (1LL << CALL_ID_THREAD_SHIFT) + ++recorder->calls;
}

static struct record call_of(const struct recorder *recorder, const struct transfer *transfer)
{
    enum role role = role_of(transfer->port);
    int stage = recorder->rank->place[PIPELINE];
    int neighbour = transfer->port <= FROM_NEXT ? stage + 1 : stage - 1;
    return RECORD(call, .function = transfer->operation, .comm = recorder->comms[role],
                  .peer = role == PIPELINE ? neighbour : 0, .number = transfer->number,
                  .count = transfer->count, .datatype = NCCL_BFLOAT16,
                  .stream = 0x1000 + (recorder->plan->one_stream ? 0 : 0x100 * role));
}

// The last call of a batch launches its kernel. Only a pair of transfers needs a group.
static void put_calls(struct recorder *recorder, const struct kernel *kernel, int index)
{
    struct record calls[4] = {call_of(recorder, kernel->transfers)};
    if (kernel->bucket)
        calls[0].call.send = calls[0].call.receive = (int64_t)kernel->bucket << 36;
    int64_t stream = calls[0].call.stream, batch = 0;
    int count = kernel->transfer_count == 1 ? 1 : 4;
    if (count > 1) {
        calls[1] = calls[0];
        calls[0] = RECORD(call, .function = OPERATION_GROUP_START);
        calls[2] = call_of(recorder, &kernel->transfers[1]);
        calls[3] = RECORD(call, .function = OPERATION_GROUP_END, .count = 0);
    }
    bool cupti = recorder->plan->uses_cupti;
    for (int i = 0; i < count; i++) {
        double time = kernel->issued + 2e-6 * i;
        calls[i].call.id = next_call(recorder);
        calls[i].call.batch = batch = batch ?: calls[i].call.id;
        put(recorder, &calls[i], time, NULL);
        if (i == count - 1) {
            PUT(launch, kernel->issued + 22e-6, NULL, .id = index + 1, .batch = batch,
                .stream = stream, .device = recorder->rank->id % recorder->plan->per_host,
                .clocks = cupti ? GPU_CLOCK_CUPTI | GPU_CLOCK_PROGRESS : GPU_CLOCK_MARKS);
            time = kernel->issued + 28e-6;
        }
        PUT(result, time + 1e-6, NULL, .id = calls[i].call.id);
    }
}

static void put_entry(struct recorder *recorder, const struct entry *entry)
{
    const struct rank *rank = recorder->rank;
    if (entry->what == WAITED) {
        double since = g_array_index(rank->waits, struct host_wait, entry->index).since;
        PUT(wait, entry->time, NULL, .since = nanos(recorder, since));
        return;
    }
    const struct kernel *kernel = &g_array_index(rank->kernels, struct kernel, entry->index);
    if (entry->what == ISSUED)
        put_calls(recorder, kernel, entry->index);
    else if (entry->what == MARKED && recorder->plan->uses_cupti)
        PUT(kernel, entry->time, NULL, .clock = GPU_CLOCK_PROGRESS, .launch = entry->index + 1);
    else
        PUT(kernel, entry->time, NULL, .launch = entry->index + 1,
            .clock = entry->what == FLUSHED ? GPU_CLOCK_CUPTI : GPU_CLOCK_MARKS,
            .start = nanos(recorder, kernel->start + recorder->gpu_offset),
            .end = nanos(recorder, kernel->end + recorder->gpu_offset));
}

static int by_time(const void *left, const void *right)
{
    const struct entry *one = left, *other = right;
    return one->time == other->time ? one->index - other->index : one->time < other->time ? -1 : 1;
}

static double next_poll(double time, double period, double phase)
{
    return (ceil((time + 50e-6) / period - phase) + phase) * period;
}

static GArray *list_entries(const struct recorder *recorder, double phase)
{
    const struct rank *rank = recorder->rank;
    GArray *entries = g_array_new(false, false, sizeof(struct entry));
    for (int i = 0; i < (int)rank->kernels->len; i++) {
        const struct kernel *kernel = &g_array_index(rank->kernels, struct kernel, i);
        g_assert(kernel->end > kernel->start);
        struct entry added[] = {
            {kernel->issued, ISSUED, i},
            {next_poll(kernel->end, MARK_POLL, phase), MARKED, i},
            {next_poll(kernel->end + MARK_POLL, CUPTI_FLUSH, phase), FLUSHED, i},
        };
        g_array_append_vals(entries, added, recorder->plan->uses_cupti ? 3 : 2);
    }
    for (int i = 0; i < (int)rank->waits->len; i++) {
        struct entry entry = {g_array_index(rank->waits, struct host_wait, i).until, WAITED, i};
        g_array_append_val(entries, entry);
    }
    g_array_sort(entries, by_time);
    return entries;
}

static void write_rank(struct recorder *recorder, const char *folder, double end)
{
    const struct plan *plan = recorder->plan;
    struct dice host = dice_for(plan->seed, CLOCK_DICE, host_of(plan, recorder->rank->id));
    struct dice own = dice_for(plan->seed, CLOCK_DICE + 1, recorder->rank->id);
    recorder->offset = dice_between(&host, -30, 30);
    recorder->drift = dice_between(&host, -50e-6, 50e-6);
    recorder->gpu_offset = dice_between(&own, 0, plan->uses_cupti ? 2e-6 : 20e-6);
    recorder->process = own.state;
    g_autofree char *path = g_strdup_printf("%s/%d" SEGMENT_SUFFIX, folder, recorder->rank->id);
    if (!(recorder->file = fopen(path, "we")))
        g_error("cannot create %s", path);
    put_definitions(recorder);
    g_autoptr(GArray) entries = list_entries(recorder, dice_between(&own, 0, 1));
    for (unsigned i = 0; i < entries->len; i++)
        put_entry(recorder, &g_array_index(entries, struct entry, i));
    PUT(end, end, NULL, .how = END_EXIT);
    cut_frame(recorder);
    if (fclose(recorder->file) != 0)
        g_error("cannot write %s", path);
}

void trace_write(const struct job *job, const char *folder)
{
    struct frame_encoder *encoder = frame_encoder_new();
    for (int id = 0; id < job->plan.ranks; id++) {
        struct recorder recorder = {
            .plan = &job->plan, .rank = &job->ranks[id], .encoder = encoder};
        write_rank(&recorder, folder, job->began[job->plan.steps] + 0.3);
    }
    frame_encoder_free(encoder);
}
