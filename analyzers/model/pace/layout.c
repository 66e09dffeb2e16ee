#include "analyzers/model/pace/layout.h"

#include "analyzers/model/pace/sets.h"
#include "tracer/format/hash.h"

struct survey {
    struct layout *layout;
    const struct graph *graph;
    unsigned count;
    uint64_t *roles;
    GPtrArray *routes; // those with bulk operations
};

// Ranks begin a step at different points of the same cycle, so a role is the set of its
// neighbouring pairs of operations. A window holds no whole number of cycles, and its counts mean
// nothing.
static uint64_t role_of(const struct graph *graph, unsigned place, bool counts)
{
    uint64_t role = 0, last = 0;
    EACH_NODE (node, graph, place)
        last = node->is_bulk ? node->kind : last;
    EACH_NODE (node, graph, place) {
        if (!node->is_bulk)
            continue;
        role = counts ? role + hash_mix(hash_mix(1, last), node->kind)
                      : role | UINT64_C(1) << node->kind % 64;
        last = node->kind;
    }
    return role;
}

static void find_routes(const struct survey *survey)
{
    const struct graph *graph = survey->graph;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < graph->first[survey->count]; i++) {
        void *route = (void *)node_route(graph, &graph->nodes[i]);
        if (graph->nodes[i].is_bulk && g_hash_table_add(seen, route))
            g_ptr_array_add(survey->routes, route);
    }
}

static int place_at(const struct survey *survey, const struct route *route, int index)
{
    return team_index(survey->layout->team, route_rank(route, index));
}

static void join_route(const struct survey *survey, const struct route *route, bool by_role,
                       unsigned *sets)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < route->channel->traced; i++) {
        int place = place_at(survey, route, i);
        if (place < 0)
            continue;
        void *key = KEY(by_role ? survey->roles[place] : 0);
        intptr_t first = (intptr_t)g_hash_table_lookup(firsts, key);
        if (first)
            sets_join(sets, first - 1, place);
        else
            g_hash_table_insert(firsts, key, KEY(place + 1));
    }
}

// True if the rank sends by itself to one that it also hears from, as a pipeline's stages do.
static bool turns_back(const struct graph *graph, unsigned place)
{
    EACH_NODE (node, graph, place) {
        const struct channel *channel = node_route(graph, node)->channel;
        bool is_last = node + 1 == graph->nodes + graph->first[place + 1];
        if (node->operation == OPERATION_SEND && !node->joined && (is_last || !node[1].joined) &&
            g_hash_table_contains(channel->comm->channels,
                                  channel_key(channel->destination, channel->source)))
            return true;
    }
    return false;
}

// Messages make peers only where all that they connect are alike, as in a ring. A pipeline's middle
// stages are alike too, but may hold different layers.
static void join_rings(const struct survey *survey, unsigned *sets)
{
    g_autofree unsigned *chains = sets_new(survey->count);
    g_autofree bool *is_mixed = g_new0(bool, survey->count);
    EACH (struct route, route, survey->routes)
        if (route_is_messages(route))
            join_route(survey, route, false, chains);
    for (unsigned place = 0; place < survey->count; place++) {
        unsigned chain = sets_find(chains, place);
        is_mixed[chain] |=
            survey->roles[place] != survey->roles[chain] || turns_back(survey->graph, place);
    }
    for (unsigned place = 0; place < survey->count; place++)
        if (!is_mixed[sets_find(chains, place)])
            sets_join(sets, place, sets_find(chains, place));
}

static void free_peers(struct peers *peers)
{
    g_array_unref(peers->places);
    g_free(peers);
}

static void find_peers(const struct survey *survey)
{
    struct layout *layout = survey->layout;
    g_autofree unsigned *sets = sets_new(survey->count);
    EACH (struct route, route, survey->routes)
        if (!route_is_messages(route) && route->operations != 1U << OPERATION_BROADCAST)
            join_route(survey, route, true, sets);
    join_rings(survey, sets);
    for (unsigned place = 0; place < survey->count; place++) {
        struct peers **peers = &layout->peers_of[sets_find(sets, place)];
        if (!*peers) {
            g_ptr_array_add(layout->groups, *peers = g_new(struct peers, 1));
            **peers = (struct peers){g_array_new(false, false, sizeof place), -1};
        }
        g_array_append_val((*peers)->places, place);
        layout->peers_of[place] = *peers;
    }
}

// The group of that end, or NULL.
static struct peers *peers_at(const struct survey *survey, const struct route *route, int index)
{
    int place = index < route->channel->traced ? place_at(survey, route, index) : -1;
    return place < 0 ? NULL : survey->layout->peers_of[place];
}

static bool joins_stages(const struct survey *survey, const struct route *route)
{
    if (!route_is_messages(route))
        return false;
    const struct peers *source = peers_at(survey, route, 0), *end = peers_at(survey, route, 1);
    return source && end && source != end;
}

