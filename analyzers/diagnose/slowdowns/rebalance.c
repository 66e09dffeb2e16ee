// How should a step's micro-batches be split between the replicas, for the slowest to end soonest?
#include "analyzers/diagnose/slowdowns/inquiry.h"
#include "analyzers/model/statistics.h"

enum {
    SUPPOSED_MICRO_BATCHES = 16, // for each replica, to give a gain when the number is unknown
};

struct replica {
    double now;      // seconds for a step, at an even split
    double marginal; // for each further micro-batch
    int count;
};

// The part of a rank's step that grows with its micro-batches.
static double work_of(const struct inquiry *inquiry, const struct graph *graph, unsigned place)
{
    double work = 0;
    EACH_NODE (node, graph, place) {
        const struct meeting *meeting = &graph->meetings[node->meeting];
        bool repeats = layout_use(inquiry->layout, meeting->route) >= USE_TENSOR;
        if (node->back)
            continue;
        if (inquiry->layout->stages < 2 || is_in_passes(inquiry->layout, graph, place, node))
            work += node->delay;
        work += repeats ? meeting->transfer : 0;
    }
    return work;
}

// A pipeline goes at the pace of its slowest stage. Returns the typical replica's work.
static double measure(const struct inquiry *inquiry, const struct suspect *suspect,
                      struct replica *replicas)
{
    const struct layout *layout = inquiry->layout;
    g_autoptr(GPtrArray) sample = inquiry_sample(inquiry, suspect->episode.active);
    g_autoptr(GArray) works = reals_new();
    for (unsigned place = 0; place < inquiry->team->ranks->len; place++) {
        g_array_set_size(works, 0);
        EACH (struct step, step, sample)
            reals_add(works, work_of(inquiry, step->graph, place));
        struct replica *replica = &replicas[layout->replica_of[place]];
        replica->marginal = fmax(replica->marginal, reals_median(works));
    }
    g_array_set_size(works, 0);
    for (unsigned i = 0; i < layout->replicas; i++)
        reals_add(works, replicas[i].marginal);
    return reals_median(works);
}

static double time_with(const struct replica *replica, double even, int count)
{
    return replica->now + (count - even) * replica->marginal;
}

static int count_within(const struct replica *replica, double even, double time, int total)
{
    return (int)CLAMP(floor(even + (time - replica->now) / replica->marginal), 1, total);
}

// Searches for the shortest time in which the replicas can do them all, and returns it.
static double share_out(struct replica *replicas, unsigned count, int total)
{
    double even = (double)total / count, low = 0, high = 0, slowest = 0;
    for (unsigned i = 0; i < count; i++)
        high = fmax(high, time_with(&replicas[i], even, total));
    for (int round = 0; round < 60; round++) {
        int64_t done = 0;
        for (unsigned i = 0; i < count; i++)
            done += count_within(&replicas[i], even, (low + high) / 2, total);
        *(done >= total ? &high : &low) = (low + high) / 2;
    }
    int64_t left = total;
    for (unsigned i = 0; i < count; i++)
        left -= replicas[i].count = count_within(&replicas[i], even, low, total);
    for (unsigned i = 0; i < count; i++) {
        int more = MIN(left, count_within(&replicas[i], even, high * (1 + 1e-9), total) -
                                 replicas[i].count);
        replicas[i].count += more;
        left -= more;
        slowest = fmax(slowest, time_with(&replicas[i], even, replicas[i].count));
    }
    return slowest;
}

static GArray *split_of(const struct inquiry *inquiry, const struct replica *replicas)
{
    GArray *split = g_array_new(false, false, sizeof(struct replica_share));
    for (unsigned i = 0; i < inquiry->layout->replicas; i++)
        g_array_append_vals(split, &(struct replica_share){g_ptr_array_new(), replicas[i].count},
                            1);
    for (unsigned place = 0; place < inquiry->team->ranks->len; place++)
        g_ptr_array_add(AT(split, struct replica_share, inquiry->layout->replica_of[place])->ranks,
                        TEAM_RANK(inquiry, place));
    return split;
}

static int known_total(const struct inquiry *inquiry)
{
    const struct layout *layout = inquiry->layout;
    return inquiry->diagnosis->options.micro_batches
               ?: (int)(layout->replicas * bubbles_micro_batches(layout, inquiry->model->graph));
}

double rebalance(const struct inquiry *inquiry, const struct suspect *suspect, double slowdown,
                 GArray **split)
{
    unsigned count = inquiry->layout->replicas;
    int total = known_total(inquiry) ?: (int)count * SUPPOSED_MICRO_BATCHES;
    g_autofree struct replica *replicas = g_new0(struct replica, count);
    double typical = measure(inquiry, suspect, replicas), most = 0;
    for (unsigned i = 0; i < count; i++)
        most = fmax(most, replicas[i].marginal);
    if (count < 2 || total < (int)count || !(most > typical))
        return 0;
    // The slowest replica takes the measured time, and a typical one the time without stragglers.
    double now = episode_step_time(inquiry, &suspect->episode), unhindered = now / slowdown;
    // Compute that ran beside a waiting kernel is missing from the typical replica's work.
    double hidden = fmax(most - typical - (now - unhindered), 0);
    for (unsigned i = 0; i < count; i++) {
        double slowness = fmax(replicas[i].marginal - typical, 0) / (most - typical);
        double work = replicas[i].marginal + (1 - slowness) * hidden;
        // A host that is late once in a step is as late with fewer micro-batches.
        work = suspect->cause == CAUSE_LATE_HOST ? typical + hidden : work;
        replicas[i].now = unhindered + slowness * (now - unhindered);
        replicas[i].marginal = fmax(work * count / total, 1e-9);
    }
    double after = share_out(replicas, count, total);
    *split = known_total(inquiry) ? split_of(inquiry, replicas) : NULL;
    return after > 0 ? now / after : 0;
}
