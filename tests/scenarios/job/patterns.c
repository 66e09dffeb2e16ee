/* The table of patterns, and those that need no graph. */
#include "tests/scenarios/job/job.h"

#include <stdlib.h>

static int by_pair(int id)
{
    return id / 2;
}

static int by_parity(int id)
{
    return id % 2;
}

static int all_but_first(int id)
{
    return id == 0 ? NCCL_SPLIT_NOCOLOR : 0;
}

static void plain_step(struct rank *rank)
{
    gpu_compute(rank);
    data_all_reduce(rank, rank->world);
}

/* Also uses the newest communicator, if that is not the world. */
static void two_team_step(struct rank *rank)
{
    const struct team *newest = &rank->teams[rank->team_count - 1];
    plain_step(rank);
    if (newest != rank->world)
        data_all_reduce(rank, newest);
}

static void mixed_set_up(struct rank *rank)
{
    world_init(rank);
    ncclComm_t comm = rank->world->comm;
    const size_t bytes = sizeof(float) * ELEMENTS;
    void *buffer, *handle;
    ncclSimInfo_t simulation = NCCL_SIM_INFO_INITIALIZER;
    NCCL(ncclMemAlloc(&buffer, bytes));
    NCCL(ncclCommRegister(comm, buffer, bytes, &handle));
    NCCL(ncclGroupStart());
    NCCL(ncclAllReduce(buffer, buffer, ELEMENTS, ncclFloat32, ncclSum, comm, rank->stream));
    NCCL(ncclGroupSimulateEnd(&simulation));
    NCCL(ncclCommDeregister(comm, handle));
    NCCL(ncclMemFree(buffer));
}

static void mixed_step(struct rank *rank)
{
    const struct team *world = rank->world;
    plain_step(rank);
    data_issue(rank, BCAST, world, ELEMENTS, 0);
    data_issue(rank, REDUCE, world, ELEMENTS, world->size - 1);
    data_issue(rank, ALL_GATHER, world, ELEMENTS, 0);
    data_issue(rank, REDUCE_SCATTER, world, ELEMENTS, 0);
    data_issue(rank, ALL_TO_ALL, world, ELEMENTS, 0);

    NCCL(ncclGroupStart());
    data_issue(rank, SEND, world, ELEMENTS, (world->index + 1) % world->size);
    data_issue(rank, RECEIVE, world, ELEMENTS, (world->index + world->size - 1) % world->size);
    NCCL(ncclGroupEnd());

    NCCL(ncclGroupStart());
    data_issue(rank, ALL_REDUCE, world, ELEMENTS / 4, 0);
    data_issue(rank, ALL_GATHER, world, ELEMENTS / 4, 0);
    NCCL(ncclGroupEnd());

    data_issue(rank, ALL_REDUCE, world, 0, 0);
}

static void mixed_finish(struct rank *rank)
{
    if (rank->id == options.fault_rank &&
        ncclAllReduce((void *)rank->input, (void *)rank->output, ELEMENTS, ncclNumTypes, ncclSum,
                      rank->world->comm, rank->stream) != ncclInvalidArgument)
        quit(EXIT_FAILURE, "an invalid type was not refused");
}

enum grid_team {
    PAIR = 2,
    ACROSS,
};

static void grid_set_up(struct rank *rank)
{
    world_init(rank);
    /* First, so that the later splits match only if this one is counted on rank 0 too. */
    team_split(rank, rank->world, all_but_first);
    team_split(rank, rank->world, by_pair);
    team_split(rank, rank->world, by_parity);
}

static void grid_step(struct rank *rank)
{
    gpu_compute(rank);
    data_all_reduce(rank, &rank->teams[PAIR]);
    gpu_compute(rank);
    data_all_reduce(rank, &rank->teams[ACROSS]);
}

static void nonblocking_set_up(struct rank *rank)
{
    world_init_nonblocking(rank);
    team_split(rank, rank->world, by_pair);
}

static void nonblocking_finish(struct rank *rank)
{
    for (int i = rank->team_count - 1; i >= 0; i--) {
        NCCL(ncclCommFinalize(rank->teams[i].comm));
        team_await(&rank->teams[i]);
    }
}

static void grow_and_split(struct rank *rank)
{
    world_grow(rank);
    team_split(rank, rank->world, by_parity);
}

const struct pattern patterns[] = {
    {"allreduce", .set_up = world_init, .step = plain_step},
    {"mixed", .set_up = mixed_set_up, .step = mixed_step, .finish = mixed_finish},
    {"grid", .set_up = grid_set_up, .step = grid_step},
    {"graph", .set_up = graph_set_up, .step = graph_step, .finish = graph_finish},
    {"graph-family", .set_up = family_set_up, .step = family_step, .halfway = family_update,
     .finish = family_finish},
    {"nonblocking", .set_up = nonblocking_set_up, .step = two_team_step,
     .finish = nonblocking_finish},
    {"scalable", .set_up = world_init_scalable, .step = plain_step},
    {"shrink", .set_up = world_init, .step = plain_step, .halfway = world_shrink},
    {"revoke", .set_up = world_init, .step = plain_step, .halfway = world_revoke},
    {"grow", .set_up = world_init_without_last, .step = two_team_step, .halfway = grow_and_split},
    {"threads", .layout = THREAD_PER_RANK, .set_up = world_init, .step = plain_step},
    {"initall", .layout = ONE_THREAD},
    {"epoch", .set_up = world_init, .step = epoch_step},
    {"sharded", .set_up = world_init, .step = sharded_step},
    {"large", .set_up = world_init, .step = large_step},
    {"two-teams", .set_up = two_teams_set_up, .step = two_teams_step},
    {"ring", .set_up = world_init, .step = ring_step},
    {"two-threads", .set_up = two_teams_set_up, .step = two_threads_step},
    {"late-split", .set_up = world_init, .step = late_split_step},
    {"late-init", .set_up = world_init, .step = late_init_step},
    {"batches", .set_up = batches_set_up, .step = batches_step, .finish = batches_finish},
    {"shutdown", .set_up = batches_set_up, .step = shutdown_step},
    {"polled", .set_up = world_init, .step = polled_step},
    {0},
};