// The pipeline starts at its lowest rank, and goes on to the lowest neighbour that has no number
// yet.
static void number_stages(const struct survey *survey)
{
    struct layout *layout = survey->layout;
    g_autoptr(GPtrArray) crossings = g_ptr_array_new();
    struct peers *next = NULL;
    EACH (struct route, route, survey->routes) {
        if (!joins_stages(survey, route))
            continue;
        g_ptr_array_add(crossings, route);
        g_hash_table_insert(layout->uses, route, KEY(USE_PIPELINE));
        for (int end = 0; end < 2; end++)
            if (!next || PEER(peers_at(survey, route, end), 0) < PEER(next, 0))
                next = peers_at(survey, route, end);
    }
    for (struct peers *stage; (stage = g_steal_pointer(&next));) {
        stage->stage = layout->stages++;
        EACH (struct route, route, crossings) {
            struct peers *source = peers_at(survey, route, 0), *end = peers_at(survey, route, 1);
            struct peers *other = source == stage ? end : end == stage ? source : NULL;
            if (other && other->stage < 0 && (!next || PEER(other, 0) < PEER(next, 0)))
                next = other;
        }
    }
    layout->stages = MAX(layout->stages, 1);
}

// How far apart its ranks are, or 0 unless it is a collective among peers.
static int span_of(const struct survey *survey, const struct route *route)
{
    int low = INT_MAX, high = 0;
    for (int i = 0; i < route->channel->traced; i++) {
        if (route_is_messages(route) || peers_at(survey, route, i) != peers_at(survey, route, 0))
            return 0;
        low = MIN(low, route_rank(route, i)->number);
        high = MAX(high, route_rank(route, i)->number);
    }
    return peers_at(survey, route, 0) ? high - low : 0;
}

// A stage's only collective is the tensors' if it runs in between the stage's messages.
static bool runs_among_messages(const struct survey *survey, const struct route *route)
{
    unsigned turns = 0;
    bool after_message = false;
    EACH_NODE (node, survey->graph, place_at(survey, route, 0)) {
        const struct route *own = node_route(survey->graph, node);
        turns += own == route && after_message;
        after_message =
            own != route && (after_message || layout_use(survey->layout, own) == USE_PIPELINE);
    }
    return turns > 1 && !(route->operations & 1U << OPERATION_REDUCE_SCATTER);
}

// Frameworks give the ranks that share tensors neighbouring numbers.
static void find_uses(const struct survey *survey, bool in_windows)
{
    g_autofree int *widest = g_new0(int, survey->count);
    g_autoptr(GHashTable) spans = g_hash_table_new(NULL, NULL);
    EACH (struct route, route, survey->routes) {
        int span = route->operations == 1U << OPERATION_BROADCAST ? 0 : span_of(survey, route);
        g_hash_table_insert(spans, route, KEY(span));
        for (int i = 0; span && i < route->channel->traced; i++)
            widest[place_at(survey, route, i)] = MAX(widest[place_at(survey, route, i)], span);
    }
    EACH (struct route, route, survey->routes) {
        int span = (intptr_t)g_hash_table_lookup(spans, route);
        if (!span)
            continue;
        bool is_tensor = span < widest[place_at(survey, route, 0)] || in_windows ||
                         runs_among_messages(survey, route);
        g_hash_table_insert(survey->layout->uses, route, KEY(is_tensor ? USE_TENSOR : USE_DATA));
        if (is_tensor)
            survey->layout->tensor_size = route->channel->expected;
    }
}

static void find_replicas(const struct survey *survey)
{
    struct layout *layout = survey->layout;
    g_autofree unsigned *sets = sets_new(survey->count);
    EACH (struct route, route, survey->routes)
        if (layout_use(layout, route) >= USE_TENSOR)
            join_route(survey, route, false, sets);
    for (unsigned place = 0; place < survey->count; place++) {
        unsigned first = sets_find(sets, place);
        layout->replica_of[place] = first == place ? layout->replicas++ : layout->replica_of[first];
    }
}

struct layout *layout_find(const struct team *team, const struct step *step)
{
    unsigned count = team->ranks->len;
    struct layout *layout = g_new(struct layout, 1);
    *layout = (struct layout){.team = team,
                              .groups = g_ptr_array_new_with_free_func((GDestroyNotify)free_peers),
                              .peers_of = g_new0(struct peers *, count),
                              .replica_of = g_new0(unsigned, count),
                              .tensor_size = 1,
                              .uses = g_hash_table_new(NULL, NULL)};
    g_autofree uint64_t *roles = g_new(uint64_t, count);
    g_autoptr(GPtrArray) routes = g_ptr_array_new();
    struct survey survey = {layout, step->graph, count, roles, routes};
    for (unsigned place = 0; place < count; place++)
        roles[place] = role_of(step->graph, place, !step->is_window);
    find_routes(&survey);
    find_peers(&survey);
    number_stages(&survey);
    find_uses(&survey, step->is_window);
    find_replicas(&survey);
    return layout;
}

void layout_free(struct layout *layout)
{
    g_ptr_array_unref(layout->groups);
    g_hash_table_unref(layout->uses);
    g_free(layout->peers_of);
    g_free(layout->replica_of);
    g_free(layout);
}

enum route_use layout_use(const struct layout *layout, const struct route *route)
{
    return (intptr_t)g_hash_table_lookup(layout->uses, route);
}

GPtrArray *layout_ranks(const struct layout *layout, const struct peers *peers)
{
    GPtrArray *ranks = g_ptr_array_new();
    for (unsigned i = 0; i < peers->places->len; i++)
        g_ptr_array_add(ranks, layout->team->ranks->pdata[PEER(peers, i)]);
    return ranks;
}
