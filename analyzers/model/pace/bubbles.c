// A stage idles while the first micro-batch goes down the pipeline and back (warm-up), between
// later ones (steady), and from its last forward pass to the end of the step (drain).
#include "analyzers/model/pace/bubbles.h"

#include <math.h>
#include <stdlib.h>

#include "analyzers/model/pace/layout.h"

enum direction {
    NEITHER,
    FORWARD,
    BACKWARD,
};

static int stage_at(const struct layout *layout, const struct route *route, int end)
{
    return layout->peers_of[team_index(layout->team, route_rank(route, end))]->stage;
}

static enum direction direction_of(const struct layout *layout, const struct graph *graph,
                                   const struct node *node)
{
    const struct route *route = node_route(graph, node);
    if (layout_use(layout, route) != USE_PIPELINE)
        return NEITHER;
    int move = stage_at(layout, route, 1) - stage_at(layout, route, 0);
    // An interleaved schedule goes on from the last stage to the first.
    return (abs(move) > 1 ? -move : move) > 0 ? FORWARD : BACKWARD;
}

// The forward message that comes longest after the one before it opens the step.
static unsigned first_of_cycle(const struct node *nodes, const enum direction *directions,
                               unsigned count)
{
    unsigned first = 0;
    double since = 0, longest = -1;
    for (unsigned turn = 0; turn < 2 * count; turn++) {
        unsigned i = turn % count;
        since += nodes[i].back ? 0 : nodes[i].delay + nodes[i].duration;
        if (directions[i] != FORWARD)
            continue;
        if (turn >= count && since > longest) {
            longest = since;
            first = i;
        }
        since = 0;
    }
    return first;
}

static void add_rank(const struct layout *layout, const struct graph *graph, unsigned place,
                     struct bubbles *sum)
{
    const struct node *nodes = graph->nodes + graph->first[place];
    unsigned count = graph->first[place + 1] - graph->first[place];
    g_autofree enum direction *directions = g_new(enum direction, count);
    for (unsigned i = 0; i < count; i++)
        directions[i] = direction_of(layout, graph, &nodes[i]);
    unsigned first = first_of_cycle(nodes, directions, count), turned = count, last_forward = 0;
    for (unsigned turn = 0; turn < count; turn++) {
        enum direction direction = directions[(first + turn) % count];
        last_forward = direction == FORWARD ? turn : last_forward;
        turned = direction == BACKWARD ? MIN(turned, turn) : turned;
    }
    for (unsigned turn = 0; turn < count; turn++) {
        const struct node *node = &nodes[(first + turn) % count];
        const struct meeting *meeting = &graph->meetings[node->meeting];
        enum route_use use = layout_use(layout, meeting->route);
        if (node->back || use == USE_TENSOR || use == USE_DATA)
            continue;
        double *phase = turn <= turned         ? &sum->warm_up
                        : turn <= last_forward ? &sum->steady
                                               : &sum->drain;
        *phase += fmaxf(node->duration - meeting->transfer, 0);
    }
}

struct bubbles bubbles_of(const struct layout *layout, const struct peers *stage, GPtrArray *steps)
{
    struct bubbles sum = {0};
    EACH (struct step, step, steps)
        for (unsigned i = 0; i < stage->places->len; i++)
            add_rank(layout, step->graph, PEER(stage, i), &sum);
    double count = MAX(steps->len * stage->places->len, 1);
    return (struct bubbles){sum.warm_up / count, sum.steady / count, sum.drain / count};
}

unsigned bubbles_micro_batches(const struct layout *layout, const struct graph *graph)
{
    unsigned sent = 0;
    EACH_NODE (node, graph, 0)
        sent += node->is_bulk && node->operation == OPERATION_SEND &&
                direction_of(layout, graph, node) == FORWARD;
    return sent;
}
