/* Graphs: lists of launches and child graphs, run in the order in which they were added. */
#include "tests/standin/cuda/driver.h"

#include <stdatomic.h>

struct CUgraphNode_st {
    CUgraphNode next;
    uint32_t id; /* kept by copies, so that an executable graph can find its own */
    struct launch *launch;
    CUgraph child;
};

struct CUgraph_st {
    CUgraphNode first, *end;
};

struct CUgraphExec_st {
    uint32_t id;
    CUgraph graph;
};

static _Atomic uint32_t last_id;

static void hold(const struct launch *launch, int change)
{
    if (launch && launch->function.hold)
        launch->function.hold(launch->params, change);
}

static CUgraphNode add_node(CUgraph graph, uint32_t id, struct launch *launch, CUgraph child)
{
    CUgraphNode node = allocate(sizeof *node);
    *node = (struct CUgraphNode_st){.id = id, .launch = launch, .child = child};
    hold(launch, 1);
    *graph->end = node;
    graph->end = &node->next;
    return node;
}

void graph_append(CUgraph graph, struct launch *launch)
{
    add_node(graph, ++last_id, launch, NULL);
}

static CUgraph graph_new(void)
{
    CUgraph graph = allocate(sizeof *graph);
    graph->end = &graph->first;
    return graph;
}

static CUgraph graph_copy(CUgraph original)
{
    CUgraph graph = graph_new();
    for (CUgraphNode node = original->first; node; node = node->next) {
        if (node->child)
            add_node(graph, node->id, NULL, graph_copy(node->child));
        else
            add_node(graph, node->id, duplicate(node->launch, node->launch->size), NULL);
    }
    return graph;
}

static bool same_topology(CUgraph one, CUgraph other)
{
    CUgraphNode a = one->first, b = other->first;
    for (; a && b; a = a->next, b = b->next)
        if (!a->child != !b->child || (a->child && !same_topology(a->child, b->child)))
            return false;
    return !a && !b;
}

static void copy_parameters(CUgraph to, CUgraph from)
{
    for (CUgraphNode a = to->first, b = from->first; a && b; a = a->next, b = b->next) {
        if (a->child) {
            copy_parameters(a->child, b->child);
        } else {
            hold(b->launch, 1);
            hold(a->launch, -1);
            free(a->launch);
            a->launch = duplicate(b->launch, b->launch->size);
        }
    }
}

static struct launch **flatten(CUgraph graph, struct launch **end)
{
    for (CUgraphNode node = graph->first; node; node = node->next) {
        if (node->child) {
            end = flatten(node->child, end);
        } else {
            *end = duplicate(node->launch, node->launch->size);
            end = &(*end)->next;
        }
    }
    return end;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    (void)flags;
    *graph = graph_new();
    return CUDA_SUCCESS;
}

CUresult cuGraphClone(CUgraph *clone, CUgraph original)
{
    if (!original)
        return CUDA_ERROR_INVALID_VALUE;
    *clone = graph_copy(original);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    if (!graph)
        return CUDA_ERROR_INVALID_VALUE;
    for (CUgraphNode node = graph->first, next; node; node = next) {
        next = node->next;
        if (node->child)
            cuGraphDestroy(node->child);
        hold(node->launch, -1);
        free(node->launch);
        free(node);
    }
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                                  size_t count, CUgraph child)
{
    if (!graph || !child || (count && !dependencies))
        return CUDA_ERROR_INVALID_VALUE;
    *node = add_node(graph, ++last_id, NULL, graph_copy(child));
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags)
{
    (void)flags;
    if (!graph)
        return CUDA_ERROR_INVALID_VALUE;
    *exec = duplicate(&(struct CUgraphExec_st){++last_id, graph_copy(graph)}, sizeof **exec);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate_v2(CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResultInfo *info)
{
    *info = (CUgraphExecUpdateResultInfo){.result = CU_GRAPH_EXEC_UPDATE_SUCCESS};
    if (!same_topology(exec->graph, graph)) {
        info->result = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    }
    copy_parameters(exec->graph, graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec exec, CUgraphNode original, CUgraph child)
{
    CUgraphNode node = exec->graph->first;
    while (node && node->id != original->id)
        node = node->next;
    if (!node || !node->child || !same_topology(node->child, child))
        return CUDA_ERROR_INVALID_VALUE;
    copy_parameters(node->child, child);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec exec)
{
    if (!exec)
        return CUDA_ERROR_INVALID_VALUE;
    cuGraphDestroy(exec->graph);
    free(exec);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream handle)
{
    CUstream stream = stream_resolve(handle);
    if (!exec || !stream)
        return CUDA_ERROR_INVALID_VALUE;
    if (capture_is_on(stream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    struct launch *list = NULL;
    flatten(exec->graph, &list);
    launch_submit(stream, list, correlation_next(), exec->id);
    return CUDA_SUCCESS;
}
