// Draws a healthy job: its layout, its work and its habits.
#include "tests/slowdowns/simulator/simulator.h"

// Large jobs are few, since they take most of the time.
static int draw_size(struct dice *dice)
{
    static const struct {
        int ranks, in_1000;
    } sizes[] = {{8, 270}, {12, 50},  {16, 240}, {24, 60},  {32, 160}, {48, 30},
                 {64, 90}, {128, 50}, {256, 25}, {512, 13}, {1024, 12}};
    int ticket = dice_int(dice, 0, 999), row = 0;
    while ((ticket -= sizes[row].in_1000) >= 0)
        row++;
    return sizes[row].ranks;
}

static void draw_layout(struct plan *plan, struct dice *dice)
{
    do {
        plan->per_host = PICK(dice, 2, 4, 4, 8, 8, 8);
        plan->tensor = PICK(dice, 1, 1, 1, 2, 2, 4, 8);
        plan->stages = PICK(dice, 1, 1, 1, 1, 2, 2, 3, 4, 4, 8);
    } while (plan->ranks % plan->per_host || plan->tensor > plan->per_host ||
             plan->ranks % (plan->tensor * plan->stages) ||
             (plan->ranks > 128 && plan->stages > 4));
    if (plan->serves) {
        plan->tensor = plan->ranks;
        plan->stages = 1;
    }
    plan->data = plan->ranks / plan->tensor / plan->stages;
    bool stages_outermost = dice_chance(dice, 0.7);
    plan->stride[WORLD] = plan->stride[TENSOR] = 1;
    plan->stride[DATA] = plan->tensor * (stages_outermost ? 1 : plan->stages);
    plan->stride[PIPELINE] = plan->tensor * (stages_outermost ? plan->data : 1);
}

static void draw_work(struct plan *plan, struct dice *dice)
{
    bool large = plan->ranks > 64, pipelined = plan->stages > 1;
    plan->steps = large ? dice_int(dice, 50, 64) : dice_int(dice, 60, 120);
    plan->layers = pipelined ? dice_int(dice, 1, large ? 1 : 2) : dice_int(dice, 2, large ? 2 : 4);
    plan->micro_batches = pipelined ? plan->stages + dice_int(dice, 0, large ? 1 : 4)
                                    : PICK(dice, 1, 1, 2, 4 - large);
    plan->one_f_one_b = dice_chance(dice, 0.8);
    plan->gradients = dice_int(dice, AFTER_BACKWARD, pipelined ? OVERLAPPED : SHARDED);
    plan->gathers_early = plan->gradients == SHARDED && plan->steps % 3;
    plan->one_stream = plan->gradients == AFTER_BACKWARD && dice_chance(dice, 0.5);
    plan->clips_gradients = dice_chance(dice, 0.6);
    plan->compute = dice_scale(dice, 0.04, 1.5);
    if (plan->serves) {
        plan->steps = dice_int(dice, 200, MAX_STEPS);
        plan->compute = dice_scale(dice, 0.01, 0.05);
        plan->micro_batches = 1;
    }
    plan->load = plan->compute * dice_scale(dice, 0.003, 0.05);
    plan->launch = dice_scale(dice, 0.03, 0.5);
    plan->last_stage = pipelined ? dice_between(dice, 1, 1.03) : 1;
    plan->noise = dice_between(dice, 0.02, 0.03);
}

static void draw_habits(struct plan *plan, struct dice *dice)
{
    plan->uses_cupti = dice_chance(dice, 0.4);
    plan->warm_up = dice_int(dice, 0, 3);
    plan->hiccup_step = dice_chance(dice, 0.2) ? dice_int(dice, 5, plan->steps - 1) : -1;
    plan->hiccup_rank = dice_int(dice, 0, plan->ranks - 1);
    plan->sync_every = 1;
    if (plan->serves)
        return;
    plan->sync_every = PICK(dice, 1, 1, 1, 1, 0, 4);
    plan->log_every = PICK(dice, 0, 0, 5, 10);
    plan->evaluate_every = dice_chance(dice, 0.3) ? dice_int(dice, 15, 40) : 0;
    plan->save_every = dice_chance(dice, 0.35) ? dice_int(dice, 15, 40) : 0;
    plan->rank_0_saves = dice_chance(dice, 0.5);
    plan->save = plan->compute * dice_scale(dice, 1, 10);
}

