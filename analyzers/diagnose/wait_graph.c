// The graph's searches. None recurses, since a chain can be as long as the job is wide.
#include "analyzers/diagnose/wait_graph.h"

static void free_node(struct node *node)
{
    g_array_unref(node->links);
    g_ptr_array_unref(node->waiters);
    g_free(node);
}

GPtrArray *graph_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)free_node);
}

struct node *graph_add(GPtrArray *graph, enum node_kind kind, struct rank *rank)
{
    struct node *node = g_new(struct node, 1);
    *node = (struct node){.kind = kind,
                          .rank = rank,
                          .is_lasting = true,
                          .links = g_array_new(false, false, sizeof(struct link)),
                          .waiters = g_ptr_array_new()};
    g_ptr_array_add(graph, node);
    return node;
}

void graph_link(struct node *from, struct node *to, enum strength strength)
{
    struct link link = {to, strength};
    g_array_append_val(from->links, link);
    g_ptr_array_add(to->waiters, from);
}

void graph_spread(struct node *source)
{
    if (source->source)
        return;
    source->source = source;
    GQueue reached = G_QUEUE_INIT;
    for (struct node *node = source; node; node = g_queue_pop_head(&reached)) {
        EACH_LINK (link, node) {
            if (link->to->source || !node->is_lasting)
                continue;
            link->to->source = source;
            link->to->awaited = node->kind == NODE_MEETING ? node : node->awaited;
            g_queue_push_tail(&reached, link->to);
        }
    }
}

// Tarjan's algorithm.
struct search {
    bool (*follows)(const struct node *, const struct link *);
    GPtrArray *components;
    GPtrArray *open; // visited, and in no component yet
    GArray *path;
    int visits;
};

struct step {
    struct node *node;
    unsigned next_link;
};

static void visit(struct search *search, struct node *node)
{
    struct step step = {node, 0};
    node->index = node->low = ++search->visits;
    g_ptr_array_add(search->open, node);
    g_array_append_val(search->path, step);
}

static void leave(struct search *search, struct node *node)
{
    g_array_set_size(search->path, search->path->len - 1);
    if (search->path->len > 0) {
        struct node *parent = g_array_index(search->path, struct step, search->path->len - 1).node;
        parent->low = MIN(parent->low, node->low);
    }
    if (node->low != node->index)
        return;
    GPtrArray *component = g_ptr_array_new();
    g_ptr_array_add(search->components, component);
    while (!node->component) {
        struct node *member = g_ptr_array_remove_index(search->open, search->open->len - 1);
        member->component = component;
        g_ptr_array_add(component, member);
    }
}

static void advance(struct search *search)
{
    struct step *step = &g_array_index(search->path, struct step, search->path->len - 1);
    struct node *node = step->node;
    if (step->next_link == node->links->len) {
        leave(search, node);
        return;
    }
    const struct link *link = &g_array_index(node->links, struct link, step->next_link++);
    if (!search->follows(node, link))
        return;
    if (!link->to->index)
        visit(search, link->to);
    else if (!link->to->component)
        node->low = MIN(node->low, link->to->index);
}

GPtrArray *graph_components(GPtrArray *graph,
                            bool (*follows)(const struct node *, const struct link *))
{
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    g_autoptr(GArray) path = g_array_new(false, false, sizeof(struct step));
    struct search search = {
        follows, g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref), open, path, 0};
    EACH (struct node, node, graph) {
        node->index = 0;
        node->component = NULL;
    }
    EACH (struct node, node, graph) {
        if (!node->index)
            visit(&search, node);
        while (path->len > 0)
            advance(&search);
    }
    return search.components;
}

void graph_find_victims(GPtrArray *roots, GPtrArray *victims)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GQueue reached = G_QUEUE_INIT;
    EACH (struct node, root, roots)
        g_queue_push_tail(&reached, root);
    for (struct node *node; (node = g_queue_pop_head(&reached));) {
        EACH (struct node, waiter, node->waiters) {
            if (!g_hash_table_add(seen, waiter))
                continue;
            g_queue_push_tail(&reached, waiter);
            if (waiter->rank)
                g_ptr_array_add(victims, waiter->rank);
        }
    }
}
