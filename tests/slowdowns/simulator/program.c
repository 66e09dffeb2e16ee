// What one rank's host does in one step: the actions that the engine then runs.
#include "tests/slowdowns/simulator/simulator.h"

enum {
    NO_KERNEL = -1,
    COMMON_DICE = 1 << 21,
    GPU_DICE,
};

struct writer {
    const struct plan *plan;
    struct rank *rank;
    struct dice own, common; // every rank draws the same from `common`
    struct burden burden;
    double pace; // of this rank's kernels in this step
    int gradients;
};

static void act(struct writer *writer, struct action action)
{
    g_array_append_val(writer->rank->actions, action);
}

static void host(struct writer *writer, double seconds)
{
    seconds *= dice_noise(&writer->own, 0.1) * writer->burden.thread;
    act(writer, (struct action){.what = HOST, .seconds = seconds});
}

// Many small kernels, which the GPU runs while the host is still enqueuing them.
static void compute(struct writer *writer, double seconds)
{
    double on_gpu = seconds * writer->pace * dice_noise(&writer->own, 0.01);
    act(writer, (struct action){.what = COMPUTE, .seconds = on_gpu});
    host(writer, seconds * writer->plan->launch);
}

static void add_transfer(struct writer *writer, struct kernel *kernel, int port,
                         enum operation operation, double bytes)
{
    if (!writer->rank->channels[port])
        return;
    kernel->transfers[kernel->transfer_count++] = (struct transfer){
        port, operation, (int64_t)ceil(bytes / ELEMENT_SIZE), ++writer->rank->numbers[port]};
}

static int launch(struct writer *writer, const struct kernel *kernel)
{
    if (!kernel->transfer_count)
        return NO_KERNEL;
    int index = (int)writer->rank->kernels->len;
    g_array_append_vals(writer->rank->kernels, kernel, 1);
    act(writer, (struct action){.what = LAUNCH, .kernel = index});
    return index;
}

static void await(struct writer *writer, int kernel)
{
    if (kernel != NO_KERNEL)
        act(writer, (struct action){.what = AWAIT, .kernel = kernel});
}

static int begin(struct writer *writer, enum role role, enum operation operation, double bytes)
{
    struct kernel kernel = {0};
    add_transfer(writer, &kernel, (int)role, operation, bytes);
    return launch(writer, &kernel);
}

static void all_reduce(struct writer *writer, enum role role, double bytes)
{
    await(writer, begin(writer, role, OPERATION_ALL_REDUCE, bytes));
}

// One group, of the ports whose bits are set.
static void exchange(struct writer *writer, unsigned ports)
{
    struct kernel kernel = {0};
    for (int port = TO_NEXT; port < PORTS; port++)
        if (ports & 1U << port)
            add_transfer(writer, &kernel, port,
                         port == TO_NEXT || port == TO_PREVIOUS ? OPERATION_SEND
                                                                : OPERATION_RECEIVE,
                         writer->plan->bytes[PIPELINE]);
    await(writer, launch(writer, &kernel));
}

static int move_shard(struct writer *writer, enum operation operation)
{
    const struct plan *plan = writer->plan;
    if (plan->gradients != SHARDED)
        return NO_KERNEL;
    if (operation == OPERATION_ALL_GATHER && plan->gathers_early && plan->data > 1)
        act(writer, (struct action){.what = SYNC_PREVIOUS_COMPUTE});
    return begin(writer, DATA, operation, plan->bytes[DATA] / plan->data / plan->micro_batches);
}

enum pass {
    FORWARD,
    BACKWARD,
    LAST_BACKWARD,
};

// A sharded layer's weights are gathered while the layer before it runs.
static void run_layers(struct writer *writer, enum pass pass)
{
    const struct plan *plan = writer->plan;
    double share = pass == FORWARD ? 0.32 : 0.63;
    int weights = move_shard(writer, OPERATION_ALL_GATHER);
    for (int layer = 1; layer <= plan->layers; layer++) {
        await(writer, weights);
        if (layer < plan->layers)
            weights = move_shard(writer, OPERATION_ALL_GATHER);
        compute(writer, plan->compute * share / plan->micro_batches / plan->layers);
        all_reduce(writer, TENSOR, plan->bytes[TENSOR]);
        if (pass != FORWARD && plan->gradients == SHARDED)
            writer->gradients = move_shard(writer, OPERATION_REDUCE_SCATTER);
        if (pass == LAST_BACKWARD && plan->gradients == OVERLAPPED) {
            struct kernel kernel = {.bucket = layer};
            add_transfer(writer, &kernel, DATA, OPERATION_ALL_REDUCE, plan->bytes[DATA]);
            writer->gradients = launch(writer, &kernel);
        }
    }
}

static void forward_alone(struct writer *writer)
{
    exchange(writer, 1U << FROM_PREVIOUS);
    run_layers(writer, FORWARD);
    exchange(writer, 1U << TO_NEXT);
}

// With one stage this is gradient accumulation.
static void run_schedule(struct writer *writer)
{
    const struct plan *plan = writer->plan;
    int count = plan->micro_batches, later = plan->stages - 1 - writer->rank->place[PIPELINE];
    int ahead = plan->one_f_one_b || plan->stages == 1 ? MIN(later, count) : count;
    for (int i = 0; i < ahead; i++)
        forward_alone(writer);
    if (ahead < count)
        exchange(writer, 1U << FROM_PREVIOUS);
    for (int i = 1; i <= count; i++) {
        bool steady = i <= count - ahead;
        if (steady)
            run_layers(writer, FORWARD);
        exchange(writer, (steady ? 1U << TO_NEXT : 0) | 1U << FROM_NEXT);
        run_layers(writer, i == count ? LAST_BACKWARD : BACKWARD);
        exchange(writer, 1U << TO_PREVIOUS | (i < count - ahead ? 1U << FROM_PREVIOUS : 0));
    }
}

