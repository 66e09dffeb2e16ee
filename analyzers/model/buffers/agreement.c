#include "analyzers/model/buffers/agreement.h"

#include "analyzers/model/buffers/buffers.h"
#include "analyzers/model/buffers/grants.h"

static const struct op *any_with(const struct match *match, uint8_t flag, const struct member *but)
{
    for (unsigned i = 0; i < match->ops->len; i++)
        if (MATCH_OP(match, i)->registration & flag && MATCH_OP(match, i)->member != but)
            return MATCH_OP(match, i);
    return NULL;
}

static struct use *use_of(const struct op *op, bool is_output)
{
    return use_new(buffers_state(op->member->process), op, is_output, op_buffer(op, is_output), -1);
}

// One hazard for each rank that lacks what some other rank has.
static void check_pair(const struct match *match, enum hazard_kind kind, uint8_t lacks, uint8_t has)
{
    for (unsigned i = 0; i < match->ops->len; i++) {
        const struct op *op = MATCH_OP(match, i);
        const struct op *other = op->registration & lacks ? any_with(match, has, op->member) : NULL;
        if (!other)
            continue;
        bool supposed = op->registration & other->registration & REGISTRATION_SUPPOSED;
        if (kind == HAZARD_MIXED && !supposed &&
            (op->registration | other->registration) & REGISTRATION_SUPPOSED)
            continue;
        struct hazard hazard = {.kind = kind,
                                .prevented = kind == HAZARD_MIXED && supposed,
                                .time = op->entered,
                                .member = op->member,
                                .use = use_of(op, lacks != INPUT_REFUSED && op->receive),
                                .other = use_of(other, has != INPUT_OPEN && other->receive)};
        hazard.range = hazard.use->range;
        hazard_add(buffers_state(op->member->process), &hazard);
        g_rc_box_release(hazard.use);
        g_rc_box_release(hazard.other);
    }
}

// NCCL runs these as sends and receives, each of which needs both of its ends registered.
static bool is_point_to_point(enum operation operation)
{
    return operation == OPERATION_ALL_TO_ALL || operation >= OPERATION_GATHER;
}

void agreement_check(const struct match *match)
{
    uint8_t seen = 0;
    for (unsigned i = 0; i < match->ops->len; i++)
        seen |= MATCH_OP(match, i)->registration;
    if (seen & REGISTERED_BY_JOB && seen & NOT_REGISTERED_BY_JOB) {
        check_pair(match, HAZARD_PARTIAL, NOT_REGISTERED_BY_JOB, REGISTERED_BY_JOB);
    } else if (!(seen & (INPUT_OPEN | OUTPUT_OPEN)) || !(seen & (INPUT_REFUSED | OUTPUT_REFUSED))) {
        return;
    } else if (is_point_to_point(MATCH_OP(match, 0)->operation)) {
        check_pair(match, HAZARD_MIXED, INPUT_REFUSED, OUTPUT_OPEN);
        check_pair(match, HAZARD_MIXED, OUTPUT_REFUSED, INPUT_OPEN);
    } else {
        check_pair(match, HAZARD_MIXED, OUTPUT_REFUSED, OUTPUT_OPEN);
    }
}
