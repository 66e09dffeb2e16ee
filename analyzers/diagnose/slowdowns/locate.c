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

static bool any_between_hosts(GPtrArray *routes)
{
    EACH (struct route, route, routes)
        if (route->hosts > 1)
            return true;
    return false;
}

static void blame(const struct inquiry *inquiry, struct suspect *suspect, GHashTable *places,
                  place_of *place)
{
    EACH (struct rank, rank, inquiry->team->ranks)
        if (g_hash_table_contains(places, place(rank)))
            g_ptr_array_add(suspect->culprits, rank);
}

static char *locate(const struct inquiry *inquiry, struct suspect *suspect, GPtrArray *sound_routes)
{
    g_autoptr(GHashTable) ranks = intersect(suspect, as_rank);
    g_autoptr(GHashTable) hosts = intersect(suspect, as_host);
    GPtrArray *culprits = suspect->culprits;
    bool between_hosts = slow_at(suspect, 0)->hosts > 1;
    bool has_other_hosts = as_host(TEAM_RANK(inquiry, 0)) !=
                           as_host(TEAM_RANK(inquiry, inquiry->team->ranks->len - 1));
    if (inquiry->shares_gpu)
        return g_strdup(
            "Some transfers are slow, among ranks that share a GPU and its host's cores.");
    if (between_hosts && !any_between_hosts(sound_routes)) {
        suspect->cause = CAUSE_SLOW_TRANSPORT;
        return g_strdup(
            "All transfers between hosts have slowed down; no link or host stands out.");
    }
    if (between_hosts)
        clear_hosts(hosts, sound_routes);
    if (g_hash_table_size(ranks) == 2) {
        blame(inquiry, suspect, ranks, as_rank);
        return g_strdup_printf("The link between %s and %s is slow.",
                               words_rank(culprits->pdata[0]), words_rank(culprits->pdata[1]));
    }
    if (g_hash_table_size(hosts) == 1 &&
        (between_hosts || (has_other_hosts && g_hash_table_size(ranks) != 1))) {
        blame(inquiry, suspect, hosts, as_host);
        return g_strdup_printf("Transfers %s %s (%s) are slow.",
                               between_hosts ? "to and from" : "within",
                               (char *)as_host(culprits->pdata[0]), words_ranks(culprits));
    }
    if (g_hash_table_size(ranks) == 1) {
        blame(inquiry, suspect, ranks, as_rank);
        return g_strdup_printf("Transfers to and from %s are slow.",
                               words_rank(culprits->pdata[0]));
    }
    return g_strdup_printf("Transfers %s%s are slow; no one link stands out.",
                           words_route(slow_at(suspect, 0)),
                           suspect->routes->len > 1 ? " and others" : "");
}

void locate_slow_routes(const struct inquiry *inquiry, struct suspect *suspect,
                        GPtrArray *sound_routes)
{
    add_evidence(suspect);
    suspect->summary = locate(inquiry, suspect, sound_routes);
}
