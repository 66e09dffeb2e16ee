/* The patterns that capture and replay. They run one rank per process. */
#include "tests/scenarios/job/job.h"

/* A graph, and the operations that one run of it performs. */
struct recording {
    CUgraph graph;
    struct operations operations;
};

static struct recording first, second;
static CUgraphExec plain, cloned, nested;
static CUgraph parent;
static CUgraphNode children[2];
static const struct recording *updatable = &first;

static struct recording capture(struct rank *rank, int count, bool with_all_gather)
{
    struct recording recording;
    CUDA(cuStreamBeginCapture(rank->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    gpu_compute(rank);
    data_issue(rank, ALL_REDUCE, rank->world, count, 0);
    if (with_all_gather)
        data_issue(rank, ALL_GATHER, rank->world, count, 0);
    CUDA(cuStreamEndCapture(rank->stream, &recording.graph));
    recording.operations = rank->unchecked;
    rank->captured_slots += rank->unchecked.count;
    rank->unchecked.count = 0;
    return recording;
}

static void expect(struct rank *rank, const struct recording *recording)
{
    for (int i = 0; i < recording->operations.count; i++)
        rank->unchecked.list[rank->unchecked.count++] = recording->operations.list[i];
}

static void replay(struct rank *rank, CUgraphExec exec, const struct recording *recording)
{
    CUDA(cuGraphLaunch(exec, rank->stream));
    expect(rank, recording);
}

void graph_set_up(struct rank *rank)
{
    world_init(rank);
    data_load(rank);
    data_all_reduce(rank, rank->world);
    data_check(rank);
    first = capture(rank, ELEMENTS, true);
    CUDA(cuGraphInstantiateWithFlags(&plain, first.graph, 0));
    CUDA(cuGraphDestroy(first.graph));
}

void graph_step(struct rank *rank)
{
    replay(rank, plain, &first);
    if (rank->step % 5 == 4)
        data_all_reduce(rank, rank->world);
}

void graph_finish(struct rank *rank)
{
    (void)rank;
    CUDA(cuGraphExecDestroy(plain));
}

void family_set_up(struct rank *rank)
{
    world_init(rank);
    first = capture(rank, ELEMENTS, false);
    second = capture(rank, ELEMENTS / 2, false);
    CUDA(cuGraphInstantiateWithFlags(&plain, first.graph, 0));

    CUgraph clone;
    CUDA(cuGraphClone(&clone, first.graph));
    CUDA(cuGraphInstantiateWithFlags(&cloned, clone, 0));
    CUDA(cuGraphDestroy(clone));

    CUDA(cuGraphCreate(&parent, 0));
    CUDA(cuGraphAddChildGraphNode(&children[0], parent, NULL, 0, first.graph));
    CUDA(cuGraphAddChildGraphNode(&children[1], parent, &children[0], 1, first.graph));
    CUDA(cuGraphInstantiateWithFlags(&nested, parent, 0));
}

void family_step(struct rank *rank)
{
    replay(rank, cloned, &first);
    replay(rank, nested, &first);
    expect(rank, updatable);
    replay(rank, plain, updatable);
}

void family_update(struct rank *rank)
{
    (void)rank;
    CUgraphExecUpdateResultInfo info;
    CUDA(cuGraphExecUpdate(plain, second.graph, &info));
    CUDA(cuGraphExecChildGraphNodeSetParams(nested, children[1], second.graph));
    updatable = &second;
}

void family_finish(struct rank *rank)
{
    graph_finish(rank);
    CUDA(cuGraphExecDestroy(cloned));
    CUDA(cuGraphExecDestroy(nested));
    CUDA(cuGraphDestroy(parent));
    CUDA(cuGraphDestroy(first.graph));
    CUDA(cuGraphDestroy(second.graph));
}
