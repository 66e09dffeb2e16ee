// Runs the ranks' actions. Each has a host, a compute stream, and a stream per communicator.
#include "tests/slowdowns/simulator/simulator.h"

#define CALL_TIME 30e-6
#define LAUNCH_LATENCY 6e-6
#define SHORTEST_WAIT 8e-6 // that the tracer records

enum {
    TRANSFER_DICE = 1 << 22
};

struct run {
    struct job *job;
    int step;
};

static struct kernel *kernel_at(const struct rank *rank, int index)
{
    return &g_array_index(rank->kernels, struct kernel, index);
}

static struct meeting *meeting_of(const struct rank *rank, const struct transfer *transfer)
{
    return &rank->channels[transfer->port]->meetings[transfer->number % MEETINGS];
}

// Bytes over each link of a ring.
static double volume(const struct transfer *transfer, int size)
{
    double bytes = (double)transfer->count * ELEMENT_SIZE;
    switch (transfer->operation) {
    case OPERATION_ALL_REDUCE:
        return 2 * bytes * (size - 1) / size;
    case OPERATION_ALL_GATHER:
    case OPERATION_REDUCE_SCATTER:
        return bytes * (size - 1);
    default:
        return bytes;
    }
}

static double transfer_time(const struct run *run, const struct channel *channel,
                            const struct transfer *transfer)
{
    uint64_t key = TRANSFER_DICE + channel->first * ROLES + channel->role;
    struct dice dice = dice_for(run->job->plan.seed, key, transfer->number);
    double rate = channel->crosses_hosts ? RATE_BETWEEN_HOSTS : RATE_IN_HOST;
    double latency = (channel->crosses_hosts ? 15e-6 : 5e-6) * log2(2 * channel->size);
    double slowed = faults_on_channel(run->job, channel, run->step);
    return (latency + volume(transfer, channel->size) / rate * slowed) * dice_noise(&dice, 0.04);
}

static void arrive(const struct run *run, const struct rank *rank, const struct transfer *transfer,
                   double time)
{
    const struct channel *channel = rank->channels[transfer->port];
    struct meeting *meeting = meeting_of(rank, transfer);
    if (meeting->number != transfer->number)
        *meeting = (struct meeting){.number = transfer->number};
    meeting->latest = MAX(meeting->latest, time);
    if (++meeting->arrived == channel->size)
        meeting->end = meeting->latest + transfer_time(run, channel, transfer);
}

// False while some peer has yet to arrive.
static bool find_end(const struct rank *rank, struct kernel *kernel)
{
    if (kernel->end)
        return true;
    double end = 0;
    for (int i = 0; i < kernel->transfer_count; i++) {
        const struct meeting *meeting = meeting_of(rank, &kernel->transfers[i]);
        g_assert(meeting->number == kernel->transfers[i].number);
        if (!meeting->end)
            return false;
        end = MAX(end, meeting->end);
    }
    // Members do not finish at quite the same time.
    struct dice dice = {(uint64_t)rank->id << 32 | kernel->transfers[0].number};
    kernel->end = end + dice_between(&dice, 0, 15e-6);
    return true;
}

static bool launch(const struct run *run, struct rank *rank, int index)
{
    struct kernel *kernel = kernel_at(rank, index);
    int *last = &rank->last_kernel[role_of(kernel->transfers[0].port)];
    if (*last >= 0 && !find_end(rank, kernel_at(rank, *last)))
        return false;
    bool early = run->job->plan.gathers_early &&
                 kernel->transfers[0].operation == OPERATION_ALL_GATHER &&
                 kernel->transfers[0].port == (int)DATA;
    double ready = MAX(early ? 0 : rank->gpu, *last >= 0 ? kernel_at(rank, *last)->end : 0);
    kernel->issued = rank->host;
    rank->host += CALL_TIME;
    kernel->start = MAX(ready + 2e-6, rank->host + LAUNCH_LATENCY);
    for (int i = 0; i < kernel->transfer_count; i++)
        arrive(run, rank, &kernel->transfers[i], kernel->start);
    *last = index;
    return true;
}

