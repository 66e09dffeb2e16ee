// Is NCCL on sockets, between hosts that have RDMA adapters? No call says which transport it chose,
// so it takes the settings or the open devices, and transfers at the speed of sockets.
#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/statistics.h"

// Bytes a second on the wire: what one 100 Gb/s adapter gives, and what sockets stay under.
#define RDMA_RATE 11e9
#define SOCKET_RATE 6e9
// Shorter transfers are bound by latency.
#define LEAST_VOLUME 1e6

static const char *fact(const struct process *process, enum fact_kind kind, const char *name)
{
    return g_hash_table_lookup(process->facts[kind], name) ?: "";
}

// NULL if it is not known to be on sockets.
static const char *reason_for_sockets(const struct process *process)
{
    const char *adapters = fact(process, FACT_HOST, "rdma-adapters");
    if (g_ascii_strtoll(adapters, NULL, 10) <= 0)
        return NULL;
    if (g_ascii_strtoll(fact(process, FACT_SETTING, "NCCL_IB_DISABLE"), NULL, 0) != 0)
        return "NCCL_IB_DISABLE is set";
    if (g_ascii_strcasecmp(fact(process, FACT_SETTING, "NCCL_NET"), "socket") == 0)
        return "NCCL_NET is Socket";
    return g_str_equal(fact(process, FACT_HOST, "rdma-open"), "0") ? "no RDMA device is open"
                                                                   : NULL;
}

// What crosses each link of a ring. The counts of gathers and scatters are for one rank's part.
static double bytes_on_wire(const struct load *load)
{
    double size = load->route->channel->expected;
    if (load->route->operations &
        (1U << OPERATION_ALL_GATHER | 1U << OPERATION_REDUCE_SCATTER | 1U << OPERATION_ALL_TO_ALL))
        return load->bytes * (size - 1);
    bool both_ways = load->route->operations & 1U << OPERATION_ALL_REDUCE;
    return both_ways ? load->bytes * 2 * (size - 1) / size : load->bytes;
}

static bool has_rank_of(const struct route *route, GHashTable *ranks)
{
    for (int i = 0; i < route->channel->traced; i++)
        if (g_hash_table_contains(ranks, route_rank(route, i)))
            return true;
    return false;
}

// Returns their typical rate.
static double find_slow_routes(const struct inquiry *inquiry, GHashTable *ranks, GArray *routes)
{
    g_autoptr(GArray) rates = reals_new();
    for (unsigned i = 0; i < inquiry->model->loads->len; i++) {
        const struct load *load = AT(inquiry->model->loads, struct load, i);
        double rate = bytes_on_wire(load) / load->seconds;
        if (load->route->hosts < 2 || bytes_on_wire(load) < LEAST_VOLUME || !(rate < SOCKET_RATE) ||
            !has_rank_of(load->route, ranks))
            continue;
        struct slow_route slow = {load->route, g_new(float, inquiry->steps->len)};
        for (unsigned step = 0; step < inquiry->steps->len; step++)
            slow.ratios[step] = RDMA_RATE / rate;
        g_array_append_val(routes, slow);
        reals_add(rates, rate);
    }
    return reals_median(rates);
}

bool suspect_transport(struct inquiry *inquiry)
{
    g_autoptr(GHashTable) on_sockets = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    EACH (struct rank, rank, inquiry->team->ranks)
        if (reason_for_sockets(rank->process) && g_hash_table_add(on_sockets, rank))
            g_ptr_array_add(ranks, rank);
    g_autoptr(GArray) routes = g_array_new(false, false, sizeof(struct slow_route));
    double rate = inquiry->team->on_host ? NAN : find_slow_routes(inquiry, on_sockets, routes);
    if (routes->len == 0)
        return false;
    unsigned steps = inquiry->steps->len;
    struct suspect *suspect = suspect_add(inquiry, CAUSE_SLOW_TRANSPORT,
                                          episode_between(0, steps, steps), remove_slow_routes);
    const struct process *first = ((struct rank *)ranks->pdata[0])->process;
    suspect->routes = g_steal_pointer(&routes);
    suspect->action =
        "Unset NCCL_IB_DISABLE and NCCL_NET, and give the job /dev/infiniband and libibverbs.";
    suspect->summary = g_strdup("NCCL uses TCP sockets between hosts that have RDMA adapters.");
    ADD_LINE(suspect->evidence, "on %s, %s; %s has %s active RDMA adapters", words_ranks(ranks),
             reason_for_sockets(first), first->host, fact(first, FACT_HOST, "rdma-adapters"));
    ADD_LINE(suspect->evidence,
             "transfers between hosts run at %.2f GB/s; the slowdown supposes %.0f GB/s with RDMA",
             rate / 1e9, RDMA_RATE / 1e9);
    return true;
}
