// Did a buffer's life put the job's data at risk, and whose fault is that?
#include <inttypes.h>
#include <string.h>

#include "analyzers/diagnose/diagnosis.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/buffers/buffers.h"
#include "analyzers/model/buffers/grants.h"
#include "analyzers/model/configuration.h"
#include "analyzers/model/nccl_terms.h"

#define POOL_LIMIT                                                                                 \
    "Laggard sees the driver's allocations only: lifetimes inside a framework's memory pool are "  \
    "invisible."

static const struct kind_row {
    enum cause cause;
    enum fault fault;
    const char *deed;
    const char *prevented; // what the job did, where registration being off made it safe
    const char *ruling;
} kinds[HAZARD_KIND_COUNT] = {
    [HAZARD_STALE] =
        {CAUSE_STALE_REGISTRATION, FAULT_NCCL,
         "NCCL reused a stale registration, so the data goes to memory that is gone",
         "captured a graph at an address that was remapped after an earlier one used it",
         "new memory at an old address is legal; NCCL finds registrations by address"},
    [HAZARD_REMAPPED] = {CAUSE_REMAPPED_UNDER_GRAPH, FAULT_UNDETERMINED,
                         "a buffer that NCCL had registered was remapped under a live graph",
                         "remapped a buffer under a live graph, and replayed it",
                         "CUDA allows that remap, but NCCL, unasked, kept a peer's mapping of the "
                         "old memory"},
    [HAZARD_SPLIT] = {CAUSE_SPLIT_REGISTRATION, FAULT_NCCL,
                      "NCCL registered only part of a buffer that lies over several segments",
                      "captured buffers over several segments, which this NCCL mishandles", NULL},
    [HAZARD_MIXED] = {CAUSE_MIXED_MEMORY, FAULT_NCCL,
                      "NCCL registered only one end of a transfer, which can hang it",
                      "mixed registrable and unregistrable memory in a captured transfer",
                      "both kinds of memory are legal, and the job asked for no registration"},
    [HAZARD_PARTIAL] = {CAUSE_PARTIAL_REGISTRATION, FAULT_APPLICATION,
                        "a buffer is not registered, though a peer's is", NULL, NULL},
    [HAZARD_FREED_UNDER_GRAPH] = {CAUSE_FREED_UNDER_GRAPH, FAULT_APPLICATION,
                                  "a graph was replayed after its buffer was freed", NULL, NULL},
    [HAZARD_FREED_REGISTERED] = {CAUSE_FREED_WHILE_REGISTERED, FAULT_APPLICATION,
                                 "memory was freed while it was registered", NULL, NULL},
    [HAZARD_DOUBLE_DEREGISTRATION] = {CAUSE_DOUBLE_DEREGISTRATION, FAULT_APPLICATION,
                                      "a buffer was deregistered twice", NULL, NULL},
    [HAZARD_LEAK] = {CAUSE_REGISTRATION_LEAK, FAULT_APPLICATION,
                     "registrations of one buffer pile up, and are never withdrawn", NULL, NULL},
    [HAZARD_OVERRUN] = {CAUSE_BUFFER_OVERRUN, FAULT_APPLICATION,
                        "a count overruns its buffer's allocation", NULL, NULL},
    [HAZARD_OVERLAP] = {CAUSE_BUFFER_OVERLAP, FAULT_APPLICATION,
                        "a receive buffer overlaps another buffer that is in use", NULL, NULL},
    [HAZARD_THREAD_STREAM] = {CAUSE_PER_THREAD_STREAM, FAULT_UNDETERMINED,
                              "work on cudaStreamPerThread is not ordered with the caller's", NULL,
                              "the communicator is non-blocking, so NCCL launched from another "
                              "thread, whose stream that handle then names"},
};

static const char *words_range(struct range range)
{
    GString *phrase = g_string_new("");
    // Never rounded, since an overrun can be of one byte.
    uint64_t size = range.end - range.start;
    unsigned unit = size % (1 << 20) == 0 ? 2 : size % (1 << 10) == 0;
    g_string_printf(phrase, "0x%" PRIx64 "-0x%" PRIx64 " (%" PRIu64 " %s)", range.start, range.end,
                    size >> 10 * unit, (const char *[]){"bytes", "KiB", "MiB"}[unit]);
    return words_keep(phrase);
}

static const char *words_use(const struct use *use)
{
    GString *phrase = g_string_new("");
    const struct op *op = &use->op;
    g_string_printf(phrase, "the %s buffer of ", use->is_output ? "receive" : "send");
    if (op->capture && !op->graph)
        g_string_append_printf(phrase, "a captured %s on communicator %d",
                               operation_name(op->operation), op->member->comm->number);
    else
        g_string_append(phrase, words_op(op));
    g_string_append_printf(phrase, ", from %s", words_site(op));
    return words_keep(phrase);
}

