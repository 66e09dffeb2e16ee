#include "analyzers/model/batch.h"

struct batch *batch_new(int64_t id)
{
    struct batch *batch = g_new0(struct batch, 1);
    batch->id = id;
    batch->ops = g_array_sized_new(false, false, sizeof(struct op), 1);
    batch->kernels = g_array_sized_new(false, false, sizeof(struct kernel), 1);
    return batch;
}

void batch_free(struct batch *batch)
{
    g_array_unref(batch->ops);
    g_array_unref(batch->kernels);
    g_free(batch);
}

struct op op_of_call(const struct record_call *call, struct member *member,
                     enum operation operation)
{
    return (struct op){.member = member,
                       .operation = operation,
                       .number = call->number,
                       .count = call->count,
                       .datatype = (int32_t)call->datatype,
                       .reduction = (int32_t)call->reduction,
                       .peer = (int32_t)call->peer,
                       .call = call->id,
                       .capture = call->capture,
                       .send = call->send,
                       .receive = call->receive,
                       .stream = call->stream,
                       .queue = call->stream,
                       .caller = call->caller,
                       .site = call->site,
                       .site_inferred = call->inferred,
                       .entered = call->time};
}

void batch_add_call(struct batch *batch, const struct record_call *call, struct member *member,
                    enum operation operation)
{
    struct op op = op_of_call(call, member, operation);
    g_array_append_val(batch->ops, op);
}

void batch_add_launch(struct batch *batch, const struct record_launch *launch)
{
    bool marked = launch->clocks & (GPU_CLOCK_PROGRESS | GPU_CLOCK_MARKS);
    struct kernel kernel = {
        .launch = *launch, .state = marked ? OP_QUEUED : OP_ENQUEUED, .since = launch->time};
    g_array_append_val(batch->kernels, kernel);
}

// NCCL launches a communicator's share of a group on one of the streams that it was given.
static bool may_carry(const struct batch *batch, const struct kernel *kernel,
                      const struct member *member)
{
    for (unsigned i = 0; i < batch->ops->len; i++)
        if (BATCH_OP(batch, i)->member == member &&
            BATCH_OP(batch, i)->stream == kernel->launch.stream)
            return kernel->launch.device == member->record.device;
    return false;
}

static bool is_shared(const struct batch *batch, const struct kernel *kernel,
                      const struct member *member)
{
    for (unsigned i = 0; i < batch->ops->len; i++) {
        const struct op *op = BATCH_OP(batch, i);
        if (op->member != member && op->stream == kernel->launch.stream &&
            op->member->record.device == kernel->launch.device)
            return true;
    }
    return false;
}

static void resolve_first(const struct batch *batch, struct op *op)
{
    op->state = batch->open ? OP_IN_CALL : OP_ENQUEUED;
    op->since = op->entered;
    op->has_own_kernel = true;
    bool first = true, timed = true;
    for (unsigned i = 0; i < batch->kernels->len; i++) {
        const struct kernel *kernel = BATCH_KERNEL(batch, i);
        if (!may_carry(batch, kernel, op->member))
            continue;
        // They run in order, so the first that is unfinished speaks for all.
        if (first || op->state == OP_FINISHED) {
            op->state = kernel->state;
            op->since = kernel->since;
        }
        op->began = first ? kernel->began : op->began;
        op->start = first ? kernel->start : op->start;
        op->end = kernel->end;
        op->has_own_kernel &= !is_shared(batch, kernel, op->member);
        timed &= kernel->start && kernel->end >= op->start;
        first = false;
    }
    if (!timed)
        op->start = op->end = 0;
}

void batch_resolve(struct batch *batch, int64_t order)
{
    for (unsigned i = 0; i < batch->ops->len; i++) {
        struct op *op = BATCH_OP(batch, i);
        const struct op *first = BATCH_OP(batch, 0);
        while (first->member != op->member)
            first++;
        op->returned = batch->returned;
        op->batch = batch->id;
        op->order = order;
        if (first == op) {
            resolve_first(batch, op);
            continue;
        }
        op->state = first->state;
        op->since = first->since;
        op->began = first->began;
        op->start = first->start;
        op->end = first->end;
    }
}
