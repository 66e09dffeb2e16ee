#include "analyzers/model/buffers/buffers.h"

#include "analyzers/model/batch.h"
#include "analyzers/model/buffers/bounds.h"
#include "analyzers/model/buffers/captured.h"
#include "analyzers/model/buffers/grants.h"
#include "analyzers/model/buffers/registrations.h"
#include "analyzers/model/nccl_terms.h"

enum {
    STREAM_PER_THREAD = 2,
    MAX_GROUP = 1 << 16,
};

// What one of the job's threads has handed to NCCL, which may still be registering it.
struct open_batch {
    int64_t id;
    struct record_call call; // the last
    const struct function *function;
    GArray *ops;
    GPtrArray *uses; // those that NCCL might register
};

struct buffers {
    struct buffer_state state;
    struct registrations registrations;
    struct grants grants;
    struct captured captured;
    GHashTable *batches; // by thread
    int64_t whole_since; // when the mappings are all known; 0 before the first frame
    int64_t now;
};

static void free_batch(struct open_batch *batch)
{
    g_array_unref(batch->ops);
    g_ptr_array_unref(batch->uses);
    g_free(batch);
}

static struct buffers *buffers_new(struct process *process)
{
    struct buffers *buffers = g_new0(struct buffers, 1);
    buffers->state.process = process;
    buffers->state.hazards = g_ptr_array_new_with_free_func((GDestroyNotify)hazard_free);
    address_space_init(&buffers->state.space);
    registrations_init(&buffers->registrations, &buffers->state);
    grants_init(&buffers->grants, &buffers->state);
    captured_init(&buffers->captured, &buffers->state);
    buffers->batches = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)free_batch);
    return buffers;
}

void buffers_free(struct buffers *buffers)
{
    if (!buffers)
        return;
    g_hash_table_unref(buffers->batches);
    captured_clear(&buffers->captured);
    grants_clear(&buffers->grants);
    registrations_clear(&buffers->registrations);
    address_space_clear(&buffers->state.space);
    g_ptr_array_unref(buffers->state.hazards);
    g_free(buffers);
}

struct buffer_state *buffers_state(const struct process *process)
{
    return process->buffers ? &process->buffers->state : NULL;
}

static struct open_batch *batch_of(struct buffers *buffers, int64_t call_id)
{
    void *thread = KEY(call_id >> CALL_ID_THREAD_SHIFT);
    struct open_batch *batch = g_hash_table_lookup(buffers->batches, thread);
    if (!batch) {
        g_hash_table_insert(buffers->batches, thread, batch = g_new0(struct open_batch, 1));
        batch->ops = g_array_new(false, false, sizeof(struct op));
        batch->uses = g_ptr_array_new_with_free_func(g_rc_box_release);
    }
    return batch;
}

// Checks the operations that NCCL has accepted, before the memory under them can change.
static void check_bounds(struct buffers *buffers, struct open_batch *batch)
{
    unsigned messages = 0;
    for (unsigned i = 0; i < batch->ops->len; i++) {
        struct op *op = &g_array_index(batch->ops, struct op, i);
        bounds_check_op(&buffers->state, op,
                        !buffers->state.records_lost && op->entered >= buffers->whole_since &&
                            buffers->whole_since);
        if (op->operation >= OPERATION_SEND)
            g_array_index(batch->ops, struct op, messages++) = *op;
    }
    if (messages > 1)
        bounds_check_group(&buffers->state, g_array_set_size(batch->ops, messages));
    g_array_set_size(batch->ops, 0);
}

static void settle(struct buffers *buffers, struct open_batch *batch)
{
    check_bounds(buffers, batch);
    EACH (struct use, use, batch->uses)
        grants_judge(&buffers->grants, use);
    g_ptr_array_set_size(batch->uses, 0);
}

static void add_use(struct buffers *buffers, struct open_batch *batch, struct use *use,
                    const struct registration *registration)
{
    use->is_explicit = registration;
    if (registration)
        use->whole = address_space_behind(&buffers->state.space, registration->range).whole;
    if (use->op.capture)
        captured_add(&buffers->captured, use);
    // A message to oneself is a copy.
    if (use->peer != use->op.member->record.rank && use->op.member->record.size > 1)
        g_ptr_array_add(batch->uses, use);
    else
        g_rc_box_release(use);
}

