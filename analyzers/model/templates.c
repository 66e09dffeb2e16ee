#include "analyzers/model/templates.h"

#include "tracer/format/hash.h"

struct capture {
    GPtrArray *batches;
    GHashTable *batch_ids;
    // The call that holds each number, since a discarded group's numbers are taken again.
    GHashTable *holders;
    int64_t graph; // the last that ran it, or 0
};

static void free_capture(struct capture *capture)
{
    g_ptr_array_unref(capture->batches);
    g_hash_table_unref(capture->batch_ids);
    g_hash_table_unref(capture->holders);
    g_free(capture);
}

void templates_init(struct templates *templates)
{
    templates->captures = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)free_capture);
    templates->spans = g_array_new(false, false, sizeof(struct record_replay_span));
}

void templates_clear(struct templates *templates)
{
    g_hash_table_unref(templates->captures);
    g_array_unref(templates->spans);
}

static struct capture *capture_for(struct templates *templates, int64_t id)
{
    struct capture *capture = g_hash_table_lookup(templates->captures, KEY(id));
    if (!capture) {
        capture = g_new(struct capture, 1);
        *capture = (struct capture){g_ptr_array_new_with_free_func((GDestroyNotify)batch_free),
                                    g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL), 0};
        g_hash_table_insert(templates->captures, KEY(id), capture);
    }
    return capture;
}

static struct batch *batch_for(struct capture *capture, int64_t id)
{
    struct batch *batch = g_hash_table_lookup(capture->batch_ids, KEY(id));
    if (!batch) {
        g_ptr_array_add(capture->batches, batch = batch_new(id));
        g_hash_table_insert(capture->batch_ids, KEY(id), batch);
    }
    return batch;
}

static void *number_key(const struct op *op)
{
    uint64_t channel = hash_mix((uintptr_t)op->member, operation_channel(op->operation, op->peer));
    return KEY(hash_mix(channel, op->number));
}

// Each segment's preamble repeats the live captures, so both of these skip what they know.
void templates_add_call(struct templates *templates, const struct record_call *call,
                        struct member *member, enum operation operation)
{
    struct capture *capture = capture_for(templates, call->capture);
    struct batch *batch = batch_for(capture, call->batch);
    if (batch->ops->len > 0 && BATCH_OP(batch, batch->ops->len - 1)->call >= call->id)
        return;
    batch_add_call(batch, call, member, operation);
    g_hash_table_insert(capture->holders, number_key(BATCH_OP(batch, batch->ops->len - 1)),
                        KEY(call->id));
}

void templates_add_launch(struct templates *templates, const struct record_launch *launch)
{
    struct batch *batch = batch_for(capture_for(templates, launch->capture), launch->batch);
    GArray *kernels = batch->kernels;
    if (kernels->len == 0 || BATCH_KERNEL(batch, kernels->len - 1)->launch.id < launch->id)
        batch_add_launch(batch, launch);
}

void templates_add_span(struct templates *templates, const struct record_replay_span *span)
{
    if (span->first > 0 && span->first < FOREVER / 2 && span->count < FOREVER / 2)
        g_array_append_val(templates->spans, *span);
}

void templates_retire(struct templates *templates, int64_t capture)
{
    g_hash_table_remove(templates->captures, KEY(capture));
}

void templates_mark_live(const struct templates *templates)
{
    g_autoptr(GPtrArray) captures = table_values(templates->captures);
    EACH (struct capture, capture, captures)
        EACH (struct batch, batch, capture->batches)
            for (unsigned i = 0; i < batch->ops->len; i++) {
                struct member *member = BATCH_OP(batch, i)->member;
                member->live_graph = MAX(member->live_graph, capture->graph) ?: -1;
            }
}

// 0 for an operation that the replay does not run.
static int64_t number_in_replay(const struct templates *templates, const struct op *op)
{
    for (unsigned i = 0; i < templates->spans->len; i++) {
        const struct record_replay_span *span =
            &g_array_index(templates->spans, struct record_replay_span, i);
        if (span->comm == op->member->record.id &&
            span->channel == operation_channel(op->operation, op->peer))
            return op->number <= span->count ? span->first + op->number - 1 : 0;
    }
    return 0;
}

static void copy_kernels(struct batch *batch, const struct batch *template,
                         const struct record_replay *replay)
{
    g_array_append_vals(batch->kernels, template->kernels->data, template->kernels->len);
    for (unsigned i = 0; i < batch->kernels->len; i++) {
        BATCH_KERNEL(batch, i)->run = replay->run;
        BATCH_KERNEL(batch, i)->since = replay->time;
    }
}

bool templates_expand(struct templates *templates, const struct record_replay *replay,
                      GPtrArray *batches)
{
    struct capture *capture = g_hash_table_lookup(templates->captures, KEY(replay->capture));
    int64_t position = 0;
    for (unsigned i = 0; capture && i < capture->batches->len; i++) {
        const struct batch *template = capture->batches->pdata[i];
        struct batch *batch = batch_new(replay->id);
        copy_kernels(batch, template, replay);
        for (unsigned j = 0; j < template->ops->len; j++) {
            struct op op = *BATCH_OP(template, j);
            if (g_hash_table_lookup(capture->holders, number_key(&op)) != KEY(op.call) ||
                !(op.number = number_in_replay(templates, &op)))
                continue;
            op.graph = capture->graph = replay->graph;
            op.queue = replay->stream;
            op.replay = replay->number;
            op.position = ++position;
            op.entered = replay->time;
            g_array_append_val(batch->ops, op);
        }
        g_ptr_array_add(batches, batch);
    }
    g_array_set_size(templates->spans, 0);
    return capture;
}