static void train(struct writer *writer, int step)
{
    const struct plan *plan = writer->plan;
    run_schedule(writer);
    if (plan->gradients == AFTER_BACKWARD)
        all_reduce(writer, DATA, plan->bytes[DATA] * plan->layers);
    await(writer, writer->gradients);
    if (plan->clips_gradients)
        all_reduce(writer, WORLD, ELEMENT_SIZE);
    compute(writer, plan->compute * 0.05);
    if (is_due(step, plan->log_every))
        all_reduce(writer, DATA, 4 * ELEMENT_SIZE);
    if (!plan->sync_every)
        act(writer, (struct action){.what = SYNC_PREVIOUS_STEP});
    if (is_due(step, plan->sync_every))
        act(writer, (struct action){.what = SYNC});
}

// A batch of any size, now and then with a long prompt or after a wait for requests.
static void serve(struct writer *writer)
{
    const struct plan *plan = writer->plan;
    struct dice *common = &writer->common;
    if (dice_chance(common, 0.1))
        act(writer,
            (struct action){.what = HOST, .seconds = plan->compute * dice_scale(common, 0.2, 5)});
    bool prompt = dice_chance(common, 0.2);
    double size = prompt ? dice_scale(common, 1, 5) : dice_scale(common, 0.3, 1);
    if (prompt)
        await(writer, begin(writer, TENSOR, OPERATION_BROADCAST, 4096 * size));
    for (int layer = 0; layer < 2 * plan->layers; layer++) {
        compute(writer, plan->compute * size / (2 * plan->layers));
        all_reduce(writer, TENSOR, plan->bytes[TENSOR] * size);
    }
    if (dice_chance(common, 0.7))
        await(writer, begin(writer, TENSOR, OPERATION_ALL_GATHER, 16384 * size));
    act(writer, (struct action){.what = SYNC});
}

static void prepare_step(struct writer *writer, int step)
{
    const struct plan *plan = writer->plan;
    double pause = writer->burden.pause * dice_noise(&writer->own, 0.05);
    if (step < plan->warm_up) // compiling and tuning
        pause += plan->compute * dice_between(&writer->own, 2, 6) / (1 + step);
    if (step == plan->hiccup_step && writer->rank->id == plan->hiccup_rank)
        pause += plan->compute * dice_between(&writer->own, 0.5, 3);
    act(writer, (struct action){.what = HOST, .seconds = pause});
    host(writer, plan->load);
}

static void barrier(struct writer *writer)
{
    all_reduce(writer, WORLD, ELEMENT_SIZE);
    act(writer, (struct action){.what = SYNC});
}

static void between_steps(struct writer *writer, int step)
{
    const struct plan *plan = writer->plan;
    if (is_due(step, plan->evaluate_every)) {
        for (int i = 0; i < 2 * plan->micro_batches + 1; i++)
            forward_alone(writer);
        all_reduce(writer, DATA, 2 * ELEMENT_SIZE);
        barrier(writer);
    }
    if (is_due(step, plan->save_every)) {
        act(writer, (struct action){.what = SYNC});
        double seconds = plan->save * dice_between(&writer->own, 0.7, 1);
        if (writer->rank->id == 0 || !plan->rank_0_saves)
            act(writer, (struct action){.what = HOST, .seconds = seconds});
        // Without a barrier, the others wait for the writer in the next step.
        if (plan->save_every % 2)
            barrier(writer);
    }
}

// Noise that all ranks share, noise of this rank's own, and a GPU that is up to 1% off its peers.
static double draw_pace(const struct job *job, struct writer *writer)
{
    const struct plan *plan = writer->plan;
    const struct rank *rank = writer->rank;
    struct dice gpu = dice_for(plan->seed, GPU_DICE, rank->id);
    double pace = dice_noise(&writer->common, 0.02) * dice_noise(&writer->own, plan->noise) *
                  dice_between(&gpu, 0.99, 1.01);
    if (rank->place[PIPELINE] == plan->stages - 1)
        pace *= plan->last_stage;
    return pace * job->shares[rank->place[DATA]] * writer->burden.kernels;
}

void program_write(const struct job *job, struct rank *rank, int step, enum phase phase)
{
    const struct plan *plan = &job->plan;
    struct writer writer = {
        .plan = plan,
        .rank = rank,
        .own = dice_for(plan->seed, rank->id, 3 * step + phase),
        .common = dice_for(plan->seed, COMMON_DICE, 3 * step + phase),
        .burden = faults_on_rank(job, rank, step),
        .gradients = NO_KERNEL,
    };
    writer.pace = draw_pace(job, &writer);
    if (phase == START) {
        act(&writer, (struct action){.what = HOST, .seconds = dice_between(&writer.own, 0, 0.3)});
        await(&writer, begin(&writer, WORLD, OPERATION_BROADCAST, plan->bytes[WORLD]));
        barrier(&writer);
    } else if (phase == BETWEEN_STEPS) {
        between_steps(&writer, step);
    } else {
        prepare_step(&writer, step);
        if (plan->serves)
            serve(&writer);
        else
            train(&writer, step);
    }
}
