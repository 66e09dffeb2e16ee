// An operation's transfer is the time of its quickest rank, which waited for nobody. That fails for
// a kernel that talks to several peers, as in a ring: both ends of a message may be waiting for
// others. Then it takes the clocks, aligned within the step, to see when the last peer came.
#include <math.h>

#include "analyzers/model/pace/log.h"

// A rank's clock, as an offset from another's.
struct clock_tie {
    unsigned parent;
    int64_t offset;
};

static int64_t difference(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

static struct clock_tie resolve(struct clock_tie *ties, unsigned place)
{
    struct clock_tie tie = {place, 0};
    for (; ties[tie.parent].parent != tie.parent; tie.parent = ties[tie.parent].parent)
        tie.offset = difference(tie.offset, difference(0, ties[tie.parent].offset));
    return ties[place] = tie;
}

// Time `at_a` on one rank's clock is `at_b` on the other's.
static void tie_clocks(struct clock_tie *ties, unsigned a, int64_t at_a, unsigned b, int64_t at_b)
{
    struct clock_tie first = resolve(ties, a), second = resolve(ties, b);
    if (first.parent != second.parent)
        ties[second.parent] =
            (struct clock_tie){first.parent, difference(difference(at_b, second.offset),
                                                        difference(at_a, first.offset))};
}

// NULL unless it is in the same step.
static const struct log_entry *entry_at(const struct attendee *attendee,
                                        const struct lane *teammate)
{
    const struct lane *lane = attendee->lane;
    uint32_t index = attendee->serial - lane->first_serial;
    bool is_in = lane->team == teammate->team && index >= lane->taken && index < lane->wanted;
    return is_in ? ENTRY(lane, index) : NULL;
}

static struct clock_tie *align(GPtrArray *lanes)
{
    struct clock_tie *ties = g_new(struct clock_tie, lanes->len);
    g_autoptr(GHashTable) by_boot = g_hash_table_new(NULL, NULL);
    EACH (struct lane, lane, lanes) {
        void *boot = KEY(lane->rank->process->boot);
        const struct lane *neighbour = boot ? g_hash_table_lookup(by_boot, boot) : NULL;
        ties[lane->place] = (struct clock_tie){(neighbour ?: lane)->place, 0};
        g_hash_table_insert(by_boot, boot, (void *)(neighbour ?: lane));
    }
    EACH (struct lane, lane, lanes) {
        for (unsigned i = lane->taken; i < lane->wanted; i++) {
            const struct log_entry *entry = ENTRY(lane, i);
            const struct attendee *first = entry->gathering->attendees;
            const struct log_entry *other = entry_at(first, lane);
            if (other && operation_synchronises(entry->node.operation) && !entry->node.joined)
                tie_clocks(ties, first->lane->place, other->end, lane->place, entry->end);
        }
    }
    return ties;
}

static const struct attendee *other_end(const struct log_entry *entry, const struct lane *lane)
{
    const struct gathering *gathering = entry->gathering;
    if (!is_message(entry->node.operation) || gathering->size != 2)
        return NULL;
    return &gathering->attendees[gathering->attendees[0].lane == lane];
}

static unsigned end_of_kernel(const struct lane *lane, unsigned first)
{
    while (++first < lane->wanted && ENTRY(lane, first)->node.joined)
        ;
    return first;
}

static bool has_several_peers(const struct lane *lane, unsigned first, unsigned end)
{
    const struct attendee *one = other_end(ENTRY(lane, first), lane);
    for (unsigned i = first + 1; one && i < end; i++) {
        const struct attendee *other = other_end(ENTRY(lane, i), lane);
        if (other && other->lane != one->lane)
            return true;
    }
    return false;
}

// From the last peer's start to the kernel's end. NAN if some peer's clock is unknown.
static float tail_of(struct clock_tie *ties, const struct lane *lane, unsigned first, unsigned end)
{
    float tail = ENTRY(lane, first)->node.duration;
    struct clock_tie own = resolve(ties, lane->place);
    for (unsigned i = first; i < end; i++) {
        const struct attendee *attendee = other_end(ENTRY(lane, i), lane);
        const struct log_entry *other = attendee ? entry_at(attendee, lane) : NULL;
        if (!other)
            continue;
        struct clock_tie theirs = resolve(ties, attendee->lane->place);
        if (theirs.parent != own.parent)
            return NAN;
        float since = elapsed(difference(other->start, theirs.offset),
                              difference(ENTRY(lane, i)->end, own.offset));
        tail = since >= 0 ? fminf(tail, since) : tail;
    }
    return tail;
}

// With no clocks, a message is taken to be as quick for its size as the step's quickest.
static void assume_best_rate(GPtrArray *unclocked, struct graph *graph)
{
    g_autoptr(GHashTable) quickest = g_hash_table_new(NULL, NULL);
    for (int pass = 0; pass < 2; pass++) {
        EACH (struct gathering, gathering, unclocked) {
            void *size = KEY(MIN(gathering->bytes, 0x1p62F));
            float *transfer = &graph->meetings[gathering->slot].transfer;
            const float *best = g_hash_table_lookup(quickest, size);
            if (best && *best <= *transfer)
                *transfer = *best;
            else
                g_hash_table_insert(quickest, size, transfer);
        }
    }
}

void exchanges_refine(GPtrArray *lanes, struct graph *graph)
{
    g_autofree struct clock_tie *ties = NULL;
    g_autoptr(GPtrArray) unclocked = g_ptr_array_new();
    EACH (struct lane, lane, lanes) {
        for (unsigned first = lane->taken, end; first < lane->wanted; first = end) {
            end = end_of_kernel(lane, first);
            if (lane->on_host || !has_several_peers(lane, first, end))
                continue;
            ties = ties ?: align(lanes);
            float tail = tail_of(ties, lane, first, end);
            for (unsigned i = first; i < end; i++) {
                struct gathering *gathering = ENTRY(lane, i)->gathering;
                float *transfer = &graph->meetings[gathering->slot].transfer;
                *transfer = fminf(*transfer, tail);
                if (isnan(tail))
                    g_ptr_array_add(unclocked, gathering);
            }
        }
    }
    assume_best_rate(unclocked, graph);
}
