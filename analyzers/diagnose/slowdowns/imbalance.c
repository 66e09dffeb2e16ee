// Do ranks keep each other waiting with none at fault: by pausing in turn, or through uneven data?
#include "analyzers/diagnose/slowdowns/comparison.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/statistics.h"

#define LEAST_PAUSE 0.08  // of the step
#define LEAST_SPREAD 0.05 // of a rank's compute, about its peers' median
// A sound job's can be that wide where compute is inferred beside NCCL's kernels. So it takes more
// if the step time has never changed.
#define LEAST_SPREAD_ALL_ALONG 0.075
// How often a sound job may show either in a step.
#define CHANCE_OF_PAUSE 0.02
#define CHANCE_OF_SPREAD 0.1

enum {
    FEWEST_PAUSERS = 3,
    CHANCE_STEPS = 5,
};

static float part_of(const struct effort *effort, bool on_host)
{
    return isnan(effort->own) ? NAN : on_host ? effort->host : effort->own - effort->host;
}

// Leaves the parts of those whose lateness is unexplained in `parts`.
static double median_part(const struct inquiry *inquiry, const struct peers *peers,
                          const struct step *step, bool on_host, GArray *parts)
{
    g_array_set_size(parts, 0);
    for (unsigned i = 0; i < peers->places->len; i++)
        if (!inquiry->is_explained[PEER(peers, i)])
            reals_add(parts, part_of(&step->efforts[PEER(peers, i)], on_host));
    return reals_median(parts);
}

// Each rank's pause in the step, or 0. The caller frees them.
static float *pauses_in(const struct inquiry *inquiry, const struct step *step)
{
    float *pauses = g_new0(float, inquiry->team->ranks->len);
    g_autoptr(GArray) parts = reals_new();
    EACH (struct peers, peers, inquiry->layout->groups) {
        // A stage of one rank has only its own other steps to go by.
        double typical = peers->places->len == 1 ? inquiry->usual_host[PEER(peers, 0)]
                                                 : median_part(inquiry, peers, step, true, parts);
        for (unsigned i = 0; i < peers->places->len; i++) {
            unsigned place = PEER(peers, i);
            double pause = part_of(&step->efforts[place], true) - typical;
            // When all pause together, as for a checkpoint, some take longer.
            if (!inquiry->is_explained[place] && pause > typical / 2 &&
                pause > LEAST_PAUSE * fmin(inquiry->typical, step->seconds - pause))
                pauses[place] = fmax(pause, 0);
        }
    }
    return pauses;
}

static void remove_pauses(const struct inquiry *inquiry, const struct suspect *suspect,
                          unsigned index, struct variant *variant)
{
    (void)suspect;
    const struct step *step = STEP(inquiry, index);
    g_autofree float *pauses = pauses_in(inquiry, step);
    for (unsigned place = 0; place < inquiry->team->ranks->len; place++)
        if (pauses[place] > 0)
            EACH_NODE (node, step->graph, place)
                variant->delays[node - step->graph->nodes] -=
                    node->host * pauses[place] / step->efforts[place].host;
}

static void find_usual_host_times(struct inquiry *inquiry)
{
    inquiry->usual_host = g_new(float, inquiry->team->ranks->len);
    g_autoptr(GArray) times = reals_new();
    for (unsigned place = 0; place < inquiry->team->ranks->len; place++) {
        g_array_set_size(times, 0);
        EACH (struct step, step, inquiry->steps)
            reals_add(times, part_of(&step->efforts[place], true));
        inquiry->usual_host[place] = reals_median(times);
    }
}

