// Does a rank take longer than its peers over its own work? Time in communication is left out, so a
// rank that was kept waiting, through however long a chain, is not late.
#include "analyzers/diagnose/slowdowns/comparison.h"
#include "analyzers/diagnose/words.h"
#include "analyzers/model/statistics.h"

#define LEAST_RATIO 1.03
#define LEAST_FACTOR 1.06
// A host's waits for its GPU are left out, so turns reach it only through an odd blocking call.
#define TURNS_ON_HOST 3e-3

enum {
    WITNESSES = 15,
};

static double host_excess(const struct inquiry *inquiry, const GArray *places, unsigned series,
                          const struct episode *episode)
{
    g_autofree float *excess = g_new(float, inquiry->steps->len);
    g_autoptr(GArray) others = reals_new();
    unsigned count = places->len - 1, witnesses = MIN(count, WITNESSES);
    for (unsigned step = episode->first; step < episode->end; step++) {
        const struct effort *efforts = STEP(inquiry, step)->efforts;
        g_array_set_size(others, 0);
        for (unsigned i = 0; i < witnesses; i++) {
            unsigned other = (series + 1 + (size_t)i * count / witnesses) % places->len;
            reals_add(others, efforts[*AT(places, unsigned, other)].host);
        }
        excess[step] = efforts[*AT(places, unsigned, series)].host - reals_median(others);
    }
    return episode_mean(episode, excess);
}

// True if the lateness needs no action, and has a note.
static bool is_excused(const struct inquiry *inquiry, unsigned place, const struct episode *episode,
                       enum lateness lateness, double extra, bool on_host)
{
    const struct graph *graph = inquiry->model->graph;
    const char *rank = words_rank(TEAM_RANK(inquiry, place));
    double turns = on_host
                       ? fmin(inquiry->turns[place], TURNS_ON_HOST)
                       : inquiry->turns[place] * (graph->first[place + 1] - graph->first[place]);
    if (extra < turns)
        ADD_LINE(inquiry->diagnosis->notes,
                 "%s is %s late, which taking turns on a shared GPU explains.", rank,
                 words_seconds(extra));
    else if (lateness == LATE_OCCASIONALLY)
        ADD_LINE(inquiry->diagnosis->notes,
                 "%s paused in %u of %u steps, for %s on average, as a checkpoint would.", rank,
                 episode->count, inquiry->steps->len, words_seconds(extra));
    else
        return false;
    return true;
}

static void describe(const struct inquiry *inquiry, struct suspect *suspect, bool has_peers)
{
    const char *rank = words_rank(TEAM_RANK(inquiry, suspect->place));
    const char *against = has_peers ? "its peers" : "it did before";
    const struct episode *episode = &suspect->episode;
    if (suspect->cause == CAUSE_LATE_HOST)
        suspect->summary = g_strdup_printf("%s keeps its peers waiting: its host is %s late.", rank,
                                           words_seconds(suspect->extra));
    else if (suspect->ratio < 10)
        suspect->summary = g_strdup_printf("%s computes %.0f%% longer than %s.", rank,
                                           100 * (suspect->ratio - 1), against);
    else
        suspect->summary = g_strdup_printf("%s computes %s longer than %s.", rank,
                                           words_seconds(suspect->extra), against);
    ADD_LINE(suspect->evidence, "%s behind in %u of %u %s; %s", words_seconds(suspect->extra),
             episode->count, episode->end - episode->first,
             inquiry->model->is_window ? "windows" : "steps",
             inquiry->team->on_host              ? "judged from host times alone"
             : suspect->cause == CAUSE_LATE_HOST ? "its GPU sat idle until it made the next call"
                                                 : "its host enqueued on time");
}

static void examine(struct inquiry *inquiry, const struct comparison *comparison,
                    const GArray *places, unsigned series)
{
    struct episode episode;
    enum lateness lateness = comparison_finds(comparison, series, &episode);
    if (lateness == LATE_BY_CHANCE)
        return;
    unsigned place = *AT(places, unsigned, series);
    const float *excess = comparison_row(comparison, comparison->excess, series);
    double extra = episode_mean(&episode, excess);
    double own = episode_mean(&episode, comparison_row(comparison, comparison->values, series));
    bool on_host = 2 * host_excess(inquiry, places, series, &episode) > extra;
    inquiry->is_explained[place] = true;
    if (is_excused(inquiry, place, &episode, lateness, extra, on_host)) {
        g_free(episode.active);
        return;
    }
    struct suspect *suspect =
        suspect_add(inquiry, on_host ? CAUSE_LATE_HOST : CAUSE_SLOW_GPU, episode, remove_straggler);
    suspect->place = place;
    suspect->excess = g_memdup2(excess, inquiry->steps->len * sizeof *excess);
    suspect->extra = extra;
    suspect->ratio = own / fmax(own - extra, 1e-9);
    g_ptr_array_add(suspect->culprits, TEAM_RANK(inquiry, place));
    describe(inquiry, suspect, inquiry->layout->peers_of[place]->places->len > 1);
}

