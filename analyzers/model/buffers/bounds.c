#include "analyzers/model/buffers/bounds.h"

#include "analyzers/model/nccl_terms.h"

static void add(struct buffer_state *state, enum hazard_kind kind, const struct op *op,
                bool is_output, const struct op *other, struct range other_range)
{
    struct hazard hazard = {.kind = kind,
                            .time = op->entered,
                            .member = op->member,
                            .range = op_buffer(op, is_output),
                            .other_range = other_range};
    hazard.use = use_new(state, op, is_output, hazard.range, -1);
    if (other)
        hazard.other =
            use_new(state, other, other->operation == OPERATION_RECEIVE, other_range, -1);
    hazard_add(state, &hazard);
    g_rc_box_release(hazard.use);
    g_clear_pointer(&hazard.other, g_rc_box_release);
}

static void check_fit(struct buffer_state *state, const struct op *op, bool is_output,
                      struct range buffer)
{
    if (buffer.start == buffer.end)
        return;
    struct backing backing = address_space_behind(&state->space, buffer);
    if (backing.first && !backing.complete)
        add(state, HAZARD_OVERRUN, op, is_output, NULL, backing.whole);
}

// NCCL allows one overlap for each collective: the smaller buffer at the rank's place in the
// larger.
static bool is_in_place(const struct op *op, struct range input, struct range output)
{
    uint64_t offset = op->member->record.rank * op_bytes(op);
    switch (op->operation) {
    case OPERATION_ALL_GATHER:
    case OPERATION_GATHER:
        return input.start == output.start + offset;
    case OPERATION_REDUCE_SCATTER:
    case OPERATION_SCATTER:
        return output.start == input.start + offset;
    case OPERATION_ALL_TO_ALL:
        return input.start == output.start && op->member->record.size == 1;
    default:
        return input.start == output.start;
    }
}

void bounds_check_op(struct buffer_state *state, const struct op *op, bool space_is_whole)
{
    struct range input = op_buffer(op, false), output = op_buffer(op, true);
    if (space_is_whole) {
        check_fit(state, op, true, output);
        if (!range_holds(output, input))
            check_fit(state, op, false, input);
    }
    if (ranges_overlap(input, output) && !is_in_place(op, input, output))
        add(state, HAZARD_OVERLAP, op, true, op, input);
}

static struct range message_buffer(const struct op *op)
{
    return op_buffer(op, op->operation == OPERATION_RECEIVE);
}

static int by_address(const void *left, const void *right)
{
    return COMPARE(message_buffer(left).start, message_buffer(right).start);
}

// NCCL skips a rank's message to itself if both ends are one buffer.
static bool is_skipped(const struct op *a, const struct op *b)
{
    return a->operation != b->operation && a->member == b->member &&
           a->peer == a->member->record.rank && b->peer == a->peer && by_address(a, b) == 0;
}

void bounds_check_group(struct buffer_state *state, GArray *messages)
{
    g_array_sort(messages, by_address);
    // Of the sends, and of the receives, so far: the one that reaches furthest.
    const struct op *furthest[2] = {NULL, NULL};
    for (unsigned i = 0; i < messages->len; i++) {
        const struct op *op = &g_array_index(messages, struct op, i);
        bool receives = op->operation == OPERATION_RECEIVE;
        for (unsigned kind = !receives; kind < 2; kind++) {
            const struct op *earlier = furthest[kind];
            if (!earlier || !ranges_overlap(message_buffer(earlier), message_buffer(op)) ||
                is_skipped(earlier, op))
                continue;
            const struct op *receive = receives ? op : earlier, *other = receives ? earlier : op;
            add(state, HAZARD_OVERLAP, receive, true, other, message_buffer(other));
        }
        if (!furthest[receives] || message_buffer(op).end > message_buffer(furthest[receives]).end)
            furthest[receives] = op;
    }
}
