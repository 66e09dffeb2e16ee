/* Patterns in which the right calls can be made in an order that deadlocks. */
#include "tests/scenarios/job/job.h"

#include <pthread.h>
#include <stdlib.h>

void two_teams_set_up(struct rank *rank)
{
    world_init(rank);
    team_duplicate(rank);
}

/* The slip: one rank takes the two communicators in the other order. */
void two_teams_step(struct rank *rank)
{
    int first = slips_now(rank);
    gpu_compute(rank);
    SCRATCH_ALL_REDUCE(rank, &rank->teams[first], ELEMENTS, rank->stream);
    SCRATCH_ALL_REDUCE(rank, &rank->teams[!first], ELEMENTS, rank->stream);
}

/* The slip: every rank leaves out the group. */
void ring_step(struct rank *rank)
{
    const struct team *world = rank->world;
    bool grouped = !is_slipping_step(rank);
    gpu_compute(rank);
    if (grouped)
        NCCL(ncclGroupStart());
    data_issue(rank, RECEIVE, world, ELEMENTS, (world->index + world->size - 1) % world->size);
    data_issue(rank, SEND, world, ELEMENTS, (world->index + 1) % world->size);
    if (grouped)
        NCCL(ncclGroupEnd());
}

static CUstream side_stream;

static void *reduce_metrics(void *argument)
{
    struct rank *rank = argument;
    CUDA(cuCtxSetCurrent(rank->context));
    NCCL(ncclAllReduce((void *)rank->output, (void *)rank->output, 1, ncclFloat32, ncclSum,
                       rank->teams[1].comm, side_stream));
    return NULL;
}

static void reduce_metrics_in_thread(struct rank *rank)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, reduce_metrics, rank) != 0 || pthread_join(thread, NULL) != 0)
        quit(EXIT_FAILURE, "cannot start a thread");
}

/* For one step, one rank's second thread comes early, which alone does no harm.
 * The slip: its main thread then frees pinned memory, which waits for all of the GPU's work. */
void two_threads_step(struct rank *rank)
{
    bool is_early = rank->id == options.fault_rank && rank->step == options.fault_step;
    void *pinned;
    if (!side_stream)
        CUDA(cuStreamCreate(&side_stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuMemAllocHost(&pinned, 1 << 20));
    if (is_early)
        reduce_metrics_in_thread(rank);
    if (slips_now(rank))
        CUDA(cuMemFreeHost(pinned));
    SCRATCH_ALL_REDUCE(rank, rank->world, ELEMENTS, rank->stream);
    CUDA(cuStreamSynchronize(rank->stream));
    if (!is_early)
        reduce_metrics_in_thread(rank);
    CUDA(cuStreamSynchronize(side_stream));
    if (!slips_now(rank))
        CUDA(cuMemFreeHost(pinned));
}
