// Are some routes' transfers slow for their volume? A route is set against its siblings, which
// carry the same operations over as many ranks and hosts, and against its own past.
#include <string.h>

#include "analyzers/diagnose/slowdowns/comparison.h"
#include "analyzers/model/statistics.h"
#include "tracer/format/hash.h"

#define LEAST_RATIO 1.2
#define SOUND_RATIO 1.1
#define LEAST_SHARE 0.02 // of the step

enum {
    FEWEST_COMPARED = 5
};

struct siblings {
    GPtrArray *routes;
    struct comparison *comparison; // of the seconds that each would take for its usual volume
};

struct standing {
    struct siblings *siblings;
    unsigned series;
    double bytes; // in the model step
};

struct survey {
    struct inquiry *inquiry;
    GPtrArray *families;   // of struct siblings
    GHashTable *standings; // by route
    GArray *slow;
    GPtrArray *sound;
    bool *active;
};

static void free_siblings(struct siblings *siblings)
{
    g_ptr_array_unref(siblings->routes);
    comparison_free(siblings->comparison);
    g_free(siblings);
}

uint64_t load_kind(const struct load *load, bool at_any_volume)
{
    const struct route *route = load->route;
    uint64_t kind = hash_mix(hash_mix(1, route->channel->expected), route->hosts);
    kind = hash_mix(kind, at_any_volume ? 0 : lroundf(2 * log2f(load->bytes)));
    return hash_mix(kind, route_is_messages(route) ? 0 : route->operations);
}

static void find_siblings(const struct survey *survey)
{
    const struct inquiry *inquiry = survey->inquiry;
    g_autoptr(GHashTable) by_kind = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < inquiry->model->loads->len; i++) {
        const struct load *load = AT(inquiry->model->loads, struct load, i);
        const struct route *route = load->route;
        uint64_t kind = load_kind(load, inquiry->model->is_window);
        struct siblings *siblings = g_hash_table_lookup(by_kind, KEY(kind));
        if (!siblings) {
            g_hash_table_insert(by_kind, KEY(kind), siblings = g_new0(struct siblings, 1));
            g_ptr_array_add(survey->families, siblings);
            siblings->routes = g_ptr_array_new();
        }
        struct standing standing = {siblings, siblings->routes->len, load->bytes};
        g_hash_table_insert(survey->standings, (void *)route,
                            g_memdup2(&standing, sizeof standing));
        g_ptr_array_add(siblings->routes, (void *)route);
    }
    EACH (struct siblings, siblings, survey->families)
        siblings->comparison = comparison_new(inquiry, siblings->routes->len, LEAST_RATIO);
}

static void gather_loads(const struct survey *survey, unsigned step)
{
    const GArray *loads = STEP(survey->inquiry, step)->loads;
    for (unsigned i = 0; i < loads->len; i++) {
        const struct load *load = AT(loads, struct load, i);
        const struct standing *own = g_hash_table_lookup(survey->standings, load->route);
        if (!own)
            continue;
        const struct standing *first =
            g_hash_table_lookup(survey->standings, own->siblings->routes->pdata[0]);
        struct comparison *comparison = own->siblings->comparison;
        comparison_row(comparison, comparison->values, own->series)[step] =
            load->seconds * first->bytes / load->bytes;
    }
}

// Of the steps in which the survey is active, or of the others. NAN unless there are enough.
static double quantile_in(const struct survey *survey, const float *by_step, bool active,
                          double share)
{
    g_autoptr(GArray) values = reals_new();
    for (unsigned step = 0; step < survey->inquiry->steps->len; step++)
        if (survey->active[step] == active)
            reals_add(values, by_step[step]);
    return values->len >= FEWEST_COMPARED ? reals_quantile(values, share) : NAN;
}

static const float *values_of(const struct siblings *siblings, unsigned series)
{
    return comparison_row(siblings->comparison, siblings->comparison->values, series);
}

static double lowest_median(const struct survey *survey, const struct siblings *siblings,
                            bool active)
{
    g_autoptr(GArray) medians = reals_new();
    for (unsigned series = 0; series < siblings->routes->len; series++)
        reals_add(medians, quantile_in(survey, values_of(siblings, series), active, 0.5));
    return reals_quantile(medians, 0.1);
}

static bool matters(const struct inquiry *inquiry, double seconds, double usual)
{
    return seconds >= LEAST_RATIO * usual && seconds - usual >= LEAST_SHARE * inquiry->typical;
}

static void mark_odd_ones(const struct siblings *siblings, bool *slow)
{
    comparison_settle(siblings->comparison);
    comparison_count(siblings->comparison);
    for (unsigned series = 0; series < siblings->routes->len; series++) {
        struct episode episode;
        if (comparison_finds(siblings->comparison, series, &episode) == LATE_OFTEN)
            for (unsigned step = episode.first; step < episode.end; step++)
                slow[step] |= episode.active[step];
        g_free(episode.active);
    }
}

// Most of them can pass through one bad host, and be slow from the first step to the last.
static void mark_steady_ones(const struct survey *survey, const struct siblings *siblings,
                             bool *slow)
{
    double usual = lowest_median(survey, siblings, false);
    for (unsigned series = 0; series < siblings->routes->len; series++)
        if (matters(survey->inquiry, quantile_in(survey, values_of(siblings, series), false, 0.1),
                    usual))
            memset(slow, true, survey->inquiry->steps->len);
}

static double median_effort(const struct inquiry *inquiry, const struct level *level)
{
    g_autoptr(GArray) efforts = reals_new();
    unsigned count = inquiry->team->ranks->len;
    for (unsigned step = level->first; step < level->end; step++)
        for (unsigned place = step % (count / 16 + 1); place < count; place += count / 16 + 1)
            reals_add(efforts, STEP(inquiry, step)->efforts[place].own);
    return reals_median(efforts);
}

