// Turns a stretch of the logs into a step: its graph, and the totals that outlive the graph.
#include <math.h>

#include "analyzers/model/pace/log.h"
#include "tracer/format/hash.h"

struct builder {
    struct pace *pace;
    struct step *step;
    GPtrArray *gatherings; // by meeting
    bool is_spoiled;
};

void graph_free(struct graph *graph)
{
    g_free(graph->nodes);
    g_free(graph->first);
    g_free(graph->serials);
    g_free(graph->meetings);
    g_free(graph);
}

void step_free(struct step *step)
{
    g_clear_pointer(&step->graph, graph_free);
    g_array_unref(step->loads);
    g_free(step->efforts);
    g_free(step);
}

static struct graph *graph_for(GPtrArray *lanes)
{
    struct graph *graph = g_new0(struct graph, 1);
    graph->first = g_new0(unsigned, lanes->len + 1);
    graph->serials = g_new(uint32_t, lanes->len);
    EACH (struct lane, lane, lanes) {
        graph->first[lane->place + 1] = graph->first[lane->place] + lane->wanted - lane->taken;
        graph->serials[lane->place] = lane->first_serial + lane->taken;
    }
    graph->nodes = g_new0(struct node, graph->first[lanes->len]);
    return graph;
}

static void add_lane(struct builder *builder, const struct lane *lane)
{
    struct step *step = builder->step;
    struct effort *effort = &step->efforts[lane->place];
    struct node *node = &step->graph->nodes[step->graph->first[lane->place]];
    for (unsigned i = lane->taken; i < lane->wanted; i++, node++) {
        const struct log_entry *entry = ENTRY(lane, i);
        struct gathering *gathering = entry->gathering;
        if (gathering->stamp != builder->pace->stamp) {
            gathering->stamp = builder->pace->stamp;
            gathering->slot = builder->gatherings->len;
            g_ptr_array_add(builder->gatherings, gathering);
        }
        *node = entry->node;
        node->meeting = gathering->slot;
        node->is_bulk = entry_is_bulk(builder->pace, entry);
        if (node->back > i - lane->taken)
            node->delay = node->back = 0;
        effort->own += entry->is_spoiled ? NAN : node->back ? 0 : node->delay;
        effort->host += node->host;
        step->shape += node->is_bulk ? hash_mix(node->kind, lane->place) : 0;
        builder->is_spoiled |= entry->is_spoiled;
    }
}

static void add_meetings(const struct builder *builder, unsigned node_count)
{
    struct graph *graph = builder->step->graph;
    graph->meeting_count = builder->gatherings->len;
    graph->meetings = g_new(struct meeting, graph->meeting_count);
    EACH (struct gathering, gathering, builder->gatherings)
        graph->meetings[gathering->slot] =
            (struct meeting){gathering->route, gathering->shortest, 0};
    for (unsigned i = 0; i < node_count; i++)
        graph->meetings[graph->nodes[i].meeting].givers += graph->nodes[i].gives;
}

static void add_loads(const struct builder *builder)
{
    struct step *step = builder->step;
    EACH (struct gathering, gathering, builder->gatherings) {
        struct route *route = gathering->route;
        if (gathering->bytes < SMALLEST_BULK)
            continue;
        if (route->stamp != builder->pace->stamp) {
            route->stamp = builder->pace->stamp;
            route->slot = step->loads->len;
            g_array_append_vals(step->loads, &(struct load){.route = route}, 1);
        }
        struct load *load = AT(step->loads, struct load, route->slot);
        load->seconds += step->graph->meetings[gathering->slot].transfer;
        load->bytes += gathering->bytes;
        step->bytes += gathering->bytes;
    }
}

struct step *step_build(struct pace *pace, GPtrArray *lanes)
{
    struct step *step = g_new0(struct step, 1);
    step->efforts = g_new0(struct effort, lanes->len);
    step->loads = g_array_new(false, false, sizeof(struct load));
    step->graph = graph_for(lanes);
    g_autoptr(GPtrArray) gatherings = g_ptr_array_new();
    struct builder builder = {pace, step, gatherings, false};
    pace->stamp++;
    EACH (struct lane, lane, lanes)
        add_lane(&builder, lane);
    add_meetings(&builder, step->graph->first[lanes->len]);
    exchanges_refine(lanes, step->graph);
    if (builder.is_spoiled)
        g_clear_pointer(&step->graph, graph_free);
    else
        add_loads(&builder);
    return step;
}