static struct channel *add_channel(struct job *job, enum role role, int first, int size)
{
    int stride = job->plan.stride[role], last = first + stride * (size - 1);
    struct channel channel = {.role = role, .first = first, .stride = stride, .size = size};
    channel.crosses_hosts = host_of(&job->plan, first) != host_of(&job->plan, last);
    g_ptr_array_add(job->channels, g_memdup2(&channel, sizeof channel));
    return job->channels->pdata[job->channels->len - 1];
}

static void connect_rank(struct job *job, struct rank *rank)
{
    const struct plan *plan = &job->plan;
    memset(rank->channels, 0, sizeof rank->channels);
    for (enum role role = WORLD; role < ROLES; role++)
        rank->place[role] = rank->id / plan->stride[role] % role_size(plan, role);
    for (enum role role = WORLD; role < PIPELINE; role++)
        if (rank->place[role])
            rank->channels[role] = job->ranks[rank->id - plan->stride[role]].channels[role];
        else if (role_size(plan, role) > 1)
            rank->channels[role] = add_channel(job, role, rank->id, role_size(plan, role));
    if (rank->place[PIPELINE] == 0)
        return;
    struct rank *before = &job->ranks[rank->id - plan->stride[PIPELINE]];
    before->channels[TO_NEXT] = rank->channels[FROM_PREVIOUS] =
        add_channel(job, PIPELINE, before->id, 2);
    before->channels[FROM_NEXT] = rank->channels[TO_PREVIOUS] =
        add_channel(job, PIPELINE, before->id, 2);
}

// Each kind of transfer takes a plausible share of the time, on the slowest path that it uses.
static void draw_volumes(struct job *job, struct dice *dice)
{
    struct plan *plan = &job->plan;
    double rate[ROLES] = {RATE_IN_HOST, RATE_IN_HOST, RATE_IN_HOST, RATE_IN_HOST};
    for (unsigned i = 0; i < job->channels->len; i++) {
        const struct channel *channel = job->channels->pdata[i];
        if (channel->crosses_hosts)
            rate[channel->role] = RATE_BETWEEN_HOSTS;
    }
    double micro_batch = plan->compute / plan->micro_batches;
    double seconds[ROLES] = {[WORLD] = 0.005};
    seconds[TENSOR] = micro_batch * dice_between(dice, 0.03, 0.2) / (4 * plan->layers);
    seconds[DATA] = plan->compute * dice_between(dice, 0.05, 0.35) / (2 * plan->layers);
    seconds[PIPELINE] = micro_batch * dice_between(dice, 0.01, 0.06);
    for (enum role role = WORLD; role < ROLES; role++)
        plan->bytes[role] = seconds[role] * rate[role];
}

void plan_draw(struct job *job, struct dice *dice, int most_ranks, bool may_serve)
{
    struct plan *plan = &job->plan;
    *plan = (struct plan){.seed = plan->seed};
    do
        plan->ranks = draw_size(dice);
    while (plan->ranks > most_ranks);
    plan->serves = may_serve && plan->ranks <= 32 && dice_chance(dice, 0.12);
    draw_layout(plan, dice);
    draw_work(plan, dice);
    draw_habits(plan, dice);
    g_ptr_array_set_size(job->channels, 0);
    for (int id = 0; id < plan->ranks; id++) {
        job->ranks[id].id = id;
        connect_rank(job, &job->ranks[id]);
    }
    draw_volumes(job, dice);
}
