// Which ranks do the same work, and how they form data, tensor and pipeline groups.
#pragma once

#include "analyzers/model/pace/pace.h"

enum route_use {
    USE_OTHER,
    USE_DATA,
    USE_TENSOR,
    USE_PIPELINE,
};

// Ranks that issue the same operations and share collectives. In a pipeline, a stage.
struct peers {
    GArray *places; // in the team
    int stage;      // from 0, or -1 outside a pipeline
};

struct layout {
    const struct team *team;
    GPtrArray *groups;       // of struct peers
    struct peers **peers_of; // by place
    unsigned *replica_of;    // by place, from 0
    unsigned replicas, stages, tensor_size;
    GHashTable *uses; // by route
};

// From a typical step, which has a graph.
struct layout *layout_find(const struct team *team, const struct step *step);
void layout_free(struct layout *layout);
enum route_use layout_use(const struct layout *layout, const struct route *route);
// The caller frees the array.
GPtrArray *layout_ranks(const struct layout *layout, const struct peers *peers);

#define PEER(peers, index) g_array_index((peers)->places, unsigned, index)
#define EACH_NODE(node, graph, place)                                                              \
    for (const struct node *node = (graph)->nodes + (graph)->first[place];                         \
         node < (graph)->nodes + (graph)->first[(place) + 1]; node++)

static inline const struct route *node_route(const struct graph *graph, const struct node *node)
{
    return graph->meetings[node->meeting].route;
}