// NCCL splits an all-to-all, a gather or a scatter into messages, and registers each for its peer.
static void add_uses(struct buffers *buffers, struct open_batch *batch, const struct op *op,
                     bool is_output)
{
    const struct registration *registration =
        registrations_use(&buffers->registrations, op, is_output);
    if (!op->capture &&
        !(registration &&
          address_space_behind(&buffers->state.space, registration->range).segments > 1))
        return;
    struct range buffer = op_buffer(op, is_output);
    bool is_message = op->operation == OPERATION_ALL_TO_ALL || op->operation >= OPERATION_GATHER;
    uint64_t size = buffer.end - buffer.start, slice = is_message ? op_bytes(op) : size;
    for (uint64_t index = 0; size && slice && index < MIN(size / slice, MAX_GROUP); index++) {
        int peer = !is_message ? -1 : slice < size ? (int)index : op->peer;
        struct range range = range_of(buffer.start + index * slice, slice);
        add_use(buffers, batch, use_new(&buffers->state, op, is_output, range, peer), registration);
    }
}

static void on_operation(struct buffers *buffers, struct open_batch *batch, const struct op *op)
{
    if (batch->ops->len == MAX_GROUP || batch->uses->len >= MAX_GROUP)
        return;
    g_array_append_val(batch->ops, *op);
    if (buffers->state.records_lost)
        return;
    add_uses(buffers, batch, op, true);
    if (!range_holds(op_buffer(op, true), op_buffer(op, false)))
        add_uses(buffers, batch, op, false);
}

static struct member *member_of(const struct buffers *buffers, const struct record_call *call)
{
    struct member *member =
        g_hash_table_lookup(buffers->state.process->member_ids, KEY(call->comm));
    return member && member->comm ? member : NULL;
}

static void on_call(struct buffers *buffers, const struct record_call *call)
{
    const struct function *function =
        g_hash_table_lookup(buffers->state.process->functions, KEY(call->function));
    if (!function || (call->capture && captured_has(&buffers->captured, call->id)))
        return;
    struct open_batch *batch = batch_of(buffers, call->id);
    if (batch->id != call->batch)
        settle(buffers, batch);
    batch->id = call->batch;
    batch->call = *call;
    batch->function = function;
    struct member *member = member_of(buffers, call);
    enum operation operation = function->operation;
    if (member && operation_is_matched(operation)) {
        struct op op = op_of_call(call, member, operation);
        on_operation(buffers, batch, &op);
    } else if (member && operation == OPERATION_DEREGISTER && !buffers->state.records_lost) {
        registrations_withdraw(&buffers->registrations, member, call);
    } else if (member && (operation == OPERATION_DESTROY || operation == OPERATION_ABORT)) {
        registrations_end(&buffers->registrations, member, operation == OPERATION_DESTROY);
        grants_end(&buffers->grants, member);
    }
}

// Forgets what NCCL refused: the calls from this id on.
static void discard_from(struct buffers *buffers, struct open_batch *batch, int64_t id)
{
    GArray *ops = batch->ops;
    while (ops->len && g_array_index(ops, struct op, ops->len - 1).call >= id) {
        captured_discard(&buffers->captured, g_array_index(ops, struct op, ops->len - 1).call);
        g_array_set_size(ops, ops->len - 1);
    }
    GPtrArray *uses = batch->uses;
    while (uses->len && ((struct use *)uses->pdata[uses->len - 1])->op.call >= id)
        g_ptr_array_remove_index(uses, uses->len - 1);
}

// The launch comes from a thread of NCCL's, to which that handle means a stream of its own.
static void check_streams(struct buffers *buffers, const struct open_batch *batch)
{
    for (unsigned i = 0; i < batch->ops->len; i++) {
        const struct op *op = &g_array_index(batch->ops, struct op, i);
        if (op->stream != STREAM_PER_THREAD || op->count == 0)
            continue;
        struct range buffer = op_buffer(op, op->receive);
        struct use *use = use_new(&buffers->state, op, op->receive, buffer, -1);
        hazard_add(&buffers->state, &(struct hazard){.kind = HAZARD_THREAD_STREAM,
                                                     .time = op->entered,
                                                     .member = op->member,
                                                     .range = buffer,
                                                     .use = use});
        g_rc_box_release(use);
    }
}

