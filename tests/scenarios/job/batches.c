/* Patterns of a server, which has a graph for each size of batch. */
#include "tests/scenarios/job/job.h"

#define HIDDEN 4096

static const int tokens[] = {8, 64};
static CUgraphExec graphs[LENGTH(tokens)];

static void decode(struct rank *rank, size_t batch)
{
    gpu_compute(rank);
    SCRATCH_ALL_REDUCE(rank, rank->world, ELEMENTS, rank->stream);
    SCRATCH_ALL_REDUCE(rank, rank->world, tokens[batch] * HIDDEN, rank->stream);
}

void batches_set_up(struct rank *rank)
{
    world_init(rank);
    for (size_t batch = 0; batch < LENGTH(tokens); batch++) {
        CUgraph graph;
        decode(rank, batch);
        CUDA(cuStreamSynchronize(rank->stream));
        CUDA(cuStreamBeginCapture(rank->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        decode(rank, batch);
        CUDA(cuStreamEndCapture(rank->stream, &graph));
        CUDA(cuGraphInstantiateWithFlags(&graphs[batch], graph, 0));
        CUDA(cuGraphDestroy(graph));
    }
}

/* The slip: one rank replays the other graph. */
void batches_step(struct rank *rank)
{
    CUDA(cuGraphLaunch(graphs[(rank->step % 3 == 0) ^ slips_now(rank)], rank->stream));
}

void batches_finish(struct rank *rank)
{
    (void)rank;
    for (size_t batch = 0; batch < LENGTH(tokens); batch++)
        CUDA(cuGraphExecDestroy(graphs[batch]));
}

/* The slip: every rank destroys the communicator while the second graph lives. */
void shutdown_step(struct rank *rank)
{
    CUDA(cuGraphLaunch(graphs[rank->step % 2], rank->stream));
    if (!is_last_step(rank))
        return;
    CUDA(cuStreamSynchronize(rank->stream));
    CUDA(cuGraphExecDestroy(graphs[0]));
    if (options.fault != SLIP)
        CUDA(cuGraphExecDestroy(graphs[1]));
    NCCL(ncclCommDestroy(rank->teams[0].comm));
    rank->teams[0].comm = NULL;
}
