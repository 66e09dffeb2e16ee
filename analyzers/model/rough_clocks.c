#include "analyzers/model/rough_clocks.h"

// Marks are read every 5 ms; a creation ends on all ranks only roughly at once.
#define COLLECTIVE_ERROR (10 * MILLISECOND)
#define CREATION_ERROR (100 * MILLISECOND)
#define UNALIGNED_ERROR SECOND
#define LARGEST_OFFSET (FOREVER / 4)

// What one member's clock read at a moment that the others also saw. 0 if there is none.
typedef int64_t reading(const struct member *member);

// All readings are moved back to the first such moment, so members that drop out stay comparable.
void rough_clocks_observe(const GArray *ops)
{
    const struct op *first = (const struct op *)ops->data;
    int64_t elapsed = first->member->landmark ? first->since - first->member->landmark : 0;
    for (const struct op *op = first; op < first + ops->len; op++)
        op->member->landmark = CLAMP(op->since - elapsed, 1, FOREVER);
}

static int64_t at_collective(const struct member *member)
{
    return member->landmark;
}

static int64_t at_creation(const struct member *member)
{
    return member->joining.failed || member->joining.in_background ? 0 : member->joining.until;
}

// `groups` gives each process the array of those whose clocks agree with its own.
static void merge(GHashTable *groups, struct process *a, struct process *b, int64_t gap,
                  int64_t error)
{
    GPtrArray *kept = g_hash_table_lookup(groups, a);
    GPtrArray *moved = g_hash_table_lookup(groups, b);
    if (kept == moved)
        return;
    if (kept->len < moved->len) {
        merge(groups, b, a, -gap, error);
        return;
    }
    EACH (struct process, process, moved) {
        process->clock_offset = CLAMP(process->clock_offset + gap, -LARGEST_OFFSET, LARGEST_OFFSET);
        process->clock_error = MIN(process->clock_error + error, FOREVER / 4);
        g_hash_table_insert(groups, process, kept);
    }
    g_ptr_array_extend(kept, moved, NULL, NULL);
    g_ptr_array_set_size(moved, 0);
}

static void merge_aligned(GHashTable *groups, const struct job *job)
{
    EACH (struct comm, comm, job->comms)
        EACH (struct member, member, comm->members)
            if (member->offsets)
                merge(groups, ((struct member *)comm->members->pdata[0])->process, member->process,
                      0, 0);
    g_autoptr(GHashTable) by_boot = g_hash_table_new(NULL, NULL);
    EACH (struct process, process, job->processes) {
        struct process *neighbour = g_hash_table_lookup(by_boot, KEY(process->boot));
        if (neighbour)
            merge(groups, neighbour, process, 0, 0);
        else if (process->boot)
            g_hash_table_insert(by_boot, KEY(process->boot), process);
    }
}

static void merge_by(GHashTable *groups, const struct job *job, reading *read, int64_t error)
{
    EACH (struct comm, comm, job->comms) {
        const struct member *first = NULL;
        EACH (struct member, member, comm->members) {
            if (!read(member))
                continue;
            first = first ?: member;
            int64_t gap =
                job_time(first->process, read(first)) - job_time(member->process, read(member));
            merge(groups, first->process, member->process,
                  CLAMP(gap, -LARGEST_OFFSET, LARGEST_OFFSET), error);
        }
    }
}

void rough_clocks_align(struct job *job)
{
    g_autoptr(GHashTable) groups = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    EACH (struct process, process, job->processes) {
        GPtrArray *group = g_ptr_array_new();
        g_ptr_array_add(group, process);
        g_ptr_array_add(all, group);
        g_hash_table_insert(groups, process, group);
    }
    merge_aligned(groups, job);
    merge_by(groups, job, at_collective, COLLECTIVE_ERROR);
    merge_by(groups, job, at_creation, CREATION_ERROR);

    // The job's clock stays the first rank's, and those tied to it lose the wall clock's error.
    const struct process *first = ((struct rank *)job->ranks->pdata[0])->process;
    GPtrArray *main_group = g_hash_table_lookup(groups, first);
    int64_t origin = first->clock_offset;
    EACH (struct process, process, main_group) {
        process->clock_offset -= origin;
        process->clock_error %= UNALIGNED_ERROR;
    }
}
