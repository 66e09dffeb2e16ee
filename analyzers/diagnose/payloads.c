// Did the payload checks find wrong data, or a NaN, and where did it first appear?
#include "analyzers/model/payloads.h"

#include <inttypes.h>

#include "analyzers/diagnose/diagnosis.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/buffers/hazard.h"

static int64_t time_of(const struct op *op)
{
    return job_time(op->member->process, op->entered);
}

// An abort ends NCCL's kernels where they stand, and leaves the outputs unwritten.
static bool was_aborted(const struct damage *damage)
{
    int64_t seen = job_time(damage->op.member->process, damage->seen);
    EACH (struct member, member, damage->op.member->comm->members)
        if (member->gave_up &&
            job_time(member->process, member->gave_up) <= seen + member->process->clock_error)
            return true;
    return false;
}

static bool is_same_operation(const struct op *a, const struct op *b)
{
    return a->member->comm == b->member->comm && a->number == b->number &&
           a->operation == b->operation;
}

// The buffer hazard at that call, if any.
static struct finding *hazard_behind(const struct diagnosis *diagnosis, const struct op *op)
{
    EACH (struct finding, finding, diagnosis->findings) {
        for (unsigned i = 0; i < finding->places->len; i++) {
            const struct op *at = g_array_index(finding->places, struct place, i).op;
            if (at && at->member == op->member &&
                (at->call == op->call || (at->capture && at->capture == op->capture)))
                return finding;
        }
    }
    return NULL;
}

static void report_damage(struct diagnosis *diagnosis, const struct damage *damage, int64_t count)
{
    const struct op *op = &damage->op;
    struct finding *hazard = hazard_behind(diagnosis, op);
    const char *how = damage->against_input ? "differs from what was sent"
                      : damage->singles_out ? "differs from the other ranks'"
                                            : "is not the same on all of them";
    struct finding *finding =
        diagnosis_add(diagnosis, CAUSE_CORRUPT_PAYLOAD, CERTAIN, time_of(op),
                      "on %s, the output of %s %s.", words_who(damage->wrong), words_op(op), how);
    finding->fault = hazard ? hazard->fault : FAULT_UNDETERMINED;
    ADD_LINE(finding->evidence, "%s, from %s", words_arguments(op), words_site(op));
    if (damage->senders->len > 0)
        ADD_LINE(finding->evidence, "the wrong slices came from %s", words_ranks(damage->senders));
    ADD_LINE(finding->evidence, "it is the first of %" PRId64 " checked operations that went wrong",
             count);
    struct range buffer = op_buffer(op, true);
    struct place place = {op->member->rank, buffer.start, buffer.end - buffer.start, op};
    g_array_append_val(finding->places, place);
    if (!hazard) {
        if (damage->singles_out)
            g_ptr_array_extend(finding->culprits, damage->wrong, NULL, NULL);
        return;
    }
    hazard->confidence = CERTAIN;
    ADD_LINE(hazard->evidence, "payload checks confirm the damage, in %s", words_op(op));
    ADD_LINE(finding->evidence, "it follows from the %s hazard", cause_rows[hazard->cause].id);
    g_free(finding->action);
    finding->action = g_strdup(hazard->action);
}

static void diagnose_damage(struct diagnosis *diagnosis)
{
    const struct damage *first = NULL;
    int64_t count = 0;
    EACH (struct process, process, diagnosis->job->processes) {
        if (!process->payloads)
            continue;
        count += process->payloads->damaged;
        EACH (struct damage, damage, process->payloads->damages)
            if (!was_aborted(damage) && (!first || time_of(&damage->op) < time_of(&first->op)))
                first = damage;
    }
    if (first)
        report_damage(diagnosis, first, count);
}

static const struct sightings *sightings_of(const struct rank *rank)
{
    static const struct sightings none;
    const struct payloads *payloads = rank->process->payloads;
    return (payloads ? g_hash_table_lookup(payloads->sightings, rank) : NULL) ?: &none;
}

static bool came_before(const struct sighting *a, const struct sighting *b)
{
    return a->op.member && op_precedes(&a->op, &b->op);
}

// A rank that had been sent no NaN made its own, and needs no clock to show it.
static const struct sighting *nan_of_its_own(const struct rank *rank)
{
    const struct sightings *seen = sightings_of(rank);
    return seen->nan_in.op.member && !came_before(&seen->nan_out, &seen->nan_in) ? &seen->nan_in
                                                                                 : NULL;
}

static const struct sighting *nan_received(const struct rank *rank)
{
    const struct sighting *seen = &sightings_of(rank)->nan_out;
    return seen->op.member && !seen->op.member->gave_up ? seen : NULL;
}

static const struct sighting *infinity_sent(const struct rank *rank)
{
    return sightings_of(rank)->infinity_in.op.member ? &sightings_of(rank)->infinity_in : NULL;
}

