/* Eight ranks that train in a 2x2x2 layout, with one rank slow to order. Rank 0 times the steps.
 * A rank is 4 * stage + 2 * replica + its place in its tensor group. */
#include "tests/scenarios/job/job.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define RANKS 8
#define MAX_SPLITS 16
#define ACTIVATIONS 8192
#define GRADIENTS 65536

enum axis {
    TENSOR,
    DATA,
    PIPELINE,
    AXES,
};

/* A backward pass takes twice as long as a forward one. */
enum pass {
    FORWARD = 1,
    BACKWARD = 2,
};

enum direction {
    SENDS = 1,
    RECEIVES = 2,
};

static const struct pattern one_process_each = {.layout = PROCESS_PER_RANK};
struct options options = {
    .ranks = RANKS,
    .steps = 50,
    .compute_us = 2000,
    .fault_rank = -1,
    .patience_ms = 20000,
    .pattern = &one_process_each,
};

static int gpu_percent;
static int splits[MAX_SPLITS][2] = {{8, 8}}, split_count;
static ncclComm_t world, comms[AXES];
static CUevent step_done; /* waiting for it does not spin */

static int place(const struct rank *rank, enum axis axis)
{
    return rank->id >> axis & 1;
}

static bool is_slow(const struct rank *rank)
{
    return rank->id == options.fault_rank && rank->step >= options.fault_step;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void all_reduce(const struct rank *rank, ncclComm_t comm, int count)
{
    void *buffer = (void *)rank->scratch;
    NCCL(ncclAllReduce(buffer, buffer, count, ncclFloat32, ncclSum, comm, rank->stream));
}

static void exchange(const struct rank *rank, unsigned directions)
{
    float *buffer = (float *)rank->scratch;
    int peer = !place(rank, PIPELINE);
    NCCL(ncclGroupStart());
    if (directions & SENDS)
        NCCL(ncclSend(buffer, ACTIVATIONS, ncclFloat32, peer, comms[PIPELINE], rank->stream));
    if (directions & RECEIVES)
        NCCL(ncclRecv(buffer + ACTIVATIONS, ACTIVATIONS, ncclFloat32, peer, comms[PIPELINE],
                      rank->stream));
    NCCL(ncclGroupEnd());
}

static void run_pass(struct rank *rank, enum pass pass)
{
    for (unsigned i = 0; i < pass; i++)
        gpu_compute(rank);
    all_reduce(rank, comms[TENSOR], ACTIVATIONS);
}

/* One forward, one backward: the first stage keeps one micro-batch ahead. */
static void run_first_stage(struct rank *rank, int micro_batches)
{
    run_pass(rank, FORWARD);
    exchange(rank, SENDS);
    for (int left = micro_batches - 1; left >= 0; left--) {
        if (left)
            run_pass(rank, FORWARD);
        exchange(rank, (left ? SENDS : 0) | RECEIVES);
        run_pass(rank, BACKWARD);
    }
}

static void run_last_stage(struct rank *rank, int micro_batches)
{
    exchange(rank, RECEIVES);
    for (int left = micro_batches - 1; left >= 0; left--) {
        run_pass(rank, FORWARD);
        run_pass(rank, BACKWARD);
        exchange(rank, SENDS | (left ? RECEIVES : 0));
    }
}

static void run_step(struct rank *rank, int micro_batches)
{
    if (is_slow(rank) && rank->step == options.fault_step)
        gpu_set_compute_us(rank, options.compute_us * (100LL + gpu_percent) / 100);
    if (is_slow(rank) && options.delay_us)
        sleep_us(options.delay_us);
    (place(rank, PIPELINE) ? run_last_stage : run_first_stage)(rank, micro_batches);
    all_reduce(rank, comms[DATA], GRADIENTS);
    CUDA(cuEventRecord(step_done, rank->stream));
    CUDA(cuEventSynchronize(step_done));
    rank->step++;
    board->progress++;
}

/* NCCL connects at a communicator's first use, which should not count as a step's time. */
static void connect_all(struct rank *rank)
{
    struct shared_id *shared = board->ids;
    if (rank->id == 0) {
        NCCL(ncclGetUniqueId(&shared->id));
        shared->ready = true;
    }
    while (!shared->ready)
        sleep_us(1000);
    /* A proxy thread spins while it has work. With one for each communicator, eight ranks starve
     * a host of 16 cores, and transfers stall for whole scheduler ticks. */
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.splitShare = 1;
    NCCL(ncclCommInitRankConfig(&world, RANKS, shared->id, rank->id, &config));
    for (enum axis axis = TENSOR; axis < AXES; axis++)
        NCCL(ncclCommSplit(world, rank->id & ~(1 << axis), rank->id, &comms[axis], NULL));
    all_reduce(rank, comms[TENSOR], ACTIVATIONS);
    all_reduce(rank, comms[DATA], GRADIENTS);
    exchange(rank, SENDS | RECEIVES);
    CUDA(cuStreamSynchronize(rank->stream));
    all_reduce(rank, world, 1);
    CUDA(cuStreamSynchronize(rank->stream));
}

static void run_split(struct rank *rank, const int split[2])
{
    if (rank->id == 0)
        printf("split %d,%d seconds", split[0], split[1]);
    double before = now();
    for (int step = 0; step < options.steps; step++) {
        run_step(rank, split[place(rank, DATA)]);
        double after = now();
        if (rank->id == 0)
            printf(" %.6f", after - before);
        before = after;
    }
    if (rank->id == 0)
        putchar('\n');
}

int process_run(int index)
{
    static struct rank rank;
    rank.id = index;
    CUDA(cuInit(0));
    gpu_open(&rank);
    CUDA(cuEventCreate(&step_done, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
    connect_all(&rank);
    board->phases[index] = STEPPING;
    for (int i = 0; i < (split_count ?: 1); i++)
        run_split(&rank, splits[i]);
    board->phases[index] = IDLE;
    for (enum axis axis = TENSOR; axis < AXES; axis++)
        NCCL(ncclCommDestroy(comms[axis]));
    NCCL(ncclCommDestroy(world));
    CUDA(cuEventDestroy(step_done));
    gpu_close(&rank);
    return EXIT_SUCCESS;
}

static _Noreturn void usage(void)
{
    quit(EXIT_USAGE,
         "usage: parallel [--steps N] [--compute-us N] [--split A,B]...\n"
         "  [--slow-rank N] [--from-step N] [--gpu-percent N] [--host-us N]\n"
         "Each split gives the two replicas' micro-batches, and runs for all the steps.");
}

static int parse_number(char **text, char until, int least)
{
    char *start = *text;
    long value = strtol(start, text, 10);
    if (*text == start || *(*text)++ != until || value < least || value > INT_MAX)
        usage();
    return (int)value;
}

int main(int argc, char **argv)
{
    static const struct option known[] = {
        {"steps", required_argument, NULL, 0},       {"compute-us", required_argument, NULL, 0},
        {"slow-rank", required_argument, NULL, 0},   {"from-step", required_argument, NULL, 0},
        {"gpu-percent", required_argument, NULL, 0}, {"host-us", required_argument, NULL, 0},
        {"split", required_argument, NULL, 's'},     {0},
    };
    int *numbers[] = {&options.steps,      &options.compute_us, &options.fault_rank,
                      &options.fault_step, &gpu_percent,        &options.delay_us};
    for (int found, index; (found = getopt_long(argc, argv, "", known, &index)) != -1;) {
        char *text = optarg;
        if (found == 0) {
            *numbers[index] = parse_number(&text, '\0', 0);
        } else if (found == 's' && split_count < MAX_SPLITS) {
            splits[split_count][0] = parse_number(&text, ',', 1);
            splits[split_count++][1] = parse_number(&text, '\0', 1);
        } else {
            usage();
        }
    }
    if (optind < argc || options.fault_rank >= RANKS)
        usage();
    return launcher_run();
}
