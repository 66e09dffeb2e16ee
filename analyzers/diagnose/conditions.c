// What was each rank last doing? For a victim that is its wait, and not the kill that ended it.
#include "analyzers/diagnose/failures.h"
#include "analyzers/model/host.h"

static const char *way_of_ending(const struct process *process)
{
    if (process->end.how == END_EXIT)
        return "exited";
    if (process->end.how)
        return process_crashed(process) ? "crashed" : "killed";
    return process->coverage.running ? "running" : "unknown";
}

static const char *way_of_waiting(const struct rank *rank)
{
    static const char *const by_state[] = {[OP_IN_CALL] = "stuck-in-call",
                                           [OP_ENQUEUED] = "never-finished",
                                           [OP_QUEUED] = "queued",
                                           [OP_RUNNING] = "never-finished"};
    if (rank->stuck)
        return by_state[rank->stuck->state];
    if (g_hash_table_size(rank->process->state->blocked) > 0)
        return "blocked";
    return rank->held_since ? "never-finished" : "stuck-in-call";
}

static const char *condition_of(const struct standing *standing, const struct rank *rank)
{
    const struct process *process = rank->process;
    if (standing->is_stopped)
        return "stopped";
    if (standing->condition)
        return standing->condition;
    if (standing->fault && standing->fault->cause == CAUSE_GPU_ERROR)
        return "gpu-error";
    bool went_down = standing->fault && finding_is(standing->fault, "crash");
    if (standing->waiting_since != FOREVER && !went_down)
        return way_of_waiting(rank);
    return way_of_ending(process);
}

void diagnose_conditions(struct inquiry *inquiry)
{
    EACH (struct rank, rank, inquiry->job->ranks)
        g_hash_table_insert(inquiry->diagnosis->conditions, rank,
                            (void *)condition_of(standing_of(inquiry, rank), rank));
}
