// What each fault does to ranks and transfers.
#include "tests/slowdowns/simulator/simulator.h"

enum {
    PAUSE_DICE = 1 << 20,
    SHARE_DICE,
};

const char *fault_cause(const struct fault *fault)
{
    static const char *const causes[] = {
        [SLOW_KERNELS] = "slow-gpu",        [LATE_INPUT] = "late-host",
        [SLOW_THREAD] = "late-host",        [SLOW_LINK] = "slow-link",
        [SLOW_ADAPTER] = "slow-link",       [ROTATING_PAUSE] = "rotating-pause",
        [UNEVEN_DATA] = "data-imbalance",   [HEAVY_STAGE] = "heavy-stage",
        [ALL_KERNELS] = "uniform-slowdown", [ALL_TRANSFERS] = "slow-transport",
    };
    return causes[fault->effect];
}

static bool is_among(int rank, int first, int stride, int count)
{
    return count && rank >= first && (rank - first) % stride == 0 &&
           (rank - first) / stride < count;
}

bool fault_has_rank(const struct fault *fault, int rank)
{
    return is_among(rank, fault->first, fault->stride, fault->count);
}

bool fault_slows_channel(const struct fault *fault, const struct channel *channel)
{
    int members = 0;
    for (int i = 0; i < fault->count; i++)
        members += is_among(fault->first + i * fault->stride, channel->first, channel->stride,
                            channel->size);
    if (fault->effect == SLOW_LINK) // a ring visits its members in order
        return members == 2 && fault->stride == channel->stride;
    return channel->crosses_hosts &&
           (fault->effect == ALL_TRANSFERS || (fault->effect == SLOW_ADAPTER && members));
}

double fault_level(const struct job *job, int step)
{
    const struct timing *timing = &job->timing;
    int age = step - timing->onset;
    if (age < 0 || (timing->off && age % (timing->on + timing->off) >= timing->on))
        return 0;
    return timing->grows ? (age + 1.0) / (job->plan.steps - timing->onset) : 1;
}

// Log-normal shares of the same total, as when sequences of any length are dealt out.
void faults_share_data(struct job *job, int step)
{
    const struct fault *fault = job->faults;
    bool uneven = job->fault_count && fault->effect == UNEVEN_DATA;
    double spread = uneven ? fault_level(job, step) * log1p(fault->strength) / 2 : 0, total = 0;
    struct dice dice = dice_for(job->plan.seed, SHARE_DICE, step);
    for (int replica = 0; replica < job->plan.data; replica++)
        total += job->shares[replica] = spread ? exp(spread * dice_normal(&dice)) : 1;
    for (int replica = 0; replica < job->plan.data; replica++)
        job->shares[replica] *= job->plan.data / total;
}

static bool pauses_now(const struct plan *plan, int rank, int step)
{
    struct dice dice = dice_for(plan->seed, PAUSE_DICE, step);
    return dice_int(&dice, 0, plan->ranks - 1) == rank;
}

struct burden faults_on_rank(const struct job *job, const struct rank *rank, int step)
{
    const struct plan *plan = &job->plan;
    struct burden burden = {.kernels = 1, .thread = 1};
    for (const struct fault *fault = job->faults; fault < job->faults + job->fault_count; fault++) {
        double strength = fault->strength * fault_level(job, step);
        enum effect effect = fault->effect;
        bool chosen = fault_has_rank(fault, rank->id);
        if (effect == ALL_KERNELS || (effect == SLOW_KERNELS && chosen))
            burden.kernels *= 1 + strength;
        if (effect == SLOW_THREAD && chosen)
            burden.thread *= 1 + strength;
        if ((effect == LATE_INPUT && chosen) ||
            (effect == ROTATING_PAUSE && pauses_now(plan, rank->id, step)))
            burden.pause += strength * plan->compute;
        if (effect == HEAVY_STAGE) // the same work in all, cut badly
            burden.kernels *= (rank->place[PIPELINE] == fault->stage ? 1 + strength : 1) /
                              (1 + strength / plan->stages);
    }
    return burden;
}

double faults_on_channel(const struct job *job, const struct channel *channel, int step)
{
    const struct fault *fault = job->faults;
    bool slowed = job->fault_count && fault_slows_channel(fault, channel);
    return slowed ? 1 + fault->strength * fault_level(job, step) : 1;
}