// They can all slow down together. If compute has done so too, the network is not the cause.
static void mark_changes(const struct survey *survey, const struct siblings *siblings, bool *slow)
{
    const struct inquiry *inquiry = survey->inquiry;
    unsigned steps = inquiry->steps->len;
    g_autofree double *means = g_new(double, steps);
    g_autoptr(GArray) values = reals_new();
    for (unsigned step = 0; step < steps; step++) {
        g_array_set_size(values, 0);
        for (unsigned series = 0; series < siblings->routes->len; series++)
            reals_add(values, values_of(siblings, series)[step]);
        means[step] =
            fmax(reals_trimmed_mean(values, 0), step && !values->len ? means[step - 1] : 1e-9);
    }
    g_autoptr(GArray) levels = changes_find_levels(means, steps, LEAST_RATIO - 1);
    const struct level *all = (struct level *)levels->data, *best = all;
    for (const struct level *level = all; level < all + levels->len; level++) {
        best = level->seconds < best->seconds ? level : best;
        if (matters(inquiry, level->seconds, best->seconds) &&
            median_effort(inquiry, level) - median_effort(inquiry, best) <
                level->seconds - best->seconds)
            memset(slow + level->first, true, level->end - level->first);
    }
}

// What a route should take: what it took in the other steps, or else what its best siblings take.
// NAN if nothing says.
static double usual_for(const struct survey *survey, const float *values, double of_siblings)
{
    double before = quantile_in(survey, values, false, 0.5);
    return before < LEAST_RATIO * of_siblings ? before : fmin(before, of_siblings);
}

// Small messages show a bad path as well as large ones, though they cost the job nothing.
static void sort_out(const struct survey *survey, const struct siblings *siblings)
{
    unsigned steps = survey->inquiry->steps->len, slow_before = survey->slow->len;
    double of_siblings = lowest_median(survey, siblings, true);
    bool has_past = !isnan(quantile_in(survey, values_of(siblings, 0), false, 0.5));
    g_autoptr(GPtrArray) sound = g_ptr_array_new();
    for (unsigned series = 0; series < siblings->routes->len; series++) {
        const float *values = values_of(siblings, series);
        double usual = usual_for(survey, values, of_siblings);
        if (quantile_in(survey, values, true, 0.5) < SOUND_RATIO * usual)
            g_ptr_array_add(sound, siblings->routes->pdata[series]);
        if (!(quantile_in(survey, values, true, 0.3) >= LEAST_RATIO * usual))
            continue;
        struct slow_route slow = {siblings->routes->pdata[series], g_new(float, steps)};
        for (unsigned step = 0; step < steps; step++)
            slow.ratios[step] =
                survey->active[step] ? fmax(values[step] / fmax(usual, 1e-9), 1) : 1;
        g_array_append_val(survey->slow, slow);
    }
    // Siblings that are all alike, and always were, may all be slow.
    if (has_past || survey->slow->len > slow_before)
        g_ptr_array_extend(survey->sound, sound, NULL, NULL);
}

void remove_slow_routes(const struct inquiry *inquiry, const struct suspect *suspect,
                        unsigned index, struct variant *variant)
{
    (void)inquiry;
    const struct graph *graph = variant->step->graph;
    g_autoptr(GHashTable) ratios = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < suspect->routes->len; i++) {
        const struct slow_route *slow = AT(suspect->routes, struct slow_route, i);
        g_hash_table_insert(ratios, (void *)slow->route, &slow->ratios[index]);
    }
    for (unsigned i = 0; i < graph->meeting_count; i++) {
        const float *ratio = g_hash_table_lookup(ratios, graph->meetings[i].route);
        variant->transfers[i] /= ratio ? *ratio : 1;
    }
}

static void add_suspect(struct survey *survey)
{
    struct inquiry *inquiry = survey->inquiry;
    struct episode episode = episode_from(survey->active, inquiry->steps->len);
    struct suspect *suspect = suspect_add(inquiry, CAUSE_SLOW_LINK, episode, remove_slow_routes);
    suspect->routes = g_array_ref(survey->slow);
    locate_slow_routes(inquiry, suspect, survey->sound);
}

void suspect_links(struct inquiry *inquiry)
{
    // Turns on a shared GPU are spent inside the kernels.
    if (inquiry->team->on_host || inquiry->takes_turns)
        return;
    g_autoptr(GPtrArray) families = g_ptr_array_new_with_free_func((GDestroyNotify)free_siblings);
    g_autoptr(GHashTable) standings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GArray) slow = g_array_new(false, false, sizeof(struct slow_route));
    g_autoptr(GPtrArray) sound = g_ptr_array_new();
    g_autofree bool *active = g_new0(bool, inquiry->steps->len);
    struct survey survey = {inquiry, families, standings, slow, sound, active};
    find_siblings(&survey);
    for (unsigned step = 0; step < inquiry->steps->len; step++)
        gather_loads(&survey, step);
    g_autofree bool *marked = g_new0(bool, inquiry->steps->len);
    EACH (struct siblings, siblings, families) {
        mark_odd_ones(siblings, marked);
        // The time of a small message is not in proportion to its size.
        if (inquiry->model->is_window)
            continue;
        mark_steady_ones(&survey, siblings, marked);
        mark_changes(&survey, siblings, marked);
    }
    if (!memchr(marked, true, inquiry->steps->len))
        return;
    memcpy(active, marked, inquiry->steps->len);
    EACH (struct siblings, siblings, families)
        sort_out(&survey, siblings);
    if (slow->len > 0)
        add_suspect(&survey);
}