static void add_deed(struct finding *finding, const struct hazard *hazard, const char *verb,
                     const struct deed *deed)
{
    if (deed->time && deed->caller)
        ADD_LINE(finding->evidence, "%s from %s", verb,
                 words_place(hazard->member->process, deed->caller, deed->site, deed->inferred));
}

static void add_particulars(struct finding *finding, const struct hazard *hazard)
{
    GPtrArray *lines = finding->evidence;
    const char *other_range = words_range(hazard->other_range);
    switch (hazard->kind) {
    case HAZARD_STALE:
        ADD_LINE(lines, "NCCL had registered %s for %s", other_range, words_use(hazard->other));
        add_deed(finding, hazard, "that memory was then unmapped", &hazard->release);
        ADD_LINE(lines, "at the new capture, NCCL looked the address up and registered nothing");
        break;
    case HAZARD_SPLIT:
        ADD_LINE(lines, "its peer was given only %s, for %s", other_range,
                 words_use(hazard->other));
        break;
    case HAZARD_MIXED:
    case HAZARD_PARTIAL:
        ADD_LINE(lines, "rank %d has registered %s, %s", hazard->other->op.member->rank->number,
                 words_range(hazard->other->range), words_use(hazard->other));
        break;
    case HAZARD_OVERRUN:
        ADD_LINE(lines, "the call is %s; the allocation is %s", words_arguments(&hazard->use->op),
                 other_range);
        break;
    case HAZARD_OVERLAP:
        ADD_LINE(lines, "it overlaps %s, %s", other_range, words_use(hazard->other));
        break;
    case HAZARD_DOUBLE_DEREGISTRATION:
        add_deed(finding, hazard, "deregistered", &hazard->release);
        add_deed(finding, hazard, "and again", &hazard->last);
        break;
    default:
        add_deed(finding, hazard, hazard->kind == HAZARD_REMAPPED ? "unmapped" : "freed",
                 &hazard->release);
    }
}

static void add_evidence(struct finding *finding, const struct hazard *hazard, int64_t count)
{
    ADD_LINE(finding->evidence, "rank %d: %s is %s", hazard->member->rank->number,
             words_range(hazard->range), hazard->use ? words_use(hazard->use) : "the buffer");
    g_autofree char *registered =
        g_strdup_printf("registered with communicator %d", hazard->member->comm->number);
    add_deed(finding, hazard, registered, &hazard->registration);
    add_particulars(finding, hazard);
    if (hazard->harmless)
        ADD_LINE(finding->evidence, "%s",
                 hazard->use ? "it is a send buffer, which matters only where peers read it"
                             : "no operation used that address afterwards");
    if (count > 1)
        ADD_LINE(finding->evidence, "%" PRId64 " such cases in all", count);
    if (finding->fault == kinds[hazard->kind].fault && kinds[hazard->kind].ruling)
        ADD_LINE(finding->evidence, "%s", kinds[hazard->kind].ruling);
}

static int64_t time_of(const struct hazard *hazard)
{
    return job_time(hazard->member->process, hazard->time);
}

static bool stalls_without_culprit(const struct diagnosis *diagnosis)
{
    const struct finding *first = diagnosis->findings->pdata[0];
    return strcmp(cause_rows[first->cause].kind, "stall") == 0 && first->culprits->len == 0;
}

// Its operation never ended, or the rank's first error came after it.
static bool explains_failure(const struct diagnosis *diagnosis, const struct hazard *hazard)
{
    const struct op *stuck = hazard->member->rank->stuck;
    const struct process *process = hazard->member->process;
    if (hazard->kind == HAZARD_MIXED || hazard->kind == HAZARD_PARTIAL)
        return stuck && stuck->member == hazard->member &&
               (stuck->caller == hazard->use->op.caller ||
                stuck->registration &
                    (INPUT_REFUSED | OUTPUT_REFUSED | INPUT_OPEN | OUTPUT_OPEN)) &&
               stalls_without_culprit(diagnosis);
    int64_t error = process->gpu_error.time ?: process->first_error.time;
    return !hazard->harmless && hazard->kind != HAZARD_LEAK && error >= hazard->time &&
           error - hazard->time < SECOND;
}

// The cases of one kind on all ranks, the gravest and earliest first.
struct cases {
    GPtrArray *hazards;
    GPtrArray *ranks;
    int64_t count;
};

