/* The life of a rank: set up, step, and report. */
#include "tests/scenarios/job/job.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static struct rank ranks[MAX_RANKS];

static void enter_phase(const struct rank *rank, enum phase phase)
{
    board->progress++;
    board->phases[rank->id] = phase;
}

static void begin_step(struct rank *rank)
{
    enter_phase(rank, STEPPING);
    fault_before_step(rank);
    data_load(rank);
}

static void end_step(struct rank *rank)
{
    fault_after_step(rank);
    data_check(rank);
    board->progress++;
    rank->step++;
}

static void leave(struct rank *rank)
{
    enter_phase(rank, IDLE);
    if (options.pattern->finish)
        options.pattern->finish(rank);
    for (int i = rank->team_count - 1; i >= 0; i--)
        if (rank->teams[i].comm)
            NCCL(ncclCommDestroy(rank->teams[i].comm));
    gpu_close(rank);
    printf("rank %d operations %ld checksum %016" PRIx64 "\n", rank->id, rank->operation_count,
           rank->checksum);
    fflush(stdout);
}

static void *run_rank(void *argument)
{
    const struct pattern *pattern = options.pattern;
    struct rank *rank = argument;
    gpu_open(rank);
    fault_before_set_up(rank);
    pattern->set_up(rank);
    while (rank->step < options.steps) {
        if (pattern->halfway && rank->step == options.steps / 2) {
            /* A rank that is yet to join waits here for half of the job. */
            enter_phase(rank, rank->world ? SETTING_UP : IDLE);
            pattern->halfway(rank);
            if (!rank->world)
                break;
        }
        begin_step(rank);
        pattern->step(rank);
        end_step(rank);
    }
    leave(rank);
    return NULL;
}

static void run_in_threads(void)
{
    pthread_t threads[MAX_RANKS];
    int count = options.ranks;
    for (int id = 0; id < count; id++)
        if (pthread_create(&threads[id], NULL, run_rank, &ranks[id]) != 0)
            quit(EXIT_FAILURE, "cannot start a thread");
    for (int id = 0; id < count; id++)
        pthread_join(threads[id], NULL);
}

static void on_each_device(void (*action)(struct rank *rank))
{
    for (int id = 0; id < options.ranks; id++) {
        CUDA(cuCtxSetCurrent(ranks[id].context));
        action(&ranks[id]);
    }
}

static void all_reduce_on_world(struct rank *rank)
{
    data_all_reduce(rank, rank->world);
}

static void run_in_one_thread(void)
{
    for (int id = 0; id < options.ranks; id++)
        gpu_open(&ranks[id]);
    world_init_all(ranks);
    for (int step = 0; step < options.steps; step++) {
        on_each_device(begin_step);
        on_each_device(gpu_compute);
        NCCL(ncclGroupStart());
        on_each_device(all_reduce_on_world);
        NCCL(ncclGroupEnd());
        on_each_device(end_step);
    }
    on_each_device(leave);
}

int process_run(int index)
{
    enum layout layout = options.pattern->layout;
    int devices;
    fault_before_start(index);
    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&devices));
    // Threads that share a device hang, traced or not.
    bool may_share = layout == PROCESS_PER_RANK ||
                     (layout == ONE_THREAD && getenv("NCCL_MULTI_RANK_GPU_ENABLE"));
    if (devices < options.ranks && !may_share)
        quit(EXIT_SKIP, "ranks in one process need a device each");
    for (int id = 0; id < options.ranks; id++)
        ranks[id].id = id;

    if (layout == PROCESS_PER_RANK)
        run_rank(&ranks[index]);
    else if (layout == THREAD_PER_RANK)
        run_in_threads();
    else
        run_in_one_thread();

    for (int id = 0; id < options.ranks; id++)
        if (ranks[id].saw_wrong_data)
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
