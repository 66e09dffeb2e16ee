#include "analyzers/model/lateness.h"

static struct pace *current;

struct pace *lateness_pace(void)
{
    return current = current ?: pace_new();
}

void lateness_measure(struct op *op)
{
    pace_observe_op(lateness_pace(), op);
}

void lateness_observe(struct comm *comm, GArray *ops)
{
    (void)comm;
    (void)ops;
}

void lateness_forget(const struct process *process)
{
    EACH (struct rank, rank, process->ranks)
        if (rank->operations)
            g_clear_pointer(&current, pace_free);
}
