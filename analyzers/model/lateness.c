#include "analyzers/model/lateness.h"

#include <math.h>

#include "tracer/format/hash.h"

#define ROLE_BASE UINT64_C(0x100000001b3)

// The rank's running totals at a member's last synchronising collective.
struct interval_start {
    int64_t number;
    bool on_gpu;
    int64_t end;
    int64_t communicating;
    int64_t waited;
    uint64_t work_hash, work_count;
};

static uint64_t power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

// Host times stand in only where a process has no GPU times at all.
static bool times_of(const struct op *op, int64_t *start, int64_t *end)
{
    const struct process *process = op->member->process;
    bool on_host =
        !op->end && (process->gpu_clock.clock < GPU_CLOCK_MARKS || !process->has_kernels);
    *start = on_host ? op->entered : op->start;
    *end = on_host ? op->returned : op->end;
    return *start && *end >= *start;
}

void lateness_measure(struct op *op)
{
    struct rank *rank = op->member->rank;
    struct interval_start *last = op->member->interval;
    int64_t start, end;
    bool timed = times_of(op, &start, &end);
    // An operation with no kernel takes no time. Any other without times spoils the intervals
    // that it falls in, by giving them a role that no peer shares.
    bool spoils = !timed && op->state != OP_ENQUEUED;
    bool closes = timed && op->has_own_kernel && operation_synchronises(op->operation);
    if (closes && last && last->on_gpu == (op->end != 0) && end > last->end) {
        int64_t waited = op->waited - last->waited;
        int64_t own = start - last->end - (rank->communicating - last->communicating);
        op->interval = (struct interval){
            .elapsed = end - last->end,
            .own = MAX(op->end ? own : MAX(own, 0) - waited, 0),
            .waited = waited,
            .role =
                hash_mix(rank->work_hash - last->work_hash * power(ROLE_BASE, rank->work_count -
                                                                                  last->work_count),
                         last->number),
            .launched_ahead = op->entered < last->end};
    }
    if (timed && op->has_own_kernel)
        rank->communicating += MIN(end - start, FOREVER - rank->communicating);
    rank->work_hash = rank->work_hash * ROLE_BASE + (spoils ? (uintptr_t)rank : op->operation);
    rank->work_count++;
    if (closes) {
        op->member->interval = last = last ?: g_new(struct interval_start, 1);
        *last = (struct interval_start){op->number,          op->end != 0, end,
                                        rank->communicating, op->waited,   rank->work_hash,
                                        rank->work_count};
    }
}

// What is compared between peers, in seconds. None of it needs aligned clocks where GPU times
// exist.
struct measures {
    double own;
    double arrival;      // relative to the common end
    double host_arrival; // the same for the call, had the host never waited for its GPU
};

static struct measures measures_of(const struct op *op, const struct op *reference)
{
    double own = (double)op->interval.own / SECOND;
    if (!op->end)
        return (struct measures){own, (double)(op->entered - reference->entered) / SECOND, 0};
    return (struct measures){own, (double)(op->start - op->end) / SECOND,
                             ((double)(op->entered - op->end) - op->interval.waited) / SECOND};
}

static void enter(const struct op *op, struct measures own, struct measures peers, bool came_last)
{
    double work = own.own - peers.own, lateness = own.arrival - peers.arrival;
    double excess = work * lateness <= 0 ? 0 : fabs(work) < fabs(lateness) ? work : lateness;
    struct ledger *ledger = op->member->ledger = op->member->ledger ?: g_new0(struct ledger, 1);
    ledger->from_host_times |= !op->end;
    int bin = excess == 0 ? 0 : ilogb(excess) + 22; // from a quarter of a microsecond
    struct ledger_entry *entry = &ledger->bins[CLAMP(bin, 0, LEDGER_BINS - 1)];
    entry->count++;
    entry->excess += excess;
    entry->excess_squared += excess * excess;
    entry->elapsed += (double)op->interval.elapsed / SECOND;
    entry->peers_own += peers.own;
    if (!came_last || excess <= 0)
        return;
    entry->late_count++;
    entry->late_peers_own += peers.own;
    entry->late_excess += excess;
    // A host that enqueued before the previous collective ended cannot have starved its GPU.
    if (!op->end ||
        (!op->interval.launched_ahead && own.host_arrival - peers.host_arrival >= excess / 2))
        entry->host_excess += excess;
}

static void compare_peers(const struct op *ops, unsigned count)
{
    struct measures sum = {0};
    double earliest = INFINITY, latest = -INFINITY;
    for (unsigned i = 0; i < count; i++) {
        struct measures own = measures_of(&ops[i], ops);
        sum.own += own.own;
        sum.arrival += own.arrival;
        sum.host_arrival += own.host_arrival;
        earliest = fmin(earliest, own.arrival);
        latest = fmax(latest, own.arrival);
    }
    for (unsigned i = 0; i < count; i++) {
        struct measures own = measures_of(&ops[i], ops);
        struct measures peers = {(sum.own - own.own) / (count - 1),
                                 (sum.arrival - own.arrival) / (count - 1),
                                 (sum.host_arrival - own.host_arrival) / (count - 1)};
        // Several ranks can be last together.
        enter(&ops[i], own, peers, own.arrival > (earliest + latest) / 2);
    }
}

static int by_role(const void *left, const void *right)
{
    const struct op *a = left, *b = right;
    return COMPARE(a->interval.role, b->interval.role);
}

void lateness_observe(struct comm *comm, GArray *ops)
{
    struct op *all = (struct op *)ops->data;
    for (unsigned i = 0; i < ops->len; i++)
        if (!all[i].interval.elapsed || !all[i].end != !all[0].end)
            return;
    uint64_t signature = hash_mix(hash_mix(all->operation, all->count), all->datatype) % 256;
    comm->signatures[signature / 64] |= UINT64_C(1) << signature % 64;
    // Only ranks that did the same things since the last collective are each other's peers.
    g_array_sort(ops, by_role);
    for (unsigned first = 0, next; first < ops->len; first = next) {
        for (next = first + 1; next < ops->len && by_role(&all[first], &all[next]) == 0;)
            next++;
        if (next - first > 1)
            compare_peers(&all[first], next - first);
    }
}
