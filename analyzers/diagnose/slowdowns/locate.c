// Where do the slow routes meet? At a link if they all have its two ends, else at a host or a rank
// that all of them pass through and no sound one does.
#include "analyzers/diagnose/slowdowns/comparison.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/statistics.h"

enum {
    ROUTES_SHOWN = 4
};

typedef void *place_of(struct rank *rank);

static void *as_rank(struct rank *rank)
{
    return rank;
}

static void *as_host(struct rank *rank)
{
    return (void *)g_intern_string(rank->process->host);
}

static const struct route *slow_at(const struct suspect *suspect, unsigned index)
{
    return AT(suspect->routes, struct slow_route, index)->route;
}

// The ranks or hosts that every slow route has.
static GHashTable *intersect(const struct suspect *suspect, place_of *place)
{
    GHashTable *common = NULL;
    for (unsigned i = 0; i < suspect->routes->len; i++) {
        GHashTable *left = g_hash_table_new(NULL, NULL);
        for (int end = 0; end < slow_at(suspect, i)->channel->traced; end++) {
            void *key = place(route_rank(slow_at(suspect, i), end));
            if (!common || g_hash_table_contains(common, key))
                g_hash_table_add(left, key);
        }
        g_clear_pointer(&common, g_hash_table_unref);
        common = left;
    }
    return common;
}

static GPtrArray *ranks_of(const struct route *route)
{
    GPtrArray *ranks = g_ptr_array_new();
    for (int i = 0; i < route->channel->traced; i++)
        g_ptr_array_add(ranks, route_rank(route, i));
    return ranks;
}

static const char *words_route(const struct route *route)
{
    g_autoptr(GPtrArray) ranks = ranks_of(route);
    if (route_is_messages(route) && ranks->len == 2)
        return words_format("from rank %d to rank %d", route_rank(route, 0)->number,
                            route_rank(route, 1)->number);
    return words_format("on communicator %d (%s)", route->channel->comm->number,
                        words_ranks(ranks));
}

static double ratio_of(const struct suspect *suspect, unsigned index)
{
    g_autoptr(GArray) ratios = reals_new();
    const float *by_step = AT(suspect->routes, struct slow_route, index)->ratios;
    for (unsigned step = suspect->episode.first; step < suspect->episode.end; step++)
        reals_add(ratios, by_step[step] > 1 ? by_step[step] : NAN);
    return reals_median(ratios);
}

static void add_evidence(struct suspect *suspect)
{
    for (unsigned i = 0; i < suspect->routes->len; i++) {
        double ratio = ratio_of(suspect, i);
        suspect->ratio = fmax(suspect->ratio, ratio);
        if (i < ROUTES_SHOWN)
            ADD_LINE(suspect->evidence, "transfers %s take %.1f times as long as they should",
                     words_route(slow_at(suspect, i)), ratio);
    }
    if (suspect->routes->len > ROUTES_SHOWN)
        ADD_LINE(suspect->evidence, "and so do those on %u more routes",
                 suspect->routes->len - ROUTES_SHOWN);
}

// A sound route between hosts clears those that it passes through.
static void clear_hosts(GHashTable *hosts, GPtrArray *sound_routes)
{
    EACH (struct route, route, sound_routes)
        for (int i = 0; route->hosts > 1 && i < route->channel->traced; i++)
            g_hash_table_remove(hosts, as_host(route_rank(route, i)));
}

void locate_slow_routes(const struct inquiry *inquiry, struct suspect *suspect,
                        GPtrArray *sound_routes)
{
    add_evidence(suspect);
    g_autoptr(GHashTable) ranks = intersect(suspect, as_rank);
    g_autoptr(GHashTable) hosts = intersect(suspect, as_host);
    if (g_hash_table_size(hosts) > 1)
        clear_hosts(hosts, sound_routes);
    unsigned common = g_hash_table_size(ranks);
    bool is_host = common == 0 && g_hash_table_size(hosts) == 1 && sound_routes->len > 0;
    EACH (struct rank, rank, inquiry->team->ranks)
        if (is_host ? g_hash_table_contains(hosts, as_host(rank))
                    : common <= 2 && g_hash_table_contains(ranks, rank))
            g_ptr_array_add(suspect->culprits, rank);
    struct rank **culprits = (struct rank **)suspect->culprits->pdata;
    if (is_host)
        suspect->summary =
            g_strdup_printf("Transfers through %s (%s) are slow.", culprits[0]->process->host,
                            words_ranks(suspect->culprits));
    else if (common == 2)
        suspect->summary = g_strdup_printf("The link between %s and %s is slow.",
                                           words_rank(culprits[0]), words_rank(culprits[1]));
    else if (common == 1)
        suspect->summary = g_strdup_printf("Transfers through %s are slow.", words_rank(*culprits));
    else
        suspect->summary = g_strdup_printf("Transfers %s%s are slow; no one link stands out.",
                                           words_route(slow_at(suspect, 0)),
                                           suspect->routes->len > 1 ? " and others" : "");
}
