/* Patterns in which one rank's sequence of calls can part from the others'. */
#include "tests/scenarios/job/job.h"

static void reduce_gradients(struct rank *rank)
{
    gpu_compute(rank);
    SCRATCH_ALL_REDUCE(rank, rank->world, SCRATCH_ELEMENTS / 4, rank->stream);
}

static void agree_to_finish(struct rank *rank)
{
    SCRATCH_ALL_REDUCE(rank, rank->world, 1, rank->stream);
}

/* The slip: one rank has a batch more than the others. */
void epoch_step(struct rank *rank)
{
    for (int batches = 1 + (is_last_step(rank) && is_slipping_rank(rank)); batches > 0; batches--)
        reduce_gradients(rank);
    if (is_last_step(rank))
        agree_to_finish(rank);
}

/* The slip: one rank skips a step. Nothing differs until the last one, which is shorter. */
void sharded_step(struct rank *rank)
{
    if (slips_now(rank))
        return;
    void *all = (void *)rank->scratch;
    ncclComm_t comm = rank->world->comm;
    int count = (is_last_step(rank) ? 512 : 4096), total = count * rank->world->size;
    void *own = (float *)all + count * rank->world->index;
    gpu_compute(rank);
    SCRATCH_ALL_REDUCE(rank, rank->world, total, rank->stream);
    NCCL(ncclAllGather(own, all, count, ncclFloat32, comm, rank->stream));
    NCCL(ncclReduceScatter(all, own, count, ncclFloat32, ncclSum, comm, rank->stream));
}

/* The slip: one rank is two elements short, which NCCL does not notice. */
void large_step(struct rank *rank)
{
    gpu_compute(rank);
    SCRATCH_ALL_REDUCE(rank, rank->world, SCRATCH_ELEMENTS - 2 * slips_now(rank), rank->stream);
}

/* The slip in both: one rank takes no part in making a communicator. */
void late_split_step(struct rank *rank)
{
    if (rank->step == options.fault_step && !slips_now(rank))
        team_duplicate(rank);
    reduce_gradients(rank);
}

void late_init_step(struct rank *rank)
{
    if (rank->step == options.fault_step && !slips_now(rank))
        team_init_again(rank);
    reduce_gradients(rank);
}
