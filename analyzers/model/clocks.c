#include "analyzers/model/clocks.h"

#include <string.h>

#include "analyzers/model/statistics.h"

// For hosts that no timed collective connects.
#define WALL_CLOCK_ERROR SECOND
// Keeps sums of offsets far from overflow.
#define LARGEST_OFFSET (FOREVER / 4)

enum {
    SAMPLES = 15,
    UNALIGNED = -1,
};

// The latest differences between the first member's end and this one's.
struct offsets {
    uint64_t count;
    int64_t recent[SAMPLES];
};

void clocks_observe(struct comm *comm, const GArray *ops)
{
    const struct op *first = (const struct op *)ops->data, *last = first + ops->len;
    int64_t reference = 0;
    for (const struct op *op = first; op < last; op++) {
        if (!op->end || !op->has_own_kernel ||
            (op->member->gave_up && op->end > op->member->gave_up))
            return;
        if (op->member == comm->members->pdata[0])
            reference = op->end;
    }
    for (const struct op *op = first; op < last; op++) {
        struct offsets *offsets = op->member->offsets ?: g_new0(struct offsets, 1);
        offsets->recent[offsets->count++ % SAMPLES] =
            CLAMP(reference - op->end, -LARGEST_OFFSET, LARGEST_OFFSET);
        op->member->offsets = offsets;
    }
}

static int64_t estimate(const struct offsets *offsets, int64_t *error)
{
    size_t count = MIN(offsets->count, SAMPLES);
    int64_t values[SAMPLES];
    memcpy(values, offsets->recent, sizeof values);
    int64_t middle = median(values, count);
    *error = MIN(values[count - 1 - count / 4] - values[count / 4], WALL_CLOCK_ERROR);
    return middle;
}

static void place(struct process *process, int64_t offset, int64_t error, GQueue *reached)
{
    if (process->clock_error != UNALIGNED)
        return;
    process->clock_offset = CLAMP(offset, -LARGEST_OFFSET, LARGEST_OFFSET);
    process->clock_error = error;
    g_queue_push_tail(reached, process);
}

static void spread_from(const struct member *known, GQueue *reached)
{
    int64_t known_error, error;
    int64_t base = known->process->clock_offset - estimate(known->offsets, &known_error);
    EACH (struct member, member, known->comm->members) {
        int64_t offset = base + estimate(member->offsets, &error);
        place(member->process, offset, known->process->clock_error + known_error + error, reached);
    }
}

void clocks_align(struct job *job)
{
    EACH (struct process, process, job->processes)
        process->clock_error = UNALIGNED;
    g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_boot = g_hash_table_new(NULL, NULL);
    GQueue reached = G_QUEUE_INIT;
    EACH (struct rank, rank, job->ranks) {
        const struct process *neighbour = g_hash_table_lookup(by_boot, KEY(rank->process->boot));
        if (neighbour)
            place(rank->process, neighbour->clock_offset, neighbour->clock_error, &reached);
        else
            place(rank->process, 0, rank == job->ranks->pdata[0] ? 0 : WALL_CLOCK_ERROR, &reached);
        for (struct process *process; (process = g_queue_pop_head(&reached));) {
            if (process->boot)
                g_hash_table_insert(by_boot, KEY(process->boot), process);
            EACH (struct member, member, process->members)
                if (member->offsets && g_hash_table_add(visited, member->comm))
                    spread_from(member, &reached);
        }
    }
}