static void report(struct diagnosis *diagnosis, const struct cases *cases)
{
    const struct hazard *first = cases->hazards->pdata[0];
    const struct kind_row *row = &kinds[first->kind];
    enum confidence confidence = first->harmless                   ? POSSIBLE
                                 : row->fault == FAULT_APPLICATION ? CERTAIN
                                                                   : LIKELY;
    struct finding *finding = diagnosis_add(diagnosis, row->cause, confidence, time_of(first),
                                            "on %s, %s.", words_who(cases->ranks), row->deed);
    finding->fault = row->fault;
    if (first->kind == HAZARD_MIXED && first->other->op.registration & REGISTERED_BY_JOB)
        finding->fault = FAULT_APPLICATION;
    // No rank is at fault for what NCCL does.
    if (finding->fault != FAULT_NCCL)
        g_ptr_array_extend(finding->culprits, cases->ranks, NULL, NULL);
    add_evidence(finding, first, cases->count);
    EACH (struct hazard, hazard, cases->hazards) {
        finding->explains_failure |= explains_failure(diagnosis, hazard);
        struct place place = {hazard->member->rank, hazard->range.start,
                              hazard->range.end - hazard->range.start,
                              hazard->use ? &hazard->use->op : NULL};
        g_array_append_val(finding->places, place);
    }
    struct finding *failure = diagnosis->findings->pdata[0];
    if (finding->explains_failure && stalls_without_culprit(diagnosis)) {
        g_free(failure->action);
        failure->action = g_strdup_printf("Mend the %s hazard before suspecting the network.",
                                          cause_rows[row->cause].id);
    }
}

static void note_prevented(struct diagnosis *diagnosis, const struct cases *cases)
{
    const struct hazard *first = cases->hazards->pdata[0];
    bool is_default = configuration_defaulted(first->member->process, "NCCL_GRAPH_REGISTER");
    ADD_LINE(diagnosis->notes,
             "%s %s: on rank %d, %s. That is legal, and no bug of the application's. %s "
             "NCCL_GRAPH_REGISTER=0 prevented the %s hazard that registering it can bring.",
             words_ranks(cases->ranks), kinds[first->kind].prevented, first->member->rank->number,
             words_range(first->range), is_default ? "Laggard's default of" : "The setting",
             cause_rows[kinds[first->kind].cause].id);
}

static void note_leftovers(struct diagnosis *diagnosis, const struct cases *cases)
{
    const struct hazard *first = cases->hazards->pdata[0];
    const struct deed *made = &first->registration;
    ADD_LINE(diagnosis->notes,
             "%s leaked %" PRId64
             " registration%s, which NCCL frees with the communicator. On rank "
             "%d, %s was registered from %s, and never deregistered.",
             words_ranks(cases->ranks), cases->count, cases->count > 1 ? "s" : "",
             first->member->rank->number, words_range(first->range),
             words_place(first->member->process, made->caller, made->site, made->inferred));
}

static int gravest_first(const void *left, const void *right)
{
    const struct hazard *const *a = left, *const *b = right;
    return COMPARE((*a)->harmless, (*b)->harmless) ?: COMPARE(time_of(*a), time_of(*b));
}

// True if there were any cases.
static bool diagnose_kind(struct diagnosis *diagnosis, enum hazard_kind kind, bool prevented)
{
    g_autoptr(GPtrArray) hazards = g_ptr_array_new();
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    struct cases cases = {hazards, ranks, 0};
    EACH (struct process, process, diagnosis->job->processes) {
        EACH (struct hazard, hazard, buffers_state(process)->hazards) {
            if (hazard->kind != kind || hazard->prevented != prevented)
                continue;
            g_ptr_array_add(hazards, hazard);
            g_ptr_array_add(ranks, hazard->member->rank);
            cases.count += hazard->count;
        }
    }
    if (hazards->len == 0)
        return false;
    g_ptr_array_sort(hazards, gravest_first);
    if (prevented)
        note_prevented(diagnosis, &cases);
    else if (kind == HAZARD_LEAK && ((struct hazard *)hazards->pdata[0])->harmless)
        note_leftovers(diagnosis, &cases);
    else
        report(diagnosis, &cases);
    return true;
}

void diagnose_hazards(struct diagnosis *diagnosis)
{
    bool any = false;
    for (unsigned kind = 0; kind < HAZARD_KIND_COUNT; kind++)
        for (int prevented = 0; prevented < 2; prevented++)
            any |= diagnose_kind(diagnosis, kind, prevented);
    g_autoptr(GPtrArray) unchecked = g_ptr_array_new();
    EACH (struct process, process, diagnosis->job->processes) {
        any |= buffers_state(process)->has_captures;
        if (buffers_state(process)->records_lost)
            g_ptr_array_extend(unchecked, process->ranks, NULL, NULL);
    }
    if (any)
        ADD_LINE(diagnosis->notes, POOL_LIMIT);
    if (unchecked->len > 0)
        ADD_LINE(diagnosis->notes,
                 "%s: buffer lifetimes were checked only up to the first lost record.",
                 words_ranks(unchecked));
}