static struct comparison *efforts_of(const struct inquiry *inquiry, const GArray *places)
{
    struct comparison *comparison = comparison_new(inquiry, places->len, LEAST_RATIO);
    for (unsigned step = 0; step < inquiry->steps->len; step++)
        for (unsigned i = 0; i < places->len; i++)
            comparison_row(comparison, comparison->values, i)[step] =
                STEP(inquiry, step)->efforts[*AT(places, unsigned, i)].own;
    return comparison;
}

// Ranks with no peers are brought to the same scale by their own good steps, so that only a change
// tells against one.
static void settle_by_own_past(struct comparison *comparison)
{
    unsigned steps = comparison->inquiry->steps->len;
    g_autofree double *usual = g_new(double, comparison->count);
    g_autoptr(GArray) known = reals_new();
    for (unsigned i = 0; i < comparison->count; i++) {
        float *values = comparison_row(comparison, comparison->values, i);
        g_array_set_size(known, 0);
        for (unsigned step = 0; step < steps; step++)
            reals_add(known, values[step]);
        usual[i] = fmax(reals_quantile(known, 0.1), 1e-6);
        for (unsigned step = 0; step < steps; step++)
            values[step] /= usual[i];
    }
    comparison_settle(comparison);
    for (size_t i = 0; i < (size_t)comparison->count * steps; i++) {
        comparison->values[i] *= usual[i / steps];
        comparison->excess[i] *= usual[i / steps];
    }
}

static void examine_all(struct inquiry *inquiry, const GArray *places, bool are_peers)
{
    if (places->len < 2)
        return;
    struct comparison *comparison = efforts_of(inquiry, places);
    are_peers ? comparison_settle(comparison) : settle_by_own_past(comparison);
    comparison_count(comparison);
    unsigned before = inquiry->suspects->len;
    for (unsigned series = 0; series < places->len; series++)
        examine(inquiry, comparison, places, series);
    // If most are slow, each at its own times, it is the work that varies.
    if (2 * (inquiry->suspects->len - before) > places->len) {
        g_ptr_array_set_size(inquiry->suspects, before);
        for (unsigned series = 0; series < places->len; series++)
            inquiry->is_explained[*AT(places, unsigned, series)] = false;
    }
    comparison_free(comparison);
}

// Where communication overlaps compute, ranks that wait in it seem to compute less. A rank that is
// held up by a straggler in its own replica waits elsewhere, and so seems slow beside them.
static void drop_victims(struct inquiry *inquiry)
{
    const unsigned *replica_of = inquiry->layout->replica_of;
    g_autofree double *worst = g_new0(double, inquiry->layout->replicas);
    EACH (struct suspect, suspect, inquiry->suspects)
        worst[replica_of[suspect->place]] = fmax(worst[replica_of[suspect->place]], suspect->extra);
    for (unsigned i = inquiry->suspects->len; i-- > 0;) {
        const struct suspect *suspect = inquiry->suspects->pdata[i];
        if (suspect->cause == CAUSE_SLOW_GPU &&
            suspect->extra < worst[replica_of[suspect->place]] &&
            straggler_least_factor(inquiry, suspect) < LEAST_FACTOR)
            g_ptr_array_remove_index(inquiry->suspects, i);
    }
}

void suspect_ranks(struct inquiry *inquiry)
{
    g_autoptr(GArray) alone = g_array_new(false, false, sizeof(unsigned));
    EACH (struct peers, peers, inquiry->layout->groups) {
        examine_all(inquiry, peers->places, true);
        if (peers->places->len == 1)
            g_array_append_val(alone, PEER(peers, 0));
    }
    examine_all(inquiry, alone, false);
    drop_victims(inquiry);
}
