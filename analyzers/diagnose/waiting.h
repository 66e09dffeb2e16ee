// What the failure diagnoses agree on: when a wait is too long, and who is only a victim.
#pragma once

#include "analyzers/model/job.h"
#include "analyzers/model/nccl_terms.h"

// Signs of life come every 10 ms, and a busy host delays them.
#define ORDERING_MARGIN (100 * MILLISECOND)
#define SHORTEST_STALL (2 * SECOND)

// A wait is a stall when it far outlasts any that this job has recovered from.
static inline int64_t stall_threshold(const struct job *job)
{
    return MAX(SHORTEST_STALL, 3 * MIN(job->longest_wait, FOREVER / 4));
}

// The least gap that shows which of two processes' events came first.
static inline int64_t ordering_margin(const struct process *a, const struct process *b)
{
    bool same_clock = a->boot && a->boot == b->boot;
    return ORDERING_MARGIN + (same_clock ? 0 : a->clock_error + b->clock_error);
}

// On the job's clock, like the rest of these: the last moment of which the trace is sure.
static inline int64_t last_seen(const struct process *process)
{
    const struct coverage *coverage = &process->coverage;
    return job_time(process, MIN(coverage->alive_until, coverage->complete_until));
}

// The last moment at which the operation is known to have been waiting.
static inline int64_t waited_until(const struct op *op)
{
    const struct process *process = op->member->process;
    return op->released ? job_time(process, op->released) : last_seen(process);
}

static inline int64_t waited_since(const struct op *op)
{
    return job_time(op->member->process, op->state == OP_RUNNING ? op->since : op->entered);
}

// Any other error can be the echo of a peer's failure.
static inline bool error_is_own_doing(const struct error *error)
{
    return error->result == RESULT_INVALID_ARGUMENT || error->result == RESULT_INVALID_USAGE ||
           error->result == RESULT_CUDA_ERROR;
}

static inline bool saw_peer_fail(const struct process *process)
{
    return process->first_error.time && !error_is_own_doing(&process->first_error);
}
