// The kinds of job in the campaign, and where each fault can be put so that a trace could tell.
#include "tests/slowdowns/simulator/simulator.h"

static bool add(struct job *job, struct fault fault)
{
    job->faults[job->fault_count++] = fault;
    return true;
}

// In each stage the sound ranks must outnumber those at fault, or be one against one.
static bool has_sound_peers(const struct job *job)
{
    int slow[MAX_RANKS] = {0}, peers = job->plan.ranks / job->plan.stages;
    for (int id = 0; id < job->plan.ranks; id++) {
        int faults = 0, *count = &slow[job->ranks[id].place[PIPELINE]];
        for (int i = 0; i < job->fault_count; i++)
            faults += fault_has_rank(&job->faults[i], id);
        *count += faults;
        if (faults > 1 || *count > (peers == 2 ? 1 : (peers - 1) / 2))
            return false;
    }
    return true;
}

static bool add_ranks(struct job *job, struct dice *dice, enum effect effect, int count)
{
    int first = count * dice_int(dice, 0, job->plan.ranks / count - 1);
    add(job, (struct fault){.effect = effect, .first = first, .stride = 1, .count = count});
    return has_sound_peers(job);
}

static bool nothing(G_GNUC_UNUSED struct job *job, G_GNUC_UNUSED struct dice *dice)
{
    return true;
}

static bool slow_gpu(struct job *job, struct dice *dice)
{
    return add_ranks(job, dice, SLOW_KERNELS, 1);
}

static bool several_gpus(struct job *job, struct dice *dice)
{
    for (int left = dice_int(dice, 2, MAX_FAULTS); left; left--)
        slow_gpu(job, dice);
    return has_sound_peers(job);
}

static bool slow_loader(struct job *job, struct dice *dice)
{
    return add_ranks(job, dice, LATE_INPUT, 1);
}

static bool shared_core(struct job *job, struct dice *dice)
{
    return add_ranks(job, dice, SLOW_THREAD, 2);
}

static bool busy_neighbour(struct job *job, struct dice *dice)
{
    return add_ranks(job, dice, SLOW_THREAD, dice_chance(dice, 0.5) ? 1 : job->plan.per_host);
}

static bool gpu_and_host(struct job *job, struct dice *dice)
{
    return slow_gpu(job, dice) && slow_loader(job, dice);
}

static struct fault adapter_of(const struct plan *plan, int host)
{
    return (struct fault){SLOW_ADAPTER, host * plan->per_host, 1, plan->per_host, 0, 0};
}

// Whether two faults slow the same channels. The world's carries no volume to judge by.
static bool look_alike(const struct job *job, struct fault one, struct fault other)
{
    for (unsigned i = 0; i < job->channels->len; i++) {
        const struct channel *channel = job->channels->pdata[i];
        if (channel->role != WORLD &&
            fault_slows_channel(&one, channel) != fault_slows_channel(&other, channel))
            return false;
    }
    return true;
}

static int hosts_alike(const struct job *job, struct fault fault)
{
    int count = 0;
    for (int host = 0; host < job->plan.ranks / job->plan.per_host; host++)
        count += look_alike(job, fault, adapter_of(&job->plan, host));
    return count;
}

// What was slow from the first step shows only beside a sound channel that does the same work.
static bool stands_out(const struct job *job, struct fault fault)
{
    bool slow[ROLES] = {0}, sound[ROLES] = {0};
    for (unsigned i = 0; i < job->channels->len; i++) {
        const struct channel *channel = job->channels->pdata[i];
        if (channel->crosses_hosts)
            (fault_slows_channel(&fault, channel) ? slow : sound)[channel->role] = true;
    }
    for (enum role role = TENSOR; role < ROLES; role++)
        if (job->timing.onset == 0 && slow[role] && !sound[role])
            return false;
    return !look_alike(job, fault, (struct fault){.effect = ALL_TRANSFERS});
}

static bool add_link(struct job *job, struct dice *dice, bool in_ring)
{
    const struct channel *channel =
        job->channels->pdata[dice_int(dice, 0, (int)job->channels->len - 1)];
    int first = channel->first + channel->stride * dice_int(dice, 0, channel->size - 2);
    struct fault fault = {SLOW_LINK, first, channel->stride, 2, 0, 0};
    return channel->role != WORLD && (channel->size > 2) == in_ring &&
           host_of(&job->plan, first) != host_of(&job->plan, first + channel->stride) &&
           stands_out(job, fault) && !hosts_alike(job, fault) && add(job, fault);
}

static bool slow_link(struct job *job, struct dice *dice)
{
    return add_link(job, dice, false);
}