void suspect_pauses(struct inquiry *inquiry)
{
    find_usual_host_times(inquiry);
    unsigned steps = inquiry->steps->len, count = inquiry->team->ranks->len, pausers = 0;
    g_autofree bool *hits = g_new0(bool, steps);
    g_autofree float *longest = g_new0(float, steps);
    g_autofree bool *has_paused = g_new0(bool, count);
    for (unsigned step = 0; step < steps; step++) {
        g_autofree float *pauses = pauses_in(inquiry, STEP(inquiry, step));
        unsigned worst = 0;
        for (unsigned place = 0; place < count; place++)
            worst = pauses[place] > pauses[worst] ? place : worst;
        longest[step] = pauses[worst];
        hits[step] = pauses[worst] > 0;
        pausers += hits[step] && !has_paused[worst];
        has_paused[worst] |= hits[step];
    }
    struct episode episode;
    if (pausers < MIN(count, FEWEST_PAUSERS) ||
        !episode_find(hits, steps, CHANCE_OF_PAUSE, 1, &episode))
        return;
    if (episode_is_occasional(inquiry, &episode)) {
        g_free(episode.active);
        return;
    }
    struct suspect *suspect = suspect_add(inquiry, CAUSE_ROTATING_PAUSE, episode, remove_pauses);
    suspect->extra = episode_mean(&episode, longest);
    suspect->summary =
        g_strdup_printf("Ranks take turns to pause on the host for %s; no host is bad.",
                        words_seconds(suspect->extra));
    ADD_LINE(suspect->evidence, "a pause in %u of %u steps, on %u different ranks", episode.count,
             episode.end - episode.first, pausers);
}

static void even_out_peers(const struct peers *peers, struct variant *variant)
{
    const struct graph *graph = variant->step->graph;
    g_autofree double *sums = g_new0(double, peers->places->len);
    double mean = 0;
    for (unsigned i = 0; i < peers->places->len; i++) {
        EACH_NODE (node, graph, PEER(peers, i))
            sums[i] += node->back ? 0 : variant->delays[node - graph->nodes];
        mean += sums[i] / peers->places->len;
    }
    for (unsigned i = 0; i < peers->places->len; i++)
        EACH_NODE (node, graph, PEER(peers, i))
            variant->delays[node - graph->nodes] *= sums[i] > 0 ? mean / sums[i] : 1;
}

void remove_unevenness(const struct inquiry *inquiry, const struct suspect *suspect, unsigned index,
                       struct variant *variant)
{
    (void)suspect;
    (void)index;
    EACH (struct peers, peers, inquiry->layout->groups)
        even_out_peers(peers, variant);
}

// How far the typical rank's compute lies from the mean of its peers', as a share of that.
static double spread_in(const struct inquiry *inquiry, const struct step *step)
{
    g_autoptr(GArray) parts = reals_new();
    g_autoptr(GArray) distances = reals_new();
    EACH (struct peers, peers, inquiry->layout->groups) {
        median_part(inquiry, peers, step, false, parts);
        double mean = reals_trimmed_mean(parts, 0.05);
        for (unsigned i = 0; parts->len > 1 && i < parts->len; i++)
            reals_add(distances, fabs(*AT(parts, double, i) / mean - 1));
    }
    return reals_median(distances);
}

// The widest spread that recurs marks the episode best, since a sound job has some too.
static bool find_uneven_steps(const float *spreads, unsigned steps, double least,
                              struct episode *episode)
{
    g_autofree bool *hits = g_new(bool, steps);
    g_autoptr(GArray) known = reals_new();
    for (unsigned step = 0; step < steps; step++)
        reals_add(known, spreads[step]);
    double bounds[] = {fmax(reals_quantile(known, 0.9) / 2, least), least};
    for (unsigned i = 0; i < G_N_ELEMENTS(bounds); i++) {
        for (unsigned step = 0; step < steps; step++)
            hits[step] = spreads[step] > bounds[i];
        if (episode_find(hits, steps, CHANCE_OF_SPREAD, 1, episode))
            return true;
    }
    return false;
}

void suspect_uneven_data(struct inquiry *inquiry)
{
    unsigned steps = inquiry->steps->len;
    g_autofree float *spreads = g_new(float, steps);
    for (unsigned step = 0; step < steps; step++)
        spreads[step] = spread_in(inquiry, STEP(inquiry, step));
    struct episode episode;
    double least = inquiry->levels->len > 1 ? LEAST_SPREAD : LEAST_SPREAD_ALL_ALONG;
    if (!find_uneven_steps(spreads, steps, least, &episode))
        return;
    // Steps that happen to be even belong to it too.
    episode_fill(&episode, CHANCE_STEPS);
    struct suspect *suspect =
        suspect_add(inquiry, CAUSE_DATA_IMBALANCE, episode, remove_unevenness);
    suspect->ratio = 1 + episode_mean(&episode, spreads);
    suspect->summary =
        g_strdup("Compute differs between ranks, and from step to step; no host is bad.");
    ADD_LINE(suspect->evidence, "the typical rank is %.0f%% from the mean of its peers, either way",
             100 * (suspect->ratio - 1));
}