static void on_registered(struct buffers *buffers, const struct open_batch *batch,
                          const struct record_result *result)
{
    const struct record_call *call = &batch->call;
    struct member *member = member_of(buffers, call);
    bool is_deferred = strstr(batch->function->name, "Window") &&
                       (call->id != call->batch || result->result == RESULT_IN_PROGRESS);
    if (member && (is_deferred || result->output))
        registrations_add(&buffers->registrations, member, call, is_deferred ? 0 : result->output);
}

static void on_return(struct buffers *buffers, const struct record_result *result)
{
    struct open_batch *batch = batch_of(buffers, result->id);
    const struct record_call *call = &batch->call;
    if (!batch->function || call->id != result->id)
        return;
    enum operation operation = batch->function->operation;
    bool ends_group = (operation == OPERATION_GROUP_END || operation == OPERATION_GROUP_DISCARD) &&
                      call->count == 0;
    // An error from the driver may well be the overrun itself.
    bool refused =
        result->result == RESULT_INVALID_ARGUMENT || result->result == RESULT_INVALID_USAGE;
    if (refused || operation == OPERATION_GROUP_DISCARD)
        discard_from(buffers, batch, ends_group ? call->batch : call->id);
    if (operation == OPERATION_REGISTER && !result_is_failure(result->result) &&
        !buffers->state.records_lost)
        on_registered(buffers, batch, result);
    if (!ends_group && !(call->id == call->batch && operation_is_matched(operation)))
        return;
    if (result->result == RESULT_IN_PROGRESS) {
        check_streams(buffers, batch);
        check_bounds(buffers, batch);
    } else {
        settle(buffers, batch);
    }
}

static GList *open_batches(const struct buffers *buffers)
{
    return g_hash_table_get_values(buffers->batches);
}

// NCCL looks a buffer up before it registers it, so the grants that follow are that buffer's.
static void on_lookup(struct buffers *buffers, uint64_t address)
{
    g_autoptr(GList) batches = open_batches(buffers);
    for (GList *link = batches; link; link = link->next) {
        GPtrArray *uses = ((struct open_batch *)link->data)->uses;
        bool is_in_any = false;
        EACH (struct use, use, uses)
            is_in_any |= range_holds(use->range, range_of(address, 1));
        for (unsigned i = 0; is_in_any && i < uses->len; i++) {
            struct use *use = uses->pdata[i];
            use->is_subject = range_holds(use->range, range_of(address, 1));
            use->looked_up |= use->is_subject;
        }
    }
}

static void on_share(struct buffers *buffers, const struct record_share *share)
{
    const struct address_space *space = &buffers->state.space;
    const struct mapping *mapping = share->handle ? address_space_of_handle(space, share->handle)
                                                  : address_space_at(space, share->address);
    if (!mapping || mapping->record.internal)
        return;
    struct range opened =
        share->how == SHARE_WITH_PEER ? mapping->range : range_of(share->address, share->size);
    g_autoptr(GList) batches = open_batches(buffers);
    for (GList *link = batches; link; link = link->next)
        EACH (struct use, use, ((struct open_batch *)link->data)->uses)
            if (use->is_subject)
                grants_add(&buffers->grants, use, opened, share->how);
}

static void on_mapped(struct buffers *buffers, const struct record_mapped *mapped)
{
    // A peer in the same process needs no export: it maps the handle a second time.
    if (mapped->internal && mapped->handle)
        on_share(buffers, &(struct record_share){.how = SHARE_WITH_PEER, .handle = mapped->handle});
    address_space_map(&buffers->state.space, mapped);
}

static void on_unmapped(struct buffers *buffers, const struct record_unmapped *unmapped)
{
    struct range range = range_of(unmapped->address, unmapped->size);
    struct deed deed = {unmapped->time, unmapped->caller, unmapped->site, unmapped->inferred};
    const struct mapping *mapping = address_space_at(&buffers->state.space, range.start);
    if (!mapping || !mapping->record.internal) {
        registrations_note_free(&buffers->registrations, range, &deed);
        grants_note_free(&buffers->grants, range, &deed);
        captured_note_free(&buffers->captured, range, &deed);
    }
    address_space_unmap(&buffers->state.space, unmapped);
}