// The earliest of the ranks' sightings of one kind. `ranks` gets those that share its operation.
static const struct sighting *
earliest(const struct job *job, const struct sighting *(*of)(const struct rank *), GPtrArray *ranks)
{
    const struct sighting *first = NULL;
    EACH (struct rank, rank, job->ranks)
        if (of(rank) && (!first || time_of(&of(rank)->op) < time_of(&first->op)))
            first = of(rank);
    EACH (struct rank, rank, job->ranks)
        if (first && of(rank) && is_same_operation(&of(rank)->op, &first->op))
            g_ptr_array_add(ranks, rank);
    return first;
}

// Could it have been sent the NaN unseen? An all-reduce of all ranks would have given it to all.
static bool may_have_caught_it(const struct job *job, const struct rank *rank)
{
    const struct process *process = rank->process;
    const struct sightings *seen = sightings_of(rank);
    bool saw_all = process->payloads->period == 1 && !process->coverage.lost[LOSS_CHECKS] &&
                   !process->coverage.last_loss;
    return came_before(&seen->infinity_out, &seen->nan_in) ||
           !(saw_all ||
             (job->channels->len == 1 && seen->nan_in.op.operation == OPERATION_ALL_REDUCE));
}

static void report_nan(struct diagnosis *diagnosis, const struct sighting *first, GPtrArray *ranks)
{
    const struct op *op = &first->op;
    bool is_everywhere =
        op->operation < OPERATION_SEND && (int)ranks->len == op->member->comm->size;
    bool may_be_caught = false;
    EACH (struct rank, rank, ranks)
        may_be_caught |= may_have_caught_it(diagnosis->job, rank);
    struct finding *finding = diagnosis_add(
        diagnosis, CAUSE_NAN_PAYLOAD, is_everywhere || may_be_caught ? POSSIBLE : LIKELY,
        time_of(op), "a NaN first entered on %s, in the input of %s.", words_who(ranks),
        words_op(op));
    finding->fault = FAULT_UNDETERMINED;
    ADD_LINE(finding->evidence, "%s, from %s", words_arguments(op), words_site(op));
    ADD_LINE(finding->evidence, "on rank %d, %s%" PRId64 " of its elements were NaN",
             op->member->rank->number, first->count >= UINT16_MAX ? "at least " : "", first->count);
    if (is_everywhere)
        ADD_LINE(finding->evidence, "every rank had one by then, so none is singled out");
    else if (may_be_caught)
        ADD_LINE(finding->evidence, "nobody is blamed, since an infinity or an unchecked operation "
                                    "may have brought it there; LAGGARD_PAYLOAD=1 checks them all");
    else
        g_ptr_array_extend(finding->culprits, ranks, NULL, NULL);
}

static void diagnose_nans(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->job;
    g_autoptr(GPtrArray) makers = g_ptr_array_new();
    g_autoptr(GPtrArray) receivers = g_ptr_array_new();
    g_autoptr(GPtrArray) infinite = g_ptr_array_new();
    const struct sighting *made = earliest(job, nan_of_its_own, makers);
    const struct sighting *received = earliest(job, nan_received, receivers);
    const struct sighting *infinity = earliest(job, infinity_sent, infinite);
    if (made) {
        report_nan(diagnosis, made, makers);
    } else if (received) {
        struct finding *finding = diagnosis_add(
            diagnosis, CAUSE_NAN_PAYLOAD, POSSIBLE, time_of(&received->op),
            "a NaN first appeared in the output of %s, on %s, and in no checked input before it.",
            words_op(&received->op), words_ranks(receivers));
        finding->fault = FAULT_UNDETERMINED;
        ADD_LINE(finding->evidence, "%s, from %s", words_arguments(&received->op),
                 words_site(&received->op));
    }
    // Masks and minima hold infinities on purpose.
    if (infinity)
        ADD_LINE(diagnosis->notes, "An infinity was first seen on %s, in the input of %s.",
                 words_ranks(infinite), words_op(&infinity->op));
}

static void note_coverage(struct diagnosis *diagnosis)
{
    int64_t period = 0, checked = 0, compared = 0, lost = 0;
    EACH (struct process, process, diagnosis->job->processes) {
        lost = MIN(lost + process->coverage.lost[LOSS_CHECKS], FOREVER);
        if (!process->payloads)
            continue;
        period = MAX(period, process->payloads->period);
        checked += process->payloads->checked;
        compared += process->payloads->compared;
    }
    if (period)
        ADD_LINE(diagnosis->notes,
                 "Payload checks, one in %" PRId64 ": the ranks scanned %" PRId64
                 " operations, and %" PRId64 " were compared across ranks.",
                 period, checked, compared);
    if (lost)
        ADD_LINE(diagnosis->notes,
                 "%" PRId64 " payload scans could not be run. They need a LAGGARD_GPU other than "
                 "off, and one stream for each communicator in a group.",
                 lost);
}

void diagnose_payloads(struct diagnosis *diagnosis)
{
    diagnose_damage(diagnosis);
    diagnose_nans(diagnosis);
    note_coverage(diagnosis);
}