static void wait_until(struct rank *rank, double time)
{
    struct host_wait wait = {rank->host + 1e-6, time + 5e-6};
    if (wait.until - wait.since > SHORTEST_WAIT)
        g_array_append_val(rank->waits, wait);
    rank->host = MAX(wait.since, wait.until) + 1e-6;
}

static bool perform(const struct run *run, struct rank *rank, const struct action *action)
{
    switch (action->what) {
    case HOST:
        rank->host += action->seconds;
        break;
    case COMPUTE:
        rank->gpu = MAX(rank->gpu, rank->host + LAUNCH_LATENCY) + action->seconds;
        // The next action is the time that the host takes to enqueue it all.
        rank->gpu = MAX(rank->gpu, rank->host + action[1].seconds + LAUNCH_LATENCY);
        rank->compute_ends[1] = rank->compute_ends[0];
        rank->compute_ends[0] = rank->gpu;
        break;
    case LAUNCH:
        return launch(run, rank, action->kernel);
    case AWAIT:
        if (!find_end(rank, kernel_at(rank, action->kernel)))
            return false;
        rank->gpu = MAX(rank->gpu, kernel_at(rank, action->kernel)->end);
        break;
    case SYNC:
        wait_until(rank, rank->gpu);
        break;
    case SYNC_PREVIOUS_COMPUTE:
        wait_until(rank, rank->compute_ends[1]);
        break;
    case SYNC_PREVIOUS_STEP:
        wait_until(rank, rank->previous_step_end);
        break;
    }
    return true;
}

// Returns when the last GPU finished.
static double run_phase(struct job *job, int step, enum phase phase)
{
    struct run run = {job, step};
    struct rank *ranks = job->ranks, *end = ranks + job->plan.ranks;
    size_t left = 0;
    for (struct rank *rank = ranks; rank < end; rank++) {
        g_array_set_size(rank->actions, rank->next_action = 0);
        program_write(job, rank, step, phase);
        left += rank->actions->len;
    }
    while (left) {
        size_t before = left;
        for (struct rank *rank = ranks; rank < end; rank++)
            for (; rank->next_action < rank->actions->len; rank->next_action++, left--)
                if (!perform(&run, rank,
                             &g_array_index(rank->actions, struct action, rank->next_action)))
                    break;
        if (left == before)
            g_error("the simulated job is deadlocked");
    }
    double last = 0;
    for (struct rank *rank = ranks; rank < end; rank++) {
        rank->previous_step_end = rank->gpu;
        last = MAX(last, rank->gpu);
    }
    return last;
}

static void reset(struct job *job)
{
    for (unsigned i = 0; i < job->channels->len; i++) {
        struct channel *channel = job->channels->pdata[i];
        memset(channel->meetings, 0, sizeof channel->meetings);
    }
    for (struct rank *rank = job->ranks; rank < job->ranks + job->plan.ranks; rank++) {
        if (!rank->actions) {
            rank->actions = g_array_new(false, false, sizeof(struct action));
            rank->kernels = g_array_new(false, false, sizeof(struct kernel));
            rank->waits = g_array_new(false, false, sizeof(struct host_wait));
        }
        g_array_set_size(rank->kernels, 0);
        g_array_set_size(rank->waits, 0);
        memset(rank->numbers, 0, sizeof rank->numbers);
        memset(rank->last_kernel, -1, sizeof rank->last_kernel);
        rank->compute_ends[0] = rank->compute_ends[1] = 0;
        rank->host = rank->gpu = rank->previous_step_end = 1;
    }
}

void engine_run(struct job *job)
{
    const struct plan *plan = &job->plan;
    reset(job);
    faults_share_data(job, 0);
    job->began[0] = run_phase(job, 0, START);
    for (int step = 0; step < plan->steps; step++) {
        faults_share_data(job, step);
        job->began[step + 1] = job->ended[step] = run_phase(job, step, STEP);
        if (is_due(step, plan->evaluate_every) || is_due(step, plan->save_every))
            job->began[step + 1] = run_phase(job, step, BETWEEN_STEPS);
    }
}