// A non-blocking communicator has done with a capture by the time that it is replayed.
static void settle_capture(struct buffers *buffers, int64_t capture)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, buffers->batches);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        struct open_batch *batch = value;
        if (batch->uses->len && ((struct use *)batch->uses->pdata[0])->op.capture == capture)
            settle(buffers, batch);
    }
}

static void on_memory_record(struct buffers *buffers, const struct record *record)
{
    if (record->type == RECORD_MAPPED)
        on_mapped(buffers, &record->mapped);
    else if (record->type == RECORD_UNMAPPED)
        on_unmapped(buffers, &record->unmapped);
    else if (record->type == RECORD_LOOKUP)
        on_lookup(buffers, record->lookup.address);
    else if (record->type == RECORD_SHARE)
        on_share(buffers, &record->share);
    else if (record->type == RECORD_REPLAY)
        settle_capture(buffers, record->replay.capture);
    else if (record->type == RECORD_RETIRE && record->retire.scope == SCOPE_CAPTURE)
        captured_retire(&buffers->captured, record->retire.id);
}

// A missing free or map would make the innocent look guilty, so the model stops at the first loss.
// A loss is recorded up to a frame late.
static void give_up(struct buffers *buffers)
{
    buffers->state.records_lost = true;
    GPtrArray *hazards = buffers->state.hazards;
    for (unsigned i = hazards->len; i-- > 0;) {
        const struct hazard *hazard = hazards->pdata[i];
        if (hazard->kind < HAZARD_OVERLAP && hazard->time > buffers->now - SECOND)
            g_ptr_array_remove_index(hazards, i);
    }
    g_hash_table_remove_all(buffers->batches);
    g_hash_table_remove_all(buffers->registrations.live);
    g_hash_table_remove_all(buffers->captured.calls);
}

static void conclude(struct buffers *buffers)
{
    // A batch that is still open may be halfway through its registrations, so it is not judged.
    g_autoptr(GList) batches = open_batches(buffers);
    for (GList *link = batches; link; link = link->next)
        check_bounds(buffers, link->data);
    registrations_conclude(&buffers->registrations);
}

void buffers_observe(struct process *process, const struct source_reader *reader,
                     const struct record *record)
{
    struct buffers *buffers = process->buffers = process->buffers ?: buffers_new(process);
    const struct coverage *coverage = &reader->coverage;
    if (!buffers->state.records_lost &&
        (coverage->frames_missing || coverage->lost[LOSS_RING] || coverage->lost[LOSS_DISK] ||
         coverage->lost[LOSS_MAPPINGS]))
        give_up(buffers);
    if (!record) {
        conclude(buffers);
        return;
    }
    bool is_repeated = !reader->rings && reader->segment.header.flags & FRAME_PREAMBLE;
    if (is_repeated && buffers->whole_since)
        return;
    if (!is_repeated && !buffers->whole_since) {
        // A preamble describes the end of the frame after it, not the start.
        buffers->whole_since = coverage->head_missing ? record->time + SECOND : 1;
        buffers->registrations.saw_all = !coverage->head_missing;
    }
    buffers->now = record->time;
    if (record->type == RECORD_CALL || record->type == RECORD_CAPTURED_CALL)
        on_call(buffers, &record->call);
    else if (record->type == RECORD_RETURN)
        on_return(buffers, &record->result);
    else if (!buffers->state.records_lost)
        on_memory_record(buffers, record);
}

void buffers_describe(struct op *op)
{
    struct buffers *buffers = op->member->process->buffers;
    if (buffers->state.records_lost || op->count == 0)
        return;
    op->registration = op->capture ? captured_replay(&buffers->captured, op) : 0;
    if (registrations_use(&buffers->registrations, op, true) ||
        registrations_use(&buffers->registrations, op, false))
        op->registration |= REGISTERED_BY_JOB;
    else if (buffers->registrations.saw_all && op->member->record.size > 1)
        op->registration |= NOT_REGISTERED_BY_JOB;
}