static bool ring_link(struct job *job, struct dice *dice)
{
    return add_link(job, dice, true);
}

static bool leaves_its_host(const struct rank *rank)
{
    for (int port = TENSOR; port < PORTS; port++)
        if (rank->channels[port] && rank->channels[port]->crosses_hosts)
            return true;
    return false;
}

static bool slow_adapter(struct job *job, struct dice *dice)
{
    const struct plan *plan = &job->plan;
    struct fault fault = adapter_of(plan, host_of(plan, dice_int(dice, 0, plan->ranks - 1)));
    for (int i = 0; i < fault.count; i++)
        if (!leaves_its_host(&job->ranks[fault.first + i]))
            return false;
    return stands_out(job, fault) && hosts_alike(job, fault) == 1 && add(job, fault);
}

static bool rotating_pause(struct job *job, G_GNUC_UNUSED struct dice *dice)
{
    return add(job, (struct fault){.effect = ROTATING_PAUSE});
}

static bool uneven_data(struct job *job, G_GNUC_UNUSED struct dice *dice)
{
    return job->plan.data > 1 && add(job, (struct fault){.effect = UNEVEN_DATA});
}

static bool heavy_stage(struct job *job, struct dice *dice)
{
    int last = job->plan.stages - 1;
    int stage = dice_chance(dice, 0.7) ? last : dice_int(dice, 0, last);
    return last && job->plan.ranks > job->plan.stages &&
           add(job, (struct fault){.effect = HEAVY_STAGE, .stage = stage});
}

static bool all_kernels(struct job *job, G_GNUC_UNUSED struct dice *dice)
{
    return add(job, (struct fault){.effect = ALL_KERNELS});
}

static bool all_transfers(struct job *job, G_GNUC_UNUSED struct dice *dice)
{
    struct fault fault = {.effect = ALL_TRANSFERS};
    return job->plan.ranks > job->plan.per_host && hosts_alike(job, fault) != 1 && add(job, fault);
}

static const struct kind kinds[] = {
    {"healthy", 50, nothing, ALWAYS, true},
    {"slow-gpu", 14, slow_gpu, ANY_TIME, true},
    {"throttling", 5, slow_gpu, GROWING, false},
    {"several-gpus", 7, several_gpus, ANY_TIME, true},
    {"slow-loader", 10, slow_loader, ANY_TIME, true},
    {"shared-core", 4, shared_core, ANY_TIME, true},
    {"busy-neighbour", 5, busy_neighbour, ANY_TIME, true},
    {"gpu-and-host", 4, gpu_and_host, ANY_TIME, false},
    {"slow-link", 8, slow_link, ANY_TIME, false},
    {"slow-adapter", 7, slow_adapter, ANY_TIME, false},
    {"rotating-pause", 8, rotating_pause, ANY_TIME, false},
    {"data-imbalance", 8, uneven_data, ANY_TIME, false},
    {"heavy-stage", 8, heavy_stage, ALWAYS, false},
    {"uniform-slowdown", 6, all_kernels, LATER, false},
    {"slow-transport", 6, all_transfers, LATER, false},
    {"ring-link", 0, ring_link, ANY_TIME, false}, // no trace can locate it, so it runs on request
};

const struct kind *kind_draw(struct dice *dice)
{
    int total = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        total += kinds[i].weight;
    const struct kind *kind = kinds;
    for (int ticket = dice_int(dice, 0, total - 1); ticket >= kind->weight; kind++)
        ticket -= kind->weight;
    return kind;
}

const struct kind *kind_named(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (strcmp(kinds[i].name, name) == 0)
            return &kinds[i];
    return NULL;
}

static struct timing draw_timing(const struct kind *kind, int steps, struct dice *dice)
{
    if (kind->when == ALWAYS || (kind->when == ANY_TIME && dice_chance(dice, 0.3)))
        return (struct timing){0};
    struct timing timing = {.onset = dice_int(dice, steps / 4, steps * 3 / 5)};
    timing.grows = kind->when == GROWING;
    if (!timing.grows && dice_chance(dice, 0.25)) {
        timing.onset = dice_int(dice, steps / 4, steps / 3);
        timing.on = dice_int(dice, MAX(10, steps / 8), steps / 4);
        timing.off = dice_int(dice, MAX(10, steps / 8), steps / 4);
    }
    return timing;
}

bool kind_place(const struct kind *kind, struct job *job, struct dice *dice)
{
    job->timing = draw_timing(kind, job->plan.steps, dice);
    for (int tries = 0; tries < 8; tries++) {
        job->fault_count = 0;
        if (kind->place(job, dice))
            return true;
    }
    return false;
}
