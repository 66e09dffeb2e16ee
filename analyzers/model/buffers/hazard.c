#include "analyzers/model/buffers/hazard.h"

#include "tracer/format/payload.h"

struct range op_buffer(const struct op *op, bool is_output)
{
    const struct record_comm *place = &op->member->record;
    struct slices slices = operation_slices(op->operation, place->size, op->peer == place->rank);
    uint64_t size, unit = (is_output ? slices.output : slices.input) * datatype_size(op->datatype);
    if (__builtin_mul_overflow((uint64_t)op->count, unit, &size))
        size = UINT64_MAX;
    uint64_t start = is_output ? op->receive : op->send;
    return range_of(start, start ? size : 0);
}

struct use *use_new(const struct buffer_state *state, const struct op *op, bool is_output,
                    struct range range, int peer)
{
    struct backing backing = address_space_behind(&state->space, range);
    struct use *use = g_rc_box_new(struct use);
    *use = (struct use){.op = *op,
                        .range = range,
                        .is_output = is_output,
                        .peer = peer,
                        .whole = backing.whole,
                        .identity = backing.identity,
                        .segments = backing.segments,
                        .is_plain = backing.first && backing.first->record.kind < MEMORY_MAPPED,
                        .is_shareable = backing.shareable,
                        .is_complete = backing.complete};
    return use;
}

static void take_uses(struct hazard *hazard)
{
    if (hazard->use)
        hazard->use = g_rc_box_acquire(hazard->use);
    if (hazard->other)
        hazard->other = g_rc_box_acquire(hazard->other);
}

static void drop_uses(struct hazard *hazard)
{
    g_clear_pointer(&hazard->use, g_rc_box_release);
    g_clear_pointer(&hazard->other, g_rc_box_release);
}

void hazard_add(struct buffer_state *state, const struct hazard *hazard)
{
    struct hazard added = *hazard;
    added.count = MAX(added.count, 1);
    EACH (struct hazard, known, state->hazards) {
        if (known->kind != hazard->kind || known->prevented != hazard->prevented ||
            known->member->rank != hazard->member->rank)
            continue;
        known->count += hazard->repeats_a_case ? 0 : added.count;
        // The first case stands for all, unless a later one is worse.
        if (known->harmless && !hazard->harmless) {
            added.count = known->count;
            take_uses(&added);
            drop_uses(known);
            *known = added;
        }
        return;
    }
    take_uses(&added);
    struct hazard *first = g_new(struct hazard, 1);
    *first = added;
    g_ptr_array_add(state->hazards, first);
}

void hazard_free(struct hazard *hazard)
{
    drop_uses(hazard);
    g_free(hazard);
}
